"""`--baseline` holds an audit against an earlier one of the same rows, and fails if it is worse."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from operator import neg, sub
from pathlib import Path
from typing import cast

from seqfool.commands.audit.built_in import LINES, NATURAL_TYPOS, shown_lines
from seqfool.commands.audit.gate import DEPENDS_ON_BATCH
from seqfool.commands.audit.kind_lines import BRIEF
from seqfool.commands.audit.page import is_audit, load_audit
from seqfool.commands.audit.record import Audit, AuditedRow, BaselineRecord, TimedModel
from seqfool.commands.audit.rows import AuditRun, rows_of
from seqfool.commands.audit.wording import line_text, stop_text
from seqfool.commands.report.comparison import answer_of, is_left_out
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Description
from seqfool.core.utils import counted, percent
from seqfool.metrics.gate import FOREIGN, MISREAD, NOT_TESTED, Answers, truth_of
from seqfool.metrics.paired import (
    CLEAN,
    OF_THE_MODEL,
    Difference,
    Outcomes,
    WorseRow,
    difference,
    p_text,
    paired_places,
)
from seqfool.metrics.statistics import LEVEL, regression_p_values
from seqfool.options.declaring import flag
from seqfool.options.shared import PathLike
from seqfool.reporting.marks import clipped
from seqfool.reporting.wording import Verdict, first_few
from seqfool.runs import migrate
from seqfool.runs.run import RUN_FILE, load_run, read_description, task_of

log = logging.getLogger("seqfool")

FEWEST_ROWS = 5
"""With fewer, even a loss of every row could come from tossing a coin."""
TOO_FEW = f"the baseline is right on under {FEWEST_ROWS} rows, and no loss of so few is significant"
FROM_BEST_TO_WORST = [None, "passed", "undecided", "failed"]
AGAIN = "make the baseline again"
OTHER_SAMPLES = (
    "the two audits drew different numbers of samples, and so were not equally likely to find a "
    f"break. Give both the same --samples, and {AGAIN}"
)
ONE_ANSWER = "the model gives one answer to every row, which the baseline's model did not"
UNSURE = (
    "the judge is unsure of replies that it was not unsure of before. Give both audits "
    "--strict-judge, which counts those as broken"
)


@dataclass(frozen=True)
class Baseline:
    folder: Path
    rows: AuditRun
    lines: list[str]
    ids: dict[int, int]
    """Each row of the new audit maps to the same row in the baseline."""
    warnings: list[str]

    @classmethod
    def checked(
        cls,
        folder: Path,
        out: Path | None,
        description: Description,
        examples: Iterable[Example],
        asked: Collection[str],
        for_review: Container[str] = (),
    ) -> "Baseline":
        """Open the baseline of an audit, and refuse it unless the two can be compared."""
        if not ((folder / RUN_FILE).is_file() and is_audit((run := load_run(folder)).description)):
            raise InputError(f"{folder} holds no audit. Give --baseline the --out of an audit.")
        if out and out.resolve() == folder.resolve():
            raise InputError("--out would replace the baseline. Choose another folder.")
        rows, name = rows_of(run), f"The baseline in {folder}"
        stored = load_audit(rows, folder)
        lines, own = _compared(asked, for_review), _compared(stored["lines"], for_review)
        if missing := [line for line in lines if line not in stored["lines"]]:
            raise InputError(
                f"{name} lacks these lines: {', '.join(missing)}. Give --only {','.join(own)}, or "
                f"{AGAIN}."
            )
        # A gate's searches give its line an accuracy, but leave the rows unfinished.
        answered = (row for row in rows if not row.error)
        is_short = any(LINES[line].is_unmeasured(row) for row in answered for line in lines)
        if is_short or len(rows) < stored["rows_given"]:
            raise InputError(
                f"{name} is unfinished. Repeat its command, without --fail-under, to finish it."
            )
        if others := _other_settings(rows.description, description, NATURAL_TYPOS.name in lines):
            raise InputError(f"{name} differs: {'; '.join(others)}. Give the same, or {AGAIN}.")
        ids = _paired(rows, examples, name, task_of(run).has_labels)
        if _has_too_few(rows):
            log.warning("The verdict will be undecided, since %s.", TOO_FEW)
        warnings = []
        if unused := [line for line in own if line not in asked]:
            warnings.append(
                "These lines of the baseline are not compared, since this audit lacks them: "
                f"{', '.join(unused)}. --only adds them."
            )
            log.warning("%s", warnings[0])
        return cls(folder, rows, lines, ids, warnings)

    def judge(self, run: AuditRun, audit: Audit, outdated: Container[int], model: Model) -> None:
        """Add the comparison to the record, whose verdict then covers its gate and the baseline.

        The `outdated` rows were stored earlier, and have yet to be done again.
        """
        tables: dict[str, Outcomes] = {name: Counter() for name in (CLEAN, *self.lines)}
        losses, lost, is_whole = [], [], len(run) == audit["rows_given"]
        for row in run:
            old = self.rows.row(self.ids[row.id])
            # A row that the baseline could not answer would count as a gain, and hide a loss.
            if old.error or (row.id in outdated and not row.error):
                is_whole &= bool(old.error)
                continue
            pairs = {name: pair for name in tables if (pair := _withstood(old, row, name))}
            is_whole &= len(pairs) == len(tables)
            pairs = {n: pair for n, pair in pairs.items() if not is_left_out(n, old, row)}
            for name, pair in pairs.items():
                tables[name][pair] += 1
            losses.append(tuple(sub(*pairs.get(name, (0, 0))) for name in tables))
            if names := [name for name, (then, now) in pairs.items() if then > now]:
                answers = {name: [answer_of(old, name), answer_of(row, name)] for name in names}
                lost.append((row.id, row.result.text, answers))
        p_values = dict(zip(tables, regression_p_values(losses), strict=True)) if losses else {}
        lines = {name: difference(table, p_values[name]) for name, table in tables.items() if table}
        worse = [
            WorseRow(id=number, text=text, figure=worst, answers=answers[worst])
            for number, text, answers in lost
            for worst in [CLEAN if CLEAN in answers else min(answers, key=p_values.__getitem__)]
            # By chance, a model that samples does worse on some rows in every audit.
            if not audit["noise"] or any(lines[name]["significant"] for name in answers)
        ]
        gains = regression_p_values([tuple(map(neg, each)) for each in losses]) if losses else []
        verdict: Verdict = "failed" if (failure := _regression(lines)) else "passed"
        if not failure and (objection := self._objection(run, audit, is_whole, model)):
            verdict = "undecided"
            failure = f"undecided: the model cannot be held against the baseline, since {objection}"
        audit["baseline"] = BaselineRecord(
            run=str(self.folder),
            verdict=verdict,
            failure=failure,
            rows=len(losses),
            lines=lines,
            worse=sorted(worse, key=lambda row: p_values[row["figure"]]),
            better=[name for name, p in zip(tables, gains, strict=False) if p < LEVEL],
            warnings=(warnings := [*self.warnings, *self._warnings_of_other_searches(run)]),
        )
        audit["warnings"] += warnings
        if FROM_BEST_TO_WORST.index(verdict) > FROM_BEST_TO_WORST.index(audit["verdict"]):
            audit["verdict"], audit["failure"] = verdict, failure
            audit["passed"] = verdict == "passed"

    def _objection(self, run: AuditRun, audit: Audit, is_whole: bool, model: Model) -> str | None:
        """Say why finding no regression shows nothing."""
        if not is_whole:
            return stop_text(audit)
        if _has_too_few(self.rows):
            return TOO_FEW
        if run.description["language_doubt"]:
            return FOREIGN
        if len({each.description["settings"].get("samples") for each in (run, self.rows)}) > 1:
            return OTHER_SAMPLES
        if any(row.is_inconsistent for row in run):
            return DEPENDS_ON_BATCH
        if run.description["model"]["doubt"] in audit["warnings"]:
            return MISREAD
        if not any(finding.tested for row in run for finding in row.findings.values()):
            return NOT_TESTED
        # Without labels, such a model would be right on every row, and withstand every edit.
        now, then = ({row.result.output for row in rows} - {None} for rows in (run, self.rows))
        if len(now) == 1 < len(then):
            return ONE_ANSWER
        answers = Answers(model)
        for result in (row.result for row in run):
            answers.add(result.id, result.output, truth_of(result), result.correct)
        is_unsure = (_is_unsure(r) > _is_unsure(self.rows.row(self.ids[r.id])) for r in run)
        return answers.objection or (UNSURE if any(is_unsure) else None)

    def _warnings_of_other_searches(self, run: AuditRun) -> Iterator[str]:
        def is_exhaustive(rows: AuditRun, name: str) -> set[bool]:
            """Tell whether every row that withstood the line is proved to. None may have."""
            line = LINES[name]
            proofs = [line.is_proved(row) for row in rows if line.withstood(row)]
            return {all(proofs)} if proofs and not line.is_sampled else set()

        if unequal := [
            name
            for name in self.lines
            if len(is_exhaustive(run, name) | is_exhaustive(self.rows, name)) == 2
        ]:
            yield (
                f"Only one of this audit and its baseline tried every edit under: "
                f"{', '.join(unequal)}. A difference there may be the search's, not the model's."
            )


def _is_unsure(row: AuditedRow) -> bool:
    """Tell whether a judge that is not strict let a reply pass, though it was unsure of it."""
    found = row.result.comparison
    return row.result.status != "success" and found is not None and found["verdict"] == "unsure"


def changes_in(folder: PathLike | None) -> dict[str, bool] | None:
    """Say of each line in a baseline whether it was searched briefly, so that both audits agree."""
    if folder is None or not Path(folder, RUN_FILE).is_file():
        return None
    if not is_audit((run := load_run(folder)).description):
        return None
    brief: dict[str, bool] = {}
    for row in rows_of(run):
        for name, finding in row.findings.items():
            brief[name] = brief.get(name, False) or BRIEF.name in finding.searches
    return brief


def leeway(folder: PathLike | None) -> float:
    """Scale the time under which every edit is tried, so that both audits are searched alike.

    Otherwise a quicker machine would find more breaks, and a slower one would hide some.
    """
    return {None: 1, False: 0, True: 10}[timed_model(folder).get("is_cheap")]


def timed_model(folder: PathLike | None) -> TimedModel:
    """Return how the baseline's model was searched, or nothing if there is no baseline."""
    is_run = folder is not None and Path(folder, RUN_FILE).is_file()
    return cast(TimedModel, read_description(Path(folder))["model"] if folder and is_run else {})


