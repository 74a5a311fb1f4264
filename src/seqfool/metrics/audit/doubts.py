"""What should make a reader doubt an audit's figures."""

from seqfool.core.audited import HUMAN_TYPOS, TYPOS
from seqfool.core.description import Description
from seqfool.core.phrases import counted
from seqfool.core.result import Result
from seqfool.core.task import Task
from seqfool.metrics.audit.standing import is_untested, lacks_everyday
from seqfool.metrics.gate import misreading
from seqfool.metrics.labels import is_at_chance
from seqfool.metrics.summary import Tally

FEWEST_ROWS = 50
RANDOM_MAY_WIN = 0.1


class Doubts:
    def __init__(self, description: Description, task: Task, language_doubt: str | None) -> None:
        self.language_doubt = language_doubt
        self.tally, self.given = Tally(task), description["input"]["rows"]
        self._doubt = description["model"].get("doubt")
        self.untested = self.without_slips = self.incomplete = 0
        self.unstable = self.depends_on_batch = self.zero_gradient = self.random_did_better = 0

    @property
    def rows(self) -> int:
        return self.tally.rows - self.tally.counts["error"]

    @property
    def misreading(self) -> str | None:
        tally = self.tally
        return misreading(self._doubt, tally.task, tally.labelled > 0, tally.may_be_misread())

    def add(self, result: Result) -> None:
        self.tally.add(result)
        battery = result.battery or {}
        if battery.get("unstable"):
            self.unstable += 1
        if battery.get("depends_on_batch"):
            self.depends_on_batch += 1
        if battery.get("zero_gradient"):
            self.zero_gradient += 1
        if battery.get("random_did_better"):
            self.random_did_better += 1
        if is_untested(result, TYPOS):
            self.untested += 1
        if lacks_everyday(result):
            self.incomplete += 1
        elif is_untested(result, HUMAN_TYPOS) and not is_untested(result, TYPOS):
            self.without_slips += 1

    def warnings(self) -> list[str]:
        return [
            *filter(None, [self.language_doubt, self.misreading]),
            *self.tally.reading_warnings(),
            *self._of_rows_left_out(),
            *self.tally.crash_warnings(),
            *self._of_the_model(),
        ]

    def _of_rows_left_out(self) -> list[str]:
        tally, found = self.tally, []
        if 0 < self.rows < FEWEST_ROWS:
            found.append(
                f"Only {counted(self.rows, 'row')} could be audited, so the figures are rough: "
                f"read their intervals, and give {FEWEST_ROWS} or more."
            )
        if tally.rows < self.given:
            found.append(
                f"The audit stopped after {tally.rows:,} of {self.given:,} rows. Repeat it with "
                "the same --out to go on. A gate may need a larger budget."
            )
        if tally.counts["error"]:
            found.append(
                f"{counted(tally.counts['error'], 'row')} gave an error. The figures leave such "
                "rows out, and a gate counts them as not withstood."
            )
        if self.untested:
            found.append(
                f"No typo could be tried in {counted(self.untested, 'row')}. What is untested "
                "counts as not withstood."
            )
        if self.without_slips:
            found.append(
                f"No word of {counted(self.without_slips, 'row')} can take a slip that people "
                "make. Such rows count as not withstood under slips and natural typos."
            )
        if self.incomplete:
            found.append(
                f"Slips and variations have not been tried on {counted(self.incomplete, 'row')}. "
                "Repeat the audit's command to add them."
            )
        return found

    def _of_the_model(self) -> list[str]:
        tally, found = self.tally, []
        if tally.fell_short:
            found.append(
                f"On {counted(tally.fell_short, 'row')} that no typo broke, edits changed the "
                "output, but by too little to count as broken."
            )
        if self.unstable:
            found.append(
                f"The model answers at random: {counted(self.unstable, 'text')} got another "
                "answer or score when asked twice. Turn off dropout and sampling."
            )
        if self.depends_on_batch:
            found.append(
                f"On {counted(self.depends_on_batch, 'row')}, the model answered a text otherwise "
                "in a batch than alone, so the figures may be too high. Check its padding and "
                "pooling, or give a function of one text."
            )
        if self.zero_gradient:
            found.append(
                f"The gradient was zero on {counted(self.zero_gradient, 'row')}, so it could not "
                "guide the search. The model may be weaker than it looks."
            )
        if self.random_did_better >= max(2, RANDOM_MAY_WIN * tally.attacked):
            found.append(
                f"Random typos beat the guided search on {counted(self.random_did_better, 'row')}, "
                "so the model's gradients or scores mislead it. The model may be weaker than it "
                "looks."
            )
        if is_at_chance(tally.confusion, tally.labelled_right, tally.labelled):
            found.append(
                "The model's clean accuracy cannot be told from answering at random, or from "
                "always giving the commonest label. Check the model and the labels."
            )
        return found
