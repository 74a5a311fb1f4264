"""Figures of success rates."""

from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from seqfool.core.phrases import counted
from seqfool.metrics.figure_data import CurvesFigure, MethodRate, MethodsFigure
from seqfool.reporting.figures.style import (
    AFTER,
    BEFORE,
    NEUTRAL,
    Drawing,
    canvas,
    label,
    line_styles,
)


def methods(data: MethodsFigure) -> Drawing:
    names = list(dict.fromkeys(row["method"] for row in data["rows"]))
    figure, axis = canvas(1.2 + 0.42 * len(names))
    budgets = list(dict.fromkeys(row["queries"] for row in data["rows"]))
    paired = len(budgets) > 2
    for number, budget in enumerate(budgets):
        colour = (BEFORE, AFTER)[number] if budget else NEUTRAL
        shift = (-0.2, 0.2)[number] if budget and paired else 0
        rows = [row for row in data["rows"] if row["queries"] == budget]
        places = [names.index(row["method"]) + shift for row in rows]
        rates = [row["rate"] for row in rows]
        errors = list(zip(*map(_error_bar, rows), strict=True))
        name = counted(budget, "query") if budget else "no limit"
        axis.barh(
            places,
            rates,
            0.38,
            xerr=errors,
            color=colour,
            hatch="//" if colour == AFTER else "",
            edgecolor="white",
            label=name,
            error_kw={"linewidth": 0.8},
        )
        for place, rate in zip(places, rates, strict=True):
            axis.text(1.09, place, f"{rate:.0%}", ha="right", va="center", fontsize=8)
    axis.set_yticks(range(len(names)), names)
    axis.set(xlim=(0, 1.1), ylim=(len(names) - 0.5, -0.5), xlabel="broken with one edit")
    axis.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=3)
    caption = (
        f"On {counted(data['examples'], 'text')}, with 95% intervals. Random is chance, and "
        "exhaustive is the most that any method could reach."
    )
    return Drawing(figure, "The methods side by side", caption)


def _error_bar(row: MethodRate) -> tuple[float, float]:
    """How far the interval reaches below the rate, and above it."""
    low, high = row["interval"] or (row["rate"], row["rate"])
    return abs(row["rate"] - low), abs(high - row["rate"])


def curves(data: CurvesFigure) -> Drawing:
    figure, (by_edits, by_queries) = canvas(3.2, 2, sharey=True)
    for run, style in zip(data["runs"], line_styles(), strict=False):
        by_edits.plot(*zip(*run["edits"], strict=True), label=label(run["name"]), **style)
        by_queries.step(*zip(*run["queries"], strict=True), where="post", **style | {"marker": ""})
    by_edits.set(xlabel="edits allowed", ylabel="rows broken", ylim=(0, 1.03))
    by_edits.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_edits.yaxis.set_major_formatter(PercentFormatter(1))
    by_queries.set(xlabel="queries spent on the row (log scale)", xscale="log")
    low, high = by_queries.get_xlim()
    by_queries.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    by_queries.xaxis.set_major_formatter("{x:g}")
    by_queries.xaxis.set_minor_formatter(NullFormatter())
    for axis in (by_edits, by_queries):
        axis.grid(axis="y")
    if len(data["runs"]) > 1:
        figure.legend(loc="outside upper right", ncols=min(3, len(data["runs"])))
    caption = (
        "The share of attacked rows that were broken within each number of edits, and of queries."
    )
    return Drawing(figure, "Success against edits and queries", caption)
