"""Reading the text or the file that a command names."""

from pathlib import Path
from typing import Any

import seqfool
from seqfool.core.errors import InputError
from seqfool.options.files import FileOptions, TableOptions, parse_label_map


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
