"""A request is the JSON body that an application sends, with a row's columns filled in.

A string that is just one placeholder takes the column's own value. In a list, a list's items are
put in its place. Nothing that comes from a row is searched for placeholders.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from seqfool.core.conversation import (
    MESSAGES,
    ORDER,
    SYSTEM,
    TOOLS,
    Part,
    is_message,
    is_system,
    last_user_turn,
    message_parts,
    parts_of_row,
    path_of_the_text,
    put_at,
    reordered,
    tool_parts,
    value_at,
    with_texts,
)
from seqfool.core.errors import InputError, JobError
from seqfool.core.example import Example

MAIN_FIELD, PAIR_FIELD = "text", "pair"
PLACEHOLDER = r"\{([^\W\d][\w .-]*)\}"
OF_THE_REQUEST = "request."
"""The name of a part starts with this if the request holds it, and not the row."""
ROW_SETTINGS = (TOOLS, "tool_choice", "parallel_tool_calls", "response_format")
"""A row may have these fields of a request. Where it has none, the field is left out."""
_SCHEMAS = (TOOLS, "functions", "response_format", "grammar")
"""In these fields, any braces around a name that is no column are plain text."""
_LATER_TURNS = "turns after the text"
_ESCAPED_OR_PLAIN = re.compile(rf"\{{({PLACEHOLDER})\}}|{PLACEHOLDER}")
_WHOLE = re.compile(PLACEHOLDER)


def samples(body: Any) -> bool | None:
    """Say whether a request asks for sampling, or return None if it leaves that to the model."""
    if not isinstance(body, dict):
        return None
    temperature, is_asked = body.get("temperature"), body.get("do_sample")
    if temperature == 0 or is_asked is False or body.get("top_k") == 1:
        return False
    return True if is_asked or isinstance(temperature, int | float) else None


def placeholder_spans(written: str) -> list[tuple[int, int]]:
    return [found.span() for found in _ESCAPED_OR_PLAIN.finditer(written)]


def _is_jinja(name: str, value: Any) -> bool:
    """Tell whether a field is a chat template, whose braces are all its own."""
    return name == "chat_template" and _whole_name(value) is None


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings_in([each for name, each in value.items() if not _is_jinja(name, each)])
    elif isinstance(value, list):
        for each in value:
            yield from _strings_in(each)


def names_in(written: Any) -> list[str]:
    found = (each[3] for text in _strings_in(written) for each in _ESCAPED_OR_PLAIN.finditer(text))
    return list(dict.fromkeys(filter(None, found)))


def _whole_name(written: Any) -> str | None:
    found = _WHOLE.fullmatch(written) if isinstance(written, str) else None
    return found[1] if found else None


def _as_text(value: Any) -> str:
    """Write a value within a longer string. Each item of a list gets a line."""
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _filled(
    written: Any, values: Mapping[str, Any], in_text: Mapping[str, str], is_a_schema: bool = False
) -> Any:
    """Fill in `values`. Within a longer string, those of `in_text` come first."""

    def text_for(found: re.Match[str]) -> str:
        if found[3] in in_text:
            return in_text[found[3]]
        if found[3] in values:
            return _as_text(values[found[3]])
        is_an_escape = found[1] and (found[2] in values or not is_a_schema)
        return found[1] if is_an_escape else found[0]

    def field(name: str, value: Any) -> Any:
        is_within = is_a_schema or name in _SCHEMAS
        return value if _is_jinja(name, value) else _filled(value, values, in_text, is_within)

    def is_left_out(each: Any) -> bool:
        return (name := _whole_name(each)) in ROW_SETTINGS and values.get(name or "") in (None, [])

    if isinstance(written, dict):
        return {n: field(n, v) for n, v in written.items() if not is_left_out(v)}
    if isinstance(written, list):
        items: list[Any] = []
        for each in (each for each in written if not is_left_out(each)):
            value = _filled(each, values, in_text, is_a_schema)
            items += value if isinstance(each, str) and isinstance(value, list) else [value]
        return items
    if (name := _whole_name(written)) is not None and name in values:
        return values[name]
    return _ESCAPED_OR_PLAIN.sub(text_for, written) if isinstance(written, str) else written


class Request(NamedTuple):
    """Hold the request for one row. JSON is kept as text, so that an input can be hashed."""

    written: str
    columns: str
    aliases: tuple[tuple[str, str], ...] = ()
    """An alias maps a column's own name to `text` or `pair`, if the column is read as that."""
    supplied: tuple[tuple[str, str], ...] = ()
    """The model gives these texts, such as its list of choices."""
    only_messages: bool = False
    """The model gets no other field, so an edit there could never reach it."""

    @property
    def parts(self) -> Mapping[str, Part]:
        """Return the strings that edits can reach, apart from the row's text and its pair."""
        return _parts_of(self)

    def originals(self) -> dict[str, str]:
        written, columns = json.loads(self.written), json.loads(self.columns)
        return {
            name: value_at(columns if _is_of_the_row(name) else written, part.path)
            for name, part in self.parts.items()
        }

    def lists(self) -> dict[str, list[Any]]:
        """Return each list that is sent, by its column, or else by its field of the request."""
        written, columns = json.loads(self.written), json.loads(self.columns)
        # A function that takes a row also gets the columns that no request names.
        unnamed = columns.keys() - {*names_in(written), MESSAGES}
        written = self.reaching(written)
        sent = {*names_in(written), *unnamed}
        found = {name: cell for name, cell in columns.items() if name in sent}
        if isinstance(written, dict):
            found |= {OF_THE_REQUEST + key: written.get(key) for key in (MESSAGES, TOOLS)}
        return {name: items for name, items in found.items() if isinstance(items, list)}

    def reaching(self, written: Any) -> Any:
        """Return the fields of the request that the model gets."""
        is_cut = self.only_messages and isinstance(written, dict)
        return {MESSAGES: written.get(MESSAGES, "{messages}")} if is_cut else written

    def row(self, fields: Mapping[str, str]) -> dict[str, Any]:
        """Return the columns that are read, with `fields` in their places."""
        own = {n: text for n, text in fields.items() if n in self.parts or n.endswith(ORDER)}
        edited = {name: text for name, text in own.items() if _is_of_the_row(name)}
        columns = with_texts(json.loads(self.columns), fields[MAIN_FIELD], edited)
        texts = {name: fields[name] for name in (MAIN_FIELD, PAIR_FIELD) if name in fields}
        return columns | {name: fields[field] for name, field in self.aliases} | texts

    def body(self, fields: Mapping[str, str]) -> Any:
        written, values, names = json.loads(self.written), self.row(fields), _names(self.written)
        for name, text in fields.items():
            if name in self.parts and not _is_of_the_row(name):
                put_at(written, self.parts[name].path, text)
        for key in (MESSAGES, TOOLS):
            if order := fields.get(OF_THE_REQUEST + key + ORDER):
                written[key] = reordered(written[key], order)
        messages: Any = values.get(MESSAGES)
        if not path_of_the_text(messages):
            messages = values[MESSAGES] = [{"role": "user", "content": fields[MAIN_FIELD]}]
        texts = {MAIN_FIELD, *(name for name, field in self.aliases if field == MAIN_FIELD)}
        own = _own_messages(written)
        if places := [n for n, each in enumerate(own) if texts.intersection(names_in(each))]:
            # The request adds that turn itself. Tool calls and their results may follow it.
            last = last_user_turn(messages) or 0
            values[MESSAGES], values[_LATER_TURNS] = messages[:last], messages[last + 1 :]
            messages = values[MESSAGES]
            if MESSAGES in names:
                own.insert(places[-1] + 1, f"{{{_LATER_TURNS}}}")
        if SYSTEM in names and messages and is_system(messages[0]):
            values[SYSTEM] = messages.pop(0).get("content")
        supplied = dict(self.supplied)
        return _filled(written, supplied | values, supplied)


