"""Figures of audits, transfer, detection and certificates."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from seqfool.core.phrases import percent
from seqfool.metrics.figure_data import AccuracyFigure, CertifiedFigure, RocFigure, TransferFigure
from seqfool.reporting.audit.exposure import BY_EDITS
from seqfool.reporting.figures.style import Drawing, canvas, label, line_styles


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
