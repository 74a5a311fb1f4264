"""Load a model or a LoRA adapter from a Hugging Face name or folder, without its own code."""

import json
import os
import pickle
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError
from safetensors import SafetensorError

from seqfool.core.errors import InputError
from seqfool.models.backends.checkpoint import refuse_foreign_folder
from seqfool.models.backends.huggingface.config import LOADERS, Kind, kind_of, refuse

LONGEST_CAUSE = 400
_LOAD_ERRORS = (
    OSError,
    ValueError,
    KeyError,
    ImportError,
    RuntimeError,
    EOFError,
    SafetensorError,
    pickle.UnpicklingError,
)


@contextmanager
def quietly() -> Iterator[None]:
    """Turn off the progress bars and warnings of transformers."""
    logging: Any = transformers.utils.logging
    had_bar = logging.is_progress_bar_enabled()
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # Its report of unused weights; missing ones are our error.
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bar:
            logging.enable_progress_bar()


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn the library's load errors into a short message with a remedy."""
    try:
        with quietly():
            yield
    except InputError:
        raise
    except _LOAD_ERRORS as error:
        raise InputError(_explained(name, error)) from error


def _explained(name: str, error: BaseException) -> str:
    message = " ".join(str(error).split())
    causes = (error, error.__cause__)
    if any(isinstance(each, GatedRepoError) for each in causes):
        return (
            f"{name} is a gated model. Ask for access at https://huggingface.co/{name}, then run "
            "`hf auth login` or set HF_TOKEN."
        )
    if any(isinstance(each, RevisionNotFoundError) for each in causes):
        return f"{name} has no such revision. Give --revision one of its branches, tags or commits."
    is_bad_pickle = any(isinstance(each, pickle.UnpicklingError) for each in causes)
    if is_bad_pickle or "Unable to load weights from pytorch checkpoint" in message:
        return (
            f"The weights of {name} are damaged, or are a pickle of more than tensors, which could "
            "run code. If you trust them, load the model yourself and pass (model, tokenizer)."
        )
    # Without them, transformers may blame tiktoken, or say that it knows no such tokeniser.
    signs = ("sentencepiece", "protobuf", "tiktoken", "to build an autotokenizer")
    utils = transformers.utils
    has_packages = utils.is_sentencepiece_available() and utils.is_protobuf_available()
    if any(sign in message.lower() for sign in signs) and not has_packages:
        return (
            f"The tokeniser of {name} seems to need packages that are missing: "
            "pip install sentencepiece protobuf"
        )
    if "trust_remote_code" in message:
        return (
            f"seqfool loads only a model that needs no code of its own, and {name} does. If you "
            "trust that code, load the model yourself and pass (model, tokenizer)."
        )
    if "ignore_mismatched_sizes" in message or "size mismatch" in message:
        return (
            f"The weights of {name} have other shapes than its config.json gives, as when the "
            "number of labels was changed. Save the model again with save_pretrained."
        )
    return (
        f"Unknown or unreadable model {name!r}: {message[:LONGEST_CAUSE]}\nMODEL is ptb-lstm, "
        "spell-lstm, a folder, package.module:factory, or a Hugging Face model."
    )


SAFE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
PICKLED_WEIGHTS, PICKLED_INDEX = "pytorch_model.bin", "pytorch_model.bin.index.json"


def file_of(name: str, filename: str, revision: str | None = None) -> Path | None:
    """Return one of a model's files, downloaded if need be, or None if it has no such file."""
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


def json_of(name: str, filename: str, revision: str | None) -> Any:
    """Read one of a model's files of settings. A missing file has none."""
    file = file_of(name, filename, revision)
    return json.loads(file.read_bytes()) if file else {}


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
    """Load a whole model. Only weights whose names start with `unused` may be missing."""
    module, missing = read_weights(name, loader, config_of(name, revision), revision)
    require_weights(name, (key for key in missing if not (unused and key.startswith(unused))))
    return module.to(device).eval().requires_grad_(False)


def read_weights(name: str, loader: Any, config: Any, revision: str | None) -> tuple[Any, set[str]]:
    """Return the model, and the names of the weights that its files lack, which are random."""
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
    """Download the weights. Given a name, transformers asks a public service to convert them."""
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
    """Refuse other methods, such as prompt tuning, which work outside the model that is run."""
    method = getattr(method, "value", method)
    if method != "LORA":
        refuse(name, f"a PEFT adapter of the type {method}, and only LoRA is loaded")


def load_lora(name: str, device: torch.device, revision: str | None) -> tuple[Kind, Any, Any]:
    """Return the kind, the base model with the adapter merged in, and the tokeniser."""
    if find_spec("peft") is None:
        raise InputError(f"{name} is a LoRA adapter, which needs PEFT: pip install peft")
    import peft

    with loading(name):
        file = file_of(name, ADAPTER_FILE, revision)
        assert file is not None
        require_lora(name, json.loads(file.read_bytes()).get("peft_type"))
        adapter = peft.PeftConfig.from_pretrained(str(file.parent))
        weights = peft.load_peft_weights(name, device="cpu", revision=revision)
    # With this setting, PEFT would import whichever module the file names.
    adapter.megatron_config = None
    base = adapter.base_model_name_or_path
    if not base:
        raise InputError(f"{file} names no base model. Set its base_model_name_or_path.")
    has_config = file_of(name, "config.json", revision) is not None
    config = config_of(name, revision) if has_config else config_of(base, adapter.revision)
    task = _ARCHITECTURES.get(adapter.task_type or "")
    kind = kind_of(name, [task] if task else config.architectures or [], config)
    if kind not in LOADERS:
        refuse(name, "a LoRA adapter of an embedding model")
    heads = [tensor for key, tensor in weights.items() if _HEAD.fullmatch(key)]
    if kind in ("classifier", "tagger") and heads and len(heads[-1]) != config.num_labels:
        config.num_labels = len(heads[-1])  # An adapter keeps its head, but not its labels.
    module, missing = read_weights(base, LOADERS[kind], config, adapter.revision)
    require_weights(name, missing - {key.removeprefix(_PEFT_PREFIX) for key in weights})
    with loading(name), torch.random.fork_rng(devices=[]):
        adapted = peft.PeftModel(module, adapter)
        report: Any = peft.set_peft_model_state_dict(adapted, weights)
        require_weights(name, (key for key in report.missing_keys if "lora_" in key))
        merged = adapted.merge_and_unload()
    has_tokenizer = file_of(name, "tokenizer_config.json", revision) is not None
    tokenizer = (
        tokenizer_of(name, revision) if has_tokenizer else tokenizer_of(base, adapter.revision)
    )
    return kind, merged.to(device).eval().requires_grad_(False), tokenizer
