"""Train any model, with a learning-rate schedule, validation, checkpoints and resuming."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim import Optimizer

from seqfool.core.errors import InputError, SeqfoolError
from seqfool.models.backends.checkpoint import (
    MODEL_FILE,
    load_checkpoint,
    save_checkpoint,
    save_model,
)
from seqfool.models.backends.tensors import has_fast_bfloat16

STATE_FILE = "training.safetensors"
SECONDS_BETWEEN_CHECKPOINTS = 60.0
MOST_TIME_ON_CHECKPOINTS = 0.04
WARM_UP_SHARE = 0.02
DECAY_SHARE = 0.7


class Job(ABC):
    """A job holds one model and its data. A step's batch depends only on the seed and the step."""

    kind: str
    network: nn.Module
    config: dict[str, Any]
    steps: int
    seed: int
    data_fingerprint: str
    carried: dict[str, Tensor]
    """These tensors pass from one step to the next, so a checkpoint holds them."""
    validations = 12

    @abstractmethod
    def optimizers(self) -> list[Optimizer]: ...

    @abstractmethod
    def loss(self, step: int) -> Tensor: ...

    @abstractmethod
    def validate(self) -> dict[str, float]: ...

    def save_model(self, out: Path) -> None:
        save_model(out, self.kind, self.config, self.network)


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    loss: float
    validation: dict[str, float] | None


def _learning_rate_share(step: int, steps: int) -> float:
    """Return a share of the peak learning rate: it warms up, holds, then falls linearly to zero."""
    return min(1.0, (step + 1) / (WARM_UP_SHARE * steps), (steps - step) / (DECAY_SHARE * steps))


def fit(job: Job, out: Path, watch: Callable[[Progress], None]) -> dict[str, float]:
    """Train `job` into the folder `out`, resuming from any checkpoint there."""
    optimizers = job.optimizers()
    first_step = _resume(job, optimizers, out)
    groups = [(group, group["lr"]) for each in optimizers for group in each.param_groups]
    out.mkdir(parents=True, exist_ok=True)
    validation = None
    next_save = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    for step in range(first_step, job.steps):
        # Seeding each step makes dropout the same whether or not the run was resumed.
        torch.manual_seed(job.seed * 1_000_003 + step)
        for group, peak in groups:
            group["lr"] = peak * _learning_rate_share(step, job.steps)
        loss = _take_step(job, optimizers, step)
        done = step + 1
        due = done % math.ceil(job.steps / job.validations) == 0 or done == job.steps
        validation = _validate(job) if due else None
        if (started := time.monotonic()) > next_save or due:
            _save(job, optimizers, out, done)
            pause = (time.monotonic() - started) / MOST_TIME_ON_CHECKPOINTS
            next_save = time.monotonic() + max(SECONDS_BETWEEN_CHECKPOINTS, pause)
        watch(Progress(done, job.steps, loss, validation))
    if validation is None:
        _save(job, optimizers, out, job.steps)
    return validation or _validate(job)


def _take_step(job: Job, optimizers: list[Optimizer], step: int) -> float:
    job.network.train()
    job.network.zero_grad()
    loss = job.loss(step)
    if not loss.isfinite():
        raise SeqfoolError(f"Training diverged at step {step}. Try another --seed.")
    torch.autograd.backward(loss)
    nn.utils.clip_grad_norm_(job.network.parameters(), 1.0)
    for optimizer in optimizers:
        optimizer.step()
    return loss.item()


def _validate(job: Job) -> dict[str, float]:
    job.network.eval()
    with torch.no_grad():
        return job.validate()


def _identity(job: Job) -> dict[str, Any]:
    return {"model": job.config, "steps": job.steps, "seed": job.seed, "data": job.data_fingerprint}


def _save(job: Job, optimizers: list[Optimizer], out: Path, done: int) -> None:
    weights = job.network.state_dict()
    tensors = {f"network/{name}": value for name, value in weights.items()}
    tensors |= {f"carried/{name}": value for name, value in job.carried.items()}
    for number, optimizer in enumerate(optimizers):
        for parameter, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{number}/{parameter}/{key}": state[key] for key in state}
    progress = {"job": _identity(job), "done": done}
    save_checkpoint(out / STATE_FILE, f"{job.kind}-training", progress, tensors)
    job.save_model(out)


def _resume(job: Job, optimizers: list[Optimizer], out: Path) -> int:
    """Restore the job and its optimisers from the checkpoint in `out`. Return the steps done."""
    if not (out / STATE_FILE).exists():
        if (out / MODEL_FILE).exists() or (out / "config.json").exists():
            raise InputError(f"{out} already holds a model. Choose another --out folder.")
        return 0
    saved = load_checkpoint(out / STATE_FILE)
    differing = [key for key, value in _identity(job).items() if saved.config["job"][key] != value]
    if differing:
        raise InputError(
            f"{out} holds another training run (it differs in: {', '.join(differing)}). "
            "Repeat its command to resume it, or choose another --out folder."
        )

    def section(name: str) -> dict[str, Tensor]:
        found = (key for key in saved.tensors if key.startswith(f"{name}/"))
        return {key.removeprefix(f"{name}/"): saved.tensors[key] for key in found}

    job.network.load_state_dict(section("network"))
    job.carried = section("carried")
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in section(f"optimizer{number}").items():
            parameter, name = key.split("/")
            state.setdefault(int(parameter), {})[name] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return int(saved.config["done"])


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    """Compute in bfloat16 where the hardware makes that faster.

    Weights and optimiser stay in single precision, so a checkpoint resumes on any hardware.
    """
    with ExitStack() as stack:
        if has_fast_bfloat16(device):
            stack.enter_context(torch.autocast(device.type, torch.bfloat16))
            if device.type == "cpu":  # The backward pass of its fused attention is slow.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield
