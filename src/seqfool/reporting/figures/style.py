"""What all figures share."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple, TypedDict

from matplotlib.figure import Figure

from seqfool.reporting.marks import conspicuous

# From Paul Tol's colour-blind safe schemes. Shapes and labels repeat what colours say.
BEFORE, AFTER, NEUTRAL, THIRD = "#4477AA", "#EE7733", "#999999", "#228833"
WIDTH = 8.0
SETTINGS: Any = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E4E4E4",
    "legend.frameon": False,
    "svg.hashsalt": "seqfool",
    # A `$` in users' text must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
}


class Drawing(NamedTuple):
    figure: Figure
    title: str
    caption: str


def canvas(
    height: float,
    columns: int = 1,
    *,
    sharex: bool = False,
    sharey: bool = False,
    squeeze: bool = True,
    width_ratios: tuple[int, ...] | None = None,
) -> tuple[Figure, Any]:
    """A figure and its row of axes. The keywords are those of matplotlib's `subplots`."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    axes = figure.subplots(
        1, columns, sharex=sharex, sharey=sharey, squeeze=squeeze, width_ratios=width_ratios
    )
    return figure, axes


class LineStyle(TypedDict):
    color: str
    marker: str
    linestyle: str


def line_styles() -> Iterator[LineStyle]:
    """Styles for successive lines, which can be told apart in black and white too."""
    colours = cycle((BEFORE, AFTER, THIRD, NEUTRAL, "#AA3377"))
    for colour, marker, dashes in zip(colours, cycle("os^D"), cycle(("-", "--", ":"))):
        yield {"color": colour, "marker": marker, "linestyle": dashes}


def label(text: str, longest: int = 28) -> str:
    shown = conspicuous(text)
    return shown if len(shown) <= longest else shown[: longest - 1] + "\u2026"
