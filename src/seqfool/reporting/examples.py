"""Prepare results for the HTML templates.

A structured answer gets a view: entities, an answer in its passage, or a ranking. The shape of a
record's `value` chooses the view, so a task of the user's own gets one too.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD
from seqfool.core.result import Likely, Result, original_input, verdict_of
from seqfool.reporting.marks import pieces, shortened, visible
from seqfool.reporting.wording import (
    answer_text,
    apart_texts,
    column_texts,
    edited_answer_text,
    outcome_text,
    status_word,
)

MAX_EXAMPLES = 10_000
FEWEST_LISTED = 5


class Stretch(NamedTuple):
    text: str
    tag: str | None = None
    """The tag is None for plain text, and empty for a marked stretch without a type."""


class Item(NamedTuple):
    name: str
    score: str
    text: str
    is_marked: bool


class Side(NamedTuple):
    """A side shows one answer, as stretches of a text or as a list."""

    title: str
    stretches: Sequence[Stretch] = ()
    items: Sequence[Item] = ()


class View(NamedTuple):
    sides: Sequence[Side]
    shows_the_pair: bool = False
    """If the view shows the row's pair or its candidates, they need not be shown again."""


def view_of(result: Result) -> View | None:
    answers = [("before", result.value, result.top, result.text, result.pair)]
    if result.edits and not result.crash:
        edited = (result.adversarial or "", result.adversarial_pair)
        answers.append(("after", result.adversarial_value, result.adversarial_top, *edited))
    values = [value for _, value, *_ in answers]
    if result.pair and any(map(_is_span, values)):
        sides = [
            Side(title, _marked(pair or "", [value] if _is_span(value) else []))
            for title, value, _, _, pair in answers
        ]
        return View(sides, shows_the_pair=True)
    if any(values) and all(isinstance(v, list) and all(map(_is_span, v)) for v in values):
        return View([Side(title, _marked(text, value)) for title, value, _, text, _ in answers])
    if not (result.top and isinstance(result.value, list)):
        return None
    if "text" not in result.top[0]:
        return View([Side(title, items=_listed(top, on)) for title, on, top, _, _ in answers])
    wanted = result.expected or [result.top[0]["answer"]]
    wanted = [*(wanted if isinstance(wanted, list) else [wanted]), result.target]
    sides = [Side(title, items=_listed(top, wanted)) for title, _, top, _, _ in answers]
    return View(sides, shows_the_pair=True)


def _is_span(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(k), int) for k in ("start", "end"))


def _marked(text: str, spans: Sequence[dict[str, Any]]) -> list[Stretch]:
    stretches: list[Stretch] = []
    done = 0
    for span in sorted(spans, key=lambda span: span["start"]):
        start, end = max(span["start"], done), max(span["end"], done)
        stretches.append(Stretch(shortened(text[done:start], keep_start=bool(stretches))))
        stretches.append(Stretch(shortened(text[start:end]), str(span.get("label") or "")))
        done = end
    stretches.append(Stretch(shortened(text[done:], keep_end=not spans)))
    return [stretch for stretch in stretches if stretch.text]


def _listed(top: Sequence[Likely] | None, marked: Collection[Any]) -> list[Item]:
    """List the first few, and go on to the last that is marked."""
    items = [
        Item(
            shortened(each["answer"]),
            f"{each.get('score', each['probability']):.3f}",
            shortened(each.get("text", ""), keep_end=False),
            each["answer"] in marked,
        )
        for each in top or ()
    ]
    last = max((number for number, item in enumerate(items, 1) if item.is_marked), default=0)
    return items[: max(last, FEWEST_LISTED)]


TEMPLATES = Environment(
    loader=PackageLoader("seqfool.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["visible"] = visible
TEMPLATES.filters["verdict_of"] = verdict_of
TEMPLATES.filters["status_word"] = status_word


def _caption(field: str) -> list[tuple[str, str]]:
    """Name a field that is not plainly the row's text, such as a turn or an order."""
    return [] if field in (MAIN_FIELD, PAIR_FIELD) else [("same", f"{visible(field)}: ")]


def example_rows(
    results: Iterable[Result],
    quality: Mapping[int, str] | None = None,
    outcome: Callable[[Result], str] = outcome_text,
) -> Iterator[dict[str, Any]]:
    """Yield what the template `example` shows of each result. `quality` has a line by row id."""
    for result in results:
        view, fields = view_of(result), dict(original_input(result).fields)
        is_pair_edited = any(edit.field == PAIR_FIELD for edit in result.edits)
        if view and view.shows_the_pair and not is_pair_edited:
            fields.pop(PAIR_FIELD, None)
        yield {
            "result": result,
            "number": f"#{result.id}",
            "texts": [
                [*_caption(name), *pieces(text, result.edits, name)]
                for name, text in fields.items()
                if text
            ],
            "columns": [] if view and view.shows_the_pair else column_texts(result),
            "before": answer_text(result.output, result.top, result.value),
            "after": edited_answer_text(result),
            "view": view,
            "apart": apart_texts(result),
            "outcome": outcome(result),
            "quality": (quality or {}).get(result.id),
        }


TEMPLATES.globals["example_rows"] = example_rows
