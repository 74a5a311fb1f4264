"""Figures of gradients and steps in embedding space."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import NullFormatter

from seqfool.metrics.figure_data import GradientFigure, PlaneFigure, StepsFigure
from seqfool.reporting.figures.style import (
    AFTER,
    BEFORE,
    NEUTRAL,
    THIRD,
    Drawing,
    canvas,
    label,
)

COORDINATES_SHOWN = 64


def gradient(data: GradientFigure) -> Drawing:
    values = np.array(data["values"][:COORDINATES_SHOWN])
    figure, axes = canvas(2.6, 2)
    for axis, title, heights in zip(
        axes, ("Raw gradient", "Its sign"), (values, np.sign(values)), strict=True
    ):
        axis.bar(range(len(values)), heights, color=np.where(values > 0, AFTER, BEFORE))
        axis.axhline(0, color="black", linewidth=0.5)
        axis.set(title=title, xlabel="embedding coordinate")
    caption = (
        f"The gradient of the loss by the embedding of \u201c{label(data['token'])}\u201d: "
        f"{len(values)} of its {len(data['values'])} coordinates. The sign drops their sizes."
    )
    return Drawing(figure, "The raw gradient beside its sign", caption)


def _sizes(axis: Any, sizes: Mapping[str, float | None], title: str) -> None:
    known = [size for size in sizes.values() if size] or [1.0]
    for place, (name, size) in enumerate(sizes.items()):
        colour = {"raw": BEFORE, "sign": AFTER, "DeepFool": THIRD}.get(name.split()[0], NEUTRAL)
        axis.barh(place, size or 0, color=colour)
        text = "none found" if size is None else f"{size:.2g}"
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        axis.annotate(
            text,
            (size or min(known) / 4, place),
            (3, 0),
            textcoords="offset points",
            va="center",
            fontsize=8,
            bbox=backing,
        )
    axis.set(xscale="log", xlim=(min(known) / 4, max(known) * 12), title=title, xlabel="log scale")
    axis.xaxis.set_major_formatter("{x:g}")
    axis.xaxis.set_minor_formatter(NullFormatter())
    axis.locator_params(axis="x", numticks=3)
    axis.set_yticks(range(len(sizes)), list(sizes))
    axis.invert_yaxis()


def steps(data: StepsFigure) -> Drawing:
    figure, (left, right) = canvas(3.2, 2, width_ratios=(2, 3))
    _sizes(left, data["coordinates"], "Mean size of a coordinate")
    _sizes(
        right,
        data["lengths"] | {"distance to the nearest symbol": data["nearest"]},
        "Euclidean length",
    )
    if data["nearest"]:
        right.axvline(data["nearest"], color="black", linestyle=":", linewidth=1)
    caption = (
        f"Steps from the embedding of \u201c{label(data['token'])}\u201d. One that flips the "
        "answer in embedding space is no attack on text: only a step long enough to come "
        "nearer another word or character changes what is typed."
    )
    return Drawing(figure, "Step sizes against the embeddings", caption)


def plane(data: PlaneFigure) -> Drawing:
    figure, axes = canvas(4.6, len(data["problems"]))
    styles = {
        "DeepFool": (THIRD, "o", "-", 4),
        "FGSM, raw gradient": (BEFORE, "s", "--", 1.5),
        "FGSM, sign": (AFTER, "^", ":", 1.5),
    }
    for axis, problem in zip(axes, data["problems"], strict=True):
        logits, grid = np.array(problem["logits"]), problem["axis"]
        for number, shade in enumerate(("#FFFFFF", "#E9EEF5", "#FBEFE6")[: len(logits)]):
            lead = logits[number] - np.delete(logits, number, axis=0).max(axis=0)
            axis.contourf(grid, grid, lead, [0, np.inf], colors=[shade])
            axis.contour(grid, grid, lead, [0], colors="#555555", linewidths=0.8)
        for name, path in problem["paths"].items():
            colour, marker, dashes, width = styles[name]
            length = np.linalg.norm(np.subtract(path[-1], path[0]))
            axis.plot(
                *np.transpose(path),
                color=colour,
                marker=marker,
                linestyle=dashes,
                linewidth=width,
                alpha=0.85,
                label=f"{name}: length {length:.2f}",
            )
        axis.plot(*problem["paths"]["DeepFool"][0], "k*", markersize=13)
        axis.set(title=problem["title"], aspect="equal", xticks=[], yticks=[])
        axis.spines[:].set_visible(True)
        axis.legend(loc="lower left", fontsize=8)
    caption = (
        "From the star to a decision boundary, by the same code that attacks embeddings. On two "
        "classes DeepFool and the raw gradient point the same way. On three, the gradient blends "
        "both rivals, and DeepFool heads for the nearer."
    )
    return Drawing(figure, "FGSM and DeepFool in the plane", caption)
