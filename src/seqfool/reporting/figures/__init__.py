"""Drawing a figure from its data."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import matplotlib as mpl

from seqfool.reporting.figures import answers, rates
from seqfool.reporting.figures import answers as geometry
from seqfool.reporting.figures import rates as robustness
from seqfool.reporting.figures.style import SETTINGS, Drawing

KINDS: dict[str, Callable[[Any], Drawing]] = {
    "top": answers.top,
    "confidence": answers.confidence,
    "attention": answers.attention,
    "fragility": answers.fragility,
    "gradient": geometry.gradient,
    "steps": geometry.steps,
    "plane": geometry.plane,
    "methods": rates.methods,
    "curves": rates.curves,
    "accuracy": robustness.accuracy,
    "certified": robustness.certified,
    "roc": robustness.roc,
    "transfer": robustness.transfer,
}
METADATA: dict[str, Any] = {
    "png": {"Software": "seqfool"},
    "svg": {"Creator": "seqfool", "Date": None},
}
"""The name lets a later job tell these files from the user's."""


class Picture(NamedTuple):
    title: str
    caption: str
    files: dict[str, bytes]


def draw(data: Mapping[str, Any], formats: tuple[str, ...]) -> Picture:
    """Draw one of the records of `metrics.figure_data`, as a file in each of `formats`."""
    with mpl.rc_context(SETTINGS), warnings.catch_warnings():
        # The bundled font lacks many scripts. The page's own text shows them.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, title, caption = KINDS[data["kind"]](data)
        files = {}
        for format in formats:
            content = io.BytesIO()
            figure.savefig(
                content,
                format=format,
                dpi=140,
                metadata=METADATA[format],
            )
            figure.set_layout_engine("none")  # The first layout serves every format.
            files[format] = content.getvalue()
    return Picture(title, caption, files)
