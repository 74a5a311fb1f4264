"""Reading a row's label in the terms of the model that it is held against.

What the labels of all rows together say about how each row's label is to be read.
"""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, ENTITY_TYPES, IS_IMPOSSIBLE, Example

if TYPE_CHECKING:
    from seqfool.core.model import Model


log = logging.getLogger("seqfool.data")

_FINAL_ANSWER = re.compile(r"(?:^|\s)####[ \t]*([^\s#][^\n]*)\Z")
"""GSM8K and its like end a worked solution with this."""


class ModelLabels:
    """It sees every row first. A label that needs no change keeps its form, and its fingerprint."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        """From a class's number to its name."""
        self._has_nested_entities = False
        self.may_change = False

    def add(self, example: Example) -> None:
        label = example.label
        if example.label_name is not None:
            self._names.update(
                zip(map(str, _items(label)), _items(example.label_name), strict=True)
            )
        elif example.original is not None and any(map(_is_an_entity, _items(label))):
            self._has_nested_entities = True
        elif not (isinstance(label, list) or _final_answer(example)):
            return
        self.may_change = True

    def changes_for(self, model: "Model") -> "_Changes":
        task = model.task
        # A task of the user's own may well read entities.
        gives_none = bool(task.function_returns) and not task.quotes_its_input
        drops_entities = self._has_nested_entities and gives_none
        if drops_entities:
            log.warning(
                "The rows are read without labels, since theirs are entities and %s gives none. If "
                "another column has its answers, add --label-column.",
                model.name,
            )
        return _Changes(model, self._goes_by_name(model), drops_entities)

    def _goes_by_name(self, model: "Model") -> bool:
        """Whether the data's numbers are not the model's, as the names of its classes show."""
        own = {label.casefold() for label in model.labels}
        # A model's labels 0 to 4 say nothing of the stars 1 to 5.
        names = {n: name.casefold() for n, name in self._names.items() if not name.isdecimal()}
        numbered = {number: _label_numbered(model, number) for number in names}
        if any(name in own and name != numbered[number] for number, name in names.items()):
            return True
        gives_classes = model.task.has_labels or "multilabel" in model.task.function_returns
        return gives_classes and bool(names) and not any(numbered.values())


def _is_an_entity(item: Any) -> bool:
    return isinstance(item, dict) and "label" in item


def _label_numbered(model: "Model", number: str) -> str | None:
    if model.task.has_labels:
        with suppress(InputError):
            return model.answer(number).text.casefold()
        return None
    return {str(n): label.casefold() for n, label in enumerate(model.labels)}.get(number)


class _Changes:
    def __init__(self, model: "Model", by_name: bool, drops_entities: bool) -> None:
        self._model, self._by_name, self._drops_entities = model, by_name, drops_entities
        self._picks_an_answer = "answer_pattern" in model.settings

    def __call__(self, example: Example) -> Example:
        task = self._model.task
        if self._drops_entities and isinstance(example.label, list):
            return replace(example, label=None)
        if example.label_name is not None and (self._by_name or self._names_a_choice(example)):
            named: Any = example.label_name
            example = replace(example, label=named, label_name=None)
        if task.has_labels or self._picks_an_answer:
            example = with_one_label(example)
        final = _final_answer(example)
        if final and (self._picks_an_answer or not task.writes_text):
            example = replace(example, label=final)
        return example

    def _names_a_choice(self, example: Example) -> bool:
        """Whether the model chooses among the row's own choices, and the name is one of them."""
        model = self._model
        if model.labels or not model.task.has_labels:
            return False
        with suppress(InputError):
            shown = replace(example, columns={**example.columns, CHOICES: example.column(CHOICES)})
            return example.label_name in model.input_of(shown).choices
        return False


def _items(label: Any) -> list[Any]:
    return label if isinstance(label, list) else [label]


def with_one_label(example: Example) -> Example:
    """A list of one label is that label, as annotation tools write it. An empty one is none."""
    labels: Any = example.label
    if not isinstance(labels, list) or len(labels) > 1 or any(isinstance(e, dict) for e in labels):
        return example
    return replace(example, label=labels[0] if labels else None, label_name=None)


def _final_answer(example: Example) -> str | None:
    solution = example.reference if example.label is None else example.label
    found = _FINAL_ANSWER.search(solution.rstrip()) if isinstance(solution, str) else None
    return found[1] if found else None


READ_BY_NAME = ("choices", "candidates")
"""Models look for these columns in lower case."""


class LabelSurvey:
    """It adds its findings to each row as columns, so that a stored row is replayed alike."""

    def __init__(self) -> None:
        self._types: set[str] = set()
        self._has_unanswerable = False

    def add(self, example: Example) -> None:
        if not isinstance(example.label, list):
            return
        if example.pair is not None and not example.label:
            self._has_unanswerable = True
        for each in example.label:
            if isinstance(each, dict):
                self._types.update([each["label"]] if "label" in each else [])
            elif "tokens" in example.columns:
                self._types.add(str(each))

    def applied_to(self, example: Example) -> Example:
        """A column that the row already fills is kept."""
        found = {name: cell for name in READ_BY_NAME if (cell := example.column(name)) is not None}
        if self._types:
            found[ENTITY_TYPES] = sorted(self._types)
        if self._has_unanswerable:
            found[IS_IMPOSSIBLE] = example.label == []
        added = {name: value for name, value in found.items() if example.columns.get(name) is None}
        return replace(example, columns=example.columns | added) if added else example
