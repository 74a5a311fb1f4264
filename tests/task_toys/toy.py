"""What the table of tasks needs to know about a tiny model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import seqfool


@dataclass(frozen=True)
class Toy:
    build: Callable
    """Gives what a user would pass as the model."""
    rows: list[dict]
    """The model is right on each, and one edit breaks the first."""
    is_broken: Callable
    """From a row and an edited text to a verdict, by the plain model and none of seqfool's code."""
    loading: dict = field(default_factory=dict)
    goal: dict = field(default_factory=dict)
    target: str | None = None
    """One that the default search reaches from the first row."""
    has_gradients: bool = True
    can_be_hardened: bool = False

    @cached_property
    def model(self):
        return seqfool.load(self.build(), device="cpu", **self.loading)
