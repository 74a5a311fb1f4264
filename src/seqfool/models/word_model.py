"""The adapter of the word-level LSTM language model."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import torch
from torch import Tensor

from seqfool.core.capabilities import Surprisal
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Span
from seqfool.core.tokens import Place, Tokens
from seqfool.models.checkpoint import save_model
from seqfool.models.closed_set import Row
from seqfool.models.likelihoods import cross_entropies, perplexity_of, placed
from seqfool.models.network import WordLanguageModel
from seqfool.models.tensors import IGNORED, eval_mode, pad, shared_start
from seqfool.models.treebank import END, SPECIAL, UNKNOWN, Token, split_run, split_text
from seqfool.models.word_lstm import WordLSTM
from seqfool.tasks.next_word import NextWord

TOKENS_A_PASS = 512
BITS_A_LETTER = math.log2(26)


class WordModel(WordLanguageModel):
    task = NextWord()
    default_unit = "word"
    special_outputs = SPECIAL
    reserved = re.compile(r"<unk>|<eos>|\bN\b")
    batch_size = 256
    is_small = True
    learning_rate = 3e-4
    line_end = f" {END}"

    def __init__(self, name: str, network: WordLSTM, words: Sequence[str]) -> None:
        super().__init__(name, network, network.embedding)
        self.network, self.labels = network, words
        self.words = tuple(word for word in words if word not in SPECIAL)
        # Every step of a word attack asks for the whole vocabulary again.
        self._fragment_ids: dict[str, Sequence[int]] = {
            f" {w}": (n,) for w, n in self.index.items()
        }

    def _split(self, run: str) -> tuple[Token, ...]:
        return split_run(run, self.index)

    def _id(self, word: str) -> int:
        return self.index.get(word, self.index[UNKNOWN])

    def _ids(self, text: str) -> tuple[int, ...]:
        if "\n" in text:
            return tuple(self._id(token.word) for token in split_text(text, self._split))
        return tuple(chain.from_iterable(map(self._ids_of_run, text.split())))

    def _ids_of_run(self, run: str) -> tuple[int, ...]:
        known = self.index.get(run)
        return (known,) if known is not None else tuple(self._id(t.word) for t in self._split(run))

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        # The context starts as a sentence does in training: just after an end of sentence.
        return [(self.index[END], *self._ids(strings.seen())) for strings in inputs]

    def tokenise(self, strings: Input) -> Tokens:
        places = [Place(0, t.start, t.end) for t in split_text(strings.seen(), self._split)]
        return Tokens(strings, list(self.encode([strings])[0]), [None, *places])

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return [self._fragment_ids.get(each) or self._ids(each) for each in fragments]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        """The rows' shared start is read once, and only the last steps reach the output layer."""
        shared, state = 0, None
        if len(rows) > 1 and not torch.is_grad_enabled():
            shared = min(shared_start(rows), min(map(len, rows)) - steps)
        with eval_mode(self.network):
            if shared:
                start = self.embedding(torch.tensor([rows[0][:shared]], device=self.device))
                hidden, cell = self.network.read(start)[1]
                state = (hidden.repeat(1, len(rows), 1), cell.repeat(1, len(rows), 1))
            ids, lengths = pad([row[shared:] for row in rows], 0, self.device)
            outputs = self.network.read(self.embedding(ids), state)[0]
        last = lengths[:, None] + torch.arange(-steps, 0, device=self.device)
        return self.network.logits(outputs.take_along_dim(last[:, :, None], dim=1))

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        pairs = list(zip(self.encode(inputs), (each.tokens for each in answers), strict=True))
        ids, _ = pad([row + forced[:-1] for row, forced in pairs], 0, self.device)
        following = [(IGNORED,) * (len(row) - 1) + forced for row, forced in pairs]
        targets, _ = pad(following, IGNORED, self.device)
        with eval_mode(self.network):
            outputs = self.network.read(self.embedding(ids))[0]
        wanted = targets != IGNORED
        return cross_entropies(self.network.logits(outputs[wanted]), targets[wanted])

    def save(self, folder: Path) -> None:
        lstm = self.network.lstm
        config = {"words": list(self.labels), "width": lstm.hidden_size, "layers": lstm.num_layers}
        save_model(folder, "lm", config, self.network)

    @torch.no_grad()
    def _surprisals_of(self, tokens: Tokens) -> list[Surprisal]:
        """An unknown word pays for its letters too, or a typo would cost as little as <unk>."""
        ids, text = tokens.ids[1:], tokens.input.text
        losses = [cross_entropies(out, torch.tensor(true)) for out, true in self._read_ids(ids)]
        found = placed(tokens.places[1:], torch.cat(losses or [torch.zeros(0)]))
        surprisals = []
        for token, (start, end, bits) in zip(ids, found, strict=True):
            is_unknown = token == self.index[UNKNOWN] and text[start:end] != UNKNOWN
            spelling = BITS_A_LETTER * (end - start) if is_unknown else 0.0
            surprisals.append(Surprisal(start, end, bits + spelling))
        return surprisals

    def protected(self, text: str) -> list[Span]:
        # Here <unk> and N stand for ordinary words, which an edit may replace.
        return [found.span() for found in re.finditer(END, text)]

    def remarks(self, strings: Input) -> list[str]:
        text = strings.seen()
        tokens = list(split_text(text, self._split))
        unknown = dict.fromkeys(text[t.start : t.end] for t in tokens if t.word not in self.index)
        if not tokens:
            return ["The text holds no words that this model reads: punctuation is dropped."]
        listed = ", ".join(islice(unknown, 20)) + (", ..." if len(unknown) > 20 else "")
        return [f"Outside the vocabulary, and read as {UNKNOWN}: {listed}"] if unknown else []

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        """One stream, with an end of sentence after each line and the state carried over."""
        end = self.index[END]
        stream = chain.from_iterable((*self._ids(strings.seen()), end) for strings in inputs)
        return perplexity_of(self._read_ids(stream))

    def _read_ids(self, ids: Iterable[int]) -> Iterator[tuple[Tensor, list[int]]]:
        stream, previous, state = iter(ids), self.index[END], None
        while window := list(islice(stream, TOKENS_A_PASS)):
            with eval_mode(self.network):
                read = torch.tensor([[previous, *window[:-1]]], device=self.device)
                logits, state = self.network(read, state)
            yield logits[0], window
            previous = window[-1]
