"""Sentence embeddings, as the mean of an encoder's token states."""

from collections.abc import Sequence

import torch
import transformers
from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.models.huggingface.hub import module_of, tokenizer_of
from seqfool.models.huggingface.limits import window_of

ROWS_A_PASS = 16


class Encoder:
    def __init__(self, name: str, device: torch.device) -> None:
        self.module = module_of(name, transformers.AutoModel, device, unused="pooler.")
        self.tokenizer = tokenizer_of(name)
        if self.module.config.is_encoder_decoder or self.tokenizer.pad_token_id is None:
            raise InputError(
                f"{name} is no sentence encoder. Give --encoder one such as "
                "sentence-transformers/all-MiniLM-L6-v2."
            )

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors: [text, width]."""
        starts = range(0, len(texts), ROWS_A_PASS)
        return torch.cat([self._embed(list(texts[at : at + ROWS_A_PASS])) for at in starts])

    @torch.no_grad()
    def _embed(self, texts: list[str]) -> Tensor:
        window = window_of(self.module, self.tokenizer)
        batch = self.tokenizer(
            texts, padding=True, truncation=True, max_length=window, return_tensors="pt"
        ).to(self.module.device)
        states = self.module(**batch).last_hidden_state * batch["attention_mask"][:, :, None]
        return torch.nn.functional.normalize(states.sum(dim=1), dim=1).cpu()
