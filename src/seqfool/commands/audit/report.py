"""An audit answers three questions, in sentences and tables that every kind of report can show."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from seqfool.commands.audit.advice.report import what_to_do
from seqfool.commands.audit.built_in import (
    ANY_EDIT,
    HUMAN_TYPOS,
    LINES,
    NATURAL_TYPOS,
    TYPOS,
    shown_lines,
)
from seqfool.commands.audit.changes import change_tables, cost_table, costliest_change
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.noise import (
    NOISE_FLOOR,
    against_the_noise,
    floor_text,
    noise_note,
    noise_sentences,
)
from seqfool.commands.audit.outcomes import outcome_tables
from seqfool.commands.audit.record import SIZES, Audit, BaselineRecord, Grouping
from seqfool.core.result import NO_BREAK_FOUND, Result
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
    outcome_name,
    shares_table,
    shares_text,
    with_interval,
)

EXPOSURE, WEAK_SPOTS = "Will my users hit this?", "Where is it weak?"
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
NOT_YET = "No line has been measured yet."
AT_MOST = "\u201cAt most\u201d marks a metric that rests on a search, which can miss an edit."
WORDS_NAMED, CONFUSIONS_SHOWN, WORSE_SHOWN = 3, 8, 10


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
    return [exposure, *_against_the_baseline(audit), _weak_spots(audit), what_to_do(audit)]


def line_text(name: str) -> str:
    """Complete "accuracy", for a line or for the clean text."""
    return f"under {LINES[name].under}" if name != CLEAN else "on clean text"


def stop_text(audit: Audit) -> str:
    """Say why an audit is unfinished."""
    reasons = {
        "gate": "the verdict was settled",
        "interrupted": "the audit was interrupted",
        "--minutes": "the limit of --minutes was reached",
        "--max-requests": "the limit of --max-requests was reached",
    }
    return reasons.get(audit["stopped"] or "", "the audit stopped early")


def is_finished(audit: Audit) -> bool:
    return not audit["stopped"] and audit["rows"] + audit["errors"] == audit["rows_given"]


def asked_lines(audit: Audit) -> list[Line]:
    return [line for line in shown_lines(audit["lines"]) if line.name in audit["lines"]]


def rows_measured(audit: Audit, line: Line) -> int:
    return audit["measured"].get(line.name, 0)


def leading_line(audit: Audit) -> Line | None:
    """Return the line by which groups are compared. It must have been measured on every row."""
    measured = measured_lines(audit)
    lines = (line for line in (TYPOS, HUMAN_TYPOS, *measured) if line in measured)
    whole = (line for line in lines if rows_measured(audit, line) == audit["rows"])
    return next((line for line in whole if not line.leaves_out_rows), None)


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
        named = {_title(audit, line): three[line.name] for line in lines}
        table = shares_table({"Clean text": three["clean"]} | named, note)
        names = ["clean", *(line.name for line in lines)]
        rows = [
            [title, _right_share(audit, name, right), *others]
            for name, (title, right, *others) in zip(names, table.rows, strict=True)
        ]
        yield table._replace(rows=rows)


def _right_share(audit: Audit, name: str, text: str) -> str:
    """Mark the share of right rows under an attack, whose flagged edits are only searched for."""
    is_attacked = name != CLEAN and not LINES[name].is_sampled
    return at_most(text, not (is_attacked and audit["shares"] and audit["shares"][name]["right"]))


def _against_the_baseline(audit: Audit) -> Iterator[Answer]:
    if not (baseline := audit["baseline"]):
        return
    rows = [
        [
            _title(audit, LINES[name]) if name != CLEAN else "Clean text",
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


def measured_lines(audit: Audit) -> list[Line]:
    return [line for line in shown_lines(audit["lines"]) if line.score(audit).accuracy is not None]


def accuracy_text(audit: Audit, line: Line, size: int = 1) -> str:
    score = line.score(audit, size)
    return at_most(percent(score.accuracy), score.is_exact)


def _cell(audit: Audit, line: Line, size: int = 1) -> str:
    score = line.score(audit, size)
    return at_most(with_interval(score.accuracy, score.interval), score.is_exact)


def _beside(audit: Audit, line: Line) -> str:
    """Give the share that is proved or, for a model that samples, the noise floor."""
    if audit["noise"]:
        return floor_text(audit, line)
    proved = line.score(audit).proved
    return "" if proved is None else percent(proved)


def _rate(audit: Audit, times: int = 1) -> str:
    return f"{100 * min(times * (audit['rate'] or 0), 1):.3g}%"


def _title(audit: Audit, line: Line) -> str:
    return line.title.replace("{rate}", _rate(audit))


def on_its_rows(audit: Audit, line: Line) -> str:
    own = audit["changes"].get(line.name)
    rows = own["rows"] if own else rows_measured(audit, line)
    some = "" if rows == audit["rows"] else f" (on {rows:,} of the rows)"
    return accuracy_text(audit, line) + some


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
        NATURAL_TYPOS: f"With natural typos in {_rate(audit)} of the words, {{effect}}.",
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
            f"{capitalised(line_text(n))}: {_right_share(audit, n, shares_text(three[n]))}."
            for n in names
        ]
    elif not sentences and measured:
        worst = min(measured, key=lambda line: line.score(audit).accuracy or 0)
        sentences.append(f"Under {worst.under}, {effect(worst)}.")
    if (gate := LINES[audit["gate"]]) not in measured and audit["bounds"]:
        what = "share never silently wrong" if audit["shares"] else "accuracy"
        sentences.append(f"The {what} {line_text(gate.name)} is {_gate_bounds(audit)}.")
    sentences += noise_sentences(audit)
    if untested := audit["untested"]:
        sentences.append(f"That counts {counted(untested, 'untested row')} as not withstood.")
    if not all(line.score(audit).is_exact for line in measured if line.by_an_attacker):
        sentences.append("A search can miss an edit, so an attacker may do better.")
    if NATURAL_TYPOS not in measured:
        sentences.append("Natural typos, which are what users meet, were not measured.")
    return " ".join(sentences)


def _gate_bounds(audit: Audit) -> str:
    low, high = map(percent, audit["bounds"] or (0, 1))
    return high if low == high else f"at most {high}" if low == percent(0) else f"{low} to {high}"


def _unless_measured(audit: Audit, line: Line) -> str | None:
    """Say what is known of a line that has no accuracy: only a gate's bounds, or nothing."""
    if rows_measured(audit, line):
        return None
    is_bounded = line.name == audit["gate"] and audit["bounds"]
    return f"{_gate_bounds(audit)} (from the gate)" if is_bounded else "not measured"


