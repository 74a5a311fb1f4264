"""The audit of one row: a fixed series of searches, each for fewer edits than the last found."""

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import NamedTuple

from seqfool.core.edit_kind import Candidate
from seqfool.core.example import Example
from seqfool.core.model import REMOTE_NOISE, Model
from seqfool.core.replies import Reply
from seqfool.core.result import (
    AUDITED_EDITS,
    NO_LEGAL_EDIT,
    RANDOM_STAGE,
    Battery,
    Result,
    StageRecord,
)
from seqfool.edits.space import EditSpace
from seqfool.search.attack import clean_result, run_search, start_search, success
from seqfool.search.driver import UNSTABLE, ZERO_GRADIENT
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to
from seqfool.search.protocol import Search
from seqfool.search.referee import Referee

RANDOM_DRAWS = 3
LARGEST_SWEEP = 20_000
SCORE_NOISE = 1e-3


def _always(_row: "_Row", _space: EditSpace) -> bool:
    return True


def _had_a_zero_gradient(row: "_Row", _space: EditSpace) -> bool:
    return ZERO_GRADIENT in row.notes


def _can_be_swept(row: "_Row", space: EditSpace) -> bool:
    return row.referee.model.is_small and space.size(1) <= LARGEST_SWEEP


class Stage(NamedTuple):
    name: str
    typos_only: bool
    method: str
    effort: str = "medium"
    most_edits: int = AUDITED_EDITS
    applies: Callable[["_Row", EditSpace], bool] = _always

    def plan(self, audit: Plan, model: Model, max_edits: int) -> Plan:
        # Where a character is a whole syllable, dropping or swapping one is no slip of the hand.
        by_sound = self.typos_only and audit.rules.language.sound_alikes
        return audit.changed(
            model,
            method=self.method,
            effort=self.effort,
            max_edits=max_edits,
            unit="char" if self.typos_only else None,
            non_word=self.typos_only,
            edits="substitute" if by_sound else None,
        )


STAGES = (
    Stage("quick search of typos", True, "guided", effort="low"),
    Stage("thorough search of typos", True, "guided"),
    Stage("typos without gradients", True, "charmer", most_edits=1, applies=_had_a_zero_gradient),
    Stage("every single typo", True, "exhaustive", most_edits=1, applies=_can_be_swept),
    Stage("search of any edits", False, "guided"),
    Stage("every single edit", False, "exhaustive", most_edits=1, applies=_can_be_swept),
)


def audit_row(model: Model, example: Example, plan: Plan) -> Calls[Result]:
    """The smallest success of any stage, with what each stage did in `battery`."""
    example = replace(example, target=None)  # The threat model has no chosen answer.
    typos, referee = start_search(model, example, STAGES[0].plan(plan, model, AUDITED_EDITS))
    row = _Row(typos, referee, clean_result(example, plan, referee))
    noise = REMOTE_NOISE if model.is_remote else SCORE_NOISE
    unstable = _differ(referee.clean.reply, model.reply(referee.clean.input), noise)
    unstable = unstable or not model.is_repeatable(referee.clean.input)
    if row.clean.status != "failed":
        return replace(row.clean, battery={"unstable": unstable})
    for stage in STAGES:
        fewer = min(stage.most_edits, _edits(row.typo if stage.typos_only else row.best) - 1)
        if fewer:
            yield from row.run(stage, stage.plan(plan, model, fewer))
    shares, by_chance = yield from row.try_random_typos()
    battery = Battery(
        unstable=unstable or UNSTABLE in row.notes,
        typo_edits=row.typo.distance if row.typo else None,
        no_typo_possible=not (row.has_tried_a_typo or row.typo),
        random_broken=shares,
        random_did_better=by_chance,
        zero_gradient=ZERO_GRADIENT in row.notes,
        stages=row.stages,
    )
    if not row.has_tried_an_edit:
        notes = [*row.notes, NO_LEGAL_EDIT]
        return replace(row.clean, status="untested", notes=notes, battery=battery)
    return replace(
        row.best or row.clean,
        fell_short=row.fell_short and row.typo is None,
        minimal=_edits(row.best) == 1,
        notes=row.notes,
        queries=sum(stage["queries"] for stage in row.stages.values()),
        gradients=row.gradients,
        battery=battery,
    )


