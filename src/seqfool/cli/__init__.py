"""The `seqfool` command: parse, call the library, print."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import seqfool
from seqfool.cli import commands
from seqfool.cli import commands as attack
from seqfool.cli import commands as augment
from seqfool.cli import commands as defending
from seqfool.cli import commands as measuring
from seqfool.cli import commands as serve
from seqfool.cli.flags import StandardErrorHandler, say, with_flags
from seqfool.core.errors import InputError, SeqfoolError, describe_error

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    commands.demo,
    measuring.audit,
    attack.attack,
    serve.serve,
    measuring.quality,
    measuring.transfer,
    defending.harden,
    augment.augment,
    defending.detect,
    defending.certify,
    commands.predict,
    commands.evaluate,
    commands.train,
    commands.continuous,
    commands.report,
    commands.export,
):
    app.command()(with_flags(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"seqfool {seqfool.__version__}")
        raise typer.Exit


@app.callback()
def _seqfool(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find the smallest edit that breaks a text model. Start with demo, serve or audit."""


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("seqfool"), StandardErrorHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(
            measuring.with_each_receiver_flagged(sys.argv[1:] if arguments is None else arguments),
            prog_name="seqfool",
        )
    except Exception as error:
        if os.environ.get("SEQFOOL_DEBUG"):
            raise
        say(f"Error: {_explain(error)}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        log.removeHandler(handler)


def _explain(error: Exception) -> str:
    if isinstance(error, SeqfoolError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{place}. Put that right, then repeat the command."
    return f"{describe_error(error)}\nSet SEQFOOL_DEBUG=1 to see where it arose."
