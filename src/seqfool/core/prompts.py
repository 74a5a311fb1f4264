"""A prompt as the user wrote it, with the names of columns in braces."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from seqfool.core.edits import MAIN_FIELD, PAIR_FIELD
from seqfool.core.errors import InputError, JobError
from seqfool.core.example import Example

TEMPLATE_FIELD = "template"
_PLACEHOLDER = r"\{([^\W\d][\w .-]*)\}"
_PLAIN, _WITH_ESCAPES = re.compile(_PLACEHOLDER), re.compile(r"\{\{|\}\}|" + _PLACEHOLDER)


class Placeholder(NamedTuple):
    start: int
    end: int
    name: str | None
    """None for a doubled brace, which stands for a single one."""


@lru_cache(maxsize=256)
def placeholders(written: str) -> tuple[Placeholder, ...]:
    """Other braces are plain text, so that a prompt may show JSON as it is."""
    pattern = _WITH_ESCAPES if "{{" in written else _PLAIN
    return tuple(Placeholder(*found.span(), found[1]) for found in pattern.finditer(written))


class FilledPrompt(NamedTuple):
    """A prompt with one row's values. A value is put in once, and never searched for braces."""

    before: str
    written: str
    after: str
    columns: tuple[tuple[str, str], ...]
    aliases: tuple[tuple[str, str], ...]
    """From a column's own name to `text` or `pair`, if it is read as that."""

    def pieces(self, written: str, fields: tuple[str, ...]) -> Iterator[tuple[int, str | int]]:
        """Where each piece of `written` starts, and its text or its number among `fields`."""
        columns, aliases, done = dict(self.columns), dict(self.aliases), 0
        for start, end, name in placeholders(written):
            yield done, written[done:start]
            if name is None:
                yield start, written[start]
            elif (field := aliases.get(name, name)) in fields:
                yield start, fields.index(field)
            else:
                yield start, columns.get(name, written[start:end])
            done = end
        yield done, written[done:]


class Prompt(NamedTuple):
    written: str = "{text}"
    before: str = ""
    """With `after`, what a chat template puts around the prompt."""
    after: str = ""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for _, _, name in placeholders(self.written) if name))

    def columns_of(self, example: Example) -> dict[str, Any]:
        others = (name for name in self.names if name not in (MAIN_FIELD, PAIR_FIELD))
        return {name: example.columns[name] for name in others if name in example.columns}

    def filled(self, example: Example, prefix: str, given: Mapping[str, str]) -> FilledPrompt:
        """`given` holds values that the model supplies, such as its list of choices."""
        if TEMPLATE_FIELD in self.names:
            raise JobError("A template cannot use {template}. Rename that column.")
        aliases = self._aliases(example)
        used = {aliases.get(name, name) for name in self.names}
        columns = {
            name: given[name] if name in given else _cell(example, name)
            for name in self.names
            if name not in aliases and name not in (MAIN_FIELD, PAIR_FIELD)
        }
        if MAIN_FIELD not in used:
            raise JobError("The template has no {text}, so no edit would reach the model. Add it.")
        if PAIR_FIELD in used and example.pair is None:
            raise InputError("The template uses {pair}, and this row has none. Give one.")
        return FilledPrompt(
            self.before + prefix,
            self.written,
            self.after,
            tuple(columns.items()),
            tuple(aliases.items()),
        )

    def _aliases(self, example: Example) -> dict[str, str]:
        """`{question}` must follow the edits if that column is the row's text."""
        aliases: dict[str, str] = {}
        for field, value in ((MAIN_FIELD, example.text), (PAIR_FIELD, example.pair)):
            if field in self.names or value is None:
                continue
            for name in self.names:
                if name not in aliases and str(example.columns.get(name)) == value:
                    aliases[name] = field
                    break
        return aliases


def _cell(example: Example, name: str) -> str:
    value = example.columns.get(name)
    if value is None:
        columns = ", ".join(map(repr, example.columns)) or "only its text"
        raise InputError(
            f"The template uses {{{name}}}, and this row has no such value. It has {columns}. For "
            "plain braces, double them."
        )
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
