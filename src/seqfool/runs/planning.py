"""Make a search's plan, and load the files and the other models that its options name."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from seqfool.core.capabilities import Runtime
from seqfool.core.edits import Constraint, EditKind
from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.words import composed
from seqfool.data.files import read_text
from seqfool.data.paraphrases import read_paraphrases
from seqfool.data.thesaurus import read_thesaurus
from seqfool.defences import pipeline
from seqfool.defences.detector import Calibration
from seqfool.edits.constraints import MaxPerplexityRatio, MinSimilarity, Unflagged
from seqfool.edits.languages import ENGLISH
from seqfool.edits.rewording import SameMeaning
from seqfool.edits.synonyms import wordnet_fingerprint
from seqfool.edits.words import FittingWords
from seqfool.models import meaning
from seqfool.models.auxiliary import fluencies, load_encoder, load_judge, load_masked
from seqfool.options.declaring import listed, picked
from seqfool.options.editing import WORDNETS, Words
from seqfool.options.shared import SearchOptions
from seqfool.reporting.progress import warn
from seqfool.runs import migrate
from seqfool.runs.loading import english_only
from seqfool.search.plan import CONSTRAINTS, EDIT_KINDS, METHODS, Plan, make_plan
from seqfool.search.sampling import usual_samples
from seqfool.tasks.registry import GOALS, TASKS

WORDS_A_PLACE = 20

Fingerprints = dict[str, Callable[[], str]]
"""These functions fingerprint a plan's parts. They are slow, so only a saved run calls them."""


class Prepared(NamedTuple):
    plan: Plan
    fingerprints: Fingerprints


def prepare_plan(options: SearchOptions, model: Model, device: str) -> Prepared:
    given = picked(SearchOptions, options)
    if given["vocabulary"] is not None:
        given["vocabulary"] = _words(given["vocabulary"], "vocabulary")
    if given["word_list"] is not None:
        given["word_list"] = sorted(map(composed, _words(given["word_list"], "word list")))
    given["synonyms"] = read_thesaurus(given["synonyms"])
    given["distractors"] = read_distractors(given["distractors"])
    given["paraphrases"] = read_paraphrases(given["paraphrases"])
    if Runtime.of(model).is_sampling():
        given["samples"] = given["samples"] or usual_samples(model)
    plan = make_plan(given, model)
    language = plan.rules.language
    require_fitting(plan.rules.kinds, model, language)
    constraints, fingerprints = _semantic_constraints(given, language, device)
    rules = replace(plan.rules, constraints=[*plan.rules.constraints, *constraints])
    if given["masked_lm"]:
        masked = load_masked(str(given["masked_lm"]), device)
        words = FittingWords(masked.fill, given["neighbours"] or WORDS_A_PLACE)
        rules = replace(rules, word_source=words)
        fingerprints["masked language model"] = partial(_digest, masked.module)
    if language is not ENGLISH:
        fingerprints["language"] = lambda: language.fingerprint
    if plan.options["synonyms"] in WORDNETS:
        fingerprints["thesaurus"] = wordnet_fingerprint
    if any(isinstance(each, SameMeaning) for each in rules.constraints):
        fingerprints[migrate.CHECK] = meaning.fingerprint
    return Prepared(replace(plan, rules=rules), fingerprints)


def require_fitting(kinds: Iterable[EditKind], model: Model | None, language: Language) -> None:
    """Refuse a kind of edit that was asked for, and could occur in no row."""
    for kind in kinds:
        if objection := kind.objection(model, language):
            raise InputError(f"The kind of edit {objection} Leave it out.")


def read_distractors(given: Words | None) -> list[str] | None:
    if given is None:
        return None
    lines = read_text(Path(given)).splitlines() if isinstance(given, str | os.PathLike) else given
    if not (sentences := list(dict.fromkeys(filter(None, map(str.strip, lines))))):
        raise InputError("--distractors has no sentence. Give one a line.")
    return sentences


def _words(given: Words, what: str) -> list[str]:
    words = read_text(Path(given)).split() if isinstance(given, str | os.PathLike) else given
    if not (distinct := list(dict.fromkeys(words))):
        raise InputError(f"The {what} is empty. Give one word a line.")
    return distinct


def _semantic_constraints(
    options: SearchOptions, language: Language, device: str
) -> tuple[list[Constraint], Fingerprints]:
    """Load the constraints that ask another model. The cheapest goes first, to spare the rest."""
    if options["encoder"] and not options["min_similarity"]:
        raise InputError("--encoder measures --min-similarity. Give that too.")
    if options["judge"] and not (options["max_perplexity_ratio"] or options["evade"]):
        raise InputError("--judge is for --max-perplexity-ratio or --evade. Give one of them.")
    constraints: list[Constraint] = []
    fingerprints: Fingerprints = {}
    if similarity := options["min_similarity"]:
        if not options["encoder"]:
            warn(english_only("encoder", language))
        encoder = load_encoder(options["encoder"], device)
        constraints.append(MinSimilarity(encoder.embed, similarity))
        fingerprints["encoder"] = partial(_digest, encoder.module)
    if ratio := options["max_perplexity_ratio"]:
        if not options["judge"]:
            warn(english_only("judge", language))
        judge = load_judge(options["judge"], device)
        constraints.append(MaxPerplexityRatio(partial(_perplexities, judge), ratio))
        fingerprints["judge"] = judge.fingerprint
    if options["evade"]:
        saved = Calibration.read(Path(options["evade"]))
        judge = load_judge(options["judge"] or saved.named_judge(), device)
        constraints.append(Unflagged(saved.detector(judge, language).scores, saved.threshold))
        fingerprints["calibration"] = saved.digest
    return constraints, fingerprints


def _digest(module: Any) -> str:
    from seqfool.models.backends.tensors import weights_digest

    return weights_digest(module, [])


def _perplexities(judge: Model, texts: Sequence[str]) -> list[float]:
    return [each.perplexity for each in fluencies(judge, texts)]


def own_parts(options: Mapping[str, Any]) -> dict[str, list[object]]:
    """Return the user's own parts by kind. A name alone does not show that one has changed."""
    defences = [each for each in listed(options["defence"]) if not pipeline.is_built_in(each)]
    found = {
        registry.what: [registry.find(e) for e in listed(given) if not registry.is_built_in(e)]
        for registry, given in (
            (GOALS, options["goal"]),
            (CONSTRAINTS, options["constraints"]),
            (EDIT_KINDS, options["edits"]),
            (METHODS, options["method"]),
            (TASKS, options["task"]),
            (pipeline.DEFENCES, defences),
        )
    }
    return {kind: parts for kind, parts in found.items() if parts}
