"""`--method aimed` is adversarial training that spends little of its time on the search.

The gradients of past steps say which tokens raise the loss. A few edits that make such tokens are
scored, and the worst is trained on.
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from itertools import chain
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from seqfool.commands.harden.training import HardeningJob, Sample, mean_of, through, with_inputs
from seqfool.core.capabilities import Gradients, Scores
from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import Edit, Input
from seqfool.core.model import Model, Trainable, gradients_of, scores_of
from seqfool.core.replies import Answer
from seqfool.core.words import find_words
from seqfool.edits.space import EditSpace
from seqfool.models.backends.tensors import learning
from seqfool.training.trainer import mixed_precision

MOST_MOVES = 1000
"""This limit for one span is above the typos of a long word, so only a vocabulary is sampled."""
CACHED_SPANS = 30_000
WHOLE_WORDS, FRAGMENTS = 0, 1
"""The tokens of a broken word have their own direction, as the model learns to discount them."""
DECAY = torch.tensor([0.95, 0.9])[:, None]
"""Each step keeps this share of each direction."""
BEST_OF_A_SPAN, BEST_WHOLE_WORDS = 6, 4
"""A move is drawn from this many of the most promising, so that rows do not repeat each other."""
TRIES_A_MOVE = 5
CLEAN_SHARE = 1 / 8
LOSS_EXPONENT = 0.7
"""The generalised cross-entropy is (1 - p^q) / q with this q. At 0 it is the usual loss."""
TRANSFORMER_RATE = 5e-5
EMBEDDING_RATE = 6
"""Embeddings learn this many times faster, since each token occurs in few steps."""

Integers = NDArray[np.int32]
Floats = NDArray[np.float32]


class WordSpan(NamedTuple):
    """A span is one word, or two whose space may be edited, with the slots there."""

    text: str
    start: int
    words: int
    slots: list[Slot]

    def size(self) -> int:
        return sum(len(slot.replacements) for slot in self.slots)


class TokenisedMoves(NamedTuple):
    """The model can tell these moves of a span apart."""

    places: Integers
    """Each move has the number of its slot in the span, and of its replacement in the slot."""
    ids: Integers
    """The span's tokens after each move lie here end to end."""
    counts: Integers
    """Each move owns this many of `ids`, or 0 if it leaves nothing."""

    def edit(self, span: WordSpan, move: int) -> Edit:
        slot, choice = map(int, self.places[move])
        return span.slots[slot].edit(choice)


def word_spans(space: EditSpace) -> Iterator[WordSpan]:
    for name in space.fields:
        text = space.original.field(name)
        runs = [(word.run_start, word.run_end) for word in find_words(text)] or [(0, len(text))]
        starts = [start for start, _ in runs]
        groups: dict[tuple[int, int], list[Slot]] = {}
        for slot in space.slots:
            if slot.field == name:
                first, last = bisect_right(starts, slot.start), bisect_right(starts, slot.end)
                groups.setdefault((max(first - 1, 0), max(last - 1, 0)), []).append(slot)
        for (first, last), slots in groups.items():
            start = min(runs[first][0], slots[0].start)
            end = max(runs[last][1], *(slot.end for slot in slots))
            if text[start - 1 : start] == " ":  # Subwords begin with their space.
                start -= 1
            yield WordSpan(text[start:end], start, last - first + 1, slots)


class TokenCache:
    """Tokenise the moves of each span once, since words recur and the tokeniser is not trained."""

    def __init__(self) -> None:
        self._known: dict[Hashable, TokenisedMoves] = {}

    def of(self, span: WordSpan, model: Gradients) -> TokenisedMoves:
        offered = [
            (slot.start - span.start, slot.end - span.start, tuple(slot.replacements))
            for slot in span.slots
        ]
        key = (span.text, hash(tuple(offered)))
        if key not in self._known:
            if len(self._known) >= CACHED_SPANS:
                self._known.clear()
            self._known[key] = _tokenised(span.text, offered, model)
        return self._known[key]


