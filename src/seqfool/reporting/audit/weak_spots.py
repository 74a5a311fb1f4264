"""Where is it weak?"""

from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, NATURAL_TYPOS, TYPOS
from seqfool.core.phrases import percent
from seqfool.core.result import Result
from seqfool.metrics.audit.record import Audit, Grouping
from seqfool.reporting.audit.answer import Answer
from seqfool.reporting.audit.exposure import is_exact
from seqfool.reporting.marks import clipped
from seqfool.reporting.wording import Table, at_most, capitalised, with_interval

QUESTION = "Where is it weak?"
WORDS_NAMED = 3
CAUSES = {
    HUMAN_TYPOS: "A slip that people make",
    NATURAL_TYPOS: "Natural typos",
    TYPOS: "An attacker's typo",
    ANY_EDIT: "An attacker's edit, which may change the meaning",
}


def weak_spots(audit: Audit) -> Answer:
    words = [(clipped(word), count) for word, count in audit["fragile_words"].items()]
    sentences = [_of_groups(audit), _of_variations(audit)]
    if words:
        named = ", ".join(f"\u201c{word}\u201d" for word, _ in words[:WORDS_NAMED])
        sentences.append(f"Most often edited: {named}.")
    verdict = " ".join(filter(None, sentences))
    if not audit["examples"]:
        verdict = "No single edit that was tried broke a row."
    tables = [_table(audit, grouping) for grouping in audit["groupings"]]
    return Answer(QUESTION, verdict, tables, words, captioned_examples(audit))


def captioned_examples(audit: Audit) -> list[tuple[str, Result]]:
    causes = CAUSES | {name: each["description"] for name, each in audit["variations"].items()}
    return [
        (capitalised(causes[each["figure"]]), Result.from_dict(each["result"]))
        for each in audit["examples"]
    ]


def _of_groups(audit: Audit) -> str:
    weaker = [
        (group["typos"], clipped(grouping["column"] or grouping["by"].lower()), group["name"])
        for grouping in audit["groupings"]
        for group in grouping["groups"]
        if group["is_weaker"]
    ]
    if not weaker:
        return "No group of rows is weaker than the others by more than noise."
    accuracy, by, name = min(weaker)
    left = at_most(percent(accuracy), not accuracy or is_exact(audit, TYPOS))
    return f"Weakest is {by} \u201c{clipped(name)}\u201d, with {left} under one typo."


def _of_variations(audit: Audit) -> str | None:
    name, worst = max(audit["variations"].items(), key=lambda each: each[1]["broke"])
    if not worst["broke"]:
        return None
    left = at_most(percent(worst["accuracy"]), is_exact(audit, name))
    return f"The worst variation is {worst['description']}, which leaves {left}."


def _table(audit: Audit, grouping: Grouping) -> Table:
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
    for figure, title in ((HUMAN_TYPOS, "Worst slip"), (TYPOS, "One typo")):
        header.append(title if is_exact(audit, figure) else f"{title}, at most")
    return Table(f"By {by if grouping['column'] else by.lower()}", header, rows, note)
