"""Which column holds what.

Checking the chosen columns against what the first rows hold.
"""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import MAX_CHARACTERS, Example
from seqfool.core.words import find_words
from seqfool.data.cells import as_label, is_number, json_value, single_value
from seqfool.data.labels import renamed_with_name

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
TEXT_NAMES_OF_LAST_RESORT = ("question", "query")
TEXT_NAMES = frozenset([*USUAL_NAMES["text"], *(first for first, _ in PAIRS)])
KNOWN_NAMES = TEXT_NAMES.union(*USUAL_NAMES.values(), *PAIRS)
NO_COLUMN = "none"
MOST_LISTED = 12
_NO_LETTERS = re.compile(r"[\W_]+")


def plain_name(name: object) -> str:
    """A column's name in lower case, without spaces or punctuation, for comparing."""
    return _NO_LETTERS.sub("", str(name)).casefold()


def is_expression(name: str) -> bool:
    """Whether a column option has signs of JMESPath."""
    return re.search(r'[\[|*]|^\w+\(|\."', name) is not None


def matching(name: str, names: Collection[Any]) -> list[int]:
    """The places of the columns that an option names. `tags[*]` is not the column `tags`."""
    for normal in (str, lambda each: str(each).strip().casefold(), plain_name):
        found = [at for at, each in enumerate(names) if normal(each) == normal(name)]
        if found and not (normal is plain_name and is_expression(name)):
            return found
    return []


def listed(names: Sequence[Any]) -> str:
    shown = ", ".join(repr(str(name)[:30]) for name in names[:MOST_LISTED])
    return shown if len(names) <= MOST_LISTED else f"{shown} and {len(names) - MOST_LISTED} more"


@dataclass
class Columns:
    """Finds which column has each role (text, label and so on), and turns rows into examples."""

    named: Mapping[str, str] = field(default_factory=dict)
    """From role to the name, or number from 1, that the user gave."""
    label_map: Mapping[str, str] = field(default_factory=dict)
    id_names: Sequence[str] = ()
    """For a corpus, the names that its column of ids may have. The first that is there counts."""
    class_names: dict[str, Sequence[str]] = field(default_factory=dict)
    """For a column of class numbers, their names. The reader of a format fills it in."""
    is_described: bool = True
    """Whether to say which column has which role."""
    _found: dict[tuple[Any, ...], dict[str, int]] = field(default_factory=dict, init=False)

    def finds_text(self, names: Sequence[Any]) -> bool:
        """Whether `names` include the text column. Unlike `locate`, it never raises or warns."""
        plain = set(map(plain_name, names))
        named = self.named.get("text")
        if named is None:
            return not plain.isdisjoint(TEXT_NAMES)
        return named.isdecimal() or plain_name(named) in plain

    def locate(
        self, names: Sequence[Any], roles: Mapping[str, str] | None = None
    ) -> dict[str, int]:
        """The index of the column that has each role. `roles` count as named by the user."""
        key = (*names, *(roles or {}).items())
        if key not in self._found:
            own = replace(self, named={**self.named, **roles}) if roles else self
            self._found[key] = own._locate(names)
        return self._found[key]

    def _locate(self, names: Sequence[Any]) -> dict[str, int]:
        plain = [plain_name(name) for name in names]
        found = {
            role: _named_column(role, name, names)
            for role, name in self.named.items()
            if name != NO_COLUMN
        }
        # Question answering: the question is the text, and its context is the pair.
        answers = next((name for name in ("answers", "answer") if name in plain), None)
        if answers and {"question", "context"} <= set(plain) and "text" not in (*plain, *found):
            for role, name in (("text", "question"), ("pair", "context"), ("label", answers)):
                is_taken = role in self.named or plain.index(name) in found.values()
                if not is_taken and role not in plain:
                    found[role] = plain.index(name)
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
        for name in TEXT_NAMES_OF_LAST_RESORT:
            if "text" not in found and name in plain:
                found["text"] = plain.index(name)
        if "text" not in found:
            raise InputError(
                f"No text column among {listed(names)}. Name it with --text-column. If these are "
                "a table's first row of data, add --no-header too."
            )
        self._settle_target(found, plain)
        return found

    def _settle_target(self, found: dict[str, int], plain: Sequence[str]) -> None:
        """Decide if a column named `target` is the attack's target or, as often, the reference."""
        if "target" not in found or "target" in self.named or found.keys() & {"label", "reference"}:
            return
        if plain[found["text"]] in ("source", "src", "input") and "reference" not in self.named:
            found["reference"] = found.pop("target")
        elif not any("target" in earlier for earlier in self._found.values()):
            log.warning(
                "Reading the column 'target' as the answer to attack towards. If it is the right "
                "answer, add --label-column target or --reference-column target."
            )

    def example(
        self, number: int, names: Sequence[Any], values: Sequence[Any], roles: Mapping[str, str]
    ) -> Example:
        places = self.locate(names, roles)
        cells = {role: values[at] for role, at in places.items() if at < len(values)}
        label = as_label(cells.pop("label", None))
        classes = self.class_names.get(names[places["label"]], ()) if "label" in places else ()
        label, label_name = renamed_with_name(label, classes, self.label_map)
        singles = {role: single_value(cell) for role, cell in cells.items()}
        strings = {role: str(cell) for role, cell in singles.items() if cell not in (None, "")}
        columns: dict[str, Any] = {}
        keys = [str(name).strip() or str(at + 1) for at, name in enumerate(names)]
        for at, key in enumerate(keys):
            value = values[at] if at < len(values) else None
            is_text = isinstance(value, bytes) and at in places.values()
            columns.setdefault(key, single_value(value) if is_text else json_value(value))
        example = Example(
            number,
            strings.get("text", ""),
            pair=strings.get("pair"),
            label=label,
            reference=strings.get("reference"),
            target=strings.get("target"),
            columns=columns,
            sources={role: keys[at] for role, at in places.items()},
            label_name=label_name,
        )
        return within_length_limit(example)


