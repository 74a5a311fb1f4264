"""Answers as places in a passage."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.replies import Answer, Span
from seqfool.core.words import occurrences
from seqfool.metrics.overlap import exact_match, overlaps
from seqfool.tasks.spans import HOLDS

NO_ANSWER = "(no answer)"
LEAST_F1 = 0.5


class Quote(TypedDict):
    """An answer. It has no offsets if the passage does not hold it."""

    start: NotRequired[int]
    end: NotRequired[int]
    text: str


def quote_at(passage: str, span: Span) -> Quote:
    return Quote(start=span[0], end=span[1], text=passage[span[0] : span[1]])


def spans_in(quotes: Sequence[Quote]) -> list[Span]:
    return [(each["start"], each["end"]) for each in quotes if "start" in each]


def text_of(value: Any) -> str:
    """The words of a `value`, or "" for no answer."""
    return str(value["text"]) if isinstance(value, dict) else ""


def places_of(answer: str, passage: str) -> list[Span]:
    """Where the passage has the answer: as whole words if it does, and in the same case first."""
    whole = occurrences(answer, passage)
    same_case = [(start, end) for start, end in whole if passage[start:end] == answer]
    return same_case or whole or [each.span() for each in re.finditer(re.escape(answer), passage)]


def right_answers(example: Example) -> list[Quote] | None:
    """Every answer that the row accepts, at every place that it may mean. None has no label."""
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


def texts_of(quotes: Sequence[Quote]) -> tuple[str, ...]:
    return tuple(each["text"] for each in quotes) or ("",)


@dataclass(frozen=True)
class AnswerInPassage(Answer):
    """The answers that count, and their `spans` in the passage `source`."""

    source: str = ""
    accepted: tuple[str, ...] = ("",)
    is_exact: bool = False
    """Whether an overlap is not enough."""
    is_target: bool = False
    """If so, it holds for as long as the model does not give it."""

    @classmethod
    def of(cls, passage: str, quotes: Sequence[Quote]) -> "AnswerInPassage":
        texts = texts_of(quotes)
        return cls(texts[0] or NO_ANSWER, HOLDS, tuple(spans_in(quotes)), passage, texts)

    def accepts(self, text: str) -> bool:
        if self.is_exact:
            return exact_match(text, self.accepted)
        return overlaps(text, self.accepted, LEAST_F1)
