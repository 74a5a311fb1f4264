"""Write copies of a data set with human typos."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import IO, NotRequired, TypedDict, Unpack

from seqfool.commands.augment import AugmentOptions, UsualRate
from seqfool.commands.augment.rewriting import RowRewriter, edits_of
from seqfool.commands.augment.rows import Cells, EditableRow
from seqfool.commands.augment.writing import TABLES, writer_for
from seqfool.core.edits import BASIC_KINDS, EditKind
from seqfool.core.errors import InputError
from seqfool.core.files import replacing_file
from seqfool.core.inputs import PAIR_FIELD, Edit
from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.data.cells import is_number
from seqfool.data.languages import language_from
from seqfool.data.spool import Inputs, Spool
from seqfool.edits.constraints import Protect, ProtectPattern
from seqfool.edits.human_typos import natural_typos, word_spans
from seqfool.edits.rewording import require_paraphrase
from seqfool.options.config import with_options
from seqfool.options.declaring import listed, strings_in
from seqfool.reporting.marks import looks_like_a_formula
from seqfool.reporting.progress import Meter
from seqfool.runs.loading import warn_if_foreign
from seqfool.runs.outputs import require_replaceable, require_writable
from seqfool.runs.planning import read_distractors, require_fitting
from seqfool.search.plan import kind_from

log = logging.getLogger("seqfool")


class Augmented(TypedDict):
    out: str
    rows: int
    """This many rows of the input were copied."""
    left_out: int
    written: int
    words: int
    """The fields that may be edited have this many words, over all the copies."""
    typos: int
    edits: NotRequired[dict[str, int]]
    """Each kind of `--edits` was made in this many copies."""


@with_options
def augment(inputs: Inputs, **options: Unpack[AugmentOptions]) -> Augmented:
    """Write copies of the rows with human typos. Other columns are kept, and spans moved along.

    Columns keep their names and nesting, so the file reads back with the same column options.
    `label_map` is applied, dates become text, and binary cells are left empty. An answer in a
    passage gets no typo. A cell such as `=1+1` is written as it is, so open the file in a
    spreadsheet only as text.

    A span is moved if it is in the label, in `entities`, `ents`, `spans` or `slots`, if it quotes
    the text, or if it has a type and lies on whole words. Its offsets may be named like `start` and
    `end`, `from` and `to`, or `offset` and `length`, or be a pair such as `"span": [4, 9]`. A row
    with other numbers that seem to be offsets is left out, with a warning. `edits` can change the
    number of tokens only where their tags are IOB2 names.

    Args:
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict with the file `out`, and counts: the `rows` that were copied, those `left_out`, the
        copies `written`, their `words` and `typos`, and any other `edits` by kind.

    Example:
        >>> rows = [{"text": "really wonderful acting throughout", "label": 1}]
        >>> done = seqfool.augment(rows, out="typos.jsonl", copies=3, rate=0.5)
        >>> done["written"], done["typos"]
        (3, 6)
    """
    out = Path(options["out"])
    write = writer_for(out)
    require_writable(out)
    copier = _Copier(Spool(inputs, options["limit"]), options)

    def write_copies(file: IO[bytes]) -> None:
        write(file, (row for _, row in copier.originals()), copier.copies())

    def holds_the_copies(path: Path) -> bool:
        """Compare the bytes, since a data file has no room for a mark of the job that wrote it."""
        with tempfile.TemporaryFile() as fresh, path.open("rb") as present:
            write_copies(fresh)
            fresh.seek(0)
            digests = [hashlib.file_digest(each, "sha256").digest() for each in (fresh, present)]
        return digests[0] == digests[1]

    if not os.path.lexists(out):
        # A file that appears meanwhile is judged like one that was there before.
        with suppress(FileExistsError):
            with replacing_file(out, must_be_new=True) as file:
                write_copies(file)
            return copier.finished()
    require_replaceable(out, "what this job writes", holds_the_copies)
    return copier.finished()


def _kinds(options: AugmentOptions, language: Language) -> list[EditKind]:
    require_paraphrase(options, options["edits"])
    given = options | {"distractors": read_distractors(options["distractors"])}
    for name in (each for each in listed(options["edits"]) if each in BASIC_KINDS):
        raise InputError(f"{name} makes typos, which --rate gives. Leave it out of --edits.")
    kinds = [kind_from(each, given) for each in dict.fromkeys(listed(options["edits"]))]
    require_fitting(kinds, None, language)
    return kinds


def _is_beside(typo: Edit, others: Iterable[Edit]) -> bool:
    return any(
        e.field == typo.field and e.start <= typo.end and typo.start <= e.end for e in others
    )


class _Copier:
    def __init__(self, examples: Spool, options: AugmentOptions) -> None:
        self._examples, self._options = examples, options
        self._language = language_from(options["language"])
        warn_if_foreign(examples, self._language)
        self._kinds = _kinds(options, self._language)
        self._rate = (
            0 if self._kinds and isinstance(options["rate"], UsualRate) else options["rate"]
        )
        self._protections = (
            Protect(strings_in(options["protect"])),
            ProtectPattern(strings_in(options["protect_pattern"])),
        )
        self._first_problem = ""
        self._has_formulas = False
        rows, has_a_pair = 0, False
        for _, row in self.originals():
            rows += 1
            has_a_pair = has_a_pair or PAIR_FIELD in row.texts
            self._has_formulas |= any(
                isinstance(cell, str) and looks_like_a_formula(cell) and not is_number(cell)
                for cell in (*row.cells, *row.cells.values())
            )
        if not rows:
            raise InputError(f"No row can be used. {self._first_problem}")
        if options["field"] == PAIR_FIELD and not has_a_pair:
            raise InputError("No row has a pair. Name it with --pair-column, or leave out --field.")
        self.record = Augmented(
            out=str(options["out"]),
            rows=rows,
            left_out=examples.rows - rows,
            written=rows * options["copies"],
            words=0,
            typos=0,
        )

    def originals(self) -> Iterator[tuple[int, EditableRow]]:
        """Yield the rows that can be used, with their numbers."""
        for example in self._examples.as_read():
            try:
                yield example.id, EditableRow(example)
            except InputError as error:
                self._first_problem = self._first_problem or f"Row {example.id}: {error}"

    def copies(self) -> Iterator[Cells]:
        options, language = self._options, self._language
        self.record["words"] = self.record["typos"] = 0
        made = dict.fromkeys((kind.name for kind in self._kinds), 0)
        if made:
            self.record["edits"] = made
        with Meter("Augmenting", self._examples.rows, options["progress"]) as meter:
            for number, row in self.originals():
                fields = [field for field in row.texts if options["field"] in (None, field)]
                tests = {field: self._edit_test(row, field) for field in fields}
                rewriter = RowRewriter(row, self._kinds, fields, language, self._protected)
                for copy in range(options["copies"]):
                    random = Random(f"{options['seed']}/{number}/{copy}")
                    edits: list[Edit] = []
                    for field, test in tests.items():
                        text = row.texts[field]
                        edits += natural_typos(text, self._rate, random, language, field, test)
                        self.record["words"] += len(word_spans(text, language))
                    rewrites = rewriter.draw(random)
                    edits = [edit for edit in edits if not _is_beside(edit, edits_of(rewrites))]
                    self.record["typos"] += len(edits)
                    for each in rewrites:
                        made[each.kind] += 1
                    yield rewriter.cells(rewrites, edits) if rewrites else row.edited(edits)
                meter.update(number + 1)

    def _protected(self, text: str) -> list[Span]:
        return [span for each in self._protections for span in each.protected(text, self._language)]

    def _edit_test(self, row: EditableRow, field: str) -> Callable[[Edit], bool]:
        text, spans = row.texts[field], set(row.spans(field))
        ends = {at for span in spans for at in span}
        protected = self._protected(text)
        # Edges count, since a letter put at the end of a word changes it.
        kept = {at for start, end in (*protected, *row.kept(field)) for at in range(start, end + 1)}

        def allows(edit: Edit) -> bool:
            if not edit.replacement and (edit.start, edit.end) in spans:
                return False
            crosses = not ends.isdisjoint(range(edit.start + 1, edit.end))
            return not crosses and kept.isdisjoint(range(edit.start, edit.end + 1))

        return allows

    def finished(self) -> Augmented:
        """Log any warnings about the counts, and return them."""
        record, rate = self.record, self._rate
        for kind, count in record.get("edits", {}).items():
            if count < record["written"]:
                counts = record["written"] - count, record["written"]
                log.warning("No edit of %s was possible in %d of %d copies.", kind, *counts)
        if record["left_out"]:
            counts = record["left_out"], self._examples.rows
            log.warning("Left out %d of %d rows. %s", *counts, self._first_problem)
        # The margin allows for each copy's count being rounded at random.
        expected = rate * record["words"]
        if record["typos"] < 0.9 * expected - 2 * record["written"] ** 0.5:
            log.warning(
                "Only %d of %d words got a typo. The rest are too short, protected, or not in %s.",
                record["typos"],
                record["words"],
                self._language.name,
            )
        if self._has_formulas and Path(record["out"]).suffix.lower() in TABLES:
            log.warning(
                "Some cells of %s start as a formula does. They are kept as they are, for "
                "training, so import the file into a spreadsheet only as text.",
                record["out"],
            )
        return record
