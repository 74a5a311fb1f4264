"""Calling transformers' `generate`, never with sampling."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from seqfool.models.huggingface.base import Transformer
from seqfool.models.tensors import top_margin

# Any other generation setting (beams, forced or banned tokens) makes decoding more than greedy.
GREEDY_SETTINGS = frozenset(
    "bos_token_id eos_token_id pad_token_id decoder_start_token_id max_length max_new_tokens "
    "use_cache transformers_version _from_model_config do_sample temperature top_k top_p "
    "output_attentions output_hidden_states output_scores output_logits num_return_sequences "
    "return_dict_in_generate".split()
)

Processor = Callable[[Tensor, Tensor], Tensor]
"""From the tokens so far and the scores of the next, to the scores to go by."""


@torch.no_grad()
def generate(
    model: Transformer,
    ids: Tensor,
    max_length: int,
    processors: Sequence[Processor],
    **settings: Any,
) -> Tensor:
    """One sequence a row, of at most `max_length` tokens with those that it starts from."""
    arguments = {
        "attention_mask": torch.ones_like(ids),
        # As keywords: in a config, transformers 4 puts the model's own over any default.
        "do_sample": False,
        "num_return_sequences": 1,
        "return_dict_in_generate": False,
        "max_new_tokens": None,
        "max_length": max_length,
        "logits_processor": LogitsProcessorList(processors),
    }
    if settings.get("stop_strings"):
        arguments["tokenizer"] = model.tokenizer
    with model.running():
        written: Tensor = model.module.generate(input_ids=ids, **arguments | settings)
    return written


def is_cut_off(tokens: Sequence[int], limit: int, stops: Collection[int], config: Any) -> bool:
    """Whether the limit ended `tokens`. BART and its like are made to write an end token there."""
    is_forced = config.forced_eos_token_id is not None
    return len(tokens) >= limit and (is_forced or tokens[-1] not in stops)


class Margins:
    """A processor that records how far the best token leads at each step. NaN is no answer."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._steps: list[Tensor] = []

    def __call__(self, _written: Tensor, scores: Tensor) -> Tensor:
        best = scores.amax(dim=1)
        margin = top_margin(scores).masked_fill(~best.isfinite(), torch.nan)
        if len(scores) > self._rows:
            # A beam whose every token is banned has no margin, and is no fault.
            margin = margin.masked_fill(best.isneginf(), torch.inf)
        self._steps.append(margin.view(self._rows, -1).amin(dim=1))
        return scores

    def by_row(self) -> Tensor:
        """[row, step]"""
        return torch.stack(self._steps).T