def within_length_limit(example: Example) -> Example:
    """A row that is too long becomes an error. Only its start is kept, so records stay small."""
    if max(len(example.text), len(example.pair or "")) > MAX_CHARACTERS:
        try:
            example.check()
        except InputError as error:
            return Example(example.id, example.text[:200], problem=str(error))
    return example


def normal_label_map(given: Mapping[Any, Any] | None) -> dict[str, str]:
    """The map with its keys in lower case, and with "" where a label is to be dropped."""
    return {
        str(old).strip().casefold(): "" if new is None else str(new).strip()
        for old, new in (given or {}).items()
    }


def _named_column(role: str, name: str, names: Sequence[Any]) -> int:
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


SURE_NAMES = ("text", "sentence")
_LABEL_LIKE = re.compile(
    r"is[_ ].*|.*label.*|y|score|rating|stars|intents?|topic|answer(_?key)?|entities|ents|spans",
    re.IGNORECASE,
)


def count_words(text: str) -> int:
    """The words in the first 200 characters: enough to tell a sentence from a column's name."""
    return len(find_words(text[:200]))


def require_likeliest_text(
    names: Sequence[Any], rows: Sequence[Sequence[Any]], found: Mapping[str, int]
) -> None:
    """Refuse a text column that holds ids or categories, if an unused column holds sentences."""
    name, texts = plain_name(names[found["text"]]), _strings(rows, found["text"])
    if name in SURE_NAMES or "pair" in found or not texts:
        return
    unused = {at: _strings(rows, at) for at in range(len(names)) if at not in found.values()}
    rivals = {at: cells for at, cells in unused.items() if not all(map(is_number, cells))}
    if not rivals:
        return
    rival = max(rivals, key=lambda at: _mean_words(rivals[at]))
    words, rival_words = _mean_words(texts), _mean_words(rivals[rival])
    repeats = _repeats(texts) and not _repeats(rivals[rival])
    if all(map(is_number, texts)):
        is_doubtful = True
    elif name in ("source", "src") and not found.keys() & {"reference", "target"}:
        # With nothing to translate into, this may well be where the row came from.
        is_doubtful = rival_words >= 2 * words or words == 1 or repeats
    elif name.isdecimal():  # It has no heading, and was taken only for coming first.
        is_doubtful = (words == 1 and rival_words > 1) or (repeats and rival_words >= words)
    else:
        is_doubtful = words == 1 and repeats and rival_words > 1
    if is_doubtful:
        either = " or ".join(
            f"{str(names[at])!r} (which holds {cells[0][:30]!r})"
            for at, cells in ((found["text"], texts), (rival, rivals[rival]))
        )
        raise InputError(f"Which column is the text: {either}? Choose with --text-column.")


def warn_of_unused_label(unused: Sequence[str]) -> None:
    if likely := next((name for name in unused if _LABEL_LIKE.fullmatch(name)), None):
        log.warning("No column is read as the label. If %r is it, add --label-column.", likely)


def _strings(rows: Sequence[Sequence[Any]], at: int) -> list[str]:
    cells = (row[at] for row in rows if at < len(row))
    return [str(cell) for cell in cells if isinstance(cell, str | int) and str(cell).strip()]


def _mean_words(cells: Sequence[str]) -> float:
    return fmean(map(count_words, cells))


def _repeats(cells: Sequence[str]) -> bool:
    """Whether at most half of the cells are distinct, as in a column of categories."""
    return 2 * len(set(cells)) <= len(cells)
