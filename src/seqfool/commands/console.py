"""Commands share these helpers to take arguments, read files, print, and write command lines."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn, TextIO

import seqfool
from seqfool.core.errors import InputError, SeqfoolError
from seqfool.options.declaring import Option, chosen, declared_in, flag, listed
from seqfool.options.requests import ADDRESSES
from seqfool.options.shared import FileOptions, PathLike, TableOptions, parse_label_map
from seqfool.reporting.marks import visible

ROWS_PRINTED = 20
NOT_REPEATED = ("out", "config", "progress", "scheduler", "yes")

_MODELS = "ptb-lstm, spell-lstm, a folder, a Hugging Face name, or package.module:factory."
ModelName = Annotated[str, Option(_MODELS, "MODEL")]
"""The last names a function, a model object such as a scikit-learn pipeline, or a function without
arguments that returns one. Its module is looked for in the current folder too. With `--base-url`,
give the model's name on that server.
"""
Text = Annotated[str | None, Option("One text, in place of --input.", "[TEXT]")]
RunArgument = Annotated[Path, Option("A folder that attack wrote.", "RUN_DIR")]
RunArguments = Annotated[list[Path], Option("Folders that attack wrote.", "RUN_DIR...")]


class Command(NamedTuple):
    run: Callable[..., None]
    main_options: list[str]


def command(main_options: str) -> Callable[[Callable[..., None]], Command]:
    """Make a function into a command, which `seqfool.cli.COMMANDS` must list.

    The function takes a `console`, groups of options, and any other parameters that are annotated
    with an `Option`: those are arguments, or flags if they are keyword-only. Its docstring, which
    ends with examples, is its help.

    Args:
        main_options: The names of the options that `--help` shows. `--help-all` has the others.
    """
    return lambda run: Command(run, main_options.split())


class CommandFailedError(SeqfoolError):
    """The work is done, but its outcome is bad. The message is printed, and the status is 1."""


class Console(NamedTuple):
    """A command prints its records and messages through this, and reports its failure."""

    as_json: bool
    stdout: TextIO
    out: PathLike | None

    def show(self, record: Any, for_a_person: Callable[[Any], None] | None = None) -> None:
        """Print a record as a line of JSON, or else with `for_a_person` or as a table."""
        if self.as_json:
            content = record if isinstance(record, Mapping) else record.to_dict()
            print(json.dumps(content), file=self.stdout, flush=True)
        else:
            from seqfool.reporting.terminal import print_record

            (for_a_person or print_record)(record)

    def row_printer(self, for_a_person: Callable[[Any], None]) -> Callable[[Any], None]:
        """Return a function that shows each row's record, or the first few if `out` has all."""
        numbers = count()

        def show_row(record: Any) -> None:
            if self.as_json or not self.out or next(numbers) < ROWS_PRINTED:
                self.show(record, for_a_person)

        return show_row

    @staticmethod
    def say(message: str) -> None:
        """Print to standard error, with control characters made visible."""
        print("\n".join(map(visible, message.split("\n"))), file=sys.stderr, flush=True)

    def say_report(self, folder: PathLike | None = None) -> None:
        if folder := folder or self.out:
            self.say(f"Report: {Path(folder, 'report.html')}")

    @contextmanager
    def resumable(self) -> Iterator[None]:
        """Say how to resume, if Ctrl-C stops the work inside."""
        try:
            yield
        except KeyboardInterrupt:
            advice = f" The work so far is in {self.out}: repeat the command to resume."
            self.say(f"Stopped.{advice if self.out else ''}")
            raise

    def fail(self, reason: str) -> NoReturn:
        raise CommandFailedError(f"Failed: {reason}.")

    def require_a_usable_row(self, problems: Iterable[str | None]) -> None:
        """Fail unless some row has no problem."""
        remaining = iter(problems)
        if (first := next(remaining, "there is none")) and all(remaining):
            self.fail(f"no row could be used. The first: {first.rstrip('.')}")


def read_file(path: str | Path | None, options: TableOptions) -> Any:
    """Return the rows of `path`, or None without one."""
    if path is None:
        return None
    columns = {
        name.removesuffix("_column"): str(value)
        for name, value in options.items()
        if name.endswith("_column") and value
    }
    return seqfool.read(
        Path(path),
        columns=columns,
        format=options["format"],
        part=options["part"],
        choice_labels=options["choice_labels"],
        answers_file=options["answers_file"],
        encoding=options["encoding"],
        header=not options["no_header"],
        label_map=parse_label_map(options["label_map"]),
    )


def rows_of(options: FileOptions) -> Any:
    if options["input"] is None:
        raise InputError("Give the rows with --input FILE.")
    return read_file(options["input"], options)


def text_or_rows(text: str | None, options: FileOptions) -> Any:
    if (text is None) == (options["input"] is None):
        raise InputError("Give either a TEXT in quotes or --input FILE.")
    return rows_of(options) if text is None else text


def written(value: object) -> object | None:
    """Return a value as a command can hold it, or None for an object of the user's."""
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return value if isinstance(value, str | int | float) else None


def model_word(model: object) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "MODEL"


def set_in(group: type, given: Mapping[str, object]) -> list[str]:
    """Return the names of the options that a repeat needs, with switches that were turned off."""
    declared = declared_in(group)
    turned_off = [n for n in declared if given.get(n) is False and declared[n].default is None]
    return [name for name in (*chosen(group, given), *turned_off) if name not in NOT_REPEATED]


def flags_of(group: type, given: Mapping[str, object]) -> Iterator[str]:
    """Yield the words of a command line. One in capitals stands for an object of the user's."""
    for name in sorted(
        set_in(group, given), key=lambda name: {"input": -1, "defence": 1}.get(name, 0)
    ):
        value = "URL" if name in ADDRESSES else given[name]
        values = list(value) if isinstance(value, list | tuple) else [value]
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
            continue
        if name == "choices" or (name == "edits" and all(isinstance(v, str) for v in values)):
            values = [",".join(map(str, values))]
        elif name in ("constraints", "defence"):
            values = listed(value)
        elif not declared_in(group)[name].repeatable:
            values = [value]
        for each in map(written, values):
            yield from (flag(name), name.upper() if each is None else str(each))
