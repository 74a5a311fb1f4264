"""The report: one offline HTML page."""

import base64
from collections.abc import Sequence
from pathlib import Path

from markupsafe import escape

from seqfool.commands.report.comparison import Pair, lost, overview, pair_table, pair_verdict
from seqfool.core.files import replacing_file, write_atomically
from seqfool.reporting.examples import MAX_EXAMPLES, TEMPLATES, Data, Section
from seqfool.reporting.marks import visible

BYTES_BEFORE_THE_TITLE = 2000


def has_title(path: Path, title: str) -> bool:
    """Whether `path` is a page that `write_page` wrote with this title."""
    tag = f"<title>seqfool: {escape(visible(title))}</title>".encode(errors="backslashreplace")
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return tag in file.read(len(tag) + BYTES_BEFORE_THE_TITLE)


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    figures_beside: bool,
    pairs: Sequence[Pair] = (),
) -> None:
    """The page holds its figures. With `figures_beside`, each is also saved as PNG and SVG."""
    from seqfool.reporting.figures import draw  # Matplotlib is slow to import.

    def picture(data: Data, prefix: str = "") -> dict[str, str]:
        drawn = draw(data, ("png", "svg") if figures_beside else ("png",))
        for suffix, content in drawn.files.items() if figures_beside else ():
            write_atomically(path.with_name(f"{prefix}{data['kind']}.{suffix}"), content)
        caption = f"Row {data['row']}. {drawn.caption}" if "row" in data else drawn.caption
        return {
            "title": drawn.title,
            "caption": caption,
            "png": base64.b64encode(drawn.files["png"]).decode(),
        }

    curves = [section.curve for section in sections if section.curve]
    page = TEMPLATES.get_template("page.html").generate(
        title=title,
        sections=sections,
        overview=overview(sections),
        pairs=[(pair, pair_verdict(pair), pair_table(pair)) for pair in pairs],
        lost=lost,
        curves={"kind": "curves", "runs": curves} if curves else None,
        max_examples=MAX_EXAMPLES,
        picture=picture,
    )
    with replacing_file(path) as file:
        file.writelines(part.encode(errors="backslashreplace") for part in page)
