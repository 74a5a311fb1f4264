"""An audit records what each line found in each row, and sums that up in `audit.json`.

A row is stored as a result, with its findings under `battery`. So every command that reads a run
reads an audit too. docs/audit.md describes the fields.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, get_args

from seqfool.core.result import Result
from seqfool.metrics.statistics import Interval

METHOD = "audit"
"""An audit's run and its results carry this as their `method`."""
AUDIT_FILE, GATE_FILES = "audit.json", "gate-*.jsonl"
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

Flag = Literal["unstable", "depends_on_batch", "zero_gradient", "random_did_better"]
"""A flag marks behaviour of the model that puts a row's findings in question."""


def break_of(success: Result) -> Break:
    stored = success.to_dict()
    names = (*_FIELDS_OF_A_BREAK, "columns") if success.adversarial_columns else _FIELDS_OF_A_BREAK
    return {name: stored[name] for name in names}


def with_break(result: Result, found: Break) -> Result:
    return Result.from_dict({**result.to_dict(), **found, "status": "success"})


@dataclass
class Finding:
    """A finding is what one line of the audit found in one row."""

    tested: bool = False
    """A row is tested if some edit of the line could be tried."""
    edits: int | None = None
    """This many edits broke the row, and no fewer were found to."""
    example: Break | None = None
    proved: bool = False
    """A row is proved if every single edit was tried, and none broke the row."""
    broken: list[float] = field(default_factory=list)
    """A sampled line keeps the share of its draws that broke the row, at each size."""
    queries: int = 0

    @property
    def size(self) -> int:
        """Return the size that a new break must be under to count."""
        return self.edits or MOST_EDITS + 1

    def keep(self, success: Result) -> None:
        self.edits, self.example = success.distance, break_of(success)


class StageRecord(TypedDict):
    edits: int | None
    queries: int


@dataclass
class AuditedRow:
    """An audited row holds a finding for each line that has been measured on it."""

    result: Result
    """The result has the clean answer, and the smallest break that an attacker found."""
    findings: dict[str, Finding] = field(default_factory=dict)
    """A row that is skipped or in error has none."""
    stages: dict[str, StageRecord] = field(default_factory=dict)
    flags: set[Flag] = field(default_factory=set)
    rate: float | None = None
    """Natural typos were put in this share of the words."""

    @property
    def is_right(self) -> bool:
        return self.result.status != "error" and self.result.correct is not False

    @property
    def has_proofs(self) -> bool:
        return any(finding.proved for finding in self.findings.values())

    def drop_proofs(self) -> None:
        for finding in self.findings.values():
            finding.proved = False

    def to_result(self) -> Result:
        stored: dict[str, Any] = {"unstable": False, **_pack(self)}
        return replace(self.result, battery=stored | dict.fromkeys(sorted(self.flags), True))

    @classmethod
    def from_result(cls, result: Result) -> "AuditedRow":
        stored = result.battery or {}
        return cls(
            replace(result, battery=None),
            _unpack(stored, result) if "stages" in stored else {},
            stored.get("stages", {}),
            {flag for flag in get_args(Flag) if stored.get(flag)},
            stored.get("everyday", {}).get("rate"),
        )


def audited_rows(results: Iterable[Result], unproved: Collection[int] = ()) -> Iterator[AuditedRow]:
    """Read stored rows. The proofs of those whose ids are in `unproved` do not count."""
    for row in map(AuditedRow.from_result, results):
        if row.result.id in unproved:
            row.drop_proofs()
        yield row


# The stored format gives each of these lines a place of its own. Any other goes under `lines`.
_ATTACKER = ("typos", "any_edit", "random_typos")
_USERS = ("natural_typos", "human_typos")
_VARIATIONS = "case punctuation quotes accents forms spaces contractions ocr confusables".split()


