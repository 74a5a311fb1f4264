"""Take gradients, and find the step in embedding space (the delta) of each edit.

Where one token replaces one, the delta is the difference of their embeddings. Otherwise the words
around the edit are tokenised again, and the new tokens are stretched or squeezed over the old ones
that they replace. Each old token then moves to an average of new ones.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqfool.core.capabilities import Gradients
from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import Edit, offset_after
from seqfool.core.replies import Answer, Tokens
from seqfool.edits.space import EditSpace
from seqfool.search.protocol import Gradient

MAX_MOVES = 250_000
"""A long text's moves are ranked only at its most sensitive tokens, up to this many."""
MAX_WORD_CONTEXT = 32


class GradientResult(NamedTuple):
    values: Tensor
    gradients: Tensor
    """The gradients are [value, token, width], and cost one backward pass a value."""
    tokens: Tokens
    model: Gradients

    def sensitive_tokens(self, slots: Sequence[Slot], base: Candidate) -> dict[int, list[Slot]]:
        """Group slots by the token at which each starts, from the largest gradient down."""
        by_token: dict[int, list[Slot]] = {}
        for slot in slots:
            if (token := self.tokens.at(slot.field, _span_now(base, slot)[0])) is not None:
                by_token.setdefault(token, []).append(slot)
        norms = self.gradients[0].norm(dim=1).tolist()
        kept, moves = {}, 0
        for token in sorted(by_token, key=lambda token: -norms[token]):
            if moves < MAX_MOVES:
                kept[token] = by_token[token]
                moves += sum(len(slot.replacements) for slot in by_token[token])
        return kept

    def deltas(self, slots: Sequence[Slot], base: Candidate) -> "EmbeddingDeltas":
        return EmbeddingDeltas(slots, base, self)


@torch.inference_mode(False)
@torch.enable_grad()
def take_gradient(model: Gradients, answer: Answer, request: Gradient) -> GradientResult:
    """Differentiate `request.measure` by the input's embeddings, with `answer` forced.

    The `.grad` of the model's weights is left as it was.
    """
    tokens = model.tokenise(request.input)
    vectors = model.vectors(tokens.ids)
    if request.fade:
        vectors = vectors + request.fade * model.towards_average(tokens)
    vectors = (vectors if request.offset is None else vectors + request.offset).requires_grad_()
    values = request.measure(model.forced_logits(tokens, vectors, answer))
    # Filled in place: for a long text, each copy of this takes hundreds of megabytes.
    gradients = vectors.new_empty(len(values), *vectors.shape)
    for number, value in enumerate(values):
        gradients[number] = torch.autograd.grad(
            value, vectors, retain_graph=True, materialize_grads=True
        )[0]
    return GradientResult(values.detach().cpu(), gradients.nan_to_num_(), tokens, model)


def _span_now(base: Candidate, slot: Slot) -> tuple[int, int]:
    """Return where a slot of the original lies in the text of `base`."""
    length = len(base.input.field(slot.field))
    start = min(offset_after(base.edits, slot.field, slot.start), length)
    return start, min(start + slot.end - slot.start, length)


def span_seen(base: Candidate, slot: Slot) -> tuple[int, int]:
    """Return where a slot lies within the whole segment that the model reads for `base`."""
    start, end = _span_now(base, slot)
    seen_at = base.input.offset(slot.field, start)
    return seen_at, seen_at + end - start


