"""Results as the templates show them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqfool.core.result import Result, original_input
from seqfool.reporting.marks import pieces, visible
from seqfool.reporting.wording import answer_text, edited_answer_text, outcome_text

MAX_EXAMPLES = 10_000

TEMPLATES = Environment(
    loader=PackageLoader("seqfool.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["visible"] = visible


def example_rows(
    results: Iterable[Result], quality: Mapping[int, str] | None = None
) -> Iterator[dict[str, Any]]:
    for result in results:
        original = original_input(result)
        yield {
            "result": result,
            "texts": [
                pieces(text, result.edits, name) for name, text in original.fields.items() if text
            ],
            "before": answer_text(result.output, result.top),
            "after": edited_answer_text(result),
            "outcome": outcome_text(result),
            "quality": (quality or {}).get(result.id),
        }
