"""One row goes through every line of the audit, and the model is then checked for consistency."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from random import Random

from seqfool.commands.audit.built_in import ANY_EDIT, ATTACK, TYPOS
from seqfool.commands.audit.line import Line, RowSearch
from seqfool.commands.audit.record import AuditedRow, Finding, with_break
from seqfool.core.capabilities import Runtime
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.result import NO_LEGAL_EDIT, Result
from seqfool.search.attack import INFERRED_OUTPUT_TYPE, RowWork, error_result
from seqfool.search.driver import UNSTABLE
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to, run_alone
from seqfool.search.verifier import CHANGED, check_consistency

CHEAP_SECONDS = 1e-3
"""At this time for a string, exhaustive search of a sentence takes as long as guided search."""
TIMED_BATCHES, TIMED_ROWS = (1, 7, 56), 50
LONGEST_TIMED_BATCH = 0.2

Settled = Mapping[int, Mapping[str, Result]]
"""A gate hands on its proofs and breaks in this form, by row and by line."""
RowAudit = Callable[[Model, Example, Plan], Calls[AuditedRow]]


def on_each_row(audit: RowAudit) -> RowWork[Example, AuditedRow]:
    return RowWork(audit, _in_error)


def _in_error(example: Example, plan: Plan, message: str) -> AuditedRow:
    return AuditedRow(error_result(example, plan, message))


def audit_row(
    model: Model,
    example: Example,
    plan: Plan,
    *,
    lines: Sequence[Line],
    rate: float,
    is_cheap: bool,
    may_prove: bool,
    settled: Settled | None = None,
) -> Calls[AuditedRow]:
    search = RowSearch(model, example, plan, TYPOS, is_cheap, (settled or {}).get(example.id))
    row = AuditedRow(search.clean)
    if search.is_attackable:
        yield from measure(search, row, lines, rate, may_prove)
    return checked(search, row)


def measure(
    search: RowSearch, row: AuditedRow, lines: Sequence[Line], rate: float, may_prove: bool
) -> Calls[None]:
    """Add the findings that a row lacks. `may_prove` is false for an inferred output type."""
    missing = [line for line in lines if line.name not in row.findings]
    row.findings |= {line.name: Finding() for line in missing}
    row.rate, streams = rate, {ATTACK: search.random}
    for line in missing:
        stream = line.random_stream or line.name
        search.random = streams.setdefault(stream, Random(f"{search.seed}\0{stream}"))
        yield from line.measure(search, row)
    row.result = _with_the_smallest_break(row)
    if row.has_proofs and not may_prove:
        row.drop_proofs()
        row.result = replace(row.result, notes=[*row.result.notes, INFERRED_OUTPUT_TYPE])


def _with_the_smallest_break(row: AuditedRow) -> Result:
    typos, any_edit = row.findings[TYPOS.name], row.findings[ANY_EDIT.name]
    result, notes = row.result, [note for note in row.result.notes if note != NO_LEGAL_EDIT]
    any_edit.tested |= typos.tested or bool(any_edit.example)
    if any_edit.example:
        result = replace(result, notes=notes, fell_short=result.fell_short and not typos.edits)
        return with_break(result, any_edit.example)
    if any_edit.tested:
        return result
    return replace(result, status="untested", notes=[*notes, NO_LEGAL_EDIT], queries=0, gradients=0)


def checked(search: RowSearch, row: AuditedRow) -> AuditedRow:
    """Check the model once, after all the searches of a row.

    A wrong row is asked again too, since a model that samples may waver only where it is unsure.
    """
    space = search.space(TYPOS) if search.is_attackable else None
    found = check_consistency(search.verifier, space)
    if found.has_changed and search.is_attackable:
        row = AuditedRow(replace(search.clean, status="error", error=CHANGED))
    if found.is_unstable or UNSTABLE in row.result.notes:
        row.flags.add("unstable")
    if found.depends_on_batch:
        row.flags.add("depends_on_batch")
    return row


def seconds_a_string(model: Model, examples: Iterable[Example], plan: Plan) -> float:
    """Time the model on typos of the first rows. A server, which costs money, counts as endless."""
    if Runtime.of(model).is_remote:
        return math.inf
    strings, least = _some_typos(model, examples, plan), math.inf
    for size in TIMED_BATCHES:
        if not (batch := list(islice(strings, size))):
            break
        started = time.perf_counter()
        try:
            run_alone(model, replies_to(batch))
        except (OSError, MemoryError):
            continue  # The audit itself reports an outage, for the row that meets it.
        seconds = time.perf_counter() - started
        least = min(least, seconds / len(batch))
        if seconds > LONGEST_TIMED_BATCH:
            break
    return least


def _some_typos(model: Model, examples: Iterable[Example], plan: Plan) -> Iterator[Input]:
    for example in islice(examples, TIMED_ROWS):
        with suppress(InputError):  # The audit itself reports a bad row.
            space, random = TYPOS.space(model, example, plan), Random(0)
            draws = filter(None, (space.sample(1, random) for _ in range(16)))
            yield from dict.fromkeys(each.input for each in draws)