def _rows_note(audit: Audit, lines: Iterable[Line]) -> str:
    """Say which of these lines rest on only some of the rows."""
    some = [
        f"{rows:,} {line_text(line.name)}"
        for line in lines
        if 0 < (rows := rows_measured(audit, line)) < audit["rows"]
    ]
    return f" Since {stop_text(audit)}, the rows are only {'; '.join(some)}." if some else ""


def accuracy_table(audit: Audit) -> Table:
    # A control is shown only where it is all that was asked for.
    asked = [line for line in asked_lines(audit) if line.table not in ("variations", "changes")]
    lines = [line for line in asked if line.table] or asked
    rows = [["Clean text", with_interval(audit["clean_accuracy"], audit["clean_interval"]), ""]]
    for line in lines:
        cell = _unless_measured(audit, line) or _cell(audit, line)
        is_guarded = audit["shares"] and not line.is_sampled
        title = _title(audit, line) + (": never silently wrong" if is_guarded else "")
        rows.append([title, cell, _beside(audit, line)])
    note = f"On {counted(audit['rows'], 'row')}.{_rows_note(audit, lines)} {BRACKETS}"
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
    if all(_unless_measured(audit, line) == "not measured" for line in lines):
        return
    rows = []
    for line in lines:
        each = audit["variations"][line.name]
        cells = [f"{each['broke']:,} of {each['rows']:,}", _cell(audit, line)]
        if each["accuracy"] is None:
            unmeasured = _unless_measured(audit, line)
            cells = ["", unmeasured] if unmeasured else ["cannot occur", ""]
        rows.append([line.title, *cells, _beside(audit, line)])
    note = (
        "Each is tried as its worst single change, on the rows where it can occur. Case, "
        "punctuation, quotes, accents, forms and contractions are also tried on the whole text."
    )
    header = ["Variation", "Broke", "Accuracy", NOISE_FLOOR if audit["noise"] else PROVED]
    yield Table("Everyday variations", header, rows, note + _rows_note(audit, lines))


def _change_tables(audit: Audit) -> Iterator[Table]:
    lines = [line for line in asked_lines(audit) if line.table == "changes"]
    beside = NOISE_FLOOR if audit["noise"] else PROVED, partial(_beside, audit)
    return change_tables(audit, lines, partial(_cell, audit), beside, _rows_note(audit, lines))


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
    rows = [[line.plural, *(_cell(audit, line, n) for n in SIZES)] for line in lines if line.plural]
    if rows:
        header = ["", *(counted(size, "edit") for size in SIZES)]
        yield Table("Accuracy under more edits", header, rows, BRACKETS)
    if NATURAL_TYPOS in lines:
        rows = [[_rate(audit, size), _cell(audit, NATURAL_TYPOS, size)] for size in SIZES]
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


