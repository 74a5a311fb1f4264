"""The `serve` command."""

from contextlib import suppress
from typing import Annotated

import typer

import seqfool
from seqfool.cli.flags import AsJson, Text
from seqfool.cli.inputs import text_or_rows
from seqfool.cli.output import printer, say
from seqfool.options.commands import ServeOptions
from seqfool.options.files import FileOptions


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
