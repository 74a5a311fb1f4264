"""The options that say how to read rows."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from seqfool.options.checks import one_of, require_choice
from seqfool.options.declaring import Option

FORMATS = (
    "txt", "csv", "tsv", "jsonl", "json", "parquet", "arrow", "excel", "conll", "fasttext",
    "label-first",
)  # fmt: skip
ROLES = ("text", "pair", "label", "reference", "target")


def _check_format(name: str, value: Any) -> None:
    if value:  # An empty string leaves the format to be detected.
        require_choice(name, value, FORMATS)


def _check_roles(_name: str, columns: Any) -> None:
    for role in columns or {}:
        require_choice("kind of column", role, ROLES)


class ReadOptions(TypedDict, total=False):
    format: Annotated[
        str | None,
        Option(
            f"One of {', '.join(FORMATS)}. By default it is told from the file's name and content.",
            check=_check_format,
        ),
    ]
    encoding: Annotated[
        str | None,
        Option("The encoding of a text file, such as cp1251. By default it is detected."),
    ]

    columns: Annotated[
        Mapping[str, str | int] | None,
        Option(
            "Which column holds the text, pair, label, reference or target. Each is mapped to a "
            'name, a number from 1, a JMESPath expression, or "none". By default the usual names '
            "are looked for.",
            check=_check_roles,
        ),
    ]
    label_map: Annotated[
        Mapping[Any, Any] | None,
        Option("From the data's labels to the model's. A label mapped to None is dropped."),
    ]
    part: Annotated[
        str | None,
        Option("The sheet of a workbook, split of a folder, or key of a JSON file."),
    ]
    choice_labels: Annotated[
        str | None,
        Option(
            "Whether a label beside a choices column is the answer's text, or its index from 0. "
            "By default the rows decide.",
            check=one_of("text", "index"),
        ),
    ]


class ReadSettings(ReadOptions):
    """`read` takes `header` apart from the options: as in pandas, None there means no header."""

    header: bool
