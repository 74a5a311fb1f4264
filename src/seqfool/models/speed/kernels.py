"""Quicker routines for a network's large linear layers, where nearly all of its time goes.

They stand in for a layer's `forward` only while seqfool runs it, and no weight is changed.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

FEWEST_WEIGHTS = 100_000
"""In a smaller layer the product takes less time than the call."""
LEAST_GAIN, PROBE_ROUNDS = 1.25, 15
"""The default routine is slow in its first rounds, and a wrong choice costs GPT-2 a third."""
USUAL_TOKENS = 96
BLOCK, LARGEST_BLOCK = 16, 128


class Kernel(ABC):
    @abstractmethod
    def forward(self, layer: nn.Module, inputs: Tensor) -> Tensor:
        """From [token, in] to [token, out]."""

    def backward(self, layer: nn.Module, gradients: Tensor) -> Tensor:
        """From [token, out] to [token, in]."""
        return gradients @ weight_of(layer)


_KERNEL: ContextVar[Kernel | None] = ContextVar("kernel", default=None)


def weight_of(layer: Any) -> Tensor:
    """[out, in]. GPT-2's layers hold it the other way round."""
    weight: Tensor = layer.weight.detach()
    return weight if isinstance(layer, nn.Linear) else weight.T


def _linear_layers(module: nn.Module) -> list[nn.Module]:
    """Those that are plainly linear, in single precision on the CPU, and that nothing wraps."""
    return [
        part
        for part in module.modules()
        if (type(part) is nn.Linear or _is_of_gpt2(part)) and _is_plain(part)
    ]


def large_layers(module: nn.Module) -> list[nn.Module]:
    return [layer for layer in _linear_layers(module) if _is_large(layer)]


def _is_large(layer: Any) -> bool:
    return bool(layer.weight.numel() >= FEWEST_WEIGHTS)


def _is_of_gpt2(part: nn.Module) -> bool:
    return (type(part).__module__, type(part).__name__) == ("transformers.pytorch_utils", "Conv1D")


def _is_plain(layer: Any) -> bool:
    weight = layer.weight
    return (
        type(weight) is nn.Parameter
        and (weight.dtype, weight.device.type) == (torch.float32, "cpu")
        and "forward" not in vars(layer)
    )


@contextmanager
def using(kernel: Kernel | None) -> Iterator[None]:
    """Within this, `installed` puts in `kernel`, unless another was chosen further out."""
    token = _KERNEL.set(_KERNEL.get() or kernel)
    try:
        yield
    finally:
        _KERNEL.reset(token)


@contextmanager
def installed(module: nn.Module) -> Iterator[None]:
    kernel = _KERNEL.get()
    if kernel is None or torch.is_autocast_enabled("cpu"):
        yield
        return
    layers = _linear_layers(module)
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
            flat = _ByItsInput.apply(flat, kernel, layer)  # type: ignore[no-untyped-call]
        else:
            flat = kernel.forward(layer, flat.detach())
        outputs = flat.view(*inputs.shape[:-1], -1)
    return outputs


class _ByItsInput(torch.autograd.Function):
    """The weights get no gradient, so no activation is kept for them."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, kernel: Kernel, layer: nn.Module) -> Tensor:
        context.kernel, context.layer = kernel, layer
        return kernel.forward(layer, inputs).float()

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.kernel.backward(context.layer, gradients), None, None


def _by_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = torch.ops.mkldnn._linear_pointwise
    outputs: Tensor = product(inputs.contiguous(), weight, bias, "none", [], "")
    return outputs


class OneDnn(Kernel):
    """Single precision by oneDNN, which on some processors is twice as quick as the default."""

    def forward(self, layer: Any, inputs: Tensor) -> Tensor:
        bias = None if layer.bias is None else layer.bias.detach()
        product = _in_blocks if len(inputs) < LARGEST_BLOCK else _by_onednn
        return product(inputs, weight_of(layer), bias)


class Bfloat16(Kernel):
    """Two to three times as quick where the processor has instructions for it, and less exact.

    Its outputs stay in bfloat16, so attention gains too, and sums with the residual stream do not
    lose precision. It keeps the weights in the layout that the instructions read, once for each
    direction that is used.
    """

    def __init__(self, spares_memory: bool = False) -> None:
        """If it `spares_memory`, short texts go backward by the layers' own weights."""
        self._spares_memory = spares_memory
        self._forward: dict[nn.Module, tuple[Tensor, Tensor | None]] = {}
        self._backward: dict[nn.Module, Tensor] = {}

    def forward(self, layer: Any, inputs: Tensor) -> Tensor:
        if layer not in self._forward:
            bias = None if layer.bias is None else layer.bias.detach().bfloat16()
            self._forward[layer] = _packed(weight_of(layer)), bias
        return _in_blocks(inputs, *self._forward[layer])

    def backward(self, layer: nn.Module, gradients: Tensor) -> Tensor:
        if self._spares_memory and len(gradients) < USUAL_TOKENS:
            return _in_blocks(gradients, weight_of(layer).T, None)
        if layer not in self._backward:
            self._backward[layer] = _packed(weight_of(layer).T)
        return _in_blocks(gradients, self._backward[layer], None).float()


def _in_blocks(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """oneDNN compiles and keeps a routine for each number of tokens, so it is shown only a few."""
    outputs = []
    for part in torch.split(inputs, LARGEST_BLOCK):
        block = nn.functional.pad(part.to(weight.dtype), (0, 0, 0, -len(part) % BLOCK))
        outputs.append(_by_onednn(block, weight, bias)[: len(part)])
    return torch.cat(outputs)


@torch.inference_mode(False)
def _packed(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(
        weight.bfloat16().contiguous(), USUAL_TOKENS
    )
    return packed


def _seconds(product: Callable[[], object]) -> float:
    started = time.perf_counter()
    product()
    return time.perf_counter() - started


@cache
def exact_kernel() -> Kernel | None:
    """oneDNN, if a probe shows that it gains here. It differs from the default only by rounding."""
    ones = partial(torch.ones, dtype=torch.float32, device="cpu")
    inputs, weight = ones(USUAL_TOKENS, 768), ones(3072, 768)
    products = [partial(each, inputs, weight, None) for each in (_by_onednn, nn.functional.linear)]
    try:
        rounds = [list(map(_seconds, products)) for _ in range(PROBE_ROUNDS)]
    except (AttributeError, RuntimeError):  # This build of PyTorch lacks it.
        return None
    quick, usual = map(min, zip(*rounds, strict=True))
    return OneDnn() if usual > LEAST_GAIN * quick else None