def _compared(names: Collection[str], for_review: Container[str]) -> list[str]:
    """Leave out a control, such as random typos, and lines for review, unless those are all."""
    lines = [line for line in shown_lines(names) if line.name in names]
    kept = [line for line in lines if line.table and line.name not in for_review]
    return [line.name for line in kept or lines]


def _has_too_few(rows: AuditRun) -> bool:
    return sum(row.is_right for row in rows) < FEWEST_ROWS


def _withstood(old: AuditedRow, new: AuditedRow, name: str) -> tuple[float, float] | None:
    """Return how much of a line a row withstood in the baseline and now, if that is known yet."""
    if name == CLEAN:
        return float(old.is_right), float(new.is_right)
    line = LINES[name]
    is_known = new.error or not line.is_unmeasured(new)
    return (line.withstood(old), line.withstood(new)) if is_known else None


def _regression(lines: dict[str, Difference]) -> str | None:
    fallen = sorted((each["p_value"], name) for name, each in lines.items() if each["significant"])
    if not fallen:
        return None
    (p_value, name), *others = fallen
    before, after = percent(lines[name]["before"]), percent(lines[name]["after"])
    also = f". It is also worse {first_few([line_text(n) for _, n in others])}" if others else ""
    return (
        f"the model is significantly worse than the baseline: accuracy {line_text(name)} fell "
        f"from {before} to {after} ({p_text(p_value)}){also}"
    )


