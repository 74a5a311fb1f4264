"""Edits seen as displacements of the embeddings, even where they change the tokenisation.

The words around an edit are tokenised afresh. What differs from the old tokens is stretched
or squeezed over them, so that each old token moves to an average of new ones. Where one
token replaces one, that is just the difference of their embeddings.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqfool.attacks.protocol import Slope
from seqfool.core.edits import Edit, offset_after
from seqfool.core.model import Tokens
from seqfool.core.slots import Slot
from seqfool.core.space import Candidate, EditSpace

MAX_MOVES = 250_000
"""A long text's moves are estimated only at its most sensitive tokens, up to this many."""
MAX_WORD_CONTEXT = 32


def span_now(base: Candidate, slot: Slot) -> tuple[int, int]:
    """Where a slot of the original lies in the text of `base`."""
    length = len(base.input.field(slot.field))
    start = min(offset_after(base.edits, slot.field, slot.start), length)
    return start, min(start + slot.end - slot.start, length)


def sites(slots: Sequence[Slot], base: Candidate, tokens: Tokens) -> dict[int, list[Slot]]:
    """The slots, grouped by the token at which each starts."""
    grouped: dict[int, list[Slot]] = {}
    for slot in slots:
        token = tokens.at(slot.field, span_now(base, slot)[0])
        if token is not None:
            grouped.setdefault(token, []).append(slot)
    return grouped


def sensitive_sites(slots: Sequence[Slot], base: Candidate, slope: Slope) -> dict[int, list[Slot]]:
    """`sites` from the largest gradient down, cut at MAX_MOVES."""
    sizes = slope.gradients[0].norm(dim=1).tolist()
    kept, moves = {}, 0
    for token, own in sorted(sites(slots, base, slope.tokens).items(), key=lambda s: -sizes[s[0]]):
        if moves >= MAX_MOVES:
            break
        kept[token] = own
        moves += sum(len(slot.replacements) for slot in own)
    return kept


