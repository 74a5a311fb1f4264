"""The `harden`, `detect` and `certify` commands."""

from pathlib import Path
from typing import Annotated

import typer

import seqfool
from seqfool.cli.flags import AsJson, ModelName, Text
from seqfool.cli.inputs import read_file, rows_of, text_or_rows
from seqfool.cli.output import (
    ROWS_PRINTED,
    printer,
    require_a_usable_row,
    resumable,
    say,
    say_report,
)
from seqfool.core.detection import Detection
from seqfool.options.commands import (
    CertifyOptions,
    DetectOptions,
    HardenOptions,
    MeasureDetectionOptions,
)
from seqfool.options.declaring import picked
from seqfool.options.files import FileOptions


def harden(
    model: ModelName, *, options: HardenOptions, file: FileOptions, as_json: AsJson = False
) -> None:
    """Fine-tune a copy of a model against edits, and audit it before and after."""
    from seqfool.reporting.printouts import print_hardening

    options["held_out"] = read_file(options["held_out"], file)
    with printer(as_json, print_hardening) as show, resumable(options["out"]):
        record = seqfool.harden(model, rows_of(file), **options)
        show(record)
    say(f"Model: {options['out']}")
    if record["after"]:
        say_report(options["out"])


def detect(
    model: ModelName,
    text: Text = None,
    *,
    against: Annotated[
        Path | None,
        typer.Option(
            help="Measure how well this run's successes are told from --input.", metavar="RUN_DIR"
        ),
    ] = None,
    options: DetectOptions,
    file: FileOptions,
    as_json: AsJson = False,
) -> None:
    """Flag text that looks tampered with, and point at the suspect word."""
    from seqfool.jobs.detect import calibrate, store_detections
    from seqfool.reporting.printouts import print_detection, print_roc

    options["clean"] = read_file(options["clean"], file)
    has_no_text = text is None and file["input"] is None
    if against:
        # The detector reads the text as it arrives, so a defence or a prefix plays no part.
        measuring = picked(MeasureDetectionOptions, options)
        with printer(as_json, print_roc) as show:
            show(seqfool.measure_detection(model, text_or_rows(text, file), against, **measuring))
        say_report(options["out"])
    elif options["clean"] and options["calibration"] and has_no_text:
        with printer(as_json) as show:
            show(calibrate(model, options))
    else:
        with printer(as_json, print_detection) as show, resumable(options["out"]):

            def on_detection(record: Detection) -> None:
                if as_json or not options["out"] or record["id"] < ROWS_PRINTED:
                    show(record)

            records = store_detections(model, text_or_rows(text, file), options, on_detection)
        if records.path:
            say(f"Detections: {records.path}")
        require_a_usable_row(record["error"] for record in records)


def certify(
    model: ModelName,
    text: Text = None,
    *,
    options: CertifyOptions,
    file: FileOptions,
    as_json: AsJson = False,
) -> None:
    """Prove that no edit within a radius changes the answer, or find one that does."""
    from seqfool.metrics.certificates import summarise_certificates
    from seqfool.reporting.printouts import print_certificate, print_certified

    with printer(as_json, print_certificate) as show, resumable(options["out"]):
        records = seqfool.certify(model, text_or_rows(text, file), **options)
        for record in records[:ROWS_PRINTED] if options["out"] and not as_json else records:
            show(record)
    if not as_json:
        print_certified(summarise_certificates(records, options["radius"]))
    say_report(options["out"])
    require_a_usable_row(
        record["notes"][-1] if record.get("untested") else record["error"] for record in records
    )
