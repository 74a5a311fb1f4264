"""Figures of a model's answers before and after an edit.

Figures of gradients and steps in embedding space.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import NullFormatter, PercentFormatter

from seqfool.metrics.figures import (
    AttentionFigure,
    ConfidenceFigure,
    FragilityFigure,
    GradientFigure,
    PlaneFigure,
    StepsFigure,
    TopFigure,
)
from seqfool.reporting.figures.style import (
    AFTER,
    BEFORE,
    NEUTRAL,
    THIRD,
    Drawing,
    canvas,
    label,
)

CHARACTERS_A_LINE = 40


def top(data: TopFigure) -> Drawing:
    sides = [("Before", data["before"], BEFORE)]
    if data["after"]:
        sides.append(("After", data["after"], AFTER))
    figure, axes = canvas(1.0 + 0.24 * len(data["before"]), len(sides), sharex=True, squeeze=False)
    for axis, (title, likely, colour) in zip(axes[0], sides, strict=True):
        places = range(len(likely))
        bars = axis.barh(places, [each["probability"] for each in likely], color=colour)
        axis.bar_label(bars, fmt="%.3f", padding=3, fontsize=8)
        axis.set_yticks(places, [label(each["answer"]) for each in likely])
        axis.invert_yaxis()
        axis.margins(x=0.18)
        axis.locator_params(axis="x", nbins=5)
        axis.set(title=title, xlabel="probability")
    caption = "Before and after the edit." if data["after"] else "No edit changed the answer."
    return Drawing(figure, f"The likeliest {data['what']}", caption)


def confidence(data: ConfidenceFigure) -> Drawing:
    rows = [(name, row) for name, group in data["groups"].items() for row in group]
    figure, axis = canvas(1.3 + 0.42 * len(rows))
    for side, answers, colour, marker, shift in (
        ("before", [row["before"] for _, row in rows], BEFORE, "o", -0.18),
        ("after", [row["after"] for _, row in rows], AFTER, "D", 0.18),
    ):
        places = np.arange(len(rows)) + shift
        values = [likely["probability"] for likely in answers]
        axis.hlines(places, 0, values, color=colour, linewidth=1.5)
        axis.plot(values, places, marker, color=colour, markersize=5, label=side)
        for place, value, likely in zip(places, values, answers, strict=True):
            text = f"{label(likely['answer'], 14)}  {value:.2f}"
            axis.annotate(
                text, (value, place), (6, 0), textcoords="offset points", va="center", fontsize=8
            )
    names = [label(row["edit"], 34) for _, row in rows]
    if len(data["groups"]) > 1:
        names = [f"{model}: {edit}" for (model, _), edit in zip(rows, names, strict=True)]
    axis.set_yticks(range(len(rows)), names)
    axis.set(xlim=(0, 1.22), xticks=np.linspace(0, 1, 6), ylim=(len(rows) - 0.4, -0.6))
    axis.set_xlabel("probability of the likeliest answer")
    figure.legend(loc="outside upper right", ncols=2)
    caption = (
        "The likeliest answer and its probability, for edits that succeeded. For a corrector, "
        "it is the output character at the edit."
    )
    return Drawing(figure, "Top-1 confidence before and after", caption)


def attention(data: AttentionFigure) -> Drawing:
    weights = np.array(data["weights"])
    figure, axis = canvas(min(7.2, 2.5 + 0.12 * len(weights)))
    image = axis.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for ticks, text, count in (
        (axis.set_xticks, data["source"], weights.shape[1]),
        (axis.set_yticks, data["output"], len(weights)),
    ):
        ticks(
            range(count),
            [*text.ljust(count - 1)[: count - 1], "\u25a0"],
            family="monospace",
            fontsize=min(10, 440 / count),
        )
    axis.tick_params(length=0)
    axis.set(xlabel="input", ylabel="output")
    figure.colorbar(image, label="attention", shrink=0.6)
    caption = "Where the corrector looks as it writes each character. The square marks the end."
    return Drawing(figure, "The attention map", caption)


def fragility(data: FragilityFigure) -> Drawing:
    text, lines = data["text"], math.ceil(len(data["text"]) / CHARACTERS_A_LINE)
    shares = np.full(lines * CHARACTERS_A_LINE, np.nan)
    shares[: len(text)] = np.array(data["shares"], dtype=float)
    figure, axis = canvas(1.0 + 0.4 * lines)
    colours = colormaps["Oranges"].with_extremes(bad="white")
    cells = axis.pcolormesh(
        shares.reshape(lines, -1), cmap=colours, vmin=0, vmax=1, edgecolor="white", linewidth=1
    )
    for at, character in enumerate(text):
        row, column = divmod(at, CHARACTERS_A_LINE)
        ink = NEUTRAL if np.isnan(shares[at]) else "white" if shares[at] > 0.6 else "black"
        shown = character if character.isprintable() else "\ufffd"
        axis.text(
            column + 0.5,
            row + 0.5,
            shown,
            ha="center",
            va="center",
            family="monospace",
            color=ink,
            fontsize=12,
        )
    axis.invert_yaxis()
    axis.set_axis_off()
    figure.colorbar(
        cells,
        location="bottom",
        shrink=0.5,
        aspect=30,
        format=PercentFormatter(1),
        label="substitutions that change the output",
    )
    caption = (
        "Every allowed letter was tried at every character. Grey characters may not be edited."
    )
    return Drawing(figure, "Which characters are fragile", caption)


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
