"""Writing options back as a command line. A word in capitals stands for an object of the user's."""

import os
from collections.abc import Iterator, Mapping

from seqfool.options.checks import flag
from seqfool.options.declaring import chosen, declared_in
from seqfool.options.values import listed

NOT_REPEATED = ("out", "config", "progress", "defence", "scheduler")
ADDRESS = "base_url"
"""Never saved, so that no file can direct a key to a server."""


def written(value: object) -> object | None:
    """A value as a command can hold it. None for an object of the user's."""
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return value if isinstance(value, str | int | float) else None


def model_word(model: object) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "MODEL"


def defence_flags(defences: object) -> list[str]:
    names = (str(written(each) or "DEFENCE") for each in listed(defences))
    return [word for name in names for word in ("--defence", name)]


def set_in(group: type, given: Mapping[str, object]) -> list[str]:
    """`chosen`, and the switches that were turned off."""
    declared = declared_in(group)
    turned_off = [
        n for n in declared if given.get(n) is False and declared[n].option.default is None
    ]
    return [name for name in (*chosen(group, given), *turned_off) if name not in NOT_REPEATED]


def flags_of(group: type, given: Mapping[str, object]) -> Iterator[str]:
    for name in sorted(set_in(group, given), key=lambda name: name != "input"):
        value = "URL" if name == ADDRESS else given[name]
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
        elif declared_in(group)[name].option.repeatable:
            for each in listed(value) if name == "constraints" else _each_of(value):
                yield from (flag(name), str(written(each) or name.upper()))
        elif name == "choices" and not isinstance(value, str):
            yield from (flag(name), ",".join(map(str, _each_of(value))))
        else:
            yield from (
                flag(name),
                name.upper() if written(value) is None else str(written(value)),
            )


def _each_of(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]
