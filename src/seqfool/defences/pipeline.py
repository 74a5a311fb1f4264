"""Putting defences, by name, before a model."""

from collections.abc import Sequence
from typing import Any

from seqfool.core.model import Differentiable, Model
from seqfool.core.settings import listed, require_choice
from seqfool.defences.cleaned import Cleaned
from seqfool.defences.cleaners import CLEANERS
from seqfool.defences.smoothing import Deletion, Smoothed
from seqfool.defences.wrapper import Hinted, stages_of
from seqfool.models.loading import load

Defences = str | Sequence[str] | None
"""Names in a list or joined by commas, in the order in which text passes through them."""


def is_deletion(name: str) -> bool:
    return name.partition(":")[0] == "deletion"


def defend(model: Any, defence: Defences, *, device: str = "auto") -> Model:
    """`model` behind `unicode`, `dictionary`, `spell-lstm` or `deletion`, or a chain of them."""
    names = listed(defence)
    for name in names:
        require_choice(
            "defence", "deletion" if is_deletion(name) else name, [*CLEANERS, "deletion"]
        )
    loaded = pipeline = load(model, device=device)
    if not names:
        return loaded
    for name in reversed(names):
        pipeline = (
            Smoothed(pipeline, Deletion.parse(name))
            if is_deletion(name)
            else Cleaned(pipeline, name)
        )
    if isinstance(stages_of(pipeline)[1], Differentiable):
        pipeline = Hinted(pipeline)
    pipeline.name = f"{loaded.name} behind {', '.join(names)}"
    return pipeline
