"""Replaying one run's successes on one model."""

import logging
from dataclasses import replace
from typing import Any

from seqfool.commands.transfer import TransferOptions
from seqfool.commands.transfer.report import Replay
from seqfool.core.audited import AUDIT
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.result import (
    FORMAT_VERSION,
    Result,
    example_of,
    with_edits_of,
)
from seqfool.data.columns import normal_label_map
from seqfool.data.languages import settled
from seqfool.data.thesaurus import read_thesaurus
from seqfool.edits.languages.detection import language_doubt, language_warning_of_run
from seqfool.edits.rules import EDIT_KINDS
from seqfool.metrics.gate import AT_RANDOM, FOREIGN, MISREAD, ONE_ANSWER, misreading, truth_of
from seqfool.options.declaring import listed, picked
from seqfool.options.shared import WORDNET, GoalOptions, SearchOptions, Thesaurus, parse_label_map
from seqfool.options.stored import options_of, stored_thesaurus
from seqfool.reporting.progress import Meter
from seqfool.runs.loading import language_of, reading_of
from seqfool.runs.rows import answers_as_before, guarded, require_reproduced, run_rows
from seqfool.runs.run import Run, successes_of
from seqfool.runs.store import Store
from seqfool.search.attack import clean_result, start_search
from seqfool.search.plan import make_plan
from seqfool.search.pool import replies_to, run_alone
from seqfool.search.verifier import Verifier, check_consistency

log = logging.getLogger("seqfool")

RANDOM_DRAWS = 5


def label_map_of(options: TransferOptions) -> dict[str, str]:
    return normal_label_map(parse_label_map(options["label_map"]))


