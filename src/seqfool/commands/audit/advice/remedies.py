"""Word the remedies for changes that are not typos, as a part of the advice."""

from collections.abc import Iterator, Sequence

from seqfool.commands.audit.advice.record import FORMAT, TRAIN, VOTE, Remedy
from seqfool.core.inputs import is_of_the_prompt
from seqfool.core.request import OF_THE_REQUEST
from seqfool.core.utils import counted, percent
from seqfool.edits.orders import MOST_ROTATIONS
from seqfool.metrics.statistics import LEVEL
from seqfool.reporting.page import Answer, Code
from seqfool.reporting.wording import Table

FIXES = {
    VOTE: "ask in several orders and take the commonest answer",
    FORMAT: "use the best format found",
    TRAIN: "train on such edits",
}
VOTING = f"""from collections import Counter

def vote(ask, items):
    # ask(items) shows the model that list, and gives its answer by content, not by letter.
    # Leave an option such as "None of the above" out of items, and let ask put it last.
    items = sorted(items, key=str)
    turns = range(min(len(items), {MOST_ROTATIONS}))
    return Counter(ask(items[n:] + items[:n]) for n in turns).most_common(1)[0][0]"""
MOST_HARM = 0.01
"""A remedy is advised only if it takes no more than this from the clean accuracy."""


def _harm(remedy: Remedy) -> float:
    return (remedy["clean_before"] or 0) - (remedy["clean_after"] or 0)


def _gains(remedy: Remedy) -> bool:
    is_shown = remedy["p_value"] is not None and remedy["p_value"] < LEVEL
    return is_shown and (remedy["after"] or 0) > (remedy["before"] or 0)


def _helps(remedy: Remedy) -> bool:
    return _gains(remedy) and _harm(remedy) <= MOST_HARM


def _sentences(remedies: Sequence[Remedy]) -> Iterator[str]:
    for each in (remedy for remedy in remedies if remedy["rows"]):
        name, fix, rows = each["figure"], FIXES[each["fix"]], counted(each["rows"], "row")
        effect = f"accuracy from {percent(each['before'])} to {percent(each['after'])} on {rows}"
        if _helps(each):
            yield f"Against {name}, {fix}: that takes {effect}."
        elif _gains(each):
            yield (
                f"Against {name}, to {fix} takes {effect}. But it costs {100 * _harm(each):.1f} "
                "points on clean text, so it is not advised."
            )
        else:
            yield f"Against {name}, it was not shown to help to {fix}, which takes {effect}."
    untried = [each for each in remedies if not each["rows"]]
    if names := [each["figure"] for each in untried if each["fix"] != TRAIN]:
        yield (
            f"No remedy was measured for {', '.join(names)}. That needs a model that does not "
            "sample and, to choose a format, labels."
        )
    if untrained := [each for each in untried if each["fix"] == TRAIN]:
        start = f"For {', '.join(each['figure'] for each in untrained)}, no remedy was measured"
        if (untrained[0]["command"] or "").startswith("seqfool harden"):
            yield f"{start} yet. The command below trains on such edits, and measures the gain."
        else:
            yield (
                f"{start}, since seqfool cannot train this model on them. Train it on the rows "
                "that seqfool augment writes, and audit it with --baseline to measure the gain."
            )


def _code(remedies: Sequence[Remedy]) -> Iterator[Code]:
    """Show how to apply each remedy that helps, or that is yet to be measured."""
    useful = [each for each in remedies if _helps(each) or not each["rows"]]
    if any(each["fix"] == VOTE for each in useful):
        yield Code("To vote over orders, in your application", "python", VOTING)
    for name, text in (part for each in useful for part in (each["prompt"] or {}).items()):
        own = f"Put this in place of your {name.removeprefix(OF_THE_REQUEST)}"
        yield Code(own if is_of_the_prompt(name) else f"Lay out each {name} so", "text", text)
    if commands := dict.fromkeys(each["command"] for each in useful if each["command"]):
        yield Code("To train on such edits", "sh", "\n".join(commands))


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
    return answer._replace(
        verdict=" ".join([answer.verdict, *_sentences(remedies)]).strip(),
        tables=[*answer.tables, *tables],
        code=[*answer.code, *_code(remedies)],
    )