def _is_of_the_row(field: str) -> bool:
    return not field.startswith(OF_THE_REQUEST)


def _own_messages(written: Any) -> list[Any]:
    messages = written.get(MESSAGES) if isinstance(written, dict) else None
    return messages if isinstance(messages, list) else []


@lru_cache(maxsize=16)
def _names(written: str) -> list[str]:
    return names_in(json.loads(written))


@lru_cache(maxsize=256)
def _parts_of(request: Request) -> dict[str, Part]:
    written, columns = request.reaching(json.loads(request.written)), json.loads(request.columns)
    taken = {MAIN_FIELD, PAIR_FIELD, *dict(request.aliases), *dict(request.supplied)}
    if request.only_messages:
        taken |= columns.keys() - {MESSAGES, *names_in(written)}
    parts = {
        name: part for name, part in parts_of_row(columns).items() if part.path[0] not in taken
    }
    if MESSAGES in columns and MESSAGES not in _names(request.written):
        parts = {n: part for n, part in parts.items() if part.path[0] != MESSAGES or n == SYSTEM}
    plain = {name for part in parts.values() for name in (part.name, *part.other_names)}
    plain |= {"turns"} if MESSAGES in columns else set()
    own = list(message_parts(_own_messages(written), (MESSAGES,), None))
    if isinstance(written, dict):
        own += tool_parts(written.get(TOOLS), (TOOLS,))
        own += [Part(SYSTEM, (SYSTEM,))] if isinstance(written.get(SYSTEM), str) else []
    for part in own:
        if _whole_name(value_at(written, part.path)) is None:
            names = (part.name, *part.other_names)
            free = () if "turns" in plain.intersection(names) else set(names) - plain
            others = (*(OF_THE_REQUEST + name for name in part.other_names), *sorted(free))
            name = OF_THE_REQUEST + part.name
            parts[name] = Part(name, part.path, others)
    return parts


