"""Find which column holds the text, the label and each other role, and build the example."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.words import find_words
from seqfool.data.cells import as_label, is_number, json_value, single_value
from seqfool.data.labels import rename_label

log = logging.getLogger("seqfool.data")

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
ROLES = tuple(USUAL_NAMES)
SURE_NAMES = ("text", "sentence")
"""A column with one of these names is the text, whatever it holds."""
TEXT_NAMES = frozenset([*USUAL_NAMES["text"], *(first for first, _ in PAIRS)])
KNOWN_NAMES = TEXT_NAMES.union(*USUAL_NAMES.values(), *PAIRS)
NO_COLUMN = "none"
_MOST_LISTED = 12


@lru_cache(maxsize=1024, typed=True)
def plain_name(name: object) -> str:
    """Return a column's name in lower case, without spaces or punctuation, for comparing."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def is_expression(name: str) -> bool:
    """Tell whether a column option has signs of JMESPath."""
    return re.search(r'[\[|*]|^\w+\(|\."', name) is not None


def matching(name: str, names: Collection[Any]) -> list[int]:
    """Return the indices of the columns that an option names. `tags[*]` is not the column tags."""
    for normal in (str, lambda each: str(each).strip().casefold(), plain_name):
        found = [at for at, each in enumerate(names) if normal(each) == normal(name)]
        if found and not (normal is plain_name and is_expression(name)):
            return found
    return []


def listed(names: Sequence[Any]) -> str:
    shown = ", ".join(repr(str(name)[:30]) for name in names[:_MOST_LISTED])
    return shown if len(names) <= _MOST_LISTED else f"{shown} and {len(names) - _MOST_LISTED} more"


def count_words(text: str) -> int:
    """Count the words in the first 200 characters, which tell a sentence from a column's name."""
    return len(find_words(text[:200]))


@dataclass(slots=True)
class Fields:
    """Hold a row as flat, named cells. Unlike a mapping's keys, the names may repeat."""

    names: Sequence[Any]
    values: Sequence[Any]
    made_from: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """A field that was built lists its source columns here, as in {"text": ["tokens"]}."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """A preset or an expression has chosen the field for each of these roles."""
    added: Sequence[str] = ()
    """These names are expressions, and no columns of the row."""
    preset: str | None = None
    original: Mapping[Any, Any] | None = None
    """The row is kept as it was given, if the fields were taken from inside it."""


@dataclass
class Columns:
    """Find which column has each role, given those that the user named."""

    named: Mapping[str, str] = field(default_factory=dict)
    """The user gave these roles a name or a number from 1. A file's reader may add others."""
    label_map: Mapping[str, str] = field(default_factory=dict)
    class_names: dict[str, Sequence[str]] = field(default_factory=dict)
    """A file's reader lists the class names here, for each column of class numbers."""
    _found: dict[tuple[Any, ...], dict[str, int]] = field(default_factory=dict, init=False)

    def finds_text(self, names: Collection[Any]) -> bool:
        """Tell whether `names` include the text column. Unlike `locate`, it never raises."""
        named = self.named.get("text")
        if named is None:
            return not TEXT_NAMES.isdisjoint(map(plain_name, names))
        return named.isdecimal() or plain_name(named) in map(plain_name, names)

    def locate(self, row: Fields) -> dict[str, int]:
        """Return the index of the column that has each role."""
        key = (*row.names, *row.roles.items())
        if key not in self._found:
            named = {**self.named, **row.roles}
            found = _locate(row.names, named)
            self._resolve_target(found, plain_name(row.names[found["text"]]), named)
            self._found[key] = found
        return self._found[key]

    def places(self, row: Fields) -> dict[str, int]:
        """Return the index of each role's cell, or nothing if the row has no text column."""
        try:
            return {role: at for role, at in self.locate(row).items() if at < len(row.values)}
        except InputError:
            return {}  # The row becomes an error of its own.

    def _resolve_target(self, found: dict[str, int], text: str, named: Collection[str]) -> None:
        """Decide if a column named `target` is the attack's target or, as often, the reference."""
        if "target" not in found or "target" in named or found.keys() & {"label", "reference"}:
            return
        if text in ("source", "src", "input") and "reference" not in named:
            found["reference"] = found.pop("target")
        elif not any("target" in earlier for earlier in self._found.values()):
            log.warning(
                "Reading the column 'target' as the answer to attack towards. If it is the right "
                "answer, add --label-column target or --reference-column target."
            )

    def example(self, number: int, row: Fields) -> Example:
        places, names = self.locate(row), row.names
        values = [*row.values, *[None] * (len(names) - len(row.values))]
        keys = [str(name).strip() or str(at) for at, name in enumerate(names, 1)]
        parts: dict[str, Any] = {"text": ""}
        if (at := places.get("label")) is not None:
            label, classes = as_label(values[at]), self.class_names.get(names[at], ())
            parts["label"], parts["label_name"] = rename_label(label, classes, self.label_map)
        for role, at in places.items():
            if isinstance(values[at], bytes):
                values[at] = single_value(values[at])
            if role != "label" and (cell := single_value(values[at])) not in (None, ""):
                parts[role] = str(cell)
        columns: dict[str, Any] = {}
        for name, key, value in zip(names, keys, values, strict=False):
            if key not in columns and name not in row.added:
                columns[key] = json_value(value)
        sources = {role: keys[at] for role, at in places.items()}
        original = None if row.original is None else json_value(row.original)
        return Example(number, columns=columns, sources=sources, original=original, **parts)


