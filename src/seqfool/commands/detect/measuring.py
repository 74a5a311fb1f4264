"""Measuring how well the detector tells a run's successes from clean rows."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

from seqfool.commands.detect import MeasureDetectionOptions
from seqfool.commands.detect.job import suspects_of, threshold_from
from seqfool.commands.detect.report import DetectionMetrics, detection_section, roc_metrics
from seqfool.commands.report.pages import write_findings
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import read_json
from seqfool.core.inputs import offset_after
from seqfool.core.result import FORMAT_VERSION, Result, edited_input, texts_of
from seqfool.data.languages import fingerprint_unless_english
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.detector import Suspect
from seqfool.options.config import with_options
from seqfool.options.shared import PathLike
from seqfool.runs.loading import language_of, load_bare, warn_if_foreign
from seqfool.runs.outputs import REPORT_FILE, Claim, claimed, pictures, require_writable
from seqfool.runs.run import Run, digest_of, run_from, successes_of

DETECTION_FILE = "detection.json"
FILES = [DETECTION_FILE, REPORT_FILE, *pictures("roc")]


@with_options
def measure_detection(
    model: Any, inputs: Inputs, attacks: Run | PathLike, **options: Unpack[MeasureDetectionOptions]
) -> DetectionMetrics:
    """The ROC curve and AUROC of telling a run's successes from clean rows.

    Args:
        model: As for `detect`.
        inputs: Clean rows that the calibration never saw.
        attacks: A run, or its folder.

    Returns:
        The curve and its figures, as a dict.

    Example:
        >>> rows = ["the company said", "he said the company"]
        >>> run = seqfool.attack("ptb-lstm", rows, unit="char", non_word=True)
        >>> seqfool.measure_detection("ptb-lstm", rows, run)["auroc"]
        1.0
    """
    run = run_from(attacks)
    successes = list(successes_of(run))
    if not successes:
        raise InputError("The run holds no success to detect. Give another with --against.")
    clean = Spool(inputs, options["limit"])
    folder = None if options["out"] is None else Path(options["out"])
    if folder:
        require_writable(folder / DETECTION_FILE)
    if options["language"] is None and "language" in run.description:
        options["language"] = language_of(run.description)
    threshold = threshold_from(model, load_bare(model, options, options["device"]), options)
    detector, progress = threshold.detector, options["progress"]
    identity = {
        "judge": detector.judge.fingerprint() if folder else None,
        "input": clean.fingerprint,
        "attacks": digest_of(run),
    }
    if fingerprint := fingerprint_unless_english(detector.language):
        identity["language"] = fingerprint
    warn_if_foreign(clean, detector.language)
    claim = Claim(
        "ROC curve",
        FILES,
        identity,
        recognises=lambda place: _holds_the_curve(place, detector.judge.name, len(successes)),
    )
    with claimed(folder, claim) if folder else nullcontext():
        edited = (
            Example(number, **texts_of(edited_input(result)))
            for number, result in enumerate(successes)
        )
        suspects = suspects_of(detector, edited, len(successes), progress)
        clean_scores = [
            s.score for s in suspects_of(detector, clean, clean.rows, progress).values()
        ]
        located = sum(_is_on_an_edit(suspect, successes[n]) for n, suspect in suspects.items())
        record = DetectionMetrics(
            format_version=FORMAT_VERSION,
            judge=detector.judge.name,
            **roc_metrics(clean_scores, [s.score for s in suspects.values()], threshold.value),
            located=located / len(suspects),
        )
        if folder:
            write_findings(folder / DETECTION_FILE, record, detection_section(record))
    return record


def _holds_the_curve(folder: Path, judge: str, attacked_rows: int) -> bool:
    try:
        stored = read_json(folder / DETECTION_FILE)
    except (OSError, InputError):
        return False
    return (stored.get("judge"), stored.get("attacked_rows")) == (judge, attacked_rows)


def _is_on_an_edit(suspect: Suspect, result: Result) -> bool:
    for number, edit in enumerate(result.edits):
        start = offset_after(result.edits[:number], edit.field, edit.start)
        end = start + len(edit.replacement)
        if edit.field == suspect.field and start <= suspect.end and suspect.start <= end:
            return True
    return False
