"""Gather options from keywords, a `--config` file and the defaults, and store them for a run."""

import difflib
import hashlib
import inspect
import json
import logging
import os
import textwrap
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

from seqfool.core.cost import accounting
from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.parts import REFERENCE, name_of
from seqfool.options import editing, shared
from seqfool.options.declaring import (
    Option,
    checked,
    declared_in,
    flag,
    listed,
    parts_of,
    picked,
    strings_in,
    validate,
)
from seqfool.options.editing import WORDNETS
from seqfool.options.judging import NLI
from seqfool.options.requests import ServerOptions
from seqfool.options.shared import ModelOptions, SearchOptions

log = logging.getLogger("seqfool")

LARGEST_FILE = 1 << 20
STORED_ONLY_IF_SET = (
    "min_change",
    "goal",
    "constraints",
    "language",
    "synonyms",
    "samples",
    "reply_judge",
    "reply_judge_url",
    "strict_judge",
    "chrf_only",
    "distractors",
    "paraphraser",
    "paraphraser_url",
    "paraphrases",
    "keep_digits",
)
"""A hardening resumes only if all of its settings are equal, so a new option belongs here."""

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


def with_options(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Give a public function every option that its `**options: Unpack[Group]` declares.

    Unknown and invalid options are refused, `config` is read, and `help()` shows them all.
    """
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (group,) = get_args(rest.annotation)
    declared = declared_in(group)
    call: Callable[..., Returned] = function

    @wraps(function)
    def with_checks(*arguments: Any, **given: Any) -> Returned:
        named = {each.name: given.pop(each.name) for each in own if each.name in given}
        for name in given.keys() - declared.keys():
            remedy = _through_read(name) or suggestion(name, declared)
            remedy = remedy or f"Choose from: {', '.join(declared)}."
            raise InputError(f"Unknown option {name!r}. {remedy}")
        values = with_config(declared, given)
        for name, each in declared.items():
            if each.required and name not in values:
                raise TypeError(f"{function.__name__}() needs the keyword argument {name!r}.")
        with accounting():
            return call(*arguments, **named, **checked(group, values))

    keywords = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if each.required else each.default,
        )
        for name, each in declared.items()
    ]
    with_checks.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
    before, heading, after = (inspect.getdoc(function) or "").partition("\n\nReturns:")
    with_checks.__doc__ = f"{before}\n\n{_documented(declared)}{heading}{after}"
    return with_checks


def _through_read(name: str) -> str | None:
    """Say how Python gives an option for reading a file, since messages name its flag."""
    if name not in {"columns", "header", *declared_in(shared.TableOptions)}:
        return None
    keyword = "header=False" if name == "no_header" else f"{name}=..."
    if name.endswith("_column"):
        keyword = f"columns={{{name.removesuffix('_column')!r}: ...}}"
    return f"In Python, give the rows as seqfool.read(path, {keyword})."


def _documented(declared: dict[str, Option]) -> str:
    sections: dict[str | None, list[str]] = {None: []}
    for name, each in declared.items():
        entry = textwrap.fill(
            f"{name}: {each.help}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
        sections.setdefault(each.section, []).append(entry)
    return "\n\n".join(
        "\n".join([f"Options ({section.lower()}):" if section else "Options:", *entries])
        for section, entries in sections.items()
    )


def suggestion(name: str, known: Collection[str]) -> str | None:
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]}?" if close else None


def with_config(
    declared: dict[str, Option], given: Mapping[str, Any], ignored: Collection[str] = ()
) -> dict[str, Any]:
    """Return the values that were given, and those of their `config` but for the `ignored`."""
    values = {name: value for name, value in given.items() if value is not None}
    config = values.pop("config", None)
    return read_config(config, declared, [*values, *ignored]) | values if config else values


def read_config(
    path: str | os.PathLike[str], declared: dict[str, Option], given: Collection[str]
) -> dict[str, Any]:
    """Return the values that a TOML file or a run sets for `declared`, except those `given`."""
    file = Path(path, "run.json") if os.path.isdir(path) else Path(path)
    is_run = file.suffix.lower() == ".json"
    names = {
        spelling.removeprefix("--"): name
        for name, each in declared.items()
        for spelling in (flag(name), *each.flags)
        if not each.python_only and name != "config"
        if not is_run or _is_stored(name, each)
    }
    found, unused = {}, []
    for key, value in _parsed(file, is_run).items():
        name = names.get(key.replace("_", "-"))
        if name is None and not is_run:
            remedy = suggestion(key.replace("_", "-"), names) or "Remove it."
            raise InputError(f"{file} sets {key!r}, which is no option of this command. {remedy}")
        if name is None:
            if value is not False and value != default_settings().get(key):
                unused.append(key)
        elif name not in given:
            if is_run:
                _require_repeatable(name, value, declared[name], file)
            found[name] = _typed(value, declared[name], f"{key} in {file}")
    if unused:
        log.info("This command does not use these settings of %s: %s.", file, ", ".join(unused))
    return found


def _parsed(file: Path, is_run: bool) -> dict[str, Any]:
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise ValueError("it is too large")
        text = file.read_text("utf-8-sig")
        return _settings_of(json.loads(text)) if is_run else tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check --config.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read {file}: {error}. Give --config a TOML file in UTF-8, with lines such as "
            "max-edits = 3, or the run.json of a run."
        ) from error


def _settings_of(description: Any) -> dict[str, Any]:
    if not isinstance(description, dict) or not isinstance(description.get("settings"), dict):
        raise ValueError("it holds no settings")
    settings = description["settings"] | description.get("loading", {})
    if settings.get("method") == "audit":
        del settings["method"]
    return {name: value for name, value in settings.items() if value not in (None, [])}


def _is_stored(name: str, option: Option) -> bool:
    """Say whether a run's setting of this name means this option. Certify's `method` does not."""
    stored = declared_in(SearchOptions) | declared_in(ModelOptions)
    del stored["reply_judge_url"], stored["paraphraser_url"]
    is_shared = name in stored.keys() - declared_in(ServerOptions).keys()
    return option.stored or (is_shared and stored[name].type == option.type)


def _require_repeatable(name: str, value: Any, option: Option, file: Path) -> None:
    """Refuse a word list, of which a run has only a checksum, and code, which it must not run."""
    is_checksum = isinstance(value, str) and value.startswith("sha256:")
    is_code = option.may_name_code and any(
        REFERENCE.match(each) and not each.startswith(("deletion:", "context:"))
        for each in listed(value)
    )
    if is_checksum or is_code:
        what = "a word list" if is_checksum else f"code, {value}"
        raise InputError(f"The run in {file} used {what}. Give it again with {flag(name)}.")


def _typed(value: Any, option: Option, where: str) -> Any:
    """Return a file's value in the type that the command line would give."""
    containers = {get_origin(part) for part in parts_of(option.type)}
    if isinstance(value, dict) and Mapping in containers:
        return value
    if type(value) is int and option.scalar is not bool:
        return option.scalar(value)
    is_list = isinstance(value, list) and Sequence in containers
    validate(where, value, list[str] if is_list else option.scalar)
    return value


def stored_settings(options: SearchOptions, defence: shared.Defences) -> dict[str, Any]:
    """Return JSON values, with a name for each part and a checksum for each word list."""
    stored: dict[str, Any] = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in picked(SearchOptions, options).items()
    }
    stored.update(
        method=name_of(options["method"]),
        defence=_names(defence),
        edits=_names(options["edits"]) or None,
        alphabet=options["alphabet"] or "letters",
        target=None if options["target"] is None else str(options["target"]),
        protect=list(strings_in(options["protect"])),
        protect_pattern=list(strings_in(options["protect_pattern"])),
        vocabulary=_checksum(strings_in(options["vocabulary"])),
        distractors=_checksum(strings_in(options["distractors"])),
        word_list=_checksum(strings_in(options["word_list"])),
        goal=None if options["goal"] is None else name_of(options["goal"]),
        constraints=_names(options["constraints"]),
        language=language_name(options["language"]),
        synonyms=stored_thesaurus(options["synonyms"]),
        reply_judge=None if stored["reply_judge"] == NLI else stored["reply_judge"],
        reply_judge_url=None,  # No file may direct a key or a reply to an address.
        paraphraser_url=None,
        paraphrases=stored_thesaurus(options["paraphrases"]),
    )
    return {name: v for name, v in stored.items() if v or name not in STORED_ONLY_IF_SET}


