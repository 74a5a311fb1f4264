"""Loading from a Hugging Face name or folder: safetensors only, and none of the model's code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from seqfool.core.errors import InputError

DEFAULT_WINDOW = 2048


@contextmanager
def without_progress_bars() -> Iterator[None]:
    logging: Any = transformers.utils.logging
    had_bar = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if had_bar:
            logging.enable_progress_bar()


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Turn the library's load errors into one line."""
    try:
        with without_progress_bars():
            yield
    except (OSError, ValueError, KeyError, ImportError, SafetensorError) as error:
        cause = str(error).strip().split("\n")[0][:200]
        raise InputError(
            f"Unknown or unreadable model {name!r}: {cause}\nMODEL is ptb-lstm, spell-lstm, a "
            "folder, package.module:factory, or a Hugging Face model that has safetensors "
            "weights and needs no code of its own."
        ) from error


def config_of(name: str) -> Any:
    with _loading(name):
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)


def tokenizer_of(name: str) -> Any:
    with _loading(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} holds no tokeniser. Save one there with save_pretrained.")
    return tokenizer


def module_of(name: str, loader: Any, device: torch.device) -> Any:
    with _loading(name):
        module = loader.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
        )
    return module.to(device).eval().requires_grad_(False)


def window_of(module: Any, tokenizer: Any) -> int:
    """The most tokens that the model reads."""
    positions = getattr(module.config, "max_position_embeddings", None) or 0
    # RoBERTa numbers its positions from just after the padding index.
    positions -= 2 * ("roberta" in module.config.model_type)
    limits = [limit for limit in (tokenizer.model_max_length, positions) if 0 < limit < 10**7]
    return int(min(limits, default=DEFAULT_WINDOW))
