"""`train` trains a small model from scratch. Its options and command line are here."""

from pathlib import Path
from typing import Annotated, Any, Required

import seqfool
from seqfool.commands.console import Console, command, read_file
from seqfool.core.errors import InputError
from seqfool.options import shared
from seqfool.options.declaring import Count, Option
from seqfool.options.shared import PathLike, TableOptions


class TrainOptions(shared.CommandOptions, total=False):
    out: Required[Annotated[PathLike, shared.saves("the model")]]
    start_from: Annotated[
        Any, Option("Start from this corrector, such as spell-lstm.", "MODEL", flags=("--from",))
    ]
    steps: Annotated[Count | None, Option("Batches to train on. Default: by the kind of model.")]
    """`lm` gets 7 epochs, `corrector` 6,000 steps, and `classifier` 2 epochs."""
    seed: shared.Seed
    encoding: Annotated[
        str | None, Option("The files' encoding, if detection fails.", python_only=True)
    ]


Kind = Annotated[str, Option("lm, corrector or classifier.", "KIND")]
"""`lm` is a word LSTM like `ptb-lstm`, on the 10,000 commonest words. `corrector` is like
`spell-lstm`. `classifier` is a word BiLSTM of width 96.
"""
Data = Annotated[
    list[Path] | None,
    Option(
        "Text files or folders (repeatable), or a classifier's labelled file. "
        "lm without it downloads the Penn Treebank.",
        "PATH",
    ),
]
"""`lm` takes a sentence on each line, and uses files with `train` and `valid` in their names as
such. Otherwise a small share is held out for validation.
"""


@command("data out steps start_from text_column label_column json")
def train_command(
    kind: Kind, *, data: Data, options: TrainOptions, table: TableOptions, console: Console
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
    with console.resumable():
        console.show(seqfool.train(kind, source, **options))
