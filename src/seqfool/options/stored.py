"""Write options out: as the settings that a run stores, and as a command that repeats a job."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from seqfool.core.language import Language
from seqfool.core.parts import name_of
from seqfool.options.declaring import chosen, declared_in, flag, listed, picked, strings_in
from seqfool.options.shared import WORDNET, Defences, GivenLanguage, SearchOptions, Thesaurus

STORED_ONLY_IF_SET = ("min_change", "goal", "constraints", "language", "synonyms")
"""A hardening resumes only if all of its settings are equal, so a new option belongs here."""
NOT_REPEATED = ("out", "config", "progress", "defence", "scheduler")
ADDRESS = "base_url"
"""This option is never saved, so that no file can direct a key to a server."""


def stored_settings(options: SearchOptions, defence: Defences) -> dict[str, Any]:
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
        word_list=_checksum(strings_in(options["word_list"])),
        goal=None if options["goal"] is None else name_of(options["goal"]),
        constraints=_names(options["constraints"]),
        language=language_name(options["language"]),
        synonyms=stored_thesaurus(options["synonyms"]),
    )
    return {name: v for name, v in stored.items() if v or name not in STORED_ONLY_IF_SET}


def default_settings() -> dict[str, Any]:
    return stored_settings(picked(SearchOptions, {}), None)


def options_of(settings: Mapping[str, Any]) -> SearchOptions:
    """Undo `stored_settings`. The word lists are lost."""
    options = picked(SearchOptions, settings)
    options["vocabulary"] = options["word_list"] = None
    if options["synonyms"] != WORDNET:
        options["synonyms"] = None
    return options


def language_name(given: GivenLanguage) -> str | None:
    """Return the language as it was given, or None for English."""
    if isinstance(given, Language):
        given = given.given_as or f"{given.name} (given in Python)"
    return None if given in (None, "en") else str(given)


def stored_thesaurus(given: Thesaurus | None) -> str | None:
    """Return WORDNET, or the checksum of a table that has been read."""
    if isinstance(given, Mapping):
        return _checksum(tuple("\t".join([word, *given[word]]) for word in given))
    return None if given is None else os.fspath(given)


def _names(given: object) -> list[str]:
    return [name_of(each) for each in listed(given)]


def _checksum(words: tuple[str, ...]) -> str | None:
    digest = hashlib.sha256("\n".join(words).encode()).hexdigest()
    return f"sha256:{digest}" if words else None


def written(value: object) -> object | None:
    """Return a value as a command can hold it, or None for an object of the user's."""
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return value if isinstance(value, str | int | float) else None


def model_word(model: object) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "MODEL"


def defence_flags(defences: object) -> list[str]:
    names = (str(written(each) or "DEFENCE") for each in listed(defences))
    return [word for name in names for word in ("--defence", name)]


def set_in(group: type, given: Mapping[str, object]) -> list[str]:
    """Return the names of the options that a repeat needs, with switches that were turned off."""
    declared = declared_in(group)
    turned_off = [n for n in declared if given.get(n) is False and declared[n].default is None]
    return [name for name in (*chosen(group, given), *turned_off) if name not in NOT_REPEATED]


def flags_of(group: type, given: Mapping[str, object]) -> Iterator[str]:
    """Yield the words of a command line. One in capitals stands for an object of the user's."""
    for name in sorted(set_in(group, given), key=lambda name: name != "input"):
        value = "URL" if name == ADDRESS else given[name]
        values = list(value) if isinstance(value, list | tuple) else [value]
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
            continue
        if name == "choices":
            values = [",".join(map(str, values))]
        elif name == "constraints":
            values = listed(value)
        elif not declared_in(group)[name].repeatable:
            values = [value]
        for each in map(written, values):
            yield from (flag(name), name.upper() if each is None else str(each))
