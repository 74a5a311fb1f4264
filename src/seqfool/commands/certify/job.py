"""Taking every row through a certifier, and into a folder of certificates.

The `certify` function.
"""

import json
import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from seqfool.commands.certify import CertifyOptions, DeletionOptions, ExactOptions
from seqfool.commands.certify.certifiers import DeletionCertifier, ExactCertifier
from seqfool.commands.certify.report import (
    Certificate,
    certificate_section,
    summarise_certificates,
    uncertified,
)
from seqfool.commands.report.pages import write_findings, write_folder_page
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import read_json
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.core.result import describe_verdict, example_in, input_in
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import defence_from, defend
from seqfool.defences.smoothing import Deletion, require_classifier
from seqfool.options.config import with_options
from seqfool.options.declaring import chosen, flag, listed, picked
from seqfool.options.shared import GoalOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.folder import RUN_FILE, require_same_run
from seqfool.runs.loading import (
    check_compute,
    load_bare,
    reading_of,
    spool_texts,
    tuned,
    unsettled_doubt,
)
from seqfool.runs.outputs import REPORT_FILE, SUMMARY_FILE, Claim, claimed, pictures
from seqfool.runs.rows import Work, guarded, prove_again, require_reproduced, run_rows, spread
from seqfool.runs.search_job import RunOptions, SearchJob, is_fingerprinted
from seqfool.runs.store import DICTS, Store
from seqfool.search.attack import GUESSED_READING, attack_row
from seqfool.search.methods.exhaustive import Exhaustive

log = logging.getLogger("seqfool")

CERTIFICATES_FILE = "certificates.jsonl"
SEARCH_FOLDER = "search"
FILES = [CERTIFICATES_FILE, SUMMARY_FILE, REPORT_FILE, *pictures("certified")]
SAMPLES, ALPHA = 1000, 0.05
CERTIFICATES_CHECKED = 3
BOUNDS_MAY_DIFFER = 0.01
"""On another device, a few of the votes may fall the other way."""


def _held(folder: Path | None, claim: Claim) -> AbstractContextManager[None]:
    return claimed(folder, claim) if folder else nullcontext()


def _finish(store: Store[Certificate], radius: int, basis: str) -> list[Certificate]:
    records = list(store)
    if store.path:
        summary = summarise_certificates(records, radius)
        write_findings(
            store.path.with_name(SUMMARY_FILE), summary, certificate_section(summary, basis)
        )
    return records


def _require_a_sure_reading(model: Model, examples: Spool, prefix: str) -> None:
    if doubt := unsettled_doubt(model, examples, prefix):
        raise InputError(f"{GUESSED_READING} {doubt}")


def search_of(options: CertifyOptions) -> RunOptions:
    """The exhaustive search that an exact certificate rests on."""
    search = picked(RunOptions, options)
    search["method"], search["max_edits"] = Exhaustive.name, options["radius"]
    search["non_word"] = bool(options["non_word"])
    search["any_change"] = not chosen(GoalOptions, options)
    return search


def certify_exactly(
    model: Any, examples: Spool, folder: Path | None, options: CertifyOptions
) -> list[Certificate]:
    radius, search = options["radius"], search_of(options)
    job = SearchJob.prepare(model, examples, search)
    _require_a_sure_reading(job.model, examples, options["prefix"])
    job = job.with_attack(partial(attack_row, trusts_the_defence=True, trusts_the_reading=True))
    if not job.model.task.goal_follows_the_label:
        # A certificate is about the answer, right or wrong, so no label may make a row skip.
        job = replace(job, examples=examples.mapped(Example.unlabelled))
    job.check_single_text()
    description = job.describe(fingerprinted=folder is not None)
    inner = folder / SEARCH_FOLDER if folder else None
    if inner:
        require_same_run(inner, description)
    claim = Claim(
        "exact certificates",
        FILES,
        {"input": examples.fingerprint_for(job.model)},
        recognises=lambda place: (
            (place / SEARCH_FOLDER / RUN_FILE).exists() and _holds(place, "exact")
        ),
    )
    with _held(folder, claim), job.opened(inner, description, options["same_model"]) as results:
        log.info("%s", describe_verdict(description))
        run = job.collect(
            job.examples,
            job.search,
            results,
            description,
            title="Certifying",
            progress=options["progress"],
        )
        certifier = ExactCertifier(job.model, job.plan)
        if folder and inner:
            write_folder_page(inner, run)
            (folder / CERTIFICATES_FILE).unlink(missing_ok=True)  # The search holds all of it.
        store = Store.for_writing(DICTS, examples.rows, folder and folder / CERTIFICATES_FILE)
        work: Work[Example, Certificate] = guarded(
            lambda rows: [certifier.certificate(row, run[row.id]) for row in rows],
            lambda row, error: uncertified(row, "exact", error),
            strict=examples.is_single_text,
        )
        run_rows(examples, work, store, Meter("Certifying", examples.rows, shown=False))
        basis = " ".join(
            filter(None, [description["language_doubt"], describe_verdict(description)])
        )
        return _finish(store, radius, basis)


