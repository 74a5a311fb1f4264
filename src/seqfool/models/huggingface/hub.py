"""Loading from a Hugging Face name or folder, with none of the model's own code."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers

from seqfool.core.errors import InputError
from seqfool.models.foreign_files import refuse_foreign_folder
from seqfool.models.huggingface.load_errors import loading

SAFE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
PICKLED_WEIGHTS, PICKLED_INDEX = "pytorch_model.bin", "pytorch_model.bin.index.json"


def file_of(name: str, filename: str, revision: str | None = None) -> Path | None:
    """One of a model's files, downloaded if need be, or None if it has no such file."""
    if os.path.isdir(name):
        return Path(name, filename) if Path(name, filename).is_file() else None
    with loading(name):
        found = transformers.utils.cached_file(
            name,
            filename,
            revision=revision,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
    return Path(found) if found else None


def config_of(name: str, revision: str | None = None) -> Any:
    with loading(name):
        return transformers.AutoConfig.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )


def tokenizer_of(name: str, revision: str | None = None) -> Any:
    with loading(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} holds no tokeniser. Save one there with save_pretrained.")
    return tokenizer


def module_of(
    name: str,
    loader: Any,
    device: torch.device,
    revision: str | None = None,
    unused: str | None = None,
) -> Any:
    """A whole model. Only weights whose names start with `unused` may be missing."""
    module, missing = read_weights(name, loader, config_of(name, revision), revision)
    require_weights(name, (key for key in missing if not (unused and key.startswith(unused))))
    return module.to(device).eval().requires_grad_(False)


def read_weights(name: str, loader: Any, config: Any, revision: str | None) -> tuple[Any, set[str]]:
    """The model, and the names of the weights that its files lack and that are therefore random."""
    is_safe = hasattr(config, "transformers_weights") or any(
        file_of(name, filename, revision) for filename in SAFE_WEIGHTS
    )
    with loading(name), torch.random.fork_rng(devices=[]):
        module, report = loader.from_pretrained(
            name if is_safe else _folder_of_pickled_weights(name, revision),
            config=config,
            revision=revision,
            use_safetensors=is_safe,
            weights_only=True,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
        )
    return module, set(report["missing_keys"])


def _folder_of_pickled_weights(name: str, revision: str | None) -> str:
    """Download them first: given a name, transformers asks a public service to convert them."""
    weights = file_of(name, PICKLED_WEIGHTS, revision)
    if weights is None and (weights := file_of(name, PICKLED_INDEX, revision)):
        for shard in sorted(set(json.loads(weights.read_bytes())["weight_map"].values())):
            file_of(name, shard, revision)
    if weights is None:
        refuse_foreign_folder(Path(name))
        raise InputError(
            f"Found neither {SAFE_WEIGHTS[0]} nor {PICKLED_WEIGHTS} for {name}. Give a model with "
            "PyTorch weights, or wrap this one with seqfool.from_function."
        )
    file_of(name, "generation_config.json", revision)
    return str(weights.parent)


def require_weights(name: str, missing: Iterable[str]) -> None:
    if keys := sorted(missing):
        raise InputError(
            f"{name} lacks {len(keys)} of its weights, such as {keys[0]}, so its answers would be "
            "random. Give a checkpoint that was trained for this task and saved with its head."
        )
