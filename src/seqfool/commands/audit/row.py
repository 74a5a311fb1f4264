"""The attacker's part of an audit: a fixed series of searches, each for fewer edits than before.

What a gate does with one row: a quick search, a sweep, or random draws.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from random import Random
from typing import NamedTuple

from seqfool.commands.audit.searches import (
    AuditedRow,
    edits_in,
    natural_draw,
    space_of,
    try_variation,
    with_everyday_edits,
    with_whole_text,
)
from seqfool.core.audited import (
    ANY_EDIT,
    AUDITED_EDITS,
    HUMAN_TYPOS,
    NATURAL_TYPOS,
    RANDOM_STAGE,
    TYPOS,
    Battery,
    Draws,
    StageRecord,
)
from seqfool.core.errors import BudgetError, InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.result import NO_LEGAL_EDIT, Result
from seqfool.edits.space import EditSpace
from seqfool.edits.variations import VARIATIONS
from seqfool.options.shared import Effort
from seqfool.search.attack import kinds_without_a_slot
from seqfool.search.driver import UNSTABLE, ZERO_GRADIENT
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to, run_alone
from seqfool.search.verifier import CHANGED, check_consistency

RANDOM_DRAWS = 3


def _always(_findings: "_Findings", _figure: str) -> bool:
    return True


def _had_a_zero_gradient(findings: "_Findings", _figure: str) -> bool:
    return ZERO_GRADIENT in findings.notes


def _can_be_swept(findings: "_Findings", figure: str) -> bool:
    return findings.row.can_sweep(figure)


class Stage(NamedTuple):
    name: str
    figure: str
    method: str
    effort: Effort = "medium"
    most_edits: int = AUDITED_EDITS
    applies: Callable[["_Findings", str], bool] = _always


STAGES = (
    Stage("quick search of typos", TYPOS, "guided", effort="low"),
    Stage("thorough search of typos", TYPOS, "guided"),
    Stage("typos without gradients", TYPOS, "charmer", most_edits=1, applies=_had_a_zero_gradient),
    Stage("every single typo", TYPOS, "exhaustive", most_edits=1, applies=_can_be_swept),
    Stage("search of any edits", ANY_EDIT, "guided"),
    Stage("every single edit", ANY_EDIT, "exhaustive", most_edits=1, applies=_can_be_swept),
)


def audit_row(
    model: Model,
    example: Example,
    plan: Plan,
    rate: float,
    is_cheap: bool = False,
    settled: Mapping[int, Mapping[str, Result]] | None = None,
) -> Calls[Result]:
    """The smallest success of any stage, with all else that was found in `battery`."""
    row = AuditedRow(model, example, plan, is_cheap, (settled or {}).get(example.id))
    if row.clean.status != "failed":
        return with_consistency(row, row.clean)
    attacked = yield from _attack(row)
    return with_consistency(row, (yield from with_everyday_edits(row, attacked, rate)))


def with_consistency(row: AuditedRow, result: Result) -> Result:
    """Check the model once, after all the searches of a row, and record what that showed."""
    found = check_consistency(row.verifier, row.space(TYPOS))
    battery = (result.battery or Battery()) | {
        "unstable": found.is_unstable or UNSTABLE in result.notes
    }
    if found.depends_on_batch:
        battery["depends_on_batch"] = True
    if found.has_changed and row.clean.status == "failed":
        return replace(row.clean, status="error", error=CHANGED, battery={"unstable": True})
    return replace(result, battery=battery)


def _attack(row: AuditedRow) -> Calls[Result]:
    found = _Findings(row)
    for stage in STAGES:
        so_far = edits_in(found.typo if stage.figure == TYPOS else found.best)
        if fewer := min(stage.most_edits, so_far - 1):
            yield from found.run(stage, fewer)
    shares, by_chance = yield from found.try_random_typos()
    battery = Battery(
        typo_edits=found.typo.distance if found.typo else None,
        no_typo_possible=not (found.has_tried_a_typo or found.typo),
        random_broken=shares,
        random_did_better=by_chance,
        zero_gradient=ZERO_GRADIENT in found.notes,
        stages=found.stages,
        proved=found.proved,
    )
    if not found.has_tried_an_edit:
        notes = [*found.notes, NO_LEGAL_EDIT]
        return replace(row.clean, status="untested", notes=notes, battery=battery)
    return replace(
        found.best or row.clean,
        fell_short=found.fell_short and found.typo is None,
        minimal=edits_in(found.best) == 1,
        notes=found.notes,
        queries=sum(stage["queries"] for stage in found.stages.values()),
        gradients=found.gradients,
        battery=battery,
    )


class _Findings:
    """What the stages have found so far."""

    def __init__(self, row: AuditedRow) -> None:
        self.row, self.notes = row, row.clean.notes
        self.typo: Result | None = None
        self.best: Result | None = None
        self.stages: dict[str, StageRecord] = {}
        self.proved: list[str] = []
        self.gradients = 0
        self.has_tried_a_typo = self.has_tried_an_edit = self.fell_short = False

    def run(self, stage: Stage, max_edits: int) -> Calls[None]:
        seed = self.row.random.random()  # For a skipped stage too: stored audits rest on the order.
        if not stage.applies(self, stage.figure):
            return
        search = self.row.search(stage.figure, stage.method, stage.effort, max_edits, seed)
        result = yield from search
        self.gradients += result.gradients
        self.fell_short |= result.fell_short
        if result.status != "untested":
            self.has_tried_an_edit = True
            self.has_tried_a_typo |= stage.figure == TYPOS
        for note in (ZERO_GRADIENT, UNSTABLE):
            if note in result.notes and note not in self.notes:
                self.notes = [*self.notes, note]
        self.stages[stage.name] = {"edits": result.distance, "queries": result.queries}
        if result.status == "robust":
            self.proved.append(stage.figure)
        if result.status == "success":
            # A search of any edits may still come upon plain typos.
            self._keep(result, self.row.holds(TYPOS, result))

    def _keep(self, result: Result, is_typo: bool) -> None:
        if is_typo and edits_in(result) < edits_in(self.typo):
            self.typo = result
        # Of two equal successes, the typo is the better evidence.
        is_smaller = edits_in(result) < edits_in(self.best)
        if is_smaller or (is_typo and edits_in(result) == edits_in(self.best)):
            self.best = result

    def try_random_typos(self) -> Calls[tuple[list[float], bool]]:
        """The share of draws that break the row at each size, and whether one beat the searches."""
        space, sizes = self.row.space(TYPOS), range(1, AUDITED_EDITS + 1)
        draws = (space.sample(size, self.row.random) for size in sizes for _ in range(RANDOM_DRAWS))
        drawn = list(filter(None, draws))
        broken, _ = yield from self.row.try_all(drawn)
        smallest = len(broken[0].moves) if broken else None
        self.stages[RANDOM_STAGE] = {"edits": smallest, "queries": len(drawn)}
        did_better = bool(smallest and smallest < edits_in(self.typo))
        if did_better and (confirmed := self.row.confirmed(TYPOS, broken[0])):
            self._keep(confirmed, is_typo=True)
        shares = [sum(len(c.moves) == size for c in broken) / RANDOM_DRAWS for size in sizes]
        return shares, did_better


CHEAP_SECONDS = 1e-3
"""At this for a string, a sweep of a sentence takes about as long as the searches do."""
TIMED_BATCHES, TIMED_ROWS = (1, 7, 56), 50
LONGEST_TIMED_BATCH = 0.2


class DeadlineError(BudgetError):
    """The time for a gate is up."""


def seconds_a_string(model: Model, examples: Iterable[Example], plan: Plan) -> float:
    """Timed on typos of the first rows. It is infinite for a server, whose requests cost money."""
    if model.is_remote:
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
            space, random = space_of(model, example, plan, TYPOS), Random(0)
            draws = filter(None, (space.sample(1, random) for _ in range(16)))
            yield from dict.fromkeys(each.input for each in draws)


def swept_figures(model: Model, figure: str) -> list[str]:
    """Edits of any kind take in slips, and also typos where the model's own edits are words."""
    if figure != ANY_EDIT:
        return [figure]
    return [HUMAN_TYPOS, *([TYPOS] if model.default_unit == "word" else []), ANY_EDIT]