def _pack(row: AuditedRow) -> dict[str, Any]:
    if not row.findings:
        return {}
    others = dict(row.findings)
    typos, _, random = map(others.pop, _ATTACKER)
    natural, human = map(others.pop, _USERS)
    variations = {name: others.pop(name) for name in _VARIATIONS}
    stored = {
        "typo_edits": typos.edits,
        "no_typo_possible": not typos.tested,
        "random_broken": random.broken,
        "random_did_better": False,
        "zero_gradient": False,
        "stages": row.stages,
        "proved": [name for name in _ATTACKER if row.findings[name].proved],
        "everyday": {
            "no_slip_possible": not human.tested,
            "slips": human.example,
            "proved": human.proved,
            "rate": row.rate,
            "natural_broken": natural.broken,
            "natural": natural.example,
            "variations": {
                name: {"broken": each.example, "proved": each.proved}
                for name, each in variations.items()
                if each.tested
            },
            "queries": sum(each.queries for each in (natural, human, *variations.values())),
        },
    }
    return stored | ({"lines": {n: vars(each) for n, each in others.items()}} if others else {})


def _unpack(stored: dict[str, Any], result: Result) -> dict[str, Finding]:
    has_typos, proved = not stored["no_typo_possible"], stored.get("proved", ())
    smallest = break_of(result) if result.edits else None
    typo = smallest if stored["typo_edits"] == result.distance else None
    attacker = (
        Finding(has_typos, stored["typo_edits"], typo, "typos" in proved),
        Finding(result.status != "untested", result.distance, smallest, "any_edit" in proved),
        Finding(has_typos, broken=stored["random_broken"]),
    )
    findings = dict(zip(_ATTACKER, attacker, strict=True))
    if everyday := stored.get("everyday"):
        tested, typo = not everyday["no_slip_possible"], everyday["slips"]
        users = (
            Finding(tested, example=everyday["natural"], broken=everyday["natural_broken"]),
            Finding(tested, typo and typo["distance"], typo, everyday["proved"]),
        )
        users[0].queries = everyday["queries"]  # Only their sum is stored.
        findings |= zip(_USERS, users, strict=True)
        findings |= {name: Finding() for name in _VARIATIONS}
        for name, each in everyday["variations"].items():
            findings[name] = Finding(True, each["broken"] and 1, each["broken"], each["proved"])
    return findings | {name: Finding(**each) for name, each in stored.get("lines", {}).items()}


Verdict = Literal["passed", "failed", "undecided"]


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


class VariationMetrics(TypedDict):
    description: str
    rows: int
    broke: int
    accuracy: float | None
    interval: Interval
    proved: float | None


class TaskMetric(TypedDict):
    clean: float | None
    typo: float | None


class Group(TypedDict):
    name: str
    rows: int
    clean_accuracy: float
    human_typos: float | None
    typos: float
    interval: Interval
    is_weaker: bool


class Grouping(TypedDict):
    by: str
    column: str | None
    groups: list[Group]


class BrokenExample(TypedDict):
    figure: str
    result: dict[str, Any]


class StageTotals(TypedDict):
    stage: str
    rows: int
    broke: int
    queries: int


class Trial(TypedDict):
    defence: str
    figure: str
    rows: int
    before: float | None
    after: float | None
    gained: float | None
    p_value: float | None
    proved: float | None
    clean_rows: int
    clean_lost: float | None
    cost: float | None
    added_seconds: float | None
    helps: bool
    error: str | None


class Advice(TypedDict):
    share: float
    seconds: float
    trials: list[Trial]
    recommended: str | None
    command: str | None
    code: str | None


class Audit(GateRecord):
    """`audit` returns this, and `audit.json` holds it. Its `figure` fields name lines."""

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
    rate: float | None
    accuracy: dict[str, dict[str, float | None]]
    intervals: dict[str, dict[str, Interval]]
    proved: dict[str, float | None]
    variations: dict[str, VariationMetrics]
    metrics: dict[str, TaskMetric]
    groupings: list[Grouping]
    fragile_words: dict[str, int]
    examples: list[BrokenExample]
    advice: Advice | None
    stages: list[StageTotals]
    seconds: float
    warnings: list[str]
