"""Show a hardening in the terminal, and its trials on a page."""

from collections.abc import Sequence
from pathlib import Path

from seqfool.commands.audit import EVERYDAY_RATE
from seqfool.commands.audit.report import accuracy_table
from seqfool.commands.harden.record import HARDENING_FILE, Hardening
from seqfool.commands.harden.trials import MOST_HARM, Change, Trial
from seqfool.commands.report.comparison import Pair, print_pair
from seqfool.core.files import write_json
from seqfool.core.utils import counted, percent
from seqfool.reporting.page import Section, write_page
from seqfool.reporting.terminal import print_prose, print_table
from seqfool.reporting.wording import Table, capitalised, points
from seqfool.runs.outputs import REPORT_FILE
from seqfool.training.pipelines import REFITS

TITLES = REFITS | {"tokens": "New tokens"}


def _after(change: Change) -> str:
    low, high = map(points, change["interval"])
    return f"{percent(change['after'])} ({low} to {high})"


def _table(trials: Sequence[Trial]) -> Table:
    first = trials[0]
    rows = [["Before", percent(first["clean"]["before"]), percent(first["typos"]["before"]), ""]]
    for trial in trials:
        share = "n/a" if trial["recovered"] is None else f"{trial['recovered']:.0%}"
        title = TITLES[trial["method"]]
        rows.append([title, _after(trial["clean"]), _after(trial["typos"]), share])
    return Table(
        f"{capitalised(first['metric'])}, on {counted(first['rows'], 'held-out row')}",
        ["", "Clean", "Natural typos", "Recovered"],
        rows,
        f"Typos are in {EVERYDAY_RATE:.0%} of the words. Brackets hold the 95% interval of the "
        "change, in points. Recovered is the share of what typos cost.",
    )


def _tables(record: Hardening) -> list[Table]:
    trials = record.get("trials", [])
    metrics = dict.fromkeys(trial["metric"] for trial in trials)
    return [_table([trial for trial in trials if trial["metric"] == each]) for each in metrics]


def finding(trial: Trial) -> str:
    """Say in a sentence what a trial shows."""
    title, metric = TITLES[trial["method"]], trial["metric"]
    clean, gain = (trial[each]["after"] - trial[each]["before"] for each in ("clean", "typos"))
    if trial["harms"]:
        return (
            f"{title} lose {-100 * clean:.1f} points of {metric} on clean text, where "
            f"{100 * MOST_HARM:g} is allowed."
        )
    if not trial["helps"]:
        rows = counted(trial["rows"], "held-out row")
        if gain > 0:
            return f"{title} gain {100 * gain:.1f} points under typos, within the noise of {rows}."
        return f"{title} gain nothing under typos, on {rows}."
    return (
        f"{title} change {metric} by {points(gain)} points under typos, and by {points(clean)} on "
        "clean text."
    )


def save_trials(record: Hardening) -> None:
    folder = Path(record["out"])
    write_json(folder / HARDENING_FILE, record)
    section = Section(
        "Hardening", " ".join(record["notes"]), record["verdict"], tables=_tables(record)
    )
    write_page(folder / REPORT_FILE, section.title, [section], figures_beside=False)


def print_hardening(record: Hardening) -> None:
    for title, audit in (("Before", record["before"]), ("After", record["after"])):
        # The comparison has the clean text too.
        if audit and len((table := accuracy_table(audit)).rows) > 1:
            print_table(table._replace(title=title))
    if record["comparison"]:
        print_pair(Pair("before", "after", record["comparison"]))
    for table in _tables(record):
        print_table(table)
    if "verdict" in record:
        print_prose(record["verdict"], "bold")
        print_prose("\n".join(record["notes"]))
