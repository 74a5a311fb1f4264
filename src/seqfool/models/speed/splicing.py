"""Approximate a classifier's scores for edits, by running only the tokens around each edit.

The text and many edited stretches are packed into one row. Each stretch has its own copy of the
first token, which the head reads. It sees the rest of the text as that was before the edit, so the
cost of a candidate does not grow with the text.

Attention goes block by block, which gives what the mask alone gives without computing the pairs
that it hides. It keeps the text's keys and values, so later packs leave the text out.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from seqfool.core.capabilities import ApproximateScores
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Ratings
from seqfool.core.utils import in_batches
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.tensors import shared_start
from seqfool.models.speed import kernels
from seqfool.models.speed.shortcuts import margin_error

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.classifier import SequenceClassifier


ATTENTION = "seqfool_blocks"

TOKENS_OF_A_LONG_TEXT = 56
LONGEST_STRETCH = 16
ROWS_A_PACK, ROWS_A_BLOCK = 64, 12
PROBES = ("it was a good film", "they said that it rained all day long", "no")
"""The first is the text. The others differ from it so much that their scores must be exact."""

KeysAndValues = tuple[Tensor, Tensor]


class _Blocks:
    """Hold the state of one pass. `ends` counts from the text, which is the first block.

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
    blocks: _Blocks | None = None,
    scaling: float | None = None,
    **_others: object,
) -> tuple[Tensor, None]:
    """Each tensor is [1, head, token, ...]. Every block sees itself and the first block."""
    blocks = blocks or _Blocks([query.shape[2]], [])  # Some models do not pass their arguments on.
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


AttentionInterface.register(ATTENTION, _attend)


@contextmanager
def _attending_in_blocks(module: Any, blocks: _Blocks) -> Iterator[dict[str, Any]]:
    """Yield further arguments for `module`, or none if its attention cannot be exchanged."""
    usual = module.config._attn_implementation
    if usual != "sdpa" or not module.is_backend_compatible():
        yield {}
        return
    module.config._attn_implementation = ATTENTION
    try:
        yield {"blocks": blocks}
    finally:
        module.config._attn_implementation = usual


class _Pack:
    def __init__(self, text: Row) -> None:
        self._text = text
        self.tokens, self.positions = list(text), list(range(len(text)))
        self.heads: list[int] = []
        self._replaced: list[slice] = []
        # Most of what an edit does to other tokens, it does to those beside it.
        self._neighbours = 2 if len(text) >= TOKENS_OF_A_LONG_TEXT else 1

    def add(self, row: Row, longest: int) -> None:
        text = self._text
        start = shared_start([text, row])
        kept = shared_start([text[start:][::-1], row[start:][::-1]])
        start, kept = max(start - self._neighbours, 1), max(kept - self._neighbours, 0)
        # A text that fills the window differs to its end, since the edit pushes tokens out.
        new = row[start : len(row) - kept][:longest]
        self.heads.append(len(self.tokens))
        self._replaced.append(slice(start, min(len(text) - kept, start + longest)))
        self.tokens += [row[0], *new]
        self.positions += [0, *range(start, start + len(new))]

    def block_ends(self) -> list[int]:
        """The text is the first block. Each other has a few whole stretches."""
        return [*self.heads[::ROWS_A_BLOCK], len(self.tokens)]

    def attention(self) -> Tensor:
        """Return which tokens each token attends to, as [token, token]."""
        sees = torch.zeros(len(self.tokens), len(self.tokens), dtype=torch.bool)
        sees[:, : len(self._text)] = True
        ends = [*self.heads[1:], len(self.tokens)]
        for head, end, replaced in zip(self.heads, ends, self._replaced, strict=True):
            sees[head:end, 0] = sees[head:end, replaced] = False
            sees[head:end, head:end] = True
        return sees


class Splicer(ApproximateScores):
    def __init__(self, model: "SequenceClassifier") -> None:
        self._model = model
        lists = (part for part in model.module.modules() if isinstance(part, nn.ModuleList))
        self._last_layer = max(lists, key=len)[-1]
        # RoBERTa and its like count positions from after the padding token.
        padding = getattr(model.module.base_model.embeddings, "padding_idx", None)
        self._first_position = 0 if padding is None else padding + 1
        self._latest: tuple[Row, list[KeysAndValues]] = ((), [])

    def rate(self, base: Input, inputs: Sequence[Input], answer: Answer) -> Ratings:
        text, *rows = self._model.encode([base, *inputs])
        bfloat16 = self._model.bfloat16_copy
        with kernels.using(bfloat16.kernel if bfloat16 else kernels.exact_kernel()):
            parts = [self.logits(text, each) for each in in_batches(rows, ROWS_A_PACK)]
        return Ratings.of(torch.cat(parts).float(), torch.tensor(answer.tokens))

    @torch.no_grad()
    def logits(self, text: Row, rows: Sequence[Row], longest: int = LONGEST_STRETCH) -> Tensor:
        """Return logits [row, 1, label] for `rows`, which are edits of `text`."""
        model, pack = self._model, _Pack(text)
        for row in rows:
            pack.add(row, longest)
        if self._latest[0] != text:
            self._latest = text, []
        blocks = _Blocks(pack.block_ends(), self._latest[1])
        run, heads = slice(blocks.left_out, None), [head - blocks.left_out for head in pack.heads]
        ids, types = zip(*pack.tokens[run], strict=True)
        dtype, sees = model.module.dtype, pack.attention()[run]
        mask = torch.zeros(sees.shape, dtype=dtype).masked_fill_(~sees, torch.finfo(dtype).min)
        arguments = {
            "input_ids": torch.tensor([ids]),
            "position_ids": torch.tensor([pack.positions[run]]) + self._first_position,
            "attention_mask": mask[None, None],
        }
        if hasattr(model.module.base_model.embeddings, "token_type_embeddings"):
            arguments["token_type_ids"] = torch.tensor([[each or 0 for each in types]])

        def as_rows(_layer: nn.Module, _inputs: object, output: Any) -> Any:
            """Give the head one row for each stretch, which holds only its first token."""
            if isinstance(output, Tensor):
                return output[0, heads, None]
            return (output[0][0, heads, None], *output[1:])

        with (
            self._last_layer.register_forward_hook(as_rows),
            _attending_in_blocks(model.module, blocks) as more,
        ):
            moved = {name: tensor.to(model.device) for name, tensor in arguments.items()}
            return model.logits_of(moved | more)


def can_splice(model: "SequenceClassifier") -> bool:
    """Return whether the model follows a custom mask and positions, and pools no tokens."""
    try:
        text, *rows = model.encode([Input.of(each) for each in PROBES])
        splicer, longest = Splicer(model), max(map(len, (text, *rows)))
        # A row at a time, since only the first pack has the text in it.
        spliced = torch.cat([splicer.logits(text, [row], longest) for row in rows])
        with torch.no_grad():
            plain = torch.cat([model.logits([row], 1) for row in rows])
    except Exception:
        return False
    return margin_error(spliced, plain) < model.tolerance
