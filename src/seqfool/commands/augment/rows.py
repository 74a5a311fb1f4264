"""A row with all its columns, as it was read and after edits to its texts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

from seqfool.commands.augment.spans import Place, SpanFinder, put_at, spans_in
from seqfool.core.errors import InputError
from seqfool.core.example import PREFIXED_TAG, Example, place_tokens, spans_of
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Edit, apply_edits, offset_after
from seqfool.core.replies import Span
from seqfool.core.words import occurrences
from seqfool.data.cells import as_label
from seqfool.data.columns import plain_name
from seqfool.data.options import ROLES
from seqfool.data.shapes import TAG_NAMES, are_tags, cell_at, keys_read

Cells = dict[str, Any]
_MARKER = "\0"


class Piece(NamedTuple):
    """A string of the row, and where it stands in a text: all of it, a token, or an instruction."""

    place: Place
    start: int
    end: int


class EditableRow:
    def __init__(self, example: Example) -> None:
        example.check()
        self.texts = {MAIN_FIELD: example.text}
        if example.pair is not None:
            self.texts[PAIR_FIELD] = example.pair
        self.cells, self.names = _cells_of(example)
        self.pieces = {field: self._pieces_of(field) for field in self.texts}
        own = [piece.place for pieces in self.pieces.values() for piece in pieces]
        self._tokens = _token_spans(self.cells.get("tokens"), example.text)
        label = self.names.get("label", "")
        if label and example.ignored_label is None:
            self._relabel(example, label)
        self._marks = SpanFinder(self.cells, self.texts, own, keys_read(label, self.cells)).marks()

    def _pieces_of(self, field: str) -> list[Piece]:
        name, text = self.names[field], self.texts[field]
        if not isinstance(self.cells.get(name, []), list):
            return [Piece((name,), 0, len(text))]
        value = cell_at(name, self.cells)
        if isinstance(value, list):
            places = _places_of(name, self.cells, value)
            starts = place_tokens(value)[1]
            pieces = [Piece(p, starts[at], starts[at] + len(value[at])) for p, at, _ in places]
        else:
            pieces = [Piece(*each) for each in _places_of(name, self.cells, value)]
        if not pieces:
            raise InputError(
                f"The {field} is computed by {name[:60]!r}, so its typos cannot be put back into "
                "the row. Give a column, or an expression that only picks and joins strings."
            )
        return pieces

    def _relabel(self, example: Example, name: str) -> None:
        """Take the labels that a label map gave."""
        cell = cell_at(name, self.cells)
        if example.label == (None if cell is None else as_label(cell)):
            return
        tokens = [(piece.start, piece.end) for piece in self.pieces[MAIN_FIELD]]
        if example.original and are_tags(cell, len(tokens)) and isinstance(cell[0], str):
            new: Any = _retagged_all(cell, tokens, example)
        else:
            new = example.label
            if tags := tags_column(self.cells):
                self.cells[tags] = _retagged_all(self.cells[tags], self._tokens, example)
        if name in self.cells and not (example.original and spans_in(cell)):
            self.cells[name] = new
        else:
            _rename_inside(self.cells, name, cell, new)

    def spans(self, field: str) -> Iterator[Span]:
        """Of the tokens, entities and answers. No edit may cross the end of one, or empty it."""
        if field == MAIN_FIELD:
            yield from self._tokens
        yield from ((piece.start, piece.end) for piece in self.pieces[field])
        yield from ((mark.start, mark.end) for mark in self._marks if mark.field == field)

    def kept(self, field: str) -> Iterator[Span]:
        """What must stay as it is: an answer in the passage, and text that is not the row's."""
        for mark in self._marks:
            if mark.field == field and (mark.is_kept or field == PAIR_FIELD):
                yield mark.start, mark.end
        pieces = sorted((piece.start, piece.end) for piece in self.pieces[field])
        ends = [0, *(at for piece in pieces for at in piece), len(self.texts[field])]
        for start, end in zip(ends[::2], ends[1::2], strict=True):
            if self.texts[field][start:end].strip():
                yield start, end
        for name, cell in self.cells.items():
            if field == PAIR_FIELD and plain_name(name) in ("answer", "answers"):
                for answer in cell if isinstance(cell, list) else [cell]:
                    if isinstance(answer, str) and answer:
                        yield from occurrences(answer, self.texts[field])

    def edited(self, edits: Sequence[Edit]) -> Cells:
        texts = {field: apply_edits(text, edits, field) for field, text in self.texts.items()}

        def after(field: str, start: int, end: int) -> str:
            first = start and offset_after(edits, field, start)
            is_last = end == len(self.texts[field])
            return texts[field][first : None if is_last else offset_after(edits, field, end)]

        cells = deepcopy(self.cells)
        for mark in self._marks:
            mark.move(cells, edits, texts[mark.field])
        for field, pieces in self.pieces.items():
            for place, start, end in pieces:
                put_at(cells, place, after(field, start, end))
        if self._tokens:
            cells["tokens"] = [after(MAIN_FIELD, *span) for span in self._tokens]
        return cells


