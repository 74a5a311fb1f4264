"""These options belong to the kinds of edit that are not typos. docs/changes.md explains them."""

import os
from collections.abc import Sequence
from typing import Annotated, TypedDict

from seqfool.options.declaring import Option, section


@section("Edits")
class RewriteOptions(TypedDict, total=False):
    distractors: Annotated[
        str | os.PathLike[str] | Sequence[str] | None,
        Option("Your own sentences for --edits distractor, one a line.", "FILE"),
    ]
