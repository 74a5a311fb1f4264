"""How each edit would move the embeddings (its delta), even if it changes the tokenisation.

Where one token replaces one, the delta is the difference of their embeddings. Otherwise the words
around the edit are tokenised again, and the new tokens are stretched or squeezed over the old ones
that they replace. Each old token then moves to an average of new ones.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import Edit
from seqfool.edits.space import EditSpace
from seqfool.search.protocol import GradientResult
from seqfool.search.sites import span_seen

MAX_WORD_CONTEXT = 32


class EmbeddingDeltas:
    """The delta of each move in `slots`. Moves that leave the tokens as they are get none.

    A move is known by its index here. `edit` gives its `Edit`.
    """

    def __init__(
        self, slots: Sequence[Slot], base: Candidate, gradient_result: GradientResult
    ) -> None:
        self.slots: list[Slot] = []
        """The slot of each move."""
        self._choices: list[int] = []
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        self._new_ids: list[Sequence[int]] = []
        self._tokens, self._model = gradient_result.tokens, gradient_result.model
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
        for choice, new in enumerate(pieces):
            one_for_one = last - first == 1 == len(new) and new[0] != ids[first]
            change = (first, last, new) if one_for_one else _difference(ids, first, last, new)
            if change:
                self.slots.append(slot)
                self._choices.append(choice)
                self._firsts.append(change[0])
                self._lasts.append(change[1])
                self._new_ids.append(change[2])

    def _stretched(self) -> tuple[NDArray[Any], ...]:
        """Line up each move's new tokens with its old ones.

        Gives four arrays, with an entry for each old and new token that overlap: the move, the old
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
        """The tokens that a move takes out, and those that it puts in."""
        return self._tokens.ids[self._firsts[move] : self._lasts[move]], self._new_ids[move]

    def _total(self, table: Tensor) -> Tensor:
        """From a table [old token, new token], each move's sum weighted by overlap: [move]."""
        values = table[self._places, self._ids] * self._shares
        return torch.zeros(len(self)).index_add_(0, self._owners, values)

    def along(self, direction: Tensor) -> Tensor:
        """Each delta's dot product with `direction` [token, width]: [move]."""
        used = direction[self._used]
        return self._total(used @ self._new.T - (used * self._old).sum(dim=1, keepdim=True))

    @cached_property
    def squared_lengths(self) -> Tensor:
        return self._total(torch.cdist(self._old, self._new).square())

    @cached_property
    def _distances(self) -> Tensor:
        """Squared lengths. A delta of about zero gets infinity, or it would always be nearest."""
        lengths = self.squared_lengths
        return lengths.masked_fill(lengths < 1e-4 * lengths.mean(), torch.inf)

    def nearest_distance(self) -> float | None:
        return float(self._distances.min().sqrt()) if self and self._distances.any() else None

    def new_tokens_along(self, vector: Tensor, origin: Tensor) -> Tensor:
        """For each move, the sum over its new tokens of (embedding - origin) . vector."""
        counts = torch.from_numpy(self._new_counts / self._old_counts).float()
        return counts * self._total(((self._new - origin) @ vector).expand(len(self._used), -1))

    def covered(self, weights: Tensor) -> Tensor:
        """For each move, the sum of `weights` over the old tokens that it changes."""
        return self._total(weights[self._used, None].expand(-1, len(self._new)))

    def has_legal(self, space: EditSpace, base: Candidate) -> bool:
        return any(space.extensions(base, map(self.edit, range(len(self)))))

    def nearest(self, step: Tensor, legal: Callable[[Edit], object]) -> Edit | None:
        """The legal move whose delta is nearest to `step`, or None if staying put is nearer."""
        gains = 2 * self.along(step) - self._distances
        for move in gains.argsort(descending=True, stable=True)[: int((gains > 0).sum())].tolist():
            if legal(self.edit(move)):
                return self.edit(move)
        return None

    def ray(
        self, direction: Tensor, legal: Callable[[Edit], object]
    ) -> Iterator[tuple[float, Edit]]:
        """The legal moves that become nearest in turn as a step along `direction` grows.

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
    """The part of replacing `ids[first:last]` by `new` that really changes, or None.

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
