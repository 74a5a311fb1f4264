"""An audit's record is computed from its stored rows: metrics, warnings and examples."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from seqfool.commands.audit.built_in import ANY_EDIT, BEST_EXAMPLES, LINES, TYPOS, every_line
from seqfool.commands.audit.groups import Columns, confusions, groupings
from seqfool.commands.audit.line import Line, Totals
from seqfool.commands.audit.noise import noise_floor
from seqfool.commands.audit.outcomes import outcomes_by_line
from seqfool.commands.audit.record import (
    Audit,
    AuditedRow,
    BrokenExample,
    Flag,
    GateRecord,
    StageTotals,
    Stop,
    TaskMetric,
    TimedModel,
)
from seqfool.commands.audit.rows import AuditRun
from seqfool.commands.audit.wording import leading_line
from seqfool.core.errors import CRASHED
from seqfool.core.result import (
    FORMAT_VERSION,
    SAMPLED,
    TOO_NOISY,
    Description,
    Result,
    describe_verdict,
    example_of,
)
from seqfool.core.task import Answered, Task
from seqfool.core.utils import counted
from seqfool.metrics.gate import labels_confirm, misreading
from seqfool.metrics.statistics import rate, shares, wilson_interval
from seqfool.metrics.summary import Tally, fragile_words, is_at_chance
from seqfool.reporting.marks import clipped

FEWEST_ROWS, EXAMPLES = 50, 3
RANDOM_MAY_WIN = 0.1
FLAG_WARNINGS: dict[Flag, str] = {
    "unstable": (
        "The model answers at random: the text of {rows} got another answer or score when asked "
        "twice. Repeat the audit to test it as a model that samples."
    ),
    "depends_on_batch": (
        "On {rows}, the model answered a text otherwise in a batch than alone, so the metrics may "
        "be too high. Check its padding and pooling, or give a function of one text."
    ),
    "zero_gradient": (
        "The gradient was zero on {rows}, so it could not guide the search. The model may be "
        "weaker than it looks."
    ),
    "random_did_better": (
        "Random typos beat the guided search on {rows}, so the model's gradients or scores mislead "
        "it. The model may be weaker than it looks."
    ),
}


def summarise_audit(
    run: AuditRun,
    task: Task,
    gate: GateRecord,
    columns: Columns | None,
    lines: dict[str, int],
    stopped: Stop | None,
) -> Audit:
    """Compute all but the advice. `lines` has the most edits that were asked of each line."""
    if stopped == "gate":
        run = run.with_a_gates_searches(gate["gate"])
    counts, results, description = _Counts(task, every_line(lines)), run.results, run.description
    for row in run:
        counts.add(row)
    tally, rows = counts.tally, counts.rows
    # An audit that ends with its gate is not meant to finish its lines.
    warnings = _warnings(counts, results, description, () if stopped == "gate" else lines)
    clean = shares(rows - tally.wrong, counts.flagged, rows)
    outcomes, apart = outcomes_by_line(run)
    audit = Audit(
        format_version=FORMAT_VERSION,
        model=description["model"]["name"],
        threat_model=threat_model(description, lines),
        judge=description.get("judge"),
        rows=rows,
        rows_given=description["input"]["rows"],
        lines=lines,
        measured={},
        stopped=stopped,
        labelled=tally.labelled,
        errors=tally.counts["error"],
        untested=counts.untested,
        crashed=tally.outcomes[CRASHED],
        fell_short=tally.fell_short,
        clean_accuracy=rate(rows - tally.wrong, rows),
        clean_interval=wilson_interval(rows - tally.wrong, rows),
        rate=counts.rate,
        accuracy={},
        intervals={},
        proved={},
        shares={"clean": clean} if clean and "may_flag" in description["model"] else None,
        noise=noise_floor(run, counts.lines.values(), description["settings"].get("samples")),
        max_queries=cast(TimedModel, description["model"]).get("max_queries"),
        variations={},
        changes={},
        costs={},
        metrics=_task_metrics(run, task),
        outcomes=outcomes,
        apart=apart,
        groupings=[],
        confusions=confusions(run, task),
        fragile_words=dict(fragile_words(results)),
        examples=_examples(run, lines, gate["gate"] if gate["failure"] else None),
        baseline=None,
        advice=None,
        stages=list(counts.stages.values()),
        seconds=run.seconds,
        warnings=list(dict.fromkeys(filter(None, warnings))),
        **gate,  # type: ignore[typeddict-item]  # The job adds any usage.
    )
    for name, line in counts.lines.items():
        line.summarise(counts.totals[name], audit)
    audit["costs"] = dict(sorted(audit["costs"].items(), key=lambda each: -each[1]))
    if leading := leading_line(audit):
        audit["groupings"] = groupings(run, task, columns or {}, leading)
    return audit


class _Counts:
    def __init__(self, task: Task, lines: Mapping[str, Line]) -> None:
        self.tally, self.totals = Tally(task), {name: Totals() for name in lines}
        self.lines = lines
        self.rows = self.untested = self.flagged = self.lost_to_defence = self.too_noisy = 0
        self.rate: float | None = None
        self.first_error = ""
        self.flags: Counter[Flag] = Counter()
        self.stages: dict[str, StageTotals] = {}
        self.only_untested_under: Counter[str] = Counter()
        """By line, these rows allow a typo but none of the line's edits."""

    def add(self, row: AuditedRow) -> None:
        self.tally.add(row.result)
        self.flags.update(row.flags)
        if row.result.status == "error":
            self.first_error = self.first_error or f"Row {row.result.id}: {row.result.error}"
            return
        self.rows, self.rate = self.rows + 1, row.rate or self.rate
        self.flagged += row.result.flagged
        self.lost_to_defence += row.is_lost_to_defence
        self.too_noisy += row.is_too_noisy
        self.untested += (is_untested := TYPOS.is_untested(row)) and not row.is_too_noisy
        is_untested |= row.is_too_noisy
        for name, line in self.lines.items():
            line.count(row, self.totals[name])
            if line.is_untested(row) and not (is_untested or line.is_unmeasured(row)):
                self.only_untested_under[name] += 1
        for name, stage in row.stages.items() if row.result.status != "untested" else ():
            totals = self.stages.setdefault(
                name, StageTotals(stage=name, rows=0, broke=0, queries=0)
            )
            totals["rows"] += 1
            totals["broke"] += bool(stage["edits"])
            totals["queries"] += stage["queries"]


