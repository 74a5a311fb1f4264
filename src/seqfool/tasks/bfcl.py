"""Check tool calls against the accepted answers of the Berkeley Function Calling Leaderboard.

An answer is a list of calls, each `{name: {parameter: [accepted value, ...]}}`. The rules are those
of its published checker for Python, except that 5.0 counts as the integer 5.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from seqfool.core.conversation import tool_name
from seqfool.tasks.schemas import Schema
from seqfool.tasks.tool_calls import Calls, ToolCall

OPTIONAL = ""
"""With this among its accepted values, a parameter may be left out."""


def pairing(
    ones: Sequence[Any], others: Sequence[Any], fits: Callable[[Any, Any], bool]
) -> list[tuple[Any, Any]] | None:
    """Pair each of `ones` with its own one of `others` that it fits, if that leaves none over."""
    if len(ones) != len(others):
        return None
    table = [[fits(one, other) for other in others] for one in ones]
    order: Sequence[int] = range(len(ones))
    if len(ones) > 1:
        from scipy.optimize import linear_sum_assignment

        order = linear_sum_assignment(table, maximize=True)[1].tolist()
    if not all(row[at] for row, at in zip(table, order, strict=True)):
        return None
    return [(one, others[at]) for one, at in zip(ones, order, strict=True)]


def _lists_values(wanted: Any) -> bool:
    return isinstance(wanted, dict) and all(isinstance(each, list) for each in wanted.values())


def is_bfcl_answer(label: Any) -> bool:
    if not (label and isinstance(label, list)):
        return False
    return all(
        isinstance(call, dict) and len(call) == 1 and _lists_values(*call.values())
        for call in label
    )


def is_accepted(calls: Calls, answer: list[dict[str, Any]], tools: dict[str, Schema]) -> bool:
    """Tell whether the calls are the answer's, in any order."""

    def fits(call: ToolCall, wanted: dict[str, Any]) -> bool:
        ((name, accepted),) = wanted.items()
        if tool_name(call.name) != tool_name(name) or not _has_fields(call.arguments, accepted):
            return False
        schema = tools.get(tool_name(name), {})
        known = schema.get("properties", accepted)
        return set(schema.get("required", ())) <= set(call.arguments) <= set(known)

    return pairing(calls, answer, fits) is not None


def _has_fields(given: Any, accepted: dict[str, list[Any]]) -> bool:
    if not (isinstance(given, dict) and given.keys() <= accepted.keys()):
        return False
    return all(
        any(_is_value(given[name], each) for each in values)
        if name in given
        else OPTIONAL in values
        for name, values in accepted.items()
    )


def _is_value(given: Any, wanted: Any) -> bool:
    if isinstance(given, list):
        items = [] if wanted == OPTIONAL else wanted
        is_as_long = isinstance(items, list) and len(items) == len(given)
        return is_as_long and all(map(_is_value, given, items))
    if isinstance(given, str) and isinstance(wanted, str):
        return _standardised(given) == _standardised(wanted)
    if _lists_values(wanted) and _has_fields(given, wanted):
        return True
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def _standardised(text: str) -> str:
    """Ignore case, spaces, the marks `,./-_*^`, and which of the two quotes is used."""
    return re.sub(r"[- ,./_*^]+", "", text.lower().replace("'", '"'))
