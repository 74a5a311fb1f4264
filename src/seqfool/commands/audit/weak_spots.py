"""An audit's answer to "Where is it weak?": its groups, labels, words and examples."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from seqfool.commands.audit.built_in import HUMAN_TYPOS, LINES, TYPOS
from seqfool.commands.audit.changes import cost_table, costliest_change
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.outcomes import outcome_tables
from seqfool.commands.audit.record import Audit, Grouping
from seqfool.commands.audit.wording import (
    asked_lines,
    leading_line,
    line_text,
    line_title,
    measured_lines,
    on_its_rows,
)
from seqfool.core.result import Result
from seqfool.core.utils import percent
from seqfool.reporting.marks import clipped
from seqfool.reporting.page import Answer
from seqfool.reporting.wording import Table, at_most, capitalised, outcome_name, with_interval

WEAK_SPOTS = "Where is it weak?"
NOT_YET = "No line has been measured yet."
WORDS_NAMED, CONFUSIONS_SHOWN = 3, 8


def weak_spots(audit: Audit) -> Answer:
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
        *cost_table(audit, partial(line_title, audit)),
        *_confusion_table(audit),
        *(_group_table(audit, e) for e in audit["groupings"]),
    ]
    tables[:0] = outcome_tables(audit, [line.name for line in asked_lines(audit) if line.table])
    return Answer(WEAK_SPOTS, " ".join(sentences), tables, words, captioned_examples(audit))


def captioned_examples(audit: Audit) -> list[tuple[str, Result]]:
    found = ((LINES[e["figure"]], Result.from_dict(e["result"])) for e in audit["examples"])
    return [((line.caption or line_title(audit, line)) + _how(each), each) for line, each in found]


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
