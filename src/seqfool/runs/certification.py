"""The `certify` command."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqfool.core.errors import InputError, describe_error
from seqfool.core.example import Example
from seqfool.core.files import write_atomically
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.core.settings import (
    Settings,
    flag,
    listed,
    require_choice,
    require_count,
    require_rate,
)
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import Defences, defend, is_deletion
from seqfool.defences.smoothing import Deletion, certify_by_deletion, require_classifier
from seqfool.reporting.certificates import (
    certificate_section,
    deletion_covers,
    exact_covers,
    summarise_certificates,
)
from seqfool.reporting.progress import Meter
from seqfool.runs.attack import attack
from seqfool.runs.compute import Compute
from seqfool.runs.folder import REPORT_FILE, SUMMARY_FILE, require_own
from seqfool.runs.locking import exclusive
from seqfool.runs.reports import write_findings

CERTIFICATES_FILE = "certificates.jsonl"
SAMPLES, ALPHA = 1000, 0.05
_OF_BOTH = ("unit", "prefix", "seed", "device", "threads", "batch_size")
_OF_DELETION = ("deletion_rate", "samples", "alpha")
_OF_EXACT = (
    "edits alphabet position field neighbours vocabulary protect protect_pattern keep_stop_words "
    "within_words keep_ends one_per_word non_word word_list chrf workers scheduler pool"
).split()


def certify(
    model: Any,
    inputs: Inputs,
    *,
    method: str = "exact",
    radius: int = 1,
    out: str | os.PathLike[str] | None = None,
    defence: Defences = None,
    limit: int | None = None,
    progress: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """For each text, the `radius` within which no edit changes the answer, and what that `covers`.

    `certified` says whether it reaches the radius asked for. `exact` tries every string, and takes
    the options of `attack` that choose edits. `deletion` certifies the smoothed classifier, and
    takes `unit`, `deletion_rate`, `samples` and `alpha`.
    """
    require_choice("method", method, ("exact", "deletion"))
    require_count("radius", radius)
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    for name in given:
        require_choice("option", name, [*_OF_BOTH, *_OF_DELETION, *_OF_EXACT])
        if name in (_OF_DELETION if method == "exact" else _OF_EXACT):
            raise InputError(f"{flag(name)} is not for --method {method}. Leave it out.")
    folder, examples = None if out is None else Path(out), Spool(inputs, limit)
    if folder:
        require_own(folder, CERTIFICATES_FILE, REPORT_FILE, SUMMARY_FILE)
    if method == "exact":
        search = folder and folder / "search"
        given |= {"max_edits": radius, "defence": defence, "out": search, "progress": progress}
        found = _exact(model, examples, given)
    else:
        found = _by_deletion(model, examples, listed(defence), progress, given)
    records = [
        each
        | {
            "method": method,
            "certified": each["radius"] >= radius,
            "format_version": FORMAT_VERSION,
        }
        for each in found
    ]
    if folder:
        with exclusive(folder):
            write_atomically(
                folder / CERTIFICATES_FILE, "".join(json.dumps(r) + "\n" for r in records)
            )
            summary = summarise_certificates(records, radius)
            write_findings(folder / SUMMARY_FILE, summary, certificate_section(summary))
    return records


def _record(example: Example, **found: Any) -> dict[str, Any]:
    empty = dict.fromkeys(("output", "correct", "covers", "counterexample", "bounds", "error"))
    given = {"id": example.id, "text": example.text, "pair": example.pair, "label": example.label}
    return given | empty | {"radius": 0, "abstained": False, "notes": []} | found


def _exact(model: Any, examples: Spool, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    compute = Compute.among(options)
    loaded = compute.load(model, Settings())
    # A certificate is about the answer, right or wrong, so no label may make a row skip.
    rows: Any = [Example(e.id, e.text, e.pair, problem=e.problem) for e in examples]
    if examples.is_single_text:
        rows = {"text": rows[0].text, "pair": rows[0].pair}
    options = {"non_word": False, "any_change": "chrf" not in options, "figures": False} | options
    run = attack(model if compute.is_distributed else loaded, rows, method="exhaustive", **options)
    covers = exact_covers(run.description, options)
    for example, result in zip(examples, run, strict=True):
        try:
            yield _record(
                example, **_proof(loaded, example, result, options["max_edits"]), covers=covers
            )
        except InputError as error:
            if examples.is_single_text:
                raise
            yield _record(example, error=str(error))


def _proof(model: Model, example: Example, result: Result, radius: int) -> dict[str, Any]:
    if result.error or result.output is None:
        raise InputError(result.error)
    found: dict[str, Any] = {
        "output": result.output,
        "correct": model.is_right(result.output, example.label),
        "notes": result.notes,
        "radius": radius * (result.status == "robust"),
    }
    if result.distance:
        found["radius"] = (result.distance - 1) * result.minimal
        found["counterexample"] = {
            "text": result.adversarial,
            "pair": result.adversarial_pair,
            "output": result.adversarial_output,
            "edits": [edit._asdict() for edit in result.edits],
        }
    return found


def _by_deletion(
    model: Any, examples: Spool, defences: tuple[str, ...], progress: bool, options: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    named = Deletion()
    if defences and is_deletion(defences[0]):
        named, defences = Deletion.parse(defences[0]), defences[1:]
    if any(map(is_deletion, defences)):
        raise InputError("The certificate holds only if deletion comes first. Put it first.")
    deletion = Deletion(
        options.get("unit", named.unit),
        options.get("deletion_rate", named.rate),
        options.get("samples", SAMPLES),
    )
    alpha, seed = options.get("alpha", ALPHA), options.get("seed", 0)
    require_rate("alpha", alpha, ends_allowed=False)
    require_count("seed", seed, least=0)
    compute = Compute.among(options)
    base = defend(model, defences, device=compute.device)
    require_classifier(base)
    covers = deletion_covers(deletion.unit, deletion.rate, alpha, defences)
    with compute.applied_to(base), Meter("Certifying", examples.rows, shown=progress) as meter:
        for example in examples:
            try:
                strings = base.input_of(example, options.get("prefix", ""))
                digest = hashlib.sha256(repr(strings).encode()).digest()
                random = np.random.default_rng([seed, *digest])
                choice, lower, upper, radius = certify_by_deletion(
                    base, strings, deletion, alpha, random
                )
                right = base.is_right(base.labels[choice], example.label)
                yield _record(
                    example,
                    output=None if radius is None else base.labels[choice],
                    correct=right and radius is not None,
                    radius=radius or 0,
                    abstained=radius is None,
                    bounds={"lower": lower, "upper": upper},
                    covers=covers,
                )
            except Exception as error:
                if examples.is_single_text:
                    raise
                yield _record(example, error=describe_error(error))
            meter.update(example.id + 1)
