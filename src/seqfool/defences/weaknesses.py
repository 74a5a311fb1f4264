"""What the gradients of past training steps say about which tokens hurt a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from seqfool.core.replies import Answer
from seqfool.core.trainable import Trainable
from seqfool.defences.lessons import Lesson

WHOLE_WORDS, FRAGMENTS = 0, 1
"""The tokens of a broken word get a direction of their own, as the model learns to doubt them."""
KEPT_A_STEP = torch.tensor([0.95, 0.9])[:, None]
"""The share of each direction that is not forgotten."""

Floats = NDArray[np.float32]


class Weaknesses:
    """The direction in which an embedding raises each label's loss, and the pull of each token.

    A mean over many rows ranks typos better than a row's own gradient does, and costs no pass.
    Answers that are not one of a list of labels share their directions.
    """

    def __init__(self, model: Trainable, origin: Tensor, carried: dict[str, Tensor]) -> None:
        """`origin` is a neutral embedding. All that is learnt goes into `carried`."""
        self._model, self._origin = model, origin
        labels = model.labels if model.task.has_labels else ()
        self._numbers = {label: number for number, label in enumerate(labels)}
        directions = torch.zeros(len(labels) or 1, 2, len(origin))
        self._directions = carried.setdefault("directions", directions)
        tokens = len(next(model.embedding.parameters()))
        # The sum of each token's gradient sizes, relative to its row's, and their count.
        self._pulls = carried.setdefault("pulls", torch.ones(2, tokens))

    def harm(self, ids: ArrayLike, answer: Answer, kind: int = WHOLE_WORDS) -> Floats:
        """How far each token lies along the direction that hurts `answer`."""
        distinct, places = np.unique(ids, return_inverse=True)
        if not len(distinct):
            return np.zeros(0, np.float32)
        direction = nn.functional.normalize(self._directions_of(answer)[kind], dim=0)
        along = self._model.vectors(distinct.tolist()) @ direction - self._origin @ direction
        return along.numpy()[places]

    def pull(self, ids: ArrayLike) -> Floats:
        """How strongly the loss has depended on each token. The average is 1."""
        sums, counts = self._pulls.numpy()[:, np.asarray(ids, int) % self._pulls.shape[1]]
        ratios: Floats = sums / counts
        return ratios

    def _directions_of(self, answer: Answer) -> Tensor:
        return self._directions[self._numbers.get(answer.text, 0)]

    @contextmanager
    def watching(self, clean: Sequence[Lesson], edited: Sequence[Lesson]) -> Iterator[None]:
        """Learn from the backward pass of a loss that is computed inside, on the `edited` rows."""
        self._directions *= KEPT_A_STEP
        waiting = [
            (self._model.tokenise(old.input).ids, self._model.tokenise(new.input).ids, new.answer)
            for old, new in zip(clean, edited, strict=True)
        ]

        def learn(read: Tensor, gradients: Tensor) -> None:
            flat, gradients = read.flatten().cpu().numpy(), gradients.flatten(0, -2).float().cpu()
            for row in waiting[:]:
                # Adapters batch and pad in their own ways, so a row is found by its tokens.
                if (start := _find(row[1], flat)) is not None:
                    waiting.remove(row)
                    self._learn(*row, gradients[start : start + len(row[1])])

        def add_a_probe(_module: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> Tensor:
            if not inputs or inputs[0].shape != output.shape[:-1]:
                return output
            probe = torch.zeros_like(output, requires_grad=True)
            probe.register_hook(partial(learn, inputs[0]))  # type: ignore[no-untyped-call]
            return output + probe

        with self._model.embedding.register_forward_hook(add_a_probe):
            yield

    def _learn(self, old: list[int], ids: list[int], answer: Answer, gradient: Tensor) -> None:
        if not 0 < (size := gradient.norm()) < torch.inf:
            return
        gradient, tokens = gradient / size, torch.tensor(ids)
        is_new = torch.isin(tokens, torch.tensor(old, dtype=torch.long), invert=True)
        is_fragment = is_new & (is_new.sum() > 1)
        directions = self._directions_of(answer)
        directions[WHOLE_WORDS] += gradient[~is_fragment].sum(dim=0)
        directions[FRAGMENTS] += gradient[is_fragment].sum(dim=0)
        sizes = gradient.norm(dim=1)
        seen = torch.stack([sizes / sizes.mean(), torch.ones_like(sizes)])
        # A model that hashes its tokens has more of them than it has embeddings.
        self._pulls.index_add_(1, tokens % self._pulls.shape[1], seen)


def _find(ids: list[int], among: NDArray[np.int64]) -> int | None:
    starts = np.flatnonzero(among == ids[0]).tolist() if ids else []
    return next((at for at in starts if among[at : at + len(ids)].tolist() == ids), None)
