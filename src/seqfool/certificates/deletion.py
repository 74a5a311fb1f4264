"""Certificates of the classifier that deletion smooths."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqfool.core.certificate import Certificate, uncertified
from seqfool.core.edits import Input
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.defences.smoothing import Deletion, certify_by_deletion

_UNITS = {"char": "character", "word": "word"}


@dataclass(frozen=True)
class DeletionCertifier:
    model: Model
    deletion: Deletion
    alpha: float
    seed: int
    radius: int
    prefix: str
    later_defences: Sequence[str]

    def covers(self) -> str:
        unit, rate = self.deletion.unit, self.deletion.rate
        chain = ",".join([f"deletion:{unit}:{rate:g}", *self.later_defences])
        return (
            f"With {100 * (1 - self.alpha):g}% confidence, the smoothed classifier gives the same "
            f"answer after any insertions, deletions and substitutions of any {_UNITS[unit]}s, up "
            "to the radius in all. A swap costs two. Not covered: the plain model. "
            f"--defence {chain} estimates the smoothed one from a sample, so it can differ where "
            "the vote is close."
        )

    def certificate(self, example: Example) -> Certificate:
        strings = self.model.input_of(example, self.prefix)
        random = np.random.default_rng([self.seed, *_digest(strings)])
        choice, lower, upper, radius = certify_by_deletion(
            self.model, strings, self.deletion, self.alpha, random
        )
        label = self.model.labels[choice]
        record = uncertified(example, "deletion")
        record["covers"], record["bounds"] = self.covers(), {"lower": lower, "upper": upper}
        record["correct"] = self.model.is_right(label, example.label)
        if radius is None:
            record["abstained"] = True
            record["correct"] = None if record["correct"] is None else False
        else:
            record["output"], record["radius"] = label, radius
            record["certified"] = radius >= self.radius
        return record


def _digest(strings: Input) -> bytes:
    """A row's share of its seed. Stored certificates were drawn with it, so it must not change."""
    form = f"Input(text={strings.text!r}, pair={strings.pair!r}, prefix={strings.prefix!r})"
    return hashlib.sha256(form.encode()).digest()
