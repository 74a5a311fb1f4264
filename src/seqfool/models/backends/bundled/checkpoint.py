"""Checkpoints: one safetensors file that carries its configuration, version and checksum."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from seqfool.core.errors import InputError
from seqfool.core.files import write_atomically

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"
OWN_WEIGHTS = "weights"
"""A checkpoint of this kind needs the user's own module to run."""


@dataclass(frozen=True)
class Checkpoint:
    kind: str
    config: dict[str, Any]
    tensors: dict[str, Tensor]
    checksum: str


def _checksum(kind: str, config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps([kind, config], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()


def save_checkpoint(
    path: Path, kind: str, config: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    stored, seen = {}, set()
    for name, tensor in tensors.items():
        # safetensors refuses tied weights that share their memory.
        memory = tensor.untyped_storage().data_ptr()
        stored[name] = (tensor.clone() if memory in seen else tensor).detach().cpu().contiguous()
        seen.add(memory)
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "config": config,
        "sha256": _checksum(kind, config, stored),
    }
    write_atomically(path, safetensors.torch.save(stored, {"seqfool": json.dumps(header)}))


def save_model(folder: Path, kind: str, config: Mapping[str, Any], network: nn.Module) -> None:
    """Save in half precision, which halves the file. The weights are widened again on loading."""
    halved = {name: value.half() for name, value in network.state_dict().items()}
    save_checkpoint(folder / MODEL_FILE, kind, config, halved)


def load_checkpoint(path: Path) -> Checkpoint:
    remedy = "Restore it from a copy, or train the model again."
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["seqfool"])
            version = header["format_version"]
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has checkpoint format {version}, and this seqfool reads up to "
                    f"{FORMAT_VERSION}. Upgrade seqfool."
                )
            # Copies, or the file would stay mapped, and Windows refuses to replace such a file.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        checkpoint = Checkpoint(header["kind"], header["config"], tensors, header["sha256"])
    except InputError:
        raise
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or is not a seqfool checkpoint. {remedy}") from error
    if _checksum(checkpoint.kind, checkpoint.config, tensors) != checkpoint.checksum:
        raise InputError(f"{path} is damaged: its checksum does not match. {remedy}")
    return checkpoint
