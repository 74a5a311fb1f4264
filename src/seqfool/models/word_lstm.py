"""The network of the word-level language model."""

import torch
from torch import Tensor, nn

State = tuple[Tensor, Tensor]


class WordLSTM(nn.Module):
    """A stacked LSTM whose output layer shares its weights with the embeddings."""

    def __init__(self, words: int, width: int, layers: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.lstm = nn.LSTM(width, width, layers, batch_first=True, dropout=dropout / 2)
        self.dropout = nn.Dropout(dropout)
        self.bias = nn.Parameter(torch.zeros(words))
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)

    def read(self, vectors: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """From embeddings [row, token, width] to outputs of that shape, and the new state."""
        hidden, after = self.lstm(self.dropout(vectors), state)
        return self.dropout(hidden), after

    def logits(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden, self.embedding.weight, self.bias)

    def forward(self, ids: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        hidden, after = self.read(self.embedding(ids), state)
        return self.logits(hidden), after
