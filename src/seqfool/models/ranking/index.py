"""A corpus as vectors, embedded once and kept on disk."""

import hashlib
import logging
import os
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pooch
import torch
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from seqfool.core.errors import InputError, NoAnswerError
from seqfool.models.ranking.embedder import Embedder
from seqfool.tasks.documents import Documents

log = logging.getLogger("seqfool")

TEXTS_A_STEP = 256
SECONDS_BETWEEN_LINES = 20
MOST_DRIFT = 0.01
"""How far, for its length, a stored vector may lie from a fresh one, as on another device."""


class Index:
    def __init__(self, embedder: Embedder, documents: Documents, cached_as: str | None) -> None:
        """With `cached_as`, the fingerprint of the embedder, the vectors are kept on disk."""
        # Copies share one vector, so that they tie exactly.
        rows = {text: row for row, text in enumerate(dict.fromkeys(documents.texts))}
        self.rows = torch.tensor([rows[text] for text in documents.texts])
        if cached_as is None:
            self.vectors = embedder.embed_documents(list(rows))
        else:
            self.vectors = _cached(embedder, list(rows), f"{cached_as} {documents.fingerprint}")

    def scores(self, embedder: Embedder, queries: Tensor, places: Sequence[int] = ()) -> Tensor:
        """[query, document], for the documents at `places`, or by default for all."""
        if not places:
            return embedder.compare(queries, self.vectors)[:, self.rows]
        rows, spread = torch.unique(self.rows[list(places)], return_inverse=True)
        return embedder.compare(queries, self.vectors[rows])[:, spread]


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME")
    return (Path(home, "seqfool") if home else Path(pooch.os_cache("seqfool"))) / "corpora"


def _cached(embedder: Embedder, texts: list[str], key: str) -> Tensor:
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


def _embedded(embedder: Embedder, texts: list[str]) -> Tensor:
    console, said_at = Console(stderr=True), time.monotonic()
    starts, vectors = range(0, len(texts), TEXTS_A_STEP), torch.empty(0)
    has_a_bar = console.is_terminal and len(starts) > 1
    log.info("Embedding %s documents.", f"{len(texts):,}")
    for start in (
        track(starts, "Embedding", console=console, transient=True) if has_a_bar else starts
    ):
        part = embedder.embed_documents(texts[start : start + TEXTS_A_STEP])
        if start == 0:
            vectors = part.new_empty(len(texts), part.shape[1])
        vectors[start : start + len(part)] = part
        if not has_a_bar and time.monotonic() - said_at > SECONDS_BETWEEN_LINES:
            log.info("Embedding: %d/%d", start + len(part), len(texts))
            said_at = time.monotonic()
    return vectors


def _is_current(vectors: Tensor, embedder: Embedder, texts: list[str]) -> bool:
    """No fingerprint sees all that a function depends on, so the two ends are embedded again."""
    fresh = embedder.embed_documents([texts[0], texts[-1]])
    if vectors.shape != (len(texts), fresh.shape[1]):
        return False
    return bool(((vectors[[0, -1]] - fresh).norm(dim=1) <= MOST_DRIFT * fresh.norm(dim=1)).all())


def _checksum(vectors: Tensor) -> Tensor:
    return torch.tensor(list(hashlib.sha256(vectors.numpy().data).digest()), dtype=torch.uint8)


def _read(file: Path) -> Tensor | None:
    """None if the file is missing or damaged."""
    with suppress(OSError, SafetensorError, KeyError, RuntimeError, TypeError):
        stored = load_file(file)
        if torch.equal(stored["checksum"], _checksum(stored["vectors"])):
            return stored["vectors"]
    return None


def _write(file: Path, vectors: Tensor) -> None:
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
