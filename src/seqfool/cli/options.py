"""Giving commands their shared options, and reading the input that those name."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

import seqfool
from seqfool.cli.catalogue import Catalogue
from seqfool.core.errors import InputError

Command = TypeVar("Command", bound=Callable[..., None])

ROLES = ("text", "pair", "label", "reference", "target")
TABLE = "text_column pair_column no_header format encoding"
LABELS = "label_column label_map"
ROWS = f"input_file prefix limit {TABLE}"
EDIT_SPACE = (
    "unit edits alphabet position field neighbours vocabulary protect protect_pattern "
    "keep_stop_words within_words keep_ends one_per_word non_word word_list"
)
CLUSTER = "threads workers scheduler"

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


def takes(*groups: str) -> Callable[[Command], Command]:
    """Add options of the catalogue, by name, to a command that gathers them in `**shared`."""

    def add_to(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        shared = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=getattr(Catalogue, name),
                annotation=Catalogue.__annotations__[name],
            )
            for name in (*" ".join(groups).split(), "as_json")
        ]
        command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in own + shared}
        return command

    return add_to


def gathered(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's own arguments and its `shared` ones, from its `locals()`."""
    given = {**arguments, **arguments["shared"]}
    del given["shared"]
    return given


def take_reader(given: dict[str, Any]) -> Callable[[Any], Any]:
    """Remove the options that say how to read a file from `given`, and return such a reader."""
    reading = {
        "columns": {role: name for role in ROLES if (name := given.pop(f"{role}_column", None))},
        "format": given.pop("format", None),
        "encoding": given.pop("encoding", None),
        "header": not given.pop("no_header", False),
        "label_map": parse_label_map(given.pop("label_map", None)),
    }
    return lambda path: path and seqfool.read(path, **reading)


def take_inputs(given: dict[str, Any], read: Callable[[Any], Any] | None = None) -> Any:
    """Remove the options that say what to read from `given`, and return what they name."""
    if "text" not in given and given["input_file"] is None:
        raise InputError("Give the rows with --input FILE.")
    text, pair, path = given.pop("text", None), given.pop("pair", None), given.pop("input_file")
    read = read or take_reader(given)
    if (text is None) == (path is None):
        raise InputError("Give either a TEXT in quotes or --input FILE.")
    if path is None:
        return text if pair is None else {"text": text, "pair": pair}
    if pair is not None:
        raise InputError("--pair goes with TEXT. For a file, use --pair-column.")
    return read(path)


def parse_label_map(written: str | None) -> dict[str, str]:
    entries = [entry.partition("=") for entry in written.split(",")] if written else []
    if not all(old.strip() and new.strip() for old, _, new in entries):
        raise InputError(f"Cannot read --label-map {written!r}. Write it as 0=NEGATIVE,1=POSITIVE.")
    return {old: new for old, _, new in entries}