def _strings_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """The strings and numbers, however deep."""
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings_in(each, (*place, step))
    elif value is not None:
        yield place, value


def _with_marker(name: str, row: Cells, place: Place, old: Any) -> Any:
    """What the expression `name` gives if the value at `place` is marked."""
    put_at(row, place, _MARKER)
    try:
        with suppress(InputError):
            return deepcopy(found) if isinstance(found := cell_at(name, row), list) else found
    finally:
        put_at(row, place, old)


def _places_of(name: str, row: Cells, value: Any) -> Iterator[tuple[Place, int, int]]:
    """Where the parts of `value` come from, with their start and end in that string or list.

    An expression cannot be run backwards, so each string of the row is marked in turn.
    """
    if name in row:
        yield from (((name, at), at, at + 1) for at in range(len(value)))
        return
    whole = value if isinstance(value, list) else str(value)
    for place, part in list(_strings_in(row)):
        if (part in whole) if isinstance(whole, list) else (str(part) and str(part) in whole):
            marked = _with_marker(name, row, place, part)
            if isinstance(marked, type(whole)) and _MARKER in marked:
                start = marked.index(_MARKER)
                end = start + (1 if isinstance(whole, list) else len(str(part)))
                if marked[:start] == whole[:start] and marked[start + 1 :] == whole[end:]:
                    yield place, start, end


def _rename_inside(row: Cells, name: str, cell: Any, label: Any) -> None:
    """Rename the labels that the expression `name` reaches, where they stand."""
    renames = dict(zip(_names_in(as_label(cell)), _names_in(label), strict=False))
    for place, part in list(_strings_in(row)):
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
    items = label if isinstance(label, list) else [label]
    return [each.get("label") if isinstance(each, dict) else each for each in items]


def _retagged_all(tags: Sequence[str], tokens: Sequence[Span], example: Example) -> list[str]:
    spans = spans_in(example.label)
    return [
        _retagged(tag, [s["label"] for s in spans if s["start"] <= start < s["end"]])
        for tag, (start, _) in zip(tags, tokens, strict=True)
    ]


def _cells_of(example: Example) -> tuple[Cells, dict[str, str]]:
    """The columns, and the name of the one that has each role."""
    if example.original is not None:
        return deepcopy(example.original), _own_names(example.sources, example.original)
    if not example.sources:
        cells = {role: cell for role in ROLES if (cell := getattr(example, role)) is not None}
        return example.columns | cells, {role: role for role in cells}
    # A table without a header has numbers for names, which would read back as a row of data.
    roles = {name: role for role, name in example.sources.items() if name.isdecimal()}
    cells = {roles.get(name, name): cell for name, cell in example.columns.items()}
    return cells, {role: roles.get(name, name) for role, name in example.sources.items()}


def _own_names(sources: dict[str, str], row: Cells) -> dict[str, str]:
    """A column's name may have spaces around it in the row."""
    by_trimmed = {name.strip(): name for name in row}
    return {role: by_trimmed.get(name, name) for role, name in sources.items()}


def _token_spans(tokens: Any, text: str) -> list[Span]:
    """None, unless `tokens` spell the text."""
    if not (isinstance(tokens, list) and all(isinstance(token, str) for token in tokens)):
        return []
    written, starts = place_tokens(tokens, text)
    if written != text:
        return []
    return [(start, start + len(token)) for start, token in zip(starts, tokens, strict=True)]


def tags_column(cells: Cells) -> str | None:
    """The name of the column whose tags, one a token, mark the label's spans."""
    tokens = _token_spans(cells.get("tokens"), cells.get("text", ""))
    labels = [spans_in(cell) for cell in cells.values()]
    for name in (*TAG_NAMES, *cells):
        tags = cells.get(name)
        if not (tokens and isinstance(tags, list) and len(tags) == len(tokens)):
            continue
        if name != "tokens" and all(isinstance(tag, str) for tag in tags):
            starts = [start for start, _ in tokens]
            if spans_of(cells["text"], cells["tokens"], starts, tags) in labels:
                return name
    return None


def _retagged(tag: str, labels: Sequence[str]) -> str:
    if not labels:
        return "O"
    if found := PREFIXED_TAG.fullmatch(tag):
        return f"{found[1]}-{labels[0]}"
    return f"{tag}-{labels[0]}" if tag in ("B", "I") else labels[0]
