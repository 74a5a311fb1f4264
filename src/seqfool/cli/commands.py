"""The commands that run a model plainly, train one, or rewrite saved runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

import seqfool
from seqfool.cli.flags import AsJson, ModelName, Text
from seqfool.cli.inputs import read_file, rows_of, text_or_rows
from seqfool.cli.output import printer, require_a_usable_row, resumable, say
from seqfool.core.errors import InputError
from seqfool.options.commands import (
    ContinuousOptions,
    DemoOptions,
    EvaluateOptions,
    PredictOptions,
    TrainOptions,
)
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
    from seqfool.jobs.predict import store_predictions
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
    from seqfool.reporting.printouts import print_pair
    from seqfool.runs.pages import write_report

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
