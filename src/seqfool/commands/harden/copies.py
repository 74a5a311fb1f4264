"""Harden a scikit-learn pipeline against `--edits`: refit it with edited copies of its rows."""

import io
from pathlib import Path
from random import Random
from typing import Any

import joblib

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.job import run_audit
from seqfool.commands.harden import PIPELINE_FILE, HardenOptions
from seqfool.commands.harden.record import (
    HARDENING_FILE,
    Hardening,
    lines_to_audit,
    refuse_options,
    require_occurring,
    some_of,
    without,
)
from seqfool.commands.report.job import write_report
from seqfool.core.edits import BASIC_KINDS
from seqfool.core.errors import InputError, describe_error
from seqfool.core.files import write_atomically, write_json
from seqfool.core.model import full_fingerprint
from seqfool.core.result import FORMAT_VERSION
from seqfool.data.spool import Spool
from seqfool.models.backends.sklearn import Estimator
from seqfool.options.declaring import listed, picked
from seqfool.options.rewrites import RewriteOptions
from seqfool.options.shared import SearchOptions
from seqfool.runs.outputs import REPORT_FILE, OutputFolder
from seqfool.runs.planning import prepare_plan
from seqfool.training.pipelines import refit, with_edited_copies

METHOD = "copies"


def harden_with_copies(model: Estimator, examples: Spool, options: HardenOptions) -> Hardening:
    others = ("method", "steps", "rows_a_step", "learning_rate", "new_tokens")
    used: Any = dict.fromkeys(["edits", *RewriteOptions.__annotations__])
    refuse_options(options | used, "a scikit-learn pipeline with --edits", *others)
    if any(each in BASIC_KINDS for each in listed(options["edits"])):
        raise InputError("A pipeline is hardened against typos without --edits. Leave it out.")
    plan = prepare_plan(picked(SearchOptions, options), model, "cpu").plan
    names, folder = [kind.name for kind in plan.rules.kinds], Path(options["out"])
    rows, random = examples.usable(model.target), Random(options["seed"])
    if options["held_out"] is None:
        audited = some_of(rows, options["audit_rows"], random)
    else:
        (spool := Spool(options["held_out"])).fit_to(model)
        rows, held_out = without(rows, list(spool)), list(spool)
        audited = random.sample(held_out, min(options["audit_rows"], len(held_out)))
    training, prefix, seed = without(rows, audited), options["prefix"], options["seed"]
    require_occurring(model, training, plan.rules)

    def identity() -> dict[str, object]:
        settings = {"edits": names, "seed": seed, "prefix": prefix, "audited": len(audited)}
        settings |= {"distractors": own} if (own := plan.options["distractors"]) else {}
        return {"model": full_fingerprint(model), "rows": examples.fingerprint, **settings}

    with OutputFolder(folder, "refitting", [HARDENING_FILE, REPORT_FILE, PIPELINE_FILE], identity):
        copies = with_edited_copies(model, training, plan.rules, prefix, seed)
        new = refit(model, copies, "none", prefix=prefix, seed=seed)
        record = Hardening(
            format_version=FORMAT_VERSION,
            out=str(folder),
            method=METHOD,
            steps=0,
            rows=len(training),
            before=None,
            after=None,
            comparison=None,
        )
        if audited:
            # The pipeline that was given has seen the audited rows, and would look better for it.
            old = model
            if options["held_out"] is None:
                old = refit(model, training, "none", prefix=prefix, seed=seed)
            own = {name: options.get(name) for name in ("language", "prefix", "progress", "seed")}
            own |= lines_to_audit(options, plan.rules.kinds)
            record["before"], record["after"] = (
                run_audit(each, audited, picked(AuditOptions, own | {"out": folder / name}))
                for name, each in (("before", old), ("after", new))
            )
            (pair,) = write_report([folder / "before", folder / "after"], folder / REPORT_FILE)
            record["comparison"] = pair.comparison
        _save(new, folder / PIPELINE_FILE)
        write_json(folder / HARDENING_FILE, record)
    record["pipeline"] = new.estimator
    return record


def _save(new: Estimator, file: Path) -> None:
    try:
        joblib.dump(new.estimator, content := io.BytesIO())
    except Exception as error:
        raise InputError(
            f"The pipeline cannot be pickled ({describe_error(error)}). Replace any lambda or "
            "local class in it by one at the top level of a module."
        ) from error
    write_atomically(file, content.getvalue())
