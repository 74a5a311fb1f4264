"""The `train` function trains a language model, a corrector or a classifier into its folder."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import torch

from seqfool.commands.train import TrainOptions
from seqfool.core.errors import InputError
from seqfool.data.files import read_text
from seqfool.data.labels import with_one_label
from seqfool.data.reading import read
from seqfool.data.spool import Spool
from seqfool.models.backends.checkpoint import MODEL_FILE, load_checkpoint
from seqfool.models.loading import load
from seqfool.models.options import choose_device
from seqfool.options.config import with_options
from seqfool.options.declaring import require_choice
from seqfool.options.shared import PathLike
from seqfool.reporting.progress import Meter
from seqfool.runs.outputs import OutputFolder
from seqfool.training.classifier import ClassifierJob
from seqfool.training.corrector import CorrectorJob
from seqfool.training.language_model import (
    LanguageModelJob,
    download_treebank,
    text_files,
    word_streams,
)
from seqfool.training.trainer import STATE_FILE, Job, Progress, fit

log = logging.getLogger("seqfool")

KINDS = ("lm", "corrector", "classifier")
SAVED_MODEL_FILES = (
    *("config.json", "generation_config.json", "model*.safetensors*", "adapter_*"),
    *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "chat_template.*"),
    *("vocab.*", "merges.txt", "*.model", "*.spm", "*.codes"),
    *("modules.json", "config_sentence_transformers.json", "sentence_*_config.json"),
)
"""transformers and sentence-transformers may write these for a model and its tokeniser."""


class Training(TypedDict):
    kind: str
    out: str
    steps: int
    validation: dict[str, float]


@with_options
def train(
    kind: str, data: PathLike | Iterable[Any] | None = None, **options: Unpack[TrainOptions]
) -> Training:
    """Train a language model, a spell corrector or a classifier into the folder `out`.

    Args:
        kind: "lm", "corrector" or "classifier".
        data: For a classifier, anything that `read` takes. For the others, a text file, a folder
            of them, or a list of either. Without it, "lm" downloads the Penn Treebank.

    Returns:
        A dict with the `kind`, the folder `out`, the `steps` taken, and the `validation` scores.

    Example:
        >>> rows = [{"text": "good", "label": "up"}, {"text": "bad", "label": "down"}] * 10
        >>> seqfool.train("classifier", rows, out="model", steps=20)["validation"]
        {'accuracy': 1.0}
    """
    require_choice("kind of model", kind, KINDS)
    if data is None and kind != "lm":
        raise InputError(f"Training a {kind} needs data. Give it with --data.")
    if options["start_from"] is not None and kind != "corrector":
        raise InputError("--from is for a corrector; the other models build a new vocabulary.")
    folder = Path(options["out"])
    with torch.random.fork_rng(devices=[]):
        job = _make_job(kind, data, options)
        with training_folder(folder, "training"):
            validation = fit_with_progress(job, folder, "Training", options["progress"])
    return Training(kind=kind, out=str(folder), steps=job.steps, validation=validation)


def fit_with_progress(job: Job, folder: Path, title: str, progress: bool) -> dict[str, float]:
    def watch(state: Progress) -> None:
        meter.update(state.step, f"loss {state.loss:.3f}")
        if state.validation:
            scores = ", ".join(f"{name} {v:.4g}" for name, v in state.validation.items())
            meter.say(f"Step {state.step} of {job.steps}: validation {scores}")

    with Meter(title, job.steps, progress) as meter:
        return fit(job, folder, watch)


def _make_job(kind: str, data: Any, options: TrainOptions) -> Job:
    encoding = options["encoding"]
    plan = options["steps"], options["seed"], choose_device(options["device"])
    if kind == "classifier":
        rows = Spool(read(data, encoding=encoding))
        usable = [r for r in map(with_one_label, rows) if r.label is not None and r.text.strip()]
        if listed := next((row for row in usable if isinstance(row.label, list)), None):
            raise InputError(
                f"Row {listed.id} has a list as its label. A classifier needs one label a row."
            )
        if usable and len(usable) < rows.rows:
            log.warning("Leaving out %d rows without a text or a label.", rows.rows - len(usable))
        return ClassifierJob(usable, *plan)
    paths = [data] if isinstance(data, str | os.PathLike) else data
    files = text_files(download_treebank() if data is None else list(map(Path, paths)))
    if kind == "lm":
        training, validation = word_streams(files, encoding)
        return LanguageModelJob(training, validation, *plan)
    job = CorrectorJob([read_text(file, encoding) for file in files], *plan)
    if options["start_from"] is not None:
        job.start_from(load(options["start_from"], device="cpu"))
    return job


def training_folder(path: Path, kind: str, files: Sequence[str] = ()) -> OutputFolder:
    """Return a training's folder. The trainer itself refuses the checkpoint of another training."""
    names = [STATE_FILE, MODEL_FILE, *files]
    return OutputFolder(path, kind, names, unmarked=SAVED_MODEL_FILES, recognises=_is_a_training)


def _is_a_training(folder: Path) -> bool:
    if (folder / STATE_FILE).exists():
        return load_checkpoint(folder / STATE_FILE).kind.endswith("-training")
    if (folder / MODEL_FILE).exists():
        raise InputError(f"{folder} already holds a model. Choose another --out folder.")
    return False
