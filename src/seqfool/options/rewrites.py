"""These options belong to the kinds of edit that are not typos. docs/changes.md explains them."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict

from seqfool.options.declaring import NameOrPath, Option, section

DEFAULT_PARAPHRASER = "HuggingFaceTB/SmolLM2-360M-Instruct"

Paraphrases = str | os.PathLike[str] | Mapping[str, str | Sequence[str]]
OwnParaphrases = Annotated[
    Paraphrases | None,
    Option("Your own rewordings for --edits paraphrase: the columns text and rewording.", "FILE"),
]
ParaphraserUrl = Annotated[
    str | None, Option("The OpenAI-compatible server of --paraphraser server:NAME.", "URL")
]


@section("Edits")
class RewriteOptions(TypedDict, total=False):
    distractors: Annotated[
        str | os.PathLike[str] | Sequence[str] | None,
        Option("Your own sentences for --edits distractor, one a line.", "FILE"),
    ]
    paraphraser: Annotated[
        NameOrPath | None,
        Option(
            "The generator for --edits paraphrase: a local model, or server:NAME. Default: "
            "SmolLM2-360M-Instruct.",
            "MODEL",
            may_name_code=True,
        ),
    ]
    paraphraser_url: ParaphraserUrl
    paraphrases: OwnParaphrases
