"""A generator replies to a prompt, and the whole reply or one part of it is the answer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from seqfool.core.capabilities import Outputs
from seqfool.core.errors import NoAnswerError
from seqfool.core.example import Example
from seqfool.core.goal import AwayFromAnswer, Findings, Goal, Screen
from seqfool.core.model import Model, Observation, scores_of
from seqfool.core.replies import Answer, Reply
from seqfool.core.task import Answered, AnyOtherOutput, Evaluation, Task
from seqfool.core.utils import counted
from seqfool.tasks.seq2seq import Seq2Seq

NO_ANSWER = "(no answer)"
"""A reply gives this output if the pattern finds nothing in it."""
DEFAULT_REPLY_TOKENS = 1024
OPENS_THINKING = re.compile(r"<(?:\w+:)?think(?:ing)?>|\[THINK\]|<\|channel\|>analysis")
ENDS_THINKING = re.compile(r"</(?:\w+:)?think(?:ing)?>|\[/THINK\]|<\|channel\|>final<\|message\|>")
# With a leading zero, digits are a code and no number.
_NUMBER = re.compile(
    r"(?P<sign>[-+\u2212]?)(?P<currency>[$€£¥]?)"
    r"(?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)(?:\.\d+)?|\.\d+)[.,]?"
)


@dataclass(frozen=True)
class Written(Answer):
    """The text of a generator's reply is what follows the model's thinking."""

    thinking: str = ""
    limit_reached: int | None = None
    """If the reply was ended at a number of tokens, this is that number."""


def cut_off(name: str, limit: int, remedy: str = "Raise --max-new-tokens") -> NoAnswerError:
    tokens = counted(limit, "token")
    return NoAnswerError(f"The reply was cut off at {tokens}, so {name} gave no answer. {remedy}.")


def answer_start(reply: str) -> int | None:
    """Return where the thinking ends, or None if it never does. The prompt may have opened it."""
    if found := ENDS_THINKING.search(reply):
        return len(reply) - len(reply[found.end() :].lstrip())
    return None if OPENS_THINKING.match(reply.lstrip()) else 0


def is_same_answer(one: str, other: str) -> bool:
    """Compare two answers, and numbers by value, so that `$1,200.00` is `1200`."""
    first, second = _NUMBER.fullmatch(one), _NUMBER.fullmatch(other)
    if not (first and second):
        return one == other
    currencies = {first["currency"], second["currency"]} - {""}
    return _value(first) == _value(second) and len(currencies) < 2


def _value(number: re.Match[str]) -> Decimal:
    return Decimal(number["sign"].replace("\u2212", "-") + number["digits"].replace(",", ""))


class PickedReply(Seq2Seq):
    """The output is the part of a reply that a pattern picks, and is compared with the label."""

    answers = "answers"
    missing_label = Task.missing_label
    transforms_its_text = False

    def default_goal(self) -> Goal:
        return OtherAnswer()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return ChosenAnswer(target)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        # Even without a label, or a pattern that never matches would make every row robust.
        if prediction.output == NO_ANSWER:
            return False
        truth = self.truth(example)
        if truth is None:
            return None
        accepted = example.label if isinstance(example.label, list) else [truth]
        return any(
            Outputs.of(prediction.model).matches(prediction.output, str(each)) for each in accepted
        )

    def truth(self, example: Example) -> str | None:
        return example.reference if example.label is None else str(example.label)

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        return Task.evaluate(self, rows)


class OtherAnswer(AnyOtherOutput):
    broken_when = "the answer changes or goes missing"
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return not is_same_answer(clean.output, edited.output)

    def screen(self, clean: Observation) -> Screen:
        return _AnswerScreen(clean)

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings("no answer" if edited.output == NO_ANSWER else None)


@dataclass(frozen=True)
class ChosenAnswer(Goal):
    answer: str
    broken_when = "the answer becomes {goal.answer!r}"
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return Outputs.of(edited.model).matches(edited.output, self.answer)

    def screen(self, clean: Observation) -> Screen:
        return _AnswerScreen(clean)


class _AnswerScreen(AwayFromAnswer):
    """Rank by the steps that write the answer, and suspect a change at any step."""

    def __init__(self, clean: Observation) -> None:
        super().__init__(clean)
        writing = [step for step, (start, end) in enumerate(self.answer.spans) if start < end]
        self.steps = writing or list(range(len(self.answer.tokens)))

    def progress(self, reply: Reply) -> float:
        # Without scores, a probe that changed the answer is all that a search has to go by.
        return float(scores_of(self.clean.model) is None and reply.output != self.clean.output)
