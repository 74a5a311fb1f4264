"""The words that a masked language model would put in a place."""

import re
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.core.replies import Span
from seqfool.models.huggingface.hub import config_of, module_of, tokenizer_of
from seqfool.models.huggingface.limits import window_of

ROWS_A_PASS = 16
CHARACTERS_OF_CONTEXT = 150
_WHOLE_WORD = re.compile(r" (?:[^\W\d_]{2,}|[aAiI])")


def masked_module(name: str, device: torch.device, remedy: str) -> tuple[Any, Any]:
    """The tokeniser and the model. `remedy` is the option that names another."""
    tokenizer, kinds = tokenizer_of(name), config_of(name).architectures or []
    if not tokenizer.mask_token or not any(k.endswith(("MaskedLM", "PreTraining")) for k in kinds):
        raise InputError(
            f"{name} is no masked language model. Give {remedy} one such as "
            "distilbert/distilbert-base-uncased."
        )
    return tokenizer, module_of(name, transformers.AutoModelForMaskedLM, device)


class MaskedModel:
    def __init__(self, name: str, device: torch.device) -> None:
        tokenizer, self.module = masked_module(name, device, "--masked-lm")
        self.tokenizer = tokenizer
        anchor = tokenizer.encode("a", add_special_tokens=False)
        lead = len(tokenizer.decode(anchor))
        count = min(len(tokenizer), self.module.config.vocab_size)
        texts = tokenizer.batch_decode([[*anchor, token] for token in range(count)])
        whole = {
            n: text[lead + 1 :] for n, text in enumerate(texts) if _WHOLE_WORD.fullmatch(text, lead)
        }
        self._ids, self._words = torch.tensor(list(whole), device=device), list(whole.values())

    def fill(self, text: str, spans: Sequence[Span], count: int) -> list[Sequence[str]]:
        """The `count` likeliest other words for each span. Punctuation gets none."""
        open_spans = [(a, b) for a, b in spans if a == b or any(map(str.isalpha, text[a:b]))]
        found: dict[Span, Sequence[str]] = {}
        for at in range(0, len(open_spans), ROWS_A_PASS):
            batch = open_spans[at : at + ROWS_A_PASS]
            logits = self._logits([self._masked(text, *span) for span in batch])[:, self._ids]
            best = logits.topk(min(count + 2, len(self._words))).indices.tolist()
            for (start, end), choices in zip(batch, best, strict=True):
                old = text[start:end]
                words = (self._words[choice] for choice in choices)
                cased = (word.capitalize() if old.istitle() else word for word in words)
                others = [word for word in dict.fromkeys(cased) if word.lower() != old.lower()]
                found[start, end] = others[:count]
        return [found.get(span, ()) for span in spans]

    def _masked(self, text: str, start: int, end: int) -> str:
        mask = self.tokenizer.mask_token
        # A token takes at least a character, so the mask stays inside the window.
        reach = min(CHARACTERS_OF_CONTEXT, window_of(self.module, self.tokenizer) // 3)
        before, after = text[max(start - reach, 0) : start], text[end : end + reach]
        if start == end:
            before, after = before.rstrip() + " ", " " + after.lstrip()
        return f"{before.replace(mask, '')}{mask}{after.replace(mask, '')}".strip()

    @torch.no_grad()
    def _logits(self, texts: list[str]) -> Tensor:
        """The logits at each text's mask: [row, vocabulary]."""
        window = window_of(self.module, self.tokenizer)
        batch = self.tokenizer(
            texts, padding=True, truncation=True, max_length=window, return_tensors="pt"
        ).to(self.module.device)
        places = (batch["input_ids"] == self.tokenizer.mask_token_id).long().argmax(dim=1)

        def at_the_mask(states: Tensor) -> Tensor:
            return states.take_along_dim(places[:, None, None], dim=1)

        head = self.module.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, inputs: (at_the_mask(inputs[0]),)):
            logits: Tensor = self.module(**batch).logits
        return (logits if logits.shape[1] == 1 else at_the_mask(logits))[:, 0]
