"""Which column holds what."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import MAX_CHARACTERS, Example, Label

log = logging.getLogger("seqfool")

PAIRS = (
    ("text", "pair"), ("text", "textpair"), ("text1", "text2"), ("texta", "textb"),
    ("sentence1", "sentence2"), ("sentencea", "sentenceb"), ("premise", "hypothesis"),
    ("question1", "question2"), ("question", "sentence"), ("question", "passage"),
)  # fmt: skip
USUAL_NAMES = {
    "text": (
        "text", "sentence", "source", "src", "input", "review", "content", "context", "prompt",
        "tweet", "comment", "commenttext", "reviewtext", "message", "document", "article",
    ),
    "pair": ("pair",),
    "label": ("label", "labels", "goldlabel", "class", "sentiment", "category", "polarity"),
    "reference": ("reference", "ref", "tgt", "translation", "correction", "corrected", "summary"),
    "target": ("target",),
}  # fmt: skip
TEXT_NAMES = frozenset([*USUAL_NAMES["text"], *(first for first, _ in PAIRS)])
KNOWN_NAMES = TEXT_NAMES.union(*USUAL_NAMES.values(), *PAIRS)
NO_COLUMN = "none"


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name)).casefold()


@dataclass
class Columns:
    """Finds the columns among a row's names, and makes examples."""

    named: Mapping[str, str] = field(default_factory=dict)
    """From role to the name, or number from 1, that the user gave."""
    label_map: Mapping[str, str] = field(default_factory=dict)
    _found: dict[tuple[Any, ...], dict[str, int]] = field(default_factory=dict)

    def locate(self, names: Sequence[Any]) -> dict[str, int]:
        key = tuple(names)
        if key not in self._found:
            self._found[key] = self._locate(names)
        return self._found[key]

    def _locate(self, names: Sequence[Any]) -> dict[str, int]:
        plain = [plain_name(name) for name in names]
        listed = ", ".join(repr(str(name)[:30]) for name in names[:12])
        found = {
            role: _named_column(role, name, plain, listed)
            for role, name in self.named.items()
            if name != NO_COLUMN
        }
        for first, second in PAIRS:
            if (
                first in plain
                and second in plain
                and found.get("text") in (None, plain.index(first))
            ):
                found["text"] = plain.index(first)
                if "pair" not in self.named and plain.index(second) not in found.values():
                    found["pair"] = plain.index(second)
                break
        for role, usual in USUAL_NAMES.items():
            free = [n for n, name in enumerate(plain) if name in usual and n not in found.values()]
            free = [n for n in free if plain[n] == role] or free
            if role not in found and role not in self.named and free:
                if len(free) > 1:
                    either = " and ".join(repr(names[n]) for n in free)
                    raise InputError(
                        f"{either} could each be the {role}. Choose with --{role}-column."
                    )
                found[role] = free[0]
        if "text" not in found:
            raise InputError(
                f"No text column among {listed}. Name it with --text-column, and add "
                "--no-header if the first row is data."
            )
        self._settle_target(found, plain)
        return found

    def _settle_target(self, found: dict[str, int], plain: Sequence[str]) -> None:
        """Data sets use `target` for the right answer too."""
        if "target" not in found or "target" in self.named or found.keys() & {"label", "reference"}:
            return
        if plain[found["text"]] in ("source", "src", "input") and "reference" not in self.named:
            found["reference"] = found.pop("target")
        elif not any("target" in earlier for earlier in self._found.values()):
            log.warning(
                "Reading the column 'target' as the answer to attack towards. If it is the right "
                "answer, add --label-column target or --reference-column target."
            )

    def example(self, number: int, names: Sequence[Any], values: Sequence[Any]) -> Example:
        cells = {
            role: _cell(values[at]) for role, at in self.locate(names).items() if at < len(values)
        }
        label = _tidy_label(cells.pop("label", None))
        mapped = self.label_map.get(str(label).casefold(), label)
        strings = {role: str(cell) for role, cell in cells.items() if cell not in (None, "")}
        return make_example(
            number,
            strings.pop("text", ""),
            label=None if label in (None, "") else mapped,
            **strings,
        )


def make_example(number: int, text: str, **rest: Any) -> Example:
    """A row past the length limit keeps only its start, so that records stay small."""
    example = Example(number, text, **rest)
    if max(len(text), len(example.pair or "")) > MAX_CHARACTERS:
        try:
            example.check()
        except InputError as error:
            return Example(number, text[:200], problem=str(error))
    return example


def _named_column(role: str, name: str, plain: Sequence[str], listed: str) -> int:
    if plain.count(plain_name(name)) == 1:
        return plain.index(plain_name(name))
    if name.isdecimal() and 1 <= int(name) <= len(plain):
        return int(name) - 1
    raise InputError(
        f"--{role}-column {name!r} matches {plain.count(plain_name(name))} of the columns "
        f"{listed}. Give one column's name, or its number from 1."
    )


def _tidy_label(label: Label | None) -> Label | None:
    """Spreadsheets and pandas write the label 1 as 1.0 or 1.00E+00."""
    if isinstance(label, str):
        label = label.strip()
        if re.fullmatch(r"\d{1,9}(\.\d+(e\+?0?\d)?|e\+?0?\d)", label, re.IGNORECASE):
            return str(_tidy_label(float(label)))
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _cell(value: Any) -> Label | None:
    if value is None or isinstance(value, str):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, Integral) or type(value).__name__ in ("bool", "bool_"):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    raise InputError(f"A {type(value).__name__} is neither text nor a label. Give a string.")


def normal_label_map(given: Mapping[Any, Any] | None) -> dict[str, str]:
    """With keys that match a label in any letter case."""
    return {str(old).strip().casefold(): str(new).strip() for old, new in (given or {}).items()}
