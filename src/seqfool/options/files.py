"""The command line's options for reading a file. In Python, `seqfool.read` takes their like."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from seqfool.core.errors import InputError
from seqfool.options.declaring import Option
from seqfool.options.shared import INPUT


def _column(role: str) -> Option:
    return Option(f"The {role} column: a name, a number from 1, JMESPath, or none.", INPUT, "NAME")


class TableOptions(TypedDict, total=False):
    text_column: Annotated[str | None, _column("text")]
    pair_column: Annotated[str | None, _column("pair")]
    label_column: Annotated[str | None, _column("label")]
    reference_column: Annotated[str | None, _column("reference")]
    target_column: Annotated[str | None, _column("target")]
    label_map: Annotated[
        str | Mapping[Any, Any] | None,
        Option("Rename the file's labels, as in 0=NEGATIVE,1=POSITIVE.", INPUT, "MAP"),
    ]
    choice_labels: Annotated[
        str | None,
        Option("Beside choices, a label is the answer's text, or its index from 0.", INPUT, "KIND"),
    ]
    no_header: Annotated[bool, Option("The table's first row is data.", INPUT, default=False)]
    format: Annotated[
        str | None,
        Option(
            "If the name does not say: txt, csv, tsv, jsonl, json, parquet, arrow, excel, conll, "
            "fasttext or label-first.",
            INPUT,
            "KIND",
        ),
    ]
    part: Annotated[
        str | None, Option("The sheet, split or JSON key, where several hold rows.", INPUT, "NAME")
    ]
    encoding: Annotated[
        str | None, Option("The file's encoding, if detection fails.", INPUT, "NAME")
    ]


class FileOptions(TableOptions, total=False):
    input: Annotated[
        str | None,
        Option("A file of rows, or a data set's folder; - is standard input.", INPUT, "FILE"),
    ]


def parse_label_map(written: str | Mapping[Any, Any] | None) -> Mapping[Any, Any]:
    """From `0=NEGATIVE,1=POSITIVE`. With nothing after its `=`, a label becomes no label."""
    if isinstance(written, Mapping):
        return written
    entries = [entry.partition("=") for entry in written.split(",")] if written else []
    if not all(old.strip() and equals for old, equals, _ in entries):
        raise InputError(f"Cannot read --label-map {written!r}. Write it as 0=NEGATIVE,1=POSITIVE.")
    return {old: new if new.strip() else None for old, _, new in entries}