def _warnings(
    counts: _Counts, results: Iterable[Result], description: Description, lines: Iterable[str]
) -> Iterator[str | None]:
    tally = counts.tally
    right_answers = (r.output if r.correct else None for r in results if r.label is not None)
    yield description["language_doubt"]
    yield SAMPLED if description["settings"].get("samples") else None
    if warning := description["model"]["doubt"]:
        yield misreading(warning, tally.task, labels_confirm(right_answers), tally.may_be_misread())
    if lost := counts.lost_to_defence:
        yield (
            f"The defence changes the model's answer to the clean text of {counted(lost, 'row')}, "
            "and so is the cause of that loss of accuracy. Choose a gentler one, or leave it out."
        )
    yield from tally.output_warnings()
    yield from _warnings_of_rows_left_out(counts, description["input"]["rows"], lines)
    yield from tally.crash_warnings()
    if tally.fell_short:
        yield (
            f"On {counted(tally.fell_short, 'row')} that no typo broke, edits changed the output, "
            "but by too little to count as broken."
        )
    fewest = {"random_did_better": max(2, RANDOM_MAY_WIN * tally.attacked)}
    for flag, warning in FLAG_WARNINGS.items():
        if counts.flags[flag] >= fewest.get(flag, 1):
            yield warning.format(rows=counted(counts.flags[flag], "row"))
    if is_at_chance(tally.confusion, tally.labelled_right, tally.labelled):
        yield (
            "The model's clean accuracy cannot be told from answering at random, or from always "
            "giving the commonest label. Check the model and the labels."
        )


def _warnings_of_rows_left_out(counts: _Counts, given: int, lines: Iterable[str]) -> Iterator[str]:
    tally = counts.tally
    if 0 < counts.rows < FEWEST_ROWS:
        yield (
            f"Only {counted(counts.rows, 'row')} could be audited, so the metrics are rough: read "
            f"their intervals, and give {FEWEST_ROWS} or more."
        )
    if tally.rows < given:
        yield (
            f"The audit stopped after {tally.rows:,} of {given:,} rows. Repeat it with the same "
            "--out to go on. A gate may need a larger budget."
        )
    if tally.counts["error"]:
        yield (
            f"{counted(tally.counts['error'], 'row')} gave an error. The metrics leave such rows "
            f"out, and a gate counts them as not withstood. {clipped(counts.first_error, 200)}"
        )
    if counts.untested:
        yield (
            f"No typo could be tried in {counted(counts.untested, 'row')}. What is untested "
            "counts as not withstood."
        )
    if counts.too_noisy:
        yield f"No worst case could be tested in {counted(counts.too_noisy, 'row')}. {TOO_NOISY}"
    for name, rows in counts.only_untested_under.items():
        if warning := LINES[name].untested_warning:
            yield warning.format(name=name, rows=counted(rows, "row"))
    lacking = {
        n: each.unmeasured for n, each in counts.totals.items() if each.unmeasured and n in lines
    }
    if lacking:
        yield (
            f"These lines have not been tried on {counted(max(lacking.values()), 'row')}: "
            f"{', '.join(lacking)}. Repeat the audit's command to add them."
        )


