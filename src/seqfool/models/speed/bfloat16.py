"""Copy a network into bfloat16. The copy ranks a search's candidates, and decides nothing."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from seqfool.core.capabilities import Bfloat16Copy, BorrowedTokens
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Ratings, Tokens
from seqfool.models.backends.tensors import has_fast_bfloat16
from seqfool.models.speed import kernels

if TYPE_CHECKING:
    from seqfool.models.backends.network import Network

FEWEST_WEIGHTS, MOST_WEIGHTS = 5e6, 3.5e8
"""A smaller network is quick as it is, and a larger one's copy would take too much memory."""
LARGE_NETWORK = 5e7
ROWS_A_BATCH = 48
"""Coarse rounding magnifies what padding does to the last digits, so no option changes this."""
SAFETY, LEAST_TOLERANCE, MOST_NOISE = 5, 0.1, 0.25
PROBES = (
    "it is neither good nor bad, as far as I can tell",
    "the plan was put off until the end of the year",
    "some of them liked it, and some of them did not",
    "a wonderfl and thoroghly borring pice of work",
)
"""The probes are neutral or mixed, since a network is most easily moved where it is unsure."""


class Bfloat16Network(BorrowedTokens, Bfloat16Copy):
    network: "Network"

    def __init__(self, network: "Network", answers: Sequence[Answer]) -> None:
        """Force `answers` on `PROBES`, to see how far the copy strays from `network`."""
        self.network = copy.copy(network)
        self.network.batch_size = ROWS_A_BATCH
        self.network.shortcuts = network.shortcuts.unchecked()
        is_large = _weights_in(network.module) > LARGE_NETWORK
        self.kernel = kernels.Bfloat16(exact_below=kernels.USUAL_TOKENS if is_large else 0)
        inputs = [Input.of(text) for text in PROBES]
        errors = self.rate(inputs, answers).margins - self.network.rate(inputs, answers).margins
        self.noise = float(np.sqrt(np.square(errors).mean()))
        self.tolerance = max(LEAST_TOLERANCE, SAFETY * self.noise)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        with kernels.using(self.kernel):
            return self.network.rate(inputs, answers)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        with kernels.using(self.kernel):
            return self.network.forced_logits(tokens, vectors, answer)


def _weights_in(module: nn.Module) -> int:
    return sum(kernels.weight_of(layer).numel() for layer in kernels.large_layers(module))


def bfloat16_copy_of(network: "Network") -> Bfloat16Network | None:
    """Return the copy, or None where it would not gain or where it strays too far.

    That goes by the processor's features, and not by a clock, so that all workers decide alike.
    """
    weights = _weights_in(network.module)
    if not (FEWEST_WEIGHTS <= weights <= MOST_WEIGHTS and has_fast_bfloat16(network.device)):
        return None
    try:
        copied = Bfloat16Network(network, [network.probe_answer(text) for text in PROBES])
    except Exception:  # This build of PyTorch lacks the routines, or the model fails on a probe.
        return None
    return copied if copied.noise <= MOST_NOISE else None


def weights_mark(module: nn.Module) -> list[float]:
    """Return a sample of the weights, which shows cheaply whether a copy is out of date."""
    weights = (kernels.weight_of(layer) for layer in kernels.large_layers(module))
    with torch.no_grad():
        return [float(each[:: len(each) // 8 + 1, :8].sum()) for each in weights]
