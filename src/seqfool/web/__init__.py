"""`serve` opens a live page. Its options, its function and its command line are here."""

from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Annotated, Any, Unpack

from annotated_types import Interval

from seqfool.commands.console import Console, Text, command, text_or_rows
from seqfool.core.errors import InputError, the_extra
from seqfool.data.spool import Inputs
from seqfool.options import shared
from seqfool.options.config import with_options
from seqfool.options.declaring import Option
from seqfool.options.shared import FileOptions, PathLike

ServedName = Annotated[str | None, Option("As for attack. Default: both bundled.", "[MODEL]")]


class ServeOptions(shared.TextJobOptions, shared.SearchOptions, shared.ComputeOptions, total=False):
    run: Annotated[PathLike | None, Option("Take this run's rows, model and settings.", "DIR")]
    """If its model is code or an object of your own, give that again as `MODEL`."""
    out: Annotated[PathLike, Option("Where the page saves runs.", "DIR", "seqfool-live")]
    port: Annotated[
        Annotated[int, Interval(ge=0, le=65535)] | None,
        Option("The port, or 0 for a free one. Default: 8642, if that is free."),
    ]
    """The page is served only on 127.0.0.1, with no password, so other users of the machine can
    reach it. For a remote machine, forward the same port with SSH.
    """
    browser: Annotated[bool, Option("Open the page in a browser.", default=True)]
    on_address: Annotated[
        Callable[[str], object] | None,
        Option("This is called with the page's address. Default: print.", python_only=True),
    ]


@with_options
def serve(model: Any = None, inputs: Inputs | None = None, **options: Unpack[ServeOptions]) -> None:
    """Open a page on this machine in which to try edits, and serve it until Ctrl-C.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives. Without
            one, the page offers the two bundled models.
        inputs: A text to start with, the `Path` of a file, or rows to choose from.

    Returns:
        Nothing.

    Example:
        >>> seqfool.serve("ptb-lstm", "no it was n't")  # doctest: +SKIP
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(f"The page needs {the_extra('web')}.")
    from seqfool.web.app import run_server

    run_server(model, inputs, options)


@command("input run out port browser defence template")
def serve_command(
    model: ServedName, text: Text, options: ServeOptions, file: FileOptions, console: Console
) -> None:
    """Open a page on this machine in which to type, try edits and watch the model break.

    Examples:
        seqfool serve
        seqfool serve spell-lstm --input reviews.csv
    """

    def announce(address: str) -> None:
        console.show({"address": address}, lambda _: print(address, flush=True))
        console.say("The page is at that address. Ctrl-C stops it.")

    inputs = None if text is None and file["input"] is None else text_or_rows(text, file)
    options["on_address"] = announce
    with suppress(KeyboardInterrupt):
        serve(model, inputs, **options)
