"""Finding the offsets anywhere in a row, and moving them along with an edited text."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from seqfool.core.errors import InputError
from seqfool.core.example import LabelledSpan
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Edit, offset_after
from seqfool.core.words import is_unspaced
from seqfool.data.cells import TYPE_NAMES, as_label
from seqfool.data.columns import plain_name

ENTITY_NAMES = ("entities", "ents", "spans", "slots")
ENDS = {"start": "end", "begin": "end", "from": "to", "offset": "length"}
"""The word in the name of a span's first offset, and the word in the name of what goes with it."""
NOT_OFFSETS = frozenset("token tokens word line time ms sec seconds frame page year".split())
"""Words in a name that show its number to count something other than characters."""
PAIR_WORDS = frozenset("span spans offset offsets indices range position".split())
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")

Place = tuple[str | int, ...]
"""The keys and indices that lead to a value in a row."""


def value_at(row: Any, place: Place) -> Any:
    for step in place:
        row = row[step]
    return row


def put_at(row: Any, place: Place, value: Any) -> None:
    value_at(row, place[:-1])[place[-1]] = value


def spans_in(cell: Any) -> list[LabelledSpan]:
    try:
        label = as_label(cell)
    except InputError:
        return []
    if isinstance(label, list) and all(isinstance(each, dict) for each in label):
        return cast(list[LabelledSpan], label)
    return []


@dataclass
class Offsets:
    """Numbers in a row that may point into its text or its pair."""

    first: Place
    last: Place | None
    is_length: bool = False
    beside: dict[str, Place] = field(default_factory=dict)
    """The other values of the same record, by name."""


@dataclass(frozen=True)
class Mark:
    """Offsets that are known to be a span of a field."""

    offsets: Offsets
    field: str
    start: int
    end: int
    quote: Place | None = None
    """Where the row repeats the span's text, which then follows the edits."""
    is_kept: bool = False
    """Whether another value repeats its text, so that it must get no typo."""

    def move(self, row: Any, edits: Sequence[Edit], edited: str) -> None:
        start, end = (offset_after(edits, self.field, at) for at in (self.start, self.end))
        shifts = {self.offsets.first: start - self.start}
        if self.offsets.last:
            shifts[self.offsets.last] = (
                end - self.end - self.offsets.is_length * (start - self.start)
            )
        for place, shift in shifts.items():
            old = value_at(row, place)  # A table's offsets are strings.
            put_at(row, place, type(old)(int(old) + shift))
        if self.quote:
            put_at(row, self.quote, edited[start:end])


class SpanFinder:
    def __init__(
        self,
        row: dict[str, Any],
        texts: Mapping[str, str],
        own: Sequence[Place],
        label: Sequence[str],
    ) -> None:
        """The texts lie at the places `own`, and the label is read from the columns `label`."""
        self._row, self._texts, self._own, self._label = row, texts, set(own), label

    def marks(self) -> list[Mark]:
        """It refuses a row with offsets that it cannot move."""
        by_column: dict[Any, list[Offsets]] = {}
        for offsets in _offsets_in(self._row, ()):
            by_column.setdefault(offsets.first[0], []).append(offsets)
        marks = [mark for name, found in by_column.items() for mark in self._marks(name, found)]
        for name, cell in self._row.items():
            if isinstance(cell, str) and cell.startswith(("[", "{")) and (name,) not in self._own:
                self._refuse_written_spans(name, cell)
        return marks

    def _marks(self, column: str, found: list[Offsets]) -> Iterator[Mark]:
        quoted = list(map(self._quoted, found))
        yield from filter(None, quoted)
        rest = [offsets for offsets, mark in zip(found, quoted, strict=True) if mark is None]
        is_sure = column in self._label or plain_name(column) in ENTITY_NAMES
        if not rest or self._count_tokens(rest):
            return
        are_typed = any(name in TYPE_NAMES for each in rest for name in each.beside)
        for name in (MAIN_FIELD, PAIR_FIELD)[:: 1 if are_typed else -1]:
            spans = [self._unquoted(each, name) for each in rest]
            is_known = is_sure or (are_typed and len(rest[0].first) > 1)
            if all(spans) and is_known and (is_sure or all(map(self._is_at_words, rest))):
                yield from filter(None, spans)
                return
        if is_sure:
            raise InputError(f"The spans in {column!r} do not match the text. Mend their offsets.")
        if any(map(self._may_be_offsets, rest)):
            raise InputError(_cannot_move(column))

    def _numbers(self, offsets: Offsets) -> tuple[int, int | None]:
        start = int(value_at(self._row, offsets.first))
        if offsets.last is None:
            return start, None
        return start, int(value_at(self._row, offsets.last)) + offsets.is_length * start

    def _strings_beside(self, offsets: Offsets) -> dict[str, str]:
        return {
            name: value
            for name, place in offsets.beside.items()
            if isinstance(value := value_at(self._row, place), str)
            and value
            and name not in TYPE_NAMES
            and place not in self._own
        }

    def _quoted(self, offsets: Offsets) -> Mark | None:
        """The span, if the row repeats its text. Its end may be its last character's place."""
        (start, end), strings = self._numbers(offsets), self._strings_beside(offsets)
        is_answer = not any(name in TYPE_NAMES for name in offsets.beside)
        for name in sorted(strings, key=lambda name: (name != "text", -len(strings[name]))):
            quote = strings[name]
            if start < 0 or end not in (None, start + len(quote), start + len(quote) - 1):
                continue
            for own in (MAIN_FIELD, PAIR_FIELD)[:: -1 if is_answer else 1]:
                if self._texts.get(own, "").startswith(quote, start):
                    place = offsets.beside[name] if name == "text" else None
                    return Mark(offsets, own, start, start + len(quote), place, place is None)
        return None

    def _unquoted(self, offsets: Offsets, name: str) -> Mark | None:
        start, end = self._numbers(offsets)
        if end is None or name not in self._texts or "text" in self._strings_beside(offsets):
            return None
        return (
            Mark(offsets, name, start, end) if 0 <= start <= end <= len(self._texts[name]) else None
        )

    def _is_at_words(self, offsets: Offsets) -> bool:
        start, end = self._numbers(offsets)
        return start != end and any(
            _is_between_words(text, start)
            and _is_between_words(text, start if end is None else end)
            for text in self._texts.values()
        )

    def _count_tokens(self, found: list[Offsets]) -> bool:
        """Whether the numbers are places among the row's tokens, which no edit changes."""
        tokens = self._row.get("tokens", value_at(self._row, min(self._own, key=len)[:1]))
        if not isinstance(tokens, list) or all(map(self._is_at_words, found)):
            return False
        return all(max(n or 0 for n in self._numbers(each)) <= len(tokens) for each in found)

    def _may_be_offsets(self, offsets: Offsets) -> bool:
        """Other numbers, such as a clip's times, seldom fall on the ends of words."""
        start, end = self._numbers(offsets)
        if (
            not 0
            <= start
            <= (start if end is None else end)
            <= 2 * max(map(len, self._texts.values()))
        ):
            return False
        if quote := self._strings_beside(offsets).get("text"):  # They may count bytes.
            return any(quote in text for text in self._texts.values())
        is_named_so = any(_words_in(step) & {"offset", "offsets", "char"} for step in offsets.first)
        return bool(end or start) and (is_named_so or self._is_at_words(offsets))

    def _refuse_written_spans(self, name: str, cell: str) -> None:
        with suppress(json.JSONDecodeError, RecursionError):
            row = self._row | {name: json.loads(cell)}
            finder = SpanFinder(row, self._texts, list(self._own), self._label)
            if list(finder._marks(name, list(_offsets_in(row[name], (name,))))):
                raise InputError(_cannot_move(name))


