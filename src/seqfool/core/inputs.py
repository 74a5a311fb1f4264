"""An input is what a model reads: named fields, a template that joins them, and their edits."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from seqfool.core.conversation import MESSAGES, ORDER, are_messages, order_text, reordered
from seqfool.core.errors import InputError, JobError
from seqfool.core.example import CHOICES, Example
from seqfool.core.request import MAIN_FIELD as MAIN_FIELD
from seqfool.core.request import (
    OF_THE_REQUEST,
    PLACEHOLDER,
    Request,
    placeholder_spans,
)
from seqfool.core.request import PAIR_FIELD as PAIR_FIELD


class Edit(NamedTuple):
    """An edit replaces a span of one of a row's texts.

    Attributes:
        field: `text`, `pair`, or any other part that `--field` can name.
        start, end: The span, in code points of the original, without `end` itself.
        replacement: What stands there instead.
    """

    field: str
    start: int
    end: int
    replacement: str

    @property
    def growth(self) -> int:
        return len(self.replacement) - (self.end - self.start)


def reading_order(edit: Edit) -> tuple[bool, str, int, int]:
    """Return the sort key of reading order, in which the main field comes first."""
    return edit.field != MAIN_FIELD, edit.field, edit.start, edit.end


def in_order(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """Sort edits into reading order. Insertions at one point keep the order that they had."""
    return tuple(sorted(edits, key=reading_order))


def apply_edits(text: str, edits: Iterable[Edit], field: str = MAIN_FIELD) -> str:
    """Apply those of `edits` that are in `field`. They must be in order and must not overlap."""
    pieces, done = [], 0
    for edit in edits:
        if edit.field == field:
            pieces += [text[done : edit.start], edit.replacement]
            done = edit.end
    return "".join(pieces) + text[done:]


def offset_after(edits: Iterable[Edit], field: str, offset: int) -> int:
    """Return where an offset into the original lies once `edits` are applied."""
    return offset + sum(e.growth for e in edits if e.field == field and e.end <= offset)


TEMPLATE_FIELD = "template"
_PLAIN, _WITH_ESCAPES = re.compile(PLACEHOLDER), re.compile(r"\{\{|\}\}|" + PLACEHOLDER)


def is_of_the_prompt(field: str) -> bool:
    """Tell whether a field is the application's own text, which is no part of a row."""
    return field == TEMPLATE_FIELD or field.startswith(OF_THE_REQUEST)


def _list_of(field: str) -> str:
    """Return the list that a field orders. Choices are the prompt's if no row gave them."""
    name = field.removesuffix(ORDER)
    return CHOICES if name == OF_THE_REQUEST + CHOICES else name


class Placeholder(NamedTuple):
    start: int
    end: int
    name: str | None
    """A doubled brace, which stands for a single one, has no name."""


@lru_cache(maxsize=256)
def placeholders(written: str) -> tuple[Placeholder, ...]:
    """Find the `{name}`s of a prompt. Other braces are plain text, so that it may show JSON."""
    pattern = _WITH_ESCAPES if "{{" in written else _PLAIN
    return tuple(Placeholder(*found.span(), found[1]) for found in pattern.finditer(written))


class FilledPrompt(NamedTuple):
    """A filled prompt holds one row's values, which are never searched for braces themselves."""

    before: str
    written: str
    after: str
    columns: tuple[tuple[str, str], ...]
    aliases: tuple[tuple[str, str], ...]
    """An alias maps a column's own name to `text` or `pair`, if the column is read as that."""
    lists: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """These columns were joined from lists."""

    def pieces(self, written: str, fields: tuple[str, ...]) -> Iterator[tuple[int, str | int]]:
        """Yield where each piece of `written` starts, and its text or its index in `fields`."""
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
    """A prompt is kept as the user wrote it, with the names of columns in braces."""

    written: str = "{text}"
    before: str = ""
    """A chat template puts `before` and `after` around the prompt."""
    after: str = ""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for _, _, name in placeholders(self.written) if name))

    def columns_of(self, example: Example) -> dict[str, Any]:
        others = (name for name in self.names if name not in (MAIN_FIELD, PAIR_FIELD))
        return {name: example.columns[name] for name in others if name in example.columns}

    def filled(self, example: Example, prefix: str, given: Mapping[str, str]) -> FilledPrompt:
        """Fill in a row's values. `given` holds the model's own, such as its list of choices."""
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
        texts = (self.before + prefix, self.written, self.after)
        cells = {name: example.columns[name] for name in columns if name not in given}
        lists = [(n, tuple(map(str, cell))) for n, cell in cells.items() if isinstance(cell, list)]
        return FilledPrompt(*texts, tuple(columns.items()), tuple(aliases.items()), tuple(lists))

    def _aliases(self, example: Example) -> dict[str, str]:
        """Find the columns that hold the row's text or pair, since they must follow its edits."""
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


