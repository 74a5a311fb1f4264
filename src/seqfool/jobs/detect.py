"""Scoring every row with the detector."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypedDict

from seqfool.core.detection import Detection
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, example_in
from seqfool.data.languages import fingerprint_unless_english
from seqfool.data.spool import Inputs
from seqfool.jobs.threshold import ROWS_A_CALL, Threshold, language_to_detect_in, threshold_from
from seqfool.options.commands import DetectOptions, ThresholdOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.languages import warn_if_foreign
from seqfool.runs.loading import load_bare, load_for_rows, say_reading, spool_texts
from seqfool.runs.outputs import Claim, claimed, require_writable
from seqfool.runs.resuming import require_reproduced
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import DICTS, Store

DETECTIONS_FILE = "detections.jsonl"


def store_detections(
    model: Any,
    inputs: Inputs,
    options: DetectOptions,
    on_detection: Callable[[Detection], object] | None = None,
) -> Store[Detection]:
    examples = spool_texts(inputs, options)
    options["language"] = language = language_to_detect_in(options)
    warn_if_foreign(examples, language)
    loaded = load_for_rows(model, options, examples)
    folder = None if options["out"] is None else Path(options["out"])
    if folder:
        require_writable(folder / DETECTIONS_FILE)  # Calibrating comes first, and may take long.
    threshold = threshold_from(model, loaded, options)
    identity = {
        "model": loaded.identity() if folder else None,
        "input": examples.fingerprint_for(loaded),
        "judge": threshold.detector.judge.fingerprint() if folder else None,
        "threshold": round(threshold.value, 2),
        "prefix": options["prefix"],
    }
    if folder and (fingerprint := fingerprint_unless_english(language)):
        identity["language"] = fingerprint

    def inspect(rows: Sequence[Example]) -> list[Detection]:
        return _detections(loaded, threshold, rows, options["prefix"])

    def reproduces(stored: Detection) -> bool:
        (now,) = inspect([example_in(stored, stored["id"], stored.get("columns"))])
        same_score = math.isclose(now["score"] or 0, stored["score"] or 0, rel_tol=0.01)
        return same_score and now["output"] == stored["output"]

    work = guarded(
        inspect,
        lambda row, error: _record(row, threshold, error),
        rows_a_call=ROWS_A_CALL,
        strict=examples.is_single_text,
    )
    claim = Claim("detections", [DETECTIONS_FILE], identity)
    with claimed(folder, claim) if folder else nullcontext():
        say_reading(loaded)
        store = Store.for_writing(DICTS, examples.rows, folder and folder / DETECTIONS_FILE)
        require_reproduced(store, reproduces)
        meter = Meter("Detecting", examples.rows, options["progress"])
        run_rows(examples, work, store, meter, on_detection)
    return store


class Calibrated(TypedDict):
    calibration: str
    judge: str
    threshold: float


def calibrate(model: Any, options: ThresholdOptions) -> Calibrated:
    threshold = threshold_from(model, load_bare(model, options, options["device"]), options)
    return Calibrated(
        calibration=str(options["calibration"]),
        judge=threshold.detector.judge.name,
        threshold=threshold.value,
    )


def _record(row: Example, threshold: Threshold, error: str | None = None) -> Detection:
    return Detection(
        id=row.id,
        text=row.text,
        pair=row.pair,
        output=None,
        flagged=None,
        score=None,
        span=None,
        error=error,
        threshold=threshold.value,
        calibrated=threshold.is_calibrated,
        format_version=FORMAT_VERSION,
    )


def _detections(
    model: Model, threshold: Threshold, rows: Sequence[Example], prefix: str
) -> list[Detection]:
    inputs = [model.input_of(row, prefix) for row in rows]
    found = zip(inputs, threshold.detector.suspects(inputs), model.replies(inputs), strict=True)
    records = [_record(row, threshold) for row in rows]
    for row, record, (strings, suspect, reply) in zip(rows, records, found, strict=True):
        if columns := model.columns_of(row):
            record["columns"] = columns
        score, field, start, end = suspect
        text = strings.field(field)[start:end]
        record["output"], record["score"] = reply.output, score
        record["flagged"] = score > threshold.value
        record["span"] = {"field": field, "start": start, "end": end, "text": text}
    return records
