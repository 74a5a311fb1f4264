"""PyTorch helpers that the adapters share."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from seqfool.core.errors import InputError

DEVICES = ("auto", "cpu", "cuda", "mps")
IGNORED = -100
"""The target that PyTorch's losses pass over."""
_IS_LEARNING = ContextVar("is_learning", default=False)


def choose_device(name: str) -> torch.device:
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, present in available.items() if present))
    kind, numbered, number = name.partition(":")
    if kind not in available or (numbered and not number.isdigit()):
        raise InputError(f"Unknown device {name!r}. Choose from: {', '.join(DEVICES)}.")
    if not available[kind] or (kind == "cuda" and int(number or 0) >= torch.cuda.device_count()):
        raise InputError(f"PyTorch finds no {name} device on this machine. Use --device cpu.")
    return torch.device(name)


def pad(rows: Sequence[Sequence[int]], value: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """`rows` padded on the right to the longest of them, and their lengths."""
    longest = max(map(len, rows))
    padded = [[*row, *[value] * (longest - len(row))] for row in rows]
    lengths = [len(row) for row in rows]
    return torch.tensor(padded, device=device), torch.tensor(lengths, device=device)


def length_mask(ids: Tensor, lengths: Tensor) -> Tensor:
    return (torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]).long()


def shared_start(rows: Sequence[Sequence[int]]) -> int:
    """How many tokens all of `rows` begin with. The rows must be of one type."""
    first, last = min(rows), max(rows)  # type: ignore[type-var]
    differing = (at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return next(differing, len(first))


def top_margin(logits: Tensor) -> Tensor:
    best = logits.topk(2, dim=-1).values
    return best[..., 0] - best[..., 1]


@contextmanager
def learning() -> Iterator[None]:
    """Within this, `borrowed` leaves dropout on."""
    token = _IS_LEARNING.set(True)
    try:
        yield
    finally:
        _IS_LEARNING.reset(token)


@contextmanager
def borrowed(module: nn.Module) -> Iterator[None]:
    """Run `module` with dropout off, and hand it back in the mode that each part had."""
    training = [part for part in module.modules() if part.training and not _IS_LEARNING.get()]
    with ExitStack() as stack:
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            # cuDNN refuses an RNN's backward pass in eval mode, and by default rounds to TF32.
            stack.enter_context(
                torch.backends.cudnn.flags(enabled=not torch.is_grad_enabled(), allow_tf32=False)
            )
        try:
            for part in training:
                part.training = False
            yield
        finally:
            for part in training:
                part.training = True


@contextmanager
def replacing(embedding: nn.Module, vectors: Tensor) -> Iterator[None]:
    """Make `embedding` give one row of `vectors` when first called; a decoder may call it again."""
    waiting = [vectors]

    def replace(_module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        return waiting.pop().to(output).view(output.shape) if waiting else output

    hook = embedding.register_forward_hook(replace)
    try:
        yield
    finally:
        hook.remove()
    if waiting:
        raise InputError(
            "The model never called its embedding layer, so it has no gradients to give. "
            "Use --method charmer, or wrap it with seqfool.from_function."
        )


def weights_digest(module: nn.Module, *more: object) -> str:
    digest = hashlib.sha256(repr(more).encode())
    for name, tensor in module.state_dict().items():
        if isinstance(tensor, Tensor):
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
