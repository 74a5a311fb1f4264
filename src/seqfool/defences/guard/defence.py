"""The guard flags an answer that undoing one typo would change. It changes no text.

If a typo turned a listed word into an unlisted one, the clean text is among the candidates that it
tries. So that typo cannot change the answer without a flag, whatever the model and the text.

Two answers differ by the task's own goal, with the candidate in the role of the clean text. An
answer is also flagged if the text has too many candidates, or if the model fails on one of them or
on the text alone.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from seqfool.core.capabilities import Coverage
from seqfool.core.errors import InputError, may_be_the_text
from seqfool.core.example import Example
from seqfool.core.goal import Goal, is_met
from seqfool.core.inputs import PAIR_FIELD, Input
from seqfool.core.language import Language
from seqfool.core.model import Model, Observation, observed
from seqfool.core.replies import Answer, Reply
from seqfool.defences.context.defence import learnt_words
from seqfool.defences.context.lexicon import count_words
from seqfool.defences.guard.candidates import Candidates, Listing, plain_candidates
from seqfool.defences.wrapper import AnswerCache, Defence, Defended
from seqfool.edits.languages import ENGLISH
from seqfool.options.declaring import picked
from seqfool.options.shared import GoalOptions
from seqfool.search.pool import replies_to, run_with
from seqfool.tasks.judge import ReplyJudge
from seqfool.tasks.registry import goal_from

METHOD_VERSION = 1
"""Raise the version when any text gets other candidates, so that no stored proof is reused."""
LIMITS = {1: 1000, 2: 5000}
"""By default, a text is flagged if it has more candidates than this for so many typos."""
NO_ANSWER = "(no answer)"
_SETTING = re.compile(r":(?=[A-Za-z]+=)")
_TEXTS_A_CALL = 1024

Run = Callable[[Sequence[Input]], list[Reply]]


@dataclass(frozen=True, eq=False)
class Guard(Defence):
    """Hold the settings of `--defence guard`."""

    language: Language = ENGLISH
    own_words: Mapping[str, int] = field(default_factory=dict, repr=False)
    typos: int = 1
    limit: int | None = None
    goal_options: GoalOptions = field(default_factory=GoalOptions)
    """These say when two answers differ. Without any, the task's own goal does."""
    name = "guard"

    @classmethod
    def parse(cls, language: Language, settings: str | None = None) -> "Guard":
        """Parse `SETTING=VALUE[:SETTING=VALUE]...`."""
        guard = cls(language)
        for setting in () if settings is None else _SETTING.split(settings):
            match setting.split("=", 1):
                case ["learn", path] if path:
                    guard = guard.with_words_of(Path(path))
                case ["typos", "1" | "2" as typos]:
                    guard = replace(guard, typos=int(typos))
                case ["limit", limit] if limit.isdecimal() and int(limit):
                    guard = replace(guard, limit=int(limit))
                case ["change", "any"]:
                    guard = replace(guard, goal_options={"any_change": True})
                case ["change", least] if _is_within(least, math.inf):
                    guard = replace(guard, goal_options={"min_change": float(least)})
                case ["chrf", least] if _is_within(least, 100):
                    guard = replace(guard, goal_options={"chrf": float(least)})
                case _:
                    raise InputError(
                        f"Cannot read {setting!r} in the defence guard. Its settings are "
                        "learn=FILE, typos=2, limit=N, change=any, change=NUMBER and chrf=1 to "
                        "100, as in guard:learn=notes.txt:typos=2."
                    )
        return guard

    def with_words_of(self, rows: Any) -> "Guard":
        """List the words of the user's clean text too, which is anything that `read` takes."""
        return replace(self, own_words=learnt_words(rows) + Counter(self.own_words))

    def describe(self) -> str:
        settings = [f"own words: {len(self.own_words):,}"] if self.own_words else []
        settings += [f"typos={self.typos}"] if self.typos > 1 else []
        settings += [f"limit={self.limit}"] if self.limit else []
        for name, value in self.goal_options.items():
            written = "any" if value is True else f"{value:g}"
            settings.append(f"{'chrf' if name == 'chrf' else 'change'}={written}")
        return f"guard ({', '.join(settings)})" if settings else "guard"

    def wrap(self, model: Model) -> Defended:
        return Guarded(model, self)


def _is_within(written: str, most: float) -> bool:
    try:
        return 0 < float(written) <= most and math.isfinite(float(written))
    except ValueError:
        return False


