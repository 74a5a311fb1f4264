"""An audit records what each line found in each row, and sums that up in `audit.json`.

The rows are stored in `audit.jsonl`.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NotRequired, TypedDict

from seqfool.commands.audit.advice.record import Advice
from seqfool.core.cost import Usage
from seqfool.core.result import (
    CHANGED_BY_DEFENCE,
    FOR_REVIEW,
    FORMAT_VERSION,
    Apart,
    Comparison,
    ModelDescription,
    Result,
)
from seqfool.metrics.paired import Difference, WorseRow
from seqfool.metrics.statistics import Interval, Shares
from seqfool.reporting.wording import Verdict

METHOD = "audit"
"""An audit's run and its results carry this as their `method`."""
AUDIT_FILE, ROWS_FILE = "audit.json", "audit.jsonl"
MOST_EDITS = 3
SIZES = range(1, MOST_EDITS + 1)

Break = dict[str, Any]
"""A break holds the fields in which a success differs from its clean row."""
_FIELDS_OF_A_BREAK = (
    "adversarial",
    "adversarial_pair",
    "adversarial_output",
    "adversarial_top",
    "adversarial_value",
    "adversarial_columns",
    "crash",
    "edits",
    "distance",
    "levenshtein",
    "minimal",
    "outcome",
    "measures",
)

_ONLY_IF_SET = ("apart", "judged", "is_too_noisy", "spent", "groups", "is_absent")

Flag = Literal[
    "unstable", "depends_on_batch", "zero_gradient", "random_did_better", "lost_to_defence"
]
"""A flag marks behaviour of the model that puts a row's findings in question.

Only stored rows are `unstable`: an audit that sees a model sample starts again.
"""


def break_of(success: Result) -> Break:
    stored = success.to_dict()
    names = (*_FIELDS_OF_A_BREAK, "columns") if success.adversarial_columns else _FIELDS_OF_A_BREAK
    # The usual answer of a model that samples may be worded otherwise in each pass.
    clean = ("output", "top", "value") if success.noise else ()
    own: list[str] = [name for name in ("comparison", "rewrites") if name in stored]
    own += ["notes"] * (FOR_REVIEW in success.notes)
    return {name: stored[name] for name in (*names, *clean, *own)}


def with_break(result: Result, found: Break) -> Result:
    return Result.from_dict({**result.to_dict(), "comparison": None, **found, "status": "success"})