class EmbeddingDeltas:
    """Hold the delta of each move in `slots` that changes the tokens, under an index."""

    def __init__(self, slots: Sequence[Slot], base: Candidate, result: GradientResult) -> None:
        self.slots: list[Slot] = []
        """Each move comes from the slot at its index."""
        self._choices: list[int] = []
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        self._new_ids: list[Sequence[int]] = []
        self._tokens, self._model = result.tokens, result.model
        for slot in slots:
            self._add(slot, base)
        self._old_counts = np.subtract(self._lasts, self._firsts).astype(np.int64)
        self._new_counts = np.fromiter(map(len, self._new_ids), np.int64)
        owners, places, ids, shares = map(torch.from_numpy, self._stretched())
        self._owners, self._shares = owners, shares.float()
        self._used, self._places = torch.unique(places, return_inverse=True)
        distinct, self._ids = torch.unique(ids, return_inverse=True)
        # Each embedding is held once: [new token, width] and [old token, width].
        self._new = self._model.vectors(distinct.tolist())
        self._old = self._model.vectors([self._tokens.ids[at] for at in self._used.tolist()])

    def _add(self, slot: Slot, base: Candidate) -> None:
        text, ids = base.input.seen(slot.field), self._tokens.ids
        start, end = span_seen(base, slot)
        left, right = _whole_words(text, start, end)
        first, last = self._tokens.covering(slot.field, left, right)
        head, tail = text[left:start], text[end:right]
        pieces = self._model.pieces([head + each + tail for each in slot.replacements])
        is_one, count = last - first == 1, len(self._choices)
        for choice, piece in enumerate(pieces):
            start, end, new = first, last, piece
            if not (is_one and len(new) == 1 and new[0] != ids[first]):
                if not (change := _difference(ids, first, last, new)):
                    continue
                start, end, new = change
            self._choices.append(choice)
            self._firsts.append(start)
            self._lasts.append(end)
            self._new_ids.append(new)
        self.slots += [slot] * (len(self._choices) - count)

    def _stretched(self) -> tuple[NDArray[Any], ...]:
        """Line up each move's new tokens with its old ones.

        The four arrays have an entry for each old and new token that overlap: the move, the old
        token's index in the text, the new token's id, and the share of the old that it covers.
        """
        pairs = self._old_counts * self._new_counts
        owners = np.repeat(np.arange(len(pairs)), pairs)
        olds, counts = self._old_counts[owners], self._new_counts[owners]
        a, b = np.divmod(np.arange(len(owners)) - (pairs.cumsum() - pairs)[owners], counts)
        overlaps = np.minimum((a + 1) * counts, (b + 1) * olds) - np.maximum(a * counts, b * olds)
        flat = np.fromiter(chain.from_iterable(self._new_ids), np.int64)
        ids = flat[(self._new_counts.cumsum() - self._new_counts)[owners] + b]
        places = np.array(self._firsts, np.int64)[owners] + a
        return tuple(each[overlaps > 0] for each in (owners, places, ids, overlaps / counts))

    def __len__(self) -> int:
        return len(self.slots)

    def edit(self, move: int) -> Edit:
        return self.slots[move].edit(self._choices[move])

    def change(self, move: int) -> tuple[Sequence[int], Sequence[int]]:
        """Return the tokens that a move takes out, and those that it puts in."""
        return self._tokens.ids[self._firsts[move] : self._lasts[move]], self._new_ids[move]

    def _total(self, table: Tensor) -> Tensor:
        """Sum a table [old token, new token] for each move, weighted by overlap."""
        values = table[self._places, self._ids] * self._shares
        return torch.zeros(len(self)).index_add_(0, self._owners, values)

    def along(self, direction: Tensor) -> Tensor:
        """Return each delta's dot product with `direction` [token, width]."""
        used = direction[self._used]
        return self._total(used @ self._new.T - (used * self._old).sum(dim=1, keepdim=True))

    @cached_property
    def squared_lengths(self) -> Tensor:
        return self._total(torch.cdist(self._old, self._new).square())

    @cached_property
    def _distances(self) -> Tensor:
        """Return the squared lengths, with infinity for about zero, which is always nearest."""
        lengths = self.squared_lengths
        return lengths.masked_fill(lengths < 1e-4 * lengths.mean(), torch.inf)

    def nearest_distance(self) -> float | None:
        return float(self._distances.min().sqrt()) if self and self._distances.any() else None

    def new_tokens_along(self, vector: Tensor, origin: Tensor) -> Tensor:
        """For each move, sum (embedding - origin) . vector over its new tokens."""
        counts = torch.from_numpy(self._new_counts / self._old_counts).float()
        return counts * self._total(((self._new - origin) @ vector).expand(len(self._used), -1))

    def covered(self, weights: Tensor) -> Tensor:
        """For each move, sum `weights` over the old tokens that it changes."""
        return self._total(weights[self._used, None].expand(-1, len(self._new)))

    def has_legal(self, space: EditSpace, base: Candidate) -> bool:
        return any(space.extensions(base, map(self.edit, range(len(self)))))

    def nearest(self, step: Tensor, legal: Callable[[Edit], object]) -> Edit | None:
        """Return the legal move whose delta is nearest to `step`, or None if zero is nearer."""
        gains = 2 * self.along(step) - self._distances
        for move in gains.argsort(descending=True, stable=True)[: int((gains > 0).sum())].tolist():
            if legal(self.edit(move)):
                return self.edit(move)
        return None

    def ray(
        self, direction: Tensor, legal: Callable[[Edit], object]
    ) -> Iterator[tuple[float, Edit]]:
        """Yield the legal moves that become nearest in turn as a step along `direction` grows.

        Each comes with the step size at which it does. Apart from a term that all moves share, a
        move's squared distance is linear in the step size. So the nearest move follows the lower
        envelope of those lines, and none is skipped.
        """
        lengths, rates = self._distances.double(), 2 * self.along(direction).double()
        usable = (rates > 0) & lengths.isfinite()
        length = rate = 0.0
        while usable.any():
            crossings = ((lengths - length) / (rates - rate)).masked_fill(~usable, torch.inf)
            move = int(crossings.argmin())
            usable[move] = False
            if legal(self.edit(move)):
                yield float(crossings[move]), self.edit(move)
                length, rate = float(lengths[move]), float(rates[move])
                usable &= rates > rate


def _whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span to the white space around it, with the space that subwords begin with."""
    left, right = start, end
    while left > max(start - MAX_WORD_CONTEXT, 0) and not text[left - 1].isspace():
        left -= 1
    while right < min(end + MAX_WORD_CONTEXT, len(text)) and not text[right].isspace():
        right += 1
    if text[left - 1 : left] == " ":
        left -= 1
    return left, right


def _difference(
    ids: Sequence[int], first: int, last: int, new: Sequence[int]
) -> tuple[int, int, Sequence[int]] | None:
    """Return the part of replacing `ids[first:last]` by `new` that really changes, or None.

    A pure insertion or deletion takes in a neighbouring token, so that neither side is empty.
    """
    start, end = 0, len(new)
    while first < last and start < end and ids[first] == new[start]:
        first, start = first + 1, start + 1
    while first < last and start < end and ids[last - 1] == new[end - 1]:
        last, end = last - 1, end - 1
    if first < last and start < end:
        return first, last, new[start:end]
    if first == last and start == end:
        return None
    if first > 0:
        return first - 1, last, (ids[first - 1], *new[start:end])
    return (first, last + 1, (*new[start:end], ids[last])) if last < len(ids) else None
