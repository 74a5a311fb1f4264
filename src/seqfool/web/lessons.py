"""The two classic experiments, measured for the page to go through."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from torch import Tensor

from seqfool.core.edits import MAIN_FIELD
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.models.loading import load
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.reporting.marks import conspicuous, pieces, visible
from seqfool.search.continuous import TokenStudy
from seqfool.search.plan import make_plan
from seqfool.search.referee import Referee
from seqfool.web.requests import Lesson
from seqfool.web.running import started
from seqfool.web.turns import Work

MOST_STOPS = 8


@cache
def _bundled(name: str) -> Model:
    return load(name, device="cpu")


def _study(name: str, work: Work, asked: Lesson) -> tuple[TokenStudy, Referee]:
    model = _bundled(name)
    plan = make_plan(picked(SearchOptions, {"edits": "substitute"}), model)
    search, referee = started(work, model, Example(0, asked.text), plan)
    assert model.gradients
    study = TokenStudy(model.gradients, search, (MAIN_FIELD, asked.offset))
    if study.nearest_distance() is None:
        raise InputError("Nothing may be put in its place. Choose another.")
    return study, referee


def _about(study: TokenStudy) -> dict[str, Any]:
    return {
        "token": conspicuous(study.text),
        "output": visible(study.screen.clean.output),
        "nearest": study.nearest_distance(),
    }


def _stops(study: TokenStudy, referee: Referee, direction: Tensor) -> Iterator[dict[str, Any]]:
    """Each text that becomes the nearest along `direction`, up to the first that breaks."""
    space = study.search.space
    for epsilon, candidate in islice(study.texts_along(direction), MOST_STOPS):
        reply = referee.model.reply(candidate.input)
        breaks = referee.is_met(candidate.input, reply)
        yield {
            "epsilon": epsilon,
            "token": conspicuous(candidate.moves[0].replacement),
            "pieces": pieces(space.original.text, candidate.edits, MAIN_FIELD),
            "output": visible(reply.output),
            "breaks": breaks,
        }
        if breaks:
            return


def fgsm(work: Work, asked: Lesson) -> dict[str, Any]:
    study, referee = _study("ptb-lstm", work, asked)
    directions = {"raw": study.gradient, "sign": study.gradient.sign()}
    return _about(study) | {
        name: {"length": float(each.norm()), "stops": list(_stops(study, referee, each))}
        for name, each in directions.items()
    }


def deepfool(work: Work, asked: Lesson) -> dict[str, Any]:
    study, referee = _study("spell-lstm", work, asked)
    path, crossed = study.deepfool_path()
    steps = []
    for step in path:
        probabilities, own = study.likelihoods_after(step)
        others = probabilities.clone()
        others[own] = 0
        rival = int(others.argmax())
        steps.append(
            {
                "length": float(step.norm()),
                "own": {"name": _name(referee, own), "probability": float(probabilities[own])},
                "rival": {"name": _name(referee, rival), "probability": float(others[rival])},
            }
        )
    stops = list(_stops(study, referee, path[-1])) if crossed else []
    return _about(study) | {"steps": steps, "crossed": crossed, "stops": stops}


def _name(referee: Referee, choice: int) -> str:
    corrector: Any = referee.model
    return conspicuous(corrector.choice_name(choice))
