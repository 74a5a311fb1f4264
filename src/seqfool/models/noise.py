"""How far a model's margins move from one batch to another, measured on probe sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from seqfool.core.capabilities import Scores
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer
from seqfool.models.tensors import cudnn_precision_is_chosen

PROBES = (
    "the film is good",
    "the story is bad",
    "it was not long",
    "we said it all",
    "he sat with them",
    "a man and me",
)
"""Short and of like length, so that some share a batch even where nothing is padded."""
SAFETY = 10
"""The tolerance is this many times the noise seen, since other texts may show more."""
LEAST_TOLERANCE = 1e-3
LEAST_COARSE_TOLERANCE = 0.5
MOST_ROUNDING_NOISE = 1e-3
"""Single precision cannot explain more than this: the rows of a batch must affect each other."""


def batch_noise(model: Scores, answers: Sequence[Answer]) -> float:
    """The largest difference between a probe's margin in a batch and its margin alone."""
    inputs = [Input.of(text) for text in PROBES]
    together = model.rate(inputs, answers).margins
    differences = []
    for strings, answer, margins in zip(inputs, answers, together, strict=True):
        alone = model.rate([strings], [answer]).margins[0]
        differences.append(alone - margins[: len(alone)])
    return float(abs(np.concatenate(differences)).max())


def rounds_coarsely(module: nn.Module, device: torch.device) -> bool:
    """Whether any of the arithmetic is in half precision or TF32."""
    if any(weight.dtype in (torch.float16, torch.bfloat16) for weight in module.parameters()):
        return True
    if device.type not in ("cpu", "cuda"):
        return False
    if torch.is_autocast_enabled(device.type):
        return True
    if not hasattr(torch.backends, "fp32_precision"):  # Before PyTorch 2.9.
        return torch.get_float32_matmul_precision() != "highest"
    backends: Any = torch.backends
    if device.type == "cpu":
        operations = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    elif cudnn_precision_is_chosen():
        operations = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    else:
        operations = [backends.cuda.matmul]
    return any(each.fp32_precision in ("tf32", "bf16") for each in operations)


def scales_by_batch(module: nn.Module) -> bool:
    """Whether the module has dynamic quantisation, which makes the rows of a batch interact."""
    return any("quantized.dynamic" in type(part).__module__ for part in module.modules())
