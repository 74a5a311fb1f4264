"""Speed up a network's large linear layers, where nearly all of its time goes.

A kernel stands in for a layer's `forward` only while seqfool runs it, and changes no weight.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from timeit import Timer
from typing import Any

import torch
from torch import Tensor, nn

FEWEST_WEIGHTS = 100_000
"""In a smaller layer the product takes less time than the call."""

BLOCK = 16
USUAL_TOKENS = 96
LEAST_GAIN, PROBE_ROUNDS = 1.25, 15
"""The default routine is slow in its first rounds, and a wrong choice costs GPT-2 a third."""


class Kernel(ABC):
    @abstractmethod
    def forward(self, layer: nn.Module, inputs: Tensor) -> Tensor:
        """Map inputs [token, in] to outputs [token, out]."""

    def backward(self, layer: nn.Module, gradients: Tensor) -> Tensor:
        """Map gradients [token, out] to gradients [token, in]."""
        return gradients @ weight_of(layer)


_KERNEL: ContextVar[Kernel | None] = ContextVar("kernel", default=None)


def weight_of(layer: Any) -> Tensor:
    """Return the weight as [out, in]. GPT-2's layers hold it the other way round."""
    weight: Tensor = layer.weight.detach()
    return weight if isinstance(layer, nn.Linear) else weight.T


def _is_plainly_linear(part: Any) -> bool:
    """Return whether `part` is a linear layer in single precision on the CPU that nothing wraps."""
    kind = type(part)
    is_of_gpt2 = (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D")
    return (
        (kind is nn.Linear or is_of_gpt2)
        and type(part.weight) is nn.Parameter
        and (part.weight.dtype, part.weight.device.type) == (torch.float32, "cpu")
        and "forward" not in vars(part)
    )


def large_layers(module: nn.Module) -> list[nn.Module]:
    return [part for part in module.modules() if _is_plainly_linear(part) and _is_large(part)]


def _is_large(layer: Any) -> bool:
    return bool(layer.weight.numel() >= FEWEST_WEIGHTS)


@contextmanager
def using(kernel: Kernel | None) -> Iterator[None]:
    """Make `installed` put in `kernel`, unless an outer context has chosen another."""
    token = _KERNEL.set(_KERNEL.get() or kernel)
    try:
        yield
    finally:
        _KERNEL.reset(token)


@contextmanager
def installed(parts: Iterable[nn.Module]) -> Iterator[None]:
    """Run the linear layers among `parts` through the kernel that `using` has chosen, if any."""
    kernel = _KERNEL.get()
    if kernel is None or torch.is_autocast_enabled("cpu"):
        yield
        return
    layers = list(filter(_is_plainly_linear, parts))
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(_run, kernel, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _run(kernel: Kernel, layer: nn.Module, inputs: Tensor) -> Tensor:
    outputs: Tensor
    if inputs.is_nested or not inputs.numel() or not _is_large(layer):
        outputs = type(layer).forward(layer, inputs.float())
    else:
        flat = inputs.reshape(-1, inputs.shape[-1])
        if torch.is_grad_enabled():
            flat = _InputGradientOnly.apply(flat, kernel, layer)  # type: ignore[no-untyped-call]
        else:
            flat = kernel.forward(layer, flat.detach())
        outputs = flat.view(*inputs.shape[:-1], -1)
    return outputs


class _InputGradientOnly(torch.autograd.Function):
    """The weights get no gradient, so no activation is kept for them."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, kernel: Kernel, layer: nn.Module) -> Tensor:
        context.kernel, context.layer = kernel, layer
        return kernel.forward(layer, inputs).float()

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.kernel.backward(context.layer, gradients), None, None


def _by_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = torch.ops.mkldnn._linear_pointwise
    outputs: Tensor = product(inputs.contiguous(), weight, bias, "none", [], "")
    return outputs


def _in_blocks(product: Callable[..., Tensor], inputs: Tensor, *weights: Tensor | None) -> Tensor:
    """Pad the tokens to whole blocks, since oneDNN compiles and keeps a routine for each count."""
    padded = nn.functional.pad(inputs, (0, 0, 0, -len(inputs) % BLOCK))
    return product(padded, *weights)[: len(inputs)]


class OneDnn(Kernel):
    """This kernel runs single precision through oneDNN, which some processors do twice as fast."""

    def forward(self, layer: Any, inputs: Tensor) -> Tensor:
        bias = None if layer.bias is None else layer.bias.detach()
        return _in_blocks(_by_onednn, inputs, weight_of(layer), bias)


class Bfloat16(Kernel):
    """This kernel is less exact, and two to three times as fast where the processor has it.

    Its outputs stay in bfloat16, so attention gains too. The residual stream stays in single
    precision.
    """

    def __init__(self, exact_below: int = 0) -> None:
        """Gradients of fewer than `exact_below` tokens go backward in single precision."""
        self._exact_below = exact_below
        self._copies: dict[nn.Module, tuple[Tensor, Tensor | None]] = {}

    def forward(self, layer: Any, inputs: Tensor) -> Tensor:
        if layer not in self._copies:
            bias = None if layer.bias is None else layer.bias.detach().bfloat16()
            self._copies[layer] = weight_of(layer).bfloat16(), bias
        return _in_blocks(nn.functional.linear, inputs.bfloat16(), *self._copies[layer])

    def backward(self, layer: nn.Module, gradients: Tensor) -> Tensor:
        if len(gradients) < self._exact_below:
            return _in_blocks(_by_onednn, gradients, weight_of(layer).T)
        return _in_blocks(torch.matmul, gradients.bfloat16(), self._copies[layer][0]).float()


@cache
def exact_kernel() -> Kernel | None:
    """Return oneDNN's kernel if a timed probe shows that it gains. It differs only by rounding."""
    ones = partial(torch.ones, dtype=torch.float32, device="cpu")
    inputs, weight = ones(USUAL_TOKENS, 768), ones(3072, 768)
    timers = [Timer(partial(each, inputs, weight)) for each in (_by_onednn, nn.functional.linear)]
    try:
        rounds = [[timer.timeit(1) for timer in timers] for _ in range(PROBE_ROUNDS)]
    except (AttributeError, RuntimeError):  # This build of PyTorch lacks it.
        return None
    quick, usual = map(min, zip(*rounds, strict=True))
    return OneDnn() if usual > LEAST_GAIN * quick else None
