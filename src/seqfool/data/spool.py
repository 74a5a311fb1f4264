"""Keep a job's rows in a temporary file, where they are counted, fingerprinted and read again.

Once the model is loaded, their labels are put in its terms.
"""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from seqfool.core.capabilities import Outputs
from seqfool.core.conversation import MESSAGES
from seqfool.core.errors import InputError
from seqfool.core.example import (
    CHOICES,
    ENTITY_TYPES,
    IS_IMPOSSIBLE,
    WORKED_SOLUTION,
    Example,
    choices_in,
)
from seqfool.core.model import columns_of, input_of
from seqfool.data.cells import as_list
from seqfool.data.labels import RowFile, with_one_label
from seqfool.data.reading import Reading, read

if TYPE_CHECKING:
    from seqfool.core.model import Model

log = logging.getLogger("seqfool.data")

Inputs = str | os.PathLike[str] | Iterable[Any]
"""The inputs are one text, the path of a file, or anything that `read` takes or gives."""
_FILE_NAME = re.compile(r"\S+\.(txt|csv|tsv|jsonl?|parquet|arrow|xlsx)(\.gz)?", re.IGNORECASE)
_FINAL_ANSWER = re.compile(r"(?:^|\s)####[ \t]*([^\s#][^\n]*)\Z")
"""GSM8K and its like end a worked solution with this."""


class Spool:
    def __init__(self, inputs: Inputs, limit: int | None = None, *, is_gated: bool = False) -> None:
        self.is_single_text = isinstance(inputs, str | Mapping)
        if isinstance(inputs, str):
            Example(0, inputs).check()
            # pytest and CI hide the warnings of a pass, so a gate must not go on with one.
            if is_gated and (os.path.exists(inputs) or _FILE_NAME.fullmatch(inputs.split()[-1])):
                raise InputError(
                    f"{inputs!r} would be tested as one text. To read that file, give a Path. "
                    "If it is a text, put it in a list."
                )
            if os.path.isfile(inputs) or _FILE_NAME.fullmatch(inputs):
                log.warning("Taking %r as text. To read that file, use --input or a Path.", inputs)
            inputs = [inputs]
        self._unread, self._limit = read(inputs), limit
        self._fill(self._unread)
        self.description = (inputs if isinstance(inputs, Reading) else self._unread).description
        """The description says what was read. Plain strings and a single text have none."""

    def _fill(self, examples: Iterator[Example]) -> None:
        self._file, self._survey = RowFile(), _Survey()
        self.rows = 0
        digest, first_problem, has_a_good_row = hashlib.sha256(), None, False
        for example in islice(examples, self._limit):
            is_in_place = example.id == self.rows
            self._file.append(example if is_in_place else replace(example, id=self.rows))
            self._survey.add(example)
            digest.update(_identity(example))
            self.rows += 1
            has_a_good_row |= example.problem is None
            first_problem = first_problem or example.problem
        if not has_a_good_row:
            raise InputError(first_problem or "The input has no rows. Give at least one text.")
        self.fingerprint = digest.hexdigest()

    def fit_to(self, model: "Model") -> None:
        """Put the labels in the model's terms. It may change the rows and the fingerprint."""
        if model.task.holds_labels and not self.is_single_text:
            # The limit counts the rows that are kept.
            self._fill(model.task.with_labels(chain(self._file, self._unread)))
        elif self._survey.labels_may_change:
            self._fill(self._survey.fitted(self._file, model))

    def past_the_limit(self, most: int, model: "Model") -> list[Example]:
        """Read on from where the limit stopped. It can be done once, and gives no error."""
        with suppress(InputError):
            rest = Spool(self._unread, most)
            rest.fit_to(model)
            return [replace(row, id=self.rows + row.id) for row in rest]
        return []

    def __iter__(self) -> Iterator[Example]:
        return map(self._survey.with_findings, self._file)

    def __getitem__(self, number: int) -> Example:
        return self._survey.with_findings(self._file[number])

    def as_read(self) -> Iterator[Example]:
        """Yield the rows with only their own columns, and none from the survey of their labels."""
        return iter(self._file)

    @property
    def columns(self) -> frozenset[str]:
        """Return the columns that the first good row fills. Some, as `choices`, decide the task."""
        first = next(example for example in self if example.problem is None)
        filled = {name for name, value in first.columns.items() if value is not None}
        if re.fullmatch(r"\W{0,2}\d[\d.,]*", _final_answer(first) or ""):
            filled.add(WORKED_SOLUTION)
        return frozenset(filled if first.pair is None else filled | {"pair"})

    def fingerprint_for(self, model: "Model") -> str:
        """Return a fingerprint that also covers any other columns that the model reads."""
        with_every_column = replace(next(self.as_read()), columns=self._survey.columns)
        if not columns_of(model, self._survey.with_findings(with_every_column)):
            return self.fingerprint
        digest, reads_any = hashlib.sha256(self.fingerprint.encode()), False
        for columns in (columns_of(model, example) for example in self):
            digest.update(json.dumps(columns).encode())
            reads_any = reads_any or bool(columns)
        return digest.hexdigest() if reads_any else self.fingerprint

    def mapped(self, change: Callable[[Example], Example]) -> "Spool":
        """Return a new spool with `change` applied to each row. It has a fingerprint of its own."""
        changed = Spool(map(change, self))
        changed.is_single_text, changed.description = self.is_single_text, self.description
        return changed

    def usable(self, check: Callable[[Example], object] = Example.check) -> list[Example]:
        """Return the rows that pass `check`, with a warning if others do not."""
        kept, first_problem = [], ""
        for example in self:
            try:
                check(example)
                kept.append(example)
            except InputError as error:
                first_problem = first_problem or f"Row {example.id}: {error}"
        if not kept:
            raise InputError(f"No row can be used. {first_problem}")
        if left_out := self.rows - len(kept):
            log.warning("Left out %d of %d rows. %s", left_out, self.rows, first_problem)
        return kept


