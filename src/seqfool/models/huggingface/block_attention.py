"""Attention for a packed row whose tokens see only a shared text, and a few tokens near themselves.

It gives what the mask alone gives, without computing the pairs that the mask hides. It also keeps
the text's keys and values, so that a later row can leave the text out.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

NAME = "seqfool_blocks"

KeysAndValues = tuple[Tensor, Tensor]


class Blocks:
    """One pass over a row. `ends` counts from the text, which is the first block.

    If `text` is empty, the pass fills it, a layer at a time. If not, the row leaves the text out.
    """

    def __init__(self, ends: Sequence[int], text: list[KeysAndValues]) -> None:
        self.ends, self._text = ends, text
        self.left_out = ends[0] if text else 0
        self._layers = iter(text)

    def with_the_text(self, key: Tensor, value: Tensor) -> KeysAndValues:
        if self.left_out:
            text_key, text_value = next(self._layers)
            return torch.cat([text_key, key], dim=2), torch.cat([text_value, value], dim=2)
        self._text.append((key[:, :, : self.ends[0]].clone(), value[:, :, : self.ends[0]].clone()))
        return key, value


def _attend(
    _layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    *,
    blocks: Blocks | None = None,
    scaling: float | None = None,
    **_others: object,
) -> tuple[Tensor, None]:
    """Each tensor is [1, head, token, ...]. Every block sees itself and the first block."""
    blocks = blocks or Blocks([query.shape[2]], [])  # Some models do not pass their arguments on.
    key, value = blocks.with_the_text(key, value)
    outputs, shared = [], torch.arange(blocks.ends[0], device=query.device)
    for start, end in pairwise(blocks.ends if blocks.left_out else [0, *blocks.ends]):
        own = torch.arange(start, end, device=query.device)
        seen = torch.cat([shared, own]) if start else own
        asking = slice(start - blocks.left_out, end - blocks.left_out)
        outputs.append(
            nn.functional.scaled_dot_product_attention(
                query[:, :, asking],
                key.index_select(2, seen),
                value.index_select(2, seen),
                mask[:, :, asking].index_select(3, seen),
                scale=scaling,
            ).transpose(1, 2)
        )
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(NAME, _attend)


@contextmanager
def attending_in_blocks(module: Any, blocks: Blocks) -> Iterator[dict[str, Any]]:
    """Yields more arguments for `module`: none if its attention cannot be exchanged."""
    usual = module.config._attn_implementation
    if usual != "sdpa" or not module.is_backend_compatible():
        yield {}
        return
    module.config._attn_implementation = NAME
    try:
        yield {"blocks": blocks}
    finally:
        module.config._attn_implementation = usual
