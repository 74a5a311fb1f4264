"""Find the smallest edit that breaks a text model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqfool.core.edits import Edit
    from seqfool.core.errors import InputError, SeqfoolError
    from seqfool.core.result import Prediction, Result
    from seqfool.data.reading import read
    from seqfool.defences.pipeline import defend
    from seqfool.models.black_box import from_function
    from seqfool.models.loading import load
    from seqfool.models.torch_module import from_torch
    from seqfool.runs.answers import evaluate, predict
    from seqfool.runs.attack import attack
    from seqfool.runs.audit import audit
    from seqfool.runs.certification import certify
    from seqfool.runs.continuous import continuous
    from seqfool.runs.demo import demo
    from seqfool.runs.detection import detect, measure_detection
    from seqfool.runs.hardening import harden
    from seqfool.runs.quality import quality
    from seqfool.runs.reports import report
    from seqfool.runs.run import Run, export, load_run
    from seqfool.runs.training import train
    from seqfool.runs.transfer import transfer

__version__ = "0.1.0"
__all__ = [
    "Edit",
    "InputError",
    "Prediction",
    "Result",
    "Run",
    "SeqfoolError",
    "attack",
    "audit",
    "certify",
    "continuous",
    "defend",
    "demo",
    "detect",
    "evaluate",
    "export",
    "from_function",
    "from_torch",
    "harden",
    "load",
    "load_run",
    "measure_detection",
    "predict",
    "quality",
    "read",
    "report",
    "train",
    "transfer",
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
    "defences.pipeline": ["defend"],
    "runs.hardening": ["harden"],
    "runs.audit": ["audit"],
    "runs.certification": ["certify"],
    "runs.detection": ["detect", "measure_detection"],
    "runs.quality": ["quality"],
    "runs.transfer": ["transfer"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"seqfool.{home}"), name)
    raise AttributeError(f"module 'seqfool' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
