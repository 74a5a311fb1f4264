"""The `certify` function takes every row through a certifier."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from seqfool.commands.attack.report import FILES as ATTACK_FILES
from seqfool.commands.attack.report import write_attack_page
from seqfool.commands.certify import CertifyOptions, DeletionOptions, ExactOptions
from seqfool.commands.certify.certifiers import DeletionCertifier, ExactCertifier
from seqfool.commands.certify.report import (
    Certificate,
    certificate_section,
    summarise_certificates,
    uncertified,
)
from seqfool.core.capabilities import Runtime
from seqfool.core.cost import reuse_replies
from seqfool.core.errors import InputError, SamplingError
from seqfool.core.example import Example
from seqfool.core.model import Model, full_fingerprint
from seqfool.core.parts import name_of
from seqfool.core.result import describe_verdict, example_in
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import defence_from, defend
from seqfool.defences.smoothing import Deletion, require_classifier
from seqfool.edits.rewording import require_paraphrase
from seqfool.options.config import with_options
from seqfool.options.declaring import chosen, flag, listed, picked
from seqfool.options.shared import GoalOptions
from seqfool.reporting.progress import Meter
from seqfool.runs import migrate
from seqfool.runs.cost import expect
from seqfool.runs.job import RunOptions, is_fingerprinted
from seqfool.runs.loading import (
    load_bare,
    output_type_of,
    spool_texts,
    tuned,
    unconfirmed_output_type,
)
from seqfool.runs.outputs import REPORT_FILE, SUMMARY_FILE, OutputFolder, pictures
from seqfool.runs.rows import Work, guarded, prove_again, resume, run_rows
from seqfool.runs.run import RunFolder
from seqfool.runs.search_job import SearchJob
from seqfool.runs.store import Codec, Store
from seqfool.search.attack import INFERRED_OUTPUT_TYPE, attack_row
from seqfool.search.methods.baselines import Exhaustive

log = logging.getLogger("seqfool")

CERTIFICATES_FILE = "certificates.jsonl"
SEARCH_FOLDER = "search"
TITLE = "Certifying"
CERTIFICATES: Codec[Any] = Codec(migrate.certificate)
FILES = [CERTIFICATES_FILE, SUMMARY_FILE, REPORT_FILE, *pictures("certified")]
SAMPLES, ALPHA = 1000, 0.05
NO_CERTIFICATE = (
    "The model samples, so nothing can be proved of it. Set its temperature to 0 and turn off "
    "dropout, or test it as it is with `seqfool audit`."
)
ROWS_CHECKED = 3
BOUNDS_MAY_DIFFER = 0.01
"""On another device, a few of the votes may fall the other way."""


@with_options
def certify(model: Any, inputs: Inputs, **options: Unpack[CertifyOptions]) -> list[Certificate]:
    """Prove that no edit within a radius changes the answer, or find one that does.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A `Certificate` for each row: a dict whose `certified` says whether the radius was proved.

    Example:
        >>> def mood(text):
        ...     return "good" in text.split()
        >>> [each["certified"] for each in seqfool.certify(mood, ["good", "good and good"])]
        [False, True]
    """
    method = options["method"]
    for name in chosen(DeletionOptions if method == "exact" else ExactOptions, options):
        raise InputError(f"{flag(name)} is not for --method {method}. Leave it out.")
    require_paraphrase(options, options["edits"])
    examples = spool_texts(inputs, options)
    by_method = _certify_exactly if method == "exact" else _certify_by_deletion
    try:
        return by_method(model, examples, options)
    except SamplingError:
        raise SamplingError(NO_CERTIFICATE) from None


def search_of(options: CertifyOptions) -> RunOptions:
    """Return the options of the exhaustive search that an exact certificate rests on."""
    search = picked(RunOptions, options)
    search["method"], search["max_edits"] = Exhaustive.name, options["radius"]
    search["samples"] = None  # Here that option is deletion's.
    search["non_word"] = bool(options["non_word"])
    search["any_change"] = not chosen(GoalOptions, options)
    return search


def _certify_exactly(model: Any, examples: Spool, options: CertifyOptions) -> list[Certificate]:
    search = Path(options["out"], SEARCH_FOLDER) if options["out"] else None
    job = SearchJob.prepare(model, examples, {**search_of(options), "out": search})
    if job.sampled_as(search).plan.samples:
        raise SamplingError
    _require_a_known_output_type(job.model, examples, options["prefix"])
    job = job.with_attack(partial(attack_row, trusts_the_defence=True, trusts_the_output_type=True))
    if not job.model.task.goal_follows_the_label:
        # A certificate is about the answer, right or wrong, so no label may make a row skip.
        job = replace(job, examples=examples.mapped(Example.unlabelled))
    job.check_single_text()
    out = OutputFolder(
        options["out"],
        "exact certificates",
        FILES,
        lambda: {"input": examples.fingerprint_for(job.model)},
        migrate.holds_exact_certificates,
    )
    inner, description = out.file(SEARCH_FOLDER), job.describe(fingerprinted=bool(out.path))
    if inner:
        RunFolder(inner, ATTACK_FILES, description).check(inner)
    opened = job.opened(inner, description, options["same_model"], files=ATTACK_FILES)
    with out, _withdrawing(out), opened as results:
        terms = describe_verdict(description)
        log.info("%s", terms)
        rows, progress = job.examples, options["progress"]
        run = job.collect(rows, results, description, title=TITLE, progress=progress)
        if inner:
            write_attack_page(inner, run)
            inner.with_name(CERTIFICATES_FILE).unlink(missing_ok=True)  # The search holds it all.
        certifier = ExactCertifier(job.model, job.plan)
        work = _work(lambda row: certifier.certificate(row, run[row.id]), "exact", examples)
        store = Store.for_writing(CERTIFICATES, examples.rows, out.file(CERTIFICATES_FILE))
        run_rows(examples, work, store, Meter(TITLE, examples.rows, shown=False))
        terms = f"{description['language_doubt'] or ''} {terms}".lstrip()
        return _finish(out, store, options["radius"], terms)


@contextmanager
def _withdrawing(out: OutputFolder) -> Iterator[None]:
    """Remove the certificates that were issued before the model was seen to sample."""
    try:
        yield
    except SamplingError:
        for pattern in FILES:
            for path in out.path.glob(pattern) if out.path else ():
                path.unlink()
        raise


def _certify_by_deletion(model: Any, examples: Spool, options: CertifyOptions) -> list[Certificate]:
    certifier = _deletion_certifier(model, examples, options)
    base, reproduces = certifier.model, partial(_reproduces, certifier)
    _require_a_known_output_type(base, examples, certifier.prefix)

    def identity() -> dict[str, Any]:
        return {
            "model": full_fingerprint(base),
            "input": examples.fingerprint_for(base),
            "deletion": asdict(certifier.deletion),
            **{name: getattr(certifier, name) for name in ("alpha", "seed", "radius", "prefix")},
        }

    def recognises(folder: Path) -> bool:
        asked = (list(examples), certifier.radius, certifier.covers())
        return migrate.holds_deletion_certificates(folder, *asked, reproduces)

    out = OutputFolder(options["out"], "deletion certificates", FILES, identity, recognises)
    with tuned(base, options["threads"], options["batch_size"]), out, _withdrawing(out):
        terms = f"The output is read as {output_type_of(base)}."
        log.info("%s", terms)
        path, rows = out.file(CERTIFICATES_FILE), examples.rows
        store = resume(path, rows, reproduces, codec=CERTIFICATES, rows_checked=ROWS_CHECKED)
        if not (options["same_model"] or is_fingerprinted(model, base, search_of(options))):
            prove_again(store, lambda stored: stored["radius"])
        if options["same_model"]:
            reuse_replies(is_same_model=True)
        work = _work(certifier.certificate, "deletion", examples)
        run_rows(examples, work, store, Meter(TITLE, rows, options["progress"]))
        return _finish(out, store, certifier.radius, terms)


def _deletion_certifier(model: Any, examples: Spool, options: CertifyOptions) -> DeletionCertifier:
    named, defences = Deletion(), listed(options["defence"])
    if defences and isinstance(first := defence_from(defences[0]), Deletion):
        named, defences = first, defences[1:]
    if any(isinstance(defence_from(each), Deletion) for each in defences):
        raise InputError("The certificate holds only if deletion comes first. Put it first.")
    rate, samples, alpha = options["deletion_rate"], options["samples"], options["alpha"]
    deletion = Deletion(options["unit"] or named.unit, rate or named.rate, samples or SAMPLES)
    expect(model, examples, options, lambda _: deletion.samples, "up to about")
    bare = load_bare(model, options, options["device"], examples.columns, next(examples.as_read()))
    base = defend(bare, defences, language=options["language"])
    require_classifier(base)
    if Runtime.of(base).is_sampling():
        raise SamplingError
    examples.fit_to(base)
    seed, radius, prefix = options["seed"], options["radius"], options["prefix"]
    names = list(map(name_of, defences))
    return DeletionCertifier(base, deletion, alpha or ALPHA, seed, radius, prefix, names)


def _reproduces(certifier: DeletionCertifier, stored: Certificate) -> bool:
    now = certifier.certificate(example_in(stored, stored["id"], stored.get("columns")))
    if not (now["bounds"] and stored["bounds"]):
        return now["bounds"] == stored["bounds"]
    if now["output"] != stored["output"]:
        return False
    return abs(now["bounds"]["lower"] - stored["bounds"]["lower"]) <= BOUNDS_MAY_DIFFER


def _require_a_known_output_type(model: Model, examples: Spool, prefix: str) -> None:
    if warning := unconfirmed_output_type(model, examples, prefix):
        raise InputError(f"{INFERRED_OUTPUT_TYPE} {warning}")


def _work(
    certificate: Callable[[Example], Certificate], method: str, examples: Spool
) -> Work[Example, Certificate]:
    return guarded(
        lambda rows: list(map(certificate, rows)),
        lambda row, error: uncertified(row, method, error),
        strict=examples.is_single_text,
    )


def _finish(
    out: OutputFolder, store: Store[Certificate], radius: int, terms: str
) -> list[Certificate]:
    records = list(store)
    summary = summarise_certificates(records, radius)
    out.save(SUMMARY_FILE, summary, certificate_section(summary, terms))
    return records
