"""A report is a list of sections, which become one offline page or a notebook's output."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from markupsafe import escape

from seqfool.core.files import replacing_file, write_atomically
from seqfool.core.result import Prediction, Result
from seqfool.reporting.examples import MAX_EXAMPLES, TEMPLATES, example_rows
from seqfool.reporting.figures import Figure
from seqfool.reporting.marks import flag_text, shortened, visible
from seqfool.reporting.wording import Facts, Table, Verdict, answer_text

BYTES_BEFORE_THE_TITLE = 2000


class Code(NamedTuple):
    caption: str
    language: str
    text: str


class Answer(NamedTuple):
    """An answer settles one of a report's questions, and gives the evidence."""

    question: str
    verdict: str
    tables: Sequence[Table] = ()
    words: Sequence[tuple[str, int]] = ()
    """Each of the words most often edited comes with its number of rows."""
    examples: Sequence[tuple[str, Result]] = ()
    """Each example has a caption."""
    code: Sequence[Code] = ()
    note: str = ""


class Details(NamedTuple):
    """A page folds these details away, unless `is_open`."""

    title: str
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    examples: Sequence[tuple[str, Result]] = ()
    note: str = ""
    is_open: bool = False


@dataclass
class Section:
    """A section is one part of a report. Whichever fields are set are shown, much in this order."""

    title: str
    introduction: str = ""
    verdict: str = ""
    status: Verdict | Literal["ungated"] | None = None
    """With a status, the verdict is a gate's, and a report of this section starts with it."""
    warnings: Sequence[str] = ()
    answers: Sequence[Answer] = ()
    facts: Facts = ()
    tables: Sequence[Table] = ()
    lead_figures: Sequence[Figure] = ()
    quality: Facts = ()
    headline: Iterable[dict[str, Any]] = ()
    """These few examples are always on show."""
    code: Sequence[Code] = ()
    fragile_words: Sequence[tuple[str, int]] = ()
    examples: Iterable[dict[str, Any]] | None = None
    """The reader can search these, sort them, and filter them by the statuses in `counts`."""
    counts: Mapping[str, int] = field(default_factory=dict)
    figures: Sequence[Figure] = ()
    details: Details | None = None
    about: Facts = ()
    main_table: Table | None = None
    """LaTeX shows only this table."""


def write_page(path: Path, title: str, sections: Sequence[Section], figures_beside: bool) -> None:
    """Write a page that holds its figures. `figures_beside` also saves each as PNG and SVG."""

    def picture(figure: Figure) -> dict[str, str]:
        drawing, files = figure.render(("png", "svg") if figures_beside else ("png",))
        for suffix, content in files.items() if figures_beside else ():
            write_atomically(path.with_name(f"{figure.name}.{suffix}"), content)
        png = base64.b64encode(files["png"]).decode()
        return {"title": drawing.title, "caption": drawing.caption, "png": png}

    page = TEMPLATES.get_template("page.html").generate(
        title=title, sections=sections, max_examples=MAX_EXAMPLES, picture=picture
    )
    with replacing_file(path) as file:
        file.writelines(part.encode(errors="backslashreplace") for part in page)


def has_title(path: Path, title: str) -> bool:
    """Tell whether `path` is a page that `write_page` wrote with this title."""
    tag = f"<title>seqfool: {escape(visible(title))}</title>".encode(errors="backslashreplace")
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return tag in file.read(len(tag) + BYTES_BEFORE_THE_TITLE)


def notebook_html(section: Section, more: int = 0) -> str:
    """Return HTML without scripts, whose styles reach nothing around it. `more` rows are cut."""
    return TEMPLATES.get_template("notebook.html").render(section=section, more=more)


def record_html(record: Prediction) -> str:
    if isinstance(record, Result):
        return notebook_html(Section("", headline=example_rows([record])))
    answer = record.error or answer_text(record.output, record.top)
    facts = [("text", shortened(record.text)), ("error" if record.error else "output", answer)]
    if record.suspect:
        facts.append(("flagged", flag_text(record.suspect)))
    return notebook_html(Section("", facts=facts))
