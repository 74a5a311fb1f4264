"""Put a model behind a cleaner, which undoes edits before the model reads the text.

A corrector may also give several corrections of a text, which then vote.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from random import Random

import numpy as np

from seqfool.core.capabilities import Correcting, LanguageModel, Surprisal, Window
from seqfool.core.inputs import Input
from seqfool.core.model import Model, language_model_of, scores_of
from seqfool.core.replies import TOP, Answer, Ratings, Reply, Span, padded
from seqfool.core.result import Likely
from seqfool.core.utils import in_batches
from seqfool.defences.wrapper import AnswerCache, Defence, Defended, raw_offsets
from seqfool.reporting.marks import shortened

NOTHING_LEFT = "."
"""A full stop replaces text that a defence has emptied, since some models refuse empty text."""
_ROWS_A_CALL = 256
_LEAST_PROBABILITY = 1e-12


class Cleaner(Defence):
    """A cleaner maps each text to the one that the model reads."""

    variant = ""
    """The variant is fingerprinted, and differs between languages and versions."""
    is_cheap = False
    """A cheap cleaner costs no query. Its `clean_fragment` must do all that `clean` does."""
    joins_distant_words = False
    """A typo outside the model's window can change how the words inside are corrected."""

    def clean(self, texts: Sequence[str]) -> list[str]:
        return list(map(self.clean_fragment, texts))

    def clean_fragment(self, text: str) -> str:
        """Apply as much of the cleaner as is cheap, and is right for any fragment of a text."""
        return text

    def wrap(self, model: Model) -> Defended:
        return Cleaned(model, self)


class Cleaned(Defended):
    def __init__(self, inner: Model, cleaner: Cleaner) -> None:
        super().__init__(inner, cleaner, cleaner.name)
        self._cleaner, self.cache = cleaner, AnswerCache(inner)
        self.is_small = self.is_small and cleaner.is_cheap

    @property
    def variant(self) -> str:  # type: ignore[override]
        """Ask the cleaner only for a fingerprint, since it may have to load a model to tell."""
        return self._cleaner.variant

    @property
    def language_model(self) -> LanguageModel | None:
        inner = language_model_of(self.inner)
        return None if inner is None else _CleanedLanguageModel(inner, self._clean)

    @property
    def correcting(self) -> Correcting | None:
        return self._cleaner if isinstance(self._cleaner, Correcting) else None

    @contextmanager
    def cached(self) -> Iterator[None]:
        with self.cache.kept(), super().cached():
            yield

    def _clean(self, inputs: Sequence[Input]) -> list[Input]:
        done = {text: text for each in inputs for text in each.values}
        raw = [text for text in done if text.strip()]
        for before, after in zip(raw, self._cleaner.clean(raw), strict=True):
            done[before] = after if after.strip() else NOTHING_LEFT
        return [each.mapped(done.__getitem__) for each in inputs]

    def passed_on(self, inputs: Sequence[Input], random: Random) -> list[Input]:
        return self._clean(inputs)

    def clean_fragment(self, text: str) -> str:
        return self._cleaner.clean_fragment(text)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        cleaned = self._clean(inputs)
        return list(map(self.task.in_raw_text, self.cache.replies(cleaned), inputs, cleaned))

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        (cleaned,) = self._clean([strings])
        return self.task.in_raw_text(self.inner.reply(cleaned, in_full), strings, cleaned)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        return Ratings.join(self.cache.rate(self._clean(inputs), answers))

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


Ballot = Sequence[tuple[Input, float]]
"""A ballot is the corrections of one input, likeliest first, with weights that add up to 1."""
BallotOf = Callable[[Input], Ballot]


def voting(model: Model, cleaner: Cleaner, ballot_of: BallotOf) -> Cleaned:
    """Wrap the model. One without scores gets only the likeliest correction, from `cleaner`."""
    if scores_of(model) is None:
        return Cleaned(model, cleaner)
    kind = _LabelVote if model.task.has_labels else _AnswerVote
    return kind(model, cleaner, ballot_of)


