"""What all figures share."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from seqfool.reporting.marks import conspicuous

Data = dict[str, Any]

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


def canvas(height: float, columns: int = 1, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(1, columns, **options)


def looks() -> Iterator[dict[str, Any]]:
    """Line styles that differ without colour too."""
    colours = cycle((BEFORE, AFTER, THIRD, NEUTRAL, "#AA3377"))
    for colour, marker, dashes in zip(colours, cycle("os^D"), cycle(("-", "--", ":"))):
        yield {"color": colour, "marker": marker, "linestyle": dashes}


def label(text: str, longest: int = 28) -> str:
    shown = conspicuous(text)
    return shown if len(shown) <= longest else shown[: longest - 1] + "\u2026"
