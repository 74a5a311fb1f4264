"""Finding a model from its name, its folder or an object."""

import copy
import difflib
import inspect
import os
import re
from dataclasses import replace
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, Unpack

import torch
from torch import nn

from seqfool.core.errors import InputError
from seqfool.core.extras import the_extra
from seqfool.core.model import Model
from seqfool.core.registry import Registry, import_reference, registered
from seqfool.core.task import Task
from seqfool.models.black_box import from_function
from seqfool.models.char_seq2seq import CharSeq2Seq
from seqfool.models.checkpoint import MODEL_FILE, OWN_WEIGHTS, Checkpoint, load_checkpoint
from seqfool.models.classifier import BiLSTMClassifier, Classifier
from seqfool.models.corrector import Corrector
from seqfool.models.estimator import from_estimator
from seqfool.models.foreign_files import refuse_foreign_file, refuse_foreign_folder
from seqfool.models.load_options import LoadRequest
from seqfool.models.one_logit import confirmation
from seqfool.models.probes import probed_numbers
from seqfool.models.server import served_model
from seqfool.models.tensors import choose_device
from seqfool.models.uses import put_to_use
from seqfool.models.word_lstm import WordLSTM
from seqfool.models.word_model import WordModel
from seqfool.options.functions import with_options
from seqfool.options.shared import LoadOptions
from seqfool.tasks.choosing import task_from
from seqfool.tasks.regression import Regression

BUNDLED = ("ptb-lstm", "spell-lstm")
KINDS_OF_NAME = (
    "MODEL is ptb-lstm, spell-lstm, a folder, a Hugging Face name, or package.module:factory."
)
_HUGGING_FACE_FILES = ("config.json", "adapter_config.json", "modules.json")
_FACTORY = re.compile(r"([\w.]+:[\w.]+)(?:@(.+))?")

Net = TypeVar("Net", bound=nn.Module)


@with_options
def load(
    model: Any,
    *,
    tokenizer: Any = None,
    device: str = "auto",
    weights: str | os.PathLike[str] | None = None,
    **options: Unpack[LoadOptions],
) -> Model:
    """Load a model once, for many calls.

    Args:
        model: A bundled or Hugging Face name, a folder, `package.module:name`, a function, a
            `Model`, a scikit-learn estimator, a `SentenceTransformer`, a `CrossEncoder`, or a
            Hugging Face model, pipeline or (model, tokenizer) pair.
        tokenizer: For a Hugging Face model that names none.
        device: "auto", "cpu", "cuda" or "mps". An object stays on the device where it is.
        weights: A folder that `harden` wrote for a module of your own. They go into a copy of it.

    Returns:
        A model that every seqfool function takes.

    Example:
        >>> model = seqfool.load("spell-lstm", device="cpu")
        >>> seqfool.predict(model, "a wonderfull film")[0].output
        'a wonderful film'
    """
    return load_as_requested(model, device, LoadRequest.of(options), tokenizer, weights)


@torch.inference_mode(False)  # Weights made in inference mode could give no gradients.
def load_as_requested(
    model: Any,
    device: str,
    request: LoadRequest,
    tokenizer: Any = None,
    weights: str | os.PathLike[str] | None = None,
) -> Model:
    try:
        loaded = _load(model, tokenizer, device, request)
    except SystemExit as stop:
        # Left alone, it would end the command with a status that may pass for success.
        raise InputError(
            f"The model's code called sys.exit({stop.code!r}) while it was loaded. Put a script's "
            "own work under `if __name__ == '__main__':`."
        ) from stop
    if weights is not None:
        loaded = _with_weights(loaded, Path(weights))
    used = put_to_use(loaded, request)
    used.measure_noise()
    if type(used.task) is Regression and used.task.probe is None:
        used.task = Regression(partial(probed_numbers, used))
    return used


def _load(model: Any, tokenizer: Any, device: str, options: LoadRequest) -> Model:
    if inspect.isclass(model) and issubclass(model, Model):
        model = Registry("model", "models").find(model)
    if isinstance(model, Model):
        return _already_loaded(model, options)
    if isinstance(model, str) and options.base_url is not None:
        return served_model(model, options)
    if isinstance(model, str | os.PathLike):
        return _load_by_name(os.fspath(model), device, options)
    if isinstance(model, tuple) and len(model) == 2:
        model, tokenizer = model
    if inspect.ismethod(model) and model.__name__.startswith("encode"):
        model = model.__self__ if _comes_from(model.__self__, "sentence_transformers") else model
    if _comes_from(model, "sentence_transformers"):
        from seqfool.models.ranking.sentence_models import from_object

        return from_object(model, options)
    uncompiled = getattr(model, "_orig_mod", model) if isinstance(model, nn.Module) else model
    if _comes_from(uncompiled, "transformers") or _comes_from(uncompiled, "peft"):
        from seqfool.models.huggingface import adapt

        return adapt(uncompiled, tokenizer, options)
    if _comes_from(model, "sklearn"):
        return from_estimator(model, options)
    if isinstance(model, nn.Module):
        raise InputError(
            "A PyTorch module needs its tokeniser: wrap it with "
            "seqfool.from_torch(module, tokenize)."
        )
    if callable(model):
        options.allow_only("a function", "returns")
        task = options.task or ("retrieval" if options.corpus is not None else None)
        returns = options.returns or ("text" if options.answer_pattern is not None else None)
        return from_function(model, returns=returns, task=task)
    raise InputError(f"A {type(model).__name__} is not a model. {KINDS_OF_NAME}")


