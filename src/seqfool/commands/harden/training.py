"""Each step of adversarial training takes some clean rows, and the same rows edited."""

import hashlib
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from seqfool.commands.harden import HardenOptions
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.following import followed_example
from seqfool.core.inputs import MAIN_FIELD, Input
from seqfool.core.model import (
    Model,
    Trainable,
    columns_of,
    full_fingerprint,
    input_of,
    language_model_of,
)
from seqfool.core.replies import Answer
from seqfool.core.result import texts_of, with_edits_of
from seqfool.core.rewrites import Rewritten, renamed
from seqfool.data.languages import fingerprint_unless_english
from seqfool.defences.pipeline import defend
from seqfool.defences.wrapper import Prefix, stages_of
from seqfool.edits.rewrite_space import edit_space
from seqfool.models.backends.tensors import learning
from seqfool.options.config import stored_settings
from seqfool.options.declaring import listed
from seqfool.search.attack import attack_examples, strongest_edit
from seqfool.search.plan import Plan
from seqfool.training.trainer import Job

WORDS_OF_CONTEXT = 60
WORDS_TO_CONTINUE = 60
FEWEST_STEPS = 30
STORED_OPTIONS = ("method", "steps", "rows_a_step", "learning_rate", "epsilon")
FGSM_STEP = 0.2
"""The default epsilon is this share of the mean size of an embedding's coordinate."""


class Sample(NamedTuple):
    """A sample is an input, with the answer that it is trained to get."""

    input: Input
    answer: Answer


def with_inputs(samples: Sequence[Sample], inputs: Sequence[Input]) -> list[Sample]:
    return [Sample(new, old.answer) for new, old in zip(inputs, samples, strict=True)]


def through(pipeline: Model, samples: Sequence[Sample], random: Random) -> list[Sample]:
    """Return the samples as they reach the bare model, behind its defences."""
    inputs = [sample.input for sample in samples]
    for stage in stages_of(pipeline)[0]:
        inputs = stage.passed_on(inputs, random)
    return with_inputs(samples, inputs)


def mean_of(losses: Tensor) -> Tensor:
    """Return the mean loss, or a zero that can be differentiated if there is none."""
    return losses.mean() if len(losses) else losses.sum().requires_grad_()


def _samples_of(
    teacher: Trainable, example: Example, prefix: str, random: Random
) -> tuple[Sample, Sample]:
    """Return the sample of the clean row, and the one whose input is to be edited.

    A row without a label or a reference gets the answer that `teacher` gives to its clean text.
    """
    strings = input_of(teacher, example, prefix)
    if answer := teacher.right_answer(example, strings):
        sample = Sample(strings, answer)
    elif language_model_of(teacher) and (parts := _from_running_text(teacher, strings, random)):
        return parts
    else:
        sample = Sample(strings, teacher.replies([strings])[0].answer)
    return sample, sample


def _from_running_text(
    teacher: Trainable, strings: Input, random: Random
) -> tuple[Sample, Sample] | None:
    """Return samples of the whole line after its first word, and of one word at a random cut."""
    text = strings.text
    runs = [run.span() for run in re.finditer(r"\s*\S+", text)]
    pieces = teacher.pieces([text[start:end] for start, end in runs])
    words = [(span, ids) for span, ids in zip(runs, pieces, strict=True) if ids]
    if len(words) < 2:
        return None
    first = random.randrange(max(len(words) - WORDS_TO_CONTINUE, 1))

    def sample(cut: int, count: int) -> Sample:
        start = words[max(cut - WORDS_OF_CONTEXT, first)][0][0]
        context = strings.with_field(MAIN_FIELD, text[start : words[cut][0][0]].lstrip())
        ids = [token for _, own in words[cut : cut + count] for token in own]
        if count > 1 and cut + count >= len(words):
            ids += teacher.pieces([teacher.line_end])[0]
        return Sample(context, Answer("", tuple(ids[: teacher.longest_answer])))

    return sample(first + 1, WORDS_TO_CONTINUE), sample(random.randrange(first + 1, len(words)), 1)


