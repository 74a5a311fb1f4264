"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

import seqfool
from seqfool.core.errors import InputError

ROLES = ("text", "pair", "label", "reference", "target")


def option(help: str, panel: str | None = None, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(
        *names, help=help, rich_help_panel=panel, metavar=metavar, show_default=False
    )


def _column(role: str) -> Any:
    return option(f"The {role} column: its name, its number from 1, or none.", "Input", "NAME")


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
Pair = Annotated[str | None, option("A second sentence for TEXT.", "Input", "TEXT")]
InputFile = Annotated[
    Path | None,
    option("Text, CSV, TSV or JSON Lines; - is standard input.", "Input", "FILE", "--input"),
]
Limit = Annotated[int | None, option("Use only the first N rows.", "Input", "N")]
Format = Annotated[
    str | None, option("txt, csv, tsv or jsonl, if the name does not say.", "Input", "KIND")
]
Encoding = Annotated[
    str | None, option("The file's encoding, if detection fails.", "Input", "NAME")
]
NoHeader = Annotated[bool, option("The table's first row is data.", "Input", None, "--no-header")]
TextColumn = Annotated[str | None, _column("text")]
PairColumn = Annotated[str | None, _column("pair")]
LabelColumn = Annotated[str | None, _column("label")]
ReferenceColumn = Annotated[str | None, _column("reference")]
TargetColumn = Annotated[str | None, _column("target")]
LabelMap = Annotated[
    str | None, option("Rename the file's labels, as in 0=NEGATIVE,1=POSITIVE.", "Input", "MAP")
]
Prefix = Annotated[
    str, option("Text put before each input, which no edit touches.", "Input", "TEXT")
]
Unit = Annotated[
    str | None, option("char or word. Default: word for ptb-lstm, else char.", "Edits", "UNIT")
]
Position = Annotated[
    int | None, option("Only this unit, from 0, or from the end if negative.", "Edits", "N")
]
Target = Annotated[str | None, option("The label or word that the model must give.", "Goal", "T")]
Seed = Annotated[int, option("The source of all randomness. Default: 0.", None, "S")]
Device = Annotated[str, option("auto (the default), cpu, cuda or mps.", "Compute", "NAME")]
Json = Annotated[bool, option("Print JSON Lines, and nothing else.", None, None, "--json")]


def take_inputs(given: dict[str, Any]) -> Any:
    """Remove the options that say what to read from `given`, and return what they name."""
    text, pair, path = given.pop("text", None), given.pop("pair", None), given.pop("input_file")
    columns = {role: name for role in ROLES if (name := given.pop(f"{role}_column", None))}
    reading = {
        "format": given.pop("format", None),
        "encoding": given.pop("encoding", None),
        "header": not given.pop("no_header", False),
        "label_map": _parse_label_map(given.pop("label_map", None)),
    }
    if (text is None) == (path is None):
        raise InputError("Give either a TEXT in quotes or --input FILE.")
    if path is None:
        return text if pair is None else {"text": text, "pair": pair}
    if pair is not None:
        raise InputError("--pair goes with TEXT. For a file, use --pair-column.")
    return seqfool.read(path, columns=columns, **reading)


def _parse_label_map(written: str | None) -> dict[str, str]:
    entries = [entry.partition("=") for entry in written.split(",")] if written else []
    if not all(old.strip() and new.strip() for old, _, new in entries):
        raise InputError(f"Cannot read --label-map {written!r}. Write it as 0=NEGATIVE,1=POSITIVE.")
    return {old: new for old, _, new in entries}
