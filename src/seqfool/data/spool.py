"""Input set aside in a temporary file: counted, fingerprinted and reread in flat memory."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.data.labels import RowFile
from seqfool.data.model_labels import LabelSurvey, ModelLabels
from seqfool.data.reading import Reading, read

if TYPE_CHECKING:  # Reading rows needs no PyTorch.
    from seqfool.core.model import Model

log = logging.getLogger("seqfool.data")

Inputs = str | os.PathLike[str] | Iterable[Any]
"""One text, the path of a file, or anything that `read` takes or gives."""
_FILE_NAME = re.compile(r"\S+\.(txt|csv|tsv|jsonl?|parquet|arrow|xlsx)(\.gz)?", re.IGNORECASE)


class Spool:
    def __init__(self, inputs: Inputs, limit: int | None = None) -> None:
        self.is_single_text = isinstance(inputs, str | Mapping)
        if isinstance(inputs, str):
            Example(0, inputs).check()
            if os.path.isfile(inputs) or _FILE_NAME.fullmatch(inputs):
                log.warning("Taking %r as text. To read that file, use --input or a Path.", inputs)
            inputs = [inputs]
        self._unread, self._limit = read(inputs), limit
        self._fill(self._unread)
        self.description = (inputs if isinstance(inputs, Reading) else self._unread).description
        """The sentence that says what was read. None for plain strings and for one text."""

    def _fill(self, examples: Iterator[Example]) -> None:
        self._file, self._survey, self._labels = RowFile(), LabelSurvey(), ModelLabels()
        self._any_column: dict[str, Any] = {}
        """Each column that any row has, with a value if any row fills it."""
        self.rows = unreadable = 0
        digest, first_problem = hashlib.sha256(), None
        for example in islice(examples, self._limit):
            self._file.append(
                example if example.id == self.rows else replace(example, id=self.rows)
            )
            self._survey.add(example)
            self._labels.add(example)
            for name, value in example.columns.items():
                if self._any_column.get(name) is None:
                    self._any_column[name] = value
            digest.update(_identity(example))
            self.rows += 1
            if example.problem is not None:
                unreadable += 1
            first_problem = first_problem or example.problem
        if self.rows == unreadable:
            raise InputError(first_problem or "The input has no rows. Give at least one text.")
        self.fingerprint = digest.hexdigest()

    def fit_to(self, model: "Model") -> None:
        """Put the labels in the model's terms. It may change the rows and the fingerprint."""
        if model.task.holds_labels and not self.is_single_text:
            # The limit counts the rows that are kept.
            self._fill(model.task.with_labels(chain(self._file, self._unread)))
        elif self._labels.may_change:
            self._fill(map(self._labels.changes_for(model), self._file))

    def __iter__(self) -> Iterator[Example]:
        return map(self._survey.applied_to, self._file)

    def as_read(self) -> Iterator[Example]:
        """The rows with only their own columns, and none from the survey of their labels."""
        return iter(self._file)

    @property
    def columns(self) -> frozenset[str]:
        """Those that the first readable row fills. Some, such as `choices`, decide the task."""
        first = next(example for example in self if example.problem is None)
        filled = {name for name, value in first.columns.items() if value is not None}
        return frozenset(filled if first.pair is None else filled | {"pair"})

    def fingerprint_for(self, model: "Model") -> str:
        """`fingerprint`, which also covers any other columns that the model reads."""
        with_every_column = replace(next(self.as_read()), columns=self._any_column)
        if not model.columns_of(self._survey.applied_to(with_every_column)):
            return self.fingerprint
        digest, reads_any = hashlib.sha256(self.fingerprint.encode()), False
        for columns in map(model.columns_of, self):
            digest.update(json.dumps(columns).encode())
            reads_any = reads_any or bool(columns)
        return digest.hexdigest() if reads_any else self.fingerprint

    def mapped(self, change: Callable[[Example], Example]) -> "Spool":
        """A new spool with `change` applied to each row. It has a fingerprint of its own."""
        changed = Spool(map(change, self))
        changed.is_single_text, changed.description = self.is_single_text, self.description
        return changed

    def usable(self, check: Callable[[Example], object] = Example.check) -> list[Example]:
        """The rows that pass `check`, with a warning if others do not."""
        kept, first_problem = [], ""
        for example in self:
            try:
                check(example)
                kept.append(example)
            except InputError as error:
                first_problem = first_problem or f"Row {example.id}: {error}"
        if not kept:
            raise InputError(f"No row can be used. {first_problem}")
        if first_problem:
            log.warning(
                "Left out %d of %d rows. %s", self.rows - len(kept), self.rows, first_problem
            )
        return kept


def _identity(example: Example) -> bytes:
    """Run folders keep a hash of this, so its form must never change."""
    label = example.label if example.ignored_label is None else example.ignored_label
    given = [example.text, example.pair, label, example.reference, example.target]
    return json.dumps(given).encode()
