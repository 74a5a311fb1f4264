"""The options of `augment`."""

from typing import Annotated, Required

from seqfool.options import declaring as checks
from seqfool.options.declaring import Option
from seqfool.options.shared import (
    CONSTRAINTS,
    LanguageOptions,
    Limit,
    PathLike,
    Protected,
    ProtectedPatterns,
    Seed,
)


class AugmentOptions(LanguageOptions, total=False):
    out: Required[
        Annotated[
            PathLike,
            Option(
                "The file to write: .jsonl, .json, .csv, .tsv, .txt, .parquet, .conll or .iob2.",
                None,
                "FILE",
                check=checks.name_or_path,
            ),
        ]
    ]
    copies: Annotated[int, Option("Of each row. Default: 1.", None, "N", 1, check=checks.count())]
    rate: Annotated[
        float,
        Option(
            "The share of words given a typo. Default: 0.1.",
            None,
            "R",
            0.1,
            check=checks.fraction(),
        ),
    ]
    field: Annotated[
        str | None,
        Option(
            "Edit only text, or only pair. Default: both.",
            CONSTRAINTS,
            "NAME",
            check=checks.one_of("text", "pair"),
        ),
    ]
    protect: Protected
    protect_pattern: ProtectedPatterns
    limit: Limit
    seed: Seed
    config: Annotated[
        PathLike | None, Option("Options from a TOML file. Others win.", None, "FILE")
    ]
    progress: Annotated[
        bool, Option("Show progress on standard error.", default=False, python_only=True)
    ]
