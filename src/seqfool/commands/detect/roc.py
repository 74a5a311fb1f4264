"""The `measure_detection` function finds how well the detector tells attacked text from clean."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from seqfool.commands.detect import MeasureDetectionOptions
from seqfool.commands.detect.job import language_identity, suspects_of, threshold_from
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import offset_after
from seqfool.core.result import FORMAT_VERSION, Result, edited_input, texts_of
from seqfool.core.utils import percent
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.detector import Suspect
from seqfool.metrics.statistics import Interval, wilson_interval
from seqfool.options.config import with_options
from seqfool.options.shared import PathLike
from seqfool.reporting.figures import PERCENT, Drawing, Figure, canvas, label, line_styles
from seqfool.reporting.page import Section
from seqfool.reporting.wording import Facts, with_interval
from seqfool.runs import migrate
from seqfool.runs.loading import language_of, load_bare, warn_if_foreign
from seqfool.runs.outputs import REPORT_FILE, OutputFolder, pictures, require_writable
from seqfool.runs.run import Run, digest_of, run_from, successes_of

DETECTION_FILE = "detection.json"
FILES = [DETECTION_FILE, REPORT_FILE, *pictures("roc")]
USUAL_FALSE_ALARMS = 0.05


class Roc(TypedDict):
    clean_rows: int
    attacked_rows: int
    auroc: float
    caught_at_5_percent: float
    threshold: float
    false_alarms: float
    false_alarms_interval: Interval
    caught: float
    caught_interval: Interval
    roc: list[list[float]]


class DetectionMetrics(Roc):
    """These metrics say how well the detector tells a run's successes from clean rows.

    Attributes:
        clean_rows, attacked_rows: The number of each.
        roc, auroc, caught_at_5_percent: The curve's points, the area under it, and the share of
            attacks caught at 5% false alarms.
        threshold, caught, false_alarms: The threshold, and the shares of attacks and of clean rows
            that it flags.
        caught_interval, false_alarms_interval: Their 95% intervals.
        located: The share of suspect words that touch an edit.
        judge, format_version: The language model, and the version of this record.
    """

    format_version: int
    judge: str
    located: float


@with_options
def measure_detection(
    model: Any, inputs: Inputs, attacks: Run | PathLike, **options: Unpack[MeasureDetectionOptions]
) -> DetectionMetrics:
    """Measure the ROC curve and AUROC of telling a run's successes from clean rows.

    Args:
        model: As for `detect`.
        inputs: Clean rows that the calibration never saw.
        attacks: A run, or its folder.

    Returns:
        A dict of `DetectionMetrics`.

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
    if options["out"] is not None:
        require_writable(Path(options["out"], DETECTION_FILE))
    if options["language"] is None and "language" in run.description:
        options["language"] = language_of(run.description)
    threshold = threshold_from(model, load_bare(model, options, options["device"]), options)
    detector, progress = threshold.detector, options["progress"]
    warn_if_foreign(clean, detector.language)

    def identity() -> dict[str, Any]:
        return {
            "judge": detector.judge.fingerprint(),
            "input": clean.fingerprint,
            "attacks": digest_of(run),
            **language_identity(detector.language),
        }

    recognises = partial(
        migrate.holds_roc_curve, judge=detector.judge.name, attacked_rows=len(successes)
    )
    with OutputFolder(options["out"], "ROC curve", FILES, identity, recognises) as out:
        edited = (Example(n, **texts_of(edited_input(each))) for n, each in enumerate(successes))
        suspects = suspects_of(detector, edited, len(successes), progress)
        unedited = suspects_of(detector, clean, clean.rows, progress)
        before, after = ([each.score for each in found.values()] for found in (unedited, suspects))
        located = sum(_is_on_an_edit(suspect, successes[n]) for n, suspect in suspects.items())
        record = DetectionMetrics(
            format_version=FORMAT_VERSION,
            judge=detector.judge.name,
            **roc_metrics(before, after, threshold.value),
            located=located / len(suspects),
        )
        out.save(DETECTION_FILE, record, _section(record))
    return record


def _is_on_an_edit(suspect: Suspect, result: Result) -> bool:
    for number, edit in enumerate(result.edits):
        start = offset_after(result.edits[:number], edit.field, edit.start)
        end = start + len(edit.replacement)
        if edit.field == suspect.field and start <= suspect.end and suspect.start <= end:
            return True
    return False


def roc_metrics(clean: Sequence[float], attacked: Sequence[float], threshold: float) -> Roc:
    cuts = [*np.unique([*clean, *attacked])[::-1], -np.inf]
    alarms, catches = (
        (len(scores) - np.searchsorted(np.sort(scores), cuts, side="right")) / len(scores)
        for scores in (clean, attacked)
    )
    flagged, caught = (sum(score > threshold for score in scores) for scores in (clean, attacked))
    return Roc(
        clean_rows=len(clean),
        attacked_rows=len(attacked),
        auroc=float((np.diff(alarms) * (catches[1:] + catches[:-1]) / 2).sum()),
        caught_at_5_percent=float(catches[alarms <= USUAL_FALSE_ALARMS].max()),
        threshold=threshold,
        false_alarms=flagged / len(clean),
        false_alarms_interval=wilson_interval(flagged, len(clean)),
        caught=caught / len(attacked),
        caught_interval=wilson_interval(caught, len(attacked)),
        roc=np.stack([alarms, catches], axis=1).tolist(),
    )


def roc_facts(record: DetectionMetrics) -> Facts:
    false_alarms = with_interval(record["false_alarms"], record["false_alarms_interval"])
    return [
        ("Rows", f"{record['clean_rows']:,} clean, {record['attacked_rows']:,} attacked"),
        ("AUROC", f"{record['auroc']:.3f}"),
        ("Caught at 5% false alarms", percent(record["caught_at_5_percent"])),
        ("Threshold", f"{record['threshold']:.1f} bits, by {record['judge']}"),
        ("Caught there", with_interval(record["caught"], record["caught_interval"])),
        ("False alarms there", false_alarms),
        ("Span on an edit", percent(record["located"])),
    ]


def _section(record: DetectionMetrics) -> Section:
    verdict = (
        f"The detector catches {percent(record['caught'])} of these attacks, and flags "
        f"{percent(record['false_alarms'])} of clean rows."
    )
    return Section(
        "Detection",
        verdict=verdict,
        introduction="An attack that knows of the detector can do better: try `attack --evade`.",
        facts=roc_facts(record),
        lead_figures=[Figure("roc", partial(draw_roc, {record["judge"]: record}))],
    )


def draw_roc(curves: Mapping[str, Roc]) -> Drawing:
    figure, axis = canvas(4.0)
    axis.plot([0, 1], [0, 1], color="#CCCCCC", linewidth=1)
    axis.axvline(USUAL_FALSE_ALARMS, color="#CCCCCC", linewidth=1)
    for (judge, curve), style in zip(curves.items(), line_styles(), strict=False):
        name = f"{label(judge, 48)}, AUROC {curve['auroc']:.2f}"
        axis.plot(*zip(*curve["roc"], strict=True), label=name, **style | {"marker": ""})
    axis.set(xlabel="clean rows flagged", ylabel="attacks caught", xlim=(0, 1), ylim=(0, 1.02))
    for scale in (axis.xaxis, axis.yaxis):
        scale.set_major_formatter(PERCENT)
    axis.legend(loc="lower right")
    caption = "Each point is a threshold. The diagonal is chance, and the upright 5% false alarms."
    return Drawing(figure, "The ROC curve", caption)