class Guarded(Defended):
    """Give the inner model's answer to the text as typed, and flag it if a candidate's differs."""

    def __init__(self, inner: Model, guard: Guard) -> None:
        super().__init__(inner, guard, guard.name)
        self.may_flag, self.is_small = True, self.is_small and guard.typos == 1
        self._guard, self._limit = guard, guard.limit or LIMITS[guard.typos]
        self._own = count_words(inner.task.documents()) + Counter(guard.own_words)
        language, typos = guard.language, guard.typos
        self._candidates = (
            Candidates(language, self._own, typos)
            if self._own
            else plain_candidates(language, typos)
        )
        self._goal = goal_from(picked(GoalOptions, guard.goal_options), inner)
        if self._goal.judge:  # An answer that the judge is unsure of is not vouched for.
            self._goal = self._goal.judged_by(ReplyJudge(is_strict=True))
        self._cache = AnswerCache(inner)

    def fingerprint(self) -> str:
        guard = self._guard
        deciding = (
            METHOD_VERSION,
            super().fingerprint(),
            guard.language.fingerprint,
            sorted(self._own),
            guard.typos,
            self._limit,
            guard.goal_options,
        )
        return hashlib.sha256(repr(deciding).encode()).hexdigest()

    @contextmanager
    def cached(self) -> Iterator[None]:
        with self._cache.kept(), super().cached():
            yield

    def coverage(self, goal: Goal, clean: Observation) -> Coverage | None:
        if clean.flagged or not goal.implies(self._goal, clean):
            return None
        return Coverage(partial(self._candidates.include, clean.input), self._guard.typos)

    def has_candidates(self, strings: Input) -> bool:
        """Tell, without the model, whether a text could be flagged."""
        listing = self._candidates.of(strings, self._limit)
        return bool(listing.inputs) or not listing.is_complete

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        # Two texts that are alike to the model may have other candidates.
        return list(inputs)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        replies: list[Reply] = []
        for group in self._groups(inputs):
            texts = [each for typed, own in group for each in (typed, *_to_try(own))]
            answers = self._answers(texts, self._cache.replies)
            replies += [self._judged(typed, own, answers) for typed, own in group]
        return replies

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        listing = self._candidates.of(strings, self._limit)
        if listing.is_complete and not listing.inputs:
            return self.inner.reply(strings, in_full)
        answers = self._answers(_to_try(listing), self.inner.replies)
        answers[strings] = self._alone(strings, in_full)
        return self._judged(strings, listing, answers)

    def _groups(self, inputs: Sequence[Input]) -> Iterator[list[tuple[Input, Listing]]]:
        """Yield the inputs with their candidates, a few at a time so that memory stays bounded."""
        group, size = [], 0
        for number, typed in enumerate(inputs, 1):
            group.append((typed, listing := self._candidates.of(typed, self._limit)))
            size += 1 + len(listing.inputs)
            if size >= _TEXTS_A_CALL or number == len(inputs):
                yield group
                group, size = [], 0

    def _answers(self, inputs: Sequence[Input], run: Run) -> dict[Input, Reply | None]:
        """Return each input's reply, or None if it crashes the model. Alike ones run once."""
        keys = self._keys(inputs)
        first = dict(zip(keys[::-1], inputs[::-1], strict=True))
        distinct = [first[key] for key in dict.fromkeys(keys)]
        replies = run_with(lambda call: run(call.inputs), replies_to(distinct))
        answers = dict(zip(distinct, replies, strict=True))
        return {strings: answers[first[key]] for strings, key in zip(inputs, keys, strict=True)}

    def _keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        """Return values that are equal where the model must answer alike, as for "Good" in BERT."""
        if len(inputs) < 2 or self.task.quotes_its_input or not self._goal.reads_only_the_output:
            return list(inputs)
        try:
            return super().keys(inputs)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return list(inputs)

    def _alone(self, strings: Input, in_full: bool = False) -> Reply | None:
        try:
            return self.inner.reply(strings, in_full)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return None

    def _judged(
        self, typed: Input, listing: Listing, answers: Mapping[Input, Reply | None]
    ) -> Reply:
        reply = answers[typed]
        if listing.is_complete and reply is None and not any(map(answers.get, listing.inputs)):
            reply = self.inner.reply(typed)  # No typo is to blame, so this raises the error.
        differing = [
            each
            for each in listing.inputs
            if not listing.is_complete or self._differs(each, answers[each], typed, reply)
        ]
        if reply and listing.is_complete and not differing:
            return reply
        suspect = self._candidates.suspect_among(typed, listing, differing)
        return replace(reply or Reply(Answer(NO_ANSWER, ())), suspect=suspect)

    def _differs(
        self, candidate: Input, own: Reply | None, typed: Input, reply: Reply | None
    ) -> bool:
        """Tell whether the typed text would meet the goal, were the candidate the clean one."""
        if own is None or reply is None:
            return True
        clean, edited = self._observed(candidate, own), self._observed(typed, reply)
        if own is not reply and self._goal.is_close(clean, edited):
            own, reply = self._alone(candidate), self._alone(typed)
            if own is None or reply is None:
                return True
            clean, edited = self._observed(candidate, own), self._observed(typed, reply)
        return is_met(self._goal, clean, edited)

    def _observed(self, strings: Input, reply: Reply) -> Observation:
        example = Example(0, strings.text, strings.fields.get(PAIR_FIELD))
        return observed(self.inner, example, Input(*strings), reply)  # It knows of no rewrite.


def _to_try(listing: Listing) -> list[Input]:
    """Past the limit, the answer is flagged and no candidate runs."""
    return list(listing.inputs) if listing.is_complete else []
