"""Write the reference of the commands and their options. Run this file to print it."""

import importlib
import inspect
import os
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, is_typeddict

from docstrings import attribute_docstrings, linked

import seqfool
from seqfool.cli import COMMANDS, JSON
from seqfool.core.parts import Part
from seqfool.options.declaring import Option, declared_in, flag, parts_of
from seqfool.options.shared import SECTIONS, TableOptions

GENERAL = "General"
_TYPES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    os.PathLike: "a path",
    Path: "a path",
    list: "a list",
    Sequence: "a list",
    Iterable: "rows",
    Mapping: "a dict",
    Callable: "a function",
    Part: "an object",
    seqfool.Language: "an object",
}
_LIMITS = {"gt": "above", "ge": "at least", "lt": "under", "le": "at most"}


@dataclass
class Entry:
    """An entry is one declaration of an option, with the commands that take it."""

    name: str
    option: Option
    details: str
    is_argument: bool = False
    commands: list[str] = field(default_factory=list)

    @property
    def is_shared(self) -> bool:
        return len(self.commands) > 1 and not self.is_argument

    @property
    def topic(self) -> str:
        return self.option.section or GENERAL

    @property
    def spellings(self) -> tuple[str, ...]:
        if self.is_argument or self.option.python_only:
            return (self.option.metavar.strip("[].") if self.is_argument else self.name,)
        if self.option.scalar is bool and self.option.default is not False:
            return flag(self.name), flag(f"no_{self.name}")
        return self.option.flags or (flag(self.name),)

    @property
    def anchor(self) -> str:
        spelt = self.spellings[0] if self.spellings[0].startswith("--") else flag(self.name)
        return spelt if self.is_shared else f"{self.commands[0]}{spelt}"


def _command(name: str) -> Callable[..., None]:
    module = importlib.import_module(f"seqfool.{COMMANDS[name][0]}")
    return getattr(module, f"{name}_command").run


def _declaration(annotation: Any) -> Option | None:
    """Return the `Option` that an annotation was written with, which its commands share."""
    if get_args(annotation) and isinstance(last := get_args(annotation)[-1], Option):
        return last
    return _declaration(get_args(annotation)[0]) if len(get_args(annotation)) == 1 else None


def _details() -> dict[Option | None, str]:
    found = {}
    for name, module in list(sys.modules.items()):
        if name.startswith("seqfool.") and vars(module).get("Option") is Option:
            for (owner, *member), text in attribute_docstrings(module).items():
                value = getattr(module, owner, None)
                annotation = value.__annotations__.get(member[0]) if member else value
                found.setdefault(_declaration(annotation), text)
    return found


@cache
def all_entries() -> list[Entry]:
    signatures = {name: inspect.signature(_command(name)) for name in COMMANDS}
    details, found = _details(), {}
    for command, signature in signatures.items():
        taken = []
        for each in signature.parameters.values():
            if is_typeddict(each.annotation):
                taken += [(*named, False) for named in declared_in(each.annotation).items()]
            elif own := _declaration(each.annotation):
                is_argument = each.kind is not each.KEYWORD_ONLY
                required = type(None) not in parts_of(each.annotation) and not own.default
                own = replace(own, type=each.annotation, required=required)
                taken.append((each.name, own, is_argument))
        for name, option, is_argument in [*taken, ("json", JSON, False)]:
            declared = _declaration(option.type) or option
            entry = Entry(name, option, details.get(declared, ""), is_argument)
            found.setdefault((name, declared), entry).commands.append(command)
    return list(found.values())


def targets(page: str = "", command: str = "") -> dict[str, str]:
    """Map each flag, alone and after a command's name, to its entry.

    A flag of several meanings leads to the one that `command` takes, or else to a shared one.
    """
    found, meanings = {}, Counter(each.name for each in all_entries())
    for entry in sorted(all_entries(), key=lambda e: (command in e.commands, e.is_shared)):
        is_meant = command in entry.commands or entry.is_shared or meanings[entry.name] == 1
        for spelt in (each for each in entry.spellings if each.startswith("--")):
            for lead in [""] * is_meant + entry.commands:
                found[f"{lead} {spelt}".strip()] = f"{page}#{entry.anchor}"
    return found


