"""A fix meets an attack that knows it, and that starts from what the audit found.

A corrector undoes most typos, so a plain search misses the few that get through, and flatters it.
This attack corrects every edit of the words that broke the row, which takes no query, and runs the
model only on what is left.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, filterfalse, islice
from random import Random

from seqfool.commands.audit.line import EXHAUSTIVE, Line
from seqfool.commands.audit.record import AuditedRow, with_break
from seqfool.commands.audit.search import MOST_TRIED_ON_ANY_MODEL, RowSearch
from seqfool.core.capabilities import Guarding, Runtime
from seqfool.core.edits import Candidate
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.result import Result
from seqfool.core.utils import in_batches
from seqfool.defences.wrapper import stages_of
from seqfool.edits.enumerator import Enumerator
from seqfool.edits.space import EditSpace
from seqfool.search.pool import Calls

QUERIES, QUERIES_A_ROUND = 24, 4
EDITS_A_QUERY = 40
"""A corrector lets few typos through, and takes its own time for each."""
MOST_FRAGILE_WORDS = 4
MOST_CORRECTED = 6000


def text_read(model: Model, inputs: list[Input]) -> list[Input]:
    """Return what the bare model reads for each input, without running it."""
    for stage in stages_of(model)[0]:
        inputs = stage.passed_on(inputs, Random(0))
    return inputs


def attack(search: RowSearch, line: Line, row: AuditedRow, budget: int | None) -> Calls[Result]:
    """Look for one edit that breaks the row behind a fix. `row` is the audit's, with no fix.

    With a `budget`, the attack ends after that many queries.
    """
    if not search.is_attackable:
        return search.clean
    if budget:  # A model that samples is asked again about each candidate that looks broken.
        search.verifier.most_replies = search.verifier.replies + budget
    earlier = line.breaking_edit(row)
    if found := earlier and search.confirmed(line, search.replayed(earlier)):
        return found
    if _can_prove(search, line, budget):
        return (yield from line.run(EXHAUSTIVE, search))
    edits: Iterator[Candidate] = _fragile_edits(search, line, row)
    if budget:
        space, random, most = search.space(line), search.random(line.name), budget * EDITS_A_QUERY
        anywhere = (space.sample(1, random) for _ in range(most))
        edits = islice(chain(edits, filter(None, anywhere)), most)
    is_small = Runtime.of(stages_of(search.model)[1]).is_small
    queries = budget or (None if is_small else QUERIES)
    for batch in in_batches(islice(_surviving(search, line, edits), queries), QUERIES_A_ROUND):
        tried = yield from search.try_all(batch)
        if found := next(filter(None, (search.confirmed(line, c) for c in tried.broken)), None):
            return found
    if budget:
        return search.clean if search.has_edits(line) else replace(search.clean, status="untested")
    # A gain is worth a proof, where the model and its corrector are quick.
    is_quick = Runtime.of(search.model).is_small and _has_few_edits(search, line, MOST_CORRECTED)
    if earlier and is_quick:
        return (yield from line.run(EXHAUSTIVE, search))
    return (yield from line.quick_search(search))


def _has_few_edits(search: RowSearch, line: Line, most: int) -> bool:
    return not line.includes and search.space(line).size(1) <= most


def _can_prove(search: RowSearch, line: Line, budget: int | None) -> bool:
    """Tell whether trying every edit is cheap. Correcting them all never is."""
    stages, bare = stages_of(search.model)
    if Runtime.of(bare).is_small and not any(stage.correcting for stage in stages):
        return _has_few_edits(search, line, line.most_tried_unasked)
    if Guarding.of(search.model).may_flag and not line.includes:
        return search.sweep_size(line) <= MOST_TRIED_ON_ANY_MODEL
    is_paid_for = Runtime.of(bare).is_remote
    return _has_few_edits(
        search, line, budget if budget and is_paid_for else MOST_TRIED_ON_ANY_MODEL
    )


def _surviving(search: RowSearch, line: Line, edits: Iterator[Candidate]) -> Iterator[Candidate]:
    """Yield one of the edits for each new text that the bare model would read."""
    space = search.space(line)
    enumerator = Enumerator(space, None, search.verifier.coverage)
    seen = set(text_read(search.model, [space.original]))
    for candidate in filterfalse(enumerator.is_covered, edits):
        (read,) = text_read(search.model, [candidate.input])
        if read not in seen:
            seen.add(read)
            yield candidate


def _fragile_edits(search: RowSearch, line: Line, row: AuditedRow) -> Iterator[Candidate]:
    """Yield the deletions first and the insertions last, which a corrector undoes most often."""
    space, edits = search.space(line), []
    for field, start, end in _fragile_words(space, line, row):
        slots = (s for s in space.slots if s.field == field and start <= s.start <= s.end <= end)
        moves = [move for slot in slots for move in slot.edits()]
        search.random(line.name, start).shuffle(moves)
        edits += moves
    return space.extensions(space.clean, sorted(edits, key=lambda edit: edit.growth))


def _fragile_words(space: EditSpace, line: Line, row: AuditedRow) -> list[tuple[str, int, int]]:
    """List the words in which one edit of any line broke the row, with this line's own first."""
    names = sorted(row.findings, key=lambda name: name != line.name)
    examples = filter(None, (row.findings[name].example for name in names))
    breaks = (with_break(row.result, each) for each in examples)
    words = [
        (edit.field, word.run_start, word.run_end)
        for edit in (found.edits[0] for found in breaks if len(found.edits) == 1)
        if edit.field in space.fields
        for word in space.rules.language.words(space.original.field(edit.field))
        if word.run_start <= edit.start <= word.run_end
    ]
    return list(dict.fromkeys(words))[:MOST_FRAGILE_WORDS]
