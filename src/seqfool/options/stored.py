"""A search's options in the form that `run.json` and a hardening's checkpoint store."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from seqfool.core.language import Language
from seqfool.core.parts import name_of
from seqfool.options.declaring import listed, picked, strings_in
from seqfool.options.shared import WORDNET, Defences, GivenLanguage, SearchOptions, Thesaurus


def stored_settings(options: SearchOptions, defence: Defences) -> dict[str, Any]:
    """JSON values, with each part replaced by its name and each word list by its checksum."""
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
    )
    # A hardening's checkpoint is compared with this whole dict, so an option that the first
    # release lacked is stored only if it is set.
    newer = dict(  # noqa: C408
        min_change=options["min_change"],
        goal=None if options["goal"] is None else name_of(options["goal"]),
        constraints=_names(options["constraints"]),
        language=language_name(options["language"]),
        synonyms=stored_thesaurus(options["synonyms"]),
    )
    return {name: value for name, value in (stored | newer).items() if value or name not in newer}


def default_settings() -> dict[str, Any]:
    return stored_settings(picked(SearchOptions, {}), None)


def options_of(settings: Mapping[str, Any]) -> SearchOptions:
    """Back from `stored_settings`, without the word lists."""
    options = picked(SearchOptions, settings)
    options["vocabulary"] = options["word_list"] = None
    if options["synonyms"] != WORDNET:
        options["synonyms"] = None
    return options


def language_name(given: GivenLanguage) -> str | None:
    """How it was given. None for English."""
    if isinstance(given, Language):
        given = given.given_as or f"{given.name} (given in Python)"
    return None if given in (None, "en") else str(given)


def stored_thesaurus(given: Thesaurus | None) -> str | None:
    """WORDNET, or the checksum of a table that has been read."""
    if isinstance(given, Mapping):
        return _checksum(tuple("\t".join([word, *given[word]]) for word in given))
    return None if given is None else os.fspath(given)


def _names(given: object) -> list[str]:
    return [name_of(each) for each in listed(given)]


def _checksum(words: tuple[str, ...]) -> str | None:
    digest = hashlib.sha256("\n".join(words).encode()).hexdigest()
    return f"sha256:{digest}" if words else None
