"""One of an audit's three answers, in a form that every kind of report can show."""

from collections.abc import Sequence
from typing import NamedTuple

from seqfool.core.result import Result
from seqfool.reporting.wording import Table


class Code(NamedTuple):
    caption: str
    language: str
    text: str


class Answer(NamedTuple):
    question: str
    verdict: str
    tables: Sequence[Table] = ()
    words: Sequence[tuple[str, int]] = ()
    """The fragile ones, each with the number of rows."""
    examples: Sequence[tuple[str, Result]] = ()
    """Each under a caption."""
    code: Sequence[Code] = ()
    note: str = ""
