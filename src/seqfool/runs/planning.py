"""A search's plan, with the files and the other models that its options name.

Loading the other models that keep a search's edits natural.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from seqfool.core.edits import Constraint
from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.parts import Registry, fingerprint_of
from seqfool.core.words import composed
from seqfool.data.files import read_text
from seqfool.data.thesaurus import read_thesaurus
from seqfool.defences import pipeline
from seqfool.defences.detector import Calibration
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.rules import CONSTRAINTS, EDIT_KINDS
from seqfool.edits.semantic_constraints import MaxPerplexityRatio, MinSimilarity, Unflagged
from seqfool.edits.synonyms import wordnet_fingerprint
from seqfool.edits.words import FittingWords, WordSource
from seqfool.models.auxiliary import fluencies, load_encoder, load_judge, load_masked
from seqfool.options.declaring import listed, picked
from seqfool.options.shared import WORDNET, ModelOptions, SearchOptions, Words
from seqfool.runs.loading import english_only
from seqfool.search.methods import METHODS
from seqfool.search.plan import Plan, make_plan
from seqfool.tasks.registry import GOALS, TASKS

log = logging.getLogger("seqfool")

WORDS_A_PLACE = 20


@dataclass
class NaturalParts:
    constraints: list[Constraint] = field(default_factory=list)
    word_source: WordSource | None = None
    fingerprints: dict[str, Callable[[], str]] = field(default_factory=dict)
    """Of each model and calibration. They are slow to find, and only a saved run needs them."""


def natural_parts(options: SearchOptions, language: Language, device: str) -> NaturalParts:
    if options["encoder"] and not options["min_similarity"]:
        raise InputError("--encoder measures --min-similarity. Give that too.")
    if options["judge"] and not (options["max_perplexity_ratio"] or options["evade"]):
        raise InputError("--judge is for --max-perplexity-ratio or --evade. Give one of them.")
    for what, is_used, is_given in (
        ("encoder", options["min_similarity"], options["encoder"]),
        ("judge", options["max_perplexity_ratio"], options["judge"]),
    ):
        if is_used and not is_given and (warning := english_only(what, language)):
            log.warning("%s", warning)
    parts = NaturalParts()
    # The cheapest goes first, and spares the others what it refuses.
    if options["min_similarity"]:
        encoder = load_encoder(options["encoder"], device)
        parts.constraints.append(MinSimilarity(encoder.embed, options["min_similarity"]))
        parts.fingerprints["encoder"] = partial(_digest, encoder.module)
    if ratio := options["max_perplexity_ratio"]:
        judge = load_judge(options["judge"], device)
        parts.constraints.append(MaxPerplexityRatio(partial(_perplexities, judge), ratio))
        parts.fingerprints["judge"] = judge.fingerprint
    if options["evade"]:
        saved = Calibration.read(Path(options["evade"]))
        judge = load_judge(options["judge"] or saved.named_judge(), device)
        detector = saved.detector(judge, language)
        parts.constraints.append(Unflagged(detector.scores, saved.threshold))
        parts.fingerprints["calibration"] = saved.digest
    if options["masked_lm"]:
        masked = load_masked(str(options["masked_lm"]), device)
        parts.word_source = FittingWords(masked.fill, options["neighbours"] or WORDS_A_PLACE)
        parts.fingerprints["masked language model"] = partial(_digest, masked.module)
    return parts


def _digest(module: Any) -> str:
    from seqfool.models.backends.tensors import weights_digest

    return weights_digest(module, [])


def _perplexities(judge: Model, texts: Sequence[str]) -> list[float]:
    return [each.perplexity for each in fluencies(judge, texts)]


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
