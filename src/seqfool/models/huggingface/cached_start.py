"""The keys and values of the tokens that prompts start with, kept from one batch to the next."""

import copy
import inspect
from typing import Any

import torch

from seqfool.models.huggingface.base import Transformer
from seqfool.models.tensors import shared_start

FEWEST_NEW_TOKENS = 12
"""Fewer are not worth a pass of their own."""


class CachedStart:
    def __init__(self, model: Transformer) -> None:
        self.model = model
        # Newer versions of transformers have renamed it.
        is_renamed = "cache" in inspect.signature(model.module.forward).parameters
        self._name = "cache" if is_renamed else "past_key_values"
        self.forget()

    def forget(self) -> None:
        """For when the weights may change."""
        self._ids: tuple[int, ...] = ()
        self._cache: Any = None

    def read(self, ids: tuple[int, ...]) -> int:
        """Read as much of `ids` as is new and worth it. Gives how many of them are known."""
        known = shared_start([ids, self._ids])
        if len(ids) - known < FEWEST_NEW_TOKENS:
            return known
        device = self.model.device
        with torch.no_grad(), self.model.running():
            output = self.model.module.base_model(
                input_ids=torch.tensor([ids[known:]], device=device),
                attention_mask=torch.ones(1, len(ids), dtype=torch.long, device=device),
                return_dict=True,
                **(self.after(known) if known else {"use_cache": True}),
            )
        self._ids, self._cache = ids, output[self._name]
        return len(ids)

    def after(self, count: int) -> dict[str, Any]:
        """The arguments that make the model go on from the first `count` tokens."""
        cache = copy.deepcopy(self._cache)  # The model adds to the one that it is given.
        if count < len(self._ids):
            cache.crop(count - len(self._ids))
        return {self._name: cache, "use_cache": True}