def _identity(example: Example) -> bytes:
    """Return what identifies a row. Run folders keep its hash, so its form must never change."""
    label = example.label if example.ignored_label is None else example.ignored_label
    given = [example.text, example.pair, label, example.reference, example.target]
    return json.dumps(given).encode()


class _Survey:
    """Collect what all the rows together say about how each one's label is to be read."""

    def __init__(self) -> None:
        self.columns: dict[str, Any] = {}
        """Each column that any row has is listed, with a value if any row fills it."""
        self.labels_may_change = False
        self._class_names: dict[str, str] = {}
        self._types: set[str] = set()
        self._has_nested_entities = self._has_unanswerable = False

    def add(self, example: Example) -> None:
        for name, value in example.columns.items():
            if self.columns.get(name) is None:
                self.columns[name] = value
        label, names = example.label, example.label_name
        if names is not None:
            self._class_names.update(zip(map(str, as_list(label)), as_list(names), strict=True))
        if isinstance(label, list):
            types = {each["label"] for each in label if isinstance(each, dict) and "label" in each}
            self._has_nested_entities |= bool(types) and example.original is not None
            self._has_unanswerable |= example.pair is not None and not label
            self._types |= types
            if "tokens" in example.columns:
                self._types |= {str(each) for each in label if not isinstance(each, dict)}
        self.labels_may_change |= MESSAGES in example.columns and example.reference is not None
        if names is not None or isinstance(label, list) or _final_answer(example):
            self.labels_may_change = True

    def with_findings(self, example: Example) -> Example:
        """Add the findings as columns, unless it has them, so a stored row is replayed alike."""
        # Models look for these two columns in lower case.
        found = {name: example.column(name) for name in (CHOICES, "candidates")}
        if self._types:
            found[ENTITY_TYPES] = sorted(self._types)
        if self._has_unanswerable:
            found[IS_IMPOSSIBLE] = example.label == []
        own = example.columns
        added = {n: value for n, value in found.items() if value is not None and own.get(n) is None}
        return replace(example, columns=own | added) if added else example

    def fitted(self, examples: Iterable[Example], model: "Model") -> Iterator[Example]:
        """Put the labels in the model's terms. One that needs no change keeps its form."""
        task, by_name = model.task, self._goes_by_name(model)
        picks_an_answer = "answer_pattern" in model.use.settings
        # A task of the user's own, which lists no returns, may well read entities.
        gives_no_entities = task.function_returns and not task.quotes_its_input
        if drops_entities := self._has_nested_entities and gives_no_entities:
            log.warning(
                "The rows are read without labels, since theirs are entities and %s gives none. If "
                "another column has its answers, add --label-column.",
                model.name,
            )

        def fit(example: Example) -> Example:
            if drops_entities and isinstance(example.label, list):
                return replace(example, label=None)
            name: Any = example.label_name
            if name is not None and (by_name or _names_a_choice(example, model)):
                example = replace(example, label=name, label_name=None)
            if task.has_labels and _ends_with_a_label(example, model):
                example = replace(example, label=example.reference, reference=None)
            if task.has_labels or picks_an_answer:
                example = with_one_label(example)
            if (picks_an_answer or not task.writes_text) and (final := _final_answer(example)):
                example = replace(example, label=final)
            return example

        return map(fit, examples)

    def _goes_by_name(self, model: "Model") -> bool:
        """Tell whether the data's numbers are not the model's, as the names of its classes show."""
        own = {label.casefold() for label in Outputs.of(model).labels}
        # A model's labels 0 to 4 say nothing of the stars 1 to 5.
        names = {
            n: name.casefold() for n, name in self._class_names.items() if not name.isdecimal()
        }
        numbered = {number: _label_numbered(model, number) for number in names}
        if any(name in own and name != numbered[number] for number, name in names.items()):
            return True
        gives_classes = model.task.has_labels or "multilabel" in model.task.function_returns
        return gives_classes and bool(names) and not any(numbered.values())


def _label_numbered(model: "Model", number: str) -> str | None:
    if not model.task.has_labels:
        return {str(n): label.casefold() for n, label in enumerate(Outputs.of(model).labels)}.get(
            number
        )
    with suppress(InputError):
        return Outputs.of(model).answer(number).text.casefold()
    return None


def _ends_with_a_label(example: Example, model: "Model") -> bool:
    """Tell whether a conversation's final turn is one of the answers open to the model."""
    if example.label is not None or example.reference is None or MESSAGES not in example.columns:
        return False
    with suppress(InputError):
        choices = Outputs.of(model).labels or choices_in(example)
        return example.reference.strip().casefold() in map(str.casefold, choices)
    return False


def _names_a_choice(example: Example, model: "Model") -> bool:
    """Tell whether the model chooses among the row's own choices, and the name is one of them."""
    if model.task.has_labels and not Outputs.of(model).labels:
        with suppress(InputError):
            shown = replace(example, columns={**example.columns, CHOICES: example.column(CHOICES)})
            return example.label_name in input_of(model, shown).choices
    return False


def _final_answer(example: Example) -> str | None:
    solution = example.reference if example.label is None else example.label
    found = _FINAL_ANSWER.search(solution.rstrip()) if isinstance(solution, str) else None
    return found[1] if found else None
