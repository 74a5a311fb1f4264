"""Finding a model from its name, its folder or an object."""

import copy
import difflib
import inspect
import os
import re
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from seqfool.core.errors import InputError, the_extra
from seqfool.core.model import Model
from seqfool.core.parts import Registry, import_reference, registered
from seqfool.core.task import Task
from seqfool.models.backends.function import from_function
from seqfool.models.backends.server import served_model
from seqfool.models.backends.sklearn import from_estimator
from seqfool.models.options import LoadRequest
from seqfool.models.probes import confirmation, probed_numbers
from seqfool.models.uses.dispatch import put_to_use
from seqfool.options.config import with_options
from seqfool.options.shared import LoadOptions
from seqfool.tasks.registry import task_from
from seqfool.tasks.regression import Regression

if TYPE_CHECKING:
    import torch


BUNDLED = ("ptb-lstm", "spell-lstm")
KINDS_OF_NAME = (
    "MODEL is ptb-lstm, spell-lstm, a folder, a Hugging Face name, or package.module:factory."
)
_HUGGING_FACE_FILES = ("config.json", "adapter_config.json", "modules.json")
_FACTORY = re.compile(r"([\w.]+:[\w.]+)(?:@(.+))?")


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


def load_as_requested(
    model: Any,
    device: str,
    request: LoadRequest,
    tokenizer: Any = None,
    weights: str | os.PathLike[str] | None = None,
) -> Model:
    # Weights made in inference mode could give no gradients.
    pytorch = sys.modules.get("torch")
    with pytorch.inference_mode(False) if pytorch else nullcontext():
        return _load_for_use(model, device, request, tokenizer, weights)


def device_named(name: str) -> "torch.device":
    from seqfool.models.backends.tensors import choose_device

    return choose_device(name)


def _load_for_use(
    model: Any,
    device: str,
    request: LoadRequest,
    tokenizer: Any,
    weights: str | os.PathLike[str] | None,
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
        from seqfool.models.backends.sentence_transformers import from_object

        return from_object(model, options)
    is_module = "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)
    uncompiled = getattr(model, "_orig_mod", model) if is_module else model
    if _comes_from(uncompiled, "transformers") or _comes_from(uncompiled, "peft"):
        from seqfool.models.backends.huggingface.loading import adapt

        return adapt(uncompiled, tokenizer, options)
    if _comes_from(model, "sklearn"):
        return from_estimator(model, options)
    if is_module:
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
    if device_name not in ("auto", "cpu"):
        device_named(device_name)  # A missing device is refused before any model is made.
    if name in BUNDLED:
        options.allow_only(name)
        return _from_checkpoint(name, Path(str(files("seqfool") / "assets" / name)), device_name)
    path = Path(name).expanduser()
    is_hugging_face = any(os.path.isfile(path / each) for each in _HUGGING_FACE_FILES)
    if os.path.exists(path) and not is_hugging_face:
        model = _from_checkpoint(name, path, device_name)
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
    from seqfool.models.backends.huggingface.loading import from_pretrained

    source = str(path) if os.path.isdir(path) else name
    return from_pretrained(source, device_named(device_name), options)


def _made(found: Any) -> Any:
    """What a factory returns, or else `found` itself."""
    if not inspect.isroutine(found):
        return found
    try:
        inspect.signature(found).bind()
    except (TypeError, ValueError):
        return found  # It needs an argument, so it is the model itself and not a factory.
    return found()


def _from_checkpoint(name: str, path: Path, device: str) -> Model:
    from seqfool.models.backends.bundled.loading import from_checkpoint

    return from_checkpoint(name, path, device_named(device))


def _with_weights(model: Model, folder: Path) -> Model:
    from seqfool.models.backends.bundled.loading import with_weights

    return with_weights(model, folder)
