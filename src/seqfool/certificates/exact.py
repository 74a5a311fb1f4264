"""Exact certificates: what an exhaustive search proved."""

from seqfool.core.certificate import Certificate, Counterexample, uncertified
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.observation import observed
from seqfool.core.result import CHANGED_BY_DEFENCE, Result, edited_input, texts_of
from seqfool.search.attack import is_changed_by_defence
from seqfool.search.plan import Plan


class ExactCertifier:
    def __init__(self, model: Model, plan: Plan) -> None:
        """`plan` is that of the exhaustive search."""
        self.model, self.plan = model, plan

    def covers(self) -> str:
        return (
            f"{self.model.name} gives {self.plan.goal.guarantee()} for every string within the "
            f"radius in {self.plan.rules.describe()}. Not covered: edits outside the model's "
            "window, on or beside its special tokens, or that spell one or leave the text blank."
        )

    def certificate(self, example: Example, result: Result) -> Certificate:
        if result.error or result.output is None:
            raise InputError(result.error)
        record = uncertified(example, "exact")
        record["output"], record["notes"] = result.output, result.notes
        record["covers"], record["correct"] = self.covers(), self._is_correct(example)
        if record["correct"] is False and self.model.task.truth(example) is None:
            record["notes"] = [*result.notes, CHANGED_BY_DEFENCE]
        record["untested"] = result.status in ("untested", "skipped")
        if result.status == "robust":
            record["radius"], record["certified"] = self.plan.max_edits, True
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
        if self.model.task.truth(example) is None and self.model.undefended is None:
            return None
        # A result keeps only the output's string, and a task may need its value.
        strings = self.model.input_of(example, self.plan.options["prefix"])
        clean = observed(self.model, example, strings, self.model.reply(strings))
        if self.model.task.truth(example) is None:
            return False if is_changed_by_defence(clean, self.plan) else None
        return self.model.task.is_correct(clean, example)
