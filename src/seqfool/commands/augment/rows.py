"""Put edited texts back into a row, however deep they stand, and keep its other columns right."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

from seqfool.commands.augment.spans import Place, SpanFinder, spans_in
from seqfool.core.conversation import put_at
from seqfool.core.errors import InputError
from seqfool.core.example import PREFIXED_TAG, Example, place_tokens, spans_of
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Edit, apply_edits, offset_after
from seqfool.core.replies import Span
from seqfool.core.rewrites import Pairs, renamed
from seqfool.core.words import occurrences
from seqfool.data.cells import as_label, as_list, is_a_call, is_strings
from seqfool.data.columns import ROLES, plain_name
from seqfool.data.conversations import holds_messages
from seqfool.data.shapes import TAG_NAMES, are_tags, cell_at, keys_read
from seqfool.edits.layout import is_json

Cells = dict[str, Any]
Moved = Callable[[Span, str], Span]
"""This gives where a span of a field lies after some edits."""
_MARKER = "\0"
_IS_AN_ADDRESS = re.compile(r"\S*\w[/\\@.]\w\S*")
"""A path, a link or an e-mail address would lead nowhere with another name in it."""


class Piece(NamedTuple):
    """One string of the row fills this part of a text: all of it, a token, or an instruction."""

    place: Place
    start: int
    end: int


class EditableRow:
    def __init__(self, example: Example) -> None:
        example.check()
        self.texts = {MAIN_FIELD: example.text}
        if example.pair is not None:
            self.texts[PAIR_FIELD] = example.pair
        self.example, self.reference = example, example.reference
        self.cells, self.names = _cells_of(example)
        is_a_chat = example.reference and holds_messages(self.cells)
        self.reply = str(example.reference).strip() if is_a_chat else None
        """This is the text of a conversation's last turn, if that is its right answer."""
        self.pieces = {field: self._pieces_of(field) for field in self.texts}
        own = {piece.place for pieces in self.pieces.values() for piece in pieces}
        self.tokens = _token_spans(self.cells.get("tokens"), example.text)
        label = self.names.get("label", "")
        if (
            label
            and example.ignored_label is None
            and not any(map(is_a_call, as_list(example.label)))
        ):
            self._relabel(example, label)
        self.marked = SpanFinder(self.cells, self.texts, own, keys_read(label, self.cells)).spans()

    def _pieces_of(self, field: str) -> list[Piece]:
        name, text = self.names[field], self.texts[field]
        if not isinstance(self.cells.get(name, []), list):
            return [Piece((name,), 0, len(text))]
        value = cell_at(name, self.cells)
        pieces = list(_pieces_in(name, self.cells, value))
        if isinstance(value, list):
            starts = place_tokens(value)[1]
            pieces = [Piece(p, starts[at], starts[at] + len(value[at])) for p, at, _ in pieces]
        if not pieces:
            raise InputError(
                f"The {field} is computed by {name[:60]!r}, so its typos cannot be put back into "
                "the row. Give a column, or an expression that only picks and joins strings."
            )
        if holds_messages(self.cells):  # A column beside the messages may repeat the text.
            pieces += [Piece((n,), 0, len(text)) for n, cell in self.cells.items() if cell == text]
        return pieces

    def _relabel(self, example: Example, name: str) -> None:
        """Take the labels that a label map gave."""
        cell = cell_at(name, self.cells)
        if example.label == as_label(cell):
            return
        tokens = [(piece.start, piece.end) for piece in self.pieces[MAIN_FIELD]]
        if example.original and are_tags(cell, len(tokens)) and isinstance(cell[0], str):
            new: Any = _retagged(cell, tokens, example)
        else:
            new = example.label
            if tags := tags_column(self.cells):
                self.cells[tags] = _retagged(self.cells[tags], self.tokens, example)
        if name in self.cells and not (example.original and spans_in(cell)):
            self.cells[name] = new
        else:
            _rename_inside(self.cells, name, cell, new)

    def spans(self, field: str) -> Iterator[Span]:
        """Yield the tokens, entities and answers. No edit may cross an end of one, or empty it."""
        if field == MAIN_FIELD:
            yield from self.tokens
        yield from ((piece.start, piece.end) for piece in self.pieces[field])
        yield from ((span.start, span.end) for span in self.marked if span.field == field)

    def kept(self, field: str) -> Iterator[Span]:
        """Yield what must not change: an answer in the passage, and text that is not the row's."""
        for span in self.marked:
            if span.field == field and (span.is_kept or field == PAIR_FIELD):
                yield span.start, span.end
        pieces = sorted((piece.start, piece.end) for piece in self.pieces[field])
        ends = [0, *(at for piece in pieces for at in piece), len(self.texts[field])]
        for start, end in zip(ends[::2], ends[1::2], strict=True):
            if self.texts[field][start:end].strip():
                yield start, end
        for name, cell in self.cells.items():
            if field == PAIR_FIELD and plain_name(name) in ("answer", "answers"):
                for answer in as_list(cell):
                    if isinstance(answer, str) and answer:
                        yield from occurrences(answer, self.texts[field])

    def edited(
        self,
        edits: Sequence[Edit],
        renames: Pairs = (),
        moved: Moved | None = None,
        places: Pairs = (),
    ) -> Cells:
        """Return the cells with the edits. `renames` are made in every other string of the row.

        `places` rename options and citations, in its answer alone: an id "doc1" cites nothing.
        """
        texts = {field: apply_edits(text, edits, field) for field, text in self.texts.items()}

        def after(field: str, start: int, end: int) -> str:
            first = start and offset_after(edits, field, start)
            is_last = end == len(self.texts[field])
            return texts[field][first : None if is_last else offset_after(edits, field, end)]

        cells = deepcopy(self.cells)
        every = [*renames, *places]
        strings = [each for each in leaves_in(cells) if every and isinstance(each[1], str)]
        last_turn = [place for place, value in strings if value.strip() == self.reply][-1:]
        for place, value in strings:
            # Only in an answer does a lone letter mark an option.
            is_an_answer = place[0] in (self.names.get("label"), self.names.get("reference"))
            is_an_answer = is_an_answer or place in last_turn
            own = every if is_an_answer else [pair for pair in renames if len(pair[0]) > 1]
            put_at(cells, place, _renamed_but_addresses(value, own))
        for span in self.marked:
            old = span.start, span.end
            start, end = (offset_after(edits, span.field, at) for at in old)
            span.move(cells, moved(old, span.field) if moved else (start, end), texts[span.field])
        for field, pieces in self.pieces.items():
            for place, start, end in pieces:
                put_at(cells, place, after(field, start, end))
        if self.tokens:
            cells["tokens"] = [after(MAIN_FIELD, *span) for span in self.tokens]
        return cells