Parts = tuple[str | int, ...]
"""A segment is made of the template's own text and of indices into its `names`."""


class Template(NamedTuple):
    """A template turns fields into segments: the one or two strings that a tokeniser is given.

    No edit touches the template's own text, unless `Input.opened` has made it a field.
    """

    names: tuple[str, ...]
    segments: tuple[Parts, ...]
    prompt: FilledPrompt | None = None
    """The first segment was made from this, if the user gave a template."""
    choices: tuple[str, ...] = ()
    """The row offers these answers: its choices, or its candidates to rank."""
    request: Request | None = None
    """The first segment is sent within this, and each other field that it holds is a segment."""
    sample: int = 0
    """Inputs that differ only in this number get independent replies from a model that samples."""


@lru_cache(maxsize=16)
def _plain_template(prefix: str, has_pair: bool) -> Template:
    if has_pair:
        return Template((MAIN_FIELD, PAIR_FIELD), ((prefix, 0), (1,)))
    return Template((MAIN_FIELD,), ((prefix, 0),))


def _parts_of(prompt: FilledPrompt, written: str, names: tuple[str, ...]) -> Parts:
    parts: list[str | int] = [prompt.before]
    for piece in (*(piece for _, piece in prompt.pieces(written, names)), prompt.after):
        if isinstance(piece, str) and isinstance(parts[-1], str):
            parts[-1] += piece
        else:
            parts.append(piece)
    return tuple(parts)


