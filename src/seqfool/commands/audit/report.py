"""An audit answers three questions, in sentences and tables that every kind of report can show."""

from collections import Counter
from collections.abc import Iterable, Iterator

from seqfool.commands.audit.advice.report import what_to_do
from seqfool.commands.audit.built_in import (
    ANY_EDIT,
    HUMAN_TYPOS,
    LINES,
    NATURAL_TYPOS,
    TYPOS,
    shown_lines,
)
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.record import SIZES, Audit, Grouping
from seqfool.core.result import Result
from seqfool.core.utils import counted, percent
from seqfool.metrics.gate import NOT_TESTED
from seqfool.reporting.marks import clipped, visible
from seqfool.reporting.page import Answer
from seqfool.reporting.wording import (
    BRACKETS,
    Table,
    Verdict,
    at_most,
    capitalised,
    plain_lines,
    verdict_line,
    with_interval,
)

EXPOSURE, WEAK_SPOTS = "Will my users hit this?", "Where is it weak?"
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
WORDS_NAMED, CONFUSIONS_SHOWN = 3, 8


def answers(audit: Audit) -> list[Answer]:
    if not audit["rows"]:
        reason = "." if audit["errors"] else f", since {stop_text(audit)}."
        return [Answer(EXPOSURE, f"No row could be audited{reason}")]
    tables = [accuracy_table(audit), *_shares_table(audit), *_variation_table(audit)]
    tables += _task_table(audit)
    if audit["untested"] == audit["rows"]:
        verdict = "No row could be tested: no typo could be tried in any of them."
        return [Answer(EXPOSURE, verdict, tables)]
    return [Answer(EXPOSURE, _exposure(audit), tables), _weak_spots(audit), what_to_do(audit)]


def status_of(audit: Audit) -> Verdict | None:
    """Return the verdict. Even without a gate, an audit fails if it could test no row."""
    is_untested = audit["untested"] == audit["rows"] and (audit["rows"] or audit["errors"])
    return audit["verdict"] or ("failed" if is_untested else None)


def headline(audit: Audit) -> str:
    """Give the verdict and its reason or, without a gate, the main accuracies."""
    status = status_of(audit)
    if status is None:
        return f"No gate was set, so nothing passes or fails. {_main_accuracies(audit)}"
    if status != "passed":
        return verdict_line(status, audit["failure"] or NOT_TESTED, audit["fail_under"])
    low, high = map(percent, audit["bounds"] or (0, 1))
    if audit["draws"]:
        found = f"lies between {low} and {high}, by a 95% interval on {audit['draws']:,} draws"
    else:
        found = f"is proved to be {low}" if low == high else f"is proved to be {low} to {high}"
    return verdict_line(status, f"accuracy {line_text(audit['gate'])} {found}", audit["fail_under"])


def _main_accuracies(audit: Audit) -> str:
    if not audit["rows"]:
        return f"Nothing was measured, since {stop_text(audit)}."
    measured = measured_lines(audit)
    lines = [line for line in (NATURAL_TYPOS, TYPOS) if line in measured] or measured[:2]
    parts = [f"{_on_its_rows(audit, line)} {line_text(line.name)}" for line in lines]
    if audit["labelled"] or not parts:
        parts.insert(0, f"{percent(audit['clean_accuracy'])} on clean text")
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    what = "accuracy" if audit["labelled"] else "the share of answers that stay"
    rest = "" if is_finished(audit) else f" The rest is not measured, since {stop_text(audit)}."
    return f"On {counted(audit['rows'], 'row')}, {what} is {listed}.{rest}"


def line_text(name: str) -> str:
    """Complete "accuracy", for a line or for the clean text."""
    return f"under {LINES[name].under}" if name in LINES else "on clean text"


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
    return [line for line in shown_lines() if line.name in audit["lines"]]


def rows_measured(audit: Audit, line: Line) -> int:
    return audit["measured"].get(line.name, 0)


def leading_line(audit: Audit) -> Line | None:
    """Return the line by which groups are compared. It must have been measured on every row."""
    measured = measured_lines(audit)
    lines = (line for line in (TYPOS, HUMAN_TYPOS, *measured) if line in measured)
    return next((line for line in lines if rows_measured(audit, line) == audit["rows"]), None)


def _shares_table(audit: Audit) -> Iterator[Table]:
    yield from ()


def failure_text(audit: Audit) -> str:
    """Explain a gate that did not pass in plain text, for the message of a test."""
    if audit["verdict"] == "undecided":
        lines = [f"Whether {audit['model']} is robust enough is {audit['failure']}."]
    else:
        lines = [f"{audit['model']} is not robust enough: {audit['failure']}."]
    lines.append(f"At least {audit['fail_under']} is required.")
    if audit["rows"]:
        clean = percent(audit["clean_accuracy"])
        lines[-1] += f" Clean accuracy is {clean}, on {counted(audit['rows'], 'row')}."
    for caption, result in _captioned_examples(audit):
        lines += ["", f"Row {result.id}. {caption}:"]
        lines += (f"  {each}" for each in plain_lines(result, brief=True))
    for warning in audit["warnings"]:
        lines += ["", f"Warning: {warning}"]
    return "\n".join(map(visible, lines))


def measured_lines(audit: Audit) -> list[Line]:
    return [line for line in shown_lines() if line.score(audit).accuracy is not None]


