"""An audit's figures, warnings and gate, from its results."""

from collections.abc import Sequence
from typing import TypedDict

from seqfool.core.crashes import CRASHED
from seqfool.core.description import Description, basis_of
from seqfool.core.phrases import counted
from seqfool.core.result import AUDITED_EDITS, FORMAT_VERSION, RANDOM_STAGE, Battery, Result
from seqfool.core.task import Task
from seqfool.edits.languages.recognising import doubt_of_run
from seqfool.metrics.gate import gate_failure
from seqfool.metrics.intervals import Interval, rate, wilson_interval
from seqfool.metrics.labels import is_at_chance
from seqfool.metrics.summary import Tally
from seqfool.metrics.task_metrics import Metric, task_metrics

SIZES = range(1, AUDITED_EDITS + 1)
TRACKS = ("typos", "any_edit", "random_typos")
FEWEST_ROWS = 50
RANDOM_MAY_WIN = 0.1


class StageTotals(TypedDict):
    stage: str
    rows: int
    broke: int
    queries: int


class Audit(TypedDict):
    """The fields are described in docs/audit.md."""

    format_version: int
    model: str
    threat_model: str
    rows: int
    rows_given: int
    labelled: int
    errors: int
    untested: int
    crashed: int
    fell_short: int
    clean_accuracy: float | None
    clean_interval: Interval
    accuracy: dict[str, dict[str, float | None]]
    intervals: dict[str, dict[str, Interval]]
    metrics: dict[str, Metric]
    stages: list[StageTotals]
    seconds: float
    warnings: list[str]
    fail_under: float | None
    passed: bool | None
    failure: str | None


class Hardening(TypedDict):
    """What `harden` did, with the audits around it."""

    format_version: int
    out: str
    method: str
    steps: int
    rows: int
    before: Audit | None
    after: Audit | None


def threat_model(description: Description) -> str:
    model = description["model"]
    basis = basis_of(description)
    if constraints := description["settings"].get("constraints"):
        basis = f"Every edit must also be allowed by {' and '.join(constraints)}. {basis}"
    if field := description["settings"].get("field"):
        basis = f"Only the {field} is edited. {basis}"
    language, others = description.get("language"), "make real words or touch spaces"
    letters = language["letters"] if language else "a to z"
    non_word = f"a non-word in {language['name']}" if language else "a non-word"
    typo = f"inserts, deletes or replaces one letter ({letters}) of a word, or swaps two,"
    if language and language["slips_by_sound"]:
        typo = "replaces one character by another of the same sound, or one Latin letter,"
        others = "make real words, or drop, double or swap characters"
    typo += f" and leaves {non_word}"
    if model["unit"] == "word":
        others = "replace whole words"
    return (
        f"The attacker knows the model and may make up to {AUDITED_EDITS} edits to a text. A typo "
        f"{typo}. Edits of any kind may also {others}, which can change the right answer, so "
        f"they are counted apart. {basis} A search can miss an edit, so the true accuracy may be "
        "lower."
    )


def summarise_audit(
    results: Sequence[Result], description: Description, task: Task, fail_under: float | None = None
) -> Audit:
    counts = _Counts(description, task, doubt_of_run(results, description))
    for result in results:
        counts.add(result)
    tally, rows = counts.tally, counts.rows
    failure = None if fail_under is None else counts.failure(fail_under)
    return Audit(
        format_version=FORMAT_VERSION,
        model=description["model"]["name"],
        threat_model=threat_model(description),
        rows=rows,
        rows_given=description["input"]["rows"],
        labelled=tally.labelled,
        errors=tally.counts["error"],
        untested=counts.untested,
        crashed=tally.outcomes[CRASHED],
        fell_short=tally.fell_short,
        clean_accuracy=rate(counts.right, rows),
        clean_interval=wilson_interval(counts.right, rows),
        accuracy={
            track: {str(size): rate(counts.withstood(track, size), rows) for size in SIZES}
            for track in TRACKS
        },
        intervals={
            track: {
                str(size): wilson_interval(round(counts.withstood(track, size)), rows)
                for size in SIZES
            }
            for track in TRACKS
        },
        metrics=task_metrics(results, task),
        stages=list(counts.stages.values()),
        seconds=tally.seconds,
        warnings=counts.warnings(),
        fail_under=fail_under,
        passed=None if fail_under is None else failure is None,
        failure=failure,
    )


