"""Printing, as JSON Lines or for a person, and ending with the right status."""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import typer

from seqfool.options.shared import PathLike
from seqfool.reporting.marks import visible

ROWS_PRINTED = 20
"""When a folder holds them all."""


@contextmanager
def printer(
    as_json: bool, for_a_person: Callable[[Any], None] | None = None
) -> Iterator[Callable[[Any], None]]:
    """A function that prints one record. With JSON, whatever a model prints goes to stderr."""
    if not as_json:
        from seqfool.reporting.terminal import print_record

        yield for_a_person or print_record
        return
    stdout = sys.stdout

    def print_json(record: Any) -> None:
        content = record if isinstance(record, Mapping) else record.to_dict()
        print(json.dumps(content), file=stdout, flush=True)

    with redirect_stdout(sys.stderr):
        yield print_json


@contextmanager
def resumable(out: PathLike | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if out:
            say(f"Stopped. The work so far is in {out}: repeat the command to resume.")
        else:
            say("Stopped.")
        raise


def say(message: str) -> None:
    print("\n".join(map(visible, message.split("\n"))), file=sys.stderr, flush=True)


def say_report(out: PathLike | None) -> None:
    if out:
        say(f"Report: {Path(out, 'report.html')}")


def fail(reason: str) -> NoReturn:
    say(f"Failed: {reason}.")
    raise typer.Exit(1)


def require_a_usable_row(problems: Iterable[str | None]) -> None:
    """Exit with 1 unless some row's problem is None."""
    first = None
    for problem in problems:
        if not problem:
            return
        first = first or problem
    fail(f"no row could be used. The first: {(first or 'there is none').rstrip('.')}")


class StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        say(f"Warning: {record.getMessage()}" if is_warning else record.getMessage())