def threat_model(description: Description, lines: Mapping[str, int]) -> str:
    """Say what the attacker may do, and what counts as broken."""
    settings, language = description["settings"], description.get("language")
    letters = language["letters"] if language else "a to z"
    non_word = f"a non-word in {language['name']}" if language else "a non-word"
    typo = f"inserts, deletes or replaces one letter ({letters}) of a word, or swaps two,"
    others = "make real words or touch spaces"
    if language and language["slips_by_sound"]:
        typo = "replaces one character by another of the same sound, or one Latin letter,"
        others = "make real words, or drop, double or swap characters"
    if description["model"]["unit"] == "word":
        others = "replace whole words"
    asked = [LINES[name] for name in lines]
    most = max((lines[line.name] for line in asked if not line.is_sampled), default=0)
    edits = "one edit" if most == 1 else f"up to {most} edits"
    sentences = [f"The attacker knows the model and may make {edits} to a text."]
    if not most:
        sentences = ["The edits are drawn at random, with no attacker."]
    if any(line.by_an_attacker or line.table is None for line in asked):
        sentences.append(f"A typo {typo} and leaves {non_word}.")
    if ANY_EDIT in asked:
        sentences.append(
            f"Edits of any kind may also {others}, which can change the right answer, so they are "
            "counted apart."
        )
    if kinds := [line.name for line in asked if line.table == "changes"]:
        sentences.append(f"An edit may also be one change of these kinds: {', '.join(kinds)}.")
    if field := settings.get("field"):
        sentences.append(f"Only the {field} is edited.")
    if settings.get("protect") or settings.get("protect_pattern"):
        sentences.append("Protected words are left alone.")
    if settings.get("keep_digits"):
        sentences.append("No typo goes in a number, unless you give --no-keep-digits.")
    if constraints := settings.get("constraints"):
        sentences.append(f"Every edit must also be allowed by {' and '.join(constraints)}.")
    return " ".join([*sentences, describe_verdict(description)])


def _task_metrics(run: AuditRun, task: Task) -> dict[str, TaskMetric]:
    """Compute the task's own metrics, such as F1, on clean text and with each breaking typo."""
    clean, attacked, is_measured = [], [], True
    for row in run if task.metrics else ():
        if row.result.expected is not None and not row.error:
            clean.append(_answered(row.result, task))
            attacked.append(edited := clean[-1].copy())
            is_measured = is_measured and not TYPOS.is_unmeasured(row)
            if found := TYPOS.breaking_edit(row):
                edited["text"], edited["correct"] = found.adversarial or found.text, False
                edited["output"] = found.adversarial_output
                edited["value"] = found.adversarial_value
    if not clean:
        return {}
    before, after = (cast(dict[str, float], task.evaluate(rows)) for rows in (clean, attacked))
    after = after if is_measured else {}
    return {name: TaskMetric(clean=before.get(name), typo=after.get(name)) for name in task.metrics}


def _answered(result: Result, task: Task) -> Answered:
    return Answered(
        id=result.id,
        error=None,
        text=result.text,
        original=result.text,
        truth=task.truth(example_of(result)) or "",
        expected=result.expected,
        columns=result.columns,
        # A flagged answer is scored as no answer.
        output=None if result.flagged else result.output,
        value=None if result.flagged else result.value,
        correct=result.correct,
    )


def _examples(run: AuditRun, lines: Iterable[str], failed_gate: str | None) -> list[BrokenExample]:
    """Choose a few broken rows, of different lines. Those that failed a gate come first."""
    first = [[(failed_gate,)]] if failed_gate else []
    turns: list[Sequence[Sequence[str]]] = [*first, *BEST_EXAMPLES, [tuple(every_line(lines))]]
    best: dict[Sequence[str], list[tuple[str, Result]]] = {}
    chosen: dict[int, BrokenExample] = {}
    for names in (names for groups in turns for names in [*groups] * EXAMPLES):
        if len(chosen) == EXAMPLES:
            break
        if names not in best:
            best[names] = heapq.nsmallest(EXAMPLES, _broken(run, names), key=_dullness)
        if fresh := [(name, found) for name, found in best[names] if found.id not in chosen]:
            name, found = fresh[0]
            plain = replace(found, queries=0, gradients=0, seconds=0.0)
            chosen[found.id] = BrokenExample(figure=name, result=plain.to_dict())
    return list(chosen.values())


def _broken(run: AuditRun, names: Sequence[str]) -> Iterator[tuple[str, Result]]:
    """Yield each row's break under the first of these lines that has one."""
    for row in run:
        for name in names:
            if found := LINES[name].breaking_edit(row):
                yield name, found
                break


def _dullness(example: tuple[str, Result]) -> tuple[bool, float]:
    """Rank a crash first, and then a short row whose sure answer a likely edit turned."""
    _, result = example
    sure = result.top[0]["probability"] if result.top else 1.0
    likely = result.measures.get("likelihood", 1.0) ** 0.25
    return not result.crash, (50 + len(result.text)) / max(sure**4 * likely, 1e-9)
