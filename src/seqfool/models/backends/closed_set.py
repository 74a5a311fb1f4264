"""Predict and rate one choice from a fixed list: a label, or a word of a vocabulary."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from seqfool.core.arrays import Array, best_first, softmax, to_numpy
from seqfool.core.capabilities import Outputs, Scores, Window
from seqfool.core.errors import InputError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import TOP, Answer, Ratings, Reply
from seqfool.core.result import Likely
from seqfool.models.batching import answer_in_batches, run_in_batches
from seqfool.models.uses.answers import no_answer
from seqfool.tasks.classification import Classification, label_named, listed_label

Row = tuple[Any, ...]


def logits_from(probabilities: Array) -> Array:
    """Return finite logits [..., choice], in which the best choice leads, however narrowly."""
    largest = probabilities.max(axis=-1, keepdims=True)
    # Two close numbers may have one logarithm, but their ratio is never 1.
    ratios = np.divide(probabilities, largest, out=np.ones_like(probabilities), where=largest > 0)
    return np.log(ratios.clip(min=np.finfo(ratios.dtype).tiny))


class ClosedSetModel(Model, Window, Outputs, Scores):
    pads = True
    """Without padding, a batch must hold rows of one length."""

    @abstractmethod
    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        """Return each input as the model reads it. Equal rows get equal answers."""

    @abstractmethod
    def _checked_logits(self, rows: list[Row], steps: int) -> Array:
        """Return logits [row, step, choice] at the last `steps` tokens, none of them NaN."""

    def _batch_group(self, row: Row) -> Hashable:
        return None if self.pads else len(row)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(self.encode(inputs))

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        rows = self.encode(inputs)
        return answer_in_batches(self, rows, self._predict_batch, len, self._batch_group)

    def _predict_batch(self, rows: list[Row]) -> list[tuple[Reply, float]]:
        logits = self._checked_logits(rows, 1)[:, 0]
        table = to_numpy(logits)
        log_probs, margins = Ratings.of(logits[:, None], table.argmax(axis=1)[:, None])
        replies = []
        for row, (own, shares) in enumerate(zip(table, softmax(table), strict=True)):
            best = best_first(own, TOP)
            ratings = Ratings(log_probs[row : row + 1], margins[row : row + 1])
            top = [Likely(answer=self.labels[n], probability=float(shares[n])) for n in best]
            reply = Reply(Answer(self.labels[best[0]], (best[0],)), top, ratings)
            replies.append((reply, float(own[best[0]] - own[best[1]])))
        return replies

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[tuple[Row, tuple[int, ...]]]) -> list[Ratings]:
            rows = [row + forced[:-1] for row, forced in batch]
            forced = np.array([forced for _, forced in batch])
            ratings = Ratings.of(self._checked_logits(rows, forced.shape[1]), forced)
            return list(map(Ratings, *ratings))

        pairs = list(zip(self.encode(inputs), (answer.tokens for answer in answers), strict=True))
        return Ratings.join(
            run_in_batches(
                self,
                pairs,
                run,
                # Logits over a vocabulary take far more memory than a token does.
                lambda pair: len(pair[0]) + 8 * (len(pair[1]) - 1),
                lambda pair: (self._batch_group(pair[0]), len(pair[1])),
            )
        )

    @cached_property
    def index(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    def answer(self, text: str) -> Answer:
        label = text if text in self.index else label_named(text, self.labels)
        if label is None and not self.task.has_labels:
            raise InputError(
                f"{text.strip()!r} is not a word in the vocabulary of {self.name}. Choose one that "
                "is; `seqfool predict` lists likely ones."
            )
        if label is None:
            label = listed_label(text, self.labels, self.name)
        return Answer(label, (self.index[label],))


class TextClassifier(ClosedSetModel):
    """A backend that scores texts by itself sets `labels`, and defines only `probabilities`."""

    task = Classification()
    output_type = "the probability of each label"

    @abstractmethod
    def probabilities(self, texts: list[str]) -> Array:
        """Return a row for each text, with a column for each label."""

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [(each.seen(),) for each in inputs]

    def _checked_logits(self, rows: list[Row], steps: int) -> Array:
        table = np.asarray(self.probabilities([text for (text,) in rows]), dtype=float)
        if table.shape != (len(rows), len(self.labels)) or (table < 0).any():
            raise OutputTypeError(f"{self.name} must give each text a probability for each label.")
        if not np.isfinite(table).all():
            raise no_answer(self.name)
        return logits_from(table)[:, None]
