"""Options from a TOML file, or from the `run.json` of an earlier run."""

import difflib
import json
import logging
import os
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from seqfool.core.errors import InputError
from seqfool.core.registry import REFERENCE
from seqfool.options.checks import flag
from seqfool.options.commands import AuditOptions
from seqfool.options.declaring import Declared, declared_in
from seqfool.options.shared import SearchOptions
from seqfool.options.stored import default_settings
from seqfool.options.values import listed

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
