"""An audit's figures, warnings and sentences, from its results."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from seqfool.core.result import AUDITED_EDITS, FORMAT_VERSION, Result
from seqfool.reporting.marks import counted
from seqfool.reporting.summary import Tally, wilson_interval
from seqfool.reporting.wording import BRACKETS, Table, percent, with_interval

SIZES = range(1, AUDITED_EDITS + 1)
FEWEST_ROWS = 50
RANDOM_MAY_WIN = 0.1
TRACKS = {
    "typos": "Worst typos found",
    "any_edit": "Worst edits of any kind",
    "random_typos": "Random typos",
}


def threat_model(model: dict[str, Any]) -> str:
    broken = {
        "classification": "the label changes",
        "next_word": "the next word changes",
        "seq2seq": "the output's chrF against the clean output falls under 50",
    }[model["task"]]
    if model["corrects_spelling"]:
        broken = "the corrected text changes"
    others = "replace whole words" if model["unit"] == "word" else "make real words or touch spaces"
    return (
        f"The attacker knows the model and may make up to {AUDITED_EDITS} edits to a text. A typo "
        "inserts, deletes or replaces one letter (a to z) of a word, or swaps two, and leaves a "
        f"non-word. Edits of any kind may also {others}, which can change the right answer, so "
        f"they are counted apart. A row is broken when {broken}. A search can miss an edit, so "
        "the true accuracy may be lower."
    )


def summarise_audit(results: Iterable[Result], description: dict[str, Any]) -> dict[str, Any]:
    tally, flags = Tally(description["model"]["task"]), Counter[str]()
    broken: dict[str, dict[int, float]] = {track: dict.fromkeys(SIZES, 0) for track in TRACKS}
    stages: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        tally.add(result)
        battery = result.battery or {}
        flags.update(
            n for n in ("unstable", "zero_gradient", "random_did_better") if battery.get(n)
        )
        for size, share in zip(SIZES, battery.get("random_broken", ()), strict=False):
            broken["random_typos"][size] += share
            for track, edits in (("typos", battery["typo_edits"]), ("any_edit", result.distance)):
                broken[track][size] += bool(edits and edits <= size)
        for name, stage in battery.get("stages", {}).items():
            stages[name].update(rows=1, broke=int(bool(stage["edits"])), queries=stage["queries"])
    rows = tally.rows - tally.counts["error"]
    right = rows - tally.wrong
    left = {t: {str(size): right - count for size, count in by.items()} for t, by in broken.items()}
    return {
        "format_version": FORMAT_VERSION,
        "model": description["model"]["name"],
        "threat_model": threat_model(description["model"]),
        "rows": rows,
        "rows_given": description["input"]["rows"],
        "labelled": tally.labelled,
        "errors": tally.counts["error"],
        "clean_accuracy": right / rows if rows else None,
        "clean_interval": wilson_interval(right, rows),
        "accuracy": {
            t: {s: n / rows if rows else None for s, n in by.items()} for t, by in left.items()
        },
        "intervals": {
            t: {s: wilson_interval(round(n), rows) for s, n in by.items()} for t, by in left.items()
        },
        "stages": [{"stage": name, **counts} for name, counts in stages.items()],
        "seconds": tally.totals["seconds"],
        "warnings": _warnings(tally, flags, description["input"]["rows"]),
    }


def _warnings(tally: Tally, flags: Counter[str], given: int) -> list[str]:
    errors = tally.counts["error"]
    rows = tally.rows - errors
    attacked, lucky = rows - tally.counts["skipped"], flags["random_did_better"]
    found = {
        f"Only {counted(rows, 'row')} could be audited, so the figures are rough: read their "
        f"intervals, and give {FEWEST_ROWS} or more.": rows < FEWEST_ROWS,
        f"The audit stopped after {tally.rows:,} of {given:,} rows. Repeat it with the same --out "
        "to go on.": tally.rows < given,
        f"{counted(errors, 'row')} gave an error, and the figures leave them out.": errors,
        f"The model answers at random: {counted(flags['unstable'], 'text')} got another answer or "
        "score when asked twice. Turn off dropout and sampling.": flags["unstable"],
        f"The gradient was zero on {counted(flags['zero_gradient'], 'row')}, so it could not guide "
        "the search. The model may be weaker than it looks.": flags["zero_gradient"],
        f"Random typos beat the guided search on {counted(lucky, 'row')}, so the model's gradients "
        "or scores mislead it. The model may be weaker than it looks.": (
            lucky >= max(2, RANDOM_MAY_WIN * attacked)
        ),
        "The model's clean accuracy cannot be told from answering at random, or from always giving "
        "the commonest label. Check the model and the labels.": _is_at_chance(tally),
    }
    return [*filter(None, [tally.label_warning()]), *(text for text, due in found.items() if due)]


def _is_at_chance(tally: Tally) -> bool:
    labels: Counter[str] = Counter()
    for (label, _), count in tally.confusion.items():
        labels[label] += count
    interval = wilson_interval(tally.labelled - tally.wrong, tally.labelled)
    if len(labels) < 2 or not interval or not tally.wrong:
        return False
    return interval[0] <= max(labels.values()) / labels.total()


def audit_verdict(audit: dict[str, Any]) -> str:
    if not audit["rows"]:
        return "No row could be audited."
    typos, any_edit, random = (percent(audit["accuracy"][track]["1"]) for track in TRACKS)
    change = f"takes accuracy from {percent(audit['clean_accuracy'])} to {typos}"
    if not audit["labelled"]:
        change = f"leaves {typos} of the answers as they were"
    return (
        f"One well-placed typo {change}; a random one leaves {random}. Counting edits that make "
        f"other real words, it is {any_edit}."
    )


def accuracy_table(audit: dict[str, Any]) -> Table:
    rows = [
        [
            title,
            *(
                with_interval(audit["accuracy"][t][str(s)], audit["intervals"][t][str(s)])
                for s in SIZES
            ),
        ]
        for t, title in TRACKS.items()
    ]
    clean = with_interval(audit["clean_accuracy"], audit["clean_interval"])
    note = f"Clean accuracy is {clean} on {counted(audit['rows'], 'row')}. {BRACKETS}"
    return Table("Accuracy under attack", ["", *(counted(s, "edit") for s in SIZES)], rows, note)


def stage_table(audit: dict[str, Any]) -> Table:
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
