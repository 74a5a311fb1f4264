"""Draw edits of the kinds in `--edits` for a row, and keep its tokens, tags and answers in step."""

import re
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

from seqfool.commands.augment.lists import RowLists
from seqfool.commands.augment.rows import Cells, EditableRow, leaves_in, tags_column
from seqfool.core.conversation import ORDER
from seqfool.core.edits import Candidate, EditKind, RewriteKind, RowToRewrite
from seqfool.core.following import moved_span
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Edit, Input, apply_edits, in_order
from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.core.rewrites import Rewrite, rewritten
from seqfool.data.conversations import holds_messages
from seqfool.edits.additions import ASKS_FOR_ALL_OF_IT, Addition
from seqfool.edits.names import Names, fits_the_gender
from seqfool.edits.orders import OptionOrder
from seqfool.edits.rewrite_space import checked_rewrites, clash, overlap, touches

Lists = list[list[Rewrite]]


class RowRewriter:
    """Hold the rewrites that can be put back into one row. Any other edit counts as a rewrite."""

    def __init__(
        self,
        row: EditableRow,
        kinds: Sequence[EditKind],
        fields: Sequence[str],
        language: Language,
        protected: Callable[[str], Sequence[Span]],
    ) -> None:
        self._row, self._tags = row, _iob_column(row) if kinds else None
        self._orders, strings = RowLists(row), Input.of_fields(row.texts)
        self._given = RowToRewrite(self._orders.offered_in(strings), fields, language)
        self._protected = {field: protected(text) for field, text in row.texts.items()}
        self._kept = {field: list(row.kept(field)) for field in row.texts if kinds}
        self._cells_as_text = str([*row.cells.values()] if kinds else "").replace("\\n", " ")
        self._is_all_taken_up = bool(kinds and row.reply) and any(
            ASKS_FOR_ALL_OF_IT.search(str(each)) for _, each in leaves_in(row.cells)
        )
        self._lists: list[tuple[EditKind, Lists]] = []
        for kind in kinds:
            lists = ([r for r in each if self._fits(kind, r)] for each in self._offered(kind))
            self._lists.append((kind, list(filter(None, lists))))

    def _offered(self, kind: EditKind) -> Iterator[list[Rewrite]]:
        if isinstance(kind, RewriteKind):
            # Two texts that are compared get no words, but a question about a passage does.
            is_asked = (
                isinstance(kind, Addition) and self._given.fields[1:] and self._has_a_passage()
            )
            given = self._given._replace(fields=[MAIN_FIELD]) if is_asked else self._given
            yield from checked_rewrites(kind, given)
            return
        for field in self._given.fields:
            for slot in kind.slots(self._row.texts[field], self._given.language):
                yield [Rewrite([e._replace(field=field)], kind=kind.name) for e in slot.edits()]

    def _has_a_passage(self) -> bool:
        is_named = re.search("context|passage", self._row.names.get(PAIR_FIELD, ""), re.IGNORECASE)
        return bool(is_named) or any(span.field == PAIR_FIELD for span in self._row.marked)

    def _fits(self, kind: EditKind, rewrite: Rewrite) -> bool:
        row, reference = self._row, self._row.reference
        if isinstance(kind, OptionOrder) and not (
            self._orders.can_follow(rewrite.edits[0].field) and self._orders.reply_follows(rewrite)
        ):
            return False
        if isinstance(kind, Names) and not fits_the_gender(rewrite, self._cells_as_text):
            return False
        if isinstance(kind, Addition) and self._is_all_taken_up:
            return False
        if any(edit.field.endswith(ORDER) for edit in rewrite.edits):
            return True
        if reference is not None and not holds_messages(row.cells):  # It may be a translation.
            is_shown = isinstance(kind, RewriteKind) and kind.shows_in_a_translation
            if is_shown or any(old not in reference for old, _ in rewrite.renames):
                return False
        return all(self._can_put_back(edit, bool(rewrite.renames)) for edit in rewrite.edits)

    def _can_put_back(self, edit: Edit, is_renamed: bool) -> bool:
        row, (field, start, end, new) = self._row, edit
        if touches(edit, self._protected[field] if is_renamed else self._spared(field)):
            return False
        marked = [(s.start, s.end) for s in row.marked if s.field == field]
        if any(start < at < end for span in marked for at in span):
            return False
        if (not new or start == end) and touches(edit, marked):
            return False
        pieces, is_a_word = row.pieces[field], bool(re.fullmatch(r"\S+", new)) and start < end
        if field == MAIN_FIELD and row.tokens:
            is_within = any(first <= start and end <= last for first, last in row.tokens)
            if self._tags:
                return (is_within and is_a_word) or self._can_retag(edit, is_within)
            return is_within and is_a_word
        is_listed = any(isinstance(piece.place[-1], int) for piece in pieces) and len(pieces) > 1
        # Words put in just before a piece would go to the one before it.
        is_inside = any(p.start <= start <= end <= p.end and not 0 < end == p.start for p in pieces)
        return is_inside and (is_a_word or not is_listed)

    def _spared(self, field: str) -> list[Span]:
        return [*self._protected[field], *self._kept[field]]

    def _can_retag(self, edit: Edit, is_within: bool) -> bool:
        tagged = zip(self._row.tokens, self._row.cells[self._tags or ""], strict=True)
        spans = [(span, tag) for span, tag in tagged]
        if edit.start == edit.end:  # It must come between tokens, and between entities.
            after = next((tag for (first, _), tag in spans if first >= edit.start), "O")
            return not touches(edit, self._row.tokens) and not after.startswith("I-")
        if not edit.replacement:
            return all(tag == "O" for span, tag in spans if touches(edit, [span]))
        return is_within

    def draw(self, random: Random) -> list[Rewrite]:
        """Draw one rewrite of each kind that can occur, and that fits with those before it."""
        chosen: list[Rewrite] = []
        for kind, lists in self._lists:
            shuffled = (random.sample(each, len(each)) for each in random.sample(lists, len(lists)))
            for rewrite in (each for listed in shuffled for each in listed):
                together = [*chosen, rewrite]
                if overlap(edits_of(together)) or clash(together):
                    continue
                is_allowed = not isinstance(kind, RewriteKind) or kind.allows(self._given, rewrite)
                if is_allowed and self._keeps_the_constraints(kind, together):
                    chosen.append(rewrite)
                    break
        return chosen

    def _keeps_the_constraints(self, kind: EditKind, rewrites: Sequence[Rewrite]) -> bool:
        if not (constraints := kind.constraints()):
            return True
        original, edits = self._given.input, edits_of(rewrites)
        candidate = Candidate(edits, edits, rewritten(original, edits, rewrites))
        return all(each.allows(original, [candidate])[0] for each in constraints)

    def cells(self, rewrites: Sequence[Rewrite], typos: Sequence[Edit]) -> Cells:
        """Return the row with the rewrites made, and with typos that touch none of them."""
        orders = [each for each in rewrites if each.edits[0].field.endswith(ORDER)]
        rewrites = [each for each in rewrites if each not in orders]
        row, own = self._row, edits_of(rewrites)
        edits = in_order([*own, *typos])
        places = [pair for r in rewrites if r.kind == OptionOrder.name for pair in r.renames]
        renames = [pair for each in rewrites for pair in each.renames if pair not in places]

        def moved(span: Span, field: str) -> Span:
            # A letter typed at the end of a word is part of it, and an added word is not.
            start, end = moved_span(span, edits, field)
            return start, end + sum(e.growth for e in typos if e[:3] == (field, span[1], span[1]))

        cells = row.edited(edits, renames, moved, places)
        for edit in edits_of(orders):
            self._orders.reorder(cells, edit.field, edit.replacement)
        if row.tokens and self._tags:
            text = apply_edits(row.texts[MAIN_FIELD], edits)
            _retokenise(cells, self._tags, text, [moved(span, MAIN_FIELD) for span in row.tokens])
        return cells


