"""Check that a faster way to run many rows agrees with the plain model.

A shortcut is trusted only at the lengths where it has been checked. The tolerance comes from how
far batching moves the margins of some probe sentences.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from seqfool.core.arrays import Array, is_tensor, namespace
from seqfool.core.capabilities import SINGLE_PRECISION, Scores
from seqfool.core.errors import is_out_of_memory
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer

Row = TypeVar("Row")
Logits = Sequence[Array] | Array
"""Each row has one array [step, choice]."""
Shortcut = Callable[[list[Row]], Logits]


class Shortcuts:
    """Record which of a model's shortcuts have passed their check. Batching is one of them."""

    def __init__(self) -> None:
        self.allowed = True
        """Where no shortcut is allowed, every row runs alone."""
        self.longer_covers_shorter = False
        """A causal model computes every prefix of a row, so a check covers shorter rows too."""
        self.refuted: set[str] = set()
        self._confirmed: set[tuple[str, int, bool]] = set()
        self._is_measuring = False
        self._checks = True

    def unchecked(self) -> "Shortcuts":
        """Return a record that trusts the shortcuts that have held, for a copy that only ranks."""
        own = Shortcuts()
        own.refuted, own._checks = set(self.refuted), False
        return own

    def calibrate(self, module: Any, is_coarse: bool, measure: Callable[[], float]) -> float:
        """Forget all checks, and return the tolerance for the noise that `measure` finds.

        If that noise is more than rounding explains, no shortcut is allowed from then on.
        """
        self.allowed, self.refuted, self._confirmed = True, set(), set()
        self._is_measuring = True  # Plain batches run unchecked, so that their noise shows.
        try:
            seen = measure()
        except Exception:  # A model that fails on a probe may still read the user's own rows.
            seen = math.inf
        finally:
            self._is_measuring = False
        is_rounding = math.isfinite(seen) and (is_coarse or seen <= MOST_ROUNDING_NOISE)
        # With dynamic quantisation, the rows of a batch interact.
        parts = () if module is None else module.modules()
        interact = any("quantized.dynamic" in type(part).__module__ for part in parts)
        self.allowed = is_rounding and not interact
        least = LEAST_COARSE_TOLERANCE if is_coarse else SINGLE_PRECISION
        return max(least, SAFETY * seen) if self.allowed else least

    def is_confirmed(self, name: str, lengths: Sequence[int]) -> bool:
        is_trusted = not self._checks or self._has_passed(*_shape(name, lengths))
        return is_trusted and name not in self.refuted

    def _has_passed(self, name: str, longest: int, is_padded: bool) -> bool:
        if not self.longer_covers_shorter:
            return (name, longest, is_padded) in self._confirmed
        return any(
            (own, was_padded) == (name, is_padded) and length >= longest
            for own, length, was_padded in self._confirmed
        )

    def run(
        self,
        rows: list[Row],
        lengths: Sequence[int],
        shortcuts: Mapping[str, Shortcut[Row]],
        plain: Callable[[Row], Array],
        tolerance: float,
    ) -> Logits:
        """Return the rows' logits by the first shortcut that holds, or else by `plain`.

        `shortcuts` go from the fastest to the plainest. The first batch of each length is checked
        against `plain`, and a shortcut that once disagrees is dropped. One row is always plain.
        """
        if len(rows) == 1 or not self.allowed:
            return [plain(row) for row in rows]
        if self._is_measuring:
            return _quickly(list(shortcuts.values())[-1], rows)
        for name, shortcut in shortcuts.items():
            if name in self.refuted:
                continue
            try:
                logits = _quickly(shortcut, rows)
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                # If this raises too, a row is to blame and not the shortcut.
                logits = [plain(row) for row in rows]
                self.refuted.add(name)
                return logits
            if self.is_confirmed(name, lengths):
                return logits
            # The shortest row has the most padding, and the last longest is deepest in a pack.
            by_length = sorted(range(len(rows)), key=lengths.__getitem__)
            checked = (by_length[0], by_length[-1])
            if all(margin_error(logits[n], plain(rows[n])) < tolerance / 2 for n in checked):
                self._confirmed.add(_shape(name, lengths))
                return logits
            self.refuted.add(name)
        return [plain(row) for row in rows]


def _quickly(shortcut: Shortcut[Row], rows: list[Row]) -> Logits:
    if "torch" not in sys.modules:
        return shortcut(rows)
    from seqfool.models.speed import kernels

    with kernels.using(kernels.exact_kernel()):
        return shortcut(rows)


def _shape(name: str, lengths: Sequence[int]) -> tuple[str, int, bool]:
    """Return what a passed check covers: the batch's greatest length, and whether it is padded."""
    return name, max(lengths), min(lengths) < max(lengths)


def margin_error(one: Array, other: Array) -> float:
    """Return the largest change in any margin between two sets of logits [step, choice]."""
    if one.shape != other.shape:
        return math.inf
    library = namespace(one)
    if is_tensor(one):  # Half precision is too coarse for a difference.
        one, other = (x.float() if x.element_size() < 4 else x for x in (one, other))
    # A banned choice is -inf in both, and NaN in both is the model's own answer.
    same = (one == other) | (library.isnan(one) & library.isnan(other))
    with np.errstate(invalid="ignore"):
        difference = library.where(same, 0, one - other)
        return float((library.amax(difference, -1) - library.amin(difference, -1)).max())


def by_equal_lengths(rows: list[Row], lengths: Sequence[int], run: Shortcut[Row]) -> Logits:
    """Call `run` once for each length, so that nothing is padded."""
    if min(lengths) == max(lengths):
        return run(rows)
    found: dict[int, Array] = {}
    for length in dict.fromkeys(lengths):
        numbers = [number for number, own in enumerate(lengths) if own == length]
        found.update(zip(numbers, run([rows[number] for number in numbers]), strict=True))
    return [found[number] for number in range(len(rows))]


PROBES = (
    "the film is good",
    "the story is bad",
    "it was not long",
    "we said it all",
    "he sat with them",
    "a man and me",
)
"""The probes are of like length, so that some share a batch even where nothing is padded."""
SAFETY = 10
"""The tolerance is this many times the noise seen, since other texts may show more."""
LEAST_COARSE_TOLERANCE = 0.5
MOST_ROUNDING_NOISE = 1e-3
"""Single precision cannot explain more than this: the rows of a batch must affect each other."""


def batch_noise(model: Scores, answers: Sequence[Answer]) -> float:
    """Return the largest difference between a probe's margin in a batch and its margin alone."""
    inputs = [Input.of(text) for text in PROBES]
    together = model.rate(inputs, answers).margins
    differences = []
    for strings, answer, margins in zip(inputs, answers, together, strict=True):
        alone = model.rate([strings], [answer]).margins[0]
        differences.append(alone - margins[: len(alone)])
    return float(abs(np.concatenate(differences)).max())
