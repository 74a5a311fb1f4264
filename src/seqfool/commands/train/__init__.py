"""`train` trains a small model from scratch. Its options and command line are here."""

from pathlib import Path
from typing import Annotated, Any, Required

import seqfool
from seqfool.commands.console import Console, command, read_file, resumable
from seqfool.core.errors import InputError
from seqfool.options.declaring import Count, Option
from seqfool.options.shared import CommandOptions, PathLike, Seed, TableOptions


class TrainOptions(CommandOptions, total=False):
    out: Required[Annotated[PathLike, Option("The model's folder. Repeat to resume.", None, "DIR")]]
    start_from: Annotated[
        Any,
        Option("Start from this corrector, such as spell-lstm.", None, "MODEL", flags=("--from",)),
    ]
    steps: Annotated[
        Count | None, Option("Batches to train on. Default: as for the bundled model.", None, "N")
    ]
    seed: Seed
    encoding: Annotated[
        str | None, Option("The files' encoding, if detection fails.", python_only=True)
    ]


Data = Annotated[
    list[Path] | None,
    Option(
        "Text files or folders (repeatable), or a classifier's labelled file. "
        "lm without it downloads the Penn Treebank.",
        metavar="PATH",
    ),
]


@command("data out steps start_from text_column label_column json")
def train_command(
    kind: Annotated[str, Option("lm, corrector or classifier.", metavar="KIND")],
    *,
    data: Data = None,
    options: TrainOptions,
    table: TableOptions,
    console: Console,
) -> None:
    """Train a language model, a spell corrector or a classifier.

    Examples:
        seqfool train classifier --data reviews.csv --steps 20 --out my-model
    """
    source: Any = data or None
    if kind == "classifier" and data:
        if len(data) > 1:
            raise InputError("A classifier trains on one file. Give --data once.")
        source = read_file(data[0], table)
    with resumable(options["out"]):
        console.show(seqfool.train(kind, source, **options))