def accuracy_text(audit: Audit, line: Line, size: int = 1) -> str:
    score = line.score(audit, size)
    return at_most(percent(score.accuracy), score.is_exact)


def _cell(audit: Audit, line: Line, size: int = 1) -> str:
    score = line.score(audit, size)
    return at_most(with_interval(score.accuracy, score.interval), score.is_exact)


def _lower_bound(audit: Audit, line: Line) -> str:
    proved = line.score(audit).proved
    return "" if proved is None else percent(proved)


def _rate(audit: Audit, times: int = 1) -> str:
    return f"{100 * min(times * (audit['rate'] or 0), 1):.3g}%"


def _title(audit: Audit, line: Line) -> str:
    return line.title.replace("{rate}", _rate(audit))


def _on_its_rows(audit: Audit, line: Line) -> str:
    rows = rows_measured(audit, line)
    some = "" if rows == audit["rows"] else f" (on {rows:,} of the rows)"
    return accuracy_text(audit, line) + some


def _exposure(audit: Audit) -> str:
    clean, measured = percent(audit["clean_accuracy"]), measured_lines(audit)

    def effect(line: Line) -> str:
        left = _on_its_rows(audit, line)
        if not audit["labelled"]:
            return f"{left} of the answers stay as they were"
        if left == at_most(clean, False):
            return f"accuracy is {left}, as on clean text"
        if rows_measured(audit, line) < audit["rows"]:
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
        wording.format(effect=effect(line), left=_on_its_rows(audit, line))
        for line, wording in wordings.items()
        if line in measured
    ]
    if not sentences and measured:
        worst = min(measured, key=lambda line: line.score(audit).accuracy or 0)
        sentences.append(f"Under {worst.under}, {effect(worst)}.")
    if untested := audit["untested"]:
        sentences.append(f"That counts {counted(untested, 'untested row')} as not withstood.")
    if not all(line.score(audit).is_exact for line in measured if line.by_an_attacker):
        sentences.append("A search can miss an edit, so an attacker may do better.")
    if NATURAL_TYPOS not in measured:
        sentences.append("Natural typos, which are what users meet, were not measured.")
    return " ".join(sentences)


def _unless_measured(audit: Audit, line: Line) -> str | None:
    return None if rows_measured(audit, line) else "not measured"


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
    asked = [line for line in asked_lines(audit) if line.table != "variations"]
    lines = [line for line in asked if line.table] or asked
    rows = [["Clean text", with_interval(audit["clean_accuracy"], audit["clean_interval"]), ""]]
    for line in lines:
        cell = _unless_measured(audit, line) or _cell(audit, line)
        rows.append([_title(audit, line), cell, _lower_bound(audit, line)])
    note = f"On {counted(audit['rows'], 'row')}.{_rows_note(audit, lines)} {BRACKETS}"
    if not audit["labelled"]:
        note += " Without labels, accuracy is the share of answers that stay as they were."
    if not all(line.score(audit).is_exact for line in lines):
        note += f" {AT_MOST}"
    # Where no row withstands, the bound of 0 says nothing more.
    width = 3 if any(line.score(audit).proved for line in lines) else 2
    header = ["Under", "Accuracy", PROVED]
    return Table("Accuracy", header[:width], [row[:width] for row in rows], note)


def _variation_table(audit: Audit) -> Iterator[Table]:
    lines = [line for line in asked_lines(audit) if line.table == "variations"]
    if not any(rows_measured(audit, line) for line in lines):
        return
    rows = []
    for line in lines:
        each = audit["variations"][line.name]
        cells = [f"{each['broke']:,} of {each['rows']:,}", _cell(audit, line)]
        if each["accuracy"] is None:
            cells = [_unless_measured(audit, line) or "cannot occur", ""]
        rows.append([line.title, *cells, _lower_bound(audit, line)])
    note = (
        "Each is tried as its worst single change, on the rows where it can occur. Case, "
        "punctuation, quotes, accents, forms and contractions are also tried on the whole text."
    )
    header = ["Variation", "Broke", "Accuracy", PROVED]
    yield Table("Everyday variations", header, rows, note + _rows_note(audit, lines))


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
        left = _on_its_rows(audit, LINES[name])
        sentences.append(f"The worst variation is {worst['description']}, which leaves {left}.")
    if words:
        named = ", ".join(f"\u201c{word}\u201d" for word, _ in words[:WORDS_NAMED])
        sentences.append(f"Most often edited: {named}.")
    if not audit["examples"]:
        is_tried = any(rows_measured(audit, line) for line in asked_lines(audit))
        sentences = ["No single edit that was tried broke a row." if is_tried else NOT_YET]
    elif not sentences:
        sentences = ["Too little was measured to compare groups of rows. These rows broke."]
    tables = [*_confusion_table(audit), *(_group_table(audit, e) for e in audit["groupings"])]
    return Answer(WEAK_SPOTS, " ".join(sentences), tables, words, _captioned_examples(audit))


def _captioned_examples(audit: Audit) -> list[tuple[str, Result]]:
    found = ((LINES[each["figure"]], each["result"]) for each in audit["examples"])
    return [(line.caption or _title(audit, line), Result.from_dict(each)) for line, each in found]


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
        if rows > first["rows"]:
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
