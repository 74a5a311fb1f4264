"""Computing in bfloat16 where the hardware makes that faster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from seqfool.models.tensors import has_fast_bfloat16


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    """Weights and optimiser stay in single precision, so a checkpoint resumes on any hardware."""
    with ExitStack() as stack:
        if has_fast_bfloat16(device):
            stack.enter_context(torch.autocast(device.type, torch.bfloat16))
            if device.type == "cpu":  # The backward pass of its fused attention is slow.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield
