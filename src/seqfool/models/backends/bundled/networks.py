"""Define the modules that seqfool trains: a spell corrector, a language model and a classifier."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqfool.models.backends.tensors import length_mask, top_margin


class BiLSTM(nn.Module):
    """Reverse each row within its own length, since packed sequences are slow on a CPU."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.rightward = nn.LSTM(inputs, width, batch_first=True)
        self.leftward = nn.LSTM(inputs, width, batch_first=True)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """Map vectors [row, token, inputs] and lengths [row] to states [row, token, 2 * width]."""
        places = torch.arange(vectors.shape[1], device=vectors.device)
        mirrored = torch.where(places < lengths[:, None], lengths[:, None] - 1 - places, places)
        rows = torch.arange(len(vectors), device=vectors.device)[:, None]
        leftward = self.leftward(vectors[rows, mirrored])[0][rows, mirrored]
        return torch.cat([self.rightward(vectors)[0], leftward], dim=2)


START, STOP = 0, 1
SYMBOLS = 97
_OFFSET = ord(" ") - 2
DIAGONAL_PENALTY = 0.3
MAX_GROWTH = 12
"""Decoding stops once an output is this much longer than its input."""


def encode(text: str) -> list[int]:
    """Return printable ASCII as symbols, closed by STOP."""
    return [*(ord(character) - _OFFSET for character in text), STOP]


def character_of(symbol: int) -> str:
    return chr(symbol + _OFFSET) if symbol > STOP else ""


class _Memory(NamedTuple):
    """Hold the encoded source, which the decoder attends to."""

    keys: Tensor  # [row, source, attention]
    values: Tensor  # [row, source, 2 * encoder + embedding]
    lengths: Tensor  # [row]


class CharSeq2Seq(nn.Module):
    """This character encoder-decoder keeps its attention out of the decoder's states.

    They depend on the output alone. So training uses the fused LSTM kernel, and one decoder pass
    serves every candidate that is screened against the same output.
    """

    def __init__(self, embedding: int, encoder: int, decoder: int, attention: int) -> None:
        super().__init__()
        self.source = nn.Embedding(SYMBOLS, embedding)
        self.target = nn.Embedding(SYMBOLS, embedding)
        self.encoder = BiLSTM(embedding, encoder)
        self.decoder = nn.LSTM(embedding, decoder, batch_first=True)
        self.key = nn.Linear(2 * encoder, attention, bias=False)
        self.query = nn.Linear(decoder, attention)
        self.value = nn.Linear(2 * encoder + decoder, encoder)
        self.gate = nn.Linear(2 * encoder + decoder, encoder)
        self.out = nn.Linear(encoder + embedding, SYMBOLS)
        # Used in training only: it makes the decoder learn the language where it could copy.
        self.next_symbol = nn.Linear(decoder, SYMBOLS)

    def encode_source(self, vectors: Tensor, lengths: Tensor) -> _Memory:
        """Encode the source's embeddings [row, source, embedding]."""
        states = self.encoder(vectors, lengths)
        return _Memory(self.key(states), torch.cat([states, vectors], dim=2), lengths)

    def attend(self, memory: _Memory, hidden: Tensor, first_step: int = 0) -> tuple[Tensor, Tensor]:
        """Return logits [row, step, symbol] and log attention [row, step, source].

        `hidden` holds the decoder's states [row, step, decoder]. One row may serve for all.
        """
        places = torch.arange(memory.keys.shape[1], device=hidden.device)
        steps = torch.arange(first_step, first_step + hidden.shape[1], device=hidden.device)
        scores = self.query(hidden) @ memory.keys.transpose(1, 2) / memory.keys.shape[2] ** 0.5
        scores = scores - DIAGONAL_PENALTY * (steps[:, None] - places).abs()
        padding = places >= memory.lengths[:, None, None]
        log_weights = scores.masked_fill(padding, -1e9).log_softmax(dim=2)
        # Weights under e**-30 change nothing, and as denormal numbers they slow the CPU badly.
        weights = log_weights.masked_fill(log_weights < -30, -1e9).exp()
        context, copied = (weights @ memory.values).split(
            [self.key.in_features, self.source.embedding_dim], dim=2
        )
        both = torch.cat([context, hidden.expand(len(context), -1, -1)], dim=2)
        mixed = self.value(both) * nn.functional.silu(self.gate(both))
        return self.out(torch.cat([mixed, copied], dim=2)), log_weights

    def decoder_states(self, targets: Tensor) -> Tensor:
        """Run the decoder by teacher forcing: on `targets` shifted right, with START in front."""
        previous = nn.functional.pad(targets[:, :-1], (1, 0), value=START)
        hidden: Tensor = self.decoder(self.target(previous))[0]
        return hidden

    def forward(self, vectors: Tensor, lengths: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `attend` does while `targets` are forced, from the source's embeddings."""
        return self.attend(self.encode_source(vectors, lengths), self.decoder_states(targets))

    def decode(self, sources: Tensor, lengths: Tensor) -> list[tuple[str, float]]:
        """Decode greedily. Return each row's output, and the smallest margin of its symbols."""
        memory = self.encode_source(self.source(sources), lengths)
        previous = torch.full_like(sources[:, :1], START)
        finished = torch.zeros_like(lengths, dtype=torch.bool)
        state = (memory.keys.new_zeros(len(sources), self.decoder.hidden_size),) * 2
        written: list[Tensor] = []
        margins = []
        while not finished.all():
            # The bare cell: for one step, the fused kernel spends longer repacking its weights.
            state = torch.lstm_cell(self.target(previous[:, 0]), state, *self.decoder.parameters())
            logits = self.attend(memory, state[0][:, None], len(written))[0]
            previous = logits.argmax(dim=2)
            written.append(previous[:, 0].masked_fill(finished, STOP))
            margins.append(top_margin(logits[:, 0]).masked_fill(finished, torch.inf))
            finished |= (previous[:, 0] <= STOP) | (len(written) >= lengths + MAX_GROWTH)
        outputs = ["".join(map(character_of, row)) for row in torch.stack(written, 1).tolist()]
        return list(zip(outputs, torch.stack(margins).amin(dim=0).tolist(), strict=True))


State = tuple[Tensor, Tensor]


class WordLSTM(nn.Module):
    """The output layer of this stacked LSTM shares its weights with the embeddings."""

    def __init__(self, words: int, width: int, layers: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.lstm = nn.LSTM(width, width, layers, batch_first=True, dropout=dropout / 2)
        self.dropout = nn.Dropout(dropout)
        self.bias = nn.Parameter(torch.zeros(words))
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)

    def read(self, vectors: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Map embeddings [row, token, width] to outputs of that shape, and to the new state."""
        hidden, after = self.lstm(self.dropout(vectors), state)
        return self.dropout(hidden), after

    def logits(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden, self.embedding.weight, self.bias)

    def forward(self, ids: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        hidden, after = self.read(self.embedding(ids), state)
        return self.logits(hidden), after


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
