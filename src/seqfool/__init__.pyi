from . import testing
from .commands.attack.job import attack
from .commands.audit.job import audit
from .commands.augment.job import augment
from .commands.certify.job import certify
from .commands.continuous import continuous
from .commands.demo import demo
from .commands.detect.job import detect
from .commands.detect.roc import measure_detection
from .commands.evaluate import evaluate
from .commands.export import export
from .commands.harden.job import harden
from .commands.predict import predict
from .commands.quality import quality
from .commands.report.job import compare, report
from .commands.train.job import train
from .commands.transfer.job import transfer
from .core.edits import EditKind, Slot
from .core.errors import InputError, SeqfoolError
from .core.inputs import Edit
from .core.language import Language
from .core.model import Model
from .core.result import Prediction, Result
from .core.task import Task
from .data.reading import read
from .defences.pipeline import cleaner, defend
from .models.backends.function import from_function
from .models.backends.torch_module import from_torch
from .models.loading import load
from .runs.run import Run, load_run
from .search.protocol import Method, Try
from .web import serve

__version__: str
__all__ = [
    "Edit",
    "EditKind",
    "InputError",
    "Language",
    "Method",
    "Model",
    "Prediction",
    "Result",
    "Run",
    "SeqfoolError",
    "Slot",
    "Task",
    "Try",
    "attack",
    "audit",
    "augment",
    "certify",
    "cleaner",
    "compare",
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
    "serve",
    "testing",
    "train",
    "transfer",
]
