"""These options belong to the kinds of edit that are not typos."""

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
"""`text` is a whole field or one of its sentences, and may have many rows. In Python it may be a
dict from each text to a list. A proof covers just those rewordings that pass
`seqfool.same_meaning`.
"""
ParaphraserUrl = Annotated[
    str | None, Option("The OpenAI-compatible server of --paraphraser server:NAME.", "URL")
]
"""It gets your text, and any key in the variable `SEQFOOL_PARAPHRASER_KEY`. The address is not
stored.
"""


@section("Edits")
class RewriteOptions(TypedDict, total=False):
    distractors: Annotated[
        str | os.PathLike[str] | Sequence[str] | None,
        Option("Your own sentences for --edits distractor, one a line.", "FILE"),
    ]
    """They take the place of the bundled ones, and may be in any language."""
    paraphraser: Annotated[
        NameOrPath | None,
        Option(
            "The generator for --edits paraphrase: a local model, or server:NAME. Default: "
            "SmolLM2-360M-Instruct.",
            "MODEL",
            may_name_code=True,
        ),
    ]
    """It must follow instructions. Its paraphrases are a few of very many, so they can fail a gate,
    but never pass one.
    """
    paraphraser_url: ParaphraserUrl
    paraphrases: OwnParaphrases
