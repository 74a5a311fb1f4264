"""The two classic experiments, measured for the page to go through."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD
from seqfool.core.model import Model
from seqfool.models.loading import load
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.reporting.marks import conspicuous, pieces, visible
from seqfool.search.continuous import TokenStudy
from seqfool.search.plan import make_plan
from seqfool.search.verifier import Verifier
from seqfool.web.requests import Lesson, Work
from seqfool.web.searches import started

MOST_STOPS = 8


@cache
def _bundled(name: str) -> Model:
    return load(name, device="cpu")


def _study(name: str, work: Work, asked: Lesson) -> tuple[TokenStudy, Verifier]:
    model = _bundled(name)
    plan = make_plan(picked(SearchOptions, {"edits": "substitute"}), model)
    search, verifier = started(work, model, Example(0, asked.text), plan)
    assert model.gradients
    study = TokenStudy(model.gradients, search, (MAIN_FIELD, asked.offset))
    if study.nearest_distance() is None:
        raise InputError("Nothing may be put in its place. Choose another.")
    return study, verifier


def _about(study: TokenStudy) -> dict[str, Any]:
    return {
        "token": conspicuous(study.text),
        "output": visible(study.screen.clean.output),
        "nearest": study.nearest_distance(),
    }


def _stops(study: TokenStudy, verifier: Verifier, direction: Tensor) -> Iterator[dict[str, Any]]:
    """Each text that becomes the nearest along `direction`, up to the first that breaks."""
    space = study.search.space
    for epsilon, candidate in islice(study.texts_along(direction), MOST_STOPS):
        reply = verifier.model.reply(candidate.input)
        breaks = verifier.is_met(candidate.input, reply)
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
    study, verifier = _study("ptb-lstm", work, asked)
    directions = {"raw": study.gradient, "sign": study.gradient.sign()}
    return _about(study) | {
        name: {"length": float(each.norm()), "stops": list(_stops(study, verifier, each))}
        for name, each in directions.items()
    }


def deepfool(work: Work, asked: Lesson) -> dict[str, Any]:
    study, verifier = _study("spell-lstm", work, asked)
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
                "own": {"name": _name(verifier, own), "probability": float(probabilities[own])},
                "rival": {"name": _name(verifier, rival), "probability": float(others[rival])},
            }
        )
    stops = list(_stops(study, verifier, path[-1])) if crossed else []
    return _about(study) | {"steps": steps, "crossed": crossed, "stops": stops}


def _name(verifier: Verifier, choice: int) -> str:
    corrector: Any = verifier.model
    return conspicuous(corrector.choice_name(choice))
