"""Estimating a classifier's answer to an edit by running only the tokens around it.

The text and many edited stretches are packed into one row. Each stretch has its own copy of the
first token, which the head reads. It sees the rest of the text as that was before the edit, so the
cost of a candidate does not grow with the text. Later packs for the same text leave it out.

Attention for a packed row whose tokens see only a shared text, and a few tokens near themselves.

It gives what the mask alone gives, without computing the pairs that the mask hides. It also keeps
the text's keys and values, so that a later row can leave the text out.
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


TOKENS_OF_A_LONG_TEXT = 56
LONGEST_STRETCH = 16
ROWS_A_PACK, ROWS_A_BLOCK = 64, 12
PROBES = ("it was a good film", "they said that it rained all day long", "no")
"""The first is the text. The others differ from it so much that their estimates must be exact."""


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

    def sight(self) -> Tensor:
        """[token, token]: which ones each token attends to."""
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
        linears = [part for part in self._last_layer.modules() if isinstance(part, nn.Linear)]
        self._widening, self._narrowing = linears[-2:]
        # RoBERTa and its like count positions from after the padding token.
        padding = getattr(model.module.base_model.embeddings, "padding_idx", None)
        self._first_position = 0 if padding is None else padding + 1
        self._latest: tuple[Row, list[KeysAndValues]] = ((), [])

    def rate(self, base: Input, inputs: Sequence[Input], answer: Answer) -> Ratings:
        text, *rows = self._model.encode([base, *inputs])
        draft = self._model.draft
        with kernels.using(draft.kernel if draft else kernels.exact_kernel()):
            parts = [self.logits(text, each) for each in in_batches(rows, ROWS_A_PACK)]
        return Ratings.of(torch.cat(parts).float(), torch.tensor(answer.tokens))

    @torch.no_grad()
    def logits(self, text: Row, rows: Sequence[Row], longest: int = LONGEST_STRETCH) -> Tensor:
        """[row, 1, label]"""
        model, pack = self._model, _Pack(text)
        for row in rows:
            pack.add(row, longest)
        if self._latest[0] != text:
            self._latest = text, []
        blocks = Blocks(pack.block_ends(), self._latest[1])
        run, heads = slice(blocks.left_out, None), [head - blocks.left_out for head in pack.heads]
        ids, types = zip(*pack.tokens[run], strict=True)
        dtype, sight = model.module.dtype, pack.sight()[run]
        mask = torch.zeros(sight.shape, dtype=dtype).masked_fill_(~sight, torch.finfo(dtype).min)
        arguments = {
            "input_ids": torch.tensor([ids]),
            "position_ids": torch.tensor([pack.positions[run]]) + self._first_position,
            "attention_mask": mask[None, None],
        }
        if hasattr(model.module.base_model.embeddings, "token_type_embeddings"):
            arguments["token_type_ids"] = torch.tensor([[each or 0 for each in types]])

        def as_rows(_layer: nn.Module, _inputs: object, output: Any) -> Any:
            if isinstance(output, Tensor):
                return output[0, heads, None]
            return (output[0][0, heads, None], *output[1:])

        def only_heads(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            return inputs[0][:, heads]

        def in_place(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
            whole = output.new_zeros(1, len(ids), output.shape[-1])
            whole[:, heads] = output
            return whole

        # Nothing reads the other tokens after the last layer, so its feed-forward part skips them.
        with (
            self._widening.register_forward_pre_hook(only_heads),
            self._narrowing.register_forward_hook(in_place),
            self._last_layer.register_forward_hook(as_rows),
            attending_in_blocks(model.module, blocks) as more,
        ):
            moved = {name: tensor.to(model.device) for name, tensor in arguments.items()}
            return model.logits_of(moved | more)


def can_splice(model: "SequenceClassifier") -> bool:
    """False for a model that does not follow the mask or the positions, or pools its tokens."""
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