@dataclass
class Finding:
    """A finding is what one line of the audit found in one row.

    A line of `audit.jsonl` has a row's `id`, its `result`, and its `findings` by line. If a row has
    several lines there, the last counts.
    """

    tested: bool = False
    """A row is tested if some edit of the line could be tried."""
    edits: int | None = None
    """This many edits broke the row, and no fewer were found to."""
    example: Break | None = None
    """These fields of a result describe the smallest break."""
    proved: bool = False
    """A row is proved if every single edit was tried, and none broke the row."""
    judged: bool = False
    """Every single edit was tried, some changed the reply, and the judge found no break."""
    broken: list[float] = field(default_factory=list)
    """A sampled line keeps the share of its draws that broke the row, at each size."""
    queries: int = 0
    """The line asked for this many strings."""
    up_to: int = 0
    """The line is complete on the row up to this size. A gate's work alone leaves it at 0."""
    searches: list[str] = field(default_factory=list)
    """These searches have been run, and are not run again."""
    changed: float = 0
    """This share of the draws, or 1 for a search, changed the output by too little to count."""
    flagged: list[float] = field(default_factory=list)
    """A guard flagged this share of the draws at each size. A search that met a flag gives 1."""
    is_withheld: bool = False
    """A proof was stored, and counts only once it is repeated, since the model may have changed."""
    apart: dict[str, Apart] = field(default_factory=dict)
    """Single edits, or the smallest draws, made these changes, which are no breaks."""
    groups: dict[str, list[int]] = field(default_factory=dict)
    """Of each group of rewrites, so many were tried by themselves, and so many broke the row."""
    is_absent: bool = False
    """The row is wrong, and so is not searched, but no edit of the line can occur in it."""
    is_too_noisy: bool = False
    """The answer to the clean text varies too much for any edit to be told from chance."""

    @property
    def size(self) -> int:
        """Return the size that a new break must be under to count."""
        return self.edits or MOST_EDITS + 1

    @property
    def has_no_edit(self) -> bool:
        """Tell whether the line was tried, and none of its edits turned out to be possible."""
        return not self.tested and bool(self.up_to or self.searches or self.broken)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if value or name not in _ONLY_IF_SET
        }

    @property
    def is_swept(self) -> bool:
        """Tell whether every single edit was tried without a break, with a judge or without."""
        return self.proved or self.judged

    def keep(self, success: Result, edits: int) -> None:
        self.tested, self.edits, self.example = True, edits, break_of(success)
        if edits == 1:
            self.proved = self.judged = self.is_withheld = self.is_too_noisy = False

    def complete(self, size: int) -> None:
        self.up_to, self.is_withheld = max(self.up_to, size), False

    def contradicts(self, other: "Finding") -> bool:
        """Tell whether one finding has a single edit that breaks the row, and the other a proof."""
        pairs = (self, other), (other, self)
        return any(a.edits == 1 and (b.is_swept or b.is_withheld) for a, b in pairs)

    def add(self, other: "Finding") -> None:
        """Take in what was found anew, without knowing this finding. Newer draws replace older."""
        if other.broken or other.size < self.size:
            self.edits, self.example = other.edits, other.example
        if len(other.broken) > len(self.broken) or set(other.searches) - set(self.searches):
            self.queries += other.queries
        self.broken[: len(other.broken)] = other.broken
        self.flagged[: len(other.flagged)] = other.flagged
        self.apart = other.apart | self.apart
        self.searches = list(dict.fromkeys([*self.searches, *other.searches]))
        self.tested, self.proved = self.tested or other.tested, self.proved or other.proved
        self.up_to, self.changed = max(self.up_to, other.up_to), max(self.changed, other.changed)
        self.judged |= other.judged
        self.groups, self.is_absent = other.groups or self.groups, self.is_absent or other.is_absent
        self.is_too_noisy = (self.is_too_noisy or other.is_too_noisy) and self.edits != 1
        self.proved &= not (other.changed or other.judged)
        self.is_withheld &= not (other.proved or other.changed)


class StageRecord(TypedDict):
    edits: int | None
    queries: int


@dataclass
class AuditedRow:
    """An audited row holds a finding for each line that has been measured on it."""

    result: Result
    """The result has the clean answer, and the smallest break that an attacker found."""
    findings: dict[str, Finding] = field(default_factory=dict)
    """A row in error has none, and those of a wrong row are empty."""
    stages: dict[str, StageRecord] = field(default_factory=dict)
    flags: set[Flag] = field(default_factory=set)
    rate: float | None = None
    """Natural typos were put in this share of the words."""
    seconds: float = 0.0
    spent: int = 0
    """Where `--max-queries` limits them, this many replies have been asked for."""

    @property
    def id(self) -> int:
        return self.result.id

    @property
    def error(self) -> str | None:
        return self.result.error

    @property
    def is_right(self) -> bool:
        return self.result.status != "error" and self.result.correct is not False

    @property
    def is_inconsistent(self) -> bool:
        return bool(self.flags & {"unstable", "depends_on_batch"})

    @property
    def is_too_noisy(self) -> bool:
        return any(finding.is_too_noisy for finding in self.findings.values())

    @property
    def is_lost_to_defence(self) -> bool:
        """Tell whether the clean row is wrong only because of the defence."""
        return "lost_to_defence" in self.flags or CHANGED_BY_DEFENCE in self.result.notes

    @property
    def proofs(self) -> set[str]:
        """Name the lines under which every single edit was tried, without a break."""
        return {name for name, finding in self.findings.items() if finding.is_swept}

    def finding(self, line: str) -> Finding:
        """Return a line's finding, which is added if the row has none."""
        return self.findings.setdefault(line, Finding())

    def note_the_judge(self, passed: Comparison | None) -> None:
        """Record that a judge let a changed reply pass, unless the row is broken."""
        if passed and self.result.status != "success":
            self.result = replace(self.result, comparison=passed)

    def drop_proofs(self) -> None:
        for finding in self.findings.values():
            finding.proved = finding.judged = False

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "id": self.id,
            **{n: value for n, value in vars(self).items() if value or n not in _ONLY_IF_SET},
            "result": self.result.to_dict(),
            "findings": {name: each.to_dict() for name, each in self.findings.items()},
            "flags": sorted(self.flags),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "AuditedRow":
        return cls(
            Result.from_dict(stored["result"]),
            {name: Finding(**each) for name, each in stored["findings"].items()},
            stored["stages"],
            set(stored["flags"]),
            stored["rate"],
            stored["seconds"],
            stored.get("spent", 0),
        )


