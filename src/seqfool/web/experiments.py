"""These jobs measure the two classic experiments, for the page to step through."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD
from seqfool.core.model import Model, gradients_of
from seqfool.models.loading import load
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.reporting.marks import conspicuous, pieces, visible
from seqfool.search.plan import make_plan
from seqfool.web.searches import Work
from seqfool.web.served import ExperimentRequest

MOST_STOPS = 8


@cache
def _bundled(name: str) -> Model:
    return load(name, device="cpu")


class _Experiment:
    """An experiment attacks the embedding of the token that the page asks about."""

    def __init__(self, name: str, work: Work, asked: ExperimentRequest) -> None:
        from seqfool.search.continuous import EmbeddingAttack  # A served function needs no PyTorch.

        model = _bundled(name)
        plan = make_plan(picked(SearchOptions, {"edits": "substitute"}), model)
        search, self.verifier = work.start_search(model, Example(0, asked.text), plan)
        gradients = gradients_of(model)
        assert gradients
        self.attack = EmbeddingAttack(gradients, search, (MAIN_FIELD, asked.offset))
        if (nearest := self.attack.nearest_distance()) is None:
            raise InputError("Nothing may be put in its place. Choose another.")
        token, output = conspicuous(self.attack.text), visible(self.verifier.clean.output)
        self.summary: dict[str, Any] = {"token": token, "output": output, "nearest": nearest}

    def stops(self, direction: Any) -> Iterator[dict[str, Any]]:
        """Yield each text that becomes the nearest along `direction`, until one breaks."""
        for epsilon, candidate in islice(self.attack.texts_along(direction), MOST_STOPS):
            reply = self.verifier.model.reply(candidate.input)
            breaks = self.verifier.is_met(candidate.input, reply)
            yield {
                "epsilon": epsilon,
                "token": conspicuous(candidate.moves[0].replacement),
                "pieces": pieces(self.verifier.clean.input.text, candidate.edits, MAIN_FIELD),
                "output": visible(reply.output),
                "breaks": breaks,
            }
            if breaks:
                return


def fgsm(work: Work, asked: ExperimentRequest) -> dict[str, Any]:
    experiment = _Experiment("ptb-lstm", work, asked)
    directions = {"raw": experiment.attack.gradient, "sign": experiment.attack.gradient.sign()}
    return experiment.summary | {
        name: {"length": float(each.norm()), "stops": list(experiment.stops(each))}
        for name, each in directions.items()
    }


def deepfool(work: Work, asked: ExperimentRequest) -> dict[str, Any]:
    experiment = _Experiment("spell-lstm", work, asked)
    path, crossed = experiment.attack.deepfool_path()
    corrector: Any = experiment.verifier.model
    steps = []
    for step in path:
        probabilities, own = experiment.attack.likelihoods_after(step)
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
    stops = list(experiment.stops(path[-1])) if crossed else []
    return experiment.summary | {"steps": steps, "crossed": crossed, "stops": stops}
