"""Certify one row, either exactly from an exhaustive search or by randomised deletion."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqfool.commands.certify.report import Certificate, Counterexample, uncertified
from seqfool.core.capabilities import Guarding
from seqfool.core.errors import InputError, SeqfoolError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, columns_of, input_of, observed, trainable_of
from seqfool.core.replies import Answer, Reply
from seqfool.core.result import CHANGED_BY_DEFENCE, Result, edited_input, texts_of
from seqfool.core.task import AnyOtherOutput
from seqfool.defences.smoothing import Deletion, SampleCrashError, Smoothed, certify_by_deletion
from seqfool.defences.wrapper import stages_of
from seqfool.search.attack import is_changed_by_defence
from seqfool.search.plan import Plan
from seqfool.search.verifier import Verifier, require_one_answer


@dataclass(frozen=True)
class ExactCertifier:
    """Turn the result of the exhaustive search `plan` into a certificate."""

    model: Model
    plan: Plan

    def covers(self) -> str:
        flag = ", or a flag," if Guarding.of(self.model).may_flag else ""
        guarantee = self.plan.goal.guarantee()
        return (
            f"{self.model.name} gives {guarantee.rstrip(',') + flag if flag else guarantee} for "
            "every string within the "
            f"radius in {self.plan.rules.describe()}. Not covered: edits outside the model's "
            "window, on or beside its special tokens, or that spell one or leave the text blank."
        )

    def certificate(self, example: Example, result: Result) -> Certificate:
        if result.error or result.output is None:
            raise InputError(result.error)
        record = uncertified(example, "exact")
        record["output"], record["notes"] = result.output, result.notes
        record["covers"] = self.covers()
        if Guarding.of(self.model).may_flag:
            record["flagged"], record["suspect"] = result.flagged, result.suspect
            record["flagged_under_attack"] = result.flagged_under_attack
        if result.flagged:
            record["correct"] = False
            return record
        record["correct"] = self._is_correct(example)
        if record["correct"] is False and self.model.task.truth(example) is None:
            record["notes"] = [*result.notes, CHANGED_BY_DEFENCE]
        record["untested"] = result.status in ("untested", "skipped")
        if result.status == "robust":
            record["radius"], record["certified"] = self.plan.max_edits, True
        if result.comparison:
            record["comparison"] = result.comparison
        if result.distance:
            record["radius"] = result.distance - 1 if result.minimal else 0
            record["counterexample"] = Counterexample(
                **texts_of(edited_input(result)),
                output=result.adversarial_output,
                edits=[edit._asdict() for edit in result.edits],
                crash=result.crash,
                columns=result.adversarial_columns,
            )
        return record

    def _is_correct(self, example: Example) -> bool | None:
        if self.model.task.truth(example) is None and self.model.use.undefended is None:
            return None
        # A result keeps only the output's string, and a task may need its value.
        strings = input_of(self.model, example, self.plan.options["prefix"])
        clean = observed(
            self.model, example, strings, self.model.reply(strings), self.plan.goal.judge
        )
        if self.model.task.truth(example) is None:
            return False if is_changed_by_defence(clean, self.plan) else None
        return self.model.task.is_correct(clean, example)


@dataclass(frozen=True)
class DeletionCertifier:
    """Certify the classifier that votes over copies of a text with random deletions."""

    model: Model
    deletion: Deletion
    alpha: float
    seed: int
    radius: int
    prefix: str
    later_defences: Sequence[str]

    def __post_init__(self) -> None:
        if Guarding.of(self.model).may_flag:
            raise InputError("A vote has no place for the guard's flag. Use --method exact.")
        if any(isinstance(stage, Smoothed) for stage in stages_of(self.model)[0]):
            raise InputError(
                f"{self.model.name} would be smoothed twice, and the certificate would not be of "
                "it. Give the model without its defences, and those as --defence."
            )

    def covers(self) -> str:
        unit = "character" if self.deletion.unit == "char" else "word"
        chain = ",".join([self.deletion.describe(), *self.later_defences])
        return (
            f"With {100 * (1 - self.alpha):g}% confidence, the smoothed classifier gives the same "
            f"answer after any insertions, deletions and substitutions of any {unit}s, up "
            "to the radius in all. A swap costs two. Not covered: the plain model. "
            f"--defence {chain} gives the smoothed one's answer, or abstains if the vote is close."
        )

    def certificate(self, example: Example) -> Certificate:
        strings = input_of(self.model, example, self.prefix)
        random = np.random.default_rng([self.seed, *_digest(strings)])
        try:
            label, lower, upper, radius = certify_by_deletion(
                self.model, strings, self.deletion, self.alpha, random
            )
        except SampleCrashError as crash:
            return self._crashed(example, strings, crash.sample)
        record = self._record(example)
        record["bounds"] = {"lower": lower, "upper": upper}
        smoothed = observed(self.model, example, strings, Reply(Answer(label, ())))
        record["correct"] = self.model.task.is_correct(smoothed, example)
        if radius is None:
            record["abstained"] = True
            record["correct"] = None if record["correct"] is None else False
        else:
            if radius and trainable_of(self.model) is None:
                require_one_answer(self.model, strings)
            record["output"], record["radius"] = label, radius
            record["certified"] = radius >= self.radius
            bare = self.model.use.undefended or self.model
            if record["correct"] is None and bare.reply(strings).output != label:
                record["correct"], record["notes"] = False, [CHANGED_BY_DEFENCE]
        return record

    def _crashed(self, example: Example, strings: Input, sample: Input) -> Certificate:
        """Record an abstention, since the smoothed classifier has no answer either."""
        clean = observed(self.model, example, strings, self.model.reply(strings))
        verdict = Verifier(AnyOtherOutput(), clean, has_a_screen=True).confirm(sample)
        if verdict is None or verdict.crash is None:
            raise SeqfoolError("The model failed once on a copy of this text, then answered it.")
        record = self._record(example)
        record["abstained"] = True
        record["correct"] = None if example.label is None else False
        record["counterexample"] = Counterexample(
            **texts_of(sample), columns={}, output=None, edits=[], crash=verdict.crash
        )
        return record

    def _record(self, example: Example) -> Certificate:
        record = uncertified(example, "deletion")
        record["covers"] = self.covers()
        if columns := columns_of(self.model, example):
            record["columns"] = columns
        return record


def _digest(strings: Input) -> bytes:
    """Hash a row for its seed. Stored certificates were drawn with it, so it must not change."""
    texts = texts_of(strings)
    form = f"Input(text={texts['text']!r}, pair={texts['pair']!r}, prefix={strings.prefix!r})"
    return hashlib.sha256(form.encode()).digest()
