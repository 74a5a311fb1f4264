"""Results as the templates show them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqfool.core.edits import PAIR_FIELD
from seqfool.core.result import Result, original_input
from seqfool.reporting.marks import pieces, visible
from seqfool.reporting.views import view_of
from seqfool.reporting.wording import (
    answer_text,
    column_texts,
    edited_answer_text,
    outcome_text,
    status_word,
)

MAX_EXAMPLES = 10_000

TEMPLATES = Environment(
    loader=PackageLoader("seqfool.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["visible"] = visible
TEMPLATES.filters["status_word"] = status_word


def example_rows(
    results: Iterable[Result], quality: Mapping[int, str] | None = None
) -> Iterator[dict[str, Any]]:
    for result in results:
        view, fields = view_of(result), dict(original_input(result).fields)
        is_pair_edited = any(edit.field == PAIR_FIELD for edit in result.edits)
        if view and view.shows_the_pair and not is_pair_edited:
            fields.pop(PAIR_FIELD, None)
        yield {
            "result": result,
            "texts": [pieces(text, result.edits, name) for name, text in fields.items() if text],
            "columns": [] if view and view.shows_the_pair else column_texts(result),
            "before": answer_text(result.output, result.top, result.value),
            "after": edited_answer_text(result),
            "view": view,
            "outcome": outcome_text(result),
            "quality": (quality or {}).get(result.id),
        }


TEMPLATES.globals["example_rows"] = example_rows
