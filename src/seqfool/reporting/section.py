"""What a part of the page holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqfool.metrics.audit.record import Audit
from seqfool.metrics.summary import Summary
from seqfool.reporting.audit.answer import Answer
from seqfool.reporting.wording import Table

Data = Mapping[str, Any]


@dataclass
class Section:
    title: str
    introduction: str = ""
    verdict: str = ""
    warnings: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[Table] = ()
    lead_figures: Sequence[Data] = ()
    summary: Summary | None = None
    audit: Audit | None = None
    answers: Sequence[Answer] = ()
    headline: Iterable[dict[str, Any]] = ()
    """A few examples, shown before the figures."""
    curve: Data | None = None
    search_tables: Sequence[Table] = ()
    search_figures: Sequence[Data] = ()
    """Of an audit. These are folded away."""
    quality: Sequence[tuple[str, str]] = ()
    fragile_words: Sequence[tuple[str, int]] = ()
    examples: Iterable[dict[str, Any]] | None = None
    figures: Sequence[Data] = ()
    about: list[tuple[str, str]] = field(default_factory=list)
    file_prefix: str = ""
