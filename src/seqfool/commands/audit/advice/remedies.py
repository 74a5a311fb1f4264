"""Word the remedies for changes that are not typos, as a part of the advice."""

from collections.abc import Iterator, Sequence

from seqfool.commands.audit.advice.record import Remedy
from seqfool.core.utils import counted, percent
from seqfool.metrics.statistics import LEVEL
from seqfool.reporting.page import Answer, Code
from seqfool.reporting.wording import Table

FIXES = {
    "vote": "ask in every order and take the commonest answer",
    "format": "use the best format found",
    "harden": "train on such edits",
}
MOST_HARM = 0.01
"""A remedy is advised only if it takes no more than this from the clean accuracy."""


def _harm(remedy: Remedy) -> float:
    return (remedy["clean_before"] or 0) - (remedy["clean_after"] or 0)


def _helps(remedy: Remedy) -> bool:
    is_shown = remedy["p_value"] is not None and remedy["p_value"] < LEVEL
    return (
        is_shown and (remedy["after"] or 0) > (remedy["before"] or 0) and _harm(remedy) <= MOST_HARM
    )


def _sentences(remedies: Sequence[Remedy]) -> Iterator[str]:
    for each in (remedy for remedy in remedies if remedy["rows"]):
        name, fix, rows = each["figure"], FIXES[each["fix"]], counted(each["rows"], "row")
        effect = f"accuracy from {percent(each['before'])} to {percent(each['after'])} on {rows}"
        if _helps(each):
            yield f"Against {name}, {fix}: that takes {effect}."
        else:
            yield f"Against {name}, it was not shown to help to {fix}, which takes {effect}."
    untried = [each for each in remedies if not each["rows"]]
    if names := [each["figure"] for each in untried if each["fix"] != "harden"]:
        yield (
            f"No remedy was measured for {', '.join(names)}. Name it in --edits for that: a vote "
            "needs up to four options, and a format needs a template and labels."
        )
    if names := [each["figure"] for each in untried if each["command"]]:
        yield f"For {', '.join(names)}, the command below trains on such edits, and measures that."
    if names := [e["figure"] for e in untried if e["fix"] == "harden" and not e["command"]]:
        yield f"For {', '.join(names)}, seqfool augment --edits writes rows to train on."


def with_remedies(answer: Answer, remedies: Sequence[Remedy]) -> Answer:
    rows = [
        [
            each["figure"],
            each["fix"],
            f"{each['rows']:,}",
            *map(percent, (each["before"], each["after"])),
            f"{max(each['p_value'] or 0, 0.001):.3f}",
            f"{percent(each['clean_before'])} to {percent(each['clean_after'])}",
        ]
        for each in remedies
        if each["rows"]
    ]
    header = ["Change", "Remedy", "Rows", "Before", "After", "p", "Clean"]
    note = (
        "A vote and training are held against the worst change. Training knows the audit's own "
        "list of edits, so others may gain less. A format is chosen on other rows than these."
    )
    tables = [Table("Remedies for other changes", header, rows, note, text_columns=2)] * bool(rows)
    useful = [each for each in remedies if _helps(each) or not each["rows"]]
    code = [
        Code(f"The new {name}", "text", text)
        for each in useful
        for name, text in (each["prompt"] or {}).items()
    ]
    if commands := [each["command"] for each in useful if each["command"]]:
        code.append(Code("To train on such edits", "sh", "\n".join(commands)))
    return answer._replace(
        verdict=" ".join([answer.verdict, *_sentences(remedies)]).strip(),
        tables=[*answer.tables, *tables],
        code=[*answer.code, *code],
    )
