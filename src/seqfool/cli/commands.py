"""The commands that run a model plainly, train one, or rewrite saved runs.

The `attack` command.

The `augment` command.

The `harden`, `detect` and `certify` commands.

The `audit`, `quality` and `transfer` commands.

The `serve` command.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import seqfool
from seqfool.cli.flags import (
    ROWS_PRINTED,
    AsJson,
    ModelName,
    Text,
    fail,
    printer,
    read_file,
    require_a_usable_row,
    resumable,
    rows_of,
    say,
    say_report,
    text_or_rows,
)
from seqfool.commands.augment.options import AugmentOptions
from seqfool.commands.detect.job import Detection
from seqfool.core.errors import InputError
from seqfool.core.result import Result
from seqfool.options.commands import (
    AttackOptions,
    AuditOptions,
    CertifyOptions,
    ContinuousOptions,
    DemoOptions,
    DetectOptions,
    EvaluateOptions,
    HardenOptions,
    MeasureDetectionOptions,
    PredictOptions,
    QualityOptions,
    ServeOptions,
    TrainOptions,
    TransferOptions,
)
from seqfool.options.declaring import picked
from seqfool.options.files import FileOptions, TableOptions

RunFolder = Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A folder that attack wrote.")]
RunFolders = Annotated[
    list[Path], typer.Argument(metavar="RUN_DIR...", help="Folders that attack wrote.")
]


def demo(
    *,
    out: Annotated[Path, typer.Option(help="Where the report goes.", metavar="DIR")] = Path(
        "seqfool-demo"
    ),
    options: DemoOptions,
    as_json: AsJson = False,
) -> None:
    """Run the two classic experiments on the bundled models, and write a report."""
    from seqfool.reporting.terminal import print_result

    with printer(as_json, print_result) as show:
        options["on_result"] = show
        say(f"Report: {seqfool.demo(out, **options)}")


def predict(
    model: ModelName,
    text: Text = None,
    *,
    options: PredictOptions,
    file: FileOptions,
    as_json: AsJson = False,
) -> None:
    """Show the model's answer, and its likeliest answers."""
    from seqfool.commands.predict import store_predictions
    from seqfool.reporting.terminal import print_prediction

    with printer(as_json, print_prediction) as show:
        predictions = store_predictions(model, text_or_rows(text, file), options, show)
    require_a_usable_row(each.error for each in predictions)


def evaluate(
    model: ModelName, *, options: EvaluateOptions, file: FileOptions, as_json: AsJson = False
) -> None:
    """Measure the model on clean data: perplexity, accuracy, or words corrected and kept."""
    with printer(as_json) as show:
        show(seqfool.evaluate(model, rows_of(file), **options))


def continuous(
    model: ModelName,
    text: Text = None,
    *,
    options: ContinuousOptions,
    file: FileOptions,
    as_json: AsJson = False,
) -> None:
    """A diagnostic: the smallest FGSM and DeepFool steps of one embedding that flip the answer."""
    with printer(as_json) as show:
        records = seqfool.continuous(model, text_or_rows(text, file), **options)
        for record in records:
            show(record)
    require_a_usable_row(record["error"] for record in records)


def train(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="lm, corrector or classifier.")],
    *,
    data: Annotated[
        list[Path] | None,
        typer.Option(
            help="Text files or folders (repeatable), or a classifier's labelled file. "
            "lm without it downloads the Penn Treebank.",
            metavar="PATH",
        ),
    ] = None,
    options: TrainOptions,
    table: TableOptions,
    as_json: AsJson = False,
) -> None:
    """Train a language model, a spell corrector or a classifier."""
    source: Any = data or None
    if kind == "classifier" and data:
        if len(data) > 1:
            raise InputError("A classifier trains on one file. Give --data once.")
        source = read_file(data[0], table)
    with printer(as_json) as show, resumable(options["out"]):
        show(seqfool.train(kind, source, **options))


def report(
    runs: RunFolders,
    out: Annotated[
        Path, typer.Option(help="A page (.html), Markdown (.md) or LaTeX (.tex).", metavar="FILE")
    ],
    as_json: AsJson = False,
) -> None:
    """Write one report from saved runs, and test whether they differ by more than noise."""
    from seqfool.commands.report.pages import write_report
    from seqfool.reporting.printouts import print_pair

    with printer(as_json) as show:
        pairs = write_report(runs, out)
        record: dict[str, object] = {"report": str(out)}
        for pair in () if as_json else pairs:
            print_pair(pair)
        if as_json and pairs:
            record["comparisons"] = [pair.comparison for pair in pairs]
        show(record)


