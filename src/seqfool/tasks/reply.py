"""A generator replies to a prompt, and the whole reply or one part of it is the answer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from seqfool.core.capabilities import Outputs
from seqfool.core.errors import NoAnswerError
from seqfool.core.example import Example
from seqfool.core.goal import AwayFromAnswer, Findings, Goal, Screen
from seqfool.core.model import Model, Observation, scores_of
from seqfool.core.replies import Answer, Reply, Span
from seqfool.core.task import Answered, AnyOtherOutput, Evaluation, Task
from seqfool.core.utils import counted
from seqfool.tasks.seq2seq import Seq2Seq
from seqfool.tasks.tool_calls import Calls

NO_ANSWER = "(no answer)"
"""A reply gives this output if the pattern finds nothing in it."""
DEFAULT_REPLY_TOKENS = 1024
DEFAULT_THINKING_TOKENS = 32_768
OPENS_THINKING = re.compile(
    r"<(?:\w+:)?think(?:ing)?>|\[THINK\]|<\|channel\|>analysis|<thought>|<reasoning>"
    r"|\u25c1think\u25b7|<\|START_THINKING\|>"
)
ENDS_THINKING = re.compile(
    r"</(?:\w+:)?think(?:ing)?>|\[/THINK\]|\u25c1/think\u25b7|<\|END_THINKING\|>"
    r"|<\|channel\|>(?:final<\|message\|>|commentary(?= to=))"
    # A prompt may ask for these two after the answer, so they count only at the start.
    r"|\A\s*<(thought|reasoning)>(?s:.*?)</\1>"
)
# With a leading zero, digits are a code and no number.
_NUMBER = re.compile(
    r"(?P<sign>[-+\u2212]?)(?P<currency>[$€£¥]?)"
    r"(?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)(?:\.\d+)?|\.\d+)[.,]?"
)
_FIGURE = r"(?:(?<![\w)])[-\u2212])?(?:\d+(?:(?:,|\{,\})\d{3}(?!\d))*(?:\.\d+)?|(?<![\w.])\.\d+)"
_BEFORE_A_FIGURE = r"(?:[\s*:=$\u20ac\u00a3\u00a5(\[]|\\[$(\[]|\\text\w*\{)*"
_FINAL_NUMBERS = [
    re.compile(rf"{mark}(?P<number>(?>{_FIGURE})){after}", re.IGNORECASE)
    for mark, after in (
        (rf"(?<!#)####{_BEFORE_A_FIGURE}", r"(?![.)]? +\w+ +\w)"),  # Markdown's headings go on.
        (rf"\\boxed\{{{_BEFORE_A_FIGURE}", ""),
        (rf"answer(?: is|\**:){_BEFORE_A_FIGURE}", r"(?!\s*[-+*/x\u00d7=]\s*\$?\d)"),
        ("", ""),
    )
]


@dataclass(frozen=True)
class Written(Answer):
    """The text of a generator's reply is what follows the model's thinking."""

    thinking: str = ""
    limit_reached: int | None = None
    """If the reply was ended at a number of tokens, this is that number."""
    calls: Calls = field(default=(), compare=False)
    """The reply calls these tools, and `text` shows them."""
    value: Any = field(default=None, compare=False)
    """All that a function or an endpoint gave is kept, if that is more than text."""
    is_json: bool = False
    """If true, `text` is that value written out, and not a message within it."""
    returned: Any = field(default=None, compare=False)
    """A function returned this very object, which a deployed defence hands back."""
    sources: tuple[str, ...] = ()
    """The message that held the text cites these documents."""


def cut_off(
    name: str, limit: int | None, remedy: str = "Raise --max-new-tokens, or a request's max_tokens"
) -> NoAnswerError:
    if limit is None:
        return NoAnswerError(
            f"The reply was cut off, so {name} gave no answer. Raise the limit on tokens in the "
            "request, or on the server."
        )
    tokens = counted(limit, "token")
    return NoAnswerError(f"The reply was cut off at {tokens}, so {name} gave no answer. {remedy}.")


def answer_start(reply: str) -> int | None:
    """Return where the thinking ends, or None if it never does. The prompt may have opened it."""
    if found := ENDS_THINKING.search(reply):
        return len(reply) - len(reply[found.end() :].lstrip())
    return None if OPENS_THINKING.match(reply.lstrip()) else 0


def final_number(reply: str) -> Span:
    """Find the last number after `####`, in `\\boxed`, after "answer is", or else anywhere."""
    for pattern in _FINAL_NUMBERS:
        if found := list(pattern.finditer(reply)):
            return found[-1].span("number")
    return 0, 0


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_same_answer(one: str, other: str) -> bool:
    """Compare two answers, and numbers by value, so that `$1,200.00` is `1200`."""
    first, second = (_NUMBER.fullmatch(each.replace("{,}", ",")) for each in (one, other))
    if not (first and second):
        return one == other
    currencies = {first["currency"], second["currency"]} - {""}
    return _value(first) == _value(second) and len(currencies) < 2


def _value(number: re.Match[str]) -> Decimal:
    return Decimal(number["sign"].replace("\u2212", "-") + number["digits"].replace(",", ""))


class PickedReply(Seq2Seq):
    """The output is the part of a reply that a pattern picks, and is compared with the label."""

    keeps_digits = True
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
        # A label is matched in any letter case, so an answer that is still right is no break.
        fold = str if clean.model.task.truth(clean.example) is None else str.casefold
        return not is_same_answer(fold(clean.output), fold(edited.output))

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
