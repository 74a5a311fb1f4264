"""These jobs measure the two classic experiments, for the page to step through."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD
from seqfool.core.model import Model
from seqfool.models.loading import load
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.reporting.marks import conspicuous, pieces, visible
from seqfool.search.plan import make_plan
from seqfool.search.verifier import Verifier
from seqfool.web.requests import ExperimentRequest, Work
from seqfool.web.searches import started

if TYPE_CHECKING:
    from torch import Tensor

    from seqfool.search.continuous import EmbeddingAttack

MOST_STOPS = 8


@cache
def _bundled(name: str) -> Model:
    return load(name, device="cpu")


def _study(name: str, work: Work, asked: ExperimentRequest) -> tuple["EmbeddingAttack", Verifier]:
    from seqfool.search.continuous import EmbeddingAttack  # A served function needs no PyTorch.

    model = _bundled(name)
    plan = make_plan(picked(SearchOptions, {"edits": "substitute"}), model)
    search, verifier = started(work, model, Example(0, asked.text), plan)
    assert model.gradients
    study = EmbeddingAttack(model.gradients, search, (MAIN_FIELD, asked.offset))
    if study.nearest_distance() is None:
        raise InputError("Nothing may be put in its place. Choose another.")
    return study, verifier


def _about(study: "EmbeddingAttack") -> dict[str, Any]:
    return {
        "token": conspicuous(study.text),
        "output": visible(study.screen.clean.output),
        "nearest": study.nearest_distance(),
    }


def _stops(
    study: "EmbeddingAttack", verifier: Verifier, direction: "Tensor"
) -> Iterator[dict[str, Any]]:
    """Yield each text that becomes the nearest along `direction`, up to the first that breaks."""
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


def fgsm(work: Work, asked: ExperimentRequest) -> dict[str, Any]:
    study, verifier = _study("ptb-lstm", work, asked)
    directions = {"raw": study.gradient, "sign": study.gradient.sign()}
    return _about(study) | {
        name: {"length": float(each.norm()), "stops": list(_stops(study, verifier, each))}
        for name, each in directions.items()
    }


def deepfool(work: Work, asked: ExperimentRequest) -> dict[str, Any]:
    study, verifier = _study("spell-lstm", work, asked)
    path, crossed = study.deepfool_path()
    corrector: Any = verifier.model
    steps = []
    for step in path:
        probabilities, own = study.likelihoods_after(step)
        others = probabilities.clone()
        others[own] = 0
        letters = {
            role: {
                "name": conspicuous(corrector.choice_name(n)),
                "probability": float(probabilities[n]),
            }
            for role, n in (("own", own), ("runner_up", int(others.argmax())))
        }
        steps.append({"length": float(step.norm()), **letters})
    stops = list(_stops(study, verifier, path[-1])) if crossed else []
    return _about(study) | {"steps": steps, "crossed": crossed, "stops": stops}
