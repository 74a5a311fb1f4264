"""The models that runs are replayed on, with each run's template, choices and corpus."""

import os
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from seqfool.core.model import Model
from seqfool.defences.pipeline import defend
from seqfool.models.choices import entailment_among
from seqfool.models.load_options import LoadRequest
from seqfool.models.picked_answer import takes_a_pattern
from seqfool.options.commands import TransferOptions
from seqfool.options.declaring import picked
from seqfool.options.shared import LoadOptions, UseOptions
from seqfool.runs.loading import load_bare
from seqfool.runs.run import Run, successes_of


class Receiver(NamedTuple):
    bare: Model
    """As the options alone ask for it."""
    for_runs: list[Model]


class Identity(NamedTuple):
    name: str
    model: str
    uses: list[str | None]
    """For each run, that of the model in the use that it gets from the run, if it gets one."""


class Receivers:
    """Models may not fit in memory together, so only one that is read from disk is held at once."""

    def __init__(self, given: list[Any], runs: Sequence[Run], options: TransferOptions) -> None:
        self.given, self._runs, self._options = given, runs, options
        self._kept: dict[int, Receiver] = {}

    def take(self, place: int) -> Receiver:
        if place in self._kept:
            return self._kept.pop(place)
        options, runs = self._options, self._runs
        bare = load_bare(self.given[place], options, options["device"], _columns_of(runs[0]))
        return Receiver(bare, [_in_the_use_of(run, bare, options) for run in runs])

    def identities(self) -> list[Identity]:
        """The first model is loaded last, so that it can stay for its replays."""
        return [self._identity(place) for place in reversed(range(len(self.given)))][::-1]

    def _identity(self, place: int) -> Identity:
        receiver = bare, for_runs = self.take(place)
        if place == 0 or bare.is_remote or not isinstance(self.given[place], str | os.PathLike):
            self._kept[place] = receiver
        defended = defend(bare, self._options["defence"])
        uses = [None if used is bare else used.identity() for used in for_runs]
        return Identity(defended.name, defended.identity(), uses)


def _columns_of(run: Run) -> set[str]:
    return {name for result in islice(successes_of(run), 1) for name in result.columns}


def _in_the_use_of(run: Run, model: Model, options: TransferOptions) -> Model:
    """The run's use fills in what the options leave out. A model that came with a use keeps it."""
    asked = LoadRequest.of(options).use()
    stored = picked(UseOptions, run.description.get("loading", {}))
    replaced = {*asked, *_ruled_out_by(asked)}
    use = {name: v for name, v in stored.items() if v is not None and name not in replaced}
    if not use or _stands_in(model.base or model, stored) or model.settings.keys() - asked.keys():
        return model
    return load_bare(model, picked(LoadOptions, use), options["device"], _columns_of(run))


def _stands_in(model: Model, use: UseOptions) -> bool:
    """A classifier needs no prompt to stand in for a generator whose answers were labels."""
    if not model.task.has_labels:
        return False
    if use["choices"] is not None:
        return entailment_among(model.labels) is None
    return use["answer_pattern"] is not None and not takes_a_pattern(model)


def _ruled_out_by(asked: dict[str, Any]) -> list[str]:
    names = ["answer_pattern", "max_new_tokens"] if "choices" in asked else []
    if "answer_pattern" in asked:
        names.append("choices")
    if asked.get("chat") is False:
        names.append("system")
    if "system" in asked:
        names.append("chat")
    return names
