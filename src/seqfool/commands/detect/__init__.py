"""`detect` flags text that looks tampered with. Its options and command line are here."""

from pathlib import Path
from typing import Annotated, Any

import seqfool
from seqfool.commands.console import (
    Console,
    ModelName,
    Text,
    command,
    read_file,
    require_a_usable_row,
    resumable,
    say,
    say_report,
    text_or_rows,
)
from seqfool.options.declaring import OpenFraction, Option, picked
from seqfool.options.shared import (
    AnyJudge,
    CommandOptions,
    FileOptions,
    LanguageOptions,
    Limit,
    LoadOptions,
    ModelOptions,
    PathLike,
    TextOptions,
)

THRESHOLD = "Threshold"

Against = Annotated[
    Path | None,
    Option("Measure how well this run's successes are told from --input.", THRESHOLD, "RUN_DIR"),
]


class ThresholdOptions(CommandOptions, LoadOptions, LanguageOptions, total=False):
    clean: Annotated[
        Any, Option("Clean text of your own, to set the threshold on.", THRESHOLD, "FILE")
    ]
    false_alarms: Annotated[
        OpenFraction | None,
        Option("The share of such text to flag. Default: 0.05.", THRESHOLD, "RATE"),
    ]
    calibration: Annotated[
        PathLike | None,
        Option("The saved threshold: written with --clean, else read.", THRESHOLD, "FILE"),
    ]
    judge: AnyJudge


class DetectOptions(ThresholdOptions, ModelOptions, TextOptions, total=False):
    out: Annotated[
        PathLike | None, Option("Save the findings here. Repeat to resume.", None, "DIR")
    ]


class MeasureDetectionOptions(ThresholdOptions, total=False):
    out: Annotated[PathLike | None, Option("Save the ROC curve here.", None, "DIR")]
    limit: Limit


@command("input limit out clean false_alarms calibration against judge json")
def detect_command(
    model: ModelName,
    text: Text = None,
    *,
    against: Against = None,
    options: DetectOptions,
    file: FileOptions,
    console: Console,
) -> None:
    """Flag text that looks tampered with, and point at the suspect word.

    Examples:
        seqfool detect ptb-lstm --clean reviews.csv --calibration threshold.json
        seqfool detect ptb-lstm "a wonderfl film" --calibration threshold.json
    """
    from seqfool.commands.detect.job import Detection, calibrate, print_detection, store_detections
    from seqfool.commands.detect.roc import print_roc

    def on_detection(record: Detection) -> None:
        if console.shows_row(record["id"], options["out"]):
            console.show(record, print_detection)

    options["clean"] = read_file(options["clean"], file)
    if against:
        # The detector reads the text as it arrives, so a defence or a prefix plays no part.
        measuring = picked(MeasureDetectionOptions, options)
        curve = seqfool.measure_detection(model, text_or_rows(text, file), against, **measuring)
        console.show(curve, print_roc)
        say_report(options["out"])
    elif options["clean"] and options["calibration"] and text is None and file["input"] is None:
        console.show(calibrate(model, options))
    else:
        with resumable(options["out"]):
            records = store_detections(model, text_or_rows(text, file), options, on_detection)
        if records.path:
            say(f"Detections: {records.path}")
        require_a_usable_row(record["error"] for record in records)
