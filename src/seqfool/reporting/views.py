"""A structured answer before and after the edits: entities, an answer in its passage, a ranking.

The shape of a record's `value` chooses the view, so a task of the user's own gets one too.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from seqfool.core.result import Likely, Result
from seqfool.reporting.marks import shortened

FEWEST_LISTED = 5


class Stretch(NamedTuple):
    text: str
    tag: str | None = None
    """None for plain text. A marked stretch without a type has an empty one."""


class Item(NamedTuple):
    name: str
    figure: str
    text: str
    is_marked: bool


class Side(NamedTuple):
    """What one answer looks like. It has stretches of a text, or a list."""

    title: str
    stretches: Sequence[Stretch] = ()
    items: Sequence[Item] = ()


class View(NamedTuple):
    sides: Sequence[Side]
    shows_the_pair: bool = False
    """Whether it makes the row's pair, or its candidates, needless to show again."""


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
    """The first few, and on to the last that is marked."""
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
