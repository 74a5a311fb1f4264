"""The `harden` function."""

import logging
import math
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, Unpack

import torch

from seqfool.api.audit import audit
from seqfool.api.saved_runs import report
from seqfool.attacks.methods import resolve
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION
from seqfool.core.settings import Settings, require_count
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.hardening import HardeningJob, Plan
from seqfool.defences.pipeline import defence_names, defences_in, defend, is_deletion
from seqfool.metrics.audit import Audit, Hardening
from seqfool.models.loading import load
from seqfool.models.network import Network
from seqfool.models.torch_module import TorchModule
from seqfool.options.commands import HardenOptions
from seqfool.options.functions import with_options
from seqfool.reporting.progress import Meter
from seqfool.runs.compute import tuned
from seqfool.runs.loading import load_bare
from seqfool.runs.outputs import REPORT_FILE, claimed
from seqfool.runs.training import SAVED_MODEL_FILES, training_claim
from seqfool.training.trainer import fit

log = logging.getLogger("seqfool")

HARDENING_FILE = "harden.json"
FILES = [HARDENING_FILE, REPORT_FILE, "before", "after", *SAVED_MODEL_FILES]
HELD_OUT_SHARE = 0.2
QUERIES_AN_EDIT = 8


@with_options
def harden(model: Any, inputs: Inputs, **options: Unpack[HardenOptions]) -> Hardening:
    """Fine-tune a copy of `model` against edits, and audit it before and after.

    The audits use rows of `held_out`, or else rows of `inputs` that training never sees.

    Args:
        model: A model with weights: a name, a folder, or what `load` or `from_torch` gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict with the folder `out`, and the audits `before` and `after`.

    Example:
        >>> rows = ["the company said", "he said the company"]
        >>> seqfool.harden("ptb-lstm", rows, out="hardened", steps=1, audit_rows=0)["steps"]
        1
    """
    defence = options["defence"]
    is_smoothed = any(map(is_deletion, defences_in(defence)))
    plan = Plan(
        options["method"] or ("none" if is_smoothed else "attack"),
        options["steps"],
        options["rows_a_step"],
        options["learning_rate"],
        options["epsilon"],
    )
    require_count("audit_rows", options["audit_rows"], least=0)
    require_count("threads", options["threads"])
    settings, folder = _settings(options), Path(options["out"])
    examples, original = (
        Spool(inputs, options["limit"]),
        load_bare(model, options, options["device"]),
    )
    if not isinstance(original, Network):
        raise InputError(
            f"{original.name} has no weights that seqfool can train. Give a bundled or Hugging "
            "Face model, or one from seqfool.from_torch, and name any defence with --defence."
        )
    settings = resolve(settings, defend(original, defence))
    rows = examples.usable(partial(_require_teachable, original))
    training, audited = _split(rows, options["held_out"], options["audit_rows"], options["seed"])
    with (
        torch.random.fork_rng(devices=[]),
        tuned(original, options["threads"]),
        claimed(folder, training_claim("hardening", FILES)),
    ):
        job = HardeningJob(original, training, plan, settings, defence)
        with Meter("Hardening", job.steps, options["progress"]) as meter:
            fit(job, folder, lambda state: meter.update(state.step, f"loss {state.loss:.3f}"))
        record = Hardening(
            format_version=FORMAT_VERSION,
            out=str(folder),
            method=plan.method,
            steps=job.steps,
            rows=len(training),
            before=None,
            after=None,
        )
        del job  # The audits need its memory.
        if audited:
            record["before"] = _audit(original, audited, folder / "before", options)
            record["after"] = _audit(_saved(original, options), audited, folder / "after", options)
            report([folder / "before", folder / "after"], folder / REPORT_FILE)
        write_json(folder / HARDENING_FILE, record)
    return record


def _settings(options: HardenOptions) -> Settings:
    """Of the attack that finds the edits to train on."""
    edits, queries = options["max_edits"], options["max_queries"]
    return Settings(
        effort="low",
        unit=options["unit"],
        edits=options["edits"],
        alphabet=options["alphabet"] or Settings.alphabet,
        max_edits=1 if edits is None else edits,
        max_queries=QUERIES_AN_EDIT * (edits or 1) if queries is None else queries,
        defence=defence_names(options["defence"]),
        prefix=options["prefix"],
        seed=options["seed"],
    )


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


def _saved(original: Network, options: HardenOptions) -> Model:
    folder = Path(options["out"])
    if isinstance(original, TorchModule):
        return load(original, weights=folder)
    return load(
        folder.resolve(),
        device=options["device"],
        source_language=options["source_language"],
        target_language=options["target_language"],
    )


def _audit(model: Model, rows: list[Example], out: Path, options: HardenOptions) -> Audit:
    log.info("Auditing the model %s hardening.", out.name)
    return audit(
        model,
        rows,
        out=out,
        defence=options["defence"],
        prefix=options["prefix"],
        seed=options["seed"],
        threads=options["threads"],
        progress=options["progress"],
    )
