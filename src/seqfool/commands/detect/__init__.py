"""`detect` flags text that looks tampered with. Its options and command line are here."""

from pathlib import Path
from typing import Annotated, Any

import seqfool
from seqfool.commands.console import Console, ModelName, Text, command, read_file, text_or_rows
from seqfool.options import editing, loading, shared
from seqfool.options.declaring import OpenFraction, Option, picked
from seqfool.options.shared import FileOptions, PathLike

Against = Annotated[
    Path | None, Option("Measure how well this run's successes are told from --input.", "RUN_DIR")
]
"""It gives the ROC curve. Use rows that the calibration never saw. In Python, call
`seqfool.measure_detection`.
"""


class ThresholdOptions(
    shared.CommandOptions, loading.LoadOptions, shared.LanguageOptions, total=False
):
    clean: Annotated[Any, Option("Clean text of your own, to set the threshold on.", "FILE")]
    """It takes about 20 rows, and a few hundred are better. With neither this nor `--calibration`,
    the threshold is an uncalibrated 45 bits.
    """
    false_alarms: Annotated[
        OpenFraction | None, Option("The share of such text to flag. Default: 0.05.", "RATE")
    ]
    calibration: Annotated[
        PathLike | None, Option("The saved threshold: written with --clean, else read.")
    ]
    judge: editing.AnyJudge


class DetectOptions(ThresholdOptions, shared.ModelOptions, shared.TextOptions, total=False):
    out: Annotated[PathLike | None, shared.saves("the findings")]
    """They go in `detections.jsonl`."""


class MeasureDetectionOptions(ThresholdOptions, total=False):
    out: Annotated[PathLike | None, Option("Save the ROC curve here.", "DIR")]
    limit: shared.Limit


@command("input limit out clean false_alarms calibration against judge json")
def detect_command(
    model: ModelName,
    text: Text,
    *,
    against: Against,
    options: DetectOptions,
    file: FileOptions,
    console: Console,
) -> None:
    """Flag text that looks tampered with, and point at the suspect word.

    Examples:
        seqfool detect ptb-lstm --clean reviews.csv --calibration threshold.json
        seqfool detect ptb-lstm "a wonderfl film" --calibration threshold.json
    """
    from seqfool.commands.detect.job import calibrate, print_detection, store_detections
    from seqfool.commands.detect.roc import roc_facts
    from seqfool.reporting.terminal import print_facts

    options["clean"] = read_file(options["clean"], file)
    if against:
        # The detector reads the text as it arrives, so a defence or a prefix plays no part.
        measuring = picked(MeasureDetectionOptions, options)
        curve = seqfool.measure_detection(model, text_or_rows(text, file), against, **measuring)
        console.show(curve, lambda _: print_facts(roc_facts(curve)))
        console.say_report()
    elif options["clean"] and options["calibration"] and text is None and file["input"] is None:
        console.show(calibrate(model, options))
    else:
        show_row = console.row_printer(print_detection)
        with console.resumable():
            records = store_detections(model, text_or_rows(text, file), options, show_row)
        if records.path:
            console.say(f"Detections: {records.path}")
        console.require_a_usable_row(record["error"] for record in records)
