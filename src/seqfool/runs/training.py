"""The `train` command."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from seqfool.core.errors import InputError
from seqfool.core.settings import require_choice, require_count
from seqfool.data.reading import read
from seqfool.data.spool import Spool
from seqfool.data.text import read_text
from seqfool.models.loading import load
from seqfool.models.tensors import choose_device
from seqfool.reporting.progress import Meter
from seqfool.runs.locking import exclusive
from seqfool.training.classifier import ClassifierJob
from seqfool.training.corpora import download_treebank, text_files, word_streams
from seqfool.training.corrector import CorrectorJob
from seqfool.training.language_model import LanguageModelJob
from seqfool.training.trainer import Job, Progress, fit

log = logging.getLogger("seqfool")

KINDS = ("lm", "corrector", "classifier")


def train(
    kind: str,
    data: str | os.PathLike[str] | Iterable[Any] | None = None,
    *,
    out: str | os.PathLike[str],
    start_from: Any = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    encoding: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Train a model into the folder `out`. The same call resumes an interrupted run.

    For `lm` and `corrector`, `data` is a text file, a folder of them, or a list of either; `lm`
    without it downloads the Penn Treebank. For `classifier` it is anything that `read` takes.
    `start_from` is a corrector whose weights a corrector's training carries on from.
    """
    require_choice("kind of model", kind, KINDS)
    require_count("steps", steps)
    require_count("seed", seed, least=0)
    if data is None and kind != "lm":
        raise InputError(f"Training a {kind} needs data. Give it with --data.")
    if start_from is not None and kind != "corrector":
        raise InputError("--from is for a corrector; the other models build a new vocabulary.")
    folder = Path(out)
    with torch.random.fork_rng(devices=[]):
        job = _make_job(kind, data, encoding, (steps, seed, choose_device(device)))
        if isinstance(job, CorrectorJob) and start_from is not None:
            job.start_from(load(start_from, device="cpu"))
        with exclusive(folder), Meter("Training", job.steps, shown=progress) as meter:

            def watch(state: Progress) -> None:
                meter.update(state.step, f"loss {state.loss:.3f}")
                if state.validation:
                    scores = ", ".join(f"{name} {v:.4g}" for name, v in state.validation.items())
                    meter.say(f"Step {state.step} of {state.steps}: validation {scores}")

            validation = fit(job, folder, watch)
    return {"kind": kind, "out": str(folder), "steps": job.steps, "validation": validation}


def _make_job(
    kind: str, data: Any, encoding: str | None, plan: tuple[int | None, int, torch.device]
) -> Job:
    is_path = isinstance(data, str | os.PathLike)
    if kind == "classifier":
        rows = Spool(read(data, encoding=encoding))
        usable = [row for row in rows if row.label is not None and row.text.strip()]
        if usable and len(usable) < rows.rows:
            log.warning("Leaving out %d rows without a text or a label.", rows.rows - len(usable))
        return ClassifierJob(usable, *plan)
    paths: Sequence[Any] = download_treebank() if data is None else [data] if is_path else data
    files = text_files([Path(path) for path in paths])
    if kind == "lm":
        training, validation = word_streams(files, encoding)
        return LanguageModelJob(training, validation, *plan)
    return CorrectorJob([read_text(file, encoding) for file in files], *plan)
