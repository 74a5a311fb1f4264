"""Find the smallest edit that breaks a text model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqfool.core.edits import Edit
    from seqfool.core.errors import InputError, SeqfoolError
    from seqfool.core.result import Prediction, Result
    from seqfool.data.reading import read
    from seqfool.models.black_box import from_function
    from seqfool.models.loading import load
    from seqfool.models.torch_module import from_torch
    from seqfool.runs.answers import evaluate, predict
    from seqfool.runs.attack import attack
    from seqfool.runs.continuous import continuous
    from seqfool.runs.demo import demo
    from seqfool.runs.reports import report
    from seqfool.runs.run import Run, export, load_run
    from seqfool.runs.training import train

__version__ = "0.1.0"
__all__ = [
    "Edit",
    "InputError",
    "Prediction",
    "Result",
    "Run",
    "SeqfoolError",
    "attack",
    "continuous",
    "demo",
    "evaluate",
    "export",
    "from_function",
    "from_torch",
    "load",
    "load_run",
    "predict",
    "read",
    "report",
    "train",
]

# Imported on first use, so that `seqfool --help` does not wait for PyTorch.
_HOMES = {
    "core.edits": ["Edit"],
    "core.errors": ["InputError", "SeqfoolError"],
    "core.result": ["Prediction", "Result"],
    "data.reading": ["read"],
    "models.black_box": ["from_function"],
    "models.loading": ["load"],
    "models.torch_module": ["from_torch"],
    "runs.answers": ["evaluate", "predict"],
    "runs.attack": ["attack"],
    "runs.continuous": ["continuous"],
    "runs.demo": ["demo"],
    "runs.reports": ["report"],
    "runs.run": ["Run", "export", "load_run"],
    "runs.training": ["train"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"seqfool.{home}"), name)
    raise AttributeError(f"module 'seqfool' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
