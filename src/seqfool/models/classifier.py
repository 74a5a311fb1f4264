"""A small BiLSTM classifier over words: the network and its adapter."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from seqfool.core.edits import Input
from seqfool.core.model import Place, Tokens
from seqfool.models.bilstm import BiLSTM
from seqfool.models.checkpoint import save_model
from seqfool.models.chooser import Row
from seqfool.models.network import ChoosingNetwork
from seqfool.models.tensors import borrowed, length_mask, pad

WORD = re.compile(r"\w+(?=n't\b)|n't\b|\w+|[^\w\s]", re.IGNORECASE)
UNKNOWN, SEPARATOR = 0, 1
MARKERS = ("<unknown>", "<separator>")
WORDS_FOR_EDITS = 5000


def word_ids(text: str, index: Mapping[str, int]) -> list[int]:
    return [index.get(word.lower(), UNKNOWN) for word in WORD.findall(text)]


def encode(strings: Input, index: Mapping[str, int]) -> Row:
    pair = [] if strings.pair is None else word_ids(strings.pair, index)
    return (*word_ids(strings.seen(), index), SEPARATOR, *pair)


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


class Classifier(ChoosingNetwork):
    task = "classification"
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
        text, pair = (
            [Place(name, *word.span()) for word in WORD.finditer(strings.seen(name))]
            for name in ("text", "pair")
        )
        return Tokens(strings, list(encode(strings, self.word_index)), [*text, None, *pair])

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return [word_ids(fragment, self.word_index) for fragment in fragments]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        with borrowed(self.module):
            logits: Tensor = self.module(*pad(rows, UNKNOWN, self.device))
        return logits[:, None]

    def save(self, folder: Path) -> None:
        words, labels = list(self.word_index), list(self.labels)
        config = {"words": words, "labels": labels, "width": self.embedding.embedding_dim}
        save_model(folder, "classifier", config, self.module)
