"""The report: one offline HTML page."""

import base64
from collections.abc import Sequence
from pathlib import Path

from seqfool.core.files import replacing_file, write_atomically
from seqfool.reporting.audit import SIZES
from seqfool.reporting.examples import MAX_EXAMPLES, TEMPLATES
from seqfool.reporting.figures import draw
from seqfool.reporting.marks import counted
from seqfool.reporting.section import Data, Section
from seqfool.reporting.wording import Table, percent


def _comparison(sections: Sequence[Section]) -> Table | None:
    if len(sections) < 2:
        return None
    audits = [(section.title, section.audit) for section in sections if section.audit]
    if len(audits) == len(sections):
        header = [
            "Audit",
            "Rows",
            "Clean",
            *(counted(size, "typo") for size in SIZES),
            "1 edit of any kind",
        ]
        rows = [
            [
                title,
                f"{audit['rows']:,}",
                percent(audit["clean_accuracy"]),
                *map(percent, audit["accuracy"]["typos"].values()),
                percent(audit["accuracy"]["any_edit"]["1"]),
            ]
            for title, audit in audits
        ]
        return Table("Accuracy under the worst edits found", header, rows)
    rows = [
        [
            section.title,
            str(summary["attacked"]),
            percent(summary["success_rate"]),
            " to ".join(map(percent, summary["success_interval"] or ())),
            *(
                "n/a" if summary[n] is None else f"{summary[n]:.2f}"
                for n in ("mean_edits", "mean_queries", "mean_seconds")
            ),
        ]
        for section in sections
        if (summary := section.summary)
    ]
    header = ["Run", "Attacked", "Broken", "95% interval", "Edits", "Queries", "Seconds"]
    return Table("The runs compared", header, rows) if rows else None


def write_page(path: Path, title: str, sections: Sequence[Section], figures_beside: bool) -> None:
    """The page holds its figures. With `figures_beside`, each is also saved as PNG and SVG."""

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
        compared=_comparison(sections),
        curves={"kind": "curves", "runs": curves} if curves else None,
        max_examples=MAX_EXAMPLES,
        picture=picture,
    )
    with replacing_file(path) as file:
        file.writelines(part.encode(errors="backslashreplace") for part in page)
