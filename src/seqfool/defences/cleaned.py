"""Put a model behind a cleaner, which undoes edits before the model reads the text."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from random import Random

from seqfool.core.capabilities import Correcting, LanguageModel, Surprisal, Window
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Ratings, Reply, Span
from seqfool.core.utils import in_batches
from seqfool.defences.surrogate import raw_offsets
from seqfool.defences.wrapper import Defence, Defended, Memo
from seqfool.reporting.marks import shortened

NOTHING_LEFT = "."
"""It stands in for text that a defence has emptied, since some models cannot read none."""
_ROWS_A_CALL = 256


class Cleaner(Defence):
    """A cleaner maps each text to the one that the model reads."""

    variant = ""
    """It tells this cleaner from another of its name in a fingerprint, by its language say."""
    is_cheap = False
    """A cheap one costs no query. Its `hint` must do all that `clean` does."""
    joins_distant_words = False
    """If so, a typo outside the model's window can change how the words inside are corrected."""

    def clean(self, texts: Sequence[str]) -> list[str]:
        return list(map(self.hint, texts))

    def hint(self, text: str) -> str:
        """Apply as much of the cleaner as is cheap, and is right for any fragment of a text."""
        return text

    def wrap(self, model: Model) -> Defended:
        return Cleaned(model, self)


class Cleaned(Defended):
    def __init__(self, inner: Model, cleaner: Cleaner) -> None:
        super().__init__(inner, cleaner, cleaner.name)
        self._cleaner, self.variant, self.memo = cleaner, cleaner.variant, Memo(inner)
        self.is_small = self.is_small and cleaner.is_cheap

    @property
    def language_model(self) -> LanguageModel | None:
        inner = self.inner.language_model
        return None if inner is None else _CleanedLanguageModel(inner, self._clean)

    @property
    def correcting(self) -> Correcting | None:
        return self._cleaner if isinstance(self._cleaner, Correcting) else None

    @contextmanager
    def cached(self) -> Iterator[None]:
        with self.memo.kept(), super().cached():
            yield

    def _clean(self, inputs: Sequence[Input]) -> list[Input]:
        raw = list(dict.fromkeys(text for each in inputs for text in each.values if text))
        done = {"": ""}
        for before, after in zip(raw, self._cleaner.clean(raw), strict=True):
            done[before] = after if after.strip() else NOTHING_LEFT
        return [each.mapped(done.__getitem__) for each in inputs]

    def passed_on(self, inputs: Sequence[Input], random: Random) -> list[Input]:
        return self._clean(inputs)

    def hint(self, text: str) -> str:
        return self._cleaner.hint(text)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        cleaned = self._clean(inputs)
        return list(map(self.task.in_raw_text, self.memo.replies(cleaned), inputs, cleaned))

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        (cleaned,) = self._clean([strings])
        return self.task.in_raw_text(self.inner.reply(cleaned, in_full), strings, cleaned)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        return Ratings.join(self.memo.rate(self._clean(inputs), answers))

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        # A costly cleaner is part of the victim, so running it is a query.
        return super().keys(self._clean(inputs)) if self._cleaner.is_cheap else list(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        if self._cleaner.joins_distant_words:
            return Window.visible(self, strings)
        (cleaned,) = self._clean([strings])
        spans = {}
        for name, (start, end) in super().visible(cleaned).items():
            back = raw_offsets(strings.field(name), cleaned.field(name))
            spans[name] = back(start), back(end)
        return spans

    def warnings(self, strings: Input) -> list[str]:
        (cleaned,) = self._clean([strings])
        warnings = super().warnings(cleaned)
        if cleaned.text == strings.text:
            return warnings
        return [f"After {self.label}: {shortened(cleaned.text)}", *warnings]


class _CleanedLanguageModel(LanguageModel):
    def __init__(
        self, inner: LanguageModel, clean: Callable[[Sequence[Input]], list[Input]]
    ) -> None:
        self._inner, self._clean = inner, clean

    def surprisals(self, texts: Sequence[str]) -> list[list[Surprisal]]:
        cleaned = [each.text for each in self._clean([Input.of(text) for text in texts])]
        found = []
        for raw, text, tokens in zip(texts, cleaned, self._inner.surprisals(cleaned), strict=True):
            back = raw_offsets(raw, text)
            found.append([Surprisal(back(start), back(end), bits) for start, end, bits in tokens])
        return found

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        batches = in_batches(inputs, _ROWS_A_CALL)
        return self._inner.perplexity(each for batch in batches for each in self._clean(batch))

    def continuation(self, text: str) -> Answer:
        return self._inner.continuation(text)
