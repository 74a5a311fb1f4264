"""All figures share this style and rendering. Each command draws its own with them.

Matplotlib is slow to import, so it is imported only when something is drawn.
"""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from seqfool.reporting.marks import conspicuous

# From Paul Tol's colour-blind safe schemes. Shapes and labels repeat what colours say.
BEFORE, AFTER, NEUTRAL, THIRD = "#4477AA", "#EE7733", "#999999", "#228833"
PERCENT = "{x:.0%}"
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
METADATA = {"png": {"Software": "seqfool"}, "svg": {"Creator": "seqfool", "Date": None}}
"""The name lets a later job tell these files from the user's."""


class Drawing(NamedTuple):
    """A drawing is a Matplotlib figure with its title and caption."""

    figure: Any
    title: str
    caption: str


class Figure(NamedTuple):
    """A figure is drawn only when a page needs it. Its files are given its `name`."""

    name: str
    draw: Callable[[], Drawing]

    def render(self, formats: Sequence[str]) -> tuple[Drawing, dict[str, bytes]]:
        """Draw it, and return the content of a file in each of `formats`."""
        import matplotlib as mpl

        with mpl.rc_context(SETTINGS), warnings.catch_warnings():
            # The bundled font lacks many scripts. The page's own text shows them.
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            drawing, files = self.draw(), {}
            for format in formats:
                content = io.BytesIO()
                drawing.figure.savefig(content, format=format, dpi=140, metadata=METADATA[format])
                drawing.figure.set_layout_engine("none")  # The first layout serves every format.
                files[format] = content.getvalue()
        return drawing, files


def canvas(height: float, columns: int = 1, **options: Any) -> tuple[Any, Any]:
    """Return a figure and its row of axes. The options are those of Matplotlib's `subplots`."""
    import matplotlib.figure

    figure = matplotlib.figure.Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(1, columns, **options)


def line_styles() -> Iterator[dict[str, str]]:
    """Yield styles for successive lines, which can be told apart in black and white too."""
    colours = cycle((BEFORE, AFTER, THIRD, NEUTRAL, "#AA3377"))
    for colour, marker, dashes in zip(colours, cycle("os^D"), cycle(("-", "--", ":"))):
        yield {"color": colour, "marker": marker, "linestyle": dashes}


def rates_by_count(axis: Any, xlabel: str, ylabel: str) -> None:
    """Set up an axis for percentages against whole numbers."""
    axis.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, 1.03))
    axis.locator_params(axis="x", integer=True)
    axis.yaxis.set_major_formatter(PERCENT)
    axis.grid(axis="y")


def label(text: str, longest: int = 28) -> str:
    shown = conspicuous(text)
    return shown if len(shown) <= longest else shown[: longest - 1] + "\u2026"