def _type_of(option: Option) -> str:
    """Say in words which values an option takes, with their limits."""
    kinds, limits = [], {}
    for part in parts_of(option.type):
        if get_origin(part) is Literal:
            kinds += [f"<code>{each}</code>" for each in get_args(part)]
        elif isinstance(origin := get_origin(part) or part, type) and origin in _TYPES:
            kinds.append(_TYPES[origin])
        limits |= {
            name: f"{words} {limit:,}"
            for name, words in _LIMITS.items()
            if (limit := getattr(part, name, None)) is not None
        }
    *others, last = dict.fromkeys(kinds or ["rows" if option.metavar == "FILE" else "any value"])
    listing = f"{', '.join(others)} or {last}" if others else last
    return ", ".join([listing, *limits.values()])


@cache
def _keywords(command: str) -> set[str]:
    function = getattr(seqfool, command, None)
    return set(inspect.signature(function).parameters) if function else set()


def _entry(entry: Entry) -> str:
    option, spelt = entry.option, ", ".join(entry.spellings)
    value = option.metavar if spelt.startswith("--") else None
    facts = []
    if any(entry.name in _keywords(each) for each in entry.commands):
        where = "Only in Python" if option.python_only else f"In Python <code>{entry.name}=</code>"
        facts.append(f"{where}: {_type_of(option)}.")
    elif entry.name in declared_in(TableOptions):
        facts.append("In Python, see <code>seqfool.read</code>.")
    else:
        facts.append("Only on the command line.")
    facts += ["Required."] * option.required
    facts += ["Off by default."] * (option.default is False)
    if entry.is_shared:
        others = [each for each in COMMANDS if each not in entry.commands]
        facts.append(
            f"For every command{' but ' * bool(others)}{', '.join(others)}."
            if len(others) < len(entry.commands)
            else f"For {', '.join(entry.commands)}."
        )
    owner = None if entry.is_shared else entry.commands[0]
    title = " ".join(filter(None, (owner, spelt, value)))
    small = f"<small>{' '.join(facts)}</small>"
    return f"#### `{title}` {{#{entry.anchor}}}\n\n{option.help}\n\n{entry.details}\n\n{small}\n"


def _by_topic(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    topics = defaultdict(list, {topic: [] for topic in (GENERAL, *SECTIONS)})
    for entry in entries:
        topics[entry.topic].append(entry)
    return {topic: members for topic, members in topics.items() if members}


def _command_section(name: str) -> Iterator[str]:
    taken = [each for each in all_entries() if name in each.commands]
    by_name = {each.name: each for each in taken if each.is_argument}
    arguments = [by_name[n] for n in inspect.signature(_command(name)).parameters if n in by_name]
    description, _, examples = inspect.getdoc(_command(name)).partition("\n\nExamples:\n")
    usage = ["seqfool", name, *(each.option.metavar for each in arguments), "[OPTIONS]"]
    yield f"### {name} {{#{name}}}\n\n{description}\n"
    yield f"```text\n{' '.join(usage)}\n```\n\n```sh\n{textwrap.dedent(examples)}\n```\n"
    for each in arguments:
        details = each.details if name == each.commands[0] else ""
        yield f"`{each.spellings[0]}`\n:   {each.option.help} {details}\n"
    if name in seqfool.__all__:
        yield f"In Python it is `seqfool.{name}`.\n"
    yield '??? info "Shared options"\n'
    for topic, members in _by_topic(each for each in taken if each.is_shared).items():
        if flags := [f"`{e.spellings[0]}`" for e in members if not e.option.python_only]:
            yield f"    - {topic}: {', '.join(flags)}"
    yield ""
    yield from (_entry(each) for each in taken if not (each.is_shared or each.is_argument))


def options_page(other_targets: Mapping[str, str]) -> str:
    parts = ["## Commands\n"]
    for name in COMMANDS:
        section = "\n".join(_command_section(name))
        parts.append(linked(section, {**other_targets, **targets(command=name)}))
    shared = ["## Shared options\n"]
    for topic, members in _by_topic(e for e in all_entries() if e.is_shared).items():
        shared += [f"### {topic}\n", *map(_entry, members)]
    return "\n".join([*parts, linked("\n".join(shared), {**other_targets, **targets()})])


if __name__ == "__main__":
    print(options_page({}))
