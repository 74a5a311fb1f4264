"""The `detect` command, and measuring how well it does."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from seqfool.core.batches import in_batches
from seqfool.core.edits import offset_after
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result, edited_input
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.detector import (
    Suspect,
)
from seqfool.defences.pipeline import Defences, defend
from seqfool.models.loading import load
from seqfool.reporting.detection import detection_section, roc_figures
from seqfool.reporting.progress import Meter
from seqfool.runs.folder import REPORT_FILE, require_own
from seqfool.runs.gate import ROWS_A_CALL, Gate, GateMaker, PathLike, suspects_of, usable_inputs
from seqfool.runs.locking import exclusive
from seqfool.runs.reports import write_findings
from seqfool.runs.run import Run, load_run

DETECTION_FILE = "detection.json"


def detect(
    model: Any,
    inputs: Inputs,
    *,
    clean: Inputs | None = None,
    calibration: PathLike | None = None,
    false_alarms: float | None = None,
    judge: Any = None,
    defence: Defences = None,
    prefix: str = "",
    limit: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> list[dict[str, Any]]:
    """For each text, the model's answer, whether it is `flagged`, and its most suspect `span`.

    The threshold is set on the rows of `clean`, to flag a share `false_alarms` (0.05) of such
    text, and saved in the file `calibration`; without `clean`, it is read from there. A language
    model judges the text itself, and any other model has a `judge` do it.
    """
    examples, loaded = Spool(inputs, limit), defend(model, defence, device=device)
    gate = GateMaker(model, loaded, judge, device).gate(clean, calibration, false_alarms, progress)
    records: list[dict[str, Any]] = []
    with Meter("Detecting", examples.rows, shown=progress) as meter:
        for batch in in_batches(examples, ROWS_A_CALL):
            records += _records(loaded, gate, batch, prefix)
            meter.update(len(records))
    if examples.is_single_text and records[0]["error"]:
        raise InputError(records[0]["error"])
    return records


def calibrate(
    model: Any,
    clean: Inputs,
    calibration: PathLike,
    false_alarms: float | None,
    judge: Any,
    device: str,
) -> dict[str, Any]:
    loaded = load(model, device=device)
    gate = GateMaker(model, loaded, judge, device).gate(clean, calibration, false_alarms, True)
    return {
        "calibration": str(calibration),
        "judge": gate.detector.judge.name,
        "threshold": gate.threshold,
    }


def measure_detection(
    model: Any,
    inputs: Inputs,
    attacks: Run | PathLike,
    *,
    out: PathLike | None = None,
    clean: Inputs | None = None,
    calibration: PathLike | None = None,
    false_alarms: float | None = None,
    judge: Any = None,
    limit: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> dict[str, Any]:
    """The ROC curve and AUROC of telling a run's successes from the clean rows `inputs`.

    Both should be rows that the calibration never saw. `out` is a folder for the curve.
    """
    run = attacks if isinstance(attacks, Run) else load_run(attacks)
    successes = [result for result in run if result.status == "success"]
    if not successes:
        raise InputError("The run holds no success to detect. Give another with --against.")
    if out is not None:
        require_own(Path(out), DETECTION_FILE, REPORT_FILE)
    negatives = usable_inputs(Spool(inputs, limit))
    choices = GateMaker(model, load(model, device=device), judge, device)
    gate = choices.gate(clean, calibration, false_alarms, progress)
    edited = [edited_input(each) for each in successes]
    suspects = suspects_of(gate.detector, edited, progress)
    clean_scores = [each.score for each in suspects_of(gate.detector, negatives, progress)]
    record = {
        "format_version": FORMAT_VERSION,
        "judge": gate.detector.judge.name,
        **roc_figures(clean_scores, [each.score for each in suspects], gate.threshold),
        "located": sum(map(_is_on_an_edit, suspects, successes)) / len(successes),
    }
    if out is not None:
        with exclusive(Path(out)):
            write_findings(Path(out, DETECTION_FILE), record, detection_section(record))
    return record


def _is_on_an_edit(suspect: Suspect, result: Result) -> bool:
    for number, edit in enumerate(result.edits):
        start = offset_after(result.edits[:number], edit.field, edit.start)
        end = start + len(edit.replacement)
        if edit.field == suspect.field and start <= suspect.end and suspect.start <= end:
            return True
    return False


def _records(
    model: Model, gate: Gate, examples: Iterable[Example], prefix: str
) -> list[dict[str, Any]]:
    records, readable = [], []
    for example in examples:
        record: dict[str, Any] = {"id": example.id, "text": example.text, "pair": example.pair}
        record |= dict.fromkeys(("output", "flagged", "score", "span", "error"))
        records.append(record | {"threshold": gate.threshold, "calibrated": gate.is_calibrated})
        try:
            readable.append((records[-1], model.input_of(example, prefix)))
        except InputError as error:
            records[-1]["error"] = str(error)
    inputs = [strings for _, strings in readable]
    found = (
        zip(gate.detector.suspects(inputs), model.predict(inputs), strict=True) if inputs else ()
    )
    for (record, strings), (suspect, reply) in zip(readable, found, strict=True):
        score, field, start, end = suspect
        span = {"field": field, "start": start, "end": end, "text": strings.field(field)[start:end]}
        record.update(output=reply.output, flagged=score > gate.threshold, score=score, span=span)
    return records