class Shifts:
    """The displacement that each move of some slots makes. Moves that make none are left out."""

    def __init__(self, slots: Sequence[Slot], base: Candidate, slope: Slope) -> None:
        self.slots: list[Slot] = []
        """The slot of each move."""
        self._choices: list[int] = []
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        self._news: list[Sequence[int]] = []
        self._tokens, self._lexicon = slope.tokens, slope.lexicon
        for slot in slots:
            self._add(slot, base)
        self._olds = np.subtract(self._lasts, self._firsts).astype(np.int64)
        self._counts = np.fromiter(map(len, self._news), np.int64)
        owners, places, ids, shares = map(torch.from_numpy, self._stretched())
        self._owners, self._shares = owners, shares.float()
        self._used, self._places = torch.unique(places, return_inverse=True)
        distinct, self._ids = torch.unique(ids, return_inverse=True)
        self._new = self._lexicon.vectors(distinct.tolist())
        self._old = self._lexicon.vectors([self._tokens.ids[at] for at in self._used.tolist()])

    def _add(self, slot: Slot, base: Candidate) -> None:
        shift, ids = base.input.offset(slot.field), self._tokens.ids
        text = base.input.seen(slot.field)
        start, end = (edge + shift for edge in span_now(base, slot))
        left, right = _whole_words(text, start, end)
        first, last = self._tokens.covering(slot.field, left - shift, right - shift)
        head, tail = text[left:start], text[end:right]
        pieces = self._lexicon.pieces([head + each + tail for each in slot.replacements])
        for choice, new in enumerate(pieces):
            one_for_one = last - first == 1 == len(new) and new[0] != ids[first]
            if change := (first, last, new) if one_for_one else _difference(ids, first, last, new):
                self.slots.append(slot)
                self._choices.append(choice)
                self._firsts.append(change[0])
                self._lasts.append(change[1])
                self._news.append(change[2])

    def _stretched(self) -> tuple[NDArray[Any], ...]:
        """For each overlap: the move, the old token's place, the new token, and its share."""
        pairs = self._olds * self._counts
        owners = np.repeat(np.arange(len(pairs)), pairs)
        olds, counts = self._olds[owners], self._counts[owners]
        a, b = np.divmod(np.arange(len(owners)) - (pairs.cumsum() - pairs)[owners], counts)
        overlaps = np.minimum((a + 1) * counts, (b + 1) * olds) - np.maximum(a * counts, b * olds)
        flat = np.fromiter(chain.from_iterable(self._news), np.int64)
        ids = flat[(self._counts.cumsum() - self._counts)[owners] + b]
        places = np.array(self._firsts, np.int64)[owners] + a
        return tuple(each[overlaps > 0] for each in (owners, places, ids, overlaps / counts))

    def __len__(self) -> int:
        return len(self.slots)

    def edit(self, move: int) -> Edit:
        return self.slots[move].edit(self._choices[move])

    def change(self, move: int) -> tuple[Sequence[int], Sequence[int]]:
        """The tokens that a move takes out, and those that it puts in."""
        return self._tokens.ids[self._firsts[move] : self._lasts[move]], self._news[move]

    def _total(self, table: Tensor) -> Tensor:
        """Sum a value for each (old token, new token) over each move."""
        values = table[self._places, self._ids] * self._shares
        return torch.zeros(len(self)).index_add_(0, self._owners, values)

    def along(self, direction: Tensor) -> Tensor:
        """Each displacement's dot product with `direction` [token, width]."""
        used = direction[self._used]
        return self._total(used @ self._new.T - (used * self._old).sum(dim=1, keepdim=True))

    @cached_property
    def squared_lengths(self) -> Tensor:
        return self._total(torch.cdist(self._old, self._new).square())

    @cached_property
    def _distances(self) -> Tensor:
        """Squared lengths for projecting. Doubling a letter displaces nothing, so is never near."""
        lengths = self.squared_lengths
        return lengths.masked_fill(lengths < 1e-4 * lengths.mean(), torch.inf)

    def nearest_distance(self) -> float | None:
        return float(self._distances.min().sqrt()) if self and self._distances.any() else None

    def new_tokens_along(self, vector: Tensor, origin: Tensor) -> Tensor:
        """For each move, the sum over its new tokens of (embedding - origin) . vector."""
        counts = torch.from_numpy(self._counts / self._olds).float()
        return counts * self._total(((self._new - origin) @ vector).expand(len(self._used), -1))

    def covered(self, weights: Tensor) -> Tensor:
        """For each move, the sum of `weights` over the old tokens that it changes."""
        return self._total(weights[self._used, None].expand(-1, len(self._new)))

    def has_legal(self, space: EditSpace, base: Candidate) -> bool:
        return any(space.extensions(base, map(self.edit, range(len(self)))))

    def nearest(self, step: Tensor, legal: Callable[[Edit], object]) -> Edit | None:
        """The legal move nearest the embeddings plus `step`, if any is nearer than no move."""
        gains = 2 * self.along(step) - self._distances
        for move in gains.argsort(descending=True, stable=True)[: int((gains > 0).sum())].tolist():
            if legal(self.edit(move)):
                return self.edit(move)
        return None

    def ray(
        self, direction: Tensor, legal: Callable[[Edit], object]
    ) -> Iterator[tuple[float, Edit]]:
        """Each legal move that becomes nearest as a step along `direction` grows, and when.

        A move's squared distance is linear in the step, but for a term that all moves share.
        So the nearest follows the lower envelope of lines, and no step size is ever skipped.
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
    return left - (text[left - 1 : left] == " "), right


def _difference(
    ids: Sequence[int], first: int, last: int, new: Sequence[int]
) -> tuple[int, int, Sequence[int]] | None:
    """Drop what `ids[first:last]` and `new` share at each end, leaving neither empty."""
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
