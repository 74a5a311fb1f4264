"""The `harden`, `detect` and `certify` commands."""

from pathlib import Path
from typing import Annotated, Any

import seqfool
from seqfool.cli.catalogue import option
from seqfool.cli.options import (
    CLUSTER,
    EDIT_SPACE,
    LABELS,
    ROWS,
    ModelName,
    Text,
    gathered,
    take_inputs,
    take_reader,
    takes,
)
from seqfool.cli.output import ROWS_PRINTED, printer, printouts, resumable, say
from seqfool.core.errors import InputError


@takes(f"seed defence unit edits alphabet {ROWS} {LABELS} reference_column device threads")
def harden(
    model: ModelName,
    out: Annotated[
        Path, option("The new model's folder. Repeat the command to resume.", None, "DIR")
    ],
    method: Annotated[
        str | None,
        option(
            "attack (the default), the cheaper typos or fgsm, or none for a control.",
            "Training",
            "M",
        ),
    ] = None,
    steps: Annotated[
        int | None, option("Default: one pass over the rows, within 30 to 300.", "Training", "N")
    ] = None,
    rows_a_step: Annotated[int, option("Default: 16.", "Training", "N")] = 16,
    learning_rate: Annotated[
        float | None,
        option("Default: by the kind of model; 3e-5 for Hugging Face.", "Training", "R"),
    ] = None,
    epsilon: Annotated[
        float | None, option("fgsm's step. Default: a fifth of a mean coordinate.", "Training", "E")
    ] = None,
    max_edits: Annotated[
        int | None, option("Edits a training row. Default: 1.", "Training", "K")
    ] = None,
    max_queries: Annotated[
        int | None, option("Strings scored a training row. Default: 8 an edit.", "Training", "N")
    ] = None,
    held_out: Annotated[
        Path | None, option("Rows for the audits. Default: some of --input's.", "Audit", "FILE")
    ] = None,
    audit_rows: Annotated[int, option("Default: 50. With 0 there is no audit.", "Audit", "N")] = 50,
    **shared: Any,
) -> None:
    """Fine-tune a copy of a model against edits, and audit it before and after."""
    given = gathered(locals())
    read = take_reader(given)
    given["held_out"] = read(held_out)
    with printer(given.pop("as_json"), printouts().print_hardening) as show, resumable(out):
        record = seqfool.harden(inputs=take_inputs(given, read), progress=True, **given)
        show(record)
    say(f"Model: {out}" + f"\nReport: {out / 'report.html'}" * bool(record["after"]))


@takes(f"defence judge pair {ROWS} device")
def detect(
    model: ModelName,
    text: Text = None,
    clean: Annotated[
        Path | None, option("Clean text of your own, to set the threshold on.", "Threshold", "FILE")
    ] = None,
    false_alarms: Annotated[
        float | None, option("The share of such text to flag. Default: 0.05.", "Threshold", "RATE")
    ] = None,
    calibration: Annotated[
        Path | None, option("Written with --clean, and else read.", "Threshold", "FILE.json")
    ] = None,
    against: Annotated[
        Path | None,
        option(
            "Measure how well this run's successes are told from --input.", "Measuring", "RUN_DIR"
        ),
    ] = None,
    out: Annotated[Path | None, option("Save that ROC curve here.", "Measuring", "DIR")] = None,
    **shared: Any,
) -> None:
    """Flag text that looks tampered with, and point at the suspect word."""
    given = gathered(locals())
    read, as_json = take_reader(given), given.pop("as_json")
    given["clean"] = read(clean)
    del given["against"], given["out"]
    if out and not against:
        raise InputError("--out saves a ROC curve. Give the attacks with --against RUN_DIR.")
    if against:
        del given["defence"], given["prefix"]  # The detector reads the text as it arrives.
        with printer(as_json, printouts().print_roc) as show:
            inputs = take_inputs(given, read)
            show(
                seqfool.measure_detection(
                    inputs=inputs, attacks=against, out=out, progress=True, **given
                )
            )
    elif clean and calibration and text is None and given["input_file"] is None:
        from seqfool.runs.detection import calibrate

        with printer(as_json) as show:
            show(
                calibrate(
                    model,
                    given["clean"],
                    calibration,
                    false_alarms,
                    given["judge"],
                    given["device"],
                )
            )
    else:
        with printer(as_json, printouts().print_detection) as show:
            for record in seqfool.detect(inputs=take_inputs(given, read), progress=True, **given):
                show(record)
    if out:
        say(f"Report: {out / 'report.html'}")


@takes(f"seed defence chrf {EDIT_SPACE} pair {ROWS} {LABELS} device {CLUSTER} batch_size")
def certify(
    model: ModelName,
    text: Text = None,
    method: Annotated[
        str,
        option("exact (the default) tries every string; deletion smooths a classifier.", None, "M"),
    ] = "exact",
    radius: Annotated[
        int,
        option("The edits to certify against. Default: 1.", None, "K", "--radius", "--max-edits"),
    ] = 1,
    out: Annotated[
        Path | None, option("Save the certificates and their plot here.", None, "DIR")
    ] = None,
    deletion_rate: Annotated[
        float | None, option("The chance that a unit is deleted. Default: 0.8.", "Deletion", "P")
    ] = None,
    samples: Annotated[
        int | None, option("For the bounds. Default: 1000.", "Deletion", "N")
    ] = None,
    alpha: Annotated[
        float | None, option("The chance of a false certificate. Default: 0.05.", "Deletion", "A")
    ] = None,
    **shared: Any,
) -> None:
    """Prove that no edit within a radius changes the answer, or find one that does."""
    given = gathered(locals())
    as_json = given.pop("as_json")
    with printer(as_json, printouts().print_certificate) as show:
        records = seqfool.certify(inputs=take_inputs(given), progress=True, **given)
        for record in records[:ROWS_PRINTED] if out and not as_json else records:
            show(record)
    if not as_json:
        printouts().print_certified(records, radius)
    if out:
        say(f"Report: {out / 'report.html'}")
