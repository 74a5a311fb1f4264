"""The audit of one row: a fixed series of searches, each for fewer edits than the last found."""

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from seqfool.attacks.driver import ZERO_GRADIENT
from seqfool.attacks.example import clean_result, run_search, start_search, success
from seqfool.attacks.methods import resolve
from seqfool.attacks.pool import Calls, replies_to
from seqfool.attacks.protocol import Search
from seqfool.core.aids import Aids
from seqfool.core.example import Example
from seqfool.core.model import Model, Reply
from seqfool.core.result import (
    AUDITED_EDITS,
    NO_LEGAL_EDIT,
    RANDOM_STAGE,
    Battery,
    Result,
    StageRecord,
)
from seqfool.core.settings import Settings
from seqfool.core.space import Candidate, EditSpace

RANDOM_DRAWS = 3
LARGEST_SWEEP = 20_000


def _can_be_swept(search: Search, _notes: list[str]) -> bool:
    return search.goal.model.is_small and search.space.size(1) <= LARGEST_SWEEP


class Stage(NamedTuple):
    name: str
    typos_only: bool
    options: dict[str, Any]
    most_edits: int = AUDITED_EDITS
    applies: Callable[[Search, list[str]], bool] = lambda _search, _notes: True


STAGES = (
    Stage("quick search of typos", True, {"effort": "low"}),
    Stage("thorough search of typos", True, {"effort": "medium"}),
    Stage(
        "typos without gradients", True, {"method": "charmer"}, 1, lambda _, n: ZERO_GRADIENT in n
    ),
    Stage("every single typo", True, {"method": "exhaustive"}, 1, _can_be_swept),
    Stage("search of any edits", False, {"effort": "medium"}),
    Stage("every single edit", False, {"method": "exhaustive"}, 1, _can_be_swept),
)


def audit_row(model: Model, example: Example, settings: Settings, _aids: Aids) -> Calls[Result]:
    """The smallest success of any stage, with what each stage did in `battery`."""
    example = replace(example, target=None)  # The threat model has no chosen answer.
    first = start_search(model, example, _settings_of(STAGES[0], AUDITED_EDITS, settings, model))
    row = _Row(first, replace(clean_result(example, first), method=settings.method))
    unstable = _differ(first.goal.clean, model.describe(first.goal.original))
    if row.clean.status != "failed":
        return replace(row.clean, battery={"unstable": unstable})
    for stage in STAGES:
        fewer = min(stage.most_edits, _edits(row.typo if stage.typos_only else row.best) - 1)
        if fewer:
            search = _restarted(first, _settings_of(stage, fewer, settings, model))
            if stage.applies(search, row.notes):
                yield from row.run(stage, search)
    shares, by_chance = yield from row.try_random_typos()
    battery: Battery = {
        "unstable": unstable,
        "typo_edits": row.typo.distance if row.typo else None,
        "no_typo_possible": not row.has_tried_a_typo,
        "random_broken": shares,
        "random_did_better": by_chance,
        "zero_gradient": ZERO_GRADIENT in row.notes,
        "stages": row.stages,
    }
    if not row.has_tried_an_edit:
        return replace(
            row.clean, status="untested", notes=[*row.notes, NO_LEGAL_EDIT], battery=battery
        )
    return replace(
        row.best or row.clean,
        fell_short=row.fell_short and row.typo is None,
        minimal=_edits(row.best) == 1,
        notes=row.notes,
        queries=sum(stage["queries"] for stage in row.stages.values()),
        gradients=row.gradients,
        battery=battery,
    )


def _settings_of(stage: Stage, edits: int, given: Settings, model: Model) -> Settings:
    space: dict[str, Any] = {"unit": "char", "non_word": True}
    if not stage.typos_only:
        space = {"unit": None, "non_word": False}
    options = {"method": "guided", "max_edits": edits, **space, **stage.options}
    return resolve(replace(given, **options), model)


def _restarted(first: Search, settings: Settings) -> Search:
    space = EditSpace(first.goal.model, first.goal.original, settings)
    return Search(space, first.goal, settings, Random(first.random.random()), first.has_gradients)


def _edits(found: Result | None) -> int:
    return (found and found.distance) or AUDITED_EDITS + 1


def _differ(one: Reply, other: Reply) -> bool:
    tops = zip(one.top or (), other.top or (), strict=False)
    return one.output != other.output or any(
        abs(a["probability"] - b["probability"]) > 1e-3 for a, b in tops
    )


class _Row:
    def __init__(self, first: Search, clean: Result) -> None:
        self.first, self.clean, self.notes = first, clean, clean.notes
        self.typo: Result | None = None
        self.best: Result | None = None
        self.stages: dict[str, StageRecord] = {}
        self.gradients = 0
        self.has_tried_a_typo = self.has_tried_an_edit = self.fell_short = False

    def run(self, stage: Stage, search: Search) -> Calls[None]:
        result = yield from run_search(search, self.clean)
        self.gradients += result.gradients
        self.fell_short |= result.fell_short
        if result.status != "untested":
            self.has_tried_an_edit = True
            self.has_tried_a_typo |= stage.typos_only
        if ZERO_GRADIENT in result.notes and ZERO_GRADIENT not in self.notes:
            self.notes = [*self.notes, ZERO_GRADIENT]
        self.stages[stage.name] = {"edits": result.distance, "queries": result.queries}
        if result.status == "success":
            # A search of any edits may still come upon plain typos.
            edits, edited = tuple(result.edits), search.goal.original.edited(result.edits)
            self._keep(result, self.first.space.contains(Candidate(edits, edits, edited)))

    def _keep(self, result: Result, is_typo: bool) -> None:
        if is_typo and _edits(result) < _edits(self.typo):
            self.typo = result
        # Of two equal successes, the typo is the better evidence.
        if _edits(result) < _edits(self.best) + is_typo:
            self.best = result

    def try_random_typos(self) -> Calls[tuple[list[float], bool]]:
        """The share of draws that break the row at each size, and whether one beat the searches."""
        space, goal = self.first.space, self.first.goal
        sizes = range(1, AUDITED_EDITS + 1)
        draws = (
            space.sample(size, self.first.random) for size in sizes for _ in range(RANDOM_DRAWS)
        )
        drawn = list(filter(None, draws))
        replies = yield from replies_to([each.input for each in drawn])
        broken = [
            candidate
            for candidate, reply in zip(drawn, replies, strict=True)
            if reply is None or goal.is_met(candidate.input, reply)
        ]
        smallest = len(broken[0].moves) if broken else None
        self.stages[RANDOM_STAGE] = {"edits": smallest, "queries": len(drawn)}
        did_better = bool(smallest and smallest < _edits(self.typo))
        if did_better and (verdict := goal.confirm(broken[0].input)):
            self._keep(success(self.clean, broken[0], verdict), is_typo=True)
        return [
            sum(len(c.moves) == size for c in broken) / RANDOM_DRAWS for size in sizes
        ], did_better
