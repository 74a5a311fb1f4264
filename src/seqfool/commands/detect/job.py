"""The `detect` function sets or reads a threshold, and then scores every row."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, Unpack

from rich.text import Text

from seqfool.commands.detect import DetectOptions, ThresholdOptions
from seqfool.core.cost import reuse_replies
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.model import Model, columns_of, full_fingerprint, input_of, language_model_of
from seqfool.core.result import FORMAT_VERSION, Texts, example_in, input_in
from seqfool.data.languages import fingerprint_unless_english, language_from
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.detector import (
    UNCALIBRATED_THRESHOLD,
    Calibration,
    Detector,
    Suspect,
    threshold_for,
)
from seqfool.defences.wrapper import stages_of
from seqfool.models.auxiliary import has_hf, load_judge
from seqfool.options.config import language_name, with_options
from seqfool.reporting.marks import shortened, visible
from seqfool.reporting.progress import Meter, warn
from seqfool.reporting.terminal import input_lines, labelled, print_lines
from seqfool.runs.loading import (
    english_only,
    load_bare,
    load_for_rows,
    log_output_type,
    spool_texts,
    warn_if_foreign,
)
from seqfool.runs.outputs import OutputFolder, require_replaceable, require_writable
from seqfool.runs.rows import guarded, report_errors, resume, rows_to_check, run_rows
from seqfool.runs.store import DICTS, Store

log = logging.getLogger("seqfool")

DETECTIONS_FILE = "detections.jsonl"
FALSE_ALARMS = 0.05
ROWS_A_CALL = 32


class SuspectSpan(TypedDict):
    field: str
    start: int
    end: int
    text: str


class Detection(Texts):
    """A detection says how suspect one text is, as it arrives and before any defence.

    Attributes:
        id, text, pair, columns, output, error: As in a `seqfool.Result`.
        score: That of the most suspect word: its surprisal in bits, plus 20 if it looks like a
            typo.
        span: That word's `field`, `start`, `end` and `text`.
        flagged, threshold, calibrated: Whether the score passes the threshold, that threshold, and
            whether clean text set it.
        format_version: The version of this record.
    """

    id: int
    output: str | None
    flagged: bool | None
    score: float | None
    span: SuspectSpan | None
    error: str | None
    threshold: float
    calibrated: bool
    format_version: int
    columns: NotRequired[dict[str, Any]]


class Threshold(NamedTuple):
    detector: Detector
    value: float
    is_calibrated: bool


def _language(options: ThresholdOptions) -> Language:
    if options["calibration"] is None or options["clean"] is not None:
        return language_from(options["language"])
    return Calibration.read(Path(options["calibration"])).language_for(options["language"])


def threshold_from(given: Any, model: Model, options: ThresholdOptions) -> Threshold:
    """Calibrate a threshold, read one, or guess one. `given` is `model` as the user named it."""
    rate = options["false_alarms"]
    path = None if options["calibration"] is None else Path(options["calibration"])
    if rate and options["clean"] is None:
        raise InputError("--false-alarms is reached on clean text. Give some with --clean FILE.")
    language = _language(options)
    saved = Calibration.read(path) if path and options["clean"] is None else None
    judge, name = _judge(given, model, options, saved)
    if name in (None, "ptb-lstm"):
        warn(english_only("judge", language))
    detector = Detector(judge, language=language)
    if options["clean"] is not None:
        return _calibrated(detector, name, options["clean"], path, options)
    if saved:
        return Threshold(saved.detector(judge, language), saved.threshold, True)
    log.warning("The threshold is a guess. Set it on your own text with --clean FILE.")
    return Threshold(detector, UNCALIBRATED_THRESHOLD, False)


def _judge(
    given: Any, model: Model, options: ThresholdOptions, saved: Calibration | None
) -> tuple[Model, Any]:
    """Return the judge, and what named it."""
    name = options["judge"]
    if name is None and language_model_of(model):
        return stages_of(model)[1], given
    if name is None and saved:
        name = saved.named_judge()
    elif name is None and not has_hf():
        log.warning("Without the hf extra, the weak ptb-lstm is the judge.")
        name = "ptb-lstm"
    return load_judge(name, options["device"]), name


def _calibrated(
    detector: Detector, name: Any, clean: Inputs, path: Path | None, options: ThresholdOptions
) -> Threshold:
    judge, language = detector.judge, detector.language
    if path:
        what = f"a calibration of {judge.name} for {language.name}"
        require_replaceable(path, what, lambda file: _is_calibration_of(file, detector))
    rate, examples = options["false_alarms"] or FALSE_ALARMS, Spool(clean)
    warn_if_foreign(examples, language)
    found = suspects_of(detector, examples, examples.rows, options["progress"])
    scores = [suspect.score for suspect in found.values()]
    if (len(scores) + 1) * rate < 1:
        message = "With %d clean rows, false alarms may reach %.0f%%. Give at least %d."
        log.warning(message, len(scores), 100 / (len(scores) + 1), round(1 / rate))
    threshold = threshold_for(scores, rate)
    if path:
        name = os.fspath(name) if isinstance(name, str | os.PathLike) else judge.name
        name = os.path.abspath(name) if os.path.isdir(name) else name
        Calibration(
            name,
            judge.fingerprint(),
            threshold,
            rate,
            len(scores),
            language=language_name(language),
            language_fingerprint=fingerprint_unless_english(language),
        ).save(path)
    return Threshold(detector, threshold, True)


def _is_calibration_of(path: Path, detector: Detector) -> bool:
    try:
        saved = Calibration.read(path)
    except InputError:
        return False
    is_same_language = saved.language == language_name(detector.language)
    return is_same_language and saved.fingerprint == detector.judge.fingerprint()


def calibrate(model: Any, options: ThresholdOptions) -> dict[str, Any]:
    threshold = threshold_from(model, load_bare(model, options, options["device"]), options)
    judge = threshold.detector.judge.name
    return {
        "calibration": str(options["calibration"]),
        "judge": judge,
        "threshold": threshold.value,
    }


def suspects_of(
    detector: Detector, examples: Iterable[Example], count: int, progress: bool
) -> dict[int, Suspect]:
    """Return each row's most suspect word, by its number. Rows in error are left out."""

    def score(rows: Sequence[Example]) -> list[dict[str, Any]]:
        for row in rows:
            row.check()
        found = zip(rows, detector.suspects(list(map(Input.of_row, rows))), strict=True)
        return [{"id": row.id, "error": None, "suspect": suspect} for row, suspect in found]

    def failed(row: Example, error: str) -> dict[str, Any]:
        return {"id": row.id, "error": error}

    work = guarded(score, failed, rows_a_call=ROWS_A_CALL)
    store = run_rows(examples, work, Store(DICTS, count), Meter("Scoring", count, progress))
    report_errors(store, "used")
    return {each["id"]: Suspect(*each["suspect"]) for each in store if not each["error"]}


