"""Choose devices, pad batches, run modules and compute losses, for every network."""

import hashlib
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from seqfool.core.capabilities import Surprisal
from seqfool.core.errors import InputError
from seqfool.core.locks import locked
from seqfool.core.replies import Place
from seqfool.models.speed import kernels
from seqfool.models.uses.answers import no_answer

Ids = tuple[int, ...]

IGNORED = -100
"""PyTorch's losses pass over this target."""
_IS_LEARNING = ContextVar("is_learning", default=False)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether the device has instructions for bfloat16. Emulating them is slow."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    # ONEDNN_MAX_CPU_ISA can forbid oneDNN to use them.
    may_use_them = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: False)
    return bool(device.type == "cpu" and has_instructions() and may_use_them())


def pad(rows: Sequence[Sequence[int]], value: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return `rows` padded on the right to the longest of them, and their lengths."""
    longest = max(map(len, rows))
    padded = [[*row, *[value] * (longest - len(row))] for row in rows]
    lengths = [len(row) for row in rows]
    return torch.tensor(padded, device=device), torch.tensor(lengths, device=device)


def length_mask(ids: Tensor, lengths: Tensor) -> Tensor:
    """Return a mask [row, token] that is 1 for a real token and 0 for padding."""
    return (torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]).long()


def shared_start(rows: Sequence[Sequence[int]]) -> int:
    """Return how many tokens all of `rows` begin with. The rows must be of one type."""
    first, last = min(rows), max(rows)  # type: ignore[type-var]
    differing = (at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return next(differing, len(first))


def require_numbers(logits: Tensor, model_name: str) -> Tensor:
    """Return `logits` [..., choice], or raise if they are NaN, which an argmax would hide."""
    if not logits.amax(dim=-1).isfinite().all():
        raise no_answer(model_name)
    return logits


def widened(values: Tensor) -> Tensor:
    """Cast to single precision at least. Double precision stays, since a cast could make a tie."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def logits_from(probabilities: Tensor) -> Tensor:
    """Return finite logits [..., choice], in which the best choice leads, however narrowly."""
    probabilities = widened(probabilities)
    least = torch.finfo(probabilities.dtype).tiny
    # Two close numbers may have one logarithm, but their ratio is never 1.
    ratios = probabilities / probabilities.amax(dim=-1, keepdim=True).detach()
    is_all_zero = (probabilities <= 0).all(dim=-1, keepdim=True)
    return ratios.masked_fill(is_all_zero, 1).clamp(min=least).log()


def top_margin(logits: Tensor) -> Tensor:
    """Return the lead of the best choice over the second, from [..., choice] to [...]."""
    best = logits.topk(2, dim=-1).values
    return best[..., 0] - best[..., 1]


@contextmanager
def learning() -> Iterator[None]:
    """Make `eval_mode` leave dropout on."""
    token = _IS_LEARNING.set(True)
    try:
        yield
    finally:
        _IS_LEARNING.reset(token)


@contextmanager
def eval_mode(module: nn.Module) -> Iterator[None]:
    """Run `module` with dropout off, and hand it back in the mode that each part had."""
    # Some of these settings hold for the whole process, so one thread at a time changes them.
    parts = list(module.modules())
    with locked(torch), kernels.installed(parts), ExitStack() as stack:
        training = [] if _IS_LEARNING.get() else [part for part in parts if part.training]
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            stack.enter_context(_exact_cudnn())
        if "torch._dynamo" in sys.modules:
            # Compiled code would pass over our hooks, and be compiled anew for many shapes.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        try:
            _set_training(training, False)
            yield
        finally:
            _set_training(training, True)


def _set_training(parts: Iterable[nn.Module], mode: bool) -> None:
    for part in parts:
        if "training" in vars(part):
            vars(part)["training"] = mode  # A module's own __setattr__ is slow.
        else:  # A scripted or compiled module keeps it elsewhere.
            part.training = mode


def cudnn_precision_is_chosen() -> bool:
    """Return whether the user set an `fp32_precision`, which rules out the older TF32 flag."""
    if getattr(torch.backends.cudnn, "fp32_precision", "none") != "none":
        return True
    try:
        _ = torch.backends.cudnn.allow_tf32
    except RuntimeError:
        return True
    return False


@contextmanager
def _exact_cudnn() -> Iterator[None]:
    """Turn off cuDNN's TF32 rounding. For gradients turn off cuDNN, whose RNNs need train mode."""
    cudnn = torch.backends.cudnn
    with ExitStack() as stack:
        stack.callback(setattr, cudnn, "enabled", cudnn.enabled)
        cudnn.enabled = cudnn.enabled and not torch.is_grad_enabled()
        if not cudnn_precision_is_chosen() and cudnn.allow_tf32:
            stack.callback(setattr, cudnn, "allow_tf32", True)
            cudnn.allow_tf32 = False
        yield


@contextmanager
def replacing(embedding: nn.Module, vectors: Tensor) -> Iterator[None]:
    """Make the first call of `embedding` give `vectors` [token, width], for a batch of one row.

    Later calls are left alone, since a decoder may share the layer.
    """
    waiting = [vectors]

    def replace(_module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        if not waiting:
            return output
        # Longformer and its like pad the tokens further before they look them up.
        padding = output.flatten(0, -2)[len(vectors) :]
        return torch.cat([waiting.pop().to(output), padding]).view(output.shape)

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


def device_of(module: nn.Module) -> torch.device:
    """Return where `module` computes, even if accelerate has offloaded its weights."""
    device = next(module.parameters()).device
    hook = getattr(module, "_hf_hook", None)
    return torch.device(hook.execution_device) if device.type == "meta" and hook else device


def weights_digest(module: nn.Module, *more: object) -> str:
    """Hash the weights and `more`. Run folders store the hash, so it must never change."""
    digest = hashlib.sha256(repr(more).encode())
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor):
            tensor = _offloaded_weight(module, name) if value.is_meta else value
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _offloaded_weight(module: nn.Module, name: str) -> Tensor:
    from accelerate.utils import align_module_device  # type: ignore[import-untyped]

    path, _, own_name = name.rpartition(".")
    owner = module.get_submodule(path)
    with align_module_device(owner, "cpu"):
        weight: Tensor = getattr(owner, own_name).detach()
    return weight


def cross_entropies(logits: Tensor, forced: Tensor) -> Tensor:
    """Return flat losses, from logits [..., choice] and the targets [...] that are not IGNORED."""
    forced = forced.flatten().to(logits.device)
    each = nn.functional.cross_entropy(logits.flatten(0, -2).float(), forced, reduction="none")
    return each[forced != IGNORED]


def surprisals_at(places: Sequence[Place | None], losses: Tensor) -> list[Surprisal]:
    """Return each token's loss in bits, with its span in the text. Special tokens are left out."""
    bits = (losses / math.log(2)).tolist()
    return [Surprisal(p.start, p.end, b) for p, b in zip(places, bits, strict=True) if p]


@torch.no_grad()
def perplexity_of(passes: Iterable[tuple[Tensor, Sequence[int]]]) -> dict[str, float]:
    """Score pairs of logits [token, choice] and the tokens that really followed."""
    loss, right, count = 0.0, 0, 0
    for logits, following in passes:
        ids = torch.tensor(following, dtype=torch.long, device=logits.device)
        loss += nn.functional.cross_entropy(logits.float(), ids, reduction="sum").item()
        right += int((logits.argmax(dim=1) == ids).sum())
        count += len(following)
    if not count:
        raise InputError("There is no token to predict. Give rows of at least two words.")
    return {"perplexity": math.exp(loss / count), "accuracy": right / count, "tokens": count}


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