def _weak_spots(audit: Audit) -> Answer:
    words = [(clipped(word), count) for word, count in audit["fragile_words"].items()]
    sentences = [*_weakest_group(audit), *_commonest_confusion(audit)]
    name, worst = max(audit["variations"].items(), key=lambda each: each[1]["broke"])
    if worst["broke"] and LINES[name] in measured_lines(audit):
        left = on_its_rows(audit, LINES[name])
        sentences.append(f"The worst variation is {worst['description']}, which leaves {left}.")
    sentences += costliest_change(audit)
    if words:
        named = ", ".join(f"\u201c{word}\u201d" for word, _ in words[:WORDS_NAMED])
        sentences.append(f"Most often edited: {named}.")
    if not audit["examples"]:
        is_tried = any(audit["measured"].values()) or audit["passed"]
        sentences = ["No single edit that was tried broke a row." if is_tried else NOT_YET]
    elif not sentences:
        sentences = ["No line was measured on every row, so no groups are compared."]
    tables = [
        *cost_table(audit, partial(_title, audit)),
        *_confusion_table(audit),
        *(_group_table(audit, e) for e in audit["groupings"]),
    ]
    tables[:0] = outcome_tables(audit, [line.name for line in asked_lines(audit) if line.table])
    return Answer(WEAK_SPOTS, " ".join(sentences), tables, words, captioned_examples(audit))


def captioned_examples(audit: Audit) -> list[tuple[str, Result]]:
    found = ((LINES[e["figure"]], Result.from_dict(e["result"])) for e in audit["examples"])
    return [((line.caption or _title(audit, line)) + _how(each), each) for line, each in found]


def _how(success: Result) -> str:
    """Name the outcome of a structured answer, since its two outputs may not show it."""
    is_structured = success.value is not None or success.adversarial_value is not None
    is_named = success.outcome and is_structured and not success.crash
    return f": {outcome_name(success.outcome or '')}" if is_named else ""


def _weakest_group(audit: Audit) -> Iterator[str]:
    weaker = [
        (group["accuracy"], each["column"] or each["by"].lower(), group["name"], each["line"])
        for each in audit["groupings"]
        for group in each["groups"]
        if group["is_weaker"]
    ]
    if weaker:
        accuracy, by, name, line = min(weaker)
        left = at_most(percent(accuracy), not accuracy or LINES[line].score(audit).is_exact)
        yield f"Weakest is {clipped(by)} {_quoted(name)}, with {left} {line_text(line)}."
    elif leading_line(audit):
        yield "No group of rows is weaker than the others by more than noise."


def _quoted(name: str) -> str:
    return f"\u201c{clipped(name)}\u201d"


def _commonest_confusion(audit: Audit) -> Iterator[str]:
    drawn: Counter[str] = Counter()
    for each in audit["confusions"]:
        drawn[each["becomes"]] += each["rows"]
    for first, (label, rows) in zip(audit["confusions"], drawn.most_common(1), strict=False):
        if first["rows"] > 1:
            pair = f"{_quoted(first['label'])} turns into {_quoted(first['becomes'])}"
            yield f"Most often {pair}, on {first['rows']:,} rows."
        if rows > max(first["rows"], 2):
            yield f"The label that edits most often lead to is {_quoted(label)}: {rows:,} times."


def _confusion_table(audit: Audit) -> Iterator[Table]:
    rows = [
        [clipped(each["label"]), clipped(each["becomes"]), each["example"], f"{each['rows']:,}"]
        for each in audit["confusions"][:CONFUSIONS_SHOWN]
    ]
    note = "Each row counts once for every label that one edit turned it into."
    if len(audit["confusions"]) > len(rows):
        note += " These are the commonest pairs, and the audit's JSON has more."
    if rows:
        header = ["Label", "Turns into", "As with", "Rows"]
        yield Table("Which label turns into which", header, rows, note, text_columns=3)


def _group_table(audit: Audit, grouping: Grouping) -> Table:
    groups, line, by = grouping["groups"], LINES[grouping["line"]], clipped(grouping["by"])

    def heading(line: Line) -> str:
        title = "Human typo" if line is HUMAN_TYPOS else capitalised(line.under)
        return title if line.score(audit).is_exact else f"{title}, at most"

    names = [clipped(each["name"]) + (" *" if each["is_weaker"] else "") for each in groups]
    metrics = {
        "Rows": [f"{each['rows']:,}" for each in groups],
        "Clean": [percent(each["clean_accuracy"]) for each in groups],
    }
    if line is TYPOS and all(each["human_typos"] is not None for each in groups):
        metrics[heading(HUMAN_TYPOS)] = [percent(each["human_typos"]) for each in groups]
    metrics[heading(line)] = [with_interval(each["accuracy"], each["interval"]) for each in groups]
    note = f"* Weaker {line_text(line.name)} than the other rows, by more than noise."
    return Table(
        f"By {by if grouping['column'] else by.lower()}",
        [by, *metrics],
        list(zip(names, *metrics.values(), strict=True)),
        note if any(each["is_weaker"] for each in groups) else "",
    )
