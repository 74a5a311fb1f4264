"""LoRA adapters, which PEFT saves apart from the model that they change."""

import json
import re
from importlib.util import find_spec
from typing import Any

import torch

from seqfool.core.errors import InputError
from seqfool.models.huggingface import hub
from seqfool.models.huggingface.kinds import LOADERS, Kind, kind_of, refuse
from seqfool.models.huggingface.load_errors import loading

ADAPTER_FILE = "adapter_config.json"
_ARCHITECTURES = {
    "SEQ_CLS": "ForSequenceClassification",
    "CAUSAL_LM": "ForCausalLM",
    "SEQ_2_SEQ_LM": "ForConditionalGeneration",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
    "FEATURE_EXTRACTION": "BareModel",
}
_HEAD = re.compile(r".*\.(classifier|score|logits_proj|out_proj)\.weight")
_PEFT_PREFIX = "base_model.model."


def require_lora(name: str, method: Any) -> None:
    """Other methods, such as prompt tuning, work outside the model that seqfool would run."""
    method = getattr(method, "value", method)
    if method != "LORA":
        refuse(name, f"a PEFT adapter of the type {method}, and only LoRA is loaded")


def load_lora(name: str, device: torch.device, revision: str | None) -> tuple[Kind, Any, Any]:
    """The kind, the base model with the adapter merged in, and the tokeniser."""
    if find_spec("peft") is None:
        raise InputError(f"{name} is a LoRA adapter, which needs PEFT: pip install peft")
    import peft

    with loading(name):
        file = hub.file_of(name, ADAPTER_FILE, revision)
        assert file is not None
        require_lora(name, json.loads(file.read_bytes()).get("peft_type"))
        adapter = peft.PeftConfig.from_pretrained(str(file.parent))
        weights = peft.load_peft_weights(name, device="cpu", revision=revision)
    # With this setting, PEFT would import whichever module the file names.
    adapter.megatron_config = None
    base = adapter.base_model_name_or_path
    if not base:
        raise InputError(f"{file} names no base model. Set its base_model_name_or_path.")
    has_config = hub.file_of(name, "config.json", revision) is not None
    config = hub.config_of(name, revision) if has_config else hub.config_of(base, adapter.revision)
    task = _ARCHITECTURES.get(adapter.task_type or "")
    kind = kind_of(name, [task] if task else config.architectures or [], config)
    if kind not in LOADERS:
        refuse(name, "a LoRA adapter of an embedding model")
    heads = [tensor for key, tensor in weights.items() if _HEAD.fullmatch(key)]
    if kind in ("classifier", "tagger") and heads and len(heads[-1]) != config.num_labels:
        config.num_labels = len(heads[-1])  # An adapter keeps its head, but not its labels.
    module, missing = hub.read_weights(base, LOADERS[kind], config, adapter.revision)
    hub.require_weights(name, missing - {key.removeprefix(_PEFT_PREFIX) for key in weights})
    with loading(name), torch.random.fork_rng(devices=[]):
        adapted = peft.PeftModel(module, adapter)
        report: Any = peft.set_peft_model_state_dict(adapted, weights)
        hub.require_weights(name, (key for key in report.missing_keys if "lora_" in key))
        merged = adapted.merge_and_unload()
    has_tokenizer = hub.file_of(name, "tokenizer_config.json", revision) is not None
    tokenizer = (
        hub.tokenizer_of(name, revision)
        if has_tokenizer
        else hub.tokenizer_of(base, adapter.revision)
    )
    return kind, merged.to(device).eval().requires_grad_(False), tokenizer
