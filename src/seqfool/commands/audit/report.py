"""An audit answers three questions, in sentences and tables that every kind of report can show."""

from collections.abc import Iterator
from functools import partial

from seqfool.commands.audit.advice.report import what_to_do
from seqfool.commands.audit.built_in import (
    ANY_EDIT,
    HUMAN_TYPOS,
    LINES,
    NATURAL_TYPOS,
    TYPOS,
)
from seqfool.commands.audit.changes import change_tables
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.noise import (
    NOISE_FLOOR,
    against_the_noise,
    noise_note,
    noise_sentences,
)
from seqfool.commands.audit.record import SIZES, Audit, BaselineRecord
from seqfool.commands.audit.weak_spots import weak_spots
from seqfool.commands.audit.wording import (
    accuracy_cell,
    asked_lines,
    beside_cell,
    gate_bounds,
    line_text,
    line_title,
    measured_lines,
    on_its_rows,
    rate_text,
    right_share,
    rows_measured,
    rows_note,
    stop_text,
    unless_measured,
)
from seqfool.core.result import NO_BREAK_FOUND
from seqfool.core.utils import counted, percent
from seqfool.metrics.paired import CLEAN, p_text
from seqfool.reporting.marks import clipped
from seqfool.reporting.page import Answer
from seqfool.reporting.wording import (
    BRACKETS,
    UNDER_ATTACK,
    Table,
    at_most,
    capitalised,
    first_few,
    shares_table,
    shares_text,
    with_interval,
)

EXPOSURE = "Will my users hit this?"
BASELINE = "Is it worse than the baseline?"
THEN, NOW = "The baseline", "This model"
TASK_METRICS = {
    "f1": "F1",
    "exact_match": "Exact match",
    "precision": "Precision",
    "recall": "Recall",
    "mrr": "Mean reciprocal rank",
    "pearson": "Pearson's correlation",
    "spearman": "Spearman's correlation",
}
PROVED = "Proved at least"
AT_MOST = "\u201cAt most\u201d marks a metric that rests on a search, which can miss an edit."
WORSE_SHOWN = 10


def answers(audit: Audit) -> list[Answer]:
    if not audit["rows"]:
        reason = "." if audit["errors"] else f", since {stop_text(audit)}."
        return [Answer(EXPOSURE, f"No row could be audited{reason}")]
    tables = [accuracy_table(audit), *_shares_table(audit), *_variation_table(audit)]
    tables += [*_change_tables(audit), *_task_table(audit)]
    if audit["untested"] == audit["rows"]:
        verdict = "No row could be tested: no typo could be tried in any of them."
        return [Answer(EXPOSURE, verdict, tables)]
    exposure = Answer(EXPOSURE, _exposure(audit), tables)
    return [exposure, *_against_the_baseline(audit), weak_spots(audit), what_to_do(audit)]


def _shares_table(audit: Audit) -> Iterator[Table]:
    three = audit["shares"] or {}
    lines = [line for line in measured_lines(audit) if line.table and line.name in three]
    note = "A flag is not a right answer."
    if worst_cases := [line for line in lines if not line.is_sampled]:
        note += f" {UNDER_ATTACK} A gate counts the rows that are right and unflagged on clean "
        note += "text, and never silently wrong."
    if not all(line.score(audit).is_exact for line in worst_cases):
        note += " A search can miss an edit, so more may be silently wrong."
    if three:
        named = {line_title(audit, line): three[line.name] for line in lines}
        table = shares_table({"Clean text": three["clean"]} | named, note)
        names = ["clean", *(line.name for line in lines)]
        rows = [
            [title, right_share(audit, name, right), *others]
            for name, (title, right, *others) in zip(names, table.rows, strict=True)
        ]
        yield table._replace(rows=rows)


def _against_the_baseline(audit: Audit) -> Iterator[Answer]:
    if not (baseline := audit["baseline"]):
        return
    rows = [
        [
            line_title(audit, LINES[name]) if name != CLEAN else "Clean text",
            percent(each["before"]),
            percent(each["after"]),
            f"{each['worse']:,} ({each['better']:,} better)",
            f"{'yes' if each['significant'] else 'no'} ({p_text(each['p_value'])})",
        ]
        for name, each in baseline["lines"].items()
    ]
    note = (
        f"On {counted(baseline['rows'], 'row')}, against {baseline['run']}. The paired test allows "
        "for the number of lines. An accuracy that rests on a search is an upper bound."
    )
    header = ["Under", THEN, NOW, "Rows worse", "Beyond noise?"]
    tables = [Table("Against the baseline", header, rows, note)] if rows else []
    if worse := baseline["worse"]:
        rows = [
            [
                f"#{row['id']} {clipped(row['text'], 80)}",
                LINES[row["figure"]].under if row["figure"] != CLEAN else "no edits",
                *row.get("answers", ()),
            ]
            for row in worse[:WORSE_SHOWN]
        ]
        header = ["Row", "Under", THEN, NOW][: len(rows[0])]
        note = f"And {len(worse) - len(rows):,} more." if len(worse) > len(rows) else ""
        title = "Rows where this model is worse than the baseline"
        tables.append(Table(title, header, rows, note, text_columns=len(header)))
    reason = baseline["failure"] or "no line is worse by more than noise"
    sentences = [
        *_the_better(baseline),
        f"{capitalised(reason.removeprefix('undecided: '))}.",
        f"This model is worse on {counted(len(worse), 'row') if worse else 'no row'}.",
    ]
    yield Answer(BASELINE, " ".join(sentences), tables)


