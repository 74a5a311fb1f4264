"""Extractive question answering finds the answer to the text in a passage, which is the pair."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypedDict

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.inputs import PAIR_FIELD, Input
from seqfool.core.model import Model, Observation, gradients_of
from seqfool.core.replies import Answer, Reply, Span
from seqfool.core.result import Description, Result
from seqfool.core.task import Answered, Evaluation, Task
from seqfool.core.words import occurrences
from seqfool.metrics.tasks import answer_tokens, exact_match, overlaps, token_f1
from seqfool.tasks.spans import HOLDS, SpanScreen, aligned

NO_ANSWER = "(no answer)"
LEAST_F1 = 0.5


class Quote(TypedDict):
    """An answer has no offsets if the passage does not hold it."""

    start: NotRequired[int]
    end: NotRequired[int]
    text: str


def quote_at(passage: str, span: Span) -> Quote:
    return Quote(start=span[0], end=span[1], text=passage[span[0] : span[1]])


def _spans_in(quotes: Sequence[Quote]) -> list[Span]:
    return [(each["start"], each["end"]) for each in quotes if "start" in each]


def _text_of(value: Any) -> str:
    """Return the words of a `value`, or "" for no answer."""
    return str(value["text"]) if isinstance(value, dict) else ""


def places_of(answer: str, passage: str) -> list[Span]:
    """Return where the passage has the answer. Whole words in the same case are preferred."""
    whole = occurrences(answer, passage)
    same_case = [(start, end) for start, end in whole if passage[start:end] == answer]
    return same_case or whole or [each.span() for each in re.finditer(re.escape(answer), passage)]


def right_answers(example: Example) -> list[Quote] | None:
    """Return every answer that the row accepts at every place, or None if it has no label."""
    if example.label is None:
        return None
    passage, quotes = example.pair or "", []
    given: list[Any] = example.label if isinstance(example.label, list) else [example.label]
    for each in given:
        span = (each["start"], each["end"]) if isinstance(each, dict) else (0, 0)
        there = passage[span[0] : span[1]] if 0 <= span[0] < span[1] <= len(passage) else None
        text = each.get("text", there) if isinstance(each, dict) else str(each)
        if text is None:
            raise InputError(f"The answer {each} lies outside the passage. Give its text.")
        if text.strip():
            spans = [span] if text == there else places_of(text, passage)
            quotes += [quote_at(passage, span) for span in spans] or [Quote(text=text)]
    return [each for number, each in enumerate(quotes) if each not in quotes[:number]]


def _texts_of(quotes: Sequence[Quote]) -> tuple[str, ...]:
    return tuple(each["text"] for each in quotes) or ("",)


@dataclass(frozen=True)
class AnswerInPassage(Answer):
    """Hold the answers that count, and their `spans` in the passage `source`."""

    source: str = ""
    accepted: tuple[str, ...] = ("",)
    is_exact: bool = False
    """An exact answer needs more than an overlap."""
    is_target: bool = False
    """A target holds for as long as the model does not give it."""

    @classmethod
    def of(cls, passage: str, quotes: Sequence[Quote]) -> "AnswerInPassage":
        texts = _texts_of(quotes)
        return cls(texts[0] or NO_ANSWER, HOLDS, tuple(_spans_in(quotes)), passage, texts)

    def accepts(self, text: str) -> bool:
        if self.is_exact:
            return exact_match(text, self.accepted)
        return overlaps(text, self.accepted, LEAST_F1)


class QuestionAnswering(Task):
    name = "qa"
    output_type = "an answer from the passage"
    function_returns = ("spans", "text")
    metrics = ("exact_match", "f1")
    answer_form = "a dict with the answer's text, and its start and end in the passage"

    def is_answer(self, value: object) -> bool:
        return isinstance(value, dict) and "text" in value

    def show(self, value: Any) -> str:
        return _text_of(value) or NO_ANSWER

    def default_goal(self) -> Goal:
        return WrongAnswer()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return ChosenAnswer("" if target == NO_ANSWER else target.strip())

    def expected(self, model: Model, example: Example) -> list[Quote] | None:
        """Return all of the row's answers. An unanswerable question has an empty list."""
        return right_answers(example)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        right = right_answers(example)
        if right is None:
            return None
        return overlaps(_text_of(prediction.value), _texts_of(right), LEAST_F1)

    def right_answer(self, success: Result, run: Description) -> dict[str, Any] | None:
        texts = _texts_of(success.expected) if success.expected else (_text_of(success.value),)
        if not success.crash and overlaps(_text_of(success.adversarial_value), texts, LEAST_F1):
            return None
        passage, quotes = success.adversarial_pair or "", []
        for text in dict.fromkeys(filter(None, texts)):
            start, end = next(iter(places_of(text, passage)), (0, 0))
            quotes.append(Quote(start=start, end=end, text=text))
        return {"label": quotes}

    def protected(self, clean: Observation) -> Mapping[str, Sequence[Span]]:
        right = _spans_in(right_answers(clean.example) or [])
        return {PAIR_FIELD: [*right, *_spans_in(_given(clean)), *clean.reply.answer.spans]}

    def in_raw_text(self, reply: Reply, raw: Input, cleaned: Input) -> Reply:
        passage, read = raw.field(PAIR_FIELD), cleaned.field(PAIR_FIELD)
        spans = reply.answer.spans or _spans_in([reply.value] if reply.value else [])
        if not spans or passage == read:
            return reply
        quotes = [quote_at(passage, aligned(read, passage).moved(span)) for span in spans]
        if not quotes[0]["text"]:  # The defence wrote the whole answer.
            quotes = [Quote(text=reply.output)]
        return replace(reply, answer=AnswerInPassage.of(passage, quotes), value=quotes[0])

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        # A crash scores nothing, even where the right answer is to give none.
        pairs = [
            (_text_of(row["value"]), _texts_of(row["expected"]))
            for row in rows
            if row["output"] is not None
        ]
        return super().evaluate(rows) | Evaluation(
            exact_match=sum(exact_match(*pair) for pair in pairs) / len(rows),
            f1=sum(token_f1(*pair) for pair in pairs) / len(rows),
        )


