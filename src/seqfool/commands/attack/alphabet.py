"""By default an attack makes human typos, which keep the meaning, and its verdicts say so.

Only an attack has this default. A certificate, an audit's line and training start from every
letter, so that none of them rests on fewer edits than its command names.
"""

from dataclasses import replace
from pathlib import Path

from seqfool.core.capabilities import ModelVocabulary
from seqfool.core.edits import BASIC_KINDS
from seqfool.core.model import Model
from seqfool.core.result import TOO_NOISY, Result
from seqfool.edits.constraints import OnePerWord
from seqfool.edits.human_typos import HumanTypos
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.options.declaring import listed
from seqfool.options.editing import WORDNET_CHECKED
from seqfool.runs import migrate
from seqfool.runs.run import RUN_FILE, has_rows, read_description
from seqfool.runs.search_job import SearchJob
from seqfool.search.attack import is_a_proof
from seqfool.search.methods.baselines import Exhaustive
from seqfool.search.plan import Plan

HUMAN = "human"
ONLY_HUMAN_TYPOS = (
    "This covers only the typos that people make, which leave short words, digits and spaces "
    "alone. --alphabet letters tries any character edit."
)
ONLY_CHECKED_SYNONYMS = (
    "This covers only the synonyms that pass same_meaning. --synonyms wordnet-unchecked tries the "
    "whole table."
)
_CHOOSING = ("alphabet", "non_word", "position", "word_list")
_NARROWING = ("within_words", "keep_ends", "one_per_word")


def with_default_alphabet(plan: Plan, model: Model) -> Plan:
    """Limit a plan to human typos, unless its options or its model call for every letter."""
    given = plan.given
    is_chosen = any(given.get(name) is not None for name in _CHOOSING)
    is_chosen = is_chosen or any(map(given.get, _NARROWING))
    kinds = listed(plan.options["edits"])
    makes_typos = plan.rules.unit == "char" and any(kind in BASIC_KINDS for kind in kinds)
    is_classic = ModelVocabulary.of(model).default_alphabet != HUMAN
    if is_chosen or is_classic or not makes_typos or isinstance(plan.method, Exhaustive):
        return plan
    human = plan.changed(model, alphabet=HUMAN)
    # The first plan holds the constraints that were loaded with other models.
    constraints = [*plan.rules.constraints, OnePerWord()]
    rules = replace(plan.rules, kinds=human.rules.kinds, constraints=constraints)
    return replace(plan, given=human.given, options=human.options, rules=rules)


def job_with_default_alphabet(job: SearchJob, folder: Path | None) -> SearchJob:
    """Do the same for a job. A stored run keeps its alphabet, and so does foreign text."""
    plan, rows, rules = with_default_alphabet(job.plan, job.model), job.examples, job.plan.rules
    if plan is job.plan:
        return job
    if folder and (folder / RUN_FILE).exists() and has_rows(folder):
        is_human = migrate.settings(read_description(folder))["alphabet"] != "letters"
    else:
        # Human typos need the language's letters and words.
        is_human = not foreign_text_warning(rows, rows.rows, rules.language, rules.field)
    return replace(job, plan=plan) if is_human else job


def with_what_it_covers(result: Result, plan: Plan) -> Result:
    """Add a note to a row that withstood some edits, if those were fewer than they might be."""
    if TOO_NOISY in result.notes:
        return result
    has_withstood = result.status in ("failed", "untested") or is_a_proof(result)
    if has_withstood and any(isinstance(kind, HumanTypos) for kind in plan.rules.kinds):
        return replace(result, notes=[*result.notes, ONLY_HUMAN_TYPOS])
    if has_withstood and plan.options["synonyms"] == WORDNET_CHECKED:
        return replace(result, notes=[*result.notes, ONLY_CHECKED_SYNONYMS])
    return result
