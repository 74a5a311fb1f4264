"""Show a run as a section of a report, and write the page in an attack's folder."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from seqfool.commands.attack.drawing import KINDS, figure_from
from seqfool.core.files import read_json
from seqfool.core.result import Description, Result, describe_verdict
from seqfool.metrics.summary import fragile_words
from seqfool.options.config import default_settings
from seqfool.options.declaring import flag
from seqfool.reporting.examples import MAX_EXAMPLES, example_rows
from seqfool.reporting.figures import Drawing, Figure, canvas, label, line_styles, rates_by_count
from seqfool.reporting.marks import shortened
from seqfool.reporting.page import Section, write_page
from seqfool.reporting.wording import (
    UNDER_ATTACK,
    Facts,
    capitalised,
    outcome_text,
    summary_rows,
    verdict_text,
)
from seqfool.runs import migrate
from seqfool.runs.outputs import REPORT_FILE, pictures
from seqfool.runs.run import QUALITY_FILE, Run

FIGURES_FILE = "figures.json"
FILES = [FIGURES_FILE, *pictures(*KINDS)]
"""An attack may write these, beside the files of any run."""


def write_attack_page(folder: Path, run: Run) -> None:
    sections = [attack_section(run, folder, "")]
    write_page(folder / REPORT_FILE, attack_title(run), sections, figures_beside=True)


def attack_title(run: Run) -> str:
    return f"{run.description['settings']['method']} on {run.description['model']['name']}"


def attack_section(run: Run, folder: Path, title: str, has_curves: bool = True) -> Section:
    summary, section = run.summary, rows_section(run, folder, title)
    section.verdict, section.introduction = verdict_text(summary), describe_verdict(run.description)
    section.warnings = [*summary["warnings"], *migrate.warnings(run)]
    stored = read_json(folder / FIGURES_FILE)["figures"] if (folder / FIGURES_FILE).exists() else []
    figures = list(map(figure_from, stored))
    if len(run) == 1:
        section.headline, section.examples, section.figures = section.examples or (), None, figures
        return section
    section.facts = summary_rows(summary) if run else []
    if "shares" in summary:
        section.introduction += f" {UNDER_ATTACK}"
    section.fragile_words = [(shortened(word), count) for word, count in fragile_words(run)]
    curves = success_curves({title: run}) if has_curves else []
    section.lead_figures = [*curves, *(each for each in figures if each.name == "methods")]
    section.figures = [each for each in figures if each.name != "methods"]
    return section


def rows_section(
    run: Run, folder: Path, title: str, outcome: Callable[[Result], str] = outcome_text
) -> Section:
    """Return a section with what any run has: its rows, their quality, and its settings."""
    section = Section(title, counts=run.summary["counts"], about=_about(run.description))
    judged = {}
    quality: Any = (folder / QUALITY_FILE).exists() and read_json(folder / QUALITY_FILE, "mean")
    # The run may have gone on after it was judged.
    if quality and quality["successes"] == run.summary["counts"]["success"]:
        from seqfool.commands.quality import quality_facts, quality_text  # It imports this module.

        section.quality = quality_facts(quality)
        judged = {row["id"]: quality_text(row) for row in quality["results"]}
    section.examples = example_rows(islice(run, MAX_EXAMPLES), judged, outcome)
    return section


def _about(description: Description) -> Facts:
    defaults = default_settings()
    chosen = (
        f"{flag(name)} {','.join(value) if isinstance(value, list) else repr(value)}"
        for name, value in (description["settings"] | description["loading"]).items()
        if name == "method" or (value != defaults.get(name) and value is not False)
    )
    facts = [("Model", description["model"]["name"])]
    if read_as := description["input"]["read_as"]:
        facts.append(("Input", read_as))
    if allowed := description.get("allowed_edits"):
        facts.append(("Edits", capitalised(allowed)))
    versions = ", ".join(f"{name} {v}" for name, v in description["versions"].items())
    return [*facts, ("Settings", " ".join(chosen)), ("Versions", versions)]


def success_curves(runs: Mapping[str, Run]) -> list[Figure]:
    """Return the figure of the runs' success rates, or no figure if none has a success."""
    broken = {name: run for name, run in runs.items() if run.summary["counts"]["success"]}
    return [Figure("curves", partial(_draw_curves, broken))] if broken else []


def _draw_curves(runs: Mapping[str, Run]) -> Drawing:
    from matplotlib.ticker import LogLocator

    figure, (by_edits, by_queries) = canvas(3.2, 2, sharey=True)
    for (name, run), style in zip(runs.items(), line_styles(), strict=False):
        by_edits.plot([0, *run.summary["success_by_edits"].values()], label=label(name), **style)
        queries = Counter(max(each.queries, 1) for each in run if each.status == "success")
        spent = sorted(queries)
        rates = [total / run.summary["attacked"] for total in accumulate(queries[n] for n in spent)]
        steps = [spent[0], *spent, 2 * spent[-1]], [0, *rates, rates[-1]]
        by_queries.step(*steps, where="post", **style | {"marker": ""})
    rates_by_count(by_edits, "edits allowed", "rows broken")
    by_queries.set(xlabel="queries spent on the row (log scale)", xscale="log")
    low, high = by_queries.get_xlim()
    by_queries.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    by_queries.xaxis.set_major_formatter("{x:g}")
    by_queries.xaxis.set_minor_formatter("")
    by_queries.grid(axis="y")
    if len(runs) > 1:
        figure.legend(loc="outside upper right", ncols=min(3, len(runs)))
    caption = (
        "The share of attacked rows that were broken within each number of edits, and of queries."
    )
    return Drawing(figure, "Success against edits and queries", caption)
