"""Fine-tune a copy of a network against edits, between two audits."""

import logging
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.job import run_audit
from seqfool.commands.audit.record import Audit
from seqfool.commands.harden import HardeningMethod, HardenOptions
from seqfool.commands.harden.aimed import AimedHardeningJob
from seqfool.commands.harden.record import (
    HARDENING_FILE,
    Hardening,
    Rows,
    lines_to_audit,
    require_occurring,
    some_of,
    without,
)
from seqfool.commands.harden.training import HardeningJob
from seqfool.commands.report.job import write_report
from seqfool.commands.train.job import SAVED_MODEL_FILES, fit_with_progress, training_folder
from seqfool.core.capabilities import ModelVocabulary, Runtime
from seqfool.core.edits import RewriteKind
from seqfool.core.errors import InputError
from seqfool.core.example import WORKED_SOLUTION, Example
from seqfool.core.files import write_json
from seqfool.core.model import Model, Trainable, gradients_of, input_of, scores_of, trainable_of
from seqfool.core.result import FORMAT_VERSION
from seqfool.data.paraphrases import read_paraphrases
from seqfool.data.spool import Spool
from seqfool.data.thesaurus import read_thesaurus
from seqfool.defences.pipeline import defence_from, defend
from seqfool.defences.smoothing import Deletion
from seqfool.edits.rewrite_space import has_rewrites
from seqfool.models.backends.checkpoint import load_checkpoint
from seqfool.models.loading import load
from seqfool.options.declaring import chosen, listed, picked
from seqfool.options.editing import WORDNET, WORDNET_UNCHECKED
from seqfool.options.loading import LoadOptions
from seqfool.options.shared import SearchOptions
from seqfool.runs.loading import load_bare, tuned, warn_if_foreign
from seqfool.runs.outputs import REPORT_FILE
from seqfool.runs.planning import read_distractors, require_fitting
from seqfool.search.plan import Plan, make_plan
from seqfool.training.trainer import STATE_FILE

log = logging.getLogger("seqfool")

FILES = [HARDENING_FILE, REPORT_FILE, "before", "after", *SAVED_MODEL_FILES]
QUERIES_AN_EDIT = 8
AIMED_QUERIES = 4


def harden_network(bare: Model, examples: Spool, options: HardenOptions) -> Hardening:
    folder = Path(options["out"])
    original = trainable_of(bare)
    if original is None:
        raise InputError(Runtime.of(bare).training_refusal.format(name=bare.name))
    if options["method"] == "ngrams":
        raise InputError("--method ngrams is for a scikit-learn pipeline. Leave it out.")
    if "new_tokens" in chosen(HardenOptions, options):
        raise InputError("--new-tokens is for an embedding model. Leave it out.")
    defended = defend(original, options["defence"], language=options["language"])
    method = options["method"] = options["method"] or _default_method(original, options)
    if method == "aimed" and not (scores_of(defended) and gradients_of(defended)):
        log.warning("Edits cannot be aimed at %s, so --method attack is used.", original.name)
        method = options["method"] = "attack"
    if options["epsilon"] and method != "fgsm":
        raise InputError("--epsilon is the step of fgsm. Add --method fgsm.")
    attack = _attack(defended, options)
    require_fitting(attack.rules.kinds, defended, attack.rules.language)
    if method == "aimed" and has_rewrites(attack.rules):
        raise InputError("--method aimed is for typos. Leave it out, or give --method attack.")
    warn_if_foreign(examples, attack.rules.language)
    rows = examples.usable(partial(_require_trainable, original))
    training, audited = _split(rows, bare, options)
    require_occurring(defended, training, attack.rules)
    with (
        torch.random.fork_rng(devices=[]),
        tuned(original, options["threads"]),
        training_folder(folder, "hardening", FILES),
    ):
        kind = AimedHardeningJob if method == "aimed" else HardeningJob
        job = kind(original, training, options, attack)
        fit_with_progress(job, folder, "Hardening", options["progress"])
        steps, before, after, comparison = job.steps, None, None, None
        del job  # The audits need its memory.
        if audited:
            before = _audit(original, audited, folder / "before", options, attack)
            saved = _saved(original, options, examples.columns - {WORKED_SOLUTION})
            after = _audit(saved, audited, folder / "after", options, attack)
            (pair,) = write_report([folder / "before", folder / "after"], folder / REPORT_FILE)
            comparison = pair.comparison
        record = Hardening(
            format_version=FORMAT_VERSION,
            out=str(folder),
            method=method,
            steps=steps,
            rows=len(training),
            before=before,
            after=after,
            comparison=comparison,
        )
        write_json(folder / HARDENING_FILE, record)
    return record