def _the_better(baseline: BaselineRecord) -> Iterator[str]:
    gains = first_few([line_text(name) for name in baseline.get("better", ())])
    if baseline["verdict"] == "failed":
        mixed = f"Each is better under some edits: this model gains {gains}."
        yield mixed if gains else "The baseline is the better of the two."
    elif baseline["verdict"] == "passed" and "better" in baseline:
        neither = "Neither this model nor the baseline is clearly better."
        yield f"This model is the better of the two: it gains {gains}." if gains else neither


def _exposure(audit: Audit) -> str:
    clean, measured = percent(audit["clean_accuracy"]), measured_lines(audit)

    def effect(line: Line) -> str:
        left, noise = on_its_rows(audit, line), against_the_noise(audit, line)
        if not audit["labelled"]:
            return f"{left} of the answers stay as they were{noise}"
        if noise:
            return f"accuracy is {left}{noise}"
        if left == at_most(clean, False):
            return f"accuracy is {left}, as on clean text"
        if rows_measured(audit, line) < audit["rows"] or line.leaves_out_rows:
            return f"accuracy is {left}"
        return f"accuracy {'stays at' if left == clean else f'goes from {clean} to'} {left}"

    wordings = {
        NATURAL_TYPOS: f"With natural typos in {rate_text(audit)} of the words, {{effect}}.",
        HUMAN_TYPOS: "The worst human typo leaves {left}.",
        TYPOS: "Under an attacker's one typo, {effect}.",
    }
    if ANY_EDIT.score(audit).accuracy != TYPOS.score(audit).accuracy:
        wordings[ANY_EDIT] = "Any one edit leaves {left}."
    sentences = [
        wording.format(effect=effect(line), left=on_its_rows(audit, line))
        for line, wording in wordings.items()
        if line in measured
    ]
    if three := audit["shares"]:
        names = [name for name in ("clean", NATURAL_TYPOS.name, TYPOS.name) if name in three]
        sentences = [
            f"{capitalised(line_text(n))}: {right_share(audit, n, shares_text(three[n]))}."
            for n in names
        ]
    elif not sentences and measured:
        worst = min(measured, key=lambda line: line.score(audit).accuracy or 0)
        sentences.append(f"Under {worst.under}, {effect(worst)}.")
    if (gate := LINES[audit["gate"]]) not in measured and audit["bounds"]:
        what = "share never silently wrong" if audit["shares"] else "accuracy"
        sentences.append(f"The {what} {line_text(gate.name)} is {gate_bounds(audit)}.")
    sentences += noise_sentences(audit)
    if untested := audit["untested"]:
        sentences.append(f"That counts {counted(untested, 'untested row')} as not withstood.")
    if not all(line.score(audit).is_exact for line in measured if line.by_an_attacker):
        sentences.append("A search can miss an edit, so an attacker may do better.")
    if NATURAL_TYPOS not in measured:
        sentences.append("Natural typos, which are what users meet, were not measured.")
    return " ".join(sentences)


