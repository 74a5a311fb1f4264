"""Find a model from its name, its folder or an object. `BACKENDS` lists what can run one."""

import copy
import difflib
import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

from seqfool.core.capabilities import Outputs, Runtime
from seqfool.core.conversation import MESSAGES
from seqfool.core.errors import InputError, the_extra
from seqfool.core.model import Model
from seqfool.core.parts import Registry, import_reference, refuse_python_file, registered
from seqfool.core.task import Task
from seqfool.models.backends.function import function_model
from seqfool.models.backends.function.calling import Calling
from seqfool.models.options import LoadRequest, choose_device
from seqfool.models.probes import confirmation, probed_numbers
from seqfool.models.uses.dispatch import put_to_use
from seqfool.options.config import with_options
from seqfool.options.loading import LoadOptions
from seqfool.tasks.registry import task_from
from seqfool.tasks.regression import Regression

BUNDLED = ("ptb-lstm", "spell-lstm")
_NEEDS_HF = f"Hugging Face models need {the_extra('hf')}."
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
    return load_as_requested(model, device, LoadRequest.of(options, tokenizer=tokenizer), weights)


def load_as_requested(
    model: Any, device: str, request: LoadRequest, weights: str | os.PathLike[str] | None = None
) -> Model:
    """Load a model with its backend, put it to its use, and measure its noise."""
    # Weights made in inference mode could give no gradients.
    pytorch = sys.modules.get("torch")
    with pytorch.inference_mode(False) if pytorch else nullcontext():
        try:
            loaded = _load(model, replace(request, device=device))
        except SystemExit as stop:
            # Left alone, it would end the command with a status that may pass for success.
            raise InputError(
                f"The model's code called sys.exit({stop.code!r}) while it was loaded. Put a "
                "script's own work under `if __name__ == '__main__':`."
            ) from stop
        used = put_to_use(_with_weights(loaded, weights), request)
        Runtime.of(used).measure_noise()
    if type(used.task) is Regression and used.task.probe is None:
        used.task = Regression(partial(probed_numbers, used))
    return used


def _load(given: Any, request: LoadRequest) -> Model:
    given = os.fspath(given) if isinstance(given, os.PathLike) else given
    if isinstance(given, tuple) and len(given) == 2:
        given, request = given[0], replace(request, tokenizer=given[1])
    for backend in BACKENDS:
        if backend.takes(given, request):
            return backend.loader()(given, request)
    if isinstance(given, str):
        refuse_python_file(given)
        hint = _hint_for(given)
        if "/" in given and hint.endswith(_NEEDS_HF):
            raise InputError(f"Cannot load {given!r}. {_NEEDS_HF}")
        raise InputError(f"Unknown model {given!r}{hint}")
    raise InputError(f"A {type(given).__name__} is not a model. {KINDS_OF_NAME}")


def _hint_for(name: str) -> str:
    """Say why a name is no Hugging Face model, or return nothing if it may be one."""
    if not os.path.isdir(Path(name).expanduser()):
        if close := difflib.get_close_matches(name.lower(), BUNDLED, n=1, cutoff=0.75):
            return f". Did you mean {close[0]}?"
        if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
            return f": there is no such folder. {KINDS_OF_NAME}"
    if find_spec("transformers") is None:
        return f". {KINDS_OF_NAME} {_NEEDS_HF}"
    return ""


def _with_weights(model: Model, folder: str | os.PathLike[str] | None) -> Model:
    if folder is None:
        return model
    from seqfool.models.backends.bundled import with_weights

    return with_weights(model, Path(folder))


def _is_a_model(given: Any, request: LoadRequest) -> bool:
    return isinstance(given, Model) or (inspect.isclass(given) and issubclass(given, Model))


def _own_model(given: Any, request: LoadRequest) -> Model:
    model: Model = Registry("model", "models").find(given)
    warning = Outputs.of(model).warning
    if warning and warning.endswith(confirmation(str(request["returns"]))):
        model, request = copy.copy(model), request.updated(returns=None)
        Outputs.of(model).warning = None
    request.allow_only(f"{model.name}, which is already loaded")
    if not isinstance(getattr(model, "task", None), Task):
        # A model of the user's may name its task, or give the class of it.
        model.task = task_from(getattr(model, "task", Task))
    return model


def _is_at(address: str) -> Callable[[Any, LoadRequest], bool]:
    return lambda given, request: isinstance(given, str) and request[address] is not None


def _is_a_checkpoint(given: Any, request: LoadRequest) -> bool:
    if not isinstance(given, str):
        return False
    path = Path(given).expanduser()
    is_hugging_face = any(os.path.isfile(path / each) for each in _HUGGING_FACE_FILES)
    return given in BUNDLED or (os.path.exists(path) and not is_hugging_face)