def _cannot_move(column: str) -> str:
    return (
        f"{column!r} seems to hold offsets into the text, which cannot be moved with the typos. "
        "Give them in JSON, as spans with a start, an end and their text, or remove the column."
    )


def _is_between_words(text: str, at: int) -> bool:
    if not 0 < at < len(text):
        return at in (0, len(text))
    return not text[at - 1 : at + 1].isalnum() or is_unspaced(text[at]) or is_unspaced(text[at - 1])


def _words_in(name: object) -> set[str]:
    return {word.lower() for word in _WORD.findall(str(name))}


def _is_whole(value: Any) -> bool:
    if isinstance(value, str):
        return value.isascii() and value.isdecimal() and len(value) < 10
    return type(value) is int or (type(value) is float and value.is_integer())


def _is_a_pair(value: Any) -> bool:
    """Whether it is [start, end], perhaps with a label after them."""
    if not (isinstance(value, list) and len(value) >= 2 and all(type(n) is int for n in value[:2])):
        return False
    return len(value) == 2 or isinstance(value[2], str)


def _offsets_in(value: Any, place: Place, is_span: bool = False) -> Iterator[Offsets]:
    """`is_span` is whether the name of the value suggests that two numbers in a list are a span."""
    if _is_a_pair(value):
        if is_span or len(value) > 2:
            beside = {"label": (*place, 2)} if len(value) > 2 else {}
            yield Offsets((*place, 0), (*place, 1), beside=beside)
    elif isinstance(value, list):
        for at, each in enumerate(value):
            yield from _offsets_in(each, (*place, at), is_span or place[1:] == ())
    elif isinstance(value, dict):
        yield from _offsets_of_record(value, place)


def _offsets_of_record(record: dict[str, Any], place: Place) -> Iterator[Offsets]:
    places: dict[str, Place] = {name: (*place, name) for name in record}
    by_words = {frozenset(_words_in(name)): name for name in record}
    taken: set[str | None] = set()
    for words, name in by_words.items():
        if words & NOT_OFFSETS:
            taken.add(name)
        elif "end" not in words and (word := next((w for w in ENDS if w in words), None)):
            other = by_words.get(words - {word} | {ENDS[word]})
            found = list(_of_named(record, places, name, other, word))
            taken |= {name, other} if found else set()
            yield from found
    for name, value in record.items():
        is_span = bool(_words_in(name) & PAIR_WORDS)
        if name not in taken and is_span and _is_a_pair(value):
            yield Offsets((*places[name], 0), (*places[name], 1), beside=places)
        elif name not in taken or isinstance(value, dict) or _holds_records(value):
            yield from _offsets_in(value, places[name], is_span)


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value[:1])


def _of_named(
    record: dict[str, Any], places: dict[str, Place], first: str, last: str | None, word: str
) -> Iterator[Offsets]:
    if last is None and word == "from":
        return
    ends = [first] if last is None else [first, last]
    others = {name: place for name, place in places.items() if name not in ends}
    if all(_is_whole(record[name]) for name in ends):
        yield Offsets(places[first], places.get(last or ""), word == "offset", others)
    elif isinstance(record[first], list):  # Hugging Face keeps a list of records as one of lists.
        count = len(record[first])
        lists = [n for n, each in record.items() if isinstance(each, list) and len(each) == count]
        for at in range(count):
            if all(name in lists and _is_whole(record[name][at]) for name in ends):
                beside = {name: (*others[name], at) for name in lists if name in others}
                last_place = (*places[last], at) if last else None
                yield Offsets((*places[first], at), last_place, word == "offset", beside)
