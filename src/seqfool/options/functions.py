"""Giving a public function the options that its `**options: Unpack[Group]` declares."""

import difflib
import inspect
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, get_args

from seqfool.core.errors import InputError
from seqfool.options.config import read_config
from seqfool.options.declaring import Declared, checked, declared_in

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
