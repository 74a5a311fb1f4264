"""Find the offsets anywhere in a row, and move them along with an edited text."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from seqfool.core.conversation import put_at, value_at
from seqfool.core.errors import InputError
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD
from seqfool.core.words import is_unspaced
from seqfool.data.cells import TYPE_NAMES, as_label, as_list
from seqfool.data.columns import plain_name

_ENTITY_NAMES = ("entities", "ents", "spans", "slots")
_ENDS = {"start": "end", "begin": "end", "from": "to", "offset": "length"}
"""The names of a span's two offsets differ by one of these pairs of words."""
_NOT_OFFSETS = frozenset("token tokens word line time ms sec seconds frame page year".split())
"""A number whose name has one of these words counts something other than characters."""
_PAIR_WORDS = frozenset("span spans offset offsets indices range position".split())
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")

Place = tuple[str | int, ...]
"""A place is the keys and indices that lead to a value in a row."""


def spans_in(cell: Any) -> list[Any]:
    with suppress(InputError):
        return [each for each in as_list(as_label(cell)) if isinstance(each, dict)]
    return []


@dataclass
class Offsets:
    """These numbers in a row may point into its text or its pair."""

    first: Place
    last: Place | None
    is_length: bool = False
    beside: dict[str, Place] = field(default_factory=dict)
    """The other values of the same record are listed by name."""


@dataclass(frozen=True)
class RowSpan:
    """These offsets are known to be a span of a field."""

    offsets: Offsets
    field: str
    start: int
    end: int
    quote: Place | None = None
    """The row repeats the span's text here, and that copy follows the edits."""
    is_kept: bool = False
    """If another value repeats its text, it must get no typo."""

    def move(self, row: Any, to: tuple[int, int], edited: str) -> None:
        start, end = to
        offsets, moved = self.offsets, start - self.start
        shifts = {offsets.first: moved}
        if offsets.last:
            shifts[offsets.last] = end - self.end - (moved if offsets.is_length else 0)
        for place, shift in shifts.items():
            old = value_at(row, place)  # A table's offsets are strings.
            put_at(row, place, type(old)(int(old) + shift))
        if self.quote:
            put_at(row, self.quote, edited[start:end])


