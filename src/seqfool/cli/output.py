"""Printing, as JSON Lines or for a person."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from seqfool.core.result import Prediction, Result
from seqfool.reporting.marks import visible


@contextmanager
def printer(as_json: bool) -> Iterator[Callable[[Any], None]]:
    """A function that prints one record. With JSON, whatever a model prints goes to stderr."""
    if not as_json:
        yield _print_for_a_person
        return
    stdout = sys.stdout

    def print_json(record: Any) -> None:
        content = record if isinstance(record, dict) else record.to_dict()
        print(json.dumps(content), file=stdout, flush=True)

    with redirect_stdout(sys.stderr):
        yield print_json


def _print_for_a_person(record: Any) -> None:
    from seqfool.reporting import terminal

    if isinstance(record, Result):
        terminal.print_result(record)
    elif isinstance(record, Prediction):
        terminal.print_prediction(record)
    else:
        terminal.print_record(record)


def say(message: str) -> None:
    print("\n".join(map(visible, message.split("\n"))), file=sys.stderr, flush=True)


class StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage())