class Replayer:
    def __init__(self, run: Run, model: Model, options: TransferOptions) -> None:
        self.run, self.model, self.labels = run, model, label_map_of(options)
        self.same_task = run.description["model"]["task"] == model.task.name
        self.plan = make_plan(self._search_options(options), model)
        self._is_gated = options["fail_under"] is not None
        self.prefix = self.plan.options["prefix"]
        # Naming the right language now does not mend edits that were found in the wrong one.
        self.language_doubt = language_warning_of_run(run, run.description) or language_doubt(
            run, len(run), self.plan.rules.language, self.plan.rules.field
        )

    def basis(self) -> str:
        broken = self.plan.goal.describe()
        is_targeted = self.same_task and self.run.description["settings"]["target"]
        if is_targeted and not self.plan.options["goal"]:
            broken = "the run's target is reached"
        return (
            f"The output of {self.model.name} is read as {reading_of(self.model)}. It is fooled "
            f"when {broken}, or when it raises or gives no answer."
        )

    def objection(self, store: Store[Replay]) -> str | None:
        """Why no replay of this run can pass a gate on this model."""
        if self.language_doubt:
            return FOREIGN
        is_labelled = any(truth_of(result) is not None for result in self.run)
        if is_labelled and not self.same_task:
            return (
                f"the output of {self.model.name} is read as {reading_of(self.model)}, so it "
                "cannot be held against the run's labels"
            )
        answers = {each["output"] for each in store} - {None}
        truths = {truth_of(result) for result in successes_of(self.run)} - {None}
        if self.model.task.is_graded and len(answers) == 1 < len(truths):
            return ONE_ANSWER
        return MISREAD if misreading(self.model.doubt, self.model.task, is_labelled) else None

    def replay_all(self, store: Store[Replay], progress: bool) -> None:
        successes = self.run.summary["counts"]["success"]
        if self.language_doubt:
            log.warning("%s", self.language_doubt)
        if store.count:
            by_id = {result.id: result for result in successes_of(self.run) if result.id in store}
            require_reproduced(store, lambda stored: self._reproduces(by_id[stored["id"]], stored))
        work = guarded(lambda results: [self._replay(each) for each in results], _uncounted)
        meter = Meter(f"Replaying on {self.model.name}", successes, progress)
        run_rows(successes_of(self.run), work, store, meter)
        problems = [f"Row {each['id']}: {each['error']}" for each in store if each["error"]]
        if problems and len(problems) == successes:
            remedy = " --label-map renames the run's labels." if "label" in problems[0] else ""
            raise InputError(f"No row can be replayed on {self.model.name}. {problems[0]}{remedy}")
        if problems:
            log.warning("Left out %d of %d rows. %s", len(problems), successes, problems[0])

    def _search_options(self, given: TransferOptions) -> SearchOptions:
        """The run's goal and edits, as far as they fit this model and need none of its code."""
        options = options_of(self.run.description["settings"])
        if options["method"] == AUDIT:
            options["unit"] = self.run.description["model"]["unit"]
        if given["goal"] is not None or not self.same_task:
            any_change = options["any_change"] and given["goal"] is None
            options = picked(SearchOptions, {**options, **picked(GoalOptions, {})})
            options["goal"], options["any_change"] = given["goal"], any_change
        elif options["goal"] is not None:
            raise InputError(f"The run had its own goal, {options['goal']}. Give it with --goal.")
        options["method"], options["seed"] = "random", given["seed"]
        options["epsilon"] = options["masked_lm"] = options["target"] = None
        options["language"] = settled(language_of(self.run.description, given["language"]))
        options["constraints"], options["synonyms"] = None, self._thesaurus(given)
        options["edits"] = list(filter(EDIT_KINDS.is_built_in, listed(options["edits"]))) or None
        if given["prefix"] is not None:
            options["prefix"] = given["prefix"]
        if not self.model.task.copies_its_input:
            options["damage"] = False
        if self.model.gradients is None:
            options["neighbours"] = None
        return options

    def _thesaurus(self, given: TransferOptions) -> Thesaurus | None:
        """The random control must draw from the run's own table, of which it has the checksum."""
        stored: str | None = self.run.description["settings"].get("synonyms")
        if stored in (None, WORDNET):
            return stored
        table = read_thesaurus(given["synonyms"])
        if stored_thesaurus(table) != stored:
            raise InputError("The run had its own synonyms. Give that table with --synonyms.")
        return table

    def _example(self, result: Result) -> Example:
        example = example_of(result)
        if not self.same_task:
            return example.unlabelled()
        return replace(
            example, label=self._renamed(example.label), target=self._renamed(example.target)
        )

    def _renamed(self, label: Any) -> Any:
        if label is None or isinstance(label, list):
            return label
        new = self.labels.get(str(label).casefold(), label)
        return None if new == "" else new

    def _replay(self, result: Result) -> Replay:
        example, record = self._example(result), _uncounted(result)
        search, verifier = start_search(self.model, example, self.plan)
        clean = clean_result(example, self.plan, verifier)
        record["output"], record["error"] = clean.output, clean.error
        is_open = clean.correct is None and not clean.error
        if is_open and (
            miss := self.model.task.miss(verifier.clean.output, example, verifier.goal)
        ):
            record["miss"] = miss
        is_right = clean.status == "failed" and clean.correct is not False
        if not is_right or not self.model.task.is_fair_test(verifier.clean, example):
            return record
        draws = (
            search.space.sample(result.distance or 1, search.random) for _ in range(RANDOM_DRAWS)
        )
        inputs = [each.input for each in draws if each]
        replies = run_alone(self.model, replies_to(inputs))
        fooling = sum(
            reply is None or verifier.is_met(strings, reply)
            for strings, reply in zip(inputs, replies, strict=True)
        )
        record["counted"], record["by_chance"] = True, fooling / max(len(inputs), 1)
        edited = with_edits_of(result, verifier.clean.input)
        record["fooled"] = verifier.confirm(edited) is not None
        if self._is_gated and not record["fooled"]:
            record["objection"] = self._objection_to(result, verifier, edited)
        return record

    def _objection_to(self, result: Result, verifier: Verifier, edited: Input) -> str | None:
        model, clean = self.model, verifier.clean
        if check_consistency(verifier).is_unstable:
            return AT_RANDOM
        if verifier.goal.is_assumed and model.reply(edited).output != clean.output:
            return "edits change the output by less than the default threshold"
        is_unlabelled_class = self.same_task and model.task.has_labels and result.label is None
        if is_unlabelled_class and clean.output == self._renamed(result.adversarial_output):
            return "it gives clean text the answer that the run counted as broken"
        return None

    def _reproduces(self, result: Result, stored: Replay) -> bool:
        original = self.model.input_of(example_of(result), self.prefix)
        if not answers_as_before(self.model, original, stored["output"]):
            return False
        return self._replay(result)["fooled"] == stored["fooled"]


def _uncounted(result: Result, error: str | None = None) -> Replay:
    return Replay(
        format_version=FORMAT_VERSION,
        id=result.id,
        error=error,
        output=None,
        counted=False,
        fooled=False,
        by_chance=0.0,
    )
