"""Hugging Face models, by name, folder or object, with the task detected."""

import copy
from typing import Any

import torch
import transformers

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.models.huggingface.causal import CausalModel
from seqfool.models.huggingface.classifier import SequenceClassifier
from seqfool.models.huggingface.hub import config_of, module_of, tokenizer_of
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


def from_pretrained(name: str, device: torch.device) -> Model:
    config = config_of(name)
    # Some checkpoints name only the bare encoder-decoder, though they generate.
    bare = ["ForConditionalGeneration"] if config.is_encoder_decoder else []
    adapter, loader = _kind_of(name, [*(config.architectures or []), *bare], config)
    model: Model = adapter(name, module_of(name, loader, device), tokenizer_of(name))
    return model


def adapt(module: Any, tokenizer: Any) -> Model:
    if isinstance(module, transformers.Pipeline):
        module, tokenizer = module.model, tokenizer or module.tokenizer
    name = module.config.name_or_path or type(module).__name__
    adapter, _ = _kind_of(name, [kind.__name__ for kind in type(module).__mro__], module.config)
    if tokenizer is None and not module.config.name_or_path:
        raise InputError(f"This {name} names no tokeniser. Pass (model, tokenizer).")
    # A copy, since calling a fast tokeniser changes its truncation settings.
    own = tokenizer_of(name) if tokenizer is None else copy.deepcopy(tokenizer)
    model: Model = adapter(name, module, own)
    return model