def _other_settings(stored: Description, new: Description, uses_the_rate: bool) -> list[str]:
    """Name what differs in the edits or the goal. The model and how it is asked may change."""
    then, now = migrate.settings(stored), migrate.settings(new)
    free = (*OF_THE_MODEL, "samples", *(() if uses_the_rate else ("rate",)))
    found = [
        f"{flag(name)} was {then.get(name) or 'not given'}"
        for name in then | now
        if name not in free and (then.get(name) or None) != (now.get(name) or None)
    ]
    if stored["model"]["task"] != new["model"]["task"]:
        return [*found, f"its output was read as {stored['model']['reading']}"]
    # A goal's threshold may come from the model, and then shows only in its words.
    old, own = (re.findall(r"\d+", each["broken_when"]) for each in (stored, new))
    return found or ([f"a row was broken when {stored['broken_when']}"] if old != own else [])


def _paired(
    rows: AuditRun, examples: Iterable[Example], name: str, may_rename: bool
) -> dict[int, int]:
    """Pair the rows by their text. `may_rename` lets every label have another name."""
    stored, ids, labels = dict(enumerate(row.result for row in rows)), {}, set()
    places = paired_places(stored.values(), examples)
    remedy = f"Give the same rows, or {AGAIN}."
    for place, example in enumerate(examples):
        if (old := stored.pop(places.get(place, -1), None)) is None:
            raise InputError(f"{name} lacks row {example.id}, {clipped(example.text)!r}. {remedy}")
        ids[example.id] = old.id
        then, now = (
            each.reference if each.label is None else str(each.label) for each in (old, example)
        )
        labels.add((then, now))
        is_renamed = may_rename and None not in (then, now)
        if then != now and not is_renamed:
            raise InputError(f"{name} has another right answer for row {example.id}. {remedy}")
    if extra := next(iter(stored.values()), None):
        raise InputError(
            f"{name} has {counted(len(stored), 'row')} that the input lacks, such as "
            f"{clipped(extra.text)!r}. {remedy}"
        )
    if any(len(set(side)) < len(labels) for side in zip(*labels, strict=True)):
        raise InputError(f"{name} has other labels for some rows. {remedy}")
    return ids
