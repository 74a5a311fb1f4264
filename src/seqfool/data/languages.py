"""From the `language` option to a language."""

import os
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.registry import REFERENCE, Registry
from seqfool.data.language_files import read_language
from seqfool.edits.languages.built_in import BUILT_IN
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.languages.packaged import require_packages
from seqfool.options.shared import GivenLanguage

LANGUAGES = Registry("language", "languages", BUILT_IN)


def language_from(given: GivenLanguage) -> Language:
    """English for None. Else a code, a TOML file, an entry point or `package.module:name`."""
    if given is None or isinstance(given, Language):
        return given or ENGLISH
    name = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
    if language := BUILT_IN.get(name.lower()):
        if language is not ENGLISH:
            require_packages(language)
        return language
    if name.lower().endswith(".toml") or os.path.isfile(name):
        if not os.path.isfile(name):
            raise InputError(f"There is no language file {name}. Give --language its path.")
        return replace(read_language(Path(name)), given_as=os.path.abspath(name))
    installed = sorted(entry_points(group=f"seqfool.{LANGUAGES.group}").names)
    if not REFERENCE.fullmatch(name) and name not in installed:
        raise InputError(
            f"Unknown language {name!r}. Give --language one of "
            f"{', '.join([*BUILT_IN, *installed])}, a TOML file, or package.module:name."
        )
    return replace(LANGUAGES.part(name, Language), given_as=name)


def settled(given: GivenLanguage) -> GivenLanguage:
    """A form that is quick to look up again, and that needs none of the user's files."""
    language = language_from(given)
    return language.code if language is BUILT_IN.get(language.code) else language


def fingerprint_unless_english(language: Language) -> str | None:
    """Nothing stored for English has one, since the first release knew no other language."""
    return None if language is ENGLISH else language.fingerprint


def stored_language(name: str | None, fingerprint: str | None, source: str) -> Language:
    """The language of a run or a calibration, which never makes seqfool import code."""
    remedy = "Give it again with --language."
    if name and REFERENCE.fullmatch(name):
        raise InputError(f"The language of {source} is code, {name}. {remedy}")
    if name is None or name in BUILT_IN:
        return language_from(name)
    try:
        language = language_from(name)
    except InputError as error:
        raise InputError(f"Cannot find the language of {source}, {name}. {remedy}") from error
    if fingerprint not in (None, language.fingerprint):
        raise InputError(f"The language of {source}, {name}, has changed since. {remedy}")
    return language
