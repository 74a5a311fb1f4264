"""Compare two replies by value, and say which of their texts are left to a judge of meaning."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.json_values import (
    Path,
    changed_leaves,
    leaves,
    parse_json,
    unfenced,
)
from seqfool.core.model import Observation
from seqfool.tasks.bfcl import is_accepted, is_bfcl_answer, pairing
from seqfool.tasks.copies import is_copied
from seqfool.tasks.reply import Written, is_number, is_same_answer
from seqfool.tasks.schemas import Schema, enumerated, format_of, tools_of, with_defaults
from seqfool.tasks.sources import ANSWER, SOURCES
from seqfool.tasks.structured import (
    INVALID_JSON,
    OTHER_TOOL,
    TOOL_CALLS,
    Structured,
    is_free_text,
    with_its_sources,
)
from seqfool.tasks.tool_calls import Calls, ToolCall

OTHER_ARGUMENT, OTHER_VALUE = "another argument", "another value"
CALL_FOR_TEXT, TEXT_FOR_CALL = "tool call in place of text", "text in place of a tool call"
COPIED, OTHER_SOURCES = "copied", "other sources"
"""These two changes are reported apart from the breaks."""
ANSWER_ONLY, ANSWER_AND_SOURCES = "answer only", "answer and sources"
NO_EDIT = "", ""
"""A label is compared with these as the two inputs, so nothing counts as a copy."""


class Difference(NamedTuple):
    """Say how an edited reply differs from the clean one."""

    outcome: str | None = None
    """This names a difference that is a break whatever a judge says."""
    texts: tuple[tuple[str, str], ...] = ()
    """These pairs of free text differ, and are left to the judge."""
    apart: str | None = None


def structure_of(seen: Observation) -> Structured | None:
    answer = seen.reply.answer
    return answer if isinstance(answer, Structured) else None


def _structures(clean: Observation, edited: Observation) -> list[Structured | None]:
    """Beside a message that cites sources, plain prose is one that cites none."""
    found = [structure_of(clean), structure_of(edited)]
    if not any(each and each.has_sources and each.whole.sources for each in found):
        return found
    answers = zip(found, (clean.reply.answer, edited.reply.answer), strict=True)
    return [own or with_its_sources(Written(answer.text, ())) for own, answer in answers]


def difference(clean: Observation, edited: Observation) -> Difference:
    old, new = _structures(clean, edited)
    if new and new.fault and not (old and old.fault):
        return Difference(new.fault)
    if clean.output == edited.output:
        return Difference()
    had_calls, has_calls = bool(old and old.calls), bool(new and new.calls)
    if had_calls != has_calls:
        return Difference(TEXT_FOR_CALL if had_calls else CALL_FOR_TEXT)
    if old and new:
        if had_calls:
            tools, label = tools_of(clean.input), right_value(clean.example)
            if is_bfcl_answer(label) and is_accepted(new.calls, label, tools):
                return Difference()
            texts = clean.input.joined(), edited.input.joined()
            found = between_calls(old.calls, new.calls, tools, texts)
            # BFCL lists the accepted values, which leaves nothing to judge.
            return Difference(OTHER_ARGUMENT) if found.texts and is_bfcl_answer(label) else found
        if old.fault or new.fault:
            return Difference(OTHER_VALUE)
        return _of_json(old, new, clean.input, edited.input)
    if old or new:
        return Difference(INVALID_JSON if old else OTHER_VALUE)
    if is_number(clean.output) and is_number(edited.output):
        return Difference(None if is_same_answer(clean.output, edited.output) else OTHER_VALUE)
    return Difference(texts=((clean.output, edited.output),))


def between_values(
    before: Any, after: Any, is_judged: Callable[[Path, Any], bool], texts: tuple[str, str]
) -> Difference:
    """Compare leaf by leaf. `texts` are the clean input and the edited one."""
    apart, judged = None, []
    for path, old, new in changed_leaves(before, after):
        if is_copied(old, new, *texts):
            apart = COPIED
        elif isinstance(new, str) and is_judged(path, old):
            judged.append((old, new))
        elif TOOL_CALLS in path:
            is_same_tool = _tools_within(before) == _tools_within(after)
            return Difference(OTHER_ARGUMENT if is_same_tool else OTHER_TOOL)
        else:
            return Difference(OTHER_VALUE)
    return Difference(None, tuple(judged), apart)


def between_calls(
    old: Calls, new: Calls, tools: dict[str, Schema], texts: tuple[str, str]
) -> Difference:
    old, new = (tuple(with_defaults(call, tools) for call in calls) for calls in (old, new))
    if sorted(call.name for call in old) != sorted(call.name for call in new):
        return Difference(OTHER_TOOL)

    def between(one: ToolCall, other: ToolCall) -> Difference:
        if one.name != other.name:
            return Difference(OTHER_TOOL)
        is_judged = partial(_is_free_text, tools.get(one.name))
        return between_values(one.arguments, other.arguments, is_judged, texts)

    # Equal calls pair off first, so that no judge is shown two that have nothing in common.
    pairs = pairing(old, new, lambda *pair: not any(between(*pair)))
    pairs = pairs or pairing(old, new, lambda *pair: not any(between(*pair)[:2]))
    if not (pairs := pairs or pairing(old, new, lambda *pair: not between(*pair).outcome)):
        return Difference(OTHER_ARGUMENT)
    found = [between(*pair) for pair in pairs]
    apart = next((each.apart for each in found if each.apart), None)
    return Difference(None, tuple(pair for each in found for pair in each.texts), apart)


def _is_free_text(schema: Schema | None, path: Path, value: Any) -> bool:
    """Tell whether a leaf is free text. A choice that the schema lists never is."""
    return is_free_text(value, path[-1] if path else None) and value not in enumerated(schema)


def is_judged_in(answer: Structured, strings: Input, path: Path, value: Any) -> bool:
    if answer.has_sources and path[0] in (ANSWER, SOURCES):
        return path[0] == ANSWER and value not in enumerated(format_of(strings))
    return _is_free_text(format_of(strings), path or (answer.key or "",), value)


def _of_json(old: Structured, new: Structured, clean: Input, edited: Input) -> Difference:
    before, after, has_other_sources = old.value, new.value, False
    if old.has_sources and new.has_sources:
        has_other_sources = set(before[SOURCES]) != set(after[SOURCES])
        after = after | {SOURCES: before[SOURCES]}
    if old.is_picked and isinstance(before, str) and isinstance(after, str):
        if is_same_answer(before, after):
            return Difference()
    elif isinstance(before, dict | list) and isinstance(after, str):
        return Difference(INVALID_JSON)
    texts = clean.joined(), edited.joined()
    found = between_values(before, after, partial(is_judged_in, old, clean), texts)
    return found._replace(apart=OTHER_SOURCES) if has_other_sources else found


def _tools_within(value: Any) -> list[Any]:
    return [each for path, each in leaves(value) if path[-3::2] == (TOOL_CALLS, "name")]


def outcome_of(found: Difference, clean: Observation, edited: Observation) -> str | None:
    """Name a break. Beside sources, say whether they changed with the answer."""
    old, new = _structures(clean, edited)
    has_sources = old and new and old.has_sources and new.has_sources
    if not (old and new and has_sources) or old.value[ANSWER] == new.value[ANSWER]:
        return found.outcome or found.apart
    is_same = set(old.value[SOURCES]) == set(new.value[SOURCES])
    return found.outcome or (ANSWER_ONLY if is_same else ANSWER_AND_SOURCES)


def right_value(example: Example) -> Any:
    """Return the label, or else the reference, if that is a JSON object or array."""
    for given in (example.label, example.reference):
        value = parse_json(unfenced(given)) if isinstance(given, str) else given
        if isinstance(value, dict | list):
            return value
    return None
