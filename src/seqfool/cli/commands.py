"""The commands other than `attack`."""

from pathlib import Path
from typing import Annotated

import typer

import seqfool
from seqfool.cli import options as shared
from seqfool.cli.options import option, take_inputs
from seqfool.cli.output import printer, say
from seqfool.core.errors import InputError


def demo(
    out: Annotated[
        Path, option("Where the report goes. Default: seqfool-demo.", None, "DIR")
    ] = Path("seqfool-demo"),
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Run the two classic experiments on the bundled models, and write a report."""
    with printer(as_json) as show:
        say(f"Report: {seqfool.demo(out, device=device, progress=True, on_result=show)}")


def predict(
    model: shared.ModelName,
    text: shared.Text = None,
    input_file: shared.InputFile = None,
    pair: shared.Pair = None,
    prefix: shared.Prefix = "",
    limit: shared.Limit = None,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    no_header: shared.NoHeader = False,
    format: shared.Format = None,
    encoding: shared.Encoding = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Show the model's answer, and its likeliest answers."""
    inputs = take_inputs(dict(locals()))
    from seqfool.runs.answers import stream_predictions

    with printer(as_json) as show:
        for prediction in stream_predictions(model, inputs, prefix, limit, device):
            show(prediction)


def evaluate(
    model: shared.ModelName,
    input_file: shared.InputFile,
    typos: Annotated[
        float | None,
        option(
            "For a corrector: the share of words given a typo. Default: 0.15 without references.",
            None,
            "RATE",
        ),
    ] = None,
    seed: shared.Seed = 0,
    prefix: shared.Prefix = "",
    limit: shared.Limit = None,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    label_column: shared.LabelColumn = None,
    reference_column: shared.ReferenceColumn = None,
    label_map: shared.LabelMap = None,
    no_header: shared.NoHeader = False,
    format: shared.Format = None,
    encoding: shared.Encoding = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Measure the model on clean data: perplexity, accuracy, or words corrected and kept."""
    given = dict(locals())
    with printer(given.pop("as_json")) as show:
        show(seqfool.evaluate(inputs=take_inputs(given), progress=True, **given))


def continuous(
    model: shared.ModelName,
    text: shared.Text = None,
    position: shared.Position = None,
    unit: shared.Unit = None,
    target: shared.Target = None,
    input_file: shared.InputFile = None,
    pair: shared.Pair = None,
    prefix: shared.Prefix = "",
    limit: shared.Limit = None,
    text_column: shared.TextColumn = None,
    no_header: shared.NoHeader = False,
    format: shared.Format = None,
    encoding: shared.Encoding = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """A diagnostic: the smallest FGSM and DeepFool steps of one embedding that flip the answer."""
    given = dict(locals())
    with printer(given.pop("as_json")) as show:
        for record in seqfool.continuous(inputs=take_inputs(given), progress=True, **given):
            show(record)


def train(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="lm, corrector or classifier.")],
    out: Annotated[Path, option("The model's folder. Repeat the command to resume.", None, "DIR")],
    data: Annotated[
        list[Path] | None,
        option(
            "Text files or folders (repeatable), or a classifier's labelled file. "
            "lm without it downloads the Penn Treebank.",
            None,
            "PATH",
        ),
    ] = None,
    start_from: Annotated[
        str | None,
        option("Carry on from this corrector, such as spell-lstm.", None, "MODEL", "--from"),
    ] = None,
    steps: Annotated[
        int | None, option("Batches to train on. Default: the bundled model's recipe.", None, "N")
    ] = None,
    seed: shared.Seed = 0,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    label_column: shared.LabelColumn = None,
    label_map: shared.LabelMap = None,
    no_header: shared.NoHeader = False,
    format: shared.Format = None,
    encoding: shared.Encoding = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Train a language model, a spell corrector or a classifier."""
    given, source = dict(locals()), data or None
    if kind == "classifier" and data:
        if len(data) > 1:
            raise InputError("A classifier trains on one file. Give --data once.")
        source = take_inputs(given | {"input_file": data[0]})
    with printer(as_json) as show:
        show(
            seqfool.train(
                kind,
                source,
                out=out,
                start_from=start_from,
                steps=steps,
                seed=seed,
                device=device,
                encoding=encoding,
                progress=True,
            )
        )


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN_DIR...", help="Folders that attack wrote.")
    ],
    out: Annotated[Path, option("The page to write.", None, "FILE.html")],
    as_json: shared.Json = False,
) -> None:
    """Write one page from saved runs, and compare them."""
    with printer(as_json) as show:
        show({"report": str(seqfool.report(runs, out))})


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A folder that attack wrote.")],
    out: Annotated[Path, option("The file to write.", None, "FILE.csv")],
    as_json: shared.Json = False,
) -> None:
    """Write a saved run's results as CSV."""
    with printer(as_json) as show:
        show({"export": str(seqfool.export(run, out))})
