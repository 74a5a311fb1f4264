"""The command and the code that put an audit's advice to use."""

import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from seqfool.options.checks import flag
from seqfool.options.commands import AuditOptions
from seqfool.options.declaring import chosen, declared_in
from seqfool.options.files import FileOptions
from seqfool.options.shared import LoadOptions
from seqfool.options.values import listed

NOT_REPEATED = ("out", "config", "progress", "defence", "scheduler")
ADDRESS = "base_url"
"""Never saved, so that no file can direct a key to a server."""


def _written(value: object) -> object | None:
    """A value as a command can hold it. None for an object of the user's."""
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return value if isinstance(value, str | int | float) else None


@dataclass(frozen=True)
class Wording:
    """What the audit was given. A word in capitals stands for what only the user can name."""

    model: Any
    inputs: object
    options: AuditOptions
    file: Mapping[str, object]

    def command(self, defence: str) -> str:
        """The same audit, behind `defence`."""
        path = self.file.get("input") or (isinstance(self.inputs, os.PathLike) and self.inputs)
        model = _written(self.model) if isinstance(self.model, str | os.PathLike) else "MODEL"
        words = ["seqfool", "audit", str(model)]
        words += _flags(FileOptions, {**self.file, "input": path or "FILE"})
        words += _flags(AuditOptions, self.options)
        for each in (defence, *listed(self.options["defence"])):
            words += ["--defence", str(_written(each) or "DEFENCE")]
        return shlex.join(words)

    def code(self, defence: str) -> str:
        """The defended model, to call for answers."""
        given: Mapping[str, object] = self.options
        model = repr(_written(self.model)) if isinstance(self.model, str | os.PathLike) else "model"
        if loading := [_keyword(name, given[name]) for name in _set_in(LoadOptions, given)]:
            model = f"seqfool.load({model}, {', '.join(loading)})"
        names = [_literal("defence", each) for each in (defence, *listed(given["defence"]))]
        arguments = [model, names[0] if len(names) == 1 else f"[{', '.join(names)}]"]
        if given["language"]:
            arguments.append(_keyword("language", given["language"]))
        return (
            f"import seqfool\n\ndefended = seqfool.defend({', '.join(arguments)})\n"
            "# defended(row) gives the answer to a text, a row, or a list of them."
        )


def _set_in(group: type, given: Mapping[str, object]) -> list[str]:
    """`chosen`, and the switches that were turned off."""
    declared = declared_in(group)
    turned_off = [
        n for n in declared if given.get(n) is False and declared[n].option.default is None
    ]
    return [name for name in (*chosen(group, given), *turned_off) if name not in NOT_REPEATED]


def _flags(group: type, given: Mapping[str, object]) -> Iterator[str]:
    for name in sorted(_set_in(group, given), key=lambda name: name != "input"):
        value = "URL" if name == ADDRESS else given[name]
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
        elif declared_in(group)[name].option.repeatable:
            for each in listed(value) if name == "constraints" else _each_of(value):
                yield from (flag(name), str(_written(each) or name.upper()))
        elif name == "choices" and not isinstance(value, str):
            yield from (flag(name), ",".join(map(str, _each_of(value))))
        else:
            yield from (
                flag(name),
                name.upper() if _written(value) is None else str(_written(value)),
            )


def _each_of(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _keyword(name: str, value: object) -> str:
    return f"{name}={_literal(name, value)}"


def _literal(name: str, value: object) -> str:
    """An object of the user's is a variable, named as its option is."""
    if name == "choices":
        return repr(value)
    return name if name == ADDRESS or _written(value) is None else repr(_written(value))