def _checkpoint(name: str, request: LoadRequest) -> Model:
    from seqfool.models.backends.bundled import from_checkpoint

    path = str(files("seqfool") / "assets" / name) if name in BUNDLED else name
    model = from_checkpoint(name, Path(path).expanduser(), choose_device(request.device))
    request.allow_only(name)
    return model


def _names_code(given: Any, request: LoadRequest) -> bool:
    if not isinstance(given, str):
        return False
    if _FACTORY.fullmatch(given):
        return True
    return not os.path.isdir(Path(given).expanduser()) and registered("models", given) is not None


def _from_code(name: str, request: LoadRequest) -> Model:
    if request.device not in ("auto", "cpu"):  # Those need no check, and so no PyTorch.
        choose_device(request.device)
    factory = _FACTORY.fullmatch(name)
    found = import_reference(factory[1]) if factory else registered("models", name)
    given = found() if _is_a_factory(found) else found
    made = _load(given, replace(request, tokenizer=None))
    if _comes_from("sklearn")(given, request):
        made.name = name  # An estimator has no name of its own.
    return _with_weights(made, factory[2] if factory else None)


def _is_a_factory(found: Any) -> bool:
    try:
        return inspect.isroutine(found) and inspect.signature(found).bind() is not None
    except (TypeError, ValueError):
        return False  # It needs an argument, so it is the model itself.


def _is_on_hugging_face(given: Any, request: LoadRequest) -> bool:
    return isinstance(given, str) and not _hint_for(given)


def _comes_from(*packages: str) -> Callable[[Any, LoadRequest], bool]:
    """Make a test for the objects of some libraries, which imports none of them."""

    def takes(given: Any, request: LoadRequest) -> bool:
        return any(kind.__module__.partition(".")[0] in packages for kind in type(given).__mro__)

    return takes


def _is_of_sentence_transformers(given: Any, request: LoadRequest) -> bool:
    is_encode = inspect.ismethod(given) and given.__name__.startswith("encode")
    return _comes_from("sentence_transformers")(given.__self__ if is_encode else given, request)


def _is_of_transformers(given: Any, request: LoadRequest) -> bool:
    # What torch.compile gives keeps the module in `_orig_mod`.
    own = getattr(given, "_orig_mod", given) if _comes_from("torch")(given, request) else given
    return _comes_from("transformers", "peft")(own, request)


def _function(function: Any, request: LoadRequest) -> Model:
    if "torch" in sys.modules and isinstance(function, sys.modules["torch"].nn.Module):
        raise InputError(
            "A PyTorch module needs its tokeniser: wrap it with "
            "seqfool.from_torch(module, tokenize)."
        )
    request.allow_only("a function", "returns", "takes", "max_requests", "concurrency")
    task = request["task"] or ("retrieval" if request["corpus"] is not None else None)
    returns = request["returns"] or ("text" if request["answer_pattern"] is not None else None)
    if request["qrels"] is not None and request["corpus"] is None and task in (None, "retrieval"):
        task, returns = "retrieval", "json"  # Without documents, it must find its own.
    elif request["answer_path"] is not None and request["returns"] is None:
        returns = "json"
    has_conversations = MESSAGES in request.columns or request["request_file"] is not None
    limits = request["max_requests"], request["concurrency"]
    calling = Calling(request["takes"], None, *limits, has_conversations, request.first_row)
    model = function_model(function, calling, returns=returns, task=task)
    if model.use.request and model.use.request.reads_every_column:
        request.refuse("request_file", "a function that takes a row")
    return model


Loader = Callable[[Any, LoadRequest], Model]


class Backend(NamedTuple):
    """Load one kind of model. Both parts are called with what the user gave, and the request."""

    takes: Callable[[Any, LoadRequest], bool]
    load: str | Loader
    """A string is `module:function` within `models/backends`, and is imported only when needed."""

    def loader(self) -> Loader:
        if isinstance(self.load, str):
            return cast(Loader, pkgutil.resolve_name(f"seqfool.models.backends.{self.load}"))
        return self.load


BACKENDS = [
    Backend(_is_a_model, _own_model),
    Backend(_is_at("url"), "server:load_endpoint"),
    Backend(_is_at("base_url"), "server:load"),
    Backend(_is_a_checkpoint, _checkpoint),
    Backend(_names_code, _from_code),
    Backend(_is_on_hugging_face, "huggingface.loading:from_pretrained"),
    Backend(_is_of_sentence_transformers, "sentence_transformers:from_object"),
    Backend(_is_of_transformers, "huggingface.loading:adapt"),
    Backend(_comes_from("sklearn"), "sklearn:from_estimator"),
    Backend(lambda given, request: callable(given), _function),
]
"""The first that takes a model loads it."""
