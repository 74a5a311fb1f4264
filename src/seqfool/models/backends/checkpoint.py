"""Read and write seqfool's checkpoints, and refuse the model files of other libraries.

A checkpoint is one safetensors file that carries its configuration, version and checksum. A foreign
file is named for what it is, with the way to wrap it.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from seqfool.core.errors import InputError
from seqfool.core.files import write_atomically
from seqfool.core.parts import refuse_python_file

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


_AS_A_FUNCTION = (
    "Load it yourself with {}, write a function from texts to its answers, and give that as "
    "package.module:function or to seqfool.from_function."
)
_AS_A_MODULE = (
    "Load it into its module yourself, and wrap that with seqfool.from_torch(module, tokenize). "
    "For a Hugging Face model, give the folder that also holds its config.json."
)
_AS_AN_OBJECT = (
    "Load it yourself with {}. Give a scikit-learn pipeline as it is, or as package.module:name, "
    "and wrap any other model with seqfool.from_function."
)
_ON_A_SERVER = (
    "Serve it with llama.cpp or Ollama, and give --base-url. Or load it with llama-cpp-python, and "
    "wrap that with seqfool.from_function."
)
_KINDS = (
    (".onnx .ort", "an ONNX model", _AS_A_FUNCTION.format("onnxruntime")),
    (".joblib", "a joblib pickle, which could run code", _AS_AN_OBJECT.format("joblib")),
    (".pkl .pickle", "a Python pickle, which could run code", _AS_AN_OBJECT.format("pickle")),
    (".skops", "a skops model", _AS_AN_OBJECT.format("skops")),
    (".gguf .ggml", "a GGUF or GGML model", _ON_A_SERVER),
    (".h5 .hdf5 .keras", "a Keras model", _AS_A_FUNCTION.format("Keras")),
    (".pb .tflite", "a TensorFlow model", _AS_A_FUNCTION.format("TensorFlow")),
    (".msgpack", "a file of Flax weights", _AS_A_FUNCTION.format("Flax")),
    (".ftz", "a fastText model", _AS_A_FUNCTION.format("fastText")),
    (".pt .pth .pt2 .ckpt", "a PyTorch file", _AS_A_MODULE),
    (".bin", "a file of weights from PyTorch or another library", _AS_A_MODULE),
)
_OF_ROWS = (".txt", ".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")


def refuse_foreign_file(file: Path) -> None:
    """Raise if `file` is of a known kind that is not seqfool's."""
    if file.name in ("config.json", "adapter_config.json"):
        raise InputError(f"{file} is one file of a Hugging Face model. Give its folder.")
    refuse_python_file(str(file))
    if file.suffix.lower() in _OF_ROWS:
        raise InputError(f"{file} is not a model. Name the model first, and give rows as --input.")
    if _holds_bare_weights(file):
        raise InputError(f"{file} holds weights, and no model to put them in. {_AS_A_MODULE}")
    for suffixes, kind, remedy in _KINDS:
        if file.suffix.lower() in suffixes.split():
            raise InputError(f"{file} is {kind}, and seqfool does not load it. {remedy}")


def refuse_foreign_folder(folder: Path) -> None:
    """Raise if a folder without weights that seqfool reads holds a model of another kind."""
    if not os.path.isdir(folder):
        return
    files = sorted(each for each in folder.iterdir() if each.name != "training_args.bin")
    for suffixes, _, _ in _KINDS:
        for file in files:
            if file.suffix.lower() in suffixes.split():
                refuse_foreign_file(file)


def _holds_bare_weights(file: Path) -> bool:
    try:
        with safe_open(file, framework="pt") as opened:
            return "seqfool" not in (opened.metadata() or {})
    except (SafetensorError, OSError):
        return False