def _renamed_but_addresses(value: str, renames: Pairs) -> str:
    """Rename a string, or each string within JSON such as a call's arguments."""
    parts = re.split(r'("(?:[^"\\]|\\.)*")', value) if is_json(value) else [value]
    return "".join(
        part if _IS_AN_ADDRESS.fullmatch(part) else renamed(part, renames, has_markers=True)
        for part in parts
    )


def leaves_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield the strings and numbers with their places, however deep."""
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves_in(each, (*place, step))
    elif value is not None:
        yield place, value


def _with_marker(name: str, row: Cells, place: Place, old: Any) -> Any:
    """Return what the expression `name` gives if the value at `place` is marked."""
    put_at(row, place, _MARKER)
    try:
        with suppress(InputError):
            return deepcopy(found) if isinstance(found := cell_at(name, row), list) else found
    finally:
        put_at(row, place, old)


def _pieces_in(name: str, row: Cells, value: Any) -> Iterator[Piece]:
    """Yield where the parts of `value` come from, with their start and end in that string or list.

    An expression cannot be run backwards, so each string of the row is marked in turn.
    """
    if name in row:
        yield from (Piece((name, at), at, at + 1) for at in range(len(value)))
        return
    whole = value if isinstance(value, list) else str(value)
    for place, part in list(leaves_in(row)):
        if (part in whole) if isinstance(whole, list) else (str(part) and str(part) in whole):
            marked = _with_marker(name, row, place, part)
            if isinstance(marked, type(whole)) and _MARKER in marked:
                start = marked.index(_MARKER)
                end = start + (1 if isinstance(whole, list) else len(str(part)))
                if marked[:start] == whole[:start] and marked[start + 1 :] == whole[end:]:
                    yield Piece(place, start, end)


def _rename_inside(row: Cells, name: str, cell: Any, label: Any) -> None:
    """Rename the labels that the expression `name` reaches, where they stand."""
    renames = dict(zip(_names_in(as_label(cell)), _names_in(label), strict=False))
    for place, part in list(leaves_in(row)):
        with suppress(InputError):
            is_a_label = (old := as_label(part)) in list(renames)
            if is_a_label and _MARKER in _names_in(as_label(_with_marker(name, row, place, part))):
                put_at(row, place, renames[old])
    if _names_in(as_label(cell_at(name, row))) != _names_in(label):
        raise InputError(
            "--label-map cannot be applied inside this row's nested labels. Leave it out here, "
            "and give it when the copies are read."
        )


def _names_in(label: Any) -> list[Any]:
    return [each.get("label") if isinstance(each, dict) else each for each in as_list(label)]


def _retagged(tags: Sequence[str], tokens: Sequence[Span], example: Example) -> list[str]:
    """Give each tag the type of the label's span that covers its token, and keep its prefix."""
    spans, new = spans_in(example.label), []
    for tag, (start, _) in zip(tags, tokens, strict=True):
        prefix = f"{tag[0]}-" if tag in ("B", "I") or PREFIXED_TAG.fullmatch(tag) else ""
        covering = (prefix + s["label"] for s in spans if s["start"] <= start < s["end"])
        new.append(next(covering, "O"))
    return new


