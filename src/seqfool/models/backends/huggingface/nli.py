"""A natural language inference (NLI) model tells whether a premise entails a hypothesis."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers

from seqfool.core.errors import InputError
from seqfool.core.utils import in_batches
from seqfool.models.backends.huggingface.config import window_of
from seqfool.models.backends.huggingface.hub import module_of, tokenizer_of

PAIRS_A_PASS = 16
_LABELS = ("entail", "neutral", "contradict")


class Nli:
    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.tokenizer = name, tokenizer_of(name)
        self.module = module_of(name, transformers.AutoModelForSequenceClassification, device)
        labels = self.module.config.id2label.items()
        self._columns = [n for start in _LABELS for n, own in labels if start in own.lower()]
        if len(set(self._columns)) != len(_LABELS) or self.tokenizer.pad_token_id is None:
            raise InputError(
                f"{name} is no NLI model. Give one whose labels are entailment, neutral and "
                "contradiction, such as cross-encoder/nli-deberta-v3-small."
            )
        self.window = window_of(self.module, self.tokenizer)

    @torch.no_grad()
    def probabilities(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Return, for each premise and hypothesis, entailment, neutral and contradiction.

        No text is cut. A pair that is too long for the model gets NaN.
        """
        found = np.full((len(pairs), len(_LABELS)), np.nan)
        rows = {pair: self.tokenizer(*pair, verbose=False) for pair in pairs}
        lengths = {pair: len(row["input_ids"]) for pair, row in rows.items()}
        fitting = sorted((p for p in rows if lengths[p] <= self.window), key=lengths.__getitem__)
        known: dict[tuple[str, str], list[float]] = {}
        for batch in in_batches(fitting, PAIRS_A_PASS):
            padded = self.tokenizer.pad([rows[pair] for pair in batch], return_tensors="pt")
            logits = self.module(**padded.to(self.module.device)).logits
            known.update(zip(batch, logits.softmax(-1)[:, self._columns].tolist(), strict=True))
        for number, pair in enumerate(pairs):
            found[number] = known.get(pair, np.nan)
        return found
