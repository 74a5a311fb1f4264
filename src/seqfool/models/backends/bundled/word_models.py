"""Run the word-level LSTMs: a language model and a classifier.

The language model reads text in the conventions of the Penn Treebank as Mikolov prepared it.
"""

import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from seqfool.core.capabilities import Surprisal
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Place, Span, Tokens
from seqfool.models.backends.bundled.networks import BiLSTMClassifier, WordLSTM
from seqfool.models.backends.checkpoint import save_model
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.network import ClosedSetNetwork, WordLanguageModel
from seqfool.models.backends.tensors import (
    IGNORED,
    cross_entropies,
    eval_mode,
    pad,
    perplexity_of,
    shared_start,
    surprisals_at,
)
from seqfool.tasks.classification import Classification
from seqfool.tasks.next_word import NextWord

END = "<eos>"
UNKNOWN = "<unk>"
NUMBER = "N"
SPECIAL = frozenset({END, UNKNOWN, NUMBER})

_TOKEN = re.compile(
    r"""(?P<special> <unk> | <eos> | (?<![\w'-])(?-i:N)(?![\w'-]) )
      | (?P<number> \d+(?:[.,:/]\d+)*(?![\w-]|[.,]\d) | % )
      | can(?=not\b) | [^\W\d]+(?=n't\b) | n't\b | '(?:s|re|ve|ll|d|m)\b
      | \w+(?:(?:[-.&]|'(?!(?:s|re|ve|ll|d|m)\b))\w+)*\.?
      | [$#&]""",
    re.IGNORECASE | re.VERBOSE,
)


class _Word(NamedTuple):
    word: str
    start: int
    end: int


def split_run(run: str, known: Container[str]) -> tuple[_Word, ...]:
    """Return the Treebank words in a run without spaces. A word in `known` passes unchanged."""
    if run in known:
        return (_Word(run, 0, len(run)),)
    tokens = []
    for found in _TOKEN.finditer(run.replace("\u2019", "'")):
        word = found[0].lower()
        if found["number"] or found["special"] == NUMBER:
            word = NUMBER
        elif word not in known:
            # A full stop stays only in an abbreviation that the vocabulary has.
            word = word.removesuffix(".")
        tokens.append(_Word(word, *found.span()))
    return tuple(tokens)


def split_text(text: str, split: Callable[[str], tuple[_Word, ...]]) -> Iterator[_Word]:
    """Yield the Treebank words of `text`. A line break between words ends a sentence."""
    last_end = None
    for run in re.finditer(r"\S+", text):
        if last_end is not None and "\n" in text[last_end : run.start()]:
            yield _Word(END, last_end, run.start())
        for word, start, end in split(run[0]):
            yield _Word(word, run.start() + start, run.start() + end)
        last_end = run.end()


TOKENS_A_PASS = 512
BITS_A_LETTER = math.log2(26)


class WordModel(WordLanguageModel):
    task = NextWord()
    default_unit, default_alphabet = "word", "letters"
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

    def _split(self, run: str) -> tuple[_Word, ...]:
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
        """Read the rows' shared start once, and send only the last steps to the output layer."""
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
        """Charge an unknown word for its letters too, or a typo would cost as little as <unk>."""
        ids, text = tokens.ids[1:], tokens.input.text
        losses = [cross_entropies(out, torch.tensor(true)) for out, true in self._read_ids(ids)]
        found = surprisals_at(tokens.places[1:], torch.cat(losses or [torch.zeros(0)]))
        surprisals = []
        for token, (start, end, bits) in zip(ids, found, strict=True):
            is_unknown = token == self.index[UNKNOWN] and text[start:end] != UNKNOWN
            spelling = BITS_A_LETTER * (end - start) if is_unknown else 0.0
            surprisals.append(Surprisal(start, end, bits + spelling))
        return surprisals

    def protected(self, text: str) -> list[Span]:
        # Here <unk> and N stand for ordinary words, which an edit may replace.
        return [found.span() for found in re.finditer(END, text)]

    def warnings(self, strings: Input) -> list[str]:
        text = strings.seen()
        tokens = list(split_text(text, self._split))
        unknown = dict.fromkeys(text[t.start : t.end] for t in tokens if t.word not in self.index)
        if not tokens:
            return ["The text holds no words that this model reads: punctuation is dropped."]
        listed = ", ".join(islice(unknown, 20)) + (", ..." if len(unknown) > 20 else "")
        return [f"Outside the vocabulary, and read as {UNKNOWN}: {listed}"] if unknown else []

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        """Read one stream, with an end of sentence after each line and the state carried over."""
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


CLASSIFIER_WORD = re.compile(r"\w+(?=n't\b)|n't\b|\w+|[^\w\s]", re.IGNORECASE)
UNKNOWN_ID, SEPARATOR_ID = 0, 1
MARKERS = ("<unknown>", "<separator>")
WORDS_FOR_EDITS = 5000


def _word_ids(text: str, index: Mapping[str, int]) -> list[int]:
    return [index.get(word.lower(), UNKNOWN_ID) for word in CLASSIFIER_WORD.findall(text)]


def encode_words(strings: Input, index: Mapping[str, int]) -> Row:
    first, *others = (_word_ids(segment, index) for segment in strings.segments())
    return (*first, SEPARATOR_ID, *chain(*others))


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
        return [encode_words(strings, self.word_index) for strings in inputs]

    def tokenise(self, strings: Input) -> Tokens:
        first, *others = (
            [Place(number, *word.span()) for word in CLASSIFIER_WORD.finditer(segment)]
            for number, segment in enumerate(strings.segments())
        )
        ids = list(encode_words(strings, self.word_index))
        return Tokens(strings, ids, [*first, None, *chain(*others)])

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return [_word_ids(fragment, self.word_index) for fragment in fragments]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        with eval_mode(self.module):
            logits: Tensor = self.module(*pad(rows, UNKNOWN_ID, self.device))
        return logits[:, None]

    def save(self, folder: Path) -> None:
        words, labels = list(self.word_index), list(self.labels)
        config = {"words": words, "labels": labels, "width": self.embedding.embedding_dim}
        save_model(folder, "classifier", config, self.module)
