"""A detector with its threshold: choosing the judge, and calibrating or reading a calibration."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.model import Model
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
from seqfool.options.commands import ThresholdOptions
from seqfool.options.stored import language_name
from seqfool.reporting.progress import Meter
from seqfool.runs.languages import english_only, warn_if_foreign
from seqfool.runs.outputs import require_replaceable
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import DICTS, Store

log = logging.getLogger("seqfool")

FALSE_ALARMS = 0.05
ROWS_A_CALL = 32


@dataclass(frozen=True)
class Threshold:
    detector: Detector
    value: float
    is_calibrated: bool


def language_to_detect_in(options: ThresholdOptions) -> Language:
    if options["calibration"] is None or options["clean"] is not None:
        return language_from(options["language"])
    return Calibration.read(Path(options["calibration"])).language_for(options["language"])


def threshold_from(given: Any, model: Model, options: ThresholdOptions) -> Threshold:
    """`given` is `model` as the user named it."""
    rate = options["false_alarms"]
    path = None if options["calibration"] is None else Path(options["calibration"])
    if rate and options["clean"] is None:
        raise InputError("--false-alarms is reached on clean text. Give some with --clean FILE.")
    language = language_to_detect_in(options)
    saved = Calibration.read(path) if path and options["clean"] is None else None
    judge, name = _judge(given, model, options, saved)
    if name in (None, "ptb-lstm") and (warning := english_only("judge", language)):
        log.warning("%s", warning)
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
    """The judge, and what named it."""
    name = options["judge"]
    if name is None and model.language_model:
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
        log.warning(
            "With %d clean rows, false alarms may reach %.0f%%. Give at least %d.",
            len(scores),
            100 / (len(scores) + 1),
            round(1 / rate),
        )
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


class _Scored(TypedDict):
    id: int
    error: str | None
    suspect: Sequence[Any]


def suspects_of(
    detector: Detector, examples: Iterable[Example], count: int, progress: bool
) -> dict[int, Suspect]:
    """By the row's number, which is below `count`. Rows in error are left out, with a warning."""

    def score(rows: Sequence[Example]) -> list[_Scored]:
        for row in rows:
            row.check()
        suspects = detector.suspects([Input.of_row(row) for row in rows])
        return [
            _Scored(id=r.id, error=None, suspect=s) for r, s in zip(rows, suspects, strict=True)
        ]

    def failed(row: Example, error: str) -> _Scored:
        return _Scored(id=row.id, error=error, suspect=())

    store: Store[_Scored] = Store(DICTS, count)
    work = guarded(score, failed, rows_a_call=ROWS_A_CALL)
    run_rows(examples, work, store, Meter("Scoring", count, progress))
    problems = [f"Row {each['id']}: {each['error']}" for each in store if each["error"]]
    if len(problems) == count:
        raise InputError(f"No row can be used. {problems[0]}")
    if problems:
        log.warning("Left out %d of %d rows. %s", len(problems), count, problems[0])
    return {each["id"]: Suspect(*each["suspect"]) for each in store if not each["error"]}
