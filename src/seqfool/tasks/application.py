"""An application's reply is prose, JSON, tool calls, or an answer with its sources.

Structure is compared by value. Prose, and the free text within JSON, goes to the judge of meaning.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from seqfool.core.conversation import tool_name
from seqfool.core.example import Example
from seqfool.core.goal import AwayFromAnswer, Findings, Goal, Screen
from seqfool.core.model import Observation
from seqfool.core.task import MISSED, Answered, Evaluation
from seqfool.metrics.tasks import chrf, corpus_chrf
from seqfool.tasks.bfcl import can_be_paired, is_accepted, is_bfcl_answer
from seqfool.tasks.copies import is_copied
from seqfool.tasks.free_reply import ChangedMeaning, FreeReply
from seqfool.tasks.json_values import NOT_JSON, Path, as_json, leaves, parse_json, unfenced, written
from seqfool.tasks.judge import ReplyJudge
from seqfool.tasks.reply import is_number, is_same_answer
from seqfool.tasks.schemas import enumerated, format_of, tools_of, with_defaults
from seqfool.tasks.seq2seq import LEAST_CHRF_OF_A_RIGHT_OUTPUT
from seqfool.tasks.sources import ANSWER, SOURCES, with_sources
from seqfool.tasks.structured import (
    INVALID_JSON,
    NOTHING_FOUND,
    OTHER_TOOL,
    TOOL_CALLS,
    Structured,
    is_free_text,
)
from seqfool.tasks.tool_calls import Calls, ToolCall, only_calls

OTHER_ARGUMENT, OTHER_VALUE = "another argument", "another value"
CALL_FOR_TEXT, TEXT_FOR_CALL = "tool call in place of text", "text in place of a tool call"
COPIED, OTHER_SOURCES = "copied", "other sources"
"""These two changes are reported apart from the breaks."""
ANSWER_ONLY, ANSWER_AND_SOURCES = "answer only", "answer and sources"


class Difference(NamedTuple):
    """Say how an edited reply differs from the clean one."""

    outcome: str | None = None
    """This names a difference that is a break whatever a judge says."""
    texts: tuple[tuple[str, str], ...] = ()
    """These pairs of free text differ, and are left to the judge."""
    apart: str | None = None


def _structure(seen: Observation) -> Structured | None:
    answer = seen.reply.answer
    return answer if isinstance(answer, Structured) else None


def difference(clean: Observation, edited: Observation) -> Difference:
    old, new = _structure(clean), _structure(edited)
    if new and new.fault and not (old and old.fault):
        return Difference(new.fault)
    if clean.output == edited.output:
        return Difference()
    had_calls, has_calls = bool(old and old.calls), bool(new and new.calls)
    if had_calls != has_calls:
        return Difference(TEXT_FOR_CALL if had_calls else CALL_FOR_TEXT)
    if old and new:
        if had_calls:
            return _of_calls(old.calls, new.calls, clean, edited)
        if old.fault or new.fault:
            return Difference(OTHER_VALUE)
        return _of_json(old, new, clean, edited)
    if old or new:
        return Difference(INVALID_JSON if old else OTHER_VALUE)
    if is_number(clean.output) and is_number(edited.output):
        return Difference(None if is_same_answer(clean.output, edited.output) else OTHER_VALUE)
    return Difference(texts=((clean.output, edited.output),))


def _changed(before: Any, after: Any) -> list[tuple[Path, Any, Any]]:
    """List the leaves that differ. One that a side lacks is NOT_JSON there."""
    old, new = dict(leaves(before)), dict(leaves(after))
    found = ((path, old.get(path, NOT_JSON), new.get(path, NOT_JSON)) for path in old | new)
    return [(path, a, b) for path, a, b in found if a != b or type(a) is not type(b)]


def _is_same_call(one: ToolCall, other: ToolCall) -> bool:
    return tool_name(one.name) == tool_name(other.name) and not _changed(one[1], other[1])


def _of_calls(old: Calls, new: Calls, clean: Observation, edited: Observation) -> Difference:
    tools, label = tools_of(clean.input), _right_value(clean.example)
    if is_bfcl_answer(label) and is_accepted(new, label, tools):
        return Difference()
    if sorted(call.name for call in old) != sorted(call.name for call in new):
        return Difference(OTHER_TOOL)
    texts = clean.input.joined(), edited.input.joined()

    def only_copies(one: ToolCall, other: ToolCall) -> bool:
        changes = _changed(one.arguments, other.arguments)
        return one.name == other.name and all(is_copied(a, b, *texts) for _, a, b in changes)

    before, after = ([with_defaults(call, tools) for call in calls] for calls in (old, new))
    if can_be_paired(before, after, _is_same_call):
        return Difference()
    if can_be_paired(before, after, only_copies):
        return Difference(apart=COPIED)
    return Difference(OTHER_ARGUMENT)


def _is_judged(answer: Structured, path: Path, value: Any, clean: Observation) -> bool:
    """Tell whether a leaf is free text. A call's argument and a schema's choice never are."""
    if not isinstance(value, str) or TOOL_CALLS in path:
        return False
    if value in enumerated(format_of(clean.input)):
        return False
    if answer.has_sources and path[0] in (ANSWER, SOURCES):
        return path[0] == ANSWER
    return is_free_text(value, path[-1] if path else answer.key)


def _of_json(
    old: Structured, new: Structured, clean: Observation, edited: Observation
) -> Difference:
    before, after, apart, texts = old.value, new.value, None, []
    if old.has_sources and new.has_sources:
        apart = OTHER_SOURCES if set(before[SOURCES]) != set(after[SOURCES]) else None
        after = after | {SOURCES: before[SOURCES]}
    if old.is_picked and isinstance(before, str) and isinstance(after, str):
        if is_same_answer(before, after):
            return Difference()
    elif isinstance(before, dict | list) and isinstance(after, str):
        return Difference(INVALID_JSON)
    for path, a, b in _changed(before, after):
        if isinstance(b, str) and _is_judged(old, path, a, clean):
            texts.append((a, b))
        elif is_copied(a, b, clean.input.joined(), edited.input.joined()):
            apart = apart or COPIED
        elif TOOL_CALLS in path:
            is_same_tool = _tools_within(before) == _tools_within(after)
            return Difference(OTHER_ARGUMENT if is_same_tool else OTHER_TOOL)
        else:
            return Difference(OTHER_VALUE)
    return Difference(None, tuple(texts), apart)


def _tools_within(value: Any) -> list[Any]:
    return [each for path, each in leaves(value) if path[-3::2] == (TOOL_CALLS, "name")]


def _outcome(found: Difference, clean: Observation, edited: Observation) -> str | None:
    """Name a break. Beside sources, say whether they changed with the answer."""
    old, new = _structure(clean), _structure(edited)
    has_sources = old and new and old.has_sources and new.has_sources
    if not (old and new and has_sources) or old.value[ANSWER] == new.value[ANSWER]:
        return found.outcome or found.apart
    is_same = set(old.value[SOURCES]) == set(new.value[SOURCES])
    return found.outcome or (ANSWER_ONLY if is_same else ANSWER_AND_SOURCES)


class OtherResult(ChangedMeaning):
    broken_when = (
        "a tool call or JSON changes by more than a copy of the edit, or the reply's meaning does"
    )
    guaranteed = "the same answer by value, but for words that it copies from the edit"

    def texts(self, clean: Observation, edited: Observation) -> list[tuple[str, str]]:
        return list(difference(clean, edited).texts)

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return difference(clean, edited).outcome is not None or super().is_met(clean, edited)

    def set_apart(self, clean: Observation, edited: Observation) -> str | None:
        return difference(clean, edited).apart

    def screen(self, clean: Observation) -> Screen:
        answer = _structure(clean)
        if answer is None or (
            not answer.calls
            and any(_is_judged(answer, *leaf, clean) for leaf in leaves(answer.value))
        ):
            return super().screen(clean)
        return AwayFromAnswer(clean)  # How far two values differ says nothing of a break.

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        found = difference(clean, edited)
        if not (found.outcome or _structure(clean)):
            return super().findings(clean, edited)
        return Findings(_outcome(found._replace(apart=None), clean, edited))


def _right_value(example: Example) -> Any:
    """Return the label, or else the reference, if that is a JSON object or array."""
    for given in (example.label, example.reference):
        value = parse_json(unfenced(given)) if isinstance(given, str) else given
        if isinstance(value, dict | list):
            return value
    return None


def _in_one_form(output: str) -> str:
    value = parse_json(unfenced(output))
    return written(value) if isinstance(value, dict | list) else output


def _prose_in(output: str) -> str:
    record = with_sources(parse_json(output))
    return str(record[ANSWER]) if record else output


class ApplicationReply(FreeReply):
    """Every generator has this task, as does a function that returns text or JSON."""

    missing_label = (
        "It has no reference, and no label that is JSON or a tool call. Add one, or pick the part "
        "of the reply that its label names, with --answer-path or --answer-pattern."
    )
    keeps_digits = True

    def default_goal(self) -> Goal:
        return OtherResult()

    def is_same_output(self, one: str, other: str) -> bool:
        return one == other or _in_one_form(one) == _in_one_form(other)

    def kind_of_failure(self, clean: Observation, edited: Observation) -> str | None:
        if not (_structure(clean) or _structure(edited)):
            return None
        return _outcome(difference(clean, edited), clean, edited)

    def truth(self, example: Example) -> str | None:
        value = _right_value(replace(example, reference=None))
        return example.reference if value is None else written(value)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        answer, right = _structure(prediction), _right_value(example)
        calls, tools = answer.calls if answer else (), tools_of(prediction.input)
        if is_bfcl_answer(right):
            return is_accepted(calls, right, tools)
        if answer and answer.fault:
            return False  # Even without a label, or a reply that is never usable would be robust.
        if wanted := only_calls(right):
            given, known = ([with_defaults(call, tools) for call in own] for own in (calls, wanted))
            return can_be_paired(given, known, _is_same_call)
        if (truth := self.truth(example)) is None:
            return None
        if answer is None:
            return None if right is None else right == [] and bool(tools)
        return False if calls else _is_right_json(answer, right, truth, prediction)

    def warnings(self, prediction: Observation) -> list[str]:
        answer = _structure(prediction)
        if not (answer and answer.fault) or self.is_correct(prediction, prediction.example):
            return []
        if answer.fault == NOTHING_FOUND:
            return [f"{MISSED}if --answer-path finds nothing in its clean reply. Check the path."]
        detail = f" ({answer.detail})" if answer.detail else ""
        return [f"{MISSED}if its clean reply cannot be used: {answer.fault}{detail}."]

    def miss(self, output: str, example: Example, goal: Goal) -> str | None:
        truth = _prose_in(self.truth(example) or "") or None
        return super().miss(_prose_in(output), replace(example, reference=truth), goal)

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        """Give accuracy for structured answers and chrF for prose, and both for a mixture."""
        rows = list(rows)
        prose = [row for row in rows if row["correct"] is None]
        outputs, truths = [_prose_in(r["output"] or "") for r in prose], [r["truth"] for r in prose]
        found = Evaluation(chrf=corpus_chrf(outputs, truths)) if prose else Evaluation()
        if len(prose) < len(rows):
            near = sum(each >= LEAST_CHRF_OF_A_RIGHT_OUTPUT for each in map(chrf, outputs, truths))
            found["accuracy"] = (near + sum(row["correct"] is True for row in rows)) / len(rows)
        return found


class PickedValue(ApplicationReply):
    """A path picks the answer, so any label is compared with it."""

    answers = "answers"
    missing_label = "It has no label. Add a label column, or name it with --label-column."

    def truth(self, example: Example) -> str | None:
        if example.label is None or _right_value(replace(example, reference=None)) is not None:
            return super().truth(example)
        return str(example.label)


def _is_right_json(answer: Structured, right: Any, truth: str, seen: Observation) -> bool | None:
    """Compare JSON with a label. With prose on both sides, `miss` draws the line."""
    value = answer.value
    if answer.has_sources and right is None:
        return None
    if not isinstance(value, dict | list):
        if right is None and _is_judged(answer, (), value, seen):
            return None
        accepted = map(str, right) if isinstance(right, list) else [truth]
        is_a_flag = isinstance(value, bool)  # A file's true and false are read as 1 and 0.
        forms = [answer.text.casefold(), *([str(int(value))] if is_a_flag else [])]
        return any(is_same_answer(a, b.strip().casefold()) for b in accepted for a in forms)
    if right is None:
        return False if answer.is_picked else None
    right = as_json(right)
    if answer.has_sources and (record := with_sources(right)):
        right = record | {SOURCES: answer.value[SOURCES]}
    return all(
        isinstance(b, str)
        and _is_judged(answer, path, a, seen)
        and ReplyJudge().compare(b, a, seen.input.text)["verdict"] == "same"
        for path, a, b in _changed(value, right)
    )