class _Vote(Cleaned):
    def __init__(self, inner: Model, cleaner: Cleaner, ballot_of: BallotOf) -> None:
        super().__init__(inner, cleaner)
        self._ballot_of = ballot_of
        self._keyed: dict[Input, Ballot] = {}
        """A caller of `keys` goes on to run the first input of each key, whose ballot is here."""

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        ballots = [tuple(self._ballot_of(strings)) for strings in inputs]
        firsts = dict(zip(ballots[::-1], inputs[::-1], strict=True))
        self._keyed = {strings: ballot for ballot, strings in firsts.items()}
        return list(ballots)

    def _ballots(self, inputs: Sequence[Input]) -> list[Ballot]:
        return [self._keyed.pop(strings, ()) or self._ballot_of(strings) for strings in inputs]

    def warnings(self, strings: Input) -> list[str]:
        (likeliest, _), *others = self._ballot_of(strings)
        if not others:
            return super().warnings(strings)
        start = f"After {self.label}, as the likeliest of {len(others) + 1} corrections: "
        return [start + shortened(likeliest.joined()), *Window.of(self.inner).warnings(likeliest)]


class _LabelVote(_Vote):
    """Choose the label with the highest weighted mean of log probabilities."""

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        chosen = []
        for strings, (replies, ballot) in zip(inputs, self._votes(inputs), strict=True):
            reply = self._chosen(replies, ballot)
            # The inner model has settled its own near-ties, but a vote can make a new one.
            top = [each["probability"] for each in reply.top or ()] if len(ballot) > 1 else []
            is_near_a_tie = len(top) > 1 and top[1] > top[0] * math.exp(-self.tolerance)
            chosen.append(self.reply(strings) if is_near_a_tie else reply)
        return chosen

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        ballot = self._ballot_of(strings)
        replies = [self.inner.reply(ballot[0][0], in_full)]
        if replies[0].top:
            replies += [self.inner.reply(each, in_full) for each, _ in ballot[1:]]
        return self._chosen(replies, ballot)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        rows = []
        for (replies, ballot), answer in zip(self._votes(inputs), answers, strict=True):
            # By now a function may have shown how it spells a label that was asked for.
            wanted = self.answer(answer.text).text
            logits, unlisted = _pooled(replies, ballot)
            own = logits.pop(wanted, unlisted)
            rows.append(np.array([own, *(logits.values() or [unlisted])], np.float32))
        return Ratings.of(padded(rows, -math.inf)[:, None], 0)

    def _votes(self, inputs: Sequence[Input]) -> list[tuple[list[Reply], Ballot]]:
        """Return each input's replies and ballot. After a bare label, no others are asked for."""
        ballots = self._ballots(inputs)
        firsts = self.cache.replies([ballot[0][0] for ballot in ballots])
        rests = [b[1:] if first.top else () for b, first in zip(ballots, firsts, strict=True)]
        others = iter(self.cache.replies([strings for rest in rests for strings, _ in rest]))
        return [
            ([first, *(next(others) for _ in rest)], ballot)
            for first, rest, ballot in zip(firsts, rests, ballots, strict=True)
        ]

    def _chosen(self, replies: Sequence[Reply], ballot: Ballot) -> Reply:
        if len(replies) == 1:
            return replace(replies[0], ratings=None)
        logits, _ = _pooled(replies, ballot)
        ranked = sorted(logits, key=lambda label: -logits[label])
        # Where the labels are too many to list, the others keep their share.
        listed = max(sum(each["probability"] for each in reply.top or ()) for reply in replies)
        scale = min(listed, 1) / sum(map(math.exp, logits.values()))
        top = [Likely(answer=n, probability=scale * math.exp(logits[n])) for n in ranked[:TOP]]
        return Reply(self.answer(ranked[0]), top)