class TimedModel(ModelDescription, total=False):
    is_cheap: bool
    """An audit's `run.json` records whether the model was quick enough to try every edit."""
    max_queries: int
    """It also records any limit on a row's queries, even the default one."""


Stop = Literal["gate", "--minutes", "--max-requests", "interrupted"]
"""An audit that left some of its work undone says why."""


class Cost(TypedDict):
    rows: int
    strings: int
    seconds: float | None


class GateRecord(TypedDict):
    gate: str
    fail_under: float | None
    passed: bool | None
    verdict: Verdict | None
    failure: str | None
    bounds: list[float] | None
    draws: int | None
    cost_of_finishing: Cost | None


class BaselineRecord(TypedDict):
    run: str
    verdict: Verdict
    failure: str | None
    rows: int
    lines: dict[str, Difference]
    worse: list[WorseRow]
    better: NotRequired[list[str]]
    """Under these lines the model is significantly better than the baseline's."""
    warnings: list[str]


class VariationMetrics(TypedDict):
    description: str
    rows: int
    broke: int
    accuracy: float | None
    interval: Interval
    proved: float | None


class LineNoise(TypedDict):
    rate: float
    """On the rows that the line tested, this share of the replies to clean text meet the goal."""
    unedited: float | None
    """A sampled line would have this accuracy if its edits did nothing."""
    p_value: float | None


class NoiseFloor(TypedDict):
    samples: int
    rate: float | None
    too_noisy: int
    lines: dict[str, LineNoise]


class ChangeMetrics(TypedDict):
    rows: int
    """The kind of edit can occur in this many rows, and the rest is of those alone."""
    right: int
    broke: int
    accuracy: float | None
    interval: Interval
    proved: float | None
    for_review: bool
    groups: dict[str, list[int]]


class TaskMetric(TypedDict):
    clean: float | None
    typo: float | None


class Group(TypedDict):
    name: str
    rows: int
    clean_accuracy: float
    human_typos: float | None
    typos: float | None
    accuracy: float
    """This, its interval and `is_weaker` are under the grouping's `line`."""
    interval: Interval
    is_weaker: bool


class Grouping(TypedDict):
    by: str
    column: str | None
    line: str
    groups: list[Group]


class Confusion(TypedDict):
    label: str
    becomes: str
    rows: int
    example: str


class BrokenExample(TypedDict):
    figure: str
    result: dict[str, Any]


class StageTotals(TypedDict):
    stage: str
    rows: int
    broke: int
    queries: int


