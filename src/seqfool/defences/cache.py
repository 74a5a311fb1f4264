"""A cache of scores stands in front of the undefended model, so that a job scores no string twice.

It lies under every defence. So a text that a corrector restores, or that a guard tries, is known
too. A prediction that is made alone is a check, and is made anew unless it is asked to be reused.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from seqfool.core.arrays import Array
from seqfool.core.capabilities import (
    IS_A_CHECK,
    ApproximateScores,
    Bfloat16Copy,
    Gradients,
    LanguageModel,
    Speedups,
)
from seqfool.core.goal import Goal
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Trainable, gradients_of, language_model_of, trainable_of
from seqfool.core.replies import Answer, Ratings, Reply
from seqfool.defences.wrapper import Defended, stages_of
from seqfool.models.wrapper import Proxy

MOST_BYTES = 128_000_000
BYTES_OF_AN_ENTRY, BYTES_OF_A_LIKELY_ANSWER, BYTES_OF_A_STEP = 800, 250, 50

Mode = Literal["batches", "all"]
"""The mode says which calls the cache may answer."""


class _Rated(Reply):
    """A rating has shown that this label is the model's answer. It lacks the other scores."""


class _Memory:
    """Keep two generations of entries. When the newer is full, the older is forgotten."""

    def __init__(self) -> None:
        self._newer: dict[Hashable, tuple[Any, int]] = {}
        self._older: dict[Hashable, tuple[Any, int]] = {}
        self._bytes = 0

    def get(self, key: Hashable) -> Any:
        if entry := self._newer.get(key):
            return entry[0]
        if entry := self._older.get(key):
            self.put(key, *entry)
        return entry and entry[0]

    def put(self, key: Hashable, value: object, size: int) -> None:
        if self._bytes + size > MOST_BYTES / 2:
            self._older, self._newer, self._bytes = self._newer, {}, 0
        self._newer[key] = value, size
        self._bytes += size


def _size(strings: Input, answer: Answer, likely: int = 0) -> int:
    written = 2 * (sum(map(len, strings.values)) + len(answer.text))
    steps = BYTES_OF_A_STEP * len(answer.tokens)
    return BYTES_OF_AN_ENTRY + written + steps + BYTES_OF_A_LIKELY_ANSWER * likely


class Cached(Proxy, Speedups):
    """Give the inner model's answers and shortcuts. Its weights must not change meanwhile."""

    def __init__(self, inner: Model, needs_scores: bool) -> None:
        """Unless the job's goal `needs_scores`, a label's rating also serves as its prediction."""
        super().__init__(inner)
        self.use = inner.use
        self._rating_predicts = self.task.has_labels and not needs_scores
        self.mode: Mode = "batches"
        self._memory = _Memory()

    def __getstate__(self) -> dict[str, object]:
        """Send no entries to a worker, which keeps its own."""
        return vars(self) | {"_memory": _Memory()}

    def _keep(self, key: Hashable, strings: Input, reply: Reply) -> None:
        self._memory.put(key, reply, _size(strings, reply.answer, len(reply.top or ())))

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        if IS_A_CHECK.get():
            return self.inner.replies(inputs)
        known = {strings: self._memory.get(strings) for strings in inputs}
        if new := [strings for strings, reply in known.items() if reply is None]:
            for strings, reply in zip(new, self.inner.replies(new), strict=True):
                known[strings] = reply
                self._keep(strings, strings, reply)
        return [known[strings] for strings in inputs]

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        if self.mode != "all" or in_full or IS_A_CHECK.get():
            return self.inner.reply(strings, in_full)
        # A server gets each text alone in any case.
        key = strings if self.is_remote else ("alone", strings)
        reply: Reply | None = self._memory.get(key)
        if reply is None or isinstance(reply, _Rated):
            reply = self.inner.reply(strings)
            for each in {key, strings}:
                self._keep(each, strings, reply)
        return reply

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        if IS_A_CHECK.get():
            return super().rate(inputs, answers)
        questions = list(zip(inputs, answers, strict=True))
        known = {each: self._rating(*each) for each in questions}
        if new := [each for each, rating in known.items() if rating is None]:
            ratings = super().rate([each for each, _ in new], [each for _, each in new])
            for question, row in zip(new, np.stack(ratings, axis=1), strict=True):
                known[question] = self._keep_rating(*question, row)
            if len(new) == len(questions):
                return ratings
        return Ratings.join([Ratings(*known[each]) for each in questions])

    def _keep_rating(self, strings: Input, answer: Answer, row: Array) -> Array:
        row, size = row[:, : len(answer.tokens) or None], _size(strings, answer)
        is_sure = self._rating_predicts and self.decodes_greedily and row.shape[1] == 1
        if is_sure and row[1, 0] > self.tolerance and self._memory.get(strings) is None:
            self._memory.put(strings, _Rated(answer, None, Ratings(row[:1], row[1:])), size)
        else:
            self._memory.put((strings, answer), row, size)
        return row

    def _rating(self, strings: Input, answer: Answer) -> Any:
        """Return the log-probabilities and margins, which a prediction may have given too."""
        if (found := self._memory.get((strings, answer))) is not None:
            return found
        reply: Reply | None = self._memory.get(strings)
        # A generator may rate the steps that it writes otherwise than those that it is given.
        if reply and reply.ratings and reply.answer == answer and len(answer.tokens) == 1:
            return [table[0] for table in reply.ratings]
        return None

    @property
    def gradients(self) -> Gradients | None:
        return gradients_of(self.inner)

    @property
    def language_model(self) -> LanguageModel | None:
        return language_model_of(self.inner)

    @property
    def training(self) -> Trainable | None:
        return trainable_of(self.inner)

    @property
    def bfloat16_copy(self) -> Bfloat16Copy | None:
        return Speedups.of(self.inner).bfloat16_copy

    @property
    def approximate_scores(self) -> ApproximateScores | None:
        return Speedups.of(self.inner).approximate_scores

    @property
    def can_batch_exactly(self) -> bool:
        return Speedups.of(self.inner).can_batch_exactly

    def plain_replies(self, inputs: Sequence[Input]) -> list[Reply]:
        return Speedups.of(self.inner).plain_replies(inputs)


def with_cache(model: Model, goal: Goal) -> Model:
    """Return the model with a cache under its defences. The given one is left as it is."""
    return _with_bare(uncached(model), lambda bare: Cached(bare, not goal.reads_only_the_output))


def uncached(model: Model) -> Model:
    return _with_bare(model, lambda bare: bare.inner if isinstance(bare, Cached) else bare)


def _with_bare(model: Model, change: Callable[[Model], Model]) -> Model:
    stages, bare = stages_of(model)
    if (inner := change(bare)) is bare:
        return model
    for stage in reversed(stages):
        inner = stage.around(inner)
        inner.name = stage.name
    if isinstance(inner, Defended):
        inner.measure_noise()
    return inner


@contextmanager
def caching(model: Model, mode: Mode) -> Iterator[None]:
    """Set which calls the model's cache may answer, if it has one."""
    _, bare = stages_of(model)
    if not isinstance(bare, Cached):
        yield
        return
    before, bare.mode = bare.mode, mode
    try:
        yield
    finally:
        bare.mode = before