def _edits(found: Result | None) -> int:
    """The size of a success or, for none, one more than the audit allows."""
    return found.distance if found and found.distance else AUDITED_EDITS + 1


def _differ(one: Reply, other: Reply, noise: float) -> bool:
    tops = zip(one.top or (), other.top or (), strict=False)
    return one.output != other.output or any(
        abs(a["probability"] - b["probability"]) > noise for a, b in tops
    )


class _Row:
    """What the stages have found so far."""

    def __init__(self, typos: Search, referee: Referee, clean: Result) -> None:
        self.typos, self.referee, self.clean, self.notes = typos, referee, clean, clean.notes
        self.typo: Result | None = None
        self.best: Result | None = None
        self.stages: dict[str, StageRecord] = {}
        self.gradients = 0
        self.has_tried_a_typo = self.has_tried_an_edit = self.fell_short = False

    def run(self, stage: Stage, plan: Plan) -> Calls[None]:
        original = self.referee.clean.input
        search = Search(
            EditSpace(self.referee.model, original, plan.rules, self.typos.space.protected),
            self.typos.screen,
            plan.max_edits,
            plan.options["max_queries"],
            Random(self.typos.random.random()),
            self.typos.has_gradients,
        )
        if not stage.applies(self, search.space):
            return
        result = yield from run_search(search, self.referee, plan.method, self.clean)
        self.gradients += result.gradients
        self.fell_short |= result.fell_short
        if result.status != "untested":
            self.has_tried_an_edit = True
            self.has_tried_a_typo |= stage.typos_only
        for note in (ZERO_GRADIENT, UNSTABLE):
            if note in result.notes and note not in self.notes:
                self.notes = [*self.notes, note]
        self.stages[stage.name] = {"edits": result.distance, "queries": result.queries}
        if result.status == "success":
            # A search of any edits may still come upon plain typos.
            edits = tuple(result.edits)
            is_typo = self.typos.space.contains(Candidate(edits, edits, original.edited(edits)))
            self._keep(result, is_typo)

    def _keep(self, result: Result, is_typo: bool) -> None:
        if is_typo and _edits(result) < _edits(self.typo):
            self.typo = result
        # Of two equal successes, the typo is the better evidence.
        is_smaller = _edits(result) < _edits(self.best)
        if is_smaller or (is_typo and _edits(result) == _edits(self.best)):
            self.best = result

    def try_random_typos(self) -> Calls[tuple[list[float], bool]]:
        """The share of draws that break the row at each size, and whether one beat the searches."""
        space, random, sizes = self.typos.space, self.typos.random, range(1, AUDITED_EDITS + 1)
        draws = (space.sample(size, random) for size in sizes for _ in range(RANDOM_DRAWS))
        drawn = list(filter(None, draws))
        replies = yield from replies_to([each.input for each in drawn])
        broken = [
            candidate
            for candidate, reply in zip(drawn, replies, strict=True)
            if reply is None or self.referee.is_met(candidate.input, reply)
        ]
        smallest = len(broken[0].moves) if broken else None
        self.stages[RANDOM_STAGE] = {"edits": smallest, "queries": len(drawn)}
        did_better = bool(smallest and smallest < _edits(self.typo))
        if did_better and (verdict := self.referee.confirm(broken[0].input)):
            self._keep(success(self.clean, space, broken[0], verdict), is_typo=True)
        shares = [sum(len(c.moves) == size for c in broken) / RANDOM_DRAWS for size in sizes]
        return shares, did_better
