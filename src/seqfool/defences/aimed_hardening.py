"""Adversarial training that spends its time on learning, and little on the search."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from seqfool.core.model import Model
from seqfool.defences.aiming import Aim, worst_of
from seqfool.defences.hardening import HardeningJob, through
from seqfool.defences.lessons import Lesson
from seqfool.defences.sites import MoveTokens
from seqfool.defences.weaknesses import Weaknesses
from seqfool.edits.space import EditSpace
from seqfool.models.tensors import learning
from seqfool.training.precision import mixed_precision

CLEAN_SHARE = 1 / 8
GIVING_UP = 0.7
"""The exponent of the generalised cross-entropy (1 - p^q) / q, which at 0 is the usual one."""
TRANSFORMER_RATE = 5e-5
EMBEDDING_RATE = 6
"""As a multiple of a transformer's. Each token's embedding is met in few steps."""


class AimedHardeningJob(HardeningJob):
    most_steps = 1000

    def optimizers(self) -> list[Optimizer]:
        if not self.student.is_transformer:
            return super().optimizers()
        rate = self.recipe.learning_rate or TRANSFORMER_RATE
        table = set(self.student.embedding.parameters())
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in weights if each not in table]},
            {"params": [each for each in weights if each in table], "lr": EMBEDDING_RATE * rate},
        ]
        return [AdamW(groups, lr=rate, fused=True)]

    @cached_property
    def _weaknesses(self) -> Weaknesses:
        """Made at the first step, when a checkpoint has restored `carried`."""
        return Weaknesses(self.student, self.teacher.average_vector, self.carried)

    @cached_property
    def _move_tokens(self) -> MoveTokens:
        return MoveTokens()

    def loss(self, step: int) -> Tensor:
        random = Random(f"{self.seed}/{step}")
        clean, to_edit = self._lessons(step, random)
        with self._precision():  # Or the model's noise would be measured anew at each change.
            pipeline = self._pipeline()
        edited = through(pipeline, self._edited(pipeline, to_edit, random), random)
        with self._weaknesses.watching(to_edit, edited):
            losses = self._losses(edited)
        if self.student.task.has_labels:
            # An edit may take away all the evidence. Such a row can only be learnt by heart.
            return (-torch.expm1(-GIVING_UP * losses) / GIVING_UP).mean()
        both = (losses, self._losses(through(pipeline, clean, random)))
        return (
            torch.stack([each.sum() / max(len(each), 1) for each in both]).mean().requires_grad_()
        )

    def _edited(self, pipeline: Model, lessons: list[Lesson], random: Random) -> list[Lesson]:
        assert pipeline.gradients  # A model without both gets another method.
        assert pipeline.scores
        candidates, queries = [], self.attack.options["max_queries"] or 1
        for strings, answer in lessons:
            if self.student.task.has_labels and random.random() < CLEAN_SHARE:
                candidates.append([strings])
                continue
            space = EditSpace(pipeline, strings, self.attack.rules)
            aim = Aim(
                space, answer, pipeline.gradients, self._weaknesses, self._move_tokens, random
            )
            candidates.append(aim.candidates(queries, self.attack.max_edits))
        with self._precision():
            worst = worst_of(pipeline.scores, lessons, candidates)
        return [Lesson(new, old.answer) for new, old in zip(worst, lessons, strict=True)]

    def _losses(self, lessons: list[Lesson]) -> Tensor:
        # A transformer learns without dropout, so that it meets the very edits that were rated.
        with self._precision(), nullcontext() if self.student.is_transformer else learning():
            return self.student.losses([i for i, _ in lessons], [a for _, a in lessons]).float()

    def _precision(self) -> AbstractContextManager[None]:
        is_safe = self.student.is_transformer and self.student.task.has_labels
        return mixed_precision(self.student.device) if is_safe else nullcontext()
