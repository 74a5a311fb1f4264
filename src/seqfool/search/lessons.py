"""The breaks of a job's first rows tell the search of a label-only model what to try first.

Only a fixed batch of rows teaches, and those rows are searched untaught. So no result depends on
the order in which rows finish, on the number of workers, or on where a job was resumed.
"""

from collections.abc import Iterable

from seqfool.core.inputs import Edit
from seqfool.core.model import Model, scores_of
from seqfool.core.result import Result, original_input

FIRST_BATCH = 16
"""The rows whose `id` is under this teach the others."""

Lessons = tuple[tuple[str, Edit], ...]
"""Each edit of a break is paired with the text that it was made in."""


def is_unscored(model: Model) -> bool:
    """Tell whether the model gives its answers alone, with no score of how sure it is."""
    scores = scores_of(model)
    return scores is None or scores.only_decides


def lessons_for(row: int, lessons: Lessons | None) -> Lessons | None:
    """Withhold a job's lessons from the rows that teach them."""
    return () if lessons and row < FIRST_BATCH else lessons


def lessons_from(results: Iterable[Result]) -> Lessons:
    """Collect the edits that broke rows of the first batch. The results may come in any order."""
    broken = [each for each in results if each.id < FIRST_BATCH and each.status == "success"]
    edits = (
        (fields[edit.field], edit)
        for result in broken
        for fields in [original_input(result).fields]
        for edit in result.edits
        if edit.field in fields
    )
    return tuple(sorted(edits))
