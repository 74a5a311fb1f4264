"""Use an embedding model to retrieve from a corpus, or to measure the similarity of a pair."""

import hashlib
import logging
import os
import time
import uuid
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pooch
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from seqfool.core.arrays import Array, namespace, to_numpy
from seqfool.core.capabilities import BorrowedTokens, Gradients, Runtime, Window
from seqfool.core.errors import InputError, JobError, NoAnswerError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Use
from seqfool.core.replies import Answer, Reply, Span, Tokens
from seqfool.models.batching import run_in_batches
from seqfool.models.speed.shortcuts import PROBES
from seqfool.models.uses.answers import no_answer
from seqfool.models.uses.ranker import CheckedBatches, Forced, Ranker
from seqfool.tasks.ranking import Documents, Ranking, Retrieval, contest
from seqfool.tasks.regression import Regression, number_logits, number_reply

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.encoder import EncoderNetwork

log = logging.getLogger("seqfool")

Role = Literal["query", "document", "sentence"]
"""A sentence is one side of a pair whose similarity is wanted."""
CHARACTERS_A_TOKEN = 4
LONGEST_USUAL_WINDOW = 512
TEXTS_A_STEP = 256
SECONDS_BETWEEN_LINES = 20
MOST_DRIFT = 0.01
"""A stored vector may differ from a fresh one by this share of its length, as devices do."""
COSINE_SCALE = 20.0
"""Embedding models are usually trained with their cosines multiplied by this."""
CACHED_ROWS = 64


def no_use(name: str) -> str:
    return (
        f"{name} is an embedding model, which gives no answer by itself. Give --corpus with the "
        "documents to search, or a pair for each text to get their similarity."
    )


class UnusedEmbedderError(InputError):
    """A job gives an embedding model nothing to compare its texts with."""

    embedder: "Embedder"


class Embedder(Model, Runtime):
    """Turn texts into vectors: NumPy arrays, or tensors if it is a network."""

    task = Retrieval()
    similarity = "cosine"
    """The similarity may also be "dot", "euclidean" or "manhattan". A distance is negated."""
    assumption = ""
    """The output type mentions this, if something was assumed about the model."""
    training_refusal = (
        "{name} has no weights that seqfool can train. Give the SentenceTransformer or the "
        "Hugging Face encoder itself."
    )
    module: Any = None
    network: "EncoderNetwork | None" = None
    """The network gives the tokens and their embeddings, if the model has gradients."""

    @abstractmethod
    def embed_batch(self, texts: list[str], role: Role) -> Array:
        """Return the vectors [text, width], from one pass."""

    def prompt_for(self, role: Role) -> str:
        return ""

    def forced_vector(self, ids: Sequence[int], vectors: Array, role: Role) -> Array:
        """Compute a text's differentiable vector [1, width] from its tokens' embeddings."""
        raise NotImplementedError

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        raise JobError(no_use(self.name))

    def embed(self, texts: list[str], role: Role) -> Array:
        """Return one batch of vectors, ready for `compare`."""
        vectors = self.embed_batch(texts, role)
        if not namespace(vectors).isfinite(vectors).all():
            raise no_answer(self.name)
        return self.ready(vectors)

    def embed_all(self, texts: Sequence[str], role: Role = "document") -> Array:
        """Return any number of vectors, in NumPy."""

        def length(text: str) -> int:
            if self.module is None:
                return 1
            return min(len(text) // CHARACTERS_A_TOKEN, LONGEST_USUAL_WINDOW)

        def run(batch: list[str]) -> list[Array]:
            return list(to_numpy(self.embed(batch, role)))

        return np.stack(run_in_batches(self, texts, run, length))

    def ready(self, vectors: Array) -> Array:
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)

    def compare(self, queries: Array, documents: Array) -> Array:
        """Return the similarities [query, document]."""
        return queries @ documents.T

    def text_keys(self, texts: list[str], role: Role) -> list[Hashable]:
        """Return values that are equal only for texts that get the same vector."""
        if self.network is None:
            return list(texts)
        prompt = self.prompt_for(role)
        return list(self.network.ids([prompt + text for text in texts], truncate=False))

    def lengths(self, texts: list[str], role: Role) -> list[int]:
        """Count the tokens of each text, where those are known."""
        keys = self.text_keys(texts, role)
        return [len(key) if isinstance(key, tuple) else 1 for key in keys]

    def described(self, *roles: Role) -> str:
        """Say how two texts are compared, in words that follow "by"."""
        names = {"cosine": "cosine", "dot": "dot product"}
        measure = names.get(self.similarity, f"negated {self.similarity} distance")
        details = [f"{role} prompt {p!r}" for role in roles if (p := self.prompt_for(role))]
        listed = "; ".join(filter(None, [self.assumption, *details]))
        return f"the {measure} of their embeddings" + (f" ({listed})" if listed else "")