def _locate(names: Sequence[Any], named: Mapping[str, str]) -> dict[str, int]:
    plain = [plain_name(name) for name in names]
    found = {role: _named(role, name, names) for role, name in named.items() if name != NO_COLUMN}
    # In question answering the question is the text, and its context is the pair.
    answers = next((name for name in ("answers", "answer") if name in plain), None)
    if answers and {"question", "context"} <= set(plain) and "text" not in (*plain, *found):
        for role, name in (("text", "question"), ("pair", "context"), ("label", answers)):
            if role not in (*named, *plain) and plain.index(name) not in found.values():
                found[role] = plain.index(name)
    for first, second in PAIRS:
        if {first, second} <= set(plain) and found.get("text") in (None, plain.index(first)):
            found["text"] = plain.index(first)
            if "pair" not in named and plain.index(second) not in found.values():
                found["pair"] = plain.index(second)
            break
    for role, usual in USUAL_NAMES.items():
        free = [at for at, name in enumerate(plain) if name in usual and at not in found.values()]
        free = [at for at in free if plain[at] == role] or free
        if role not in found and role not in named and free:
            if len(free) > 1:
                either = " and ".join(repr(names[at]) for at in free)
                raise InputError(f"{either} could each be the {role}. Choose with --{role}-column.")
            found[role] = free[0]
    for last_resort in ("question", "query"):
        if last_resort in plain:
            found.setdefault("text", plain.index(last_resort))
    if "text" not in found:
        raise InputError(
            f"No text column among {listed(names)}. Name it with --text-column. If these are "
            "a table's first row of data, add --no-header too."
        )
    return found


def _named(role: str, name: str, names: Sequence[Any]) -> int:
    found = matching(name, names)
    if len(found) == 1:
        return found[0]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    if is_expression(name) and not found:
        raise InputError(
            f"--{role}-column {name!r} finds nothing in a row with {listed(names)}. Give a "
            "column's name, or a JMESPath expression that finds a value."
        )
    raise InputError(
        f"--{role}-column {name!r} matches {len(found)} of the columns {listed(names)}. Give one "
        "column's name, or its number from 1."
    )


def require_likeliest_text(
    names: Sequence[Any], rows: Sequence[Sequence[Any]], found: Mapping[str, int]
) -> None:
    """Refuse a text column that holds ids or categories, if an unused column holds sentences."""
    name, texts = plain_name(names[found["text"]]), cells_in(rows, found["text"])
    unused = {at: cells_in(rows, at) for at in range(len(names)) if at not in found.values()}
    others = {at: cells for at, cells in unused.items() if not all(map(is_number, cells))}
    if name in SURE_NAMES or "pair" in found or not texts or not others:
        return
    other = max(others, key=lambda at: _mean_words(others[at]))
    words, other_words = _mean_words(texts), _mean_words(others[other])
    repeats = _repeats(texts) and not _repeats(others[other])
    if name in ("source", "src") and not found.keys() & {"reference", "target"}:
        # With nothing to translate into, this may well be where the row came from.
        is_ambiguous = other_words >= 2 * words or words == 1 or repeats
    elif name.isdecimal():  # It has no heading, and was taken only for coming first.
        is_ambiguous = (words == 1 and other_words > 1) or (repeats and other_words >= words)
    else:
        is_ambiguous = words == 1 and repeats and other_words > 1
    if is_ambiguous or all(map(is_number, texts)):
        either = " or ".join(
            f"{str(names[at])!r} (which holds {cells[0][:30]!r})"
            for at, cells in ((found["text"], texts), (other, others[other]))
        )
        raise InputError(f"Which column is the text: {either}? Choose with --text-column.")


def cells_in(rows: Sequence[Sequence[Any]], at: int) -> list[str]:
    """Return the strings and whole numbers in one column, without the empty cells."""
    cells = (row[at] for row in rows if at < len(row))
    return [str(cell) for cell in cells if isinstance(cell, str | int) and str(cell).strip()]


def _mean_words(cells: Sequence[str]) -> float:
    return fmean(map(count_words, cells))


def _repeats(cells: Sequence[str]) -> bool:
    """Tell whether at most half of the cells are distinct, as in a column of categories."""
    return 2 * len(set(cells)) <= len(cells)
