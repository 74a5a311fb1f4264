"""Classifiers whose labels are given as choices: once for all rows, or by each row."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqfool.core.choices import CHOICES, choices_in
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model


def entailment_among(labels: Sequence[str]) -> int | None:
    """The label that makes a classifier an NLI model, which can take choices."""
    return next((n for n, label in enumerate(labels) if label.lower().startswith("entail")), None)


class OffersChoices(Model):
    """Without `labels`, each row brings its own choices."""

    def choices_of(self, example: Example) -> Sequence[str]:
        return self.labels or choices_in(example)

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return super().input_of(example, prefix).with_choices(self.choices_of(example))

    def supplied(self, example: Example) -> Mapping[str, str]:
        return {CHOICES: ", ".join(self.choices_of(example))}

    def columns_of(self, example: Example) -> dict[str, Any]:
        own = {} if self.labels else {CHOICES: example.columns.get(CHOICES)}
        return super().columns_of(example) | own
