"""A fix is timed as it is deployed: one text at a time, and with no cache of the audit's."""

import time
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from seqfool.commands.audit.advice.record import Latency, Trial
from seqfool.core.capabilities import checking
from seqfool.core.errors import may_be_the_text
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Reply
from seqfool.models.wrapper import Proxy

TYPOS = "wrod wonderfl goodfilm wonder ful"


class Stopwatch(Proxy):
    """Time the model once for each call. A fix that repeats the call is charged that time again.

    So every fix meets the same times of the model, and a server is not paid twice for one text.
    """

    def __init__(self, inner: Model) -> None:
        super().__init__(inner)
        self.seconds_spared = 0.0
        self._known: dict[tuple[Input, ...], tuple[list[Reply], float]] = {}

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        if (call := tuple(inputs)) in self._known:
            self.seconds_spared += self._known[call][1]
        else:
            started = time.perf_counter()
            with checking() if self.is_remote else nullcontext():  # A known reply takes no time.
                replies = self.inner.replies(inputs)
            self._known[call] = replies, time.perf_counter() - started
        return list(self._known[call][0])

    def latency(self, deployed: Model, inputs: Sequence[Input]) -> Latency | None:
        """Time `deployed`, which stands around this stopwatch, on each input alone."""
        # The first typo of each kind loads word lists, which is no cost of a text.
        first = [each.with_values((f"{each.text} {TYPOS}", *each.values[1:])) for each in inputs]
        times = [self._seconds(deployed, strings) for strings in (*first[:1], *inputs)][1:]
        if not (answered := [each for each in times if each is not None]):
            return None
        median, p95 = np.percentile(answered, [50, 95]).tolist()
        return Latency(median_seconds=median, p95_seconds=p95)

    def _seconds(self, deployed: Model, strings: Input) -> float | None:
        self.seconds_spared, started = 0.0, time.perf_counter()
        try:
            deployed.replies([strings])
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return None
        return time.perf_counter() - started + self.seconds_spared


def compare_latency(trial: Trial, without: Latency | None) -> None:
    if (own := trial["latency"]) and without and without["median_seconds"]:
        trial["cost"] = own["median_seconds"] / without["median_seconds"]
        trial["added_seconds"] = own["median_seconds"] - without["median_seconds"]
