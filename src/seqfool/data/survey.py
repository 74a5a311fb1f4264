"""What the labels of all rows together say about how each row's label is to be read."""

from dataclasses import replace

from seqfool.core.example import ENTITY_TYPES, IS_IMPOSSIBLE, Example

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