def _default_method(model: Trainable, options: HardenOptions) -> HardeningMethod:
    if any(isinstance(defence_from(each), Deletion) for each in listed(options["defence"])):
        return "none"
    is_classifier = model.task.has_labels and bool(model.labels)
    unit = options["unit"] or ModelVocabulary.of(model).default_unit
    if not is_classifier or not model.is_transformer or options["synonyms"] or unit == "word":
        return "attack"
    if has_rewrites(make_plan(_search_options(options), model).rules):
        return "attack"
    # A training that was begun with `attack` resumes with it.
    return "attack" if _begun(options).get("method") == "attack" else "aimed"


def _begun(options: HardenOptions) -> dict[str, Any]:
    """Return the settings of the training that `out` holds, if any."""
    state = Path(options["out"], STATE_FILE)
    if state.is_file() and (saved := load_checkpoint(state)).kind == "hardening-training":
        return dict(saved.config["job"]["model"])
    return {}


def _attack(model: Model, options: HardenOptions) -> Plan:
    """Plan the attack. A training that has plain `wordnet` stored goes on without the check."""
    search = _search_options(options)
    is_wordnet = search["synonyms"] in (WORDNET, WORDNET_UNCHECKED)
    if is_wordnet and _begun(options).get("attack", {}).get("synonyms") == WORDNET:
        plan = make_plan(search | {"synonyms": WORDNET_UNCHECKED}, model)
        return replace(plan, options=plan.options | {"synonyms": WORDNET})
    return make_plan(search, model)


def _search_options(options: HardenOptions) -> SearchOptions:
    """Return the options of the attack that finds the edits to train on."""
    search = picked(SearchOptions, options)
    search["method"], search["effort"], search["epsilon"] = "guided", "low", None
    search["max_edits"] = max_edits = options["max_edits"] or 1
    queries = AIMED_QUERIES if options["method"] == "aimed" else QUERIES_AN_EDIT * max_edits
    search["max_queries"] = options["max_queries"] or queries
    search["synonyms"] = read_thesaurus(options["synonyms"])
    search["distractors"] = read_distractors(options["distractors"])
    search["paraphrases"] = read_paraphrases(options["paraphrases"])
    return search


def _require_trainable(model: Trainable, example: Example) -> None:
    strings = input_of(model, example)
    if not model.task.writes_text:
        model.right_answer(example, strings)


def _split(rows: Rows, model: Model, options: HardenOptions) -> tuple[Rows, Rows]:
    """Return the rows to train on and those to audit, with no text in both."""
    random, count = Random(options["seed"]), options["audit_rows"]
    if options["held_out"] is None:
        held_out = audited = some_of(rows, count, random)
    else:
        spool = Spool(options["held_out"])
        spool.fit_to(model)
        held_out = list(spool)
        audited = random.sample(held_out, min(count, len(held_out)))
    return without(rows, held_out), audited


def _saved(original: Trainable, options: HardenOptions, columns: Collection[str]) -> Model:
    """Load the new model as a user would, in the same use as the old."""
    folder, use = Path(options["out"]), picked(LoadOptions, original.use.settings)
    if original.saves_only_weights:
        return load(original.use.base or original, weights=folder, **use)
    use["source_language"] = options["source_language"]
    use["target_language"] = options["target_language"]
    use["task"] = original.task.name
    return load_bare(folder.resolve(), use, options["device"], columns)


def _audit(model: Model, rows: Rows, out: Path, options: HardenOptions, attack: Plan) -> Audit:
    log.info("Auditing the model %s hardening.", out.name)
    kept = "defence constraints language prefix seed threads progress".split()
    given = {name: value for name, value in options.items() if name in kept}
    kinds = attack.rules.kinds
    only = kinds if all(isinstance(kind, RewriteKind) for kind in kinds) else ()
    own = {"out": out, **lines_to_audit(options, only)}
    return run_audit(model, rows, picked(AuditOptions, given | own))