class _Index:
    def __init__(self, embedder: Embedder, documents: Documents, cached_as: str | None) -> None:
        """Embed the documents. With `cached_as`, the embedder's fingerprint, keep them on disk."""
        # Copies share one vector, so that they tie exactly.
        rows = {text: row for row, text in enumerate(dict.fromkeys(documents.texts))}
        self.rows = np.array([rows[text] for text in documents.texts])
        if cached_as is None:
            self.vectors = embedder.embed_all(list(rows))
        else:
            self.vectors = _cached(embedder, list(rows), f"{cached_as} {documents.fingerprint}")

    def scores(self, embedder: Embedder, queries: Array, places: Sequence[int] = ()) -> Array:
        """Return the scores [query, document] of the documents at `places`, or else of all."""
        if not places:
            return embedder.compare(queries, self.vectors)[:, self.rows]
        rows, spread = np.unique(self.rows[list(places)], return_inverse=True)
        return embedder.compare(queries, self.vectors[rows])[:, spread]


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME")
    return (Path(home, "seqfool") if home else Path(pooch.os_cache("seqfool"))) / "corpora"


def _cached(embedder: Embedder, texts: list[str], key: str) -> Array:
    file = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.safetensors"
    try:
        vectors = _read(file)
        if vectors is None or not _is_current(vectors, embedder, texts):
            vectors = _embedded(embedder, texts)
            _write(file, vectors)
    except NoAnswerError as error:
        raise InputError(
            f"{embedder.name} gave no vector for a document of the corpus. Take out any that it "
            "cannot read, such as empty ones."
        ) from error
    return vectors


def _embedded(embedder: Embedder, texts: list[str]) -> Array:
    console, said_at = Console(stderr=True), time.monotonic()
    starts, vectors = range(0, len(texts), TEXTS_A_STEP), np.empty(0)
    has_a_bar = console.is_terminal and len(starts) > 1
    log.info("Embedding %s documents.", f"{len(texts):,}")
    for start in (
        track(starts, "Embedding", console=console, transient=True) if has_a_bar else starts
    ):
        part = embedder.embed_all(texts[start : start + TEXTS_A_STEP])
        if start == 0:
            vectors = np.empty((len(texts), part.shape[1]), part.dtype)
        vectors[start : start + len(part)] = part
        if not has_a_bar and time.monotonic() - said_at > SECONDS_BETWEEN_LINES:
            log.info("Embedding: %d/%d", start + len(part), len(texts))
            said_at = time.monotonic()
    return vectors


def _is_current(vectors: Array, embedder: Embedder, texts: list[str]) -> bool:
    """Embed the two ends again, since no fingerprint sees all that a function depends on."""
    fresh = embedder.embed_all([texts[0], texts[-1]])
    if vectors.shape != (len(texts), fresh.shape[1]):
        return False
    drift, length = np.linalg.norm([vectors[[0, -1]] - fresh, fresh], axis=-1)
    return bool((drift <= MOST_DRIFT * length).all())


