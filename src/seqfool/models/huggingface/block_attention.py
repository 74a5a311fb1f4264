"""Attention for a packed row whose tokens see only its start, and a few tokens near themselves.

It gives what the mask alone gives, without computing the pairs that the mask hides.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

NAME = "seqfool_blocks"


def _attend(
    _layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    *,
    block_ends: Sequence[int] = (),
    scaling: float | None = None,
    **_others: object,
) -> tuple[Tensor, None]:
    """Each tensor is [1, head, token, ...]. Every block sees itself and the first block."""
    block_ends = block_ends or [query.shape[2]]  # Some models do not pass their arguments on.
    outputs, shared = [], torch.arange(block_ends[0], device=query.device)
    for start, end in pairwise([0, *block_ends]):
        own = torch.arange(start, end, device=query.device)
        seen = torch.cat([shared, own]) if start else own
        outputs.append(
            nn.functional.scaled_dot_product_attention(
                query[:, :, start:end],
                key.index_select(2, seen),
                value.index_select(2, seen),
                mask[:, :, start:end].index_select(3, seen),
                scale=scaling,
            ).transpose(1, 2)
        )
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(NAME, _attend)


@contextmanager
def attending_in_blocks(module: Any, ends: Sequence[int]) -> Iterator[dict[str, Any]]:
    """Yields more arguments for `module`: none if its attention cannot be exchanged."""
    usual = module.config._attn_implementation
    if usual != "sdpa" or not module.is_backend_compatible():
        yield {}
        return
    module.config._attn_implementation = NAME
    try:
        yield {"block_ends": ends}
    finally:
        module.config._attn_implementation = usual
