"""Running a search in small steps, so that other requests get their turn."""

from typing import Any, TypeVar

import numpy as np

from seqfool.core.batches import in_batches
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.ratings import Ratings
from seqfool.search.attack import Started, start_search
from seqfool.search.plan import Plan
from seqfool.search.pool import Call, Calls, respond, run_with
from seqfool.web.turns import Work

Out = TypeVar("Out")

CHARACTERS_A_STEP, CHARACTERS_A_STEP_OF_A_SMALL_MODEL = 1000, 4000


def started(work: Work, model: Model, example: Example, plan: Plan) -> Started:
    search, referee = start_search(model, example, plan)
    search.between_steps = work.pause
    work.progress = lambda: {"queries": search.queries}
    return Started(search, referee)


def run_in_steps(work: Work, model: Model, calls: Calls[Out]) -> Out:
    characters = CHARACTERS_A_STEP_OF_A_SMALL_MODEL if model.is_small else CHARACTERS_A_STEP

    def in_steps(call: Call) -> Any:
        parts = []
        for inputs in in_batches(call.inputs, max(characters // call.inputs[0].length(), 1)):
            work.pause()
            parts.append(respond(model, call._replace(inputs=inputs)))
        if call.answer:
            return Ratings(*map(np.concatenate, zip(*parts, strict=True)))
        return [reply for part in parts for reply in part]

    return run_with(in_steps, calls)