def _checksum(vectors: Array) -> Array:
    return np.frombuffer(hashlib.sha256(vectors.data).digest(), np.uint8)


def _read(file: Path) -> Array | None:
    """Return the stored vectors, or None if the file is missing or damaged."""
    with suppress(OSError, SafetensorError, KeyError, RuntimeError, TypeError):
        stored = load_file(file)
        if np.array_equal(stored["checksum"], _checksum(stored["vectors"])):
            return stored["vectors"]
    return None


def _write(file: Path, vectors: Array) -> None:
    # A name of its own, since workers may embed the same corpus at once.
    partial = file.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        save_file({"vectors": vectors, "checksum": _checksum(vectors)}, partial)
        partial.replace(file)
    except (OSError, SafetensorError) as error:
        log.warning("The corpus is not cached, so the next job will embed it again. %s", error)
    finally:
        with suppress(OSError):
            partial.unlink()


def _joined(parts: Sequence[Array]) -> Array:
    return namespace(parts[0]).concatenate(parts)


class _EmbeddingUse(CheckedBatches):
    role: Role
    """The edited texts have this role. Each segment of an input is embedded by itself."""
    warnings = Window.warnings  # They must follow its own `visible`.

    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder, embedder.module)
        self.embedder = embedder
        self.reserved = embedder.network.reserved if embedder.network else None

    @abstractmethod
    def logits_from(self, embedded: Array, strings: Input, answer: Answer) -> Array:
        """Compute the logits [1, choice] from the vectors of the input's segments."""

    def embedded(self, inputs: Sequence[Input]) -> list[Array]:
        """Return vectors [segment, width] for each input, from one pass over the distinct texts."""
        segments = [strings.segments() for strings in inputs]
        texts = list(dict.fromkeys(text for own in segments for text in own))
        vectors = self.embedder.embed(texts, self.role)
        rows = {text: row for row, text in enumerate(texts)}
        return [vectors[[rows[text] for text in own]] for own in segments]

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        by_segment = zip(*(strings.segments() for strings in inputs), strict=True)
        keys = [self.embedder.text_keys(list(texts), self.role) for texts in by_segment]
        return list(zip(*keys, (strings.choices for strings in inputs), strict=True))

    def lengths(self, inputs: Sequence[Input]) -> list[int]:
        longest = [max(strings.segments(), key=len) for strings in inputs]
        return self.embedder.lengths(longest, self.role)

    def visible(self, strings: Input) -> dict[str, Span]:
        if self.embedder.network is None:
            return super().visible(strings)
        return self.embedder.network.visible_after(strings, self.embedder.prompt_for(self.role))

    @cached_property
    def gradients(self) -> Gradients | None:
        return _EmbeddingGradients(self) if self.embedder.network else None


class _EmbeddingGradients(BorrowedTokens):
    network: "EncoderNetwork"

    def __init__(self, use: _EmbeddingUse) -> None:
        assert use.embedder.network
        self.use, self.embedder, self.network = use, use.embedder, use.embedder.network

    def tokenise(self, strings: Input) -> Tokens:
        return self.network.tokens_of(strings, self.embedder.prompt_for(self.use.role))

    def forced_logits(self, tokens: Tokens, vectors: Array, answer: Answer) -> Array:
        embedded, start = [], 0
        for length in tokens.extras["lengths"]:
            own = slice(start, start + length)
            embedded.append(
                self.embedder.forced_vector(tokens.ids[own], vectors[own], self.use.role)
            )
            start += length
        return self.use.logits_from(self.embedder.ready(_joined(embedded)), tokens.input, answer)