def _pooled(replies: Sequence[Reply], ballot: Ballot) -> tuple[dict[str, float], float]:
    """Return the mean log probability of each label that some reply lists, and of any other."""
    weights = [weight for _, weight in ballot] if len(replies) > 1 else [1.0]
    known = list(map(_log_probabilities, replies))

    def mean(label: str | None) -> float:
        pairs = zip(weights, known, strict=True)
        return sum([weight * each.get(label, each[None]) for weight, each in pairs])

    labels = dict.fromkeys(label for each in known for label in each if label is not None)
    return {label: mean(label) for label in labels}, mean(None)


def _log_probabilities(reply: Reply) -> dict[str | None, float]:
    """Map each label to its log probability. None stands for any that the reply does not list."""
    listed = {each["answer"]: each["probability"] for each in reply.top or ()}
    if listed.get(reply.output, 0) < max(listed.values(), default=1):
        listed = {reply.output: 1.0}  # A bare label, or a server's reply against its own odds.
    shares: dict[str | None, float] = {None: min(*listed.values(), 1 - sum(listed.values()))}
    return {n: math.log(max(p, _LEAST_PROBABILITY)) for n, p in (shares | listed).items()}


class _AnswerVote(_Vote):
    """Choose, among the corrections' own answers, the one that they score highest on average."""

    def __init__(self, inner: Model, cleaner: Cleaner, ballot_of: BallotOf) -> None:
        super().__init__(inner, cleaner, ballot_of)
        self.decodes_greedily = False  # Mean ratings only rank, so every candidate is answered.

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        ballots = self._ballots(inputs)
        replies = iter(self.cache.replies([each for ballot in ballots for each, _ in ballot]))
        return [
            self._chosen(strings, [next(replies) for _ in ballot], ballot, in_batches=True)
            for strings, ballot in zip(inputs, ballots, strict=True)
        ]

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        ballot = self._ballot_of(strings)
        replies = [self.inner.reply(each, in_full) for each, _ in ballot]
        return self._chosen(strings, replies, ballot, in_batches=False)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        ballots = self._ballots(inputs)
        texts = [each for ballot in ballots for each, _ in ballot]
        repeated = [answer for ballot, answer in zip(ballots, answers, strict=True) for _ in ballot]
        rated = iter(self.cache.rate(texts, repeated))
        return Ratings.join([_mean([next(rated) for _ in ballot], ballot) for ballot in ballots])

    def _chosen(
        self, strings: Input, replies: Sequence[Reply], ballot: Ballot, in_batches: bool
    ) -> Reply:
        texts, weights = zip(*ballot, strict=True)
        raw = [self.task.in_raw_text(r, strings, x) for r, x in zip(replies, texts, strict=True)]
        outputs = [reply.output for reply in raw]
        distinct = [outputs.index(output) for output in dict.fromkeys(outputs)]
        winner = self.task.median_of(raw, weights) if len(distinct) > 1 else 0
        if winner is None:
            winner = distinct[self._best([replies[n].answer for n in distinct], ballot, in_batches)]
        return replace(raw[winner], ratings=None)

    def _best(self, answers: Sequence[Answer], ballot: Ballot, in_batches: bool) -> int:
        texts = [each for each, _ in ballot]
        rate = self.cache.rate if in_batches else self._rate_alone
        support = [
            float(_mean(rate(texts, [answer] * len(texts)), ballot).log_probs.sum())
            for answer in answers
        ]
        second, first = sorted(support)[-2:]
        steps = max(len(answer.tokens) for answer in answers)
        if in_batches and first - second < 2 * steps * self.tolerance:
            return self._best(answers, ballot, in_batches=False)
        return support.index(first)

    def _rate_alone(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> list[Ratings]:
        pairs = zip(inputs, answers, strict=True)
        return [AnswerCache(self.inner).rate([each], [answer])[0] for each, answer in pairs]


def _mean(rows: Sequence[Ratings], ballot: Ballot) -> Ratings:
    weights = np.array([weight for _, weight in ballot], np.float32)
    return Ratings(*(weights @ table for table in Ratings.join(rows)))
