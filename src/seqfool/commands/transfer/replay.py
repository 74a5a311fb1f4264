"""Replay one run's successes on one model, and hold the gate of `--fail-under`."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from seqfool.commands.transfer import TransferOptions
from seqfool.commands.transfer.report import TransferCell
from seqfool.core.capabilities import Guarding, Outputs, Runtime
from seqfool.core.errors import InputError, SamplingError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, gradients_of, input_of, trainable_of
from seqfool.core.replies import Reply
from seqfool.core.result import FORMAT_VERSION, TOO_NOISY, Result, example_of, with_edits_of
from seqfool.data.labels import normal_label_map
from seqfool.data.languages import settled
from seqfool.data.paraphrases import read_paraphrases
from seqfool.data.thesaurus import read_thesaurus
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.metrics.gate import (
    FOREIGN,
    MISREAD,
    NOT_TESTED,
    Answers,
    counting,
    judge_sentence,
    labels_confirm,
    least_share,
    misreading,
    truth_of,
)
from seqfool.metrics.statistics import rate, wilson_interval
from seqfool.metrics.summary import clean_and_attacked
from seqfool.options.config import options_of, stored_thesaurus
from seqfool.options.declaring import listed, picked
from seqfool.options.editing import WORDNETS, Thesaurus
from seqfool.options.shared import GoalOptions, SearchOptions, parse_label_map
from seqfool.reporting.progress import Meter, warn
from seqfool.runs import migrate
from seqfool.runs.job import warn_of_sampling
from seqfool.runs.loading import language_of, output_type_of
from seqfool.runs.rows import (
    answers_as_before,
    guarded,
    report_errors,
    resume,
    rows_to_check,
    run_rows,
)
from seqfool.runs.run import Run, successes_of
from seqfool.runs.store import DICTS, Store
from seqfool.search.attack import clean_result, start_search
from seqfool.search.plan import EDIT_KINDS, make_plan
from seqfool.search.pool import replies_to, run_alone
from seqfool.search.sampling import usual_samples
from seqfool.search.verifier import (
    Verifier,
    check_consistency,
    reply_unless_crashed,
    require_one_answer,
    require_the_same_break,
)

RANDOM_DRAWS, ROWS_CHECKED = 5, 2
MAY_BE_MISSED = (
    "the model samples, and a test can miss a break. Use export, and the gate of evaluate"
)


def label_map_of(options: TransferOptions) -> dict[str, str]:
    return normal_label_map(parse_label_map(options["label_map"]))


class Replay(TypedDict):
    """A replay records what one success of a run does to one model."""

    format_version: int
    id: int
    error: str | None
    output: str | None
    counted: bool
    """A row is not counted if the model fails on its clean text, which says nothing of the edit."""
    fooled: bool
    by_chance: float
    """This share of random edits of the same size fools the model."""
    objection: NotRequired[str | None]
    """An objection says why a row that was not fooled still cannot help to pass a gate."""
    miss: NotRequired[str]
    """A miss says why a gate counts the clean number or text as wrong."""
    flagged: NotRequired[bool]
    """A guard flags the edited text or, where the row is not counted, the clean one."""


class Replayer:
    def __init__(self, run: Run, model: Model, options: TransferOptions) -> None:
        self.run, self.model, self.labels = run, model, label_map_of(options)
        self.same_task = run.description["model"]["task"] == model.task.name
        plan = make_plan(self._search_options(options), model)
        self.plan = plan if options["fail_under"] is None else plan.for_a_gate(model)
        self._rows_checked = 0
        self._fail_under, self._progress = options["fail_under"], options["progress"]
        # Naming the right language now does not correct edits that were found in the wrong one.
        self._language_warning = run.description["language_doubt"] or foreign_text_warning(
            run, len(run), self.plan.rules.language, self.plan.rules.field
        )

    def _search_options(self, given: TransferOptions) -> SearchOptions:
        """Take the run's goal and edits, as far as they fit this model and need no user code."""
        options = options_of(migrate.settings(self.run.description))
        options["reply_judge_url"] = given["reply_judge_url"]
        options["paraphraser_url"] = given["paraphraser_url"] if options["paraphraser"] else None
        if stored := self.run.description["settings"].get("paraphrases"):
            options["paraphrases"] = read_paraphrases(given["paraphrases"])
            if stored_thesaurus(options["paraphrases"]) != stored:
                raise InputError("The run had its own rewordings. Give them with --paraphrases.")
        if options["method"] == "audit":
            options["unit"] = self.run.description["model"]["unit"]
        if given["goal"] is not None or not self.same_task:
            any_change = options["any_change"] and given["goal"] is None
            options = picked(SearchOptions, {**options, **picked(GoalOptions, {})})
            options["goal"], options["any_change"] = given["goal"], any_change
        elif options["goal"] is not None:
            raise InputError(f"The run had its own goal, {options['goal']}. Give it with --goal.")
        options["method"], options["seed"] = "random", given["seed"]
        options["samples"] = given["samples"] or (
            usual_samples(self.model) if Runtime.of(self.model).is_sampling() else None
        )
        options["epsilon"] = options["masked_lm"] = options["target"] = None
        options["language"] = settled(language_of(self.run.description, given["language"]))
        options["constraints"], options["synonyms"] = None, self._thesaurus(given)
        options["edits"] = list(filter(EDIT_KINDS.is_built_in, listed(options["edits"]))) or None
        if given["prefix"] is not None:
            options["prefix"] = given["prefix"]
        if not self.model.task.copies_its_input:
            options["damage"] = False
        if gradients_of(self.model) is None:
            options["neighbours"] = None
        return options

    def _thesaurus(self, given: TransferOptions) -> Thesaurus | None:
        """Return the run's own table for the random control. The run has only its checksum."""
        stored: str | None = self.run.description["settings"].get("synonyms")
        if stored in (None, *WORDNETS):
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

    def replay_all(self, path: Path | None, expect: Callable[[int], None]) -> Store[Replay]:
        """`expect` revises the forecast, given the samples that a model turns out to need."""
        warn(self._language_warning)
        try:
            if self.plan.samples:
                expect(self.plan.samples)
            return self._replay_all(path)
        except SamplingError:
            self.plan = self.plan.sampled(usual_samples(self.model))
            warn_of_sampling(self.model, self.plan.samples)
            expect(self.plan.samples)
            if path:
                path.unlink(missing_ok=True)
            return self._replay_all(path)

    def _replay_all(self, path: Path | None) -> Store[Replay]:
        rows, name = self.run.description["input"]["rows"], self.model.name
        if self._fail_under is None:
            store = resume(path, rows, self._reproduces, rows_checked=rows_to_check(self.model))
        else:
            store = Store.for_writing(DICTS, rows, path)
            store.to_retry.update(store.numbers())  # A gate is about the model as it is now.
        work = guarded(lambda results: [self._replay(each) for each in results], _uncounted)
        meter = Meter(f"Replaying on {name}", self.run.summary["counts"]["success"], self._progress)
        run_rows(successes_of(self.run), work, store, meter)
        of_labels = any("label" in (each["error"] or "") for each in store)
        remedy = " --label-map renames the run's labels." if of_labels else ""
        report_errors(store, f"replayed on {name}", remedy)
        return store

    def _replay(self, result: Result) -> Replay:
        example, record = self._example(result), _uncounted(result)
        search, verifier = start_search(self.model, example, self.plan)
        clean = clean_result(example, self.plan, verifier)
        record["output"], record["error"] = clean.output, clean.error
        if clean.flagged:
            record["flagged"] = True
            return record
        task, is_open = self.model.task, clean.correct is None and not clean.error
        if is_open and (miss := task.miss(verifier.clean.output, example, verifier.goal)):
            record["miss"] = miss
        is_right = clean.status == "failed" and clean.correct is not False
        if task.copies_its_input and example.reference is not None:
            is_right = is_right and verifier.clean.output == example.reference
        if not is_right:
            return record
        if not verifier.can_confirm:
            return record | {"error": TOO_NOISY}
        draws = (
            search.space.sample(result.distance or 1, search.random) for _ in range(RANDOM_DRAWS)
        )
        drawn = list(filter(None, draws))
        inputs = [drawn[number].input for number in search.space.within_limits(drawn)]
        edited = with_edits_of(result, verifier.clean.input)
        if verifier.samples:
            return self._tested(record, verifier, edited, inputs)
        replies = run_alone(self.model, replies_to(inputs))
        fooling = sum(
            reply is None or verifier.is_met(strings, reply)
            for strings, reply in zip(inputs, replies, strict=True)
        )
        record["counted"], record["by_chance"] = True, fooling / max(len(inputs), 1)
        reply = reply_unless_crashed(self.model, edited)
        if reply is None:
            self.model.reply(verifier.clean.input)  # This raises if the model is down.
        record["fooled"] = reply is None or verifier.confirm(edited, reply) is not None
        if record["fooled"] and self._rows_checked < ROWS_CHECKED and not trainable_of(self.model):
            require_the_same_break(self.model, edited, reply.output if reply else None)
            self._rows_checked += 1
        if reply and reply.flagged:
            record["flagged"] = True
        if reply and self._fail_under is not None and not record["fooled"]:
            record["objection"] = self._row_objection(result, verifier, reply)
        return record

    def _tested(
        self, record: Replay, verifier: Verifier, edited: Input, others: list[Input]
    ) -> Replay:
        """Replay an edit, and the random `others`, on a model that samples."""
        record["counted"], record["fooled"] = True, verifier.confirm(edited) is not None
        record["by_chance"] = sum(bool(verifier.confirm(e)) for e in others) / max(len(others), 1)
        if self._fail_under is not None and not record["fooled"]:
            record["objection"] = MAY_BE_MISSED
        return record

    def _row_objection(self, result: Result, verifier: Verifier, edited: Reply) -> str | None:
        clean = verifier.clean.output
        check_consistency(verifier)
        if verifier.goal.is_assumed and edited.output != clean and not edited.flagged:
            return "edits change the output by less than the default threshold"
        is_unlabelled_class = self.same_task and self.model.task.has_labels and result.label is None
        if is_unlabelled_class and clean == self._renamed(result.adversarial_output):
            return "it gives clean text the answer that the run counted as broken"
        return None

    def _reproduces(self, stored: Replay) -> bool:
        result = self.run[bisect_left(self.run, stored["id"], key=lambda each: each.id)]
        original = input_of(self.model, example_of(result), self.plan.options["prefix"])
        if self.plan.samples:
            return True
        if not answers_as_before(self.model, original, stored["output"]):
            require_one_answer(self.model, original)
            return False
        return self._replay(result)["fooled"] == stored["fooled"]

    def summarise(self, store: Store[Replay], name: str) -> TransferCell:
        """Sum up the replays of the run, which is called `name`."""
        is_gated = self._fail_under is not None
        valid = [each for each in store if not each["error"]]
        usable = [each for each in valid if each["counted"] and not (is_gated and "miss" in each)]
        fooled = [each["id"] for each in usable if each["fooled"]]
        rows, by_chance = len(usable), sum(each["by_chance"] for each in usable)
        flagged = sum("flagged" in each for each in usable)
        cell = TransferCell(
            run=name,
            source=self.run.description["model"]["name"],
            model=self.model.name,
            basis=self._basis(),
            successes=store.count,
            rows=rows,
            wrong=len(valid) - rows,
            errors=store.count - len(valid),
            transferred=len(fooled),
            transfer_rate=rate(len(fooled), rows),
            transfer_interval=wilson_interval(len(fooled), rows),
            random_rate=rate(by_chance, rows),
            # A row's draws are alike, so they count as one trial.
            random_interval=wilson_interval(round(by_chance), rows),
            accuracy=rate(rows - len(fooled) - flagged, len(valid)),
            transferred_ids=fooled,
            passed=None,
            failure=None,
        )
        if Guarding.of(self.model).may_flag:
            when_clean = sum("flagged" in each and not each["counted"] for each in valid)
            cell["shares"] = clean_and_attacked(
                len(valid), rows, when_clean, rows - len(fooled), flagged
            )
        if self._fail_under is not None:
            failure = self._objection(store) or _shortfall(cell, valid, self._fail_under)
            if failure and (judge := self.plan.goal.judge):
                failure += judge_sentence(judge.describe())
            cell["passed"], cell["failure"] = failure is None, failure
        return cell

    def _basis(self) -> str:
        broken = self.plan.goal.describe()
        is_targeted = self.same_task and self.run.description["settings"]["target"]
        if is_targeted and not self.plan.options["goal"]:
            broken = "the run's target is reached"
        if Guarding.of(self.model).may_flag:
            broken += " without a flag"
        if self.plan.samples:
            broken += " more often than on the clean text, by a test on new replies"
        return (
            f"The output of {self.model.name} is read as {output_type_of(self.model)}. It is "
            f"fooled when {broken}, or when it raises or gives no answer."
        )

    def _objection(self, store: Store[Replay]) -> str | None:
        """Say why no replay of this run can pass a gate on this model."""
        if self._language_warning:
            return FOREIGN
        is_labelled = any(truth_of(result) is not None for result in self.run)
        if is_labelled and not self.same_task:
            return (
                f"the output of {self.model.name} is read as {output_type_of(self.model)}, so it "
                "cannot be held against the run's labels"
            )
        truths = {result.id: truth_of(result) for result in successes_of(self.run)}
        answers = Answers(self.model)
        for each in store:
            truth = truths[each["id"]]
            answers.add(
                each["id"], each["output"], truth, None if truth is None else each["counted"]
            )
        if answers.objection:
            return answers.objection
        labelled = (each for each in store if truths[each["id"]] is not None)
        confirmed = labels_confirm(each["output"] if each["counted"] else None for each in labelled)
        return (
            MISREAD
            if misreading(Outputs.of(self.model).warning, self.model.task, confirmed)
            else None
        )


def _shortfall(cell: TransferCell, replays: Sequence[Replay], fail_under: float) -> str | None:
    """Say why too few rows withstand their edits. `replays` are those without an error."""
    withstood, total = cell["rows"] - cell["transferred"], cell["successes"]
    share = f"the share of {cell['run']} that {cell['model']} withstands"
    if replays and withstood / total < least_share(fail_under):
        against = counting(wrong=cell["wrong"], errors=cell["errors"])
        misses = [f". {each['miss'].rstrip('.')}" for each in replays if "miss" in each]
        return f"{share} is {withstood / total:.3f}{against}{''.join(misses[-1:])}"
    if not cell["rows"]:
        return NOT_TESTED
    objections = [
        each["objection"] for each in replays if each.get("objection") and "miss" not in each
    ]
    if (sure := (withstood - len(objections)) / total) < least_share(fail_under):
        return f"{share} may be as low as {sure:.3f}, since {objections[0]}"
    return None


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
