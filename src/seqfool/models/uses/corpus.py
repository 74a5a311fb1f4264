"""Read the documents of `--corpus`, and choose how a model ranks or compares texts."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example, id_from
from seqfool.core.model import Model, Trainable
from seqfool.data.columns import plain_name
from seqfool.data.options import Request
from seqfool.data.qrels import read_qrels
from seqfool.data.reading import Reading
from seqfool.models.backends.function.ranking import FunctionRanker, PairScorer
from seqfool.models.options import LoadRequest
from seqfool.models.uses.embedder import (
    Embedder,
    Retriever,
    Similarity,
    UnusedEmbedderError,
    no_use,
)
from seqfool.models.uses.ranker import nothing_can_break
from seqfool.tasks.ranking import CANDIDATES, Documents, Ranking, Retrieval

MOST_DOCUMENTS = 100_000
ID_NAMES = ("id", "docid", "documentid", "passageid", "pid")
_TASKS: dict[str | None, type[Ranking]] = {Ranking.name: Ranking, Retrieval.name: Retrieval}


def _read_corpus(source: Any) -> Documents:
    """Read a file, a mapping of ids to texts, or a list of texts, rows or (id, text) pairs."""
    texts: dict[str, str] = {}
    bodies: list[str] = []
    try:
        with closing(Reading(_as_rows(source), Request(id_names=ID_NAMES))) as rows:
            for name, title, text in islice(_documents(rows), MOST_DOCUMENTS + 1):
                if name in texts:
                    raise InputError(f"Two documents have the id {name!r}. Give each its own.")
                texts[name] = f"{title} {text}".strip() if title else text
                bodies.append(text)
    except InputError as error:
        raise InputError(
            f"Cannot read the corpus. {error}\nColumn options do not apply to a corpus: name its "
            "columns id and text."
        ) from error
    if len(texts) > MOST_DOCUMENTS:
        raise InputError(
            f"The corpus has more than {MOST_DOCUMENTS:,} documents, which is the limit. Keep the "
            "queries' own documents and their hardest negatives."
        )
    if not texts:
        raise InputError("The corpus is empty. Give a file or a list of two or more documents.")
    return Documents(list(texts), list(texts.values()), bodies)


def _as_rows(source: Any) -> Any:
    is_a_frame = hasattr(source, "itertuples")
    if isinstance(source, str | bytes | os.PathLike) or is_a_frame:
        return source
    if isinstance(source, Mapping):
        source = source.items()
    return map(_as_row, source) if isinstance(source, Iterable) else source


def _as_row(item: Any) -> Any:
    if type(item) is not tuple or len(item) != 2:
        return item
    name, document = item
    return (
        {**document, "id": name}
        if isinstance(document, Mapping)
        else {"id": name, "text": document}
    )


def _documents(rows: Iterable[Example]) -> Iterator[tuple[str, str, str]]:
    """Yield the id, title and text of each document."""
    paragraphs: set[str] = set()
    for row in rows:
        if row.problem:
            raise InputError(f"Row {row.id}: {row.problem}")
        Example(row.id, "document", row.pair or row.text).check()
        columns = {plain_name(name): value for name, value in row.columns.items()}
        if row.pair is None or "question" not in columns:
            title = columns.get("title")
            yield _id_of(row, columns), "" if title is None else id_from(title), row.text
        elif row.pair not in paragraphs:
            # In SQuAD's layout a row is a question, and its id is the question's.
            yield str(len(paragraphs)), "", row.pair
            paragraphs.add(row.pair)


def _id_of(row: Example, columns: Mapping[str, Any]) -> str:
    given = next((columns[name] for name in ID_NAMES if name in columns), row.id)
    if given is None or given == "":
        raise InputError(f"Row {row.id} has no id. Give every document one, or none of them.")
    return id_from(given)


def as_ranker(model: Model, request: LoadRequest) -> Model | None:
    if isinstance(model, Embedder):
        return _use_of_embeddings(model, request)
    if isinstance(model, PairScorer):
        return FunctionRanker(model, _task(model, request, Ranking))
    if not (isinstance(model, Trainable) and _asks_for_ranking(request)):
        return None
    from seqfool.models.uses.heads import CrossEncoderRanker, cross_encoder_in  # It needs PyTorch.

    network = cross_encoder_in(model)
    return None if network is None else CrossEncoderRanker(network, _task(model, request, Ranking))


def _asks_for_ranking(request: LoadRequest) -> bool:
    if request["task"] is not None:
        return request.task_name in _TASKS
    return (
        request["corpus"] is not None
        or request["top_k"] is not None
        or CANDIDATES in request.columns
    )


def _use_of_embeddings(embedder: Embedder, request: LoadRequest) -> Model:
    if _asks_for_ranking(request):
        usual = Ranking if request["corpus"] is None else Retrieval
        return Retriever(embedder, _task(embedder, request, usual))
    request.allow_uses(f"the similarity that {embedder.name} gives")
    if request.columns and "pair" not in request.columns:
        error = UnusedEmbedderError(no_use(embedder.name))
        error.embedder = embedder
        raise error
    return Similarity(embedder, job_has_pairs="pair" in request.columns)


def _task(model: Model, request: LoadRequest, usual: type[Ranking]) -> Ranking:
    request.allow_uses(model.name, "corpus", "qrels", "top_k")
    if request["qrels"] is not None and request["corpus"] is None:
        raise InputError("--qrels names documents by their ids. Give the documents with --corpus.")
    if request["corpus"] is None and request.columns and CANDIDATES not in request.columns:
        raise InputError(f"{model.name} has nothing to rank. Add --corpus, or a candidates column.")
    corpus = None if request["corpus"] is None else _read_corpus(request["corpus"])
    top_k = request["top_k"] or 1
    if corpus and len(corpus) <= top_k:
        raise InputError(nothing_can_break(len(corpus), top_k))
    qrels = None if request["qrels"] is None else read_qrels(request["qrels"])
    return _TASKS.get(request.task_name, usual)(corpus, top_k, qrels)