def certify_by_deletion(
    model: Any, examples: Spool, folder: Path | None, options: CertifyOptions
) -> list[Certificate]:
    certifier = _certifier(model, examples, options)
    _require_a_sure_reading(certifier.model, examples, certifier.prefix)
    identity = {
        "model": certifier.model.identity() if folder else None,
        "input": examples.fingerprint_for(certifier.model),
        "deletion": asdict(certifier.deletion),
        "alpha": certifier.alpha,
        "seed": certifier.seed,
        "radius": certifier.radius,
        "prefix": certifier.prefix,
    }
    claim = Claim(
        "deletion certificates",
        FILES,
        identity,
        recognises=lambda place: _holds(place, "deletion") and _is_of(place, certifier, examples),
    )
    work: Work[Example, Certificate] = guarded(
        lambda rows: [certifier.certificate(row) for row in rows],
        lambda row, error: uncertified(row, "deletion", error),
        strict=examples.is_single_text,
    )
    with tuned(certifier.model, options["threads"], options["batch_size"]), _held(folder, claim):
        basis = f"The output is read as {reading_of(certifier.model)}."
        log.info("%s", basis)
        store = Store.for_writing(DICTS, examples.rows, folder and folder / CERTIFICATES_FILE)
        sample = spread([n for n in store.numbers() if store.is_done(n)], CERTIFICATES_CHECKED)
        require_reproduced(store, lambda stored: _reproduces(certifier, stored), sample)
        if not (
            options["same_model"] or is_fingerprinted(model, certifier.model, search_of(options))
        ):
            prove_again(store, lambda stored: bool(stored["radius"]))
        run_rows(examples, work, store, Meter("Certifying", examples.rows, options["progress"]))
        return _finish(store, certifier.radius, basis)


def _certifier(model: Any, examples: Spool, options: CertifyOptions) -> DeletionCertifier:
    named, defences = Deletion(), listed(options["defence"])
    if defences and isinstance(first := defence_from(defences[0]), Deletion):
        named, defences = first, defences[1:]
    if any(isinstance(defence_from(each), Deletion) for each in defences):
        raise InputError("The certificate holds only if deletion comes first. Put it first.")
    rate, samples, alpha = options["deletion_rate"], options["samples"], options["alpha"]
    deletion = Deletion(
        options["unit"] or named.unit,
        named.rate if rate is None else rate,
        SAMPLES if samples is None else samples,
    )
    check_compute(options)
    bare = load_bare(model, options, options["device"], examples.columns)
    base = defend(bare, defences, language=options["language"])
    require_classifier(base)
    examples.fit_to(base)
    return DeletionCertifier(
        base,
        deletion,
        alpha or ALPHA,
        options["seed"],
        options["radius"],
        options["prefix"],
        list(map(name_of, defences)),
    )


def _reproduces(certifier: DeletionCertifier, stored: Certificate) -> bool:
    now = certifier.certificate(example_in(stored, stored["id"], stored.get("columns")))
    if not (now["bounds"] and stored["bounds"]):
        return now["bounds"] == stored["bounds"]
    if now["output"] != stored["output"]:
        return False
    return abs(now["bounds"]["lower"] - stored["bounds"]["lower"]) <= BOUNDS_MAY_DIFFER


def _holds(folder: Path, method: str) -> bool:
    """Whether a folder without a manifest holds certificates of this method."""
    try:
        with (folder / CERTIFICATES_FILE).open("rb") as file:
            return bool(json.loads(file.readline())["method"] == method)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _is_of(folder: Path, certifier: DeletionCertifier, examples: Spool) -> bool:
    """The first release stored no fingerprint with these, so every row must come out the same."""
    store: Store[Certificate] = Store(DICTS, examples.rows, folder / CERTIFICATES_FILE)
    summary = read_json(folder / SUMMARY_FILE)
    if (summary["rows"] + summary["errors"], summary["radius"]) != (
        examples.rows,
        certifier.radius,
    ):
        return False
    claim, _, _ = certifier.covers().partition(" Not covered")
    return summary["covers"].startswith(claim) and all(
        (input_in(stored), stored["label"]) == (Input.of_row(row), row.label)
        and (stored["error"] or _reproduces(certifier, stored))
        for row, stored in zip(examples, store, strict=False)
    )


@with_options
def certify(model: Any, inputs: Inputs, **options: Unpack[CertifyOptions]) -> list[Certificate]:
    """Prove that no edit within a radius changes the answer, or find one that does.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict for each row. `radius` is what was proved, `certified` whether that reaches the
        radius asked for, and `covers` says for which edits.

    Example:
        >>> def mood(text):
        ...     return "good" in text.split()
        >>> [each["certified"] for each in seqfool.certify(mood, ["good", "good and good"])]
        [False, True]
    """
    method = options["method"]
    for name in chosen(DeletionOptions if method == "exact" else ExactOptions, options):
        raise InputError(f"{flag(name)} is not for --method {method}. Leave it out.")
    examples = spool_texts(inputs, options)
    folder = None if options["out"] is None else Path(options["out"])
    if method == "exact":
        return certify_exactly(model, examples, folder, options)
    return certify_by_deletion(model, examples, folder, options)