def _tokenised(
    text: str, offered: list[tuple[int, int, tuple[str, ...]]], model: Gradients
) -> TokenisedMoves:
    places = [(n, choice) for n, (*_, new) in enumerate(offered) for choice in range(len(new))]
    if len(places) > MOST_MOVES:
        places = Random(text).sample(places, MOST_MOVES)
    edited = [text[: offered[n][0]] + offered[n][2][c] + text[offered[n][1] :] for n, c in places]
    old, *pieces = map(tuple, model.pieces([text, *edited]))
    distinct = dict(zip(pieces, places, strict=True))
    distinct.pop(old, None)
    return TokenisedMoves(
        np.array(list(distinct.values()), np.int32),
        np.fromiter(chain.from_iterable(distinct), np.int32),
        np.fromiter(map(len, distinct), np.int32),
    )


class GradientHistory:
    """Track the direction that raises each label's loss, and the saliency of each token.

    A mean over many rows ranks typos better than a row's own gradient does, and costs no pass.
    Answers that are not one of a list of labels share their directions.
    """

    def __init__(self, model: Trainable, origin: Tensor, carried: dict[str, Tensor]) -> None:
        """Measure from `origin`, a neutral embedding, and keep all state in `carried`."""
        self._model, self._origin = model, origin
        labels = model.labels if model.task.has_labels else ()
        self._numbers = {label: number for number, label in enumerate(labels)}
        directions = torch.zeros(len(labels) or 1, 2, len(origin))
        self._directions = carried.setdefault("directions", directions)
        tokens = len(next(model.embedding.parameters()))
        # This holds the sum of each token's gradient norms, relative to its row's, and their count.
        self._saliencies = carried.setdefault("pulls", torch.ones(2, tokens))

    def loss_gain(self, ids: ArrayLike, answer: Answer, kind: int = WHOLE_WORDS) -> Floats:
        """Return how far each token lies along the direction that raises the loss of `answer`."""
        distinct, places = np.unique(ids, return_inverse=True)
        if not len(distinct):
            return np.zeros(0, np.float32)
        direction = nn.functional.normalize(self._directions_of(answer)[kind], dim=0)
        along = self._model.vectors(distinct.tolist()) @ direction - self._origin @ direction
        return along.numpy()[places]

    def saliency(self, ids: ArrayLike) -> Floats:
        """Return how strongly the loss has depended on each token. The average is 1."""
        sums, counts = self._saliencies.numpy()[:, np.asarray(ids, int) % self._saliencies.shape[1]]
        ratios: Floats = sums / counts
        return ratios

    def _directions_of(self, answer: Answer) -> Tensor:
        return self._directions[self._numbers.get(answer.text, 0)]

    @contextmanager
    def recording(self, clean: Sequence[Sample], edited: Sequence[Sample]) -> Iterator[None]:
        """Learn from the backward pass of a loss that is computed inside, on the `edited` rows."""
        self._directions *= DECAY
        waiting = [
            (self._model.tokenise(old.input).ids, self._model.tokenise(new.input).ids, new.answer)
            for old, new in zip(clean, edited, strict=True)
        ]

        def learn(read: Tensor, gradients: Tensor) -> None:
            flat, gradients = read.flatten().cpu().numpy(), gradients.flatten(0, -2).float().cpu()
            for row in waiting[:]:
                # Adapters batch and pad in their own ways, so a row is found by its tokens.
                if (start := _find(row[1], flat)) is not None:
                    waiting.remove(row)
                    self._learn(*row, gradients[start : start + len(row[1])])

        def add_a_probe(_module: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> Tensor:
            if not inputs or inputs[0].shape != output.shape[:-1]:
                return output
            probe = torch.zeros_like(output, requires_grad=True)
            probe.register_hook(partial(learn, inputs[0]))  # type: ignore[no-untyped-call]
            return output + probe

        with self._model.embedding.register_forward_hook(add_a_probe):
            yield

    def _learn(self, old: list[int], ids: list[int], answer: Answer, gradient: Tensor) -> None:
        if not 0 < (size := gradient.norm()) < torch.inf:
            return
        gradient, tokens = gradient / size, torch.tensor(ids)
        is_new = torch.isin(tokens, torch.tensor(old, dtype=torch.long), invert=True)
        is_fragment = is_new & (is_new.sum() > 1)
        directions = self._directions_of(answer)
        directions[WHOLE_WORDS] += gradient[~is_fragment].sum(dim=0)
        directions[FRAGMENTS] += gradient[is_fragment].sum(dim=0)
        sizes = gradient.norm(dim=1)
        seen = torch.stack([sizes / sizes.mean(), torch.ones_like(sizes)])
        # A model that hashes its tokens has more of them than it has embeddings.
        self._saliencies.index_add_(1, tokens % self._saliencies.shape[1], seen)


def _find(ids: list[int], among: NDArray[np.int64]) -> int | None:
    starts = np.flatnonzero(among == ids[0]).tolist() if ids else []
    return next((at for at in starts if among[at : at + len(ids)].tolist() == ids), None)


class EditSampler:
    """Draw edits of one row that should raise its loss. They are of two sorts.

    One breaks a word that the answer rests on, into fragments that speak for another answer. The
    other turns any word into a single token that does, as `to` becomes `too`.
    """

    def __init__(
        self,
        space: EditSpace,
        answer: Answer,
        model: Gradients,
        history: GradientHistory,
        tokens: TokenCache,
        random: Random,
    ) -> None:
        self._space, self._answer, self._model = space, answer, model
        self._history, self._tokens = history, tokens
        self._random = np.random.default_rng(random.getrandbits(64))
        self._spans = list(word_spans(space))
        pieces = model.pieces([span.text for span in self._spans]) if self._spans else []
        ids, counts = list(chain.from_iterable(pieces)), [len(each) for each in pieces]
        self._support = -_sums(history.loss_gain(ids, answer), counts)
        self._saliency = _sums(history.saliency(ids), counts)
        self._whole_words = self._best_whole_words()

    def candidates(self, count: int, edits: int) -> list[Input]:
        """Return up to `count` different inputs, each with `edits` moves or as many as fit."""
        found: dict[Input, Candidate] = {}
        for number in range(count if self._spans else 0):
            candidate = self._space.clean
            for turn in range(number, number + edits):
                moves = (self._draw(turn + miss) for miss in range(TRIES_A_MOVE))
                longer = self._space.extensions(candidate, filter(None, moves))
                candidate = next((each for each in longer if each.input not in found), candidate)
            if candidate.moves:
                found[candidate.input] = candidate
        drawn = list(found.values())
        return [drawn[number].input for number in self._space.within_limits(drawn)]

    def _draw(self, turn: int) -> Edit | None:
        if turn % 2 and self._whole_words:
            return self._whole_words[self._random.integers(len(self._whole_words))]
        noise = self._random.gumbel(size=len(self._spans))
        span = self._spans[int(np.argmax(self._log_odds + noise))]
        moves = self._tokens.of(span, self._model)
        if not len(moves.counts):
            return None
        whole = self._history.loss_gain(moves.ids, self._answer)
        broken = self._history.loss_gain(moves.ids, self._answer, FRAGMENTS)
        gain = np.where(moves.counts == 1, _sums(whole, moves.counts), _sums(broken, moves.counts))
        best = self._best(gain / moves.counts.clip(min=1), BEST_OF_A_SPAN)
        return moves.edit(span, best[self._random.integers(len(best))])

    @cached_property
    def _log_odds(self) -> Floats:
        """Return the log-odds of each span. One with more moves is likelier to have a bad one."""
        words, sizes = np.array([(span.words, span.size()) for span in self._spans]).T
        weight = _scaled(self._support / words) + _scaled(self._saliency / words)
        odds: Floats = weight / np.sqrt(2) + np.log(sizes) / 2
        return odds

    def _best_whole_words(self) -> list[Edit]:
        owners, ids = [], []
        for number, span in enumerate(self._spans):
            if span.words == 1:
                moves = self._tokens.of(span, self._model)
                singles = np.flatnonzero(moves.counts == 1)
                owners += [(number, moves, move) for move in singles.tolist()]
                ids += moves.ids[moves.counts.cumsum()[singles] - 1].tolist()
        gains = self._history.loss_gain(ids, self._answer) + self._support[[n for n, *_ in owners]]
        best = (owners[at] for at in self._best(gains, BEST_WHOLE_WORDS))
        return [moves.edit(self._spans[number], move) for number, moves, move in best]

    def _best(self, values: Floats, count: int) -> list[int]:
        """Return the top indices. Ties fall at random, since all values are zero at first."""
        order = np.lexsort((self._random.random(len(values)), -values))
        return [int(at) for at in order[:count]]


def worst_of(
    model: Scores, samples: Sequence[Sample], candidates: Sequence[Sequence[Input]]
) -> list[Input]:
    """Pick for each sample the candidate that makes its answer least likely, or its own input."""
    asked = [(n, strings) for n, own in enumerate(candidates) if len(own) > 1 for strings in own]
    worst = [own[0] if own else old.input for old, own in zip(samples, candidates, strict=True)]
    if asked:
        ratings = model.rate([each for _, each in asked], [samples[n].answer for n, _ in asked])
        for at in (-ratings.log_probs.sum(axis=1)).argsort(kind="stable").tolist():
            number, strings = asked[at]
            worst[number] = strings
    return worst


def _sums(values: Floats, counts: Sequence[int] | np.ndarray) -> Floats:
    """Return the sum of each run of `values`, whose lengths are `counts`."""
    owners = np.repeat(np.arange(len(counts)), np.asarray(counts, int))
    return np.bincount(owners, values, len(counts)).astype(np.float32)


def _scaled(values: Floats) -> Floats:
    scaled: Floats = (values - values.mean()) / (values.std() + 1e-9)
    return scaled


class AimedHardeningJob(HardeningJob):
    most_default_steps = 1000

    def optimizers(self) -> list[Optimizer]:
        if not self.student.is_transformer:
            return super().optimizers()
        rate = self.options["learning_rate"] or TRANSFORMER_RATE
        table = set(self.student.embedding.parameters())
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in weights if each not in table]},
            {"params": [each for each in weights if each in table], "lr": EMBEDDING_RATE * rate},
        ]
        return [AdamW(groups, lr=rate, fused=True)]

    @cached_property
    def _history(self) -> GradientHistory:
        """Make the history at the first step, when a checkpoint has restored `carried`."""
        return GradientHistory(self.student, self.teacher.average_vector, self.carried)

    @cached_property
    def _token_cache(self) -> TokenCache:
        return TokenCache()

    def loss(self, step: int) -> Tensor:
        random = Random(f"{self.seed}/{step}")
        clean, to_edit = self._samples(step, random)
        with self._precision():  # Or the model's noise would be measured anew at each change.
            pipeline = self._pipeline()
        edited = through(pipeline, self._edited(pipeline, to_edit, random), random)
        with self._history.recording(to_edit, edited):
            losses = self._losses(edited)
        if self.student.task.has_labels:
            # An edit may take away all the evidence. Such a row can only be learnt by heart.
            return (-torch.expm1(-LOSS_EXPONENT * losses) / LOSS_EXPONENT).mean()
        return (mean_of(losses) + mean_of(self._losses(through(pipeline, clean, random)))) / 2

    def _edited(self, pipeline: Model, samples: list[Sample], random: Random) -> list[Sample]:
        gradients, scores = gradients_of(pipeline), scores_of(pipeline)
        assert gradients  # A model without both gets another method.
        assert scores
        candidates, queries = [], self.attack.options["max_queries"] or 1
        for strings, answer in samples:
            if self.student.task.has_labels and random.random() < CLEAN_SHARE:
                candidates.append([strings])
                continue
            space = EditSpace(pipeline, strings, self.attack.rules)
            sampler = EditSampler(
                space, answer, gradients, self._history, self._token_cache, random
            )
            candidates.append(sampler.candidates(queries, self.attack.max_edits))
        with self._precision():
            worst = worst_of(scores, samples, candidates)
        return with_inputs(samples, worst)

    def _losses(self, samples: Sequence[Sample]) -> Tensor:
        # A transformer learns without dropout, so that it meets the very edits that were rated.
        with self._precision(), nullcontext() if self.student.is_transformer else learning():
            return self.student.losses([i for i, _ in samples], [a for _, a in samples]).float()

    def _precision(self) -> AbstractContextManager[None]:
        is_safe = self.student.is_transformer and self.student.task.has_labels
        return mixed_precision(self.student.device) if is_safe else nullcontext()