def language_identity(language: Language) -> dict[str, str]:
    fingerprint = fingerprint_unless_english(language)
    return {"language": fingerprint} if fingerprint else {}


@with_options
def detect(model: Any, inputs: Inputs, **options: Unpack[DetectOptions]) -> list[Detection]:
    """Flag text that looks tampered with, and point at the suspect word.

    The threshold is set on the rows of `clean`, and saved in the file `calibration`. Without
    `clean`, it is read from there. A language model judges the text itself, and any other model
    has a `judge` do it.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A `Detection` for each row: a dict with whether it is `flagged`, and the suspect `span`.

    Example:
        >>> clean = ["the company said", "he said the company"]
        >>> (found,) = seqfool.detect("ptb-lstm", "the compnay said", clean=clean)
        >>> found["flagged"], found["span"]["text"]
        (True, 'compnay')
    """
    return list(store_detections(model, inputs, options))


def store_detections(
    model: Any,
    inputs: Inputs,
    options: DetectOptions,
    on_detection: Callable[[Detection], object] | None = None,
) -> Store[Detection]:
    examples = spool_texts(inputs, options)
    options["language"] = language = _language(options)
    warn_if_foreign(examples, language)
    loaded = load_for_rows(model, options, examples)
    if options["out"] is not None:
        require_writable(Path(options["out"], DETECTIONS_FILE))  # Calibrating may take long.
    threshold = threshold_from(model, loaded, options)
    inspect = partial(_detections, loaded, threshold, options["prefix"])

    def identity() -> dict[str, Any]:
        return {
            "model": full_fingerprint(loaded),
            "input": examples.fingerprint_for(loaded),
            "judge": threshold.detector.judge.fingerprint(),
            "threshold": round(threshold.value, 2),
            "prefix": options["prefix"],
            **language_identity(language),
        }

    def reproduces(stored: Detection) -> bool:
        (now,) = inspect([example_in(stored, stored["id"], stored.get("columns"))])
        same_score = math.isclose(now["score"] or 0, stored["score"] or 0, rel_tol=0.01)
        return same_score and now["output"] == stored["output"]

    failed = partial(_record, threshold)
    work = guarded(inspect, failed, rows_a_call=ROWS_A_CALL, strict=examples.is_single_text)
    with OutputFolder(options["out"], "detections", [DETECTIONS_FILE], identity) as out:
        log_output_type(loaded)
        store = resume(
            out.file(DETECTIONS_FILE), examples.rows, reproduces, rows_checked=rows_to_check(loaded)
        )
        reuse_replies()
        meter = Meter("Detecting", examples.rows, options["progress"])
        return run_rows(examples, work, store, meter, on_detection)


def _record(threshold: Threshold, row: Example, error: str | None = None) -> Detection:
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
    model: Model, threshold: Threshold, prefix: str, rows: Sequence[Example]
) -> list[Detection]:
    inputs = [input_of(model, row, prefix) for row in rows]
    found = zip(inputs, threshold.detector.suspects(inputs), model.replies(inputs), strict=True)
    records = [_record(threshold, row) for row in rows]
    for row, record, (strings, suspect, reply) in zip(rows, records, found, strict=True):
        if columns := columns_of(model, row):
            record["columns"] = columns
        score, field, start, end = suspect
        text = strings.field(field)[start:end]
        record["output"], record["score"] = reply.output, score
        record["flagged"] = score > threshold.value
        record["span"] = {"field": field, "start": start, "end": end, "text": text}
    return records


def print_detection(record: Detection) -> None:
    span = record["span"]
    if span is None:
        print_lines(Text(f"#{record['id']} error: {visible(record['error'] or '')}"), Text())
        return
    verdict = ("flagged", "bold red") if record["flagged"] else ("passed", "green")
    scores = f", score {record['score']:.1f}, threshold {record['threshold']:.1f}"
    lines = [Text.assemble(f"#{record['id']} ", verdict, scores), *input_lines(input_in(record))]
    if record["flagged"]:
        lines.append(labelled("suspect", f"[{shortened(span['text'])}] at {span['start']}"))
    print_lines(*lines, labelled("output", shortened(record["output"] or "")), Text())
