"""These options say which part of an application's reply counts."""

from typing import Annotated

import jmespath
from jmespath.exceptions import JMESPathError

from seqfool.core.errors import InputError
from seqfool.options.declaring import NotBlank, Option

WHOLE = "@"
"""This path picks all of a reply, so `--returns json` stands for it."""
FINAL_NUMBER = "(?#final number)"
"""This pattern picks the number that a worked solution ends with."""

AnswerPath = Annotated[
    NotBlank[str] | None,
    Option(
        "The JMESPath of the part of a JSON reply that counts.",
        "EXPR",
        only_for="a model that writes a reply, or a function that returns JSON",
    ),
]
"""Use it to leave out what your application ignores, such as a timestamp. It looks in the JSON that
a model wrote, in what a function returns, or for `--url` in the whole response. Tool calls are a
list, so `[0].name` is the first tool, and `{team: team, urgent: urgent}` picks several parts. A
label is compared with the part, ignoring case. `harden` refuses a path.
"""
KeepDigits = Annotated[
    bool | None, Option("Put no typo in a number. The default for a generator or an application.")
]
"""Another amount or date would change the right answer, so no typo or everyday variation then
touches a number or the spaces beside it. Proofs and gates cover only the other edits. The kind
`numbers` may still rewrite one.
"""


def checked_path(path: str | None) -> str | None:
    try:
        return path and jmespath.compile(path).expression
    except (JMESPathError, RecursionError):
        raise InputError(
            f"--answer-path {path!r} is no JMESPath. Write one such as intent or items[0].id, with "
            "double quotes around a key that has a space or a hyphen."
        ) from None
