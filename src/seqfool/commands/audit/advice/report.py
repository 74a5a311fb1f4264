"""The advice is one answer of an audit's report, which a terminal, a page and Markdown all show."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher

from seqfool.commands.audit.advice.record import (
    CLEAN,
    RETRAINING,
    Advice,
    ChangedRow,
    Gain,
    Latency,
    Trial,
    is_shown,
)
from seqfool.commands.audit.advice.remedies import with_remedies
from seqfool.commands.audit.built_in import LINES
from seqfool.commands.audit.record import Audit, has_failed_its_gate
from seqfool.core.utils import counted, percent
from seqfool.metrics.gate import least_share
from seqfool.reporting.marks import clipped
from seqfool.reporting.page import Answer, Code
from seqfool.reporting.wording import Table, at_most, capitalised, points

QUESTION = "What should I do?"
TRAINING = "Training on such edits may help: see seqfool harden and augment."
NOT_TRIED = (
    "No fix was tried. An audit that runs to its end tries them, unless --advice-share is 0."
)
WORDS_AROUND, LONGEST_EXAMPLE = 6, 160


def what_to_do(audit: Audit) -> Answer:
    advice = audit["advice"]
    if not (advice and (remedies := advice.get("remedies"))):
        return _against_typos(audit)
    is_for_a_change = has_failed_its_gate(audit) and audit["gate"] in audit["changes"]
    has_no_other = not advice["aim"] and (is_for_a_change or not has_failed_its_gate(audit))
    return with_remedies(Answer(QUESTION, "") if has_no_other else _against_typos(audit), remedies)


def _against_typos(audit: Audit) -> Answer:
    advice = audit["advice"]
    if advice is None:
        return Answer(QUESTION, NOT_TRIED)
    if advice["unfinished"]:
        return Answer(QUESTION, f"The advice was not finished. {advice['unfinished']}")
    notes = " ".join(_notes(audit, advice))
    if not advice["trials"]:
        return Answer(QUESTION, " ".join(_why_no_trial(audit, advice)), note=notes)
    tried = [trial for trial in advice["trials"] if trial["rows"]]
    best = next((t for t in tried if t["defence"] == advice["recommended"]), None)
    tables = [_gains(advice), _costs(advice), *_shares(advice), *_changes(advice)]
    verdict = _recommendation(audit, advice, best) if best else _why_none(audit, advice, tried)
    return Answer(QUESTION, " ".join(verdict), tables, code=list(_code(tried, best)), note=notes)


def _has_failed(audit: Audit, advice: Advice) -> bool:
    return has_failed_its_gate(audit) and advice["aim"] == audit["gate"]


def _is_retrained(trial: Trial) -> bool:
    return trial["defence"].startswith(RETRAINING)


def as_bounds(gain: Gain) -> tuple[str, str, str]:
    """Word the accuracy without the fix, with it, and the gain, as no more than is proved."""
    line = LINES[gain["figure"]]
    knows_before = line.is_sampled or not gain["before"] or gain["before"] == gain["proved_before"]
    knows_after = line.is_sampled or not gain["after"] or gain["after"] == gain["proved"]
    gained = points(gain["gained"])
    if knows_before:
        gained = at_most(gained, knows_after)
    else:
        # The difference of two upper bounds is no bound.
        gained = f"at least {gained}" if knows_after else f"{gained}, unproved"
    before, after = percent(gain["before"]), percent(gain["after"])
    return at_most(before, knows_before), at_most(after, knows_after), gained


def _gains_of(trial: Trial) -> list[Gain]:
    natural = trial["natural"]
    return [trial, natural] if natural and natural["figure"] != trial["figure"] else [trial]


def _effect(audit: Audit, gain: Gain) -> str:
    before, after, _ = as_bounds(gain)
    some = "" if gain["rows"] == audit["rows"] else f" (on {gain['rows']:,} of the rows)"
    return f"under {LINES[gain['figure']].under} from {before} to {after}{some}"


def _in_points(share: float | None) -> str:
    return f"{100 * (share or 0):.1f} points"


def _aim(audit: Audit, advice: Advice) -> Iterator[str]:
    if advice["aim"]:
        largest = "The largest loss that a fix may undo is"
        cause = "The gate failed" if _has_failed(audit, advice) else largest
        yield f"{cause} under {LINES[advice['aim']].under}."


def _recommendation(audit: Audit, advice: Advice, best: Trial) -> Iterator[str]:
    file = advice["train"] and advice["train"]["file"]
    name = best["defence"].replace(":learn", f":learn={file or 'FILE'}")
    yield f"Retrain with seqfool {name}." if _is_retrained(best) else f"Use --defence {name}."
    yield from _aim(audit, advice)
    shares = (best["shares"] or {}).get(best["figure"])
    if shares:
        yield (
            f"Behind the guard, a search left {percent(shares['right'])} of the rows right, "
            f"{percent(shares['flagged'])} flagged and {percent(shares['silently_wrong'])} "
            "silently wrong. A flag is not a right answer: your application must handle it."
        )
    else:
        if not is_shown(best):
            yield "No fix was shown to help there, so this one is for your users' typos."
        effects = (_effect(audit, gain) for gain in _gains_of(best) if is_shown(gain))
        yield f"It takes accuracy {', and '.join(effects)}."
        if is_shown(best) and as_bounds(best)[1] != percent(best["after"]):
            yield "That rests on a short search, and a gate may prove much less."
    yield _harm(best)
    if (own := best["latency"]) and (now := advice["latency"]):
        before, after = (_milliseconds(each["median_seconds"]) for each in (now, own))
        yield f"The median time for a text goes from {before} to {after} ms."
    if not _has_failed(audit, advice):
        yield from () if is_shown(best) else _hold_a_gate(best)
        return
    if (best["after"] or 0) < least_share(audit["fail_under"] or 0):
        yield f"That is still under the gate's {percent(audit['fail_under'])}."
    if advice["typo_cost"] is not None and advice["typo_cost"] < (best["clean_lost"] or 0):
        yield (
            f"Natural typos cost only {_in_points(advice['typo_cost'])}, which is less than this "
            "fix does. So change nothing unless the worst case matters to you."
        )


def _hold_a_gate(trial: Trial) -> Iterator[str]:
    if not LINES[trial["figure"]].is_sampled:
        gate = f"--gate {trial['figure']} --fail-under RATE"
        yield f"If the worst case matters to you, add {gate}: the advice then tries costlier fixes."


def _harm(trial: Trial) -> str:
    if trial["rows_changed"] is None:
        return f"It changes clean accuracy by {points(-(trial['clean_lost'] or 0))} points."
    verb = "flags or changes" if trial["shares"] else "changes"
    won = f", and wins {trial['rows_won']:,}" if trial["rows_won"] else ""
    return (
        f"Of {counted(trial['clean_rows'], 'clean row')} it {verb} {trial['rows_changed']:,}"
        f"{',' if won else ' and'} loses {trial['rows_lost']:,}{won}."
    )


def _blame(audit: Audit, advice: Advice) -> Iterator[str]:
    if lost := advice["lost_to_defence"]:
        yield f"The defence itself loses {lost:,} of {counted(audit['rows'], 'clean row')}."


def _why_no_trial(audit: Audit, advice: Advice) -> Iterator[str]:
    yield from _blame(audit, advice)
    if has_failed_its_gate(audit) and not advice["aim"]:
        yield f"No fix answers this failure: {audit['failure']}."
    elif audit["examples"] and not advice["aim"] and advice["fingerprint"]:
        yield "These breaks are too rare for the advice's short search, so no fix was tried."
        yield "Add --fail-under RATE, and it will aim at that gate."
    elif advice["aim"] or audit["examples"]:
        yield f"No further fix fits these failures. {TRAINING}"
    else:
        yield "The audit found nothing for a defence to correct."


def _why_none(audit: Audit, advice: Advice, tried: list[Trial]) -> Iterator[str]:
    yield from _blame(audit, advice)
    if not tried:
        yield "No fix could be tried on any row."
        return
    best = max(tried, key=lambda trial: trial["gained"] or 0)
    if advice["change_nothing"]:
        yield (
            f"Change nothing. Natural typos cost {_in_points(advice['typo_cost'])} of accuracy, "
            "and each fix that might help costs more than that on clean text."
        )
        yield from () if _has_failed(audit, advice) else _hold_a_gate(best)
        return
    if is_shown(best) or (best["gained"] or 0) <= max(best["clean_lost"] or 0, 0):
        yield f"None of the fixes that were tried helped. {TRAINING}"
    else:
        yield (
            f"No fix was shown to help. {best['defence']} gained {_in_points(best['gained'])}, but "
            f"on {counted(best['rows'], 'row')} that may be noise. Give more rows."
        )
    yield from _aim(audit, advice)
    yield from () if _has_failed(audit, advice) else _hold_a_gate(best)


def _notes(audit: Audit, advice: Advice) -> Iterator[str]:
    if _has_failed(audit, advice) and (audit["clean_accuracy"] or 0) < least_share(
        audit["fail_under"] or 0
    ):
        yield "The clean accuracy is itself under the gate, so undoing edits cannot pass it."
    if train := advice["train"]:
        if not train["rows"]:
            yield "Nothing was learnt, since every row of --train is also in the audited file."
        elif train["left_out"]:
            left_out = counted(train["left_out"], "row")
            yield f"Learning left out the {left_out} of --train that the audited file also has."
        if train["rows"] and not train["file"]:
            yield "FILE stands for the rows that were learnt from. With --out they are saved."
        elif train["rows"] and not train["is_exact"]:
            yield "The commands learn from those too. With --out they name a copy without them."
    elif advice["fingerprint"] and advice["trials"]:
        yield "With --train FILE the advice also tries learning your words, and cheap retraining."
    yield from (f"{t['defence']} failed: {t['error']}" for t in advice["trials"] if t["error"])


def _code(tried: list[Trial], best: Trial | None) -> Iterator[Code]:
    if best and best["command"] and best["code"]:
        first = "Retrain it" if _is_retrained(best) else "Check it on every row and line"
        yield Code(first, "sh", best["command"])
        yield Code("Then serve it", "python", best["code"])
    others = [
        f"# {trial['defence']}\n{trial['command']}"
        for trial in tried
        if trial is not best and trial["command"]
    ]
    if others:
        yield Code(f"To try {'another' if best else 'a'} fix yourself", "sh", "\n".join(others))


def _gains(advice: Advice) -> Table:
    rows = [
        [
            trial["defence"] if gain is trial else "",
            gain["figure"].removesuffix("_typos").replace("_", " "),
            f"{gain['rows']:,}",
            *as_bounds(gain),
            "" if gain["p_value"] is None else f"{max(gain['p_value'], 0.001):.3f}",
        ]
        for trial in advice["trials"]
        for gain in _gains_of(trial)
    ]
    note = "Gains are in points of accuracy. One with a p-value of 0.05 or more may be noise."
    if not all(LINES[trial["figure"]].is_sampled for trial in advice["trials"]):
        note += (
            " A worst case met a fresh search that knows the fix. A search can miss an edit, so a "
            "gain is unproved where both accuracies rest on one."
        )
    header = ["Fix", "Under", "Rows", "Before", "After", "Gain", "p"]
    return Table("What each fix gains", header, rows, note, text_columns=2)


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f}"


def _times(latency: Latency | None) -> list[str]:
    if latency is None:
        return ["n/a"] * 2
    return [_milliseconds(latency["median_seconds"]), _milliseconds(latency["p95_seconds"])]


def _costs(advice: Advice) -> Table:
    def count(number: int | None) -> str:
        return "n/a" if number is None else f"{number:,}"

    rows = [["No fix", *[""] * 5, *_times(advice["latency"])]] if advice["latency"] else []
    rows += [
        [
            trial["defence"],
            *map(count, (trial["clean_rows"], trial["rows_changed"])),
            *map(count, (trial["rows_lost"], trial["rows_won"])),
            points(None if trial["clean_lost"] is None else -trial["clean_lost"]),
            *_times(trial["latency"]),
        ]
        for trial in advice["trials"]
        if trial["clean_rows"]
    ]
    note = (
        "The rows are your own, with no typo added. A lost row was right, and is wrong or flagged "
        "behind the fix. The times are the median and the 95th percentile in milliseconds, for one "
        "text at a time."
    )
    if advice["is_partial"]:
        note += " The file has more rows than were tried."
    header = ["Fix", "Rows", "Changed", "Lost", "Won", "Points", "Median", "95th"]
    return Table("What each fix costs", header, rows, note)


def _shares(advice: Advice) -> Iterator[Table]:
    rows = [
        [
            trial["defence"],
            "clean text" if name == CLEAN else LINES[name].under,
            percent(each["right"]),
            percent(each["flagged"]),
            percent(each["silently_wrong"]),
        ]
        for trial in advice["trials"]
        for name, each in (trial["shares"] or {}).items()
        if each
    ]
    note = (
        "A flag is not a right answer. Under a worst case, the gate counts the rows that are right "
        "when clean and never silently wrong, and the shares rest on a search. All are of audited "
        "rows."
    )
    if rows:
        header = ["Fix", "Under", "Right", "Flagged", "Silently wrong"]
        yield Table("Behind the guard", header, rows, note, text_columns=2)


def _changes(advice: Advice) -> Iterator[Table]:
    fixes_of: dict[tuple[str, str], list[str]] = defaultdict(list)
    for trial in advice["trials"]:
        for each in trial["examples"]:
            fixes_of[f"#{each['id']} {_marked(each)}", _answers(each)].append(trial["defence"])
    if rows := [[", ".join(fixes), *cells] for cells, fixes in fixes_of.items()]:
        yield Table("Clean rows that a fix changes", ["Fix", "Row", "Answer"], rows, text_columns=3)


def _marked(row: ChangedRow) -> str:
    """Show each change in brackets, with a few words around it."""
    old, new = row["text"].split(" "), (row["changed"] or row["text"]).split(" ")
    parts = []
    for kind, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            parts.append(f"[{' '.join(old[a:b])} \u2192 {' '.join(new[c:d])}]")
        elif b - a > 2 * WORDS_AROUND and old != new:
            parts += [*old[a : a + WORDS_AROUND], "\u2026", *old[b - WORDS_AROUND : b]]
        else:
            parts += old[a:b]
    return clipped(" ".join(parts), LONGEST_EXAMPLE)


def _answers(row: ChangedRow) -> str:
    before, after = (clipped(each or "no answer") for each in (row["before"], row["after"]))
    if row["suspect"] is not None:
        change = f"flagged for \u201c{clipped(row['suspect'])}\u201d"
    else:
        change = "as before" if row["before"] == row["after"] else f"{before} \u2192 {after}"
    return capitalised(change if row["outcome"] == "same" else f"{row['outcome']}: {change}")