def _already_loaded(model: Model, options: LoadRequest) -> Model:
    if model.doubt and model.doubt.endswith(confirmation(str(options.returns))):
        certain = copy.copy(model)
        certain.doubt = None
        return _already_loaded(certain, replace(options, returns=None))
    options.allow_only(f"{model.name}, which is already loaded")
    if not isinstance(getattr(model, "task", None), Task):
        # A model of the user's may name its task, or give the class of it.
        model.task = task_from(getattr(model, "task", Task))
    return model


def _comes_from(thing: object, package: str) -> bool:
    return any(kind.__module__.startswith(f"{package}.") for kind in type(thing).__mro__)


def _load_by_name(name: str, device_name: str, options: LoadRequest) -> Model:
    device = choose_device(device_name)
    if name in BUNDLED:
        options.allow_only(name)
        return _from_checkpoint(name, Path(str(files("seqfool") / "assets" / name)), device)
    path = Path(name).expanduser()
    is_hugging_face = any(os.path.isfile(path / each) for each in _HUGGING_FACE_FILES)
    if os.path.exists(path) and not is_hugging_face:
        model = _from_checkpoint(name, path, device)
        options.allow_only(name)
        return model
    if factory := _FACTORY.fullmatch(name):
        made = _load(_made(import_reference(factory[1])), None, device_name, options)
        return _with_weights(made, Path(factory[2])) if factory[2] else made
    if not os.path.isdir(path):
        if (offered := registered("models", name)) is not None:
            return _load(_made(offered), None, device_name, options)
        if close := difflib.get_close_matches(name.lower(), BUNDLED, n=1, cutoff=0.75):
            raise InputError(f"Unknown model {name!r}. Did you mean {close[0]}?")
        if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
            raise InputError(f"Unknown model {name!r}: there is no such folder. {KINDS_OF_NAME}")
    if find_spec("transformers") is None:
        raise InputError(
            f"Unknown model {name!r}. {KINDS_OF_NAME} Hugging Face models need {the_extra('hf')}."
        )
    from seqfool.models.huggingface import from_pretrained

    return from_pretrained(str(path) if os.path.isdir(path) else name, device, options)


def _made(found: Any) -> Any:
    """What a factory returns, or else `found` itself."""
    if not inspect.isroutine(found):
        return found
    try:
        inspect.signature(found).bind()
    except (TypeError, ValueError):
        return found  # It needs an argument, so it is the model itself and not a factory.
    return found()


def _from_checkpoint(name: str, path: Path, device: torch.device) -> Model:
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.exists():
        refuse_foreign_folder(path)
        raise InputError(
            f"{path} holds no {MODEL_FILE}. Give a folder that `seqfool train` or "
            "transformers' save_pretrained wrote."
        )
    try:
        checkpoint = load_checkpoint(file)
    except InputError:
        refuse_foreign_file(file)
        raise
    config = checkpoint.config
    # Building a network draws initial weights, which must not move the caller's random state.
    with torch.random.fork_rng(devices=[]):
        if checkpoint.kind == "lm":
            lstm = WordLSTM(len(config["words"]), config["width"], config["layers"])
            return WordModel(name, _filled(lstm, checkpoint, device), config["words"])
        if checkpoint.kind == "corrector":
            return Corrector(name, _filled(CharSeq2Seq(**config), checkpoint, device))
        if checkpoint.kind == "classifier":
            words, labels = config["words"], config["labels"]
            network = BiLSTMClassifier(len(words), len(labels), config["width"])
            return Classifier(name, _filled(network, checkpoint, device), words, labels)
    if checkpoint.kind == OWN_WEIGHTS:
        raise InputError(
            f"{path} holds weights for a module of your own. Name it as "
            f"package.module:factory@{path}, or pass it to seqfool.load as `weights`."
        )
    raise InputError(f"{file} holds {checkpoint.kind} state, not a model. Give its folder.")


def _with_weights(model: Model, folder: Path) -> Model:
    file = folder.expanduser() / MODEL_FILE
    if model.training is None or not file.is_file():
        raise InputError(
            f"Cannot put weights from {folder} into {model.name}. Give a model from "
            "seqfool.from_torch, and the folder that `seqfool harden` wrote for it."
        )
    own = model.training.copied()
    try:
        own.module.load_state_dict(load_checkpoint(file).tensors)
    except RuntimeError as error:
        raise InputError(
            f"The weights in {folder} do not fit {model.name}. Give the module that was hardened."
        ) from error
    own.name = f"{model.name}@{folder}"
    return own


def _filled(network: Net, checkpoint: Checkpoint, device: torch.device) -> Net:
    network.load_state_dict(checkpoint.tensors)
    return network.to(device).eval().requires_grad_(False)