class Input(NamedTuple):
    """An input is one row, as a model gets it.

    Attributes:
        text: Its main field.
        fields: All of its fields, by name.
    """

    values: tuple[str, ...]
    template: Template

    @classmethod
    def of(cls, text: str, pair: str | None = None, prefix: str = "") -> "Input":
        """Make the input of a text after its prefix. A pair gets a segment of its own."""
        values = (text,) if pair is None else (text, pair)
        return cls(values, _plain_template(prefix, pair is not None))

    @classmethod
    def of_row(cls, example: Example, prefix: str = "") -> "Input":
        return cls.of(example.text, example.pair, prefix)

    @classmethod
    def of_fields(cls, fields: Mapping[str, str]) -> "Input":
        """Put each field in a segment of its own, for showing and measuring."""
        segments = tuple((number,) for number in range(len(fields)))
        return cls(tuple(fields.values()), Template(tuple(fields), segments))

    def within(self, prompt: FilledPrompt) -> "Input":
        """Put the fields inside a prompt. A pair that it does not use stays a second segment."""
        names = self.template.names
        first = _parts_of(prompt, prompt.written, names)
        unused = [(n,) for n, name in enumerate(names) if name == PAIR_FIELD and n not in first]
        return Input(self.values, self.template._replace(segments=(first, *unused), prompt=prompt))

    def with_choices(self, choices: Iterable[str]) -> "Input":
        return Input(self.values, self.template._replace(choices=tuple(choices)))

    def with_lists(self, lists: Mapping[str, Sequence[Any]]) -> "Input":
        """Offer a row's lists for reordering, where no model says which of them it is shown."""
        listed = tuple((name, tuple(map(str, items))) for name, items in lists.items())
        prompt = FilledPrompt("", Prompt().written, "", (), (), listed)
        return Input(self.values, self.template._replace(prompt=prompt))

    def with_request(self, request: Request) -> "Input":
        return Input(self.values, self.template._replace(request=request))

    def as_sample(self, number: int) -> "Input":
        """Ask for another reply to the same input. A cache keeps each number's reply apart."""
        return Input(self.values, self.template._replace(sample=number))

    @property
    def sample(self) -> int:
        return self.template.sample

    def fields_for(self, name: str) -> list[str]:
        """Return the fields that a name stands for: `text` for the column `question`, say."""
        prompt, request = self.template.prompt, self.template.request
        for source in (prompt, request):
            name = dict(source.aliases).get(name, name) if source else name
        if request is None or name in request.parts or name in self.template.names:
            return [name]
        return [part.name for part in request.parts.values() if name in part.other_names] or [name]

    def opened(self, name: str | None) -> "Input":
        """Turn a column, a part of the request or the prompt into fields that edits can reach."""
        strings = self
        for field in () if name is None else self.fields_for(name):
            if field not in strings.template.names:
                strings = strings._with_opened(field)
        return strings

    @property
    def closed(self) -> dict[str, str]:
        """Return the text of each part that `opened` can make a field, by its name."""
        names, _, prompt, _, request, _ = self.template
        found = {**dict(prompt.columns), TEMPLATE_FIELD: prompt.written} if prompt else {}
        found.pop("choices", None)
        found |= request.originals() if request else {}
        return {name: text for name, text in found.items() if name not in names}

    @property
    def lists(self) -> dict[str, Sequence[Any]]:
        """Return the lists that the model is shown. Opening `NAME.order` lets one be reordered."""
        prompt, request = self.template.prompt, self.template.request
        found: dict[str, Sequence[Any]] = dict(prompt.lists) if prompt else {}
        found |= request.lists() if request else {}
        shown = [*(prompt.columns if prompt else ()), *(request.supplied if request else ())]
        if self.choices and CHOICES in dict(shown):
            found[CHOICES] = self.choices
        return {name: items for name, items in found.items() if name not in self.template.names}

    def _orders(self) -> dict[str, str]:
        """Return the lists whose order is a field, each as the text that a template shows."""
        prompt, texts = self.template.prompt, dict[str, str]()
        for name, order in self.fields.items():
            if name.endswith(ORDER):
                lists = dict(prompt.lists if prompt else ())
                lists |= {CHOICES: self.choices} if self.choices else {}
                key = _list_of(name)
                texts |= {key: ", ".join(reordered(lists[key], order))} if key in lists else {}
        return texts

    def is_fixed(self, name: str) -> bool:
        """Tell whether a defence leaves a field alone. In service it gets only a row's texts."""
        request = self.template.request
        return (
            is_of_the_prompt(name)
            or name.endswith(ORDER)
            or bool(request and name in request.parts)
        )

    def _with_opened(self, name: str) -> "Input":
        if name.endswith(ORDER) and (items := self.lists.get(_list_of(name))):
            template = self.template._replace(names=(*self.template.names, name))
            return Input((*self.values, order_text(range(len(items)))), template)
        (names, segments, prompt, _, request, _), closed = self.template, self.closed
        if name not in closed:
            parts = request.parts.values() if request else ()
            offered = [*names, *closed, *(other for part in parts for other in part.other_names)]
            plain = map(self._plain_name, offered)
            raise InputError(
                f"There is no {name} to edit. Give --field one of: "
                f"{', '.join(dict.fromkeys(plain))}."
            )
        names = (*names, name)
        if request and name in request.parts:
            segments = (*segments, (len(names) - 1,))
        elif prompt:
            segments = (_parts_of(prompt, prompt.written, names), *segments[1:])
        template = self.template._replace(names=names, segments=segments)
        return Input((*self.values, closed[name]), template)

    def _plain_name(self, name: str) -> str:
        short = name.removeprefix(OF_THE_REQUEST)
        return short if self.fields_for(short) == self.fields_for(name) else name

    @property
    def fields(self) -> Mapping[str, str]:
        return dict(zip(self.template.names, self.values, strict=True))

    @property
    def text(self) -> str:
        return self.values[0]

    @property
    def choices(self) -> tuple[str, ...]:
        return self.template.choices

    @property
    def prefix(self) -> str:
        """Return the template's text before the first field."""
        first = self._segments()[0][0]
        return first if isinstance(first, str) else ""

    def field(self, name: str) -> str:
        return self.values[self.template.names.index(name)]

    def segments(self) -> tuple[str, ...]:
        """Return the strings to read, with any prefix or template in place."""
        return tuple(map(self._filled, self._segments()))

    def body(self) -> Any:
        """Return the JSON of the request, or None if this is a plain text."""
        if (request := self.template.request) is None:
            return None
        if request.supplied:
            request = request._replace(supplied=(*request.supplied, *self._orders().items()))
        return request.body({**self.fields, MAIN_FIELD: self.seen()})

    def setting(self, name: str) -> Any:
        """Return a field of the request, such as its tools, or None."""
        return body.get(name) if isinstance(body := self.body(), dict) else None

    def messages(self) -> list[dict[str, Any]]:
        """Return the conversation in OpenAI's form. A plain text is one message from the user."""
        messages = self.setting(MESSAGES)
        return messages if are_messages(messages) else [{"role": "user", "content": self.seen()}]

    def row(self) -> dict[str, Any]:
        """Return the row as it is edited: its text, its pair, and the columns that are read."""
        fields, request = {**self.fields, MAIN_FIELD: self.seen()}, self.template.request
        return request.row(fields) if request else fields

    def sent(self) -> str:
        """Return all that a generator is given. With a request, `seen()` is only a part of it."""
        return json.dumps(self.body()) if self.template.request else self.seen()

    def segment_of(self, name: str) -> int:
        number = self.template.names.index(name)
        return next((at for at, parts in enumerate(self._segments()) if number in parts), 0)

    def seen(self, name: str | None = None) -> str:
        """Return the whole segment that holds a field or, by default, the first segment."""
        return self._filled(self._segments()[self.segment_of(name) if name else 0])

    def offset(self, name: str, at: int = 0) -> int:
        """Return where the character `at` of `field(name)` lies within `seen(name)`."""
        prompt, names = self.template.prompt, self.template.names
        if name.endswith(ORDER):
            return 0  # It stands nowhere in the text.
        if prompt is None or name != TEMPLATE_FIELD:
            parts = self._segments()[self.segment_of(name)]
            return self._length_of(parts[: parts.index(names.index(name))]) + at
        *earlier, (start, _) = [p for p in prompt.pieces(self.field(name), names) if p[0] <= at]
        return self._length_of([prompt.before, *(piece for _, piece in earlier)]) + at - start

    def placeholders(self, name: str) -> list[tuple[int, int]]:
        """Return the spans of a field that stand for other text."""
        if name.startswith(OF_THE_REQUEST):
            return placeholder_spans(self.field(name))
        found = placeholders(self.field(name)) if name == TEMPLATE_FIELD else ()
        return [(each.start, each.end) for each in found]

    def joined(self) -> str:
        """Join the fields into one text without the template, as a reader would judge them."""
        return " ".join(self.values)

    def length(self) -> int:
        return sum(map(self._length_of, self._segments()))

    def with_values(self, values: Iterable[str]) -> "Input":
        return Input(tuple(values), self.template)

    def with_field(self, name: str, value: str) -> "Input":
        at = self.template.names.index(name)
        return Input((*self.values[:at], value, *self.values[at + 1 :]), self.template)

    def mapped(self, change: Callable[[str], str]) -> "Input":
        """Apply `change` to the row's own text, and not to the prompt."""
        fields = self.fields.items()
        return self.with_values(t if self.is_fixed(name) else change(t) for name, t in fields)

    def edited(self, edits: Iterable[Edit]) -> "Input":
        """Apply `edits`, which must be in order and must not overlap."""
        edits, fields = tuple(edits), zip(self.template.names, self.values, strict=True)
        values = [apply_edits(text, edits, name) for name, text in fields]
        return Input(tuple(values), self.template)

    def _segments(self) -> tuple[Parts, ...]:
        names, segments, prompt, _, _, _ = self.template
        if prompt is None or not any(n == TEMPLATE_FIELD or n.endswith(ORDER) for n in names[1:]):
            return segments
        prompt = prompt._replace(columns=(*prompt.columns, *self._orders().items()))
        written = self.fields.get(TEMPLATE_FIELD, prompt.written)
        return (_parts_of(prompt, written, names), *segments[1:])

    def _filled(self, parts: Iterable[str | int]) -> str:
        return "".join([part if isinstance(part, str) else self.values[part] for part in parts])

    def _length_of(self, parts: Iterable[str | int]) -> int:
        return sum([len(part if isinstance(part, str) else self.values[part]) for part in parts])
