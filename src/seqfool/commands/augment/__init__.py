"""Declare the options and command line of `augment`, which copies a data set with human typos."""

from collections.abc import Sequence
from typing import Annotated, Literal, Required

import seqfool
from seqfool.commands.console import Console, command, rows_of
from seqfool.core.parts import Part
from seqfool.options import editing, shared
from seqfool.options.declaring import Count, Fraction, NameOrPath, Option
from seqfool.options.rewrites import RewriteOptions
from seqfool.options.shared import FileOptions

_FORMATS = ".jsonl, .json, .csv, .tsv, .txt, .parquet, .conll or .iob2"


class UsualRate(float):
    """This marks the rate as the default, which gives way to `--edits`."""


class AugmentOptions(shared.ConfigOptions, shared.LanguageOptions, RewriteOptions, total=False):
    out: Required[Annotated[NameOrPath, Option(f"The file to write: {_FORMATS}.", "FILE")]]
    """It holds the copies, and not the originals. Only JSON holds every row: a table cannot hold
    spans or lists. A file that exists is never changed.
    """
    copies: Annotated[Count, Option("Copies of each row.", default=1)]
    rate: Annotated[
        Fraction,
        Option(
            "The share of words given a typo. With --edits, only if it is given.",
            default=UsualRate(0.1),
        ),
    ]
    edits: Annotated[
        str | Part | Sequence[str | Part] | None,
        Option(
            "Make one edit of each of these kinds in every copy, such as names or courtesy.",
            "KINDS",
            may_name_code=True,
        ),
    ]
    """Labels and spans follow the edits. A row with a reference gets only `names`."""
    field: Annotated[
        Literal["text", "pair"] | None,
        Option("Edit only text, or only pair. Default: both.", section=editing.CONSTRAINTS),
    ]
    protect: editing.Protected
    protect_pattern: editing.ProtectedPatterns
    limit: shared.Limit
    seed: shared.Seed


@command("input text_column out copies rate edits protect language seed json")
def augment_command(options: AugmentOptions, file: FileOptions, console: Console) -> None:
    """Write copies of a data set with human typos in a share of the words, or other edits.

    Examples:
        seqfool augment --input reviews.csv --out typos.csv --copies 3 --rate 0.2
    """
    console.show(seqfool.augment(rows_of(file), **options))