@dataclass(frozen=True)
class SpanFinder:
    """Find the spans of a row, whose texts lie at the places `own` and label in `label`."""

    row: dict[str, Any]
    texts: Mapping[str, str]
    own: set[Place]
    label: Sequence[str]

    def spans(self) -> list[RowSpan]:
        """Return the row's spans, or refuse a row with offsets that cannot be moved."""
        by_column: dict[Any, list[Offsets]] = {}
        for offsets in _offsets_in(self.row, ()):
            by_column.setdefault(offsets.first[0], []).append(offsets)
        spans = [span for name, found in by_column.items() for span in self._spans_in(name, found)]
        for name, cell in self.row.items():
            if isinstance(cell, str) and cell.startswith(("[", "{")) and (name,) not in self.own:
                self._refuse_written_spans(name, cell)
        return spans

    def _spans_in(self, column: str, found: list[Offsets]) -> Iterator[RowSpan]:
        quoted = list(map(self._quoted, found))
        yield from filter(None, quoted)
        rest = [offsets for offsets, span in zip(found, quoted, strict=True) if span is None]
        is_sure = column in self.label or plain_name(column) in _ENTITY_NAMES
        if not rest or self._count_tokens(rest):
            return
        are_typed = any(name in TYPE_NAMES for each in rest for name in each.beside)
        are_entities = are_typed and len(rest[0].first) > 1 and all(map(self._is_at_words, rest))
        for name in (MAIN_FIELD, PAIR_FIELD) if are_typed else (PAIR_FIELD, MAIN_FIELD):
            spans = [self._unquoted(each, name) for each in rest]
            if all(spans) and (is_sure or are_entities):
                yield from filter(None, spans)
                return
        if is_sure:
            raise InputError(
                f"The spans in {column!r} do not match the text. Correct their offsets."
            )
        if any(map(self._may_be_offsets, rest)):
            raise _cannot_move(column)

    def _numbers(self, offsets: Offsets) -> tuple[int, int | None]:
        start = int(value_at(self.row, offsets.first))
        if offsets.last is None:
            return start, None
        return start, int(value_at(self.row, offsets.last)) + offsets.is_length * start

    def _strings_beside(self, offsets: Offsets) -> dict[str, str]:
        return {
            name: value
            for name, place in offsets.beside.items()
            if isinstance(value := value_at(self.row, place), str)
            and value
            and name not in TYPE_NAMES
            and place not in self.own
        }

    def _quoted(self, offsets: Offsets) -> RowSpan | None:
        """Return the span if the row repeats its text. Its end may be its last character."""
        (start, end), strings = self._numbers(offsets), self._strings_beside(offsets)
        is_answer = not any(name in TYPE_NAMES for name in offsets.beside)
        for name in sorted(strings, key=lambda name: (name != "text", -len(strings[name]))):
            quote = strings[name]
            if start < 0 or end not in (None, start + len(quote), start + len(quote) - 1):
                continue
            for own in (PAIR_FIELD, MAIN_FIELD) if is_answer else (MAIN_FIELD, PAIR_FIELD):
                if self.texts.get(own, "").startswith(quote, start):
                    place = offsets.beside[name] if name == "text" else None
                    return RowSpan(offsets, own, start, start + len(quote), place, place is None)
        return None

    def _unquoted(self, offsets: Offsets, name: str) -> RowSpan | None:
        start, end = self._numbers(offsets)
        if end is None or name not in self.texts or not 0 <= start <= end <= len(self.texts[name]):
            return None
        is_misquoted = "text" in self._strings_beside(offsets)
        return None if is_misquoted else RowSpan(offsets, name, start, end)

    def _is_at_words(self, offsets: Offsets) -> bool:
        start, end = self._numbers(offsets)
        return start != end and any(
            _is_between_words(text, start)
            and _is_between_words(text, start if end is None else end)
            for text in self.texts.values()
        )

    def _count_tokens(self, found: list[Offsets]) -> bool:
        """Tell whether the numbers are places among the row's tokens, which no edit changes."""
        tokens = self.row.get("tokens", value_at(self.row, min(self.own, key=len)[:1]))
        if not isinstance(tokens, list) or all(map(self._is_at_words, found)):
            return False
        return all(max(n or 0 for n in self._numbers(each)) <= len(tokens) for each in found)

    def _may_be_offsets(self, offsets: Offsets) -> bool:
        """Tell offsets from other numbers, such as a clip's times, which seldom fit the words."""
        start, end = self._numbers(offsets)
        longest = max(map(len, self.texts.values()))
        if not 0 <= start <= (start if end is None else end) <= 2 * longest:
            return False
        if quote := self._strings_beside(offsets).get("text"):  # They may count bytes.
            return any(quote in text for text in self.texts.values())
        is_named_so = any(_words_in(step) & {"offset", "offsets", "char"} for step in offsets.first)
        return bool(end or start) and (is_named_so or self._is_at_words(offsets))

    def _refuse_written_spans(self, name: str, cell: str) -> None:
        with suppress(json.JSONDecodeError, RecursionError):
            parsed = replace(self, row=self.row | {name: json.loads(cell)})
            if list(parsed._spans_in(name, list(_offsets_in(parsed.row[name], (name,))))):
                raise _cannot_move(name)


def _cannot_move(column: str) -> InputError:
    return InputError(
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
    """Tell whether it is [start, end], perhaps with a label after them."""
    if not (isinstance(value, list) and len(value) >= 2 and all(type(n) is int for n in value[:2])):
        return False
    return len(value) == 2 or isinstance(value[2], str)


def _offsets_in(value: Any, place: Place, is_span: bool = False) -> Iterator[Offsets]:
    """Yield all offsets. `is_span` is set if its name suggests that two numbers are a span."""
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
        if words & _NOT_OFFSETS:
            taken.add(name)
        elif "end" not in words and (word := next((w for w in _ENDS if w in words), None)):
            other = by_words.get(words - {word} | {_ENDS[word]})
            found = list(_of_named(record, places, name, other, word))
            taken |= {name, other} if found else set()
            yield from found
    for name, value in record.items():
        is_span = bool(_words_in(name) & _PAIR_WORDS)
        first = value[0] if isinstance(value, list) and value else value
        if name not in taken and is_span and _is_a_pair(value):
            yield Offsets((*places[name], 0), (*places[name], 1), beside=places)
        elif name not in taken or isinstance(first, dict):
            yield from _offsets_in(value, places[name], is_span)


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
