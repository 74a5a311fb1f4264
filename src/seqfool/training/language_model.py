"""Training the word-level language model by truncated backpropagation through time."""

import hashlib
import math
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim import AdamW, Optimizer

from seqfool.core.errors import InputError
from seqfool.models.backends.bundled.language_model import END, UNKNOWN
from seqfool.models.backends.bundled.networks import WordLSTM
from seqfool.training.trainer import Job

VOCABULARY = 10_000
WIDTH, LAYERS, DROPOUT = 200, 2, 0.25
STREAMS, WINDOW = 32, 24
EPOCHS = 7
MIN_STEPS = 200
MIN_WORDS = 200


class LanguageModelJob(Job):
    kind = "lm"
    network: WordLSTM

    def __init__(
        self,
        training: list[str],
        validation: list[str],
        steps: int | None,
        seed: int,
        device: torch.device,
    ) -> None:
        """`training` and `validation` are streams of words, with END after each line."""
        if len(training) < MIN_WORDS or len(validation) < 2:
            raise InputError(
                f"The text has {len(training)} words to train on. Give at least {MIN_WORDS}, "
                "on several lines."
            )
        common = (word for word, _ in Counter(training).most_common())
        words = list(dict.fromkeys([END, UNKNOWN, *common]))[:VOCABULARY]
        index = {word: number for number, word in enumerate(words)}

        def streams(text: list[str]) -> Tensor:
            """Cut the text into equal parts that are read side by side: [stream, token]."""
            ids = torch.tensor([index.get(word, index[UNKNOWN]) for word in text], device=device)
            count = max(1, min(STREAMS, len(ids) // (4 * WINDOW)))
            return ids[: len(ids) // count * count].view(count, -1)

        self.training, self.validation = streams(training), streams(validation)
        self.steps_an_epoch = math.ceil((self.training.shape[1] - 1) / WINDOW)
        self.steps = steps or max(MIN_STEPS, EPOCHS * self.steps_an_epoch)
        self.seed = seed
        self.data_fingerprint = hashlib.sha256(" ".join(training).encode()).hexdigest()
        self.config = {"words": words, "width": WIDTH, "layers": LAYERS}
        self.carried = {}
        torch.manual_seed(seed)
        self.network = WordLSTM(len(words), WIDTH, LAYERS, DROPOUT).to(device)
        # Starting from word frequencies spares the embeddings from having to encode them.
        counts = torch.bincount(self.training.flatten(), minlength=len(words)) + 1
        self.network.bias.data = (counts / counts.sum()).log()

    def optimizers(self) -> list[Optimizer]:
        matrices = [p for p in self.network.parameters() if p.ndim > 1]
        biases = [p for p in self.network.parameters() if p.ndim == 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices},
            {"params": biases, "weight_decay": 0.0},
        ]
        return [AdamW(groups, lr=6e-3, betas=(0.9, 0.99), weight_decay=0.1, fused=True)]

    def loss(self, step: int) -> Tensor:
        start = step % self.steps_an_epoch * WINDOW
        ids = self.training[:, start : start + WINDOW + 1]
        state = None
        if start:
            state = (self.carried["hidden"].to(ids.device), self.carried["cell"].to(ids.device))
        logits, (hidden, cell) = self.network(ids[:, :-1], state)
        self.carried = {"hidden": hidden.detach(), "cell": cell.detach()}
        return cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())

    def validate(self) -> dict[str, float]:
        total, state = 0.0, None
        for start in range(0, self.validation.shape[1] - 1, WINDOW):
            ids = self.validation[:, start : start + WINDOW + 1]
            logits, state = self.network(ids[:, :-1], state)
            total += cross_entropy(
                logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="sum"
            ).item()
        return {"perplexity": math.exp(total / self.validation[:, 1:].numel())}
