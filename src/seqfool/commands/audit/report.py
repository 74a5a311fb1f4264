"""An audit answers three questions, in sentences and tables that every kind of report can show."""

from collections.abc import Iterator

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
from seqfool.reporting.marks import clipped, visible
from seqfool.reporting.page import Answer
from seqfool.reporting.wording import (
    BRACKETS,
    Table,
    at_most,
    plain_lines,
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
AT_MOST = "\u201cAt most\u201d marks a metric that rests on a search, which can miss an edit."
WORDS_NAMED = 3


def answers(audit: Audit) -> list[Answer]:
    if not audit["rows"]:
        reason = "." if audit["errors"] else " within the budget."
        return [Answer(EXPOSURE, f"No row could be audited{reason}")]
    tables = [accuracy_table(audit), *_variation_table(audit), *_task_table(audit)]
    if audit["untested"] == audit["rows"]:
        verdict = "No row could be tested: no typo could be tried in any of them."
        return [Answer(EXPOSURE, verdict, tables)]
    return [Answer(EXPOSURE, _exposure(audit), tables), _weak_spots(audit), what_to_do(audit)]


def gate_text(audit: Audit) -> str:
    """Give the gate's verdict in a sentence, or nothing if there was no gate."""
    if audit["passed"] is None:
        return ""
    gate = f"The gate of {percent(audit['fail_under'])}"
    if not (audit["passed"] and audit["bounds"]):
        verb = "is" if audit["verdict"] == "undecided" else "failed:"
        return f"{gate} {verb} {audit['failure']}."
    low, high = map(percent, audit["bounds"])
    if audit["draws"]:
        found = f"lies between {low} and {high}, by a 95% interval on {audit['draws']:,} draws"
    else:
        found = f"is proved to be {low}" if low == high else f"is proved to be {low} to {high}"
    return f"{gate} passed: accuracy under {LINES[audit['gate']].under} {found}."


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


def _exposure(audit: Audit) -> str:
    clean = percent(audit["clean_accuracy"])

    def effect(line: Line) -> str:
        left = accuracy_text(audit, line)
        if not audit["labelled"]:
            return f"{left} of the answers stay as they were"
        if left == at_most(clean, False):
            return f"accuracy is {left}, as on clean text"
        return f"accuracy {'stays at' if left == clean else f'goes from {clean} to'} {left}"

    sentences, typos, any_edit = [], TYPOS.score(audit), ANY_EDIT.score(audit)
    if NATURAL_TYPOS in measured_lines(audit):
        sentences += [
            f"With natural typos in {_rate(audit)} of the words, {effect(NATURAL_TYPOS)}.",
            f"The worst human typo leaves {accuracy_text(audit, HUMAN_TYPOS)}.",
        ]
    sentences.append(f"Under an attacker's one typo, {effect(TYPOS)}.")
    if any_edit.accuracy != typos.accuracy:
        sentences.append(f"Any one edit leaves {accuracy_text(audit, ANY_EDIT)}.")
    if untested := audit["untested"]:
        sentences.append(f"That counts {counted(untested, 'untested row')} as not withstood.")
    if not (typos.is_exact and any_edit.is_exact):
        sentences.append("A search can miss an edit, so an attacker may do better.")
    return " ".join(sentences)


def accuracy_table(audit: Audit) -> Table:
    lines = [line for line in measured_lines(audit) if line.table == "accuracy"]
    rows = [["Clean text", with_interval(audit["clean_accuracy"], audit["clean_interval"]), ""]]
    rows += [[_title(audit, each), _cell(audit, each), _lower_bound(audit, each)] for each in lines]
    note = f"On {counted(audit['rows'], 'row')}. {BRACKETS}"
    if not audit["labelled"]:
        note += " Without labels, accuracy is the share of answers that stay as they were."
    if not all(line.score(audit).is_exact for line in lines):
        note += f" {AT_MOST}"
    # Where no row withstands, the bound of 0 says nothing more.
    width = 3 if any(line.score(audit).proved for line in lines) else 2
    header = ["Under", "Accuracy", PROVED]
    return Table("Accuracy", header[:width], [row[:width] for row in rows], note)


def _variation_table(audit: Audit) -> Iterator[Table]:
    if all(each["accuracy"] is None for each in audit["variations"].values()):
        return
    rows = []
    for name, each in audit["variations"].items():
        line, broke = LINES[name], f"{each['broke']:,} of {each['rows']:,}"
        cells = [broke, _cell(audit, line)] if each["rows"] else ["cannot occur", ""]
        rows.append([line.title, *cells, _lower_bound(audit, line)])
    note = (
        "Each is tried as its worst single change, on the rows where it can occur. Case, "
        "punctuation, quotes, accents, forms and contractions are also tried on the whole text."
    )
    yield Table("Everyday variations", ["Variation", "Broke", "Accuracy", PROVED], rows, note)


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
    if rows:
        yield Table("The task's own metrics", ["", "Clean", "One typo"], rows, note)


def edits_table(audit: Audit) -> Table:
    lines, note = measured_lines(audit), BRACKETS
    rows = [[line.plural, *(_cell(audit, line, n) for n in SIZES)] for line in lines if line.plural]
    if NATURAL_TYPOS in lines:
        more = (f"{accuracy_text(audit, NATURAL_TYPOS, n)} in {_rate(audit, n)}" for n in SIZES[1:])
        note += f" More natural typos leave {' and '.join(more)} of the words."
    header = ["", *(counted(size, "edit") for size in SIZES)]
    return Table("Accuracy under more edits", header, rows, note)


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
    sentences = [_weakest_group(audit)]
    name, worst = max(audit["variations"].items(), key=lambda each: each[1]["broke"])
    if worst["broke"]:
        left = accuracy_text(audit, LINES[name])
        sentences.append(f"The worst variation is {worst['description']}, which leaves {left}.")
    if words:
        named = ", ".join(f"\u201c{word}\u201d" for word, _ in words[:WORDS_NAMED])
        sentences.append(f"Most often edited: {named}.")
    if not audit["examples"]:
        sentences = ["No single edit that was tried broke a row."]
    tables = [_group_table(audit, grouping) for grouping in audit["groupings"]]
    return Answer(WEAK_SPOTS, " ".join(sentences), tables, words, _captioned_examples(audit))


def _captioned_examples(audit: Audit) -> list[tuple[str, Result]]:
    found = ((LINES[each["figure"]], each["result"]) for each in audit["examples"])
    return [(line.caption or _title(audit, line), Result.from_dict(each)) for line, each in found]


def _weakest_group(audit: Audit) -> str:
    weaker = [
        (group["typos"], clipped(grouping["column"] or grouping["by"].lower()), group["name"])
        for grouping in audit["groupings"]
        for group in grouping["groups"]
        if group["is_weaker"]
    ]
    if not weaker:
        return "No group of rows is weaker than the others by more than noise."
    accuracy, by, name = min(weaker)
    left = at_most(percent(accuracy), not accuracy or TYPOS.score(audit).is_exact)
    return f"Weakest is {by} \u201c{clipped(name)}\u201d, with {left} under one typo."


def _group_table(audit: Audit, grouping: Grouping) -> Table:
    rows = [
        [
            clipped(group["name"]) + (" *" if group["is_weaker"] else ""),
            f"{group['rows']:,}",
            percent(group["clean_accuracy"]),
            percent(group["human_typos"]),
            with_interval(group["typos"], group["interval"]),
        ]
        for group in grouping["groups"]
    ]
    is_marked = any(group["is_weaker"] for group in grouping["groups"])
    note = "* Weaker under one typo than the other rows, by more than noise." if is_marked else ""
    by = clipped(grouping["by"])
    header = [by, "Rows", "Clean"]
    for line, title in ((HUMAN_TYPOS, "Human typo"), (TYPOS, "One typo")):
        header.append(title if line.score(audit).is_exact else f"{title}, at most")
    return Table(f"By {by if grouping['column'] else by.lower()}", header, rows, note)
