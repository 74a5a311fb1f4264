"""The `harden` command."""

import logging
import math
import os
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch

from seqfool.attacks.methods import resolve
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.result import FORMAT_VERSION
from seqfool.core.settings import Settings, listed, require_count
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.hardening import HardeningJob, Plan
from seqfool.defences.pipeline import Defences, defend, is_deletion
from seqfool.models.loading import load
from seqfool.models.network import Network
from seqfool.models.torch_module import TorchModule
from seqfool.reporting.progress import Meter
from seqfool.runs.compute import Compute
from seqfool.runs.folder import REPORT_FILE, require_own, write_json
from seqfool.runs.locking import exclusive
from seqfool.training.trainer import STATE_FILE, fit

log = logging.getLogger("seqfool")

HARDENING_FILE = "harden.json"
HELD_OUT_SHARE = 0.2
QUERIES_AN_EDIT = 8


def harden(
    model: Any,
    inputs: Inputs,
    *,
    out: str | os.PathLike[str],
    method: str | None = None,
    steps: int | None = None,
    rows_a_step: int = 16,
    learning_rate: float | None = None,
    epsilon: float | None = None,
    unit: str | None = None,
    edits: str | list[str] | None = None,
    alphabet: str | None = None,
    max_edits: int | None = None,
    max_queries: int | None = None,
    held_out: Inputs | None = None,
    audit_rows: int = 50,
    defence: Defences = None,
    prefix: str = "",
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Fine-tune a copy of `model` against edits into the folder `out`, and audit both.

    `method` is `attack` (edits found against the current weights), `typos`, `fgsm`, or `none`
    for a control. The audits use `audit_rows` rows of `held_out`, or else rows of `inputs`
    that training never sees. The same call resumes an interrupted run.
    """
    smoothed = any(map(is_deletion, listed(defence)))
    plan = Plan(
        method or ("none" if smoothed else "attack"), steps, rows_a_step, learning_rate, epsilon
    )
    require_count("audit_rows", audit_rows, least=0)
    settings = Settings(
        effort="low",
        unit=unit,
        edits=edits,
        alphabet=alphabet or Settings.alphabet,
        max_edits=1 if max_edits is None else max_edits,
        max_queries=QUERIES_AN_EDIT * (max_edits or 1) if max_queries is None else max_queries,
        defence=listed(defence),
        prefix=prefix,
        seed=seed,
    )
    folder, compute = Path(out), Compute(device=device, threads=threads)
    require_own(folder, STATE_FILE, HARDENING_FILE, REPORT_FILE, "before", "after")
    examples, original = Spool(inputs, limit), load(model, device=device)
    if not isinstance(original, Network):
        raise InputError(
            f"{original.name} has no weights that seqfool can train. Give a bundled or Hugging "
            "Face model, or one from seqfool.from_torch, and name any defence with --defence."
        )
    settings = resolve(settings, defend(original, defence))
    rows = examples.usable(partial(_require_teachable, original))
    training, audited = _split(rows, held_out, audit_rows, seed)
    with torch.random.fork_rng(devices=[]), compute.applied_to(original), exclusive(folder):
        job = HardeningJob(original, training, plan, settings)
        with Meter("Hardening", job.steps, shown=progress) as meter:
            fit(job, folder, lambda state: meter.update(state.step, f"loss {state.loss:.3f}"))
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "out": str(folder),
            "method": plan.method,
            "steps": job.steps,
            "rows": len(training),
            "before": None,
            "after": None,
        }
        del job
        if audited:
            is_own = isinstance(original, TorchModule)
            saved = (
                load(original, weights=folder) if is_own else load(folder.resolve(), device=device)
            )
            options = {"defence": defence, "prefix": prefix, "seed": seed, "threads": threads}
            record |= _audits(original, saved, audited, folder, progress=progress, **options)
        write_json(folder / HARDENING_FILE, record)
    return record


def _require_teachable(model: Network, example: Example) -> None:
    model.input_of(example)
    if example.label is not None and model.task != "seq2seq":
        model.answer(str(example.label))


def _split(
    rows: list[Example], held_out: Inputs | None, count: int, seed: int
) -> tuple[list[Example], list[Example]]:
    """The rows to train on and those to audit, with no text in both."""
    others = rows if held_out is None else list(Spool(held_out))
    most = math.ceil(len(rows) * HELD_OUT_SHARE) if held_out is None else len(others)
    audited = Random(seed).sample(others, min(count, most))
    unseen = {(row.text, row.pair) for row in (audited if held_out is None else others)}
    training = [row for row in rows if (row.text, row.pair) not in unseen]
    if not training:
        raise InputError("Every row is held out for the audit. Give more rows, or --audit-rows 0.")
    return training, audited


def _audits(
    before: Any, after: Any, rows: list[Example], folder: Path, **options: Any
) -> dict[str, Any]:
    from seqfool.runs.audit import audit
    from seqfool.runs.reports import report

    found = {}
    for name, model in (("before", before), ("after", after)):
        log.info("Auditing the model %s hardening.", name)
        found[name] = audit(model, rows, out=folder / name, **options)
    report([folder / name for name in found], folder / REPORT_FILE)
    return found