def edits_of(rewrites: Sequence[Rewrite]) -> tuple[Edit, ...]:
    return in_order(edit for each in rewrites for edit in each.edits)


def _iob_column(row: EditableRow) -> str | None:
    """Return the column of IOB2 tags, which are all that says how to tag a new token."""
    name = tags_column(row.cells) if row.tokens else None
    tags = row.cells[name] if name else ["?"]
    return name if all(re.fullmatch(r"O|[BI]-.+", tag) for tag in tags) else None


def _retokenise(cells: Cells, tags: str, text: str, spans: Sequence[Span]) -> None:
    """Give the row a token for each word of the new text, in every column that has one a token."""
    tokens: list[tuple[str, int | None]] = []
    done = 0
    for number, (start, end) in enumerate([*spans, (len(text), len(text))]):
        tokens += [(word, None) for word in re.findall(r"\w+|\S", text[done:start])]
        tokens += [(word, number) for word in text[start:end].split()]
        done = max(done, end)
    numbers = [number for _, number in tokens]
    if numbers == list(range(len(spans))):
        return
    for name, cell in cells.items():
        if _has_one_a_token(cell, len(spans)):
            cells[name] = [cell[n] if n is not None else _blank(cell) for n in numbers]
            if list(map(str, cell)) == [str(n + 1) for n in range(len(spans))]:
                cells[name] = [type(cell[0])(n + 1) for n in range(len(numbers))]
    cells["tokens"] = [word for word, _ in tokens]
    cells[tags] = [
        "O" if number is None else re.sub("^B-", "I-", tag) if number == before else tag
        for before, number, tag in zip([None, *numbers], numbers, cells[tags], strict=False)
    ]


def _has_one_a_token(cell: Any, count: int) -> bool:
    is_flat = isinstance(cell, list) and all(isinstance(each, str | int) for each in cell)
    return is_flat and len(cell) == count


def _blank(column: list[Any]) -> Any:
    return 0 if isinstance(column[0], int) else "O" if "O" in column else "_"
