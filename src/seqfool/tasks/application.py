"""An application's reply is prose, JSON, tool calls, or an answer with its sources.

Structure is compared by value. Prose, and the free text within JSON, goes to the judge of meaning.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from seqfool.core.conversation import tool_name
from seqfool.core.example import Example
from seqfool.core.goal import AwayFromAnswer, Findings, Goal, Screen
from seqfool.core.json_values import (
    as_json,
    leaves,
    parse_json,
    unfenced,
    written,
)
from seqfool.core.model import Observation
from seqfool.core.task import MISSED, UNREAD_LABEL, Answered, Evaluation, Task
from seqfool.metrics.tasks import chrf, corpus_chrf
from seqfool.tasks.bfcl import is_accepted, is_bfcl_answer
from seqfool.tasks.differences import (
    NO_EDIT,
    Difference,
    between_calls,
    between_values,
    difference,
    is_judged_in,
    outcome_of,
    right_value,
    structure_of,
)
from seqfool.tasks.free_reply import ChangedMeaning, FreeReply
from seqfool.tasks.judge import judge_of, naming_the_judge
from seqfool.tasks.reply import is_same_answer
from seqfool.tasks.schemas import tools_of
from seqfool.tasks.seq2seq import LEAST_CHRF_OF_A_RIGHT_OUTPUT
from seqfool.tasks.sources import ANSWER, SOURCES, with_sources
from seqfool.tasks.structured import (
    NOTHING_FOUND,
    Structured,
)
from seqfool.tasks.tool_calls import only_calls


class OtherResult(ChangedMeaning):
    broken_when = (
        "a tool call or JSON changes by more than a copy of the edit, or the reply's meaning does"
    )
    guaranteed = "the same answer by value, but for words that it copies from the edit,"

    def texts(self, clean: Observation, edited: Observation) -> list[tuple[str, str]]:
        return list(difference(clean, edited).texts)

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return difference(clean, edited).outcome is not None or super().is_met(clean, edited)

    def set_apart(self, clean: Observation, edited: Observation) -> str | None:
        return difference(clean, edited).apart

    def screen(self, clean: Observation) -> Screen:
        answer = structure_of(clean)
        if answer is None or (
            not answer.calls
            and any(is_judged_in(answer, clean.input, *leaf) for leaf in leaves(answer.value))
        ):
            return super().screen(clean)
        return AwayFromAnswer(clean)  # How far two values differ says nothing of a break.

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        found = difference(clean, edited)
        if not (found.outcome or structure_of(clean)):
            return super().findings(clean, edited)
        return Findings(outcome_of(found._replace(apart=None), clean, edited))


def _in_one_form(output: str) -> str:
    value = parse_json(unfenced(output))
    return written(value) if isinstance(value, dict | list) else output


def _is_blank(answer: Structured) -> bool:
    """Tell whether a record has a place for the answer, and nothing there or beside it."""
    record = answer.value if isinstance(answer.value, dict) else {}
    is_all = answer.has_sources or record.keys() == {ANSWER}
    return is_all and (record[ANSWER] is None or not str(record[ANSWER]).strip())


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
        if not (structure_of(clean) or structure_of(edited)):
            return None
        return outcome_of(difference(clean, edited), clean, edited)

    def truth(self, example: Example) -> str | None:
        value = right_value(replace(example, reference=None))
        return example.reference if value is None else written(value)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        found = self._against_the_label(prediction, example)
        if not isinstance(found, Difference):
            return found
        judge, question = judge_of(prediction), prediction.input.text
        verdicts = (judge.compare(*pair, question)["verdict"] for pair in found.texts)
        return found.outcome is None and all(each == "same" for each in verdicts)

    def _against_the_label(
        self, prediction: Observation, example: Example
    ) -> bool | Difference | None:
        """Return the verdict or, where free text may be left to the judge, the difference."""
        answer, right = structure_of(prediction), right_value(example)
        calls, tools = answer.calls if answer else (), tools_of(prediction.input)
        if is_bfcl_answer(right):
            return is_accepted(calls, right, tools)
        if answer and (answer.fault or (right is None and _is_blank(answer))):
            return False  # Even without a label, or a reply that is never usable would be robust.
        if wanted := only_calls(right):
            return between_calls(wanted, calls, tools, NO_EDIT)
        if isinstance(example.label, str) and (named := tool_name(example.label)) in tools:
            return {tool_name(call.name) for call in calls} == {named}
        if (truth := self.truth(example)) is None:
            return None
        if answer is None:
            return None if right is None else right == [] and bool(tools)
        return False if calls else _against_json(answer, right, truth, prediction)

    def warnings(self, prediction: Observation) -> list[str]:
        answer, row = structure_of(prediction), prediction.example
        found = self._against_the_label(prediction, row)
        if isinstance(found, Difference) and found.texts:
            return [naming_the_judge(prediction)]
        is_unread = row.label is not None and self.truth(row) is None
        if is_unread and found is None:
            return [UNREAD_LABEL]
        if answer and right_value(row) is None and _is_blank(answer):
            return [f"{MISSED}if the answer in its clean reply is empty."]
        if not (answer and answer.fault) or found:
            return super().warnings(prediction)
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
    missing_label = Task.missing_label

    def truth(self, example: Example) -> str | None:
        if example.label is None or right_value(replace(example, reference=None)) is not None:
            return super().truth(example)
        return str(example.label)


def _against_json(
    answer: Structured, right: Any, truth: str, seen: Observation
) -> bool | Difference | None:
    """Compare JSON with a label. With prose on both sides, `miss` draws the line."""
    value = answer.value
    if answer.has_sources and right is None:
        return None
    if not isinstance(value, dict | list):
        if right is None and is_judged_in(answer, seen.input, (), value):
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
    is_judged = partial(is_judged_in, answer, seen.input)
    return between_values(right, value, is_judged, NO_EDIT)
