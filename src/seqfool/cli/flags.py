"""Turning the groups of options that a command takes into its flags.

Reading the text or the file that a command names.

Printing, as JSON Lines or for a person, and ending with the right status.
"""

import inspect
import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, NoReturn, is_typeddict

import typer

import seqfool
from seqfool.core.errors import InputError, SeqfoolError
from seqfool.options.config import read_config, scalar_type
from seqfool.options.declaring import Declared, checked, declared_in, flag
from seqfool.options.files import FileOptions, TableOptions, parse_label_map
from seqfool.options.shared import PathLike
from seqfool.reporting.marks import visible

ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="ptb-lstm, spell-lstm, a folder, a Hugging Face name, or package.module:factory.",
    ),
]
Text = Annotated[
    str | None, typer.Argument(metavar="[TEXT]", help="One text, in place of --input.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines, and nothing else.")]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with a flag for each option of each parameter whose type is a group of them."""
    parameters = inspect.signature(command).parameters.values()
    groups = {each.name: each.annotation for each in parameters if is_typeddict(each.annotation)}
    own = [each for each in parameters if each.name not in groups]
    declared = {
        name: each
        for group in groups.values()
        for name, each in declared_in(group).items()
        if not each.option.python_only
    }

    def run(**given: Any) -> None:
        arguments = {each.name: given.pop(each.name) for each in own}
        values = {name: value for name, value in given.items() if value not in (None, [])}
        if config := values.pop("config", None):
            # A TEXT on the command line takes the place of the file's input.
            overridden = [*values, "input"] if arguments.get("text") else values
            values = read_config(config, declared, overridden) | values
        for name, each in declared.items():
            if each.required and name not in values:
                raise InputError(f"{flag(name)} is missing. {each.option.help}")
        values["progress"] = True
        try:
            command(**arguments, **{name: checked(group, values) for name, group in groups.items()})
        except SystemExit as stopped:
            raise SeqfoolError(
                f"The model's code called sys.exit({stopped.code!r}), so nothing was tested. "
                "Remove that call."
            ) from stopped

    flags = [_parameter(name, each) for name, each in declared.items()]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in own + flags}
    return run


def _parameter(name: str, declared: Declared) -> inspect.Parameter:
    option, kind = declared.option, scalar_type(declared)
    spellings = option.flags or (flag(name),)
    if kind is bool and option.default is not False:
        spellings = (f"{flag(name)}/{flag(f'no_{name}')}",)
    details = typer.Option(
        *spellings,
        help=option.help,
        rich_help_panel=option.panel,
        metavar=option.metavar,
        show_default=False,
    )
    value: Any = list[str] if option.repeatable else kind
    # None shows that the flag was not given, so that --config may set it.
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[value | None, details],
    )


def read_file(path: str | Path | None, options: TableOptions) -> Any:
    """The rows of `path`, or None without one."""
    if path is None:
        return None
    columns = {
        "text": options["text_column"],
        "pair": options["pair_column"],
        "label": options["label_column"],
        "reference": options["reference_column"],
        "target": options["target_column"],
    }
    return seqfool.read(
        Path(path),
        columns={role: name for role, name in columns.items() if name},
        format=options["format"],
        part=options["part"],
        choice_labels=options["choice_labels"],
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
