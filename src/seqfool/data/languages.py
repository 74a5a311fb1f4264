"""Resolve the `language` option: a built-in code, a plug-in, or a TOML file of the user's own."""

import os
import re
import tomllib
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.parts import REFERENCE, Registry
from seqfool.data.cells import is_strings
from seqfool.data.files import read_text
from seqfool.edits.languages import BUILT_IN, ENGLISH, require_packages
from seqfool.options.shared import GivenLanguage

_EXAMPLE = 'name = "Dutch" and words = "words.txt"'
_TEXT_KEYS = ("name", "code", "letters")
_LIST_KEYS = ("words", "stop_words", "negations")
_KEYS = (*_TEXT_KEYS, *_LIST_KEYS, "keyboard")
_SEPARATORS = re.compile(r'[\s,;|"]+')
_CONTROL = re.compile(r"[\x00-\x1f]")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE][-+]?\d{1,2})?")
# 1.200 may be a thousand times 1.2.
_COUNT = re.compile(rf"(?![1-9]\d{{0,2}}\.\d{{3}}$){_NUMBER.pattern}")


def _read_language(path: Path) -> Language:
    try:
        given = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Give --language a TOML file, with lines such as "
            f"{_EXAMPLE}."
        ) from error
    for key, value in given.items():
        _check(key, value, path)
    if "words" not in given:
        raise InputError(f"{path} names no words. It needs lines such as {_EXAMPLE}.")
    for key in _LIST_KEYS:
        if isinstance(name := given.get(key), str):
            if not (path.parent / name).is_file():
                raise InputError(
                    f"{key} in {path} names {name!r}, which is no file beside it. Give a file, "
                    'or a list such as ["one", "two"].'
                )
            given[key] = _counted_words(path.parent / name)
    return Language.from_words(given.pop("name", None) or path.stem, **given)


def _check(key: str, value: Any, path: Path) -> None:
    if key not in _KEYS:
        raise InputError(f"{path} sets {key!r}. A language has only: {', '.join(_KEYS)}.")
    if not isinstance(value, str) and (key in _TEXT_KEYS or not is_strings(value)):
        wanted = "text in quotes" if key in _TEXT_KEYS else "text in quotes, or a list of such"
        raise InputError(f"{key} in {path} must be {wanted}, not {value!r}.")


def _counted_words(path: Path) -> dict[str, float]:
    """Read lines that each hold a word, and perhaps its count before or after it."""
    lines = [
        (number, cells)
        for number, line in enumerate(read_text(path).splitlines(), 1)
        if not line.lstrip().startswith("#") and (cells := _SEPARATORS.sub(" ", line).split())
    ]
    has_counts = [len(cells) > 1 and any(map(_NUMBER.fullmatch, cells)) for _, cells in lines]
    if any(has_counts) and not has_counts[0] and len(lines[0][1]) > 1:
        del lines[0]  # A header.
    counts: dict[str, float] = {}
    for number, cells in lines:
        if "/" in cells[0] and path.suffix == ".dic":
            raise InputError(
                f"{path} is a Hunspell dictionary, which holds only stems. List every form of "
                "its words first, as `unmunch` does."
            )
        word, *count = sorted(cells, key=lambda cell: _NUMBER.fullmatch(cell) is not None)
        if _CONTROL.search(word) or (count and not _COUNT.fullmatch(" ".join(count))):
            raise InputError(
                f"Cannot read line {number} of {path}: {' '.join(cells)[:60]!r}. Give one word a "
                "line, and perhaps its count without separators, as in: huis 1200"
            )
        if not _NUMBER.fullmatch(word):
            counts[word] = counts.get(word, 0) + (float(count[0]) if count else 1)
    return counts


_LANGUAGES = Registry("language", "languages", BUILT_IN)


def language_from(given: GivenLanguage) -> Language:
    """Resolve a code, a TOML file, an entry point or `package.module:name`. None is English."""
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
        return replace(_read_language(Path(name)), given_as=os.path.abspath(name))
    installed = sorted(entry_points(group=f"seqfool.{_LANGUAGES.group}").names)
    if not REFERENCE.fullmatch(name) and name not in installed:
        raise InputError(
            f"Unknown language {name!r}. Give --language one of "
            f"{', '.join([*BUILT_IN, *installed])}, a TOML file, or package.module:name."
        )
    return replace(_LANGUAGES.part(name, Language), given_as=name)


def settled(given: GivenLanguage) -> GivenLanguage:
    """Return a form that is quick to look up again, and that needs none of the user's files."""
    language = language_from(given)
    return language.code if language is BUILT_IN.get(language.code) else language


def fingerprint_unless_english(language: Language) -> str | None:
    """Return the fingerprint that runs and calibrations store, which is None for English."""
    return None if language is ENGLISH else language.fingerprint


def stored_language(name: str | None, fingerprint: str | None, source: str) -> Language:
    """Return the language of a run or a calibration, which never makes seqfool import code."""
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
