"""What should I do?"""

from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, TYPOS
from seqfool.core.phrases import counted, percent
from seqfool.metrics.audit.record import Advice, Audit, Trial
from seqfool.metrics.audit.standing import UNDER
from seqfool.metrics.audit.trials import best_trial
from seqfool.reporting.audit.answer import Answer, Code
from seqfool.reporting.audit.exposure import is_exact
from seqfool.reporting.wording import Table, at_most, points

QUESTION = "What should I do?"
ENOUGH_ROWS = 20
"""With fewer, a trial that shows no gain says little."""
TRAINING = "seqfool harden or augment can train such failures away, which this audit did not try."


def what_to_do(audit: Audit) -> Answer:
    advice = audit["advice"]
    if advice is None:
        return Answer(QUESTION, "No defence was tried. Give --advice-share above 0 to try them.")
    if not advice["trials"]:
        if audit["examples"]:
            return Answer(QUESTION, f"No further defence fits these failures. {TRAINING}")
        return Answer(QUESTION, "The audit found nothing for a defence to mend.")
    tables, best = [_table(audit, advice)], best_trial(advice["trials"], audit["gate"])
    if not (best and advice["command"] and advice["code"]):
        return Answer(QUESTION, _why_none(advice, audit["rows"]), tables)
    code = [
        Code("Check it on every row and figure", "sh", advice["command"]),
        Code("Then serve the model behind it", "python", advice["code"]),
    ]
    return Answer(QUESTION, _recommendation(audit, best), tables, code=code, note=_limits(best))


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


def _table(audit: Audit, advice: Advice) -> Table:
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
