"""Figures of success rates.

Figures of audits, transfer, detection and certificates.
"""

from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from seqfool.commands.audit.exposure import BY_EDITS
from seqfool.core.utils import counted, percent
from seqfool.metrics.figures import (
    AccuracyFigure,
    CertifiedFigure,
    CurvesFigure,
    MethodRate,
    MethodsFigure,
    RocFigure,
    TransferFigure,
)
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


def accuracy(data: AccuracyFigure) -> Drawing:
    audit = data["audit"]
    figure, axis = canvas(3.2)
    for (track, title), style in zip(BY_EDITS.items(), line_styles(), strict=False):
        if audit["accuracy"][track]["1"] is None:
            continue
        rates = [audit["clean_accuracy"], *audit["accuracy"][track].values()]
        intervals = [audit["clean_interval"], *audit["intervals"][track].values()]
        low, high = np.array(intervals, dtype=float).T
        axis.plot(rates, label=title, clip_on=False, **style)
        axis.fill_between(range(len(rates)), low, high, color=style["color"], alpha=0.12, lw=0)
    _rates_by_count(axis, "edits", "accuracy")
    figure.legend(loc="outside upper right", ncols=2)
    caption = (
        "The bands are 95% intervals. Where a worst case rests on a search, accuracy is at most "
        "what is drawn."
    )
    return Drawing(figure, "Accuracy against edits", caption)


def certified(data: CertifiedFigure) -> Drawing:
    figure, axis = canvas(3.2)
    for curve, style in zip(data["curves"], line_styles(), strict=False):
        points = zip(*curve["points"], strict=True)
        axis.plot(*points, label=label(curve["name"], 40), clip_on=False, **style)
    _rates_by_count(axis, "radius, in edits", "certified accuracy")
    if len(data["curves"]) > 1:
        axis.legend()
    caption = "The share of rows that are right, and certified to at least each radius."
    return Drawing(figure, "Certified accuracy against radius", caption)


def _rates_by_count(axis: Any, across: str, up: str) -> None:
    axis.set(xlabel=across, ylabel=up, ylim=(0, 1.03))
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.grid(axis="y")


def roc(data: RocFigure) -> Drawing:
    figure, axis = canvas(4.0)
    axis.plot([0, 1], [0, 1], color="#CCCCCC", linewidth=1)
    axis.axvline(0.05, color="#CCCCCC", linewidth=1)
    for curve, style in zip(data["curves"], line_styles(), strict=False):
        name = f"{label(curve['name'], 48)}, AUROC {curve['auroc']:.2f}"
        axis.plot(*zip(*curve["points"], strict=True), label=name, **style | {"marker": ""})
    axis.set(xlabel="clean rows flagged", ylabel="attacks caught", xlim=(0, 1), ylim=(0, 1.02))
    for scale in (axis.xaxis, axis.yaxis):
        scale.set_major_formatter(PercentFormatter(1))
    axis.legend(loc="lower right")
    caption = "Each point is a threshold. The diagonal is chance, and the upright 5% false alarms."
    return Drawing(figure, "The ROC curve", caption)


def transfer(data: TransferFigure) -> Drawing:
    matrix = data["matrix"]
    rates = np.array([[cell["transfer_rate"] for cell in row] for row in matrix], dtype=float)
    figure, axis = canvas(1.3 + 0.7 * len(matrix))
    image = axis.imshow(rates, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (down, across), rate in np.ndenumerate(rates):
        cell = matrix[down][across]
        text = f"{percent(cell['transfer_rate'])}\nrandom {percent(cell['random_rate'])}"
        colour = "white" if rate > 0.55 else "black"
        axis.text(across, down, text, ha="center", va="center", color=colour, fontsize=9)
    room = max(10, 64 // len(matrix[0]))
    names = [label(cell["model"].rstrip("/").rpartition("/")[2], room) for cell in matrix[0]]
    axis.set_xticks(range(len(names)), names)
    axis.set_yticks(range(len(matrix)), [label(row[0]["run"]) for row in matrix])
    axis.set(xlabel="replayed on", ylabel="run")
    axis.spines[:].set_visible(False)
    figure.colorbar(image, format=PercentFormatter(1))
    caption = (
        "Each cell has the share of a run's edits that fool a model, and that of random edits."
    )
    return Drawing(figure, "The transfer matrix", caption)
