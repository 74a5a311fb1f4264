"""Teach an embedding model to put a text with typos where it puts the clean text.

Each likely misspelling of the user's words becomes a new token. It gets the embedding of its word
or, if that word takes several tokens, one that is trained to stand for them. No old weight
changes, so a text without those misspellings keeps its vector, and an index stays valid.
"""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import regex
import torch
from torch import Tensor, nn
from torch.optim import Adagrad, Optimizer

from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.models.backends.huggingface.encoder import NetworkEmbedder
from seqfool.models.uses.embedder import Role
from seqfool.training.noise import misspellings
from seqfool.training.trainer import Job, mixed_precision

WORD = regex.compile(r"[\p{L}\p{M}]+")
FREQUENCY_EXPONENT = 0.7
"""A rare word has fewer typos than a common one, but each of them costs more."""
TOKENS_A_WORD = 3
"""Typos are listed for no more words than could each have this many tokens."""
RARER = 10
"""A misspelling in the queries is at least this many times rarer than its word."""
CONTEXTS_A_WORD = 20
CHARACTERS_AROUND = 24
VISITS_A_WORD = 8
MOST_STEPS = 2000
LATEST_WEIGHT = 0.5
"""A word's gain is a moving average, in which its latest visit has this weight."""
LEARNING_RATE = 0.5
"""The rate is a share of the size of an embedding's coordinate."""


def _counted(texts: Sequence[str]) -> Counter[str]:
    return Counter(word for text in texts for word in WORD.findall(text))


def likeliest_misspellings(
    queries: Sequence[str], documents: Sequence[str], language: Language, most_words: int
) -> Iterator[tuple[str, str]]:
    """Yield the misspellings of the texts' words, each with its word, and the likeliest first.

    No word of a document is taken for one, in any letter case. Real queries hold the commonest
    typos, so their rare words may be. Without documents the queries stand for those.
    """
    in_documents = _counted(documents)
    counts = _counted(queries) + in_documents
    kept = {word.casefold() for word in in_documents or counts}
    scored = [
        (-likelihood * times**FREQUENCY_EXPONENT, typed, word)
        for word, times in counts.most_common(most_words)
        for typed, likelihood in misspellings(word, language).items()
        if typed.casefold() not in kept and RARER * counts[typed] <= times
    ]
    taken = set()
    for _, typed, word in sorted(scored):
        if typed not in taken and word not in taken and WORD.fullmatch(typed):
            taken.add(typed)
            yield typed, word


