"""Train the small BiLSTM classifier."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim import AdamW, Optimizer

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.utils import in_batches
from seqfool.models.backends.bundled.networks import BiLSTMClassifier
from seqfool.models.backends.bundled.word_models import (
    CLASSIFIER_WORD,
    MARKERS,
    UNKNOWN_ID,
    encode_words,
)
from seqfool.models.backends.tensors import pad
from seqfool.training.trainer import Job

VOCABULARY = 20_000
WIDTH = 96
BATCH = 64
EPOCHS = 2
MIN_STEPS = 150
MIN_ROWS = 10
MAX_LABELS = 1000
LONGEST_ROW = 400
VALIDATION_SHARE = 0.05
WORD_DROPOUT = 0.05


class ClassifierJob(Job):
    kind = "classifier"
    network: BiLSTMClassifier

    def __init__(
        self, examples: Sequence[Example], steps: int | None, seed: int, device: torch.device
    ) -> None:
        labels = sorted({str(each.label) for each in examples}, key=_numbers_in_order)
        if len(examples) < MIN_ROWS or not 2 <= len(labels) <= MAX_LABELS:
            raise InputError(
                f"The data has {len(examples)} labelled rows and {len(labels)} labels. Give at "
                f"least {MIN_ROWS} rows, with text and label columns, and 2 to {MAX_LABELS} labels."
            )
        shuffled = Random(seed).sample(list(examples), len(examples))
        held_out = math.ceil(len(shuffled) * VALIDATION_SHARE)
        texts = (Input.of_row(each).joined().lower() for each in shuffled[held_out:])
        counts = Counter(word for text in texts for word in CLASSIFIER_WORD.findall(text))
        words = [*MARKERS, *(word for word, _ in counts.most_common(VOCABULARY))]
        index = {word: number for number, word in enumerate(words)}
        rows = [
            (encode_words(Input.of_row(each), index)[:LONGEST_ROW], labels.index(str(each.label)))
            for each in shuffled
        ]
        self.validation = rows[:held_out]
        training = sorted(rows[held_out:], key=lambda row: len(row[0]))  # For less padding.
        self.batches = list(in_batches(training, BATCH))
        self.steps = steps or max(MIN_STEPS, EPOCHS * len(self.batches))
        self.seed, self.device = seed, device
        self.data_fingerprint = hashlib.sha256(repr(rows).encode()).hexdigest()
        self.config = {"words": words, "labels": labels, "width": WIDTH}
        self.carried = {}
        torch.manual_seed(seed)
        self.network = BiLSTMClassifier(len(words), len(labels), WIDTH).to(device)

    def optimizers(self) -> list[Optimizer]:
        return [AdamW(self.network.parameters(), lr=3e-3, fused=True)]

    def loss(self, step: int) -> Tensor:
        epoch, number = divmod(step, len(self.batches))
        order = Random(f"{self.seed}/{epoch}").sample(range(len(self.batches)), len(self.batches))
        rows, labels = zip(*self.batches[order[number]], strict=True)
        ids, lengths = pad(rows, UNKNOWN_ID, self.device)
        # Typos make unknown words, so the model must have met some.
        ids = ids.masked_fill(torch.rand(ids.shape, device=self.device) < WORD_DROPOUT, UNKNOWN_ID)
        return cross_entropy(self.network(ids, lengths), torch.tensor(labels, device=self.device))

    def validate(self) -> dict[str, float]:
        right = 0
        for batch in in_batches(self.validation, BATCH):
            rows, labels = zip(*batch, strict=True)
            chosen = self.network(*pad(rows, UNKNOWN_ID, self.device)).argmax(dim=1)
            right += int((chosen.cpu() == torch.tensor(labels)).sum())
        return {"accuracy": right / len(self.validation)}


def _numbers_in_order(label: str) -> tuple[int, str]:
    """Return a sort key that puts the label "2" before "10"."""
    return (len(label) if label.isdecimal() else 0, label)