class HardeningJob(Job):
    """Train a copy of a model on the edits that `attack` finds or allows."""

    kind = "hardening"
    validations = 1
    most_default_steps = 300

    def __init__(
        self, original: Trainable, examples: Sequence[Example], options: HardenOptions, attack: Plan
    ) -> None:
        self.teacher, self.options, self.attack = original, options, attack
        self.student = original.copied()
        self.network = self.student.module.float()
        if not any(weight.requires_grad for weight in self.network.parameters()):
            self.network.requires_grad_(True)
        self.examples, self.seed, self.carried = examples, options["seed"], {}
        self.steps_an_epoch = math.ceil(len(examples) / options["rows_a_step"])
        usual_steps = min(max(self.steps_an_epoch, FEWEST_STEPS), self.most_default_steps)
        self.steps = options["steps"] or usual_steps
        self.config = {
            "from": full_fingerprint(original),
            **{name: options.get(name) for name in STORED_OPTIONS},
            "attack": stored_settings(attack.options, options["defence"]),
        }
        if fingerprint := fingerprint_unless_english(attack.rules.language):
            self.config["language"] = fingerprint
        # Checkpoints store this fingerprint, so its form must stay.
        rows: Sequence[object] = [(e.text, e.pair, e.label, e.reference) for e in examples]
        if any(columns := [columns_of(original, example) for example in examples]):
            rows = list(zip(rows, columns, strict=True))
        self.data_fingerprint = hashlib.sha256(repr(rows).encode()).hexdigest()
        self._epoch: tuple[int, list[Sequence[Example]]] = (-1, [])

    def optimizers(self) -> list[Optimizer]:
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        rate = self.options["learning_rate"] or self.student.learning_rate
        return [AdamW(weights, lr=rate, fused=True)]

    def validate(self) -> dict[str, float]:
        return {}

    def save_model(self, out: Path) -> None:
        self.student.save(out)

    def _rows(self, step: int) -> Sequence[Example]:
        """Return a batch of rows of like length, since padding costs as much as text."""
        epoch, number = divmod(step, self.steps_an_epoch)
        if self._epoch[0] != epoch:
            random, size = Random(f"{self.seed}/epoch {epoch}"), self.options["rows_a_step"]
            rows = sorted(self.examples, key=lambda row: len(row.text) * random.uniform(0.9, 1.1))
            batches = [rows[at : at + size] for at in range(0, len(rows), size)]
            self._epoch = (epoch, random.sample(batches, len(batches)))
        return self._epoch[1][number]

    def _samples(self, step: int, random: Random) -> tuple[list[Sample], list[Sample]]:
        """Return the samples of the clean rows, and those whose inputs are to be edited."""
        own = (each.text for each in listed(self.options["defence"]) if isinstance(each, Prefix))
        prefix = self.options["prefix"] or next(own, "")
        pairs = [_samples_of(self.teacher, row, prefix, random) for row in self._rows(step)]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def _pipeline(self) -> Model:
        """Defend the model anew, so that no answers of its earlier weights stay cached."""
        return defend(self.student, self.options["defence"], language=self.attack.rules.language)

    def loss(self, step: int) -> Tensor:
        random = Random(f"{self.seed}/{step}")
        clean, to_edit = self._samples(step, random)
        pipeline = self._pipeline()
        loss = self._mean_loss(through(pipeline, clean, random))
        inputs = [sample.input for sample in to_edit]
        if (method := self.options["method"]) == "none":
            return loss
        if method == "attack":
            inputs = self._attacked(pipeline, self._rows(step), inputs)
        elif method == "typos":
            inputs = [self._with_typos(pipeline, strings, random) for strings in inputs]
        samples = map(self._edited_sample, self._rows(step), to_edit, inputs)
        edited = through(pipeline, list(samples), random)
        return (loss + (self._loss_after_fgsm if method == "fgsm" else self._mean_loss)(edited)) / 2

    def _edited_sample(self, row: Example, clean: Sample, strings: Input) -> Sample:
        """Make the answer follow any rewrite. Where it cannot, the row is trained on as it is."""
        if not isinstance(strings, Rewritten):
            return Sample(strings, clean.answer)
        if self.teacher.task.has_labels:
            label = renamed(clean.answer.text, strings.renames, has_markers=True)
            is_kept = label == clean.answer.text
            return Sample(strings, clean.answer if is_kept else self.teacher.answer(label))
        with suppress(InputError):
            if answer := self.teacher.right_answer(followed_example(row, strings), strings):
                return Sample(strings, answer)
        return clean if strings.renames or strings.alternatives else Sample(strings, clean.answer)

    def _losses(self, samples: Sequence[Sample]) -> Tensor:
        with learning():
            return self.student.losses([i for i, _ in samples], [a for _, a in samples])

    def _mean_loss(self, samples: Sequence[Sample]) -> Tensor:
        return mean_of(self._losses(samples))

    def _attacked(
        self, pipeline: Model, examples: Sequence[Example], inputs: Sequence[Input]
    ) -> list[Input]:
        rows = [
            replace(example.unlabelled(), id=number, **texts_of(strings))
            for number, (example, strings) in enumerate(zip(examples, inputs, strict=True))
        ]
        found = attack_examples(pipeline, rows, self.attack, len(rows), attack=strongest_edit)
        results = sorted(found, key=lambda result: result.id)
        if all(result.error for result in results):
            raise InputError(f"No row of a step could be attacked. {results[0].error}")
        return [
            with_edits_of(result, old) if result.adversarial else old
            for result, old in zip(results, inputs, strict=True)
        ]

    def _with_typos(self, pipeline: Model, strings: Input, random: Random) -> Input:
        space = edit_space(pipeline, strings, self.attack.rules)
        drawn = space.sample(random.randint(1, self.attack.max_edits), random)
        return drawn.input if drawn and space.within_limits([drawn]) else strings

    def _loss_after_fgsm(self, samples: Sequence[Sample]) -> Tensor:
        embedding = self.student.embedding
        size = float(next(embedding.parameters()).detach().abs().mean())
        epsilon = self.options["epsilon"] or FGSM_STEP * size
        probes: list[Tensor] = []

        def add_a_probe(_module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
            probes.append(torch.zeros_like(output, requires_grad=True))
            return output + probes[-1]

        with embedding.register_forward_hook(add_a_probe):
            loss = self._mean_loss(samples)
        if not probes:
            return loss
        slopes = iter(torch.autograd.grad(loss, probes, materialize_grads=True))
        with embedding.register_forward_hook(
            lambda _m, _i, out: out + epsilon * next(slopes).sign()
        ):
            return self._mean_loss(samples)