class EmbedderJob(Job):
    """Train one embedding for each word that takes several tokens. Those are the `network`."""

    kind = "embedder"
    validations = 1
    network: nn.Embedding
    hardened: NetworkEmbedder
    """This is the model that was last saved."""
    words: dict[str, str]
    """Each misspelling that it has a token for maps to its word."""

    def __init__(
        self,
        original: NetworkEmbedder,
        role: Role,
        queries: Sequence[str],
        documents: Sequence[str],
        language: Language,
        *,
        new_tokens: int,
        steps: int | None,
        rows_a_step: int,
        learning_rate: float | None,
        seed: int,
    ) -> None:
        """Learn the words of the texts. Queries are embedded in `role`."""
        self.original, self.role, self.rows_a_step, self.seed = original, role, rows_a_step, seed
        self._old = original.trainable_network()
        normaliser = self._old.tokenizer.backend_tokenizer.normalizer
        self._as_read: Callable[[str], str] = str
        if normaliser and normaliser.normalize_str("A") == normaliser.normalize_str("a"):
            self._as_read = normaliser.normalize_str  # Or each case would need tokens of its own.
        queries, documents = (list(map(self._as_read, each)) for each in (queries, documents))
        self._spellings = self._chosen(queries, documents, language, new_tokens)
        spaced = self._old.pieces([f" {word}" for word in self._spellings])
        self._pieces = dict(zip(self._spellings, map(list, spaced), strict=True))
        self._trained = [word for word, pieces in self._pieces.items() if len(pieces) > 1]
        self._contexts = _contexts_of(self._trained, [*queries, *documents])
        self._start_from_the_means()
        usual = min(math.ceil(VISITS_A_WORD * len(self._trained) / rows_a_step), MOST_STEPS)
        self.steps = usual and (steps or usual)
        self.learning_rate = learning_rate or LEARNING_RATE * float(self._table.float().std())
        self.carried = {"gains": torch.zeros(len(self._trained))}
        settings = [role, rows_a_step, learning_rate]
        self.config = {"from": original.fingerprint(), "settings": settings}
        learnt = json.dumps([self._spellings, self._contexts])
        self.data_fingerprint = hashlib.sha256(learnt.encode()).hexdigest()

    def _chosen(
        self, queries: Sequence[str], documents: Sequence[str], language: Language, count: int
    ) -> dict[str, list[str]]:
        """Return the misspellings that get a token, by their words."""
        vocabulary, most_words = self._old.tokenizer.get_vocab(), math.ceil(count / TOKENS_A_WORD)
        found = (
            (typed, word)
            for typed, word in likeliest_misspellings(queries, documents, language, most_words)
            # What the model knows as one token is a word, whatever the word list says.
            if typed not in vocabulary and len(self._old.pieces([f" {typed}"])[0]) > 1
        )
        spellings: dict[str, list[str]] = {}
        for typed, word in islice(found, count):
            spellings.setdefault(word, []).append(typed)
        if not spellings:
            raise InputError(
                "The texts have no words whose misspellings could be learnt. Give queries with "
                "spaces between their words, and --language if they are not in English."
            )
        return spellings

    @torch.no_grad()
    def _start_from_the_means(self) -> None:
        """Make the student, which has tokens for the misspellings of the words to be trained."""
        self._table = next(self._old.embedding.parameters()).detach()
        self.network = nn.Embedding(len(self._trained), self._table.shape[1]).to(self._table.device)
        self._student, ids = self._with_tokens(self._trained)
        self._embedding = self._student.trainable_network().embedding
        tokens = len(next(self._embedding.parameters()))
        self._numbers = torch.full([tokens], -1, device=self._table.device)
        """Each new token has the number of its word."""
        for number, word in enumerate(self._trained):
            self.network.weight[number] = self._table[self._pieces[word]].mean(dim=0)
            self._numbers[ids[word]] = number
        # Some models multiply their embeddings as they look them up.
        some = next(iter(self._pieces.values()))
        self._scale = float(self._old.vectors(some).norm() / self._table[some].float().norm())

    def _with_tokens(self, words: Sequence[str]) -> tuple[NetworkEmbedder, dict[str, list[int]]]:
        """Return a copy with tokens for the misspellings of `words`, and their ids by word."""
        new = self.original.with_tokens([typed for w in words for typed in self._spellings[w]])
        ids_of = new.trainable_network().tokenizer.convert_tokens_to_ids
        return new, {word: ids_of(self._spellings[word]) for word in words}

    def optimizers(self) -> list[Optimizer]:
        return [Adagrad(self.network.parameters(), self.learning_rate)]

    def loss(self, step: int) -> Tensor:
        """Return the squared distance of phrases with a typo from their clean vectors."""
        random, first = Random(f"{self.seed}/{step}"), step * self.rows_a_step
        numbers = [(first + row) % len(self._trained) for row in range(self.rows_a_step)]
        clean, typed = [], []
        for word in map(self._trained.__getitem__, numbers):
            before, after = random.choice(self._contexts[word])
            clean.append(before + word + after)
            typed.append(before + random.choice(self._spellings[word]) + after)
        with mixed_precision(self._table.device):
            with torch.no_grad():
                targets, old = self.original.raw_vectors(clean + typed, self.role).float().chunk(2)
            with self._embedding.register_forward_hook(self._put_in):
                new = self._student.raw_vectors(typed, self.role).float()
        lengths = targets.square().sum(dim=1)
        old, new = ((each - targets).square().sum(dim=1) / lengths for each in (old, new))
        gains = self.carried["gains"]
        gains[numbers] = gains[numbers].lerp((old - new).detach().cpu(), LATEST_WEIGHT)
        return new.mean()

    def _put_in(self, _module: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> Tensor:
        numbers = self._numbers[inputs[0]]
        trained = self._scale * self.network(numbers.clamp(min=0))
        return torch.where(numbers[..., None] >= 0, trained.to(output.dtype), output)

    def validate(self) -> dict[str, float]:
        return {}

    @torch.no_grad()
    def save_model(self, out: Path) -> None:
        """Leave out a word that its typos' own tokens serve better, as they may a long one."""
        rows = {word: self._table[ids[0]] for word, ids in self._pieces.items() if len(ids) == 1}
        trained = zip(self._trained, self.network.weight, self.carried["gains"], strict=True)
        rows |= {word: row for word, row, gain in trained if gain > 0}
        self.hardened, ids = self._with_tokens(list(rows))
        table = next(self.hardened.trainable_network().embedding.parameters())
        for word, row in rows.items():
            table[ids[word]] = row.to(table.dtype)
        self.words = {typed: word for word in rows for typed in self._spellings[word]}
        self.hardened.save(out)

    def misspellings_in(self, text: str) -> list[str]:
        """Return the words of `text` that the new model reads as other words."""
        return [word for word in WORD.findall(self._as_read(text)) if word in self.words]


def _contexts_of(words: Sequence[str], texts: Sequence[str]) -> dict[str, list[tuple[str, str]]]:
    """Return, for some uses of each word, the few whole words before it and after it."""
    found: dict[str, list[tuple[str, str]]] = {word: [] for word in words}
    for text in texts:
        for word in WORD.finditer(text):
            if word[0] in found and len(found[word[0]]) < CONTEXTS_A_WORD:
                start = text.rfind(" ", 0, max(word.start() - CHARACTERS_AROUND, 0)) + 1
                end = text.find(" ", word.end() + CHARACTERS_AROUND)
                after = text[word.end() : end if end > 0 else None]
                found[word[0]].append((text[start : word.start()], after))
    return found
