"""An audit in sentences and tables.

What should I do?

Where is it weak?

A failed gate as plain text, for the message of a test.
"""

from collections.abc import Iterator

from seqfool.commands.audit.exposure import exposure, is_exact
from seqfool.commands.audit.record import UNDER, Advice, Audit, Grouping, Trial, best_trial
from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, NATURAL_TYPOS, TYPOS
from seqfool.core.result import Result
from seqfool.core.utils import counted, percent
from seqfool.reporting.marks import clipped, visible
from seqfool.reporting.page import Answer, Code
from seqfool.reporting.wording import (
    Table,
    at_most,
    capitalised,
    plain_lines,
    points,
    with_interval,
)

ADVICE_QUESTION = "What should I do?"
ENOUGH_ROWS = 20
"""With fewer, a trial that shows no gain says little."""
TRAINING = "seqfool harden or augment can train such failures away, which this audit did not try."


def what_to_do(audit: Audit) -> Answer:
    advice = audit["advice"]
    if advice is None:
        return Answer(
            ADVICE_QUESTION, "No defence was tried. Give --advice-share above 0 to try them."
        )
    if not advice["trials"]:
        if audit["examples"]:
            return Answer(ADVICE_QUESTION, f"No further defence fits these failures. {TRAINING}")
        return Answer(ADVICE_QUESTION, "The audit found nothing for a defence to mend.")
    tables, best = [_advice_table(audit, advice)], best_trial(advice["trials"], audit["gate"])
    if not (best and advice["command"] and advice["code"]):
        return Answer(ADVICE_QUESTION, _why_none(advice, audit["rows"]), tables)
    code = [
        Code("Check it on every row and figure", "sh", advice["command"]),
        Code("Then serve the model behind it", "python", advice["code"]),
    ]
    return Answer(
        ADVICE_QUESTION, _recommendation(audit, best), tables, code=code, note=_limits(best)
    )


def _as_bounds(audit: Audit, trial: Trial) -> tuple[str, str, str]:
    """Accuracy without the defence, with it, and the gain, each claiming only what is proved."""
    knows_before = not trial["before"] or is_exact(audit, trial["figure"])
    knows_after = not trial["after"] or trial["after"] == trial["proved"]
    gain = points(trial["gained"])
    if knows_before:
        gain = at_most(gain, knows_after)
    else:
        # The difference of two upper bounds is no bound.
        gain = f"at least {gain}" if knows_after else f"{gain}, unproved"
    before, after = percent(trial["before"]), percent(trial["after"])
    return at_most(before, knows_before), at_most(after, knows_after), gain


def _recommendation(audit: Audit, best: Trial) -> str:
    lost = best["clean_lost"] or 0
    before, after, _ = _as_bounds(audit, best)
    clean = f"costs {100 * lost:.1f} points of" if lost > 0 else "loses no"
    return (
        f"Use --defence {best['defence']}. On {counted(best['rows'], 'row')} it took accuracy "
        f"under {UNDER[best['figure']]} from {before} to "
        f"{after}. It {clean} clean accuracy, and {_added(best)} a text."
    )


def _added(trial: Trial) -> str:
    milliseconds = 1000 * (trial["added_seconds"] or 0)
    return "adds under 1 ms" if milliseconds < 1 else f"adds {milliseconds:,.0f} ms"


def _limits(best: Trial) -> str:
    limits = []
    if best["figure"] in (TYPOS, HUMAN_TYPOS):
        limits.append("It was not tried against edits that make other real words, and mends none.")
    elif best["figure"] != ANY_EDIT:
        limits.append("It does nothing against typos.")
    if best["defence"].startswith("context"):
        limits.append("It may take an unknown name for a typo: teach it with context:learn=FILE.")
    return " ".join(limits)