class Audit(GateRecord):
    """An audit's record is what `audit.json` holds. A field named `figure` names a line.

    Attributes:
        model, threat_model, judge, warnings: As they are printed.
        rows, rows_given, labelled, errors: The rows audited, in the input, with a label and in
            error.
        untested, crashed, fell_short: The rows that allow no typo, that an edit crashed, and that
            no typo broke though edits changed the output.
        lines, measured: For each line, the most edits asked for, and the rows on which it is
            complete at one edit.
        stopped: Why work was left undone: `gate`, `--minutes`, `--max-requests` or `interrupted`.
        clean_accuracy, clean_interval: The accuracy on clean text, with a 95% Wilson interval.
        accuracy, intervals: The same for each line, under the keys `"1"` to `"3"`: the number of
            edits or, for `natural_typos`, the multiple of `rate`. What was not measured is None. A
            worst case above its `proved` is an upper bound.
        proved: Each line's lower bound under one edit, or None where no proof was affordable.
        costs: The accuracy that each line takes over all the rows, the largest first.
        variations: For each everyday variation, its `description`, the `rows` in which it can
            occur, how many it `broke`, and its `accuracy`, `interval` and `proved`.
        changes: The same for each change that is not a typo, with the rows that are `right`,
            whether it is `for_review`, and its `groups`.
        metrics: The task's own metrics, such as `f1`: `clean`, and with the breaking `typo` in each
            row that has one.
        outcomes, apart: For each line, the rows with each outcome, and with each change that is no
            break.
        shares: Behind a guard, the shares `right`, `flagged` and `silently_wrong`, for `clean` and
            for each line but the variations.
        noise: For a model that samples, the `samples`, the mean `rate` of noise, and the rows that
            are `too_noisy`. Its `lines` have their own `rate`, and a sampled one its accuracy if
            `unedited` and the `p_value` of its edits.
        groupings: Each has what it goes `by`, the `line` that it compares, and `groups` with a
            `name`, `rows`, `clean_accuracy`, `human_typos`, `typos`, that line's `accuracy` and
            `interval`, and `is_weaker`.
        confusions: For many classes, each `label`, what it `becomes`, in how many `rows`, and an
            `example`.
        fragile_words, examples: Words, with how often their edits broke a row; and some broken
            rows, each with its `figure` and `result`.
        advice: The `Advice`, or None.
        gate, fail_under: The gate's line and its threshold.
        verdict, passed, failure: `passed`, `failed` or `undecided`; whether it is the first; and
            why not. They cover both the gate and the baseline, and are None without either.
        bounds, draws: The gate's lower and upper bound, and for a sampled line the draws behind
            them.
        cost_of_finishing: For a gate that ran out of budget, the `rows` still to prove, their
            `strings`, and the `seconds` that those would take.
        baseline: The earlier audit's folder as `run`, this test's own `verdict` and `failure`, the
            `rows` compared, and its `lines` and the rows that got `worse`, as in a `Comparison`.
        stages: For each of the attacker's searches, the `rows` that it got, how many it `broke`,
            and its `queries`.
        rate, max_queries: Those options, as they were applied.
        seconds, usage: The time of the searches, and any requests, as in a `Summary`.
        format_version: The version of this record.
    """

    format_version: int
    model: str
    threat_model: str
    judge: str | None
    rows: int
    rows_given: int
    lines: dict[str, int]
    measured: dict[str, int]
    stopped: Stop | None
    labelled: int
    errors: int
    untested: int
    crashed: int
    fell_short: int
    clean_accuracy: float | None
    clean_interval: Interval
    rate: float | None
    accuracy: dict[str, dict[str, float | None]]
    intervals: dict[str, dict[str, Interval]]
    proved: dict[str, float | None]
    shares: dict[str, Shares] | None
    noise: NoiseFloor | None
    max_queries: int | None
    variations: dict[str, VariationMetrics]
    changes: dict[str, ChangeMetrics]
    costs: dict[str, float]
    metrics: dict[str, TaskMetric]
    outcomes: dict[str, dict[str, int]]
    apart: dict[str, dict[str, int]]
    groupings: list[Grouping]
    confusions: list[Confusion]
    baseline: BaselineRecord | None
    fragile_words: dict[str, int]
    examples: list[BrokenExample]
    advice: Advice | None
    stages: list[StageTotals]
    seconds: float
    warnings: list[str]
    usage: NotRequired[Usage]


def has_failed_its_gate(audit: Audit) -> bool:
    """Tell whether `--fail-under` failed the audit, and not only its baseline."""
    of_the_baseline = audit["baseline"] and audit["baseline"]["failure"]
    return audit["verdict"] == "failed" and audit["failure"] != of_the_baseline
