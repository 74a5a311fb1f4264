"""What a model reads: named fields, and the template that joins them."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from seqfool.core.edits import MAIN_FIELD, Edit, apply_edits


class Template(NamedTuple):
    """How fields become segments: the one or two strings that a model's tokeniser is given.

    No edit touches the template's own text.
    """

    names: tuple[str, ...]
    segments: tuple[tuple[str | int, ...], ...]
    """Each is a row of the template's own text and of numbers, which are places in `names`."""


@lru_cache(maxsize=16)
def _plain_template(prefix: str, has_pair: bool) -> Template:
    if has_pair:
        return Template((MAIN_FIELD, "pair"), ((prefix, 0), (1,)))
    return Template((MAIN_FIELD,), ((prefix, 0),))


class Input(NamedTuple):
    """One row, as a model gets it.

    `text` is its main field and `fields` has them all. `segments()` gives the strings to read,
    with any prefix in place.
    """

    values: tuple[str, ...]
    template: Template

    @classmethod
    def of(cls, text: str, pair: str | None = None, prefix: str = "") -> "Input":
        """A text after its prefix, and perhaps a second sentence in a segment of its own."""
        values = (text,) if pair is None else (text, pair)
        return cls(values, _plain_template(prefix, pair is not None))

    @property
    def fields(self) -> Mapping[str, str]:
        return dict(zip(self.template.names, self.values, strict=True))

    @property
    def text(self) -> str:
        return self.values[0]

    @property
    def prefix(self) -> str:
        """The template's text before the first field."""
        first = self.template.segments[0][0]
        return first if isinstance(first, str) else ""

    def field(self, name: str) -> str:
        return self.values[self.template.names.index(name)]

    def segments(self) -> tuple[str, ...]:
        return tuple(map(self._filled, self.template.segments))

    def segment_of(self, name: str) -> int:
        number = self.template.names.index(name)
        return next(at for at, parts in enumerate(self.template.segments) if number in parts)

    def seen(self, name: str | None = None) -> str:
        """The whole segment that holds a field or, by default, the first segment."""
        return self._filled(self.template.segments[self.segment_of(name) if name else 0])

    def offset(self, name: str) -> int:
        """Where `field(name)` starts within `seen(name)`."""
        parts = self.template.segments[self.segment_of(name)]
        return len(self._filled(parts[: parts.index(self.template.names.index(name))]))

    def joined(self) -> str:
        """The fields as one text, without the template, as a reader would judge them."""
        return " ".join(self.values)

    def length(self) -> int:
        return sum(map(len, self.segments()))

    def with_values(self, values: Iterable[str]) -> "Input":
        return Input(tuple(values), self.template)

    def with_field(self, name: str, value: str) -> "Input":
        at = self.template.names.index(name)
        return Input((*self.values[:at], value, *self.values[at + 1 :]), self.template)

    def mapped(self, change: Callable[[str], str]) -> "Input":
        return self.with_values(map(change, self.values))

    def edited(self, edits: Iterable[Edit]) -> "Input":
        """`edits` must be in order, and must not overlap."""
        edits, fields = tuple(edits), zip(self.template.names, self.values, strict=True)
        return Input(
            tuple([apply_edits(text, edits, name) for name, text in fields]), self.template
        )

    def _filled(self, parts: Iterable[str | int]) -> str:
        return "".join([part if isinstance(part, str) else self.values[part] for part in parts])
