"""A row with all its columns, as it was read and after edits to its texts."""

from collections.abc import Iterator, Sequence
from typing import Any

from seqfool.core.edits import MAIN_FIELD, PAIR_FIELD, Edit, apply_edits, offset_after
from seqfool.core.example import Example
from seqfool.core.replies import Span
from seqfool.core.tags import PREFIXED_TAG, place_tokens, spans_of
from seqfool.core.words import occurrences
from seqfool.data.cells import as_label
from seqfool.data.columns import plain_name
from seqfool.data.copies.spans import field_of_spans, moved, spans_in
from seqfool.data.options import ROLES
from seqfool.data.shapes import TAG_NAMES

Cells = dict[str, Any]


class EditableRow:
    def __init__(self, example: Example) -> None:
        example.check()
        self.texts = {MAIN_FIELD: example.text}
        if example.pair is not None:
            self.texts[PAIR_FIELD] = example.pair
        self.cells, self.names = _cells_of(example)
        self._tokens = _token_spans(self.cells.get("tokens"), example.text)
        if example.label != _label_in(self.cells.get(self.names.get("label", ""))):
            self._relabel(example)
        self._span_fields = {
            name: field
            for name, cell in self.cells.items()
            if (field := field_of_spans(example, name, cell))
        }

    def _relabel(self, example: Example) -> None:
        """Take the labels that a label map gave."""
        if example.ignored_label is not None:
            return
        name = self.names["label"]
        if tags := tags_column(self.cells):
            spans = spans_in(example.label)
            self.cells[tags] = [
                _retagged(tag, [s["label"] for s in spans if s["start"] <= start < s["end"]])
                for tag, (start, _) in zip(self.cells[tags], self._tokens, strict=True)
            ]
        self.cells[name] = example.label

    def spans(self, field: str) -> Iterator[Span]:
        """Of the tokens, entities and answers. No edit may cross the end of one, or empty it."""
        if field == MAIN_FIELD:
            yield from self._tokens
        for name, own_field in self._span_fields.items():
            if own_field == field:
                yield from ((span["start"], span["end"]) for span in spans_in(self.cells[name]))

    def answers(self, field: str) -> Iterator[Span]:
        """Where the passage has an answer, which must stay as it is."""
        if field != PAIR_FIELD:
            return
        yield from self.spans(field)
        for name, cell in self.cells.items():
            if plain_name(name) in ("answer", "answers"):
                for answer in cell if isinstance(cell, list) else [cell]:
                    if isinstance(answer, str) and answer:
                        yield from occurrences(answer, self.texts[field])

    def edited(self, edits: Sequence[Edit]) -> Cells:
        texts = {field: apply_edits(text, edits, field) for field, text in self.texts.items()}
        cells = self.cells | {self.names[field]: text for field, text in texts.items()}
        for name, field in self._span_fields.items():
            cells[name] = moved(cells[name], edits, field, texts[field])
        if self._tokens:
            places = ([offset_after(edits, MAIN_FIELD, at) for at in s] for s in self._tokens)
            cells["tokens"] = [texts[MAIN_FIELD][start:end] for start, end in places]
        return cells


def _cells_of(example: Example) -> tuple[Cells, dict[str, str]]:
    """The columns, and the name of the one that has each role."""
    if not example.sources:
        cells = {role: cell for role in ROLES if (cell := getattr(example, role)) is not None}
        return example.columns | cells, {role: role for role in cells}
    # A table without a header has numbers for names, which would read back as a row of data.
    roles = {name: role for role, name in example.sources.items() if name.isdecimal()}
    cells = {roles.get(name, name): cell for name, cell in example.columns.items()}
    return cells, {role: roles.get(name, name) for role, name in example.sources.items()}


def _label_in(cell: Any) -> object:
    return None if cell is None else as_label(cell)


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
