"""The documents that a query ranks: a corpus, or one row's candidates."""

import ast
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from seqfool.core.errors import InputError
from seqfool.core.example import MAX_CHARACTERS, Example, id_from

CANDIDATES = "candidates"
QUERY_ID_NAMES = ("queryid", "qid", "questionid", "id")


class Documents:
    """Texts with their ids. A *place* is a document's number in the list."""

    def __init__(
        self, ids: Sequence[str], texts: Sequence[str], bodies: Sequence[str] = ()
    ) -> None:
        """`bodies` are the texts without their titles. A row may name a document by either."""
        self.ids, self.texts, self._bodies = ids, texts, bodies

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def place_of_id(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.ids)}

    @cached_property
    def places_of_text(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for place, text in enumerate(self.texts):
            found.setdefault(text.strip(), []).append(place)
        untitled: dict[str, list[int]] = {}
        for place, body in enumerate(self._bodies):
            untitled.setdefault(body.strip(), []).append(place)
        return untitled | found

    def with_copies(self, places: Iterable[int]) -> tuple[int, ...]:
        """A document with the same text as a right one is right too."""
        copies = (self.places_of_text[self.texts[place].strip()] for place in places)
        return tuple(sorted({place for each in copies for place in each}))

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for document in zip(self.ids, self.texts, strict=True):
            digest.update(json.dumps(document).encode())
        return digest.hexdigest()


def query_id_in(example: Example) -> dict[str, str]:
    """The column that has the query's id, with that id. It is empty if there is none."""
    by_name = {re.sub(r"[\W_]", "", name).lower(): name for name in example.columns}
    for name in (by_name[each] for each in QUERY_ID_NAMES if each in by_name):
        return {name: id_from(example.columns[name])}
    return {}


def as_list(cell: object) -> list[object] | None:
    """A cell that holds a list, perhaps written out as a table must hold it."""
    if isinstance(cell, str) and cell.lstrip().startswith("[") and len(cell) < 10 * MAX_CHARACTERS:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                cell = parse(cell.strip())
                break
    return cell if isinstance(cell, list) else None


def candidates_in(example: Example) -> tuple[str, ...]:
    """The row's candidates as it gives them, or none if it has no such column."""
    cell = example.columns.get(CANDIDATES)
    if cell is None:
        return ()
    given = as_list(cell)
    if not given or not all(isinstance(each, str | int) for each in given):
        raise InputError(
            'The candidates must be a list of texts, such as ["a", "b"], or of ids in the --corpus.'
        )
    candidates = tuple(map(str, given))
    for candidate in candidates:
        Example(example.id, example.text, candidate).check()
    return candidates


def offered(candidates: Sequence[str], corpus: Documents | None) -> Documents:
    """A row's candidates or, if it has none, the corpus. Texts get their numbers as ids."""
    if corpus is None:
        return Documents([str(place) for place in range(len(candidates))], candidates)
    if not candidates:
        return corpus
    for name in candidates:
        if name not in corpus.place_of_id:
            raise InputError(
                f"The candidate {name[:40]!r} is no id in the corpus. Give ids, or texts without "
                "--corpus."
            )
    if len(set(candidates)) < len(candidates):
        raise InputError("An id is among the candidates twice. Give each once.")
    return Documents(candidates, [corpus.texts[corpus.place_of_id[name]] for name in candidates])
