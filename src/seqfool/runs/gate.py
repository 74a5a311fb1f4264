"""A detector with its threshold: choosing the judge, and calibrating or reading a calibration."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqfool.core.batches import in_batches
from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.core.settings import require_rate
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.detector import (
    UNCALIBRATED_THRESHOLD,
    Calibration,
    Detector,
    Suspect,
    threshold_for,
)
from seqfool.defences.wrapper import stages_of
from seqfool.models.judges import has_hf, load_judge
from seqfool.reporting.progress import Meter

log = logging.getLogger("seqfool")

FALSE_ALARMS = 0.05
ROWS_A_CALL = 32
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Gate:
    detector: Detector
    threshold: float
    is_calibrated: bool


@dataclass(frozen=True)
class GateMaker:
    """What the user gave that decides which model judges."""

    given: Any
    model: Model
    judge: Any
    device: str

    def _judge(self, saved: Calibration | None) -> tuple[Model, Any]:
        """The judge, and what named it."""
        if self.judge is None and self.model.task == "next_word":
            return stages_of(self.model)[1], self.given
        name = self.judge
        if name is None and saved:
            name = saved.named_judge()
        elif name is None and not has_hf():
            log.warning("Without the hf extra, the weak ptb-lstm is the judge.")
            name = "ptb-lstm"
        return load_judge(name, self.device), name

    def gate(
        self, clean: Inputs | None, calibration: PathLike | None, rate: float | None, progress: bool
    ) -> Gate:
        require_rate("false_alarms", rate, ends_allowed=False)
        path = None if calibration is None else Path(calibration)
        if clean is not None:
            return self._calibrated(clean, path, rate or FALSE_ALARMS, progress)
        if rate:
            raise InputError(
                "--false-alarms is reached on clean text. Give some with --clean FILE."
            )
        if path:
            saved = Calibration.read(path)
            return Gate(saved.detector(self._judge(saved)[0]), saved.threshold, True)
        log.warning("The threshold is a guess. Set it on your own text with --clean FILE.")
        return Gate(Detector(self._judge(None)[0]), UNCALIBRATED_THRESHOLD, False)

    def _calibrated(self, clean: Inputs, path: Path | None, rate: float, progress: bool) -> Gate:
        if path and path.exists():
            Calibration.read(path)  # Only a calibration may be written over.
        inputs = usable_inputs(Spool(clean))
        judge, name = self._judge(None)
        scores = [each.score for each in suspects_of(Detector(judge), inputs, progress)]
        if (len(scores) + 1) * rate < 1:
            log.warning(
                "With %d clean rows, false alarms may reach %.0f%%. Give at least %d.",
                len(scores),
                100 / (len(scores) + 1),
                round(1 / rate),
            )
        threshold = threshold_for(scores, rate)
        if path:
            name = os.fspath(name) if isinstance(name, str | os.PathLike) else judge.name
            name = os.path.abspath(name) if os.path.isdir(name) else name
            Calibration(name, judge.fingerprint(), threshold, rate, len(scores)).save(path)
        return Gate(Detector(judge), threshold, True)


def usable_inputs(examples: Spool) -> list[Input]:
    return [Input(example.text, example.pair) for example in examples.usable()]


def suspects_of(detector: Detector, inputs: Sequence[Input], progress: bool) -> list[Suspect]:
    found: list[Suspect] = []
    with Meter("Scoring", len(inputs), shown=progress) as meter:
        for batch in in_batches(inputs, ROWS_A_CALL):
            found += detector.suspects(batch)
            meter.update(len(found))
    return found