def is_a_conversation(example: Example) -> bool:
    """Tell whether a row has messages or tools, in OpenAI's form."""
    tools = example.columns.get(TOOLS)
    has_tools = isinstance(tools, list) and bool(tools) and isinstance(tools[0], dict)
    return has_tools or path_of_the_text(example.columns.get(MESSAGES)) is not None


@dataclass(frozen=True, eq=False)
class RequestTemplate:
    """Make the request for each row: the user's own, or else the row's conversation, if any."""

    given: Any = None
    """The user's JSON is kept as it was written."""
    system: str | None = None
    """Without a request of the user's, this message goes before a row's conversation."""
    reads_every_column: bool = False
    """A function that takes a row gets all of it but its right answer."""
    only_messages: bool = False
    """A function that takes messages gets no other field."""

    @cached_property
    def written(self) -> Any:
        if self.given is not None:
            return self.given
        system = _WHOLE.sub(r"{\g<0>}", self.system or "")
        first = [{"role": SYSTEM, "content": system}] if system else []
        return {MESSAGES: [*first, "{messages}"]} | {n: f"{{{n}}}" for n in ROW_SETTINGS}

    @cached_property
    def names(self) -> list[str]:
        return names_in(self.written)

    @cached_property
    def needed(self) -> list[str]:
        """Return the names that every row must have a value for."""
        written = self.written
        if isinstance(written, dict):
            written = {name: value for name, value in written.items() if name not in _SCHEMAS}
        return [n for n in names_in(written) if n not in (MAIN_FIELD, MESSAGES, *ROW_SETTINGS)]

    @cached_property
    def _as_json(self) -> str:
        return json.dumps(self.written)

    def _applies_to(self, example: Example) -> bool:
        is_for_every_row = self.given is not None or self.system or self.reads_every_column
        return bool(is_for_every_row) or is_a_conversation(example)

    def columns_of(self, example: Example) -> dict[str, Any]:
        names = [*self.names, *[MESSAGES] * (SYSTEM in self.names)]
        if self.given is None and not is_a_conversation(example):
            names = []
        if self.reads_every_column:
            names = [*names, *example.columns.keys() - _withheld(example)]
        wanted = set(names) - {MAIN_FIELD, PAIR_FIELD}
        return {name: cell for name, cell in example.columns.items() if name in wanted}

    def filled(self, example: Example, supplied: Mapping[str, str]) -> Request | None:
        """Return the row's request, or None if the row is a plain text, to be sent as that."""
        if not self._applies_to(example):
            return None
        columns = self.columns_of(example)
        fields = {example.pair: PAIR_FIELD, example.text: MAIN_FIELD}
        aliases = {n: fields[v] for n, v in columns.items() if isinstance(v, str) and v in fields}
        used = {aliases.get(name, name) for name in self.names}
        if not used & {MAIN_FIELD, MESSAGES}:
            raise JobError(
                "The request has no {text}, so no edit would reach the model. Put it in one of its "
                'strings, or give it "messages": "{messages}".'
            )
        known = {*columns, *supplied, *[PAIR_FIELD] * (example.pair is not None)}
        if any(map(is_system, filter(is_message, _listed(columns.get(MESSAGES))[:1]))):
            known.add(SYSTEM)
        for name in (name for name in self.needed if name not in known):
            has = ", ".join(map(repr, example.columns)) or "only its text"
            raise InputError(
                f"The request uses {{{name}}}, and this row has no such value. It has {has}. For "
                f"plain braces, write {{{{{name}}}}}."
            )
        if example.pair is not None and PAIR_FIELD not in used and self.given is not None:
            raise InputError("This row has a pair. Put {pair} in --request-file, or leave it out.")
        given = tuple((name, text) for name, text in supplied.items() if name in self.names)
        named = tuple(aliases.items())
        return Request(self._as_json, json.dumps(columns), named, given, self.only_messages)


def _withheld(example: Example) -> set[str]:
    """Return the columns with the right answer, and those from which a text was put together."""
    found = set()
    for role, source in example.sources.items():
        if source not in example.columns:
            found |= set(re.findall(r"\w+", source.lower()))
        elif role not in (MAIN_FIELD, PAIR_FIELD):
            found.add(source.lower())
    return {name for name in example.columns if name.lower() in found}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
