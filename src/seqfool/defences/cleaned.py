"""A model behind a cleaner."""

from collections.abc import Hashable, Iterable, Sequence
from random import Random

from seqfool.core.batches import in_batches
from seqfool.core.edits import Input
from seqfool.core.model import Answer, Model, Reply, Span
from seqfool.core.ratings import Ratings
from seqfool.defences.cleaners import Cleaner
from seqfool.defences.wrapper import Wrapper, raw_offsets
from seqfool.reporting.marks import shortened

NOTHING_LEFT = "."
"""Stands in for text that a defence has emptied, since some models cannot read none."""
ROWS_A_CALL = 256


class Cleaned(Wrapper):
    def __init__(self, inner: Model, name: str, cleaner: Cleaner) -> None:
        super().__init__(inner, name)
        self._cleaner = cleaner
        self.is_small &= bool(self._cleaner.by_word)

    def _clean(self, inputs: Sequence[Input]) -> list[Input]:
        raw = list(dict.fromkeys(text for each in inputs for text in each[:2] if text))
        done = {
            before: after if after.strip() else NOTHING_LEFT
            for before, after in zip(raw, self._cleaner(raw), strict=True)
        }
        return [
            Input(done.get(text, text), pair and done[pair], prefix)
            for text, pair, prefix in inputs
        ]

    def passed_on(self, inputs: Sequence[Input], random: Random) -> list[Input]:
        return self._clean(inputs)

    def hint(self, text: str) -> str:
        return self._cleaner.by_word(text) if self._cleaner.by_word else text

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return self.inner.predict(self._clean(inputs))

    def describe(self, strings: Input, in_full: bool = False) -> Reply:
        return self.inner.describe(self._clean([strings])[0], in_full)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        """Most typos are mended into one string, which is rated once."""
        pairs = list(zip(self._clean(inputs), answers, strict=True))
        numbers = {pair: number for number, pair in enumerate(dict.fromkeys(pairs))}
        ratings = self.inner.rate([i for i, _ in numbers], [answer for _, answer in numbers])
        return Ratings(*(tensor[[numbers[pair] for pair in pairs]] for tensor in ratings))

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        # A network that cleans is part of the victim, so running it is a query.
        return self.inner.keys(self._clean(inputs)) if self._cleaner.by_word else list(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        (cleaned,) = self._clean([strings])
        return {
            name: (back(start), back(end))
            for name, (start, end) in self.inner.visible(cleaned).items()
            for back in [raw_offsets(strings.field(name), cleaned.field(name))]
        }

    def remarks(self, strings: Input) -> list[str]:
        (cleaned,) = self._clean([strings])
        changed = [f"After {self.label}: {shortened(cleaned.text)}"] * (
            cleaned.text != strings.text
        )
        return changed + self.inner.remarks(cleaned)

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        batches = in_batches(inputs, ROWS_A_CALL)
        return self.inner.perplexity(each for batch in batches for each in self._clean(batch))