def _given(clean: Observation) -> list[Any]:
    return [clean.value] if isinstance(clean.value, dict) else []


class _AnswerGoal(Goal):
    def reference(self, clean: Observation) -> AnswerInPassage:
        """Return the row's answers or, without a label, the clean one."""
        right = right_answers(clean.example)
        return AnswerInPassage.of(clean.pair or "", _given(clean) if right is None else right)

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        f1 = token_f1(_text_of(edited.value), self.reference(clean).accepted)
        return Findings(measures={"token_f1": f1})


class WrongAnswer(_AnswerGoal):
    broken_when = (
        f"the answer no longer overlaps the right one (token F1 under {LEAST_F1}), or has "
        "another number"
    )
    guaranteed = f"an answer with a token F1 of at least {LEAST_F1} against its own"

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return not self.reference(clean).accepts(_text_of(edited.value))

    def screen(self, clean: Observation) -> Screen:
        return SpanScreen(clean, self.reference(clean))

    def implies(self, other: Goal, clean: Observation) -> bool:
        # An answer may overlap the clean one, and yet not the label that the clean one overlaps.
        return type(other) is type(self) and _text_of(clean.value) in self.reference(clean).accepted


class OtherAnswer(WrongAnswer):
    broken_when = "the answer changes by more than case, punctuation and articles"
    guaranteed = "the same answer, apart from case, punctuation and articles,"

    def reference(self, clean: Observation) -> AnswerInPassage:
        return replace(AnswerInPassage.of(clean.pair or "", _given(clean)), is_exact=True)


@dataclass(frozen=True)
class ChosenAnswer(_AnswerGoal):
    target: str
    """An empty target asks for no answer."""

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return overlaps(_text_of(edited.value), [self.target], LEAST_F1)

    def describe(self) -> str:
        if not self.target:
            return "the model gives no answer"
        return f"the answer overlaps {self.target!r} (token F1 of at least {LEAST_F1})"

    def screen(self, clean: Observation) -> Screen:
        passage, quotes = clean.pair or "", []
        if self.target:
            quotes = [quote_at(passage, span) for span in places_of(self.target, passage)]
            shares_a_word = set(answer_tokens(self.target)) & set(answer_tokens(passage))
            # A function may answer in words of its own, and a network cannot.
            if gradients_of(clean.model) and not (quotes or shares_a_word):
                raise InputError(
                    f"The passage has no word of the target {self.target!r}, so the model could "
                    "never give it. Take the target from the passage."
                )
        answer = AnswerInPassage.of(passage, quotes)
        return SpanScreen(clean, replace(answer, accepted=(self.target,), is_target=True))
