"""Read relevance judgements (qrels), which say which documents are right for each query."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import id_from
from seqfool.data.cells import as_label, as_number
from seqfool.data.columns import Columns, plain_name
from seqfool.data.files import first_bytes, open_bytes, read_text
from seqfool.data.options import Request
from seqfool.data.reading import Reading

_NAMES = (
    ("queryid", "qid", "query", "questionid", "topic"),
    ("corpusid", "docid", "documentid", "passageid", "pid", "docno"),
    ("score", "relevance", "rel", "label"),
)
_TREC_LINE = re.compile(rb"\s*[\w.-]+[ \t]+(Q?0|\d+(\.\d)?)[ \t]+\S+[ \t]+-?\d+[ \t]*(\r|\n|\Z)")

Judgement = tuple[Any, Any, Any]


def read_qrels(source: Any) -> dict[str, list[str]]:
    """Map each query's id to the ids of the documents that have a score above 0."""
    right: dict[str, dict[str, None]] = {}
    try:
        for query, document, score in _judgements(source):
            number = as_number(score)
            if as_label(query) is None or as_label(document) is None or number is None:
                raise InputError(
                    f"{query!r}, {document!r} and {score!r} are not two ids and a score."
                )
            if number > 0:
                right.setdefault(id_from(query), {})[id_from(document)] = None
    except InputError as error:
        raise InputError(
            f"Cannot read the qrels. {error}\nGive the columns query-id, corpus-id and score, or "
            "TREC's lines."
        ) from error
    if not right:
        raise InputError("The qrels give no document a score above 0. Check --qrels.")
    return {query: list(documents) for query, documents in right.items()}


def _judgements(source: Any) -> Iterator[Judgement]:
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if isinstance(source, str | os.PathLike) and not os.path.isdir(source):
        with open_bytes(Path(source)) as raw:
            start = first_bytes(raw, 1000).removeprefix(codecs.BOM_UTF8)
        if _TREC_LINE.match(start):
            return _from_trec(read_text(Path(source)))
    return _from_rows(source)


def _from_mapping(source: Mapping[Any, Any]) -> Iterator[Judgement]:
    for query, documents in source.items():
        if isinstance(documents, Mapping):
            yield from ((query, document, score) for document, score in documents.items())
        else:
            is_several = isinstance(documents, list | tuple | set)
            yield from ((query, each, 1) for each in (documents if is_several else [documents]))


def _from_trec(text: str) -> Iterator[Judgement]:
    """Read lines that each have a query, an unused field, a document and a score."""
    for number, cells in enumerate(map(str.split, text.split("\n")), 1):
        if len(cells) == 4:
            yield cells[0], cells[2], cells[3]
        elif cells:
            raise InputError(f"Line {number} has {len(cells)} fields, and the first has 4.")


def _from_rows(source: Any) -> Iterator[Judgement]:
    request = Request(Columns({"text": "1", "label": "none"}), is_described=False)
    with closing(Reading(source, request)) as rows:
        for row in rows:
            if row.problem:
                raise InputError(f"Row {row.id}: {row.problem}")
            cells = {plain_name(name): cell for name, cell in row.columns.items()}
            if list(cells) in (["1", "2"], ["1", "2", "3"]):
                cells = dict(zip((names[0] for names in _NAMES), cells.values(), strict=False))
            query, document, score = (
                next((name for name in names if name in cells), None) for names in _NAMES
            )
            if query is None or document is None:
                raise InputError(f"Their columns are {', '.join(row.columns)}.")
            yield cells[query], cells[document], cells[score] if score else 1
