"""Classification gives a text one label. Other tasks share its way of finding a label by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from seqfool.core.capabilities import ModelVocabulary, Outputs
from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, Example, choice_named, choices_in
from seqfool.core.goal import AwayFromAnswer, Goal, Screen, TowardsAnswer
from seqfool.core.model import Model, Observation, columns_of
from seqfool.core.result import Description, Result
from seqfool.core.task import AnyOtherOutput, Task

ABSTAINED = "(abstained)"
"""A defence gives this answer where it cannot tell the label."""


class Classification(Task):
    name = "classification"
    output_type = "the likeliest label"
    answers = "labels"
    function_returns = ("probabilities", "logits", "label")
    has_labels = True
    answer_form = "one label: a string, an integer or a bool"

    def is_answer(self, value: Any) -> bool:
        label = value.item() if getattr(value, "ndim", None) == 0 else value
        return (
            label.is_integer() if isinstance(label, float) else isinstance(label, str | int | Enum)
        )

    def default_goal(self) -> Goal:
        return OtherLabel()

    def goal_towards(self, model: Model, target: str) -> Goal:
        Outputs.of(model).answer(target)  # This refuses an unknown label.
        return ChosenLabel(target)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        if prediction.output == ABSTAINED:
            return False  # Otherwise a model that never answers would look robust.
        if isinstance(example.label, list):
            raise InputError(
                f"The row's label is the list {example.label!s:.60}, and "
                f"{prediction.model.name} gives one answer. Give the row one label, or add "
                "--label-column none."
            )
        return None if example.label is None else _has_label(prediction, example.label)

    def right_answer(self, success: Result, run: Description) -> dict[str, Any] | None:
        if success.adversarial_output == success.output:
            return None
        # The whole file showed how a label names a choice, and a few rows may not.
        is_a_choice = CHOICES in success.columns and not str(success.output).isdecimal()
        return {"label": success.output if is_a_choice or success.label is None else success.label}


class ChoiceByPrompt(Classification):
    """A generator chooses, and a question's numbers may decide which choice is right."""

    keeps_digits = True


class OtherLabel(AnyOtherOutput):
    broken_when = "the label changes"

    def screen(self, clean: Observation) -> Screen:
        return AwayFromAnswer(clean, decides=True)


@dataclass(frozen=True)
class ChosenLabel(Goal):
    label: str
    broken_when = "the label becomes {goal.label!r}"
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return _has_label(edited, self.label)

    def screen(self, clean: Observation) -> Screen:
        label = self.label
        if _has_own_choices(clean):
            label = choice_named(clean.input.choices, label)
        return TowardsAnswer(clean, Outputs.of(clean.model).answer(label), decides=True)


def _has_own_choices(prediction: Observation) -> bool:
    return bool(prediction.input.choices) and not Outputs.of(prediction.model).labels


def _choices_shown(prediction: Observation) -> list[str]:
    """Return the row's choices, if a template shows them to a model with labels of its own."""
    if prediction.input.choices or CHOICES not in columns_of(prediction.model, prediction.example):
        return []
    try:
        return choices_in(prediction.example)
    except InputError:
        return []


def _has_label(prediction: Observation, label: object) -> bool:
    model, output = prediction.model, prediction.output
    if _has_own_choices(prediction):
        return output == choice_named(prediction.input.choices, label)
    if choices := _choices_shown(prediction):
        # It may answer with a choice's text, or as the labels do, with a letter or a number.
        gives_strings = ModelVocabulary.of(model).gives_strings
        if output in choices and (gives_strings or not output.isdecimal()):
            name = prediction.example.label_name if label == prediction.example.label else None
            return output == (name if name in choices else choice_named(choices, label))
        if gives_strings:
            return output.casefold() == str(label).casefold()
    return Outputs.of(model).matches(output, str(label))


def folded(label: str) -> str:
    return label.strip().casefold()


def as_digits(text: str) -> str:
    """Return "false" and "true" as the numbers of their classes, and other text as it is."""
    return {"false": "0", "true": "1"}.get(folded(text), text)


def label_named(text: str, labels: Sequence[str]) -> str | None:
    """Return the label that `text` spells, in any case."""
    if text in labels:
        return text
    return next((label for label in labels if folded(label) == folded(text)), None)


def label_numbered(text: str, labels: Sequence[str]) -> str | None:
    """Return the label at the index that `text` gives. Among 1, 2 and 3, 0 does not name 1."""
    if not (text.isdecimal() and int(text) < len(labels)):
        return None
    label = labels[int(text)]
    is_ambiguous = label.isdecimal() and int(text) != int(label) < len(labels)
    return None if is_ambiguous else label


def listed_label(text: str, labels: Sequence[str], model_name: str) -> str:
    """Return the label that `text` gives by its name or its index, or raise an InputError."""
    label = label_named(text, labels)
    if label is None and (label := label_numbered(as_digits(text).strip(), labels)) is None:
        listed = [f"{each} ({number})" for number, each in enumerate(labels)]
        raise unknown_label(text, model_name, listed)
    return label


def unknown_label(text: str, model_name: str, labels: Sequence[str]) -> InputError:
    listed = ", ".join(labels[:20])
    return InputError(f"{text!r} is not a label of {model_name}. Its labels are: {listed}.")