def _allows_no_typo(battery: Battery) -> bool:
    if "no_typo_possible" in battery:
        return battery["no_typo_possible"]
    # The first release stored no such flag, but it could draw no random typo for such a row.
    return not battery["typo_edits"] and not battery["stages"][RANDOM_STAGE]["queries"]


class _Counts:
    def __init__(self, description: Description, task: Task, language_doubt: str | None) -> None:
        self.language_doubt = language_doubt
        self.tally, self.given = Tally(task), description["input"]["rows"]
        self._doubt = description["model"].get("doubt")
        self.stages: dict[str, StageTotals] = {}
        self.untested = self.unstable = self.zero_gradient = self.random_did_better = 0
        self._lost = {(track, size): 0.0 for track in TRACKS for size in SIZES}
        """The rows that were right, and that were broken or could not be tested."""

    @property
    def rows(self) -> int:
        return self.tally.rows - self.tally.counts["error"]

    @property
    def right(self) -> int:
        return self.rows - self.tally.wrong

    def withstood(self, track: str, size: int) -> float:
        return self.right - self._lost[track, size]

    def add(self, result: Result) -> None:
        self.tally.add(result)
        battery = result.battery or {}
        if battery.get("unstable"):
            self.unstable += 1
        if result.status == "skipped" and result.correct is not False:
            # Its clean answer already meets the goal, so no edit was tried.
            self.untested += 1
            self._lost = {key: lost + 1 for key, lost in self._lost.items()}
        if "stages" not in battery:
            return
        if battery["zero_gradient"]:
            self.zero_gradient += 1
        if battery["random_did_better"]:
            self.random_did_better += 1
        self._add_losses(result, battery)
        if result.status == "untested":
            return
        for name, stage in battery["stages"].items():
            totals = self.stages.setdefault(
                name, StageTotals(stage=name, rows=0, broke=0, queries=0)
            )
            totals["rows"] += 1
            totals["queries"] += stage["queries"]
            if stage["edits"]:
                totals["broke"] += 1

    def _add_losses(self, result: Result, battery: Battery) -> None:
        untested, typo_edits = _allows_no_typo(battery), battery["typo_edits"]
        if untested:
            self.untested += 1
        for size, share in zip(SIZES, battery["random_broken"], strict=True):
            self._lost["random_typos", size] += 1 if untested else share
            if untested or (typo_edits and typo_edits <= size):
                self._lost["typos", size] += 1
            if untested or (result.distance and result.distance <= size):
                self._lost["any_edit", size] += 1

    def failure(self, fail_under: float) -> str | None:
        withstood = round(self.withstood("typos", 1))
        failure = gate_failure(
            "accuracy under one typo",
            fail_under,
            withstood=withstood,
            failed=self.rows - withstood - self.untested,
            untested=self.untested,
            errors=self.tally.counts["error"],
            not_reached=self.given - self.tally.rows,
            is_foreign=self.language_doubt is not None,
        )
        if self.unstable and not failure:
            return "the model answers at random, so no figure can be trusted"
        if self.doubt and not failure:
            return "no typo broke any row, but the model's output may be misread"
        return failure

    @property
    def doubt(self) -> str | None:
        return self._doubt if self.tally.may_be_misread() else None

    def warnings(self) -> list[str]:
        return [
            *filter(None, [self.language_doubt, self.doubt]),
            *self.tally.reading_warnings(),
            *self._of_rows_left_out(),
            *self.tally.crash_warnings(),
            *self._of_the_model(),
        ]

    def _of_rows_left_out(self) -> list[str]:
        tally, found = self.tally, []
        if self.rows < FEWEST_ROWS:
            found.append(
                f"Only {counted(self.rows, 'row')} could be audited, so the figures are rough: "
                f"read their intervals, and give {FEWEST_ROWS} or more."
            )
        if tally.rows < self.given:
            found.append(
                f"The audit stopped after {tally.rows:,} of {self.given:,} rows. Repeat it with "
                "the same --out to go on."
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
        if is_at_chance(tally.confusion, tally.labelled - tally.wrong, tally.labelled):
            found.append(
                "The model's clean accuracy cannot be told from answering at random, or from "
                "always giving the commonest label. Check the model and the labels."
            )
        return found
