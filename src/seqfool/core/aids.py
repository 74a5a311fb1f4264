"""What other models than the victim add to an edit space."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from seqfool.core.edits import Input
from seqfool.core.model import Span

Admits = Callable[[Sequence[Input]], list[bool]]
Limit = Callable[[Input], Admits]
"""From an original to a test of its edited versions, too costly to run on every one."""
Filler = Callable[[str, Sequence[Span]], list[Sequence[str]]]
"""The words that fit each span of a text. An empty span is a gap between words."""


@dataclass(frozen=True)
class Aids:
    limits: Sequence[Limit] = ()
    filler: Filler | None = None
    fingerprints: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    """Of each model and calibration. They are slow to find, and only a saved run needs them."""


NO_AIDS = Aids()