class Retriever(Ranker, _EmbeddingUse):
    role = "query"
    reads_each_pair = False

    def __init__(self, embedder: Embedder, task: Ranking) -> None:
        super().__init__(embedder)
        self.task, self._fingerprint = task, embedder.fingerprint()
        self.output_type = f"{self.described()}, by {embedder.described('query', 'document')}"
        self.scale = COSINE_SCALE if embedder.similarity == "cosine" else 1.0
        self._index = _Index(embedder, task.corpus, self._fingerprint) if task.corpus else None
        self._candidates: dict[tuple[str, ...], _Index] = {}

    def _scores(self, queries: Array, strings: Input) -> Array:
        """Return the scores [query, document] of the documents that `strings` is offered."""
        if self._index and self.task.corpus:
            places = [self.task.corpus.place_of_id[name] for name in strings.choices]
            return self._index.scores(self.embedder, queries, places)
        if strings.choices not in self._candidates:
            if len(self._candidates) >= CACHED_ROWS:
                self._candidates.clear()
            self._candidates[strings.choices] = _Index(self.embedder, self.documents(strings), None)
        return self._candidates[strings.choices].scores(self.embedder, queries)

    def scores_of_one(self, query: Array, strings: Input) -> Array:
        return self._scores(query, strings)[0]

    def scoring(self, strings: Input) -> Callable[[], Array]:
        return partial(self._plain_scores, self.embedded([strings])[0], strings)

    def _plain_scores(self, query: Array, strings: Input) -> Array:
        return to_numpy(self.scores_of_one(query, strings))

    def batch_logits(self, rows: list[Forced]) -> list[Array]:
        inputs = [strings for strings, _ in rows]
        queries = self.embedded(inputs)
        if len({strings.choices for strings in inputs}) == 1:
            scores = list(self._scores(_joined(queries), inputs[0]))
        else:
            scores = list(map(self.scores_of_one, queries, inputs))
        return [self._contest(own, answer) for own, (_, answer) in zip(scores, rows, strict=True)]

    def logits_from(self, embedded: Array, strings: Input, answer: Answer) -> Array:
        return self._contest(self.scores_of_one(embedded, strings), answer)

    def _contest(self, scores: Array, answer: Answer) -> Array:
        return contest(scores, answer, self.task.top_k) * self.scale

    def fingerprint(self) -> str:
        return self.fingerprint_with(self._fingerprint)


class Similarity(_EmbeddingUse):
    task = Regression()
    role = "sentence"
    use = Use(depends_on_columns=True)

    def __init__(self, embedder: Embedder, job_has_pairs: bool) -> None:
        super().__init__(embedder)
        self.output_type = f"the similarity of text and pair, by {embedder.described('sentence')}"
        self.takes_pairs, self._job_has_pairs = True, job_has_pairs

    def input_of(self, example: Example, prefix: str = "") -> Input:
        strings = super().input_of(example, prefix)
        if example.pair is not None:
            return strings
        if self._job_has_pairs:
            raise InputError("The row has no pair to compare its text with. Give it one.")
        raise JobError(no_use(self.name))

    def _number(self, embedded: Array) -> Array:
        return self.embedder.compare(embedded[:1], embedded[1:])[0, 0]

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        """Each text runs alone: batching changes the last digits, which are part of the answer."""
        return [number_reply(float(self._number(self._apart(each))), self.name) for each in inputs]

    def _apart(self, strings: Input) -> Array:
        return _joined([self.embedder.embed([text], self.role) for text in strings.segments()])

    def batch_logits(self, rows: list[Forced]) -> list[Array]:
        inputs = [strings for strings, _ in rows]
        embedded = [self._apart(inputs[0])] if len(rows) == 1 else self.embedded(inputs)
        return [self.logits_from(own, *row) for own, row in zip(embedded, rows, strict=True)]

    def logits_from(self, embedded: Array, strings: Input, answer: Answer) -> Array:
        return number_logits(self._number(embedded), answer)

    def probes(self) -> list[Forced]:
        zero = number_reply(0.0, self.name).answer
        return [(Input.of(text, PROBES[0]), zero) for text in PROBES[1:]]

    def fingerprint(self) -> str:
        return f"similarity {self.embedder.fingerprint()}"
