from . import testing
from .api.attack import attack
from .api.audit import audit
from .api.augment import augment
from .api.certify import certify
from .api.cleaner import cleaner
from .api.compare import compare
from .api.continuous import continuous
from .api.demo import demo
from .api.detect import detect
from .api.evaluate import evaluate
from .api.harden import harden
from .api.measure_detection import measure_detection
from .api.predict import predict
from .api.quality import quality
from .api.records import Prediction, Result
from .api.saved_runs import export, report
from .api.serve import serve
from .api.train import train
from .api.transfer import transfer
from .core.edit_kind import EditKind, Slot
from .core.edits import Edit
from .core.errors import InputError, SeqfoolError
from .core.language import Language
from .core.model import Model
from .core.task import Task
from .data.reading import read
from .defences.pipeline import defend
from .models.black_box import from_function
from .models.loading import load
from .models.torch_module import from_torch
from .runs.run import Run, load_run
from .search.protocol import Method, Try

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
