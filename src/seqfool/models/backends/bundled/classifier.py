"""A small BiLSTM classifier over words: the network and its adapter."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor, nn

from seqfool.core.inputs import Input
from seqfool.core.replies import Place, Tokens
from seqfool.models.backends.bundled.checkpoint import save_model
from seqfool.models.backends.bundled.networks import BiLSTM
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.network import ClosedSetNetwork
from seqfool.models.backends.tensors import eval_mode, length_mask, pad
from seqfool.tasks.classification import Classification

WORD = re.compile(r"\w+(?=n't\b)|n't\b|\w+|[^\w\s]", re.IGNORECASE)
UNKNOWN, SEPARATOR = 0, 1
MARKERS = ("<unknown>", "<separator>")
WORDS_FOR_EDITS = 5000


def word_ids(text: str, index: Mapping[str, int]) -> list[int]:
    return [index.get(word.lower(), UNKNOWN) for word in WORD.findall(text)]


def encode(strings: Input, index: Mapping[str, int]) -> Row:
    first, *others = (word_ids(segment, index) for segment in strings.segments())
    return (*first, SEPARATOR, *chain(*others))


class BiLSTMClassifier(nn.Module):
    def __init__(self, words: int, labels: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.encoder = BiLSTM(width, width)
        self.dropout = nn.Dropout(0.3)
        self.out = nn.Linear(2 * width, labels)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        states = self.encoder(self.dropout(self.embedding(ids)), lengths)
        padding = length_mask(ids, lengths)[:, :, None] == 0
        logits: Tensor = self.out(self.dropout(states.masked_fill(padding, -torch.inf).amax(dim=1)))
        return logits


class Classifier(ClosedSetNetwork):
    task = Classification()
    takes_pairs = True
    batch_size = 256
    is_small = True
    learning_rate = 2e-3

    def __init__(
        self, name: str, network: BiLSTMClassifier, words: Sequence[str], labels: Sequence[str]
    ) -> None:
        super().__init__(name, network, network.embedding)
        self.labels = labels
        self.word_index = {word: number for number, word in enumerate(words)}
        self.words = tuple(word for word in words if word.isalpha())[:WORDS_FOR_EDITS]

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [encode(strings, self.word_index) for strings in inputs]

    def tokenise(self, strings: Input) -> Tokens:
        first, *others = (
            [Place(number, *word.span()) for word in WORD.finditer(segment)]
            for number, segment in enumerate(strings.segments())
        )
        ids = list(encode(strings, self.word_index))
        return Tokens(strings, ids, [*first, None, *chain(*others)])

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return [word_ids(fragment, self.word_index) for fragment in fragments]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        with eval_mode(self.module):
            logits: Tensor = self.module(*pad(rows, UNKNOWN, self.device))
        return logits[:, None]

    def save(self, folder: Path) -> None:
        words, labels = list(self.word_index), list(self.labels)
        config = {"words": words, "labels": labels, "width": self.embedding.embedding_dim}
        save_model(folder, "classifier", config, self.module)
