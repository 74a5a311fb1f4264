"""What a model gives back."""

from dataclasses import dataclass
from typing import Any

from seqfool.core.ratings import Ratings
from seqfool.core.result import Likely

Span = tuple[int, int]
TOP = 10
"""How many of the likeliest answers a reply lists."""


@dataclass(frozen=True)
class Answer:
    """An output in the steps by which a model writes it. A label is one step."""

    text: str
    tokens: tuple[int, ...]
    spans: tuple[Span, ...] = ()
    """For a sequence, the part of `text` that each step writes."""


@dataclass(frozen=True)
class Reply:
    """A model's ordinary prediction."""

    answer: Answer
    top: list[Likely] | None = None
    ratings: Ratings | None = None
    """The ratings of its own answer, if the pass that made it gave them at no cost."""
    value: Any = None
    """The answer as the model gave it, if that is no string."""

    @property
    def output(self) -> str:
        return self.answer.text