def export(
    run: RunFolder,
    out: Annotated[Path, typer.Option(help="The file to write.", metavar="FILE.csv")],
    as_json: AsJson = False,
) -> None:
    """Write a saved run's results as CSV."""
    with printer(as_json) as show:
        show({"export": str(seqfool.export(run, out))})


def attack(
    model: ModelName,
    text: Text = None,
    *,
    options: AttackOptions,
    file: FileOptions,
    as_json: AsJson = False,
) -> None:
    """Find the smallest edit that changes the model's answer."""
    from seqfool.reporting.terminal import print_result, print_summary

    with printer(as_json, print_result) as show, resumable(options["out"]):

        def on_result(result: Result) -> None:
            # Without a folder, the terminal is the only place where the results go.
            if as_json or not options["out"] or result.id < ROWS_PRINTED:
                show(result)

        options["on_result"] = on_result
        run = seqfool.attack(model, text_or_rows(text, file), **options)
    if len(run) > 1 and not as_json:
        print_summary(run.summary)
    say_report(options["out"])
    require_a_usable_row(
        each.notes[-1] if each.status in ("untested", "skipped") else each.error for each in run
    )


def augment(*, options: AugmentOptions, file: FileOptions, as_json: AsJson = False) -> None:
    """Write copies of a data set with people's typos in a share of the words."""
    with printer(as_json) as show:
        show(seqfool.augment(rows_of(file), **options))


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
    from seqfool.commands.detect.job import calibrate, store_detections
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
    from seqfool.commands.certify.report import summarise_certificates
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


def audit(
    model: ModelName, *, options: AuditOptions, file: FileOptions, as_json: AsJson = False
) -> None:
    """Find whether typos break a model, where it is weak, and which defence helps."""
    from seqfool.commands.audit.job import run_audit
    from seqfool.commands.audit.report import gate_text
    from seqfool.reporting.printouts import print_audit

    with printer(as_json, print_audit) as show, resumable(options["out"]):
        record = run_audit(model, rows_of(file), options, file)
        show(record)
    say_report(options["out"])
    if not options["out"]:
        say("Add --out DIR for a report with the examples.")
    if record["verdict"] == "undecided":
        say(gate_text(record) or "")
        raise typer.Exit(1)
    if record["failure"]:
        fail(f"{record['failure']}, and --fail-under is {options['fail_under']}")
    if record["untested"] == record["rows"] and not record["passed"]:
        fail("no row could be tested")


def quality(run: RunFolder, *, options: QualityOptions, as_json: AsJson = False) -> None:
    """Judge whether a run's successes still read well and mean the same."""
    from seqfool.reporting.printouts import print_quality

    with printer(as_json, print_quality) as show:
        record = seqfool.quality(run, **options)
        show(record)
    say_report(run)
    if not record["successes"]:
        fail("the run holds no success to judge")
    require_a_usable_row(row["error"] for row in record["results"])


def transfer(
    runs: RunFolders,
    *,
    to: Annotated[
        list[str], typer.Option(help="The models to replay them on.", metavar="MODEL...")
    ],
    options: TransferOptions,
    as_json: AsJson = False,
) -> None:
    """Replay saved successes on other models, or on a new version of the same one."""
    from seqfool.reporting.printouts import print_transfer

    with printer(as_json, print_transfer) as show, resumable(options["out"]):
        cells = seqfool.transfer(runs, to, **options)
        for record in cells if as_json else [cells]:
            show(record)
    say_report(options["out"])
    for cell in cells:
        if cell["failure"]:
            fail(f"{cell['failure']}, and --fail-under is {options['fail_under']}")
    if not any(cell["rows"] for cell in cells):
        fail("no row could be counted")


def with_each_receiver_flagged(arguments: Sequence[str]) -> list[str]:
    """`--to A B` as `--to A --to B`, since the parser's options take one value each."""
    spelt_out: list[str] = []
    for argument in arguments:
        follows_one = spelt_out[-2:-1] == ["--to"] or "".join(spelt_out[-1:]).startswith("--to=")
        if arguments[0] == "transfer" and follows_one and not argument.startswith("-"):
            spelt_out.append("--to")
        spelt_out.append(argument)
    return spelt_out


def serve(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="As for attack. Default: both bundled.")
    ] = None,
    text: Text = None,
    *,
    options: ServeOptions,
    file: FileOptions,
    as_json: AsJson = False,
) -> None:
    """Open a page on this machine in which to type, try edits and watch the model break."""
    inputs = None if text is None and file["input"] is None else text_or_rows(text, file)
    with (
        printer(as_json, lambda record: print(record["address"], flush=True)) as show,
        suppress(KeyboardInterrupt),
    ):

        def announce(address: str) -> None:
            show({"address": address})
            say("The page is at that address. Ctrl-C stops it.")

        options["on_address"] = announce
        seqfool.serve(model, inputs, **options)
