"""Hugging Face models, by name, folder or object, with the task detected."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.models.huggingface.causal import CausalModel
from seqfool.models.huggingface.classifier import SequenceClassifier
from seqfool.models.huggingface.seq2seq import Seq2SeqModel

__all__ = ["adapt", "from_pretrained"]

_KINDS: tuple[tuple[Any, Any], ...] = (
    (SequenceClassifier, transformers.AutoModelForSequenceClassification),
    (Seq2SeqModel, transformers.AutoModelForSeq2SeqLM),
    (CausalModel, transformers.AutoModelForCausalLM),
)


def _kind_of(name: str, architectures: list[str], config: Any) -> tuple[Any, Any]:
    classifier, seq2seq, causal = _KINDS
    for architecture in architectures:
        if architecture.endswith("ForSequenceClassification"):
            return classifier
        if architecture.endswith(
            ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "MTModel")
        ):
            return seq2seq if config.is_encoder_decoder else causal
    raise InputError(
        f"{name} is a {architectures[0] if architectures else 'model without a task'}. seqfool "
        "takes sequence classifiers, causal language models and sequence-to-sequence models."
    )


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Turn the library's load errors into one line, and keep its progress bar off."""
    logging: Any = transformers.utils.logging
    had_bar = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, ImportError, SafetensorError) as error:
        cause = str(error).strip().split("\n")[0][:200]
        raise InputError(
            f"Unknown or unreadable model {name!r}: {cause}\nMODEL is ptb-lstm, spell-lstm, a "
            "folder, package.module:factory, or a Hugging Face model that has safetensors "
            "weights and needs no code of its own."
        ) from error
    finally:
        if had_bar:
            logging.enable_progress_bar()


def _tokenizer_of(name: str) -> Any:
    with _loading(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} holds no tokeniser. Save one there with save_pretrained.")
    return tokenizer


def from_pretrained(name: str, device: torch.device) -> Model:
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        # Some checkpoints name only the bare encoder-decoder, though they generate.
        bare = ["ForConditionalGeneration"] if config.is_encoder_decoder else []
        adapter, loader = _kind_of(name, [*(config.architectures or []), *bare], config)
        module = loader.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
        )
    module = module.to(device).eval().requires_grad_(False)
    model: Model = adapter(name, module, _tokenizer_of(name))
    return model


def adapt(module: Any, tokenizer: Any) -> Model:
    if isinstance(module, transformers.Pipeline):
        module, tokenizer = module.model, tokenizer or module.tokenizer
    name = module.config.name_or_path or type(module).__name__
    adapter, _ = _kind_of(name, [kind.__name__ for kind in type(module).__mro__], module.config)
    if tokenizer is None and not module.config.name_or_path:
        raise InputError(f"This {name} names no tokeniser. Pass (model, tokenizer).")
    # A copy, since calling a fast tokeniser changes its truncation settings.
    own = _tokenizer_of(name) if tokenizer is None else copy.deepcopy(tokenizer)
    model: Model = adapter(name, module, own)
    return model
