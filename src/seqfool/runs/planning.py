"""A search's plan, with the files and the other models that its options name."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from seqfool.core.errors import InputError
from seqfool.core.graphemes import composed
from seqfool.core.model import Model
from seqfool.core.parts import fingerprint_of
from seqfool.core.registry import Registry
from seqfool.data.text import read_text
from seqfool.data.thesaurus import read_thesaurus
from seqfool.defences import pipeline
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.rules import CONSTRAINTS, EDIT_KINDS
from seqfool.edits.synonyms import wordnet_fingerprint
from seqfool.options.declaring import picked
from seqfool.options.shared import WORDNET, ModelOptions, SearchOptions, Words
from seqfool.options.values import listed
from seqfool.runs.natural import natural_parts
from seqfool.search.methods import METHODS
from seqfool.search.plan import Plan, make_plan
from seqfool.tasks.choosing import GOALS, TASKS


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    fingerprints: dict[str, Callable[[], str]]


def prepare_plan(options: SearchOptions, model: Model, device: str) -> Prepared:
    given = picked(SearchOptions, options)
    if given["vocabulary"] is not None:
        given["vocabulary"] = _words(given["vocabulary"], "vocabulary")
    if given["word_list"] is not None:
        given["word_list"] = sorted(map(composed, _words(given["word_list"], "word list")))
    given["synonyms"] = read_thesaurus(given["synonyms"])
    plan = make_plan(given, model)
    language = plan.rules.language
    natural = natural_parts(given, language, device)
    if language is not ENGLISH:
        natural.fingerprints["language"] = lambda: language.fingerprint
    if plan.options["synonyms"] == WORDNET:
        natural.fingerprints["thesaurus"] = wordnet_fingerprint
    rules = replace(
        plan.rules,
        constraints=[*plan.rules.constraints, *natural.constraints],
        word_source=natural.word_source or plan.rules.word_source,
    )
    return Prepared(replace(plan, rules=rules), natural.fingerprints)


def _words(given: Words, what: str) -> list[str]:
    words = read_text(Path(given)).split() if isinstance(given, str | os.PathLike) else given
    if not (distinct := list(dict.fromkeys(words))):
        raise InputError(f"The {what} is empty. Give one word a line.")
    return distinct


def own_fingerprints(search: SearchOptions, model: ModelOptions) -> dict[str, Callable[[], str]]:
    """Of each part that is the user's, since its name alone does not show that it has changed."""
    defences = [each for each in listed(model["defence"]) if not pipeline.is_built_in(each)]
    found: dict[str, Callable[[], str]] = {}
    for registry, given in (
        (GOALS, search["goal"]),
        (CONSTRAINTS, search["constraints"]),
        (EDIT_KINDS, search["edits"]),
        (METHODS, search["method"]),
        (TASKS, model["task"]),
        (pipeline.DEFENCES, defences),
    ):
        if own := list(_own(registry, given)):
            found[registry.what] = partial(_joined_fingerprints, own)
    return found


def _own(registry: Registry, given: object) -> Iterator[object]:
    return (registry.find(each) for each in listed(given) if not registry.is_built_in(each))


def _joined_fingerprints(parts: list[object]) -> str:
    return " ".join(map(fingerprint_of, parts))
