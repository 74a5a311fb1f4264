"""Hugging Face models, by name, folder or object, with the task detected."""

import copy
import os
from dataclasses import replace
from typing import Any

import torch
import transformers

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.models.huggingface import hub
from seqfool.models.huggingface.base import Transformer
from seqfool.models.huggingface.causal import CausalModel
from seqfool.models.huggingface.classifier import SequenceClassifier
from seqfool.models.huggingface.kinds import (
    EMBEDDING_MODEL,
    LOADERS,
    Kind,
    check_pipeline,
    kind_of,
    refuse,
)
from seqfool.models.huggingface.languages import language_tokens
from seqfool.models.huggingface.lora import ADAPTER_FILE, load_lora, require_lora
from seqfool.models.huggingface.number import NumberHead
from seqfool.models.huggingface.seq2seq import Seq2SeqModel
from seqfool.models.load_options import LoadRequest
from seqfool.models.one_logit import doubt_about, probed

__all__ = ["adapt", "from_pretrained"]


def from_pretrained(name: str, device: torch.device, options: LoadRequest) -> Model:
    revision = options.revision
    if os.path.isdir(name):
        LoadRequest(revision=revision).allow_only(f"the folder {name}")
    if _is_adapter(name, revision):
        kind, module, tokenizer = load_lora(name, device, revision)
    else:
        kind = _kind_by_files(name, revision)
        module = hub.module_of(name, LOADERS[kind], device, revision)
        tokenizer = hub.tokenizer_of(name, revision)
    options = replace(options, revision=None)
    return _as_asked(_adapter(name, kind, module, tokenizer, options), options)


def _is_adapter(name: str, revision: str | None) -> bool:
    """Whether `name` holds a PEFT adapter and no whole model."""
    if hub.file_of(name, ADAPTER_FILE, revision) is None:
        return False
    return not any(hub.file_of(name, weights, revision) for weights in hub.SAFE_WEIGHTS)


def _kind_by_files(name: str, revision: str | None) -> Kind:
    embeds = f"a sentence-transformers model: {EMBEDDING_MODEL}"
    is_sentence_model = hub.file_of(name, "modules.json", revision) is not None
    if is_sentence_model and hub.file_of(name, "config.json", revision) is None:
        refuse(name, embeds)
    config = hub.config_of(name, revision)
    architectures = list(config.architectures or [])
    # That library's cross-encoders are ordinary classifiers. Its other models give embeddings.
    if is_sentence_model and not any("SequenceClassification" in each for each in architectures):
        refuse(name, embeds)
    # Some checkpoints name only the bare encoder-decoder, though they generate.
    if config.is_encoder_decoder and not any("EncoderModel" in each for each in architectures):
        architectures.append("ForConditionalGeneration")
    return kind_of(name, architectures, config)


def adapt(module: Any, tokenizer: Any, options: LoadRequest) -> Model:
    """Wrap a model, pipeline or PEFT model that the user has already loaded."""
    if isinstance(module, transformers.Pipeline):
        check_pipeline("This", module)
        module, tokenizer = module.model, tokenizer or module.tokenizer
        module = getattr(module, "_orig_mod", module)  # Inside what torch.compile gives.
    peft_model = None
    if hasattr(module, "active_peft_config"):
        require_lora("This", module.active_peft_config.peft_type)
        peft_model, module = module, module.get_base_model()
    if not isinstance(module, transformers.PreTrainedModel):
        raise InputError(f"A {type(module).__name__} is not a model. Pass (model, tokenizer).")
    name = module.config.name_or_path or type(module).__name__
    kind = kind_of(name, [each.__name__ for each in type(module).__mro__], module.config)
    if tokenizer is None and not module.config.name_or_path:
        raise InputError(f"This {name} names no tokeniser. Pass (model, tokenizer).")
    # A copy, since calling a fast tokeniser changes its truncation settings.
    own = hub.tokenizer_of(name) if tokenizer is None else copy.deepcopy(tokenizer)
    model = _adapter(name, kind, module, own, options)
    model.peft_model = peft_model
    return _as_asked(model, options)


def _adapter(
    name: str, kind: Kind, module: Any, tokenizer: Any, options: LoadRequest
) -> Transformer:
    if module.main_input_name != "input_ids":
        refuse(name, "a model of sound or images")
    if kind == "seq2seq":
        if language_tokens(tokenizer):
            replace(options, source_language=None, target_language=None).allow_only(name)
        else:
            options.allow_only(name)
        return Seq2SeqModel(
            name, module, tokenizer, options.source_language, options.target_language
        )
    if kind == "causal":
        options.allow_only(name)
        return CausalModel(name, module, tokenizer)
    _check_head(name, module.config, options)
    return SequenceClassifier(name, module, tokenizer)


def _check_head(name: str, config: Any, options: LoadRequest) -> None:
    if config.num_labels > 1:
        if config.problem_type == "regression":
            refuse(name, f"a regression model that gives {config.num_labels} numbers")
        options.allow_only(name)
        return
    replace(options, returns=None).allow_only(name)
    choices = "Give --returns number, or --returns logits if above 0 means yes."
    if options.returns is None and config.problem_type == "regression":
        raise InputError(f"{name} gives a number, not a label. {choices}")
    if options.returns not in (None, "logits", "number"):
        raise InputError(f"{name} has one output, which is not {options.returns}. {choices}")


def _as_asked(model: Transformer, options: LoadRequest) -> Model:
    if not isinstance(model, SequenceClassifier) or model.module.config.num_labels > 1:
        return model
    head = NumberHead(model)
    if options.returns == "number":
        return head
    if options.returns is None:
        logits = probed(lambda text: float(head.reply(Input.of(text)).output))
        model.doubt = doubt_about(model.name, logits, "give --returns number")
    return model