def default_settings() -> dict[str, Any]:
    return stored_settings(picked(SearchOptions, {}), None)


def options_of(settings: Mapping[str, Any]) -> SearchOptions:
    """Undo `stored_settings`. The word lists are lost."""
    options = picked(SearchOptions, settings)
    options["vocabulary"] = options["word_list"] = options["reply_judge_url"] = None
    options["distractors"] = options["paraphrases"] = options["paraphraser_url"] = None
    if options["synonyms"] not in WORDNETS:
        options["synonyms"] = None
    return options


def language_name(given: shared.GivenLanguage) -> str | None:
    """Return the language as it was given, or None for English."""
    if isinstance(given, Language):
        given = given.given_as or f"{given.name} (given in Python)"
    return None if given in (None, "en") else str(given)


def stored_thesaurus(given: editing.Thesaurus | None) -> str | None:
    """Return the name of WordNet's set, or the checksum of a table that has been read."""
    if isinstance(given, Mapping):
        return _checksum(tuple("\t".join([word, *given[word]]) for word in given))
    return None if given is None else os.fspath(given)


def _names(given: object) -> list[str]:
    return [name_of(each) for each in listed(given)]


def _checksum(words: tuple[str, ...]) -> str | None:
    digest = hashlib.sha256("\n".join(words).encode()).hexdigest()
    return f"sha256:{digest}" if words else None
