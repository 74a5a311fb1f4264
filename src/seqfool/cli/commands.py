"""The commands that run a model plainly, train one, or rewrite saved runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

import seqfool
from seqfool.cli.catalogue import option
from seqfool.cli.options import LABELS, ROWS, TABLE, ModelName, Text, gathered, take_inputs, takes
from seqfool.cli.output import printer, say
from seqfool.core.errors import InputError


@takes("device")
def demo(
    out: Annotated[
        Path, option("Where the report goes. Default: seqfool-demo.", None, "DIR")
    ] = Path("seqfool-demo"),
    **shared: Any,
) -> None:
    """Run the two classic experiments on the bundled models, and write a report."""
    with printer(shared["as_json"]) as show:
        say(f"Report: {seqfool.demo(out, device=shared['device'], progress=True, on_result=show)}")


@takes(f"defence pair {ROWS} device")
def predict(
    model: ModelName,
    text: Text = None,
    **shared: Any,
) -> None:
    """Show the model's answer, and its likeliest answers."""
    given = gathered(locals())
    inputs = take_inputs(given)
    from seqfool.runs.answers import stream_predictions

    with printer(given.pop("as_json")) as show:
        for prediction in stream_predictions(inputs=inputs, **given):
            show(prediction)


@takes(f"seed defence {ROWS} {LABELS} reference_column device")
def evaluate(
    model: ModelName,
    typos: Annotated[
        float | None,
        option(
            "For a corrector: the share of words given a typo. Default: 0.15 without references.",
            None,
            "RATE",
        ),
    ] = None,
    **shared: Any,
) -> None:
    """Measure the model on clean data: perplexity, accuracy, or words corrected and kept."""
    given = gathered(locals())
    with printer(given.pop("as_json")) as show:
        show(seqfool.evaluate(inputs=take_inputs(given), progress=True, **given))


@takes(f"defence position unit target pair {ROWS} device")
def continuous(
    model: ModelName,
    text: Text = None,
    **shared: Any,
) -> None:
    """A diagnostic: the smallest FGSM and DeepFool steps of one embedding that flip the answer."""
    given = gathered(locals())
    with printer(given.pop("as_json")) as show:
        for record in seqfool.continuous(inputs=take_inputs(given), progress=True, **given):
            show(record)


@takes(f"seed {TABLE} {LABELS} device")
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
    **shared: Any,
) -> None:
    """Train a language model, a spell corrector or a classifier."""
    given, source = gathered(locals()), data or None
    if kind == "classifier" and data:
        if len(data) > 1:
            raise InputError("A classifier trains on one file. Give --data once.")
        source = take_inputs(given | {"input_file": data[0]})
    with printer(shared["as_json"]) as show:
        show(
            seqfool.train(
                kind,
                source,
                out=out,
                start_from=start_from,
                steps=steps,
                seed=shared["seed"],
                device=shared["device"],
                encoding=shared["encoding"],
                progress=True,
            )
        )


@takes()
def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN_DIR...", help="Folders that attack wrote.")
    ],
    out: Annotated[Path, option("The page to write.", None, "FILE.html")],
    **shared: Any,
) -> None:
    """Write one page from saved runs, and compare them."""
    with printer(shared["as_json"]) as show:
        show({"report": str(seqfool.report(runs, out))})


@takes()
def export(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A folder that attack wrote.")],
    out: Annotated[Path, option("The file to write.", None, "FILE.csv")],
    **shared: Any,
) -> None:
    """Write a saved run's results as CSV."""
    with printer(shared["as_json"]) as show:
        show({"export": str(seqfool.export(run, out))})
