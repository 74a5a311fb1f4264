"""Draw the figures that look closely at an attack, from the data in `figures.json`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from seqfool.core.utils import counted
from seqfool.reporting.figures import (
    AFTER,
    BEFORE,
    NEUTRAL,
    PERCENT,
    THIRD,
    Drawing,
    Figure,
    canvas,
    label,
)

Data = dict[str, Any]
"""A figure's data is JSON, with its `kind`. Runs store it, so its keys never change."""

CHARACTERS_A_LINE = 40
COORDINATES_SHOWN = 64


def figure_from(data: Data, prefix: str = "") -> Figure:
    """Return the figure of `data`. The names of its files start with `prefix`."""

    def draw() -> Drawing:
        figure, title, caption = KINDS[data["kind"]](data)
        return Drawing(figure, title, f"Row {data['row']}. {caption}" if "row" in data else caption)

    return Figure(prefix + data["kind"], draw)


def _label_point(axis: Any, text: str, x: float, y: float) -> None:
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    axis.annotate(
        text, (x, y), (6, 0), textcoords="offset points", va="center", size=8, bbox=backing
    )


def _top(data: Data) -> Drawing:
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


def _confidence(data: Data) -> Drawing:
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
            _label_point(axis, text, value, place)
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


def _attention(data: Data) -> Drawing:
    weights = np.array(data["weights"])
    figure, axis = canvas(min(7.2, 2.5 + 0.12 * len(weights)))
    image = axis.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for ticks, text, count in (
        (axis.set_xticks, data["source"], weights.shape[1]),
        (axis.set_yticks, data["output"], len(weights)),
    ):
        letters = [*text.ljust(count - 1)[: count - 1], "\u25a0"]
        ticks(range(count), letters, family="monospace", fontsize=min(10, 440 / count))
    axis.tick_params(length=0)
    axis.set(xlabel="input", ylabel="output")
    figure.colorbar(image, label="attention", shrink=0.6)
    caption = "Where the corrector looks as it writes each character. The square marks the end."
    return Drawing(figure, "The attention map", caption)


def _fragility(data: Data) -> Drawing:
    text, lines = data["text"], math.ceil(len(data["text"]) / CHARACTERS_A_LINE)
    shares = np.full(lines * CHARACTERS_A_LINE, np.nan)
    shares[: len(text)] = np.array(data["shares"], dtype=float)
    figure, axis = canvas(1.0 + 0.4 * lines)
    grid = shares.reshape(lines, -1)
    cells = axis.pcolormesh(grid, cmap="Oranges", vmin=0, vmax=1, edgecolor="white", linewidth=1)
    font = {"ha": "center", "va": "center", "family": "monospace", "fontsize": 12}
    for at, character in enumerate(text):
        row, column = divmod(at, CHARACTERS_A_LINE)
        ink = NEUTRAL if np.isnan(shares[at]) else "white" if shares[at] > 0.6 else "black"
        shown = character if character.isprintable() else "\ufffd"
        axis.text(column + 0.5, row + 0.5, shown, color=ink, **font)
    axis.invert_yaxis()
    axis.set_axis_off()
    bar = figure.colorbar(cells, location="bottom", shrink=0.5, aspect=30, format=PERCENT)
    bar.set_label("substitutions that change the output")
    caption = (
        "Every allowed letter was tried at every character. Grey characters may not be edited."
    )
    return Drawing(figure, "Which characters are fragile", caption)


def _gradient(data: Data) -> Drawing:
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
        _label_point(axis, text, size or min(known) / 4, place)
    axis.set(xscale="log", xlim=(min(known) / 4, max(known) * 12), title=title, xlabel="log scale")
    axis.xaxis.set_major_formatter("{x:g}")
    axis.xaxis.set_minor_formatter("")
    axis.locator_params(axis="x", numticks=3)
    axis.set_yticks(range(len(sizes)), list(sizes))
    axis.invert_yaxis()


def _steps(data: Data) -> Drawing:
    figure, (left, right) = canvas(3.2, 2, width_ratios=(2, 3))
    _sizes(left, data["coordinates"], "Mean size of a coordinate")
    lengths = data["lengths"] | {"distance to the nearest symbol": data["nearest"]}
    _sizes(right, lengths, "Euclidean length")
    if data["nearest"]:
        right.axvline(data["nearest"], color="black", linestyle=":", linewidth=1)
    caption = (
        f"Steps from the embedding of \u201c{label(data['token'])}\u201d. One that flips the "
        "answer in embedding space is no attack on text: only a step long enough to come "
        "nearer another word or character changes what is typed."
    )
    return Drawing(figure, "Step sizes against the embeddings", caption)


def _plane(data: Data) -> Drawing:
    figure, axes = canvas(4.6, len(data["problems"]))
    styles = {
        "DeepFool": ("o-", THIRD, 4),
        "FGSM, raw gradient": ("s--", BEFORE, 1.5),
        "FGSM, sign": ("^:", AFTER, 1.5),
    }
    for axis, problem in zip(axes, data["problems"], strict=True):
        logits, grid = np.array(problem["logits"]), problem["axis"]
        for number, shade in enumerate(("#FFFFFF", "#E9EEF5", "#FBEFE6")[: len(logits)]):
            lead = logits[number] - np.delete(logits, number, axis=0).max(axis=0)
            axis.contourf(grid, grid, lead, [0, np.inf], colors=[shade])
            axis.contour(grid, grid, lead, [0], colors="#555555", linewidths=0.8)
        for name, path in problem["paths"].items():
            line, colour, width = styles[name]
            title = f"{name}: length {math.dist(path[-1], path[0]):.2f}"
            axis.plot(*np.transpose(path), line, color=colour, lw=width, alpha=0.85, label=title)
        axis.plot(*problem["paths"]["DeepFool"][0], "k*", markersize=13)
        axis.set(title=problem["title"], aspect="equal", xticks=[], yticks=[])
        axis.spines[:].set_visible(True)
        axis.legend(loc="lower left", fontsize=8)
    caption = (
        "From the star to a decision boundary, by the same code that attacks embeddings. On two "
        "classes DeepFool and the raw gradient point the same way. On three, the gradient blends "
        "both other classes, and DeepFool heads for the nearer."
    )
    return Drawing(figure, "FGSM and DeepFool in the plane", caption)


def _methods(data: Data) -> Drawing:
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
        errors = abs(np.transpose([row["interval"] for row in rows]) - rates)
        name = counted(budget, "query") if budget else "no limit"
        style = {"color": colour, "edgecolor": "white", "hatch": "//" if colour == AFTER else ""}
        axis.barh(places, rates, 0.38, xerr=errors, error_kw={"lw": 0.8}, label=name, **style)
        for place, rate in zip(places, rates, strict=True):
            axis.text(1.09, place, f"{rate:.0%}", ha="right", va="center", fontsize=8)
    axis.set_yticks(range(len(names)), names)
    axis.set(xlim=(0, 1.1), ylim=(len(names) - 0.5, -0.5), xlabel="broken with one edit")
    axis.xaxis.set_major_formatter(PERCENT)
    figure.legend(loc="outside upper right", ncols=3)
    caption = (
        f"On {counted(data['examples'], 'text')}, with 95% intervals. Random is chance, and "
        "exhaustive is the most that any method could reach."
    )
    return Drawing(figure, "The methods side by side", caption)


KINDS: dict[str, Callable[[Data], Drawing]] = {
    "top": _top,
    "confidence": _confidence,
    "attention": _attention,
    "fragility": _fragility,
    "gradient": _gradient,
    "steps": _steps,
    "plane": _plane,
    "methods": _methods,
}