def _cells_of(example: Example) -> tuple[Cells, dict[str, str]]:
    """Return the columns, and the name of the one that has each role."""
    if example.original is not None:
        untrimmed = {name.strip(): name for name in example.original}
        names = {role: untrimmed.get(name, name) for role, name in example.sources.items()}
        return deepcopy(example.original), names
    if not example.sources:
        cells = {role: cell for role in ROLES if (cell := getattr(example, role)) is not None}
        return example.columns | cells, {role: role for role in cells}
    # A table without a header has numbers for names, which would read back as a row of data.
    roles = {name: role for role, name in example.sources.items() if name.isdecimal()}
    cells = {roles.get(name, name): cell for name, cell in example.columns.items()}
    return cells, {role: roles.get(name, name) for role, name in example.sources.items()}


def _token_spans(tokens: Any, text: str) -> list[Span]:
    """Return where each token stands, or nothing unless `tokens` spell the text."""
    if not is_strings(tokens):
        return []
    written, starts = place_tokens(tokens, text)
    if written != text:
        return []
    return [(start, start + len(token)) for start, token in zip(starts, tokens, strict=True)]


def tags_column(cells: Cells) -> str | None:
    """Return the name of the column whose tags, one a token, mark the label's spans."""
    starts = [start for start, _ in _token_spans(cells.get("tokens"), cells.get("text", ""))]
    labels = [spans_in(cell) for cell in cells.values()]
    for name in (*TAG_NAMES, *cells):
        tags: Any = cells.get(name)
        are_aligned = name != "tokens" and is_strings(tags) and len(tags) == len(starts) > 0
        if are_aligned and spans_of(cells["text"], cells["tokens"], starts, tags) in labels:
            return name
    return None
