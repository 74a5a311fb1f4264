"""Checks that a faster way to run many rows agrees with the plain model, and by what tolerance.

A shortcut is trusted only at the lengths where it has been checked. The tolerance comes from how
far batching moves the margins of some probe sentences.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from seqfool.core.capabilities import Scores
from seqfool.core.crashes import is_out_of_memory
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer
from seqfool.models.backends.tensors import cudnn_precision_is_chosen, widened
from seqfool.models.speed import kernels

Row = TypeVar("Row")
Logits = Sequence[Tensor] | Tensor
"""Each row has one tensor [step, choice]."""
Shortcut = Callable[[list[Row]], Logits]


class Shortcuts:
    """It records which of a model's shortcuts have passed their check. Batching is one of them."""

    def __init__(self) -> None:
        self.allowed = True
        """This is false for a model whose every row must run alone."""
        self.longer_covers_shorter = False
        """This is true for a causal model, which computes every prefix of a row on its way."""
        self.refuted: set[str] = set()
        self._confirmed: set[tuple[str, int, bool]] = set()
        self._is_measuring = False
        self._checks = True

    def unchecked(self) -> "Shortcuts":
        """Return a record that trusts the shortcuts that have held, for a copy that only ranks."""
        own = Shortcuts()
        own.refuted, own._checks = set(self.refuted), False
        return own

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Forget all checks, and run plain batches unchecked, so that their noise shows."""
        self.allowed, self.refuted, self._confirmed = True, set(), set()
        self._is_measuring = True
        try:
            yield
        finally:
            self._is_measuring = False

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
        plain: Callable[[Row], Tensor],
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
    with kernels.using(kernels.exact_kernel()):
        return shortcut(rows)


def _shape(name: str, lengths: Sequence[int]) -> tuple[str, int, bool]:
    """Return what a passed check covers: the batch's greatest length, and whether it is padded."""
    return name, max(lengths), min(lengths) < max(lengths)


def margin_error(one: Tensor, other: Tensor) -> float:
    """Return the largest change in any margin between two sets of logits [step, choice]."""
    if one.shape != other.shape:
        return torch.inf
    one, other = widened(one), widened(other)
    # A banned choice is -inf in both, and NaN in both is the model's own answer.
    same = (one == other) | (one.isnan() & other.isnan())
    difference = (one - other).masked_fill(same, 0)
    return float((difference.amax(dim=-1) - difference.amin(dim=-1)).max())


def by_equal_lengths(rows: list[Row], lengths: Sequence[int], run: Shortcut[Row]) -> Logits:
    """Call `run` once for each length, so that nothing is padded."""
    if min(lengths) == max(lengths):
        return run(rows)
    found: dict[int, Tensor] = {}
    for length in dict.fromkeys(lengths):
        numbers = [number for number, own in enumerate(lengths) if own == length]
        found.update(zip(numbers, run([rows[number] for number in numbers]), strict=True))
    return [found[number] for number in range(len(rows))]


def logits_at(module: Any, positions: Sequence[int], **arguments: Any) -> Tensor:
    """Return a language model's logits [position, vocabulary], running its costly head only there.

    `positions` count the tokens of the whole batch, row after row.
    """
    index, narrowed = torch.tensor(positions, dtype=torch.long), []

    def narrow(head: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        narrowed.append(head)  # Some models never call this layer.
        return inputs[0].flatten(0, 1)[index][None]

    with module.get_output_embeddings().register_forward_pre_hook(narrow):
        logits: Tensor = module(**arguments, return_dict=True).logits.flatten(0, 1)
    return logits if narrowed else logits[index]


PROBES = (
    "the film is good",
    "the story is bad",
    "it was not long",
    "we said it all",
    "he sat with them",
    "a man and me",
)
"""These are of like length, so that some share a batch even where nothing is padded."""
SAFETY = 10
"""The tolerance is this many times the noise seen, since other texts may show more."""
LEAST_TOLERANCE = 1e-3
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


def rounds_coarsely(module: nn.Module, device: torch.device) -> bool:
    """Return whether any of the arithmetic is in half precision or TF32."""
    if any(weight.dtype in (torch.float16, torch.bfloat16) for weight in module.parameters()):
        return True
    if device.type not in ("cpu", "cuda"):
        return False
    if torch.is_autocast_enabled(device.type):
        return True
    if not hasattr(torch.backends, "fp32_precision"):  # Before PyTorch 2.9.
        return torch.get_float32_matmul_precision() != "highest"
    backends: Any = torch.backends
    if device.type == "cpu":
        operations = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    elif cudnn_precision_is_chosen():
        operations = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    else:
        operations = [backends.cuda.matmul]
    return any(each.fp32_precision in ("tf32", "bf16") for each in operations)


def scales_by_batch(module: nn.Module) -> bool:
    """Return whether the module has dynamic quantisation, in which a batch's rows interact."""
    return any("quantized.dynamic" in type(part).__module__ for part in module.modules())