def accuracy_table(audit: Audit) -> Table:
    # A control is shown only where it is all that was asked for.
    asked = [line for line in asked_lines(audit) if line.table not in ("variations", "changes")]
    lines = [line for line in asked if line.table] or asked
    rows = [["Clean text", with_interval(audit["clean_accuracy"], audit["clean_interval"]), ""]]
    for line in lines:
        cell = unless_measured(audit, line) or accuracy_cell(audit, line)
        is_guarded = audit["shares"] and not line.is_sampled
        title = line_title(audit, line) + (": never silently wrong" if is_guarded else "")
        rows.append([title, cell, beside_cell(audit, line)])
    note = f"On {counted(audit['rows'], 'row')}.{rows_note(audit, lines)} {BRACKETS}"
    if not audit["labelled"]:
        note += " Without labels, accuracy is the share of answers that stay as they were."
    if not all(line.score(audit).is_exact for line in lines):
        note += f" {AT_MOST}"
        if most := audit["max_queries"]:
            note += (
                f" A row's lines shared about {most:,} replies: raise --max-queries to find more."
            )
    if (judge := audit["judge"]) and audit["noise"]:
        note += f" Where a reply changed, to withstand means {NO_BREAK_FOUND}: {judge}."
    elif judge:
        note += (
            f" Where a reply changed, to withstand means {NO_BREAK_FOUND}: {judge}. Only a row "
            "that needed no judge can be proved."
        )
    # Where no row withstands, the bound of 0 says nothing more.
    width = 3 if audit["noise"] or any(line.score(audit).proved for line in lines) else 2
    header = ["Under", "Accuracy", NOISE_FLOOR if audit["noise"] else PROVED]
    rows[0][2] = percent(audit["noise"]["rate"]) if audit["noise"] else ""
    return Table(
        "Accuracy", header[:width], [row[:width] for row in rows], note + noise_note(audit)
    )


def _variation_table(audit: Audit) -> Iterator[Table]:
    lines = [line for line in asked_lines(audit) if line.table == "variations"]
    if all(unless_measured(audit, line) == "not measured" for line in lines):
        return
    rows = []
    for line in lines:
        each = audit["variations"][line.name]
        cells = [f"{each['broke']:,} of {each['rows']:,}", accuracy_cell(audit, line)]
        if each["accuracy"] is None:
            unmeasured = unless_measured(audit, line)
            cells = ["", unmeasured] if unmeasured else ["cannot occur", ""]
        rows.append([line.title, *cells, beside_cell(audit, line)])
    note = (
        "Each is tried as its worst single change, on the rows where it can occur. Case, "
        "punctuation, quotes, accents, forms and contractions are also tried on the whole text."
    )
    header = ["Variation", "Broke", "Accuracy", NOISE_FLOOR if audit["noise"] else PROVED]
    yield Table("Everyday variations", header, rows, note + rows_note(audit, lines))


def _change_tables(audit: Audit) -> Iterator[Table]:
    lines = [line for line in asked_lines(audit) if line.table == "changes"]
    beside = NOISE_FLOOR if audit["noise"] else PROVED, partial(beside_cell, audit)
    return change_tables(
        audit, lines, partial(accuracy_cell, audit), beside, rows_note(audit, lines)
    )


def _task_table(audit: Audit) -> Iterator[Table]:
    def shown(value: float | None) -> str:
        return "n/a" if value is None else f"{value:.3f}"

    rows = [
        [TASK_METRICS.get(name, name), shown(m["clean"]), at_most(shown(m["typo"]), not m["typo"])]
        for name, m in audit["metrics"].items()
    ]
    note = (
        "The search stops at a row's first break, and leaves out rows that are already wrong. So "
        "one typo could lower these further."
    )
    if rows and TYPOS in measured_lines(audit):
        yield Table("The task's own metrics", ["", "Clean", "One typo"], rows, note)
    elif rows:
        yield Table("The task's own metrics", ["", "Clean"], [row[:2] for row in rows])


def lines_of_more_edits(audit: Audit) -> list[Line]:
    """List the lines that were measured at every size."""
    return [
        line
        for line in measured_lines(audit)
        if len(line.sizes) > 1 and all(line.score(audit, n).accuracy is not None for n in SIZES)
    ]


def edits_tables(audit: Audit) -> Iterator[Table]:
    lines = lines_of_more_edits(audit)
    rows = [
        [line.plural, *(accuracy_cell(audit, line, n) for n in SIZES)]
        for line in lines
        if line.plural
    ]
    if rows:
        header = ["", *(counted(size, "edit") for size in SIZES)]
        yield Table("Accuracy under more edits", header, rows, BRACKETS)
    if NATURAL_TYPOS in lines:
        rows = [
            [rate_text(audit, size), accuracy_cell(audit, NATURAL_TYPOS, size)] for size in SIZES
        ]
        yield Table("Accuracy under more natural typos", ["Words with one", "Accuracy"], rows)


def stage_table(audit: Audit) -> Table:
    rows = [
        [
            each["stage"].capitalize(),
            f"{each['rows']:,}",
            f"{each['broke']:,}",
            f"{each['queries'] / each['rows']:,.0f}",
        ]
        for each in audit["stages"]
    ]
    note = (
        "A search gets only the rows not yet broken with one edit, and must beat the best result "
        "so far. Random typos are tried on every row, as the control."
    )
    header = ["Method", "Rows", "Succeeded", "Queries a row"]
    return Table("The methods compared", header, rows, note)
