"""Options from a TOML file, or from the `run.json` of an earlier run.

Giving a public function the options that its `**options: Unpack[Group]` declares.

Writing options back as a command line. A word in capitals stands for an object of the user's.
"""

import difflib
import inspect
import json
import logging
import os
import textwrap
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from seqfool.core.errors import InputError
from seqfool.core.parts import REFERENCE
from seqfool.options.commands import AuditOptions
from seqfool.options.declaring import Declared, checked, chosen, declared_in, flag, listed
from seqfool.options.shared import SearchOptions
from seqfool.options.stored import default_settings

log = logging.getLogger("seqfool")

LARGEST_FILE = 1 << 20


def _members(declared: Declared) -> tuple[Any, ...]:
    is_union = get_origin(declared.type) in (Union, UnionType)
    return get_args(declared.type) if is_union else (declared.type,)


def scalar_type(declared: Declared) -> type:
    """What an option is written as, in a file or on the command line."""
    first = next(member for member in _members(declared) if member is not NoneType)
    return first if first in (bool, int, float) else str


def read_config(
    path: str | os.PathLike[str], declared: dict[str, Declared], given: Collection[str]
) -> dict[str, Any]:
    """The values that the file gives to the options in `declared`, but for those `given`."""
    file = Path(path)
    if file.is_dir():
        file /= "run.json"
    is_run = file.suffix.lower() == ".json"
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise ValueError("it is too large")
        text = file.read_text("utf-8-sig")
        values = _of_a_run(json.loads(text)) if is_run else tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check --config.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read {file}: {error}. Give --config a TOML file in UTF-8, with lines such as "
            "max-edits = 3, or the run.json of a run."
        ) from error
    names = {
        spelling.partition("/")[0].removeprefix("--"): name
        for name, each in declared.items()
        for spelling in (flag(name), *each.option.flags)
        if not each.option.python_only and name != "config"
    }
    found, unused = {}, []
    for key, value in values.items():
        name = names.get(key.replace("_", "-"))
        if is_run and name and not _means_the_same(name, declared):
            name = None
        if name in given:
            continue
        if name:
            if is_run:
                _require_whole(name, value, declared[name], file)
            found[name] = _checked(value, declared[name], f"{key} in {file}")
        elif is_run:
            if value is not False and value != default_settings().get(key):
                unused.append(key)
        else:
            close = difflib.get_close_matches(key.replace("_", "-"), names, n=1)
            remedy = f"Did you mean {close[0]}?" if close else "Remove it."
            raise InputError(f"{file} sets {key!r}, which is no option of this command. {remedy}")
    if unused:
        log.info("This command does not use these settings of %s: %s.", file, ", ".join(unused))
    return found


def _means_the_same(name: str, declared: dict[str, Declared]) -> bool:
    """The `method` of a certificate, for one, is not that of a search."""
    stored = declared_in(SearchOptions) | declared_in(AuditOptions)
    return name in stored and stored[name].option == declared[name].option


def _of_a_run(description: Any) -> dict[str, Any]:
    if not isinstance(description, dict) or not isinstance(description.get("settings"), dict):
        raise ValueError("it holds no settings")
    settings = description["settings"] | description.get("loading", {})
    if settings.get("method") == "audit":
        del settings["method"]
    return {name: value for name, value in settings.items() if value not in (None, [])}


def _require_whole(name: str, value: Any, declared: Declared, file: Path) -> None:
    """A run keeps only the checksum of a word list, and a run never makes seqfool import code."""
    is_checksum = isinstance(value, str) and value.startswith("sha256:")
    is_code = declared.option.may_name_code and any(
        REFERENCE.match(each) and not each.startswith(("deletion:", "context:"))
        for each in listed(value)
    )
    if is_checksum or is_code:
        what = "a word list" if is_checksum else f"code, {value}"
        raise InputError(f"The run in {file} used {what}. Give it again with {flag(name)}.")


def _checked(value: Any, declared: Declared, where: str) -> Any:
    kind = scalar_type(declared)
    is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
    if is_list and any(get_origin(member) is Sequence for member in _members(declared)):
        return value
    if isinstance(value, dict) and any(get_origin(each) is Mapping for each in _members(declared)):
        return value
    if type(value) is kind:
        return value
    if type(value) is int and kind is not bool:
        return kind(value)
    wanted = {
        bool: "true or false",
        int: "a whole number",
        float: "a number",
        str: "text in quotes",
    }
    raise InputError(f"{where} must be {wanted[kind]}, not {value!r}.")


Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

OPTIONS_GO_BEFORE = "\n\nReturns:"


def with_options(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Refuse unknown options, fill in `config` and the defaults, and show them all in `help()`."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (group,) = get_args(rest.annotation)
    declared = declared_in(group)
    own_names = [parameter.name for parameter in own]
    call: Callable[..., Returned] = function

    @wraps(function)
    def with_checks(*arguments: Any, **given: Any) -> Returned:
        named = {name: given.pop(name) for name in own_names if name in given}
        for name in given:
            _require_known(name, declared)
        values = {name: value for name, value in given.items() if value is not None}
        if config := values.pop("config", None):
            values = read_config(config, declared, values) | values
        for name, each in declared.items():
            if each.required and name not in values:
                raise TypeError(f"{function.__name__}() needs the keyword argument {name!r}.")
        return call(*arguments, **named, **checked(group, values))

    keywords = [_parameter(name, each) for name, each in declared.items()]
    with_checks.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
    before, heading, after = (inspect.getdoc(function) or "").partition(OPTIONS_GO_BEFORE)
    with_checks.__doc__ = f"{before}\n\n{_documented(declared)}{heading}{after}"
    return with_checks


def _require_known(name: str, declared: dict[str, Declared]) -> None:
    if name not in declared:
        close = difflib.get_close_matches(name, declared, n=1)
        remedy = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(declared)}."
        raise InputError(f"Unknown option {name!r}. {remedy}")


def _parameter(name: str, declared: Declared) -> inspect.Parameter:
    default = inspect.Parameter.empty if declared.required else declared.option.default
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)


def _documented(declared: dict[str, Declared]) -> str:
    panels: dict[str | None, list[str]] = {None: []}
    for name, each in declared.items():
        entry = textwrap.fill(
            f"{name}: {each.option.help}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
        panels.setdefault(each.option.panel, []).append(entry)
    return "\n\n".join(
        "\n".join([f"Options ({panel.lower()}):" if panel else "Options:", *entries])
        for panel, entries in panels.items()
    )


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