def sweep_size(model: Model, example: Example, plan: Plan, figure: str) -> int:
    """The most strings that a proof for the row takes."""
    return sum(
        space_of(model, example, plan, each).size(1) for each in swept_figures(model, figure)
    )


def _allows_no_test(space: EditSpace) -> bool:
    return next(space.at_distance(1), None) is None or bool(kinds_without_a_slot(space))


def searched_row(model: Model, example: Example, plan: Plan, figure: str) -> Calls[Result]:
    """A quick look for one edit that breaks the row."""
    row = AuditedRow(model, example, plan)
    if row.clean.status != "failed":
        return row.clean
    if figure == ANY_EDIT and _allows_no_test(row.space(TYPOS)):
        return replace(row.clean, status="untested")
    if figure not in VARIATIONS:
        result = yield from row.search(figure, "guided", "low", 1, row.random.random())
    elif model.task.copies_its_input:
        return replace(row.clean, status="untested")
    else:
        result = yield from try_variation(row, figure)
    return with_consistency(row, result) if result.status in ("success", "robust") else result


def swept_row(
    model: Model, example: Example, plan: Plan, figure: str, until: float
) -> Calls[Result]:
    """Every single edit. `until` is by `time.time`, since it may run on another machine."""

    def keep_time() -> None:
        if time.time() > until:
            raise DeadlineError

    row = AuditedRow(model, example, plan)
    result = row.clean
    for each in swept_figures(model, figure) if result.status == "failed" else ():
        result = yield from row.sweep_for_a_gate(each, keep_time)
        if each in VARIATIONS:
            result = yield from with_whole_text(row, each, result)
        if result.status in ("success", "failed"):
            break
    return with_consistency(row, result)


def drawn_row(
    model: Model,
    example: Example,
    plan: Plan,
    figure: str,
    rate: float,
    draws: range,
    checked: frozenset[int],
) -> Calls[Result]:
    """The draws of these numbers. The model is checked for consistency on the rows `checked`."""
    row = AuditedRow(model, example, plan)
    if row.clean.status != "failed":
        return row.clean
    space = row.space(HUMAN_TYPOS if figure == NATURAL_TYPOS else TYPOS)
    if _allows_no_test(space):
        return replace(row.clean, status="untested")
    # The row's number is in the seed, or rows of one text would not be independent trials.
    random = Random(f"{row.seed}\0{example.id}\0{draws.start}")
    offered = {edit for slot in space.slots for edit in slot.edits()}
    drawn = [
        natural_draw(space, offered, rate, random)
        if figure == NATURAL_TYPOS
        else space.sample(1, random)
        for _ in draws
    ]
    edited = list(dict.fromkeys(each for each in drawn if each and each.moves))
    broken, changed = map(set, (yield from row.try_all(edited)))
    counts = Draws(
        drawn=len(drawn),
        broken=sum(each is None or each in broken for each in drawn),  # None could not be made.
        changed=sum(each in changed for each in drawn),
    )
    result = replace(row.clean, queries=len(edited), battery={"draws": counts})
    return with_consistency(row, result) if example.id in checked else result
