"""Printing, as JSON Lines or for a person."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from seqfool.core.result import Prediction, Result
from seqfool.reporting.marks import visible

ROWS_PRINTED = 20
"""When a folder holds them all."""


@contextmanager
def printer(
    as_json: bool, for_a_person: Callable[[Any], None] | None = None
) -> Iterator[Callable[[Any], None]]:
    """A function that prints one record. With JSON, whatever a model prints goes to stderr."""
    if not as_json:
        yield for_a_person or _print_for_a_person
        return
    stdout = sys.stdout

    def print_json(record: Any) -> None:
        content = record if isinstance(record, dict) else record.to_dict()
        print(json.dumps(content), file=stdout, flush=True)

    with redirect_stdout(sys.stderr):
        yield print_json


def printouts() -> Any:
    """Imported on first use, so that `--help` stays quick."""
    from seqfool.reporting import printouts

    return printouts


def _print_for_a_person(record: Any) -> None:
    from seqfool.reporting import terminal

    if isinstance(record, Result):
        terminal.print_result(record)
    elif isinstance(record, Prediction):
        terminal.print_prediction(record)
    else:
        terminal.print_record(record)


@contextmanager
def resumable(out: Path | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(
            f"Stopped. The work so far is in {out}: repeat the command to resume."
            if out
            else "Stopped."
        )
        raise


def say(message: str) -> None:
    print("\n".join(map(visible, message.split("\n"))), file=sys.stderr, flush=True)


class StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage())
