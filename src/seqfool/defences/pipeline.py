"""Putting defences before a model."""

from collections.abc import Callable
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.model import Differentiable, Model
from seqfool.core.settings import listed, require_choice
from seqfool.defences.cleaned import Cleaned
from seqfool.defences.cleaners import CLEANERS, cleaner_of
from seqfool.defences.smoothing import Deletion, Smoothed
from seqfool.defences.wrapper import Hinted, stages_of
from seqfool.models.loading import load
from seqfool.options.shared import Defences

Defence = str | Callable[[str], str]


def defences_in(given: Defences) -> list[Defence]:
    found: list[Defence] = []
    for each in [given] if isinstance(given, str) or callable(given) else given or ():
        if not (isinstance(each, str) or callable(each)):
            raise InputError(f"A defence is a name, or a function from text to text, not {each!r}.")
        found += listed(each) if isinstance(each, str) else [each]
    return found


def defence_names(given: Defences) -> list[str]:
    return [
        each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__)
        for each in defences_in(given)
    ]


def is_deletion(defence: Defence) -> bool:
    return isinstance(defence, str) and defence.partition(":")[0] == "deletion"


def defend(model: Any, defence: Defences, *, device: str = "auto") -> Model:
    """`model` behind `unicode`, `dictionary`, `spell-lstm`, `deletion`, a function, or a chain."""
    defences, names = defences_in(defence), defence_names(defence)
    for each in defences:
        if isinstance(each, str) and not is_deletion(each):
            require_choice("defence", each, [*CLEANERS, "deletion"])
    loaded = pipeline = load(model, device=device)
    if not defences:
        return loaded
    for each, name in zip(reversed(defences), reversed(names), strict=True):
        if is_deletion(each):
            pipeline = Smoothed(pipeline, Deletion.parse(name))
        else:
            cleaner = CLEANERS[name] if isinstance(each, str) else cleaner_of(each)
            pipeline = Cleaned(pipeline, name, cleaner)
    if isinstance(stages_of(pipeline)[1], Differentiable):
        pipeline = Hinted(pipeline)
    pipeline.name = f"{loaded.name} behind {', '.join(names)}"
    return pipeline