def _why_none(advice: Advice, rows: int) -> str:
    tried = [trial for trial in advice["trials"] if trial["rows"]]
    if not tried:
        failed = any(trial["error"] for trial in advice["trials"])
        remedy = "The table says why." if failed else "Raise --advice-share or --minutes."
        return f"No defence could be tried on any row. {remedy}"
    best = max(tried, key=lambda trial: trial["gained"] or 0)
    if (best["gained"] or 0) <= max(best["clean_lost"] or 0, 0):
        if cut_short := [t for t in advice["trials"] if t["rows"] < min(rows, ENOUGH_ROWS)]:
            few = ", ".join(f"{t['defence']} on {counted(t['rows'], 'row')}" for t in cut_short)
            return f"Too few rows were tried to tell: {few}. Raise --advice-share."
        return f"None of the defences that were tried helped. {TRAINING}"
    return (
        f"No defence was shown to help. {best['defence']} gained {100 * (best['gained'] or 0):.1f} "
        f"points, but on {counted(best['rows'], 'row')} that may be noise. Give more rows, or "
        "raise --advice-share."
    )


def _advice_table(audit: Audit, advice: Advice) -> Table:
    under = {TYPOS: "one typo", HUMAN_TYPOS: "worst slip", ANY_EDIT: "any edit"}
    rows = [
        [
            trial["defence"],
            under.get(trial["figure"], trial["figure"]),
            f"{trial['rows']:,}",
            before,
            after,
            gain + (" (helps)" if trial["helps"] else ""),
            points(None if trial["clean_lost"] is None else -trial["clean_lost"]),
            "n/a" if trial["cost"] is None else f"{trial['cost']:,.1f}\u00d7",
        ]
        for trial in advice["trials"]
        for before, after, gain in [_as_bounds(audit, trial)]
    ]
    notes = [
        "Each defence met a fresh attack that knows it, on rows drawn at random, within "
        f"{advice['seconds']:,.0f} seconds for all. The changes are in points of accuracy, and "
        "the time is against the model's own. A defence helps if its gain passes a paired test, "
        "and is more than it loses on clean text. A gain is unproved where both accuracies rest "
        "on a search, which can miss an edit.",
        *(f"{t['defence']} failed: {t['error']}" for t in advice["trials"] if t["error"]),
    ]
    header = ["Defence", "Against", "Rows", "Before", "After", "Gain", "Clean gain", "Time"]
    return Table("The defences that were tried", header, rows, " ".join(notes), text_columns=2)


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


def answers(audit: Audit) -> list[Answer]:
    if audit["untested"] == audit["rows"]:
        return [exposure(audit)]
    return [exposure(audit), weak_spots(audit), what_to_do(audit)]


def gate_text(audit: Audit) -> str | None:
    if audit["passed"] is None:
        return None
    gate = f"The gate of {percent(audit['fail_under'])}"
    if not (audit["passed"] and audit["bounds"]):
        return (
            f"{gate} {'is' if audit['verdict'] == 'undecided' else 'failed:'} {audit['failure']}."
        )
    low, high = map(percent, audit["bounds"])
    if audit["draws"]:
        found = f"lies between {low} and {high}, by a 95% interval on {audit['draws']:,} draws"
    else:
        found = f"is proved to be {low}" if low == high else f"is proved to be {low} to {high}"
    return f"{gate} passed: accuracy under {UNDER[audit['gate']]} {found}."


def stage_table(audit: Audit) -> Table:
    rows = [
        [
            s["stage"].capitalize(),
            f"{s['rows']:,}",
            f"{s['broke']:,}",
            f"{s['queries'] / s['rows']:,.0f}",
        ]
        for s in audit["stages"]
    ]
    note = (
        "A search gets only the rows not yet broken with one edit, and must beat the best result "
        "so far. Random typos are tried on every row, as the control."
    )
    return Table(
        "The methods compared", ["Method", "Rows", "Succeeded", "Queries a row"], rows, note
    )


def failure_text(audit: Audit) -> str:
    return "\n".join(map(visible, _lines(audit)))


def _lines(audit: Audit) -> Iterator[str]:
    if audit["verdict"] == "undecided":
        yield f"Whether {audit['model']} is robust enough is {audit['failure']}."
    else:
        yield f"{audit['model']} is not robust enough: {audit['failure']}."
    required = f"At least {audit['fail_under']} is required."
    if audit["rows"]:
        clean = percent(audit["clean_accuracy"])
        required += f" Clean accuracy is {clean}, on {counted(audit['rows'], 'row')}."
    yield required
    for caption, result in captioned_examples(audit):
        yield from ("", f"Row {result.id}. {caption}:")
        yield from (f"  {line}" for line in plain_lines(result, brief=True))
    for warning in audit["warnings"]:
        yield from ("", f"Warning: {warning}")
