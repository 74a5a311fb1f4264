"""Results as the templates show them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqfool.core.edits import FIELDS, Input
from seqfool.core.result import Result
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
        original = Input(result.text, result.pair)
        yield {
            "result": result,
            "texts": [
                pieces(original.field(n), result.edits, n) for n in FIELDS if original.field(n)
            ],
            "before": answer_text(result.output, result.top),
            "after": edited_answer_text(result),
            "outcome": outcome_text(result),
            "quality": (quality or {}).get(result.id),
        }
