"""Where some documents stand among the rest, by their scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqfool.core.arrays import (
    namespace,
)
from seqfool.core.ratings import CERTAIN
from seqfool.core.replies import Answer, Reply

if TYPE_CHECKING:
    from torch import Tensor


RIVALS = 10


@dataclass(frozen=True)
class InTheTop(Answer):
    """The answer that one of the documents at `places` is in the top K. It is one step."""

    text: str = ""
    tokens: tuple[int, ...] = (0,)
    places: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Ranked(Reply):
    scores: "Callable[[], Tensor]"
    """Gives every document's score. For a large corpus they are too many to keep."""


def _rivals(scores: "Tensor", places: Sequence[int]) -> "Tensor":
    rivals = scores.clone()
    rivals[list(places)] = -math.inf
    return rivals


def rank_of(scores: "Tensor", places: Sequence[int]) -> int:
    """The rank, from 1, of the best of `places`. It loses a tie, which could fall either way."""
    return 1 + int((_rivals(scores, places) >= scores[list(places)].max()).sum())


def contenders(scores: "Tensor", places: Sequence[int], top_k: int, rivals: int) -> list[int]:
    """The best of `places`, and then the rivals that it must beat to be in the top K."""
    best = places[int(scores[list(places)].argmax())]
    count = min(top_k - 1 + rivals, len(scores) - len(places))
    return [best, *_rivals(scores, places).topk(count).indices[top_k - 1 :].tolist()]


def contest(scores: "Tensor", answer: Answer, top_k: int) -> "Tensor":
    """Logits [1, choice], whose first choice leads exactly if the answer holds."""
    assert isinstance(answer, InTheTop)  # Screens and replies of a ranking make no other.
    return as_step(scores[contenders(scores.detach(), answer.places, top_k, RIVALS)])


def as_step(logits: "Tensor") -> "Tensor":
    """A step needs two choices, so a document without a rival gets a hopeless one."""
    if len(logits) == 1:
        logits = namespace(logits).cat([logits, logits.detach() - CERTAIN])
    return logits[None]
