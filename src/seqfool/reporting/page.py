"""The report: one offline HTML page."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqfool.core.edits import FIELDS, Input
from seqfool.core.files import replacing_file, write_atomically
from seqfool.core.result import Result
from seqfool.core.settings import Settings, flag
from seqfool.core.words import find_words
from seqfool.reporting.figures import draw
from seqfool.reporting.figures.style import Data
from seqfool.reporting.marks import pieces, shortened, visible
from seqfool.reporting.wording import answer_text, outcome_text, percent, summary_rows, verdict_text

MAX_EXAMPLES = 10_000
FRAGILE_WORDS = 15


@dataclass
class Section:
    title: str
    introduction: str = ""
    summary: dict[str, Any] | None = None
    headline: Iterable[dict[str, Any]] = ()
    """A few examples, shown before the figures."""
    figures: Sequence[Data] = ()
    curve: Data | None = None
    fragile_words: Sequence[tuple[str, int]] = ()
    examples: Iterable[dict[str, Any]] | None = None
    about: list[tuple[str, str]] = field(default_factory=list)
    file_prefix: str = ""


def example_rows(results: Iterable[Result]) -> Iterator[dict[str, Any]]:
    for result in results:
        original = Input(result.text, result.pair)
        yield {
            "result": result,
            "texts": [
                pieces(original.field(n), result.edits, n) for n in FIELDS if original.field(n)
            ],
            "before": answer_text(result.output, result.top),
            "after": answer_text(result.adversarial_output, result.adversarial_top),
            "outcome": outcome_text(result),
        }


def run_section(
    title: str,
    results: Sequence[Result],
    summary: dict[str, Any],
    description: dict[str, Any],
    figures: Sequence[Data],
) -> Section:
    section = Section(title, summary=summary, figures=figures, about=_about(description))
    if len(results) == 1:
        section.headline = example_rows(results)
        return section
    queries: Counter[int] = Counter()
    words: Counter[str] = Counter()
    for result in results:
        if result.status == "success":
            queries[max(result.queries, 1)] += 1
            words.update(_edited_words(result) if result.id < MAX_EXAMPLES else ())
    if queries:
        spent = sorted(queries)
        rates = [total / summary["attacked"] for total in accumulate(queries[n] for n in spent)]
        section.curve = {
            "name": title,
            "edits": [
                (0, 0.0),
                *((int(n), rate) for n, rate in summary["success_by_edits"].items()),
            ],
            "queries": [
                (spent[0], 0.0),
                *zip(spent, rates, strict=True),
                (2 * spent[-1], rates[-1]),
            ],
        }
    section.fragile_words = [
        (shortened(w), n) for w, n in words.most_common(FRAGILE_WORDS) if n > 1
    ]
    section.examples = example_rows(islice(results, MAX_EXAMPLES))
    return section


def _edited_words(result: Result) -> list[str]:
    touched = {}
    for edit in result.edits:
        text = Input(result.text, result.pair).field(edit.field)
        around = (
            w for w in find_words(text) if w.run_start <= edit.end and edit.start <= w.run_end
        )
        if word := next(around, None):
            touched[edit.field, word.start] = text[word.start : word.end].lower()
    return list(touched.values())


def _about(description: dict[str, Any]) -> list[tuple[str, str]]:
    defaults = Settings().to_dict()
    chosen = (
        f"{flag(name)} {','.join(value) if isinstance(value, list) else repr(value)}"
        for name, value in description["settings"].items()
        if name == "method" or (value != defaults.get(name) and value is not False)
    )
    return [
        ("Model", visible(description["model"]["name"])),
        ("Settings", visible(" ".join(chosen))),
        ("Versions", ", ".join(f"{name} {v}" for name, v in description["versions"].items())),
    ]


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

    environment = Environment(
        loader=PackageLoader("seqfool.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "visible": visible}
    curves = [section.curve for section in sections if section.curve]
    page = environment.get_template("page.html").generate(
        title=title,
        sections=sections,
        compared=[section for section in sections if section.summary] if len(sections) > 1 else [],
        curves={"kind": "curves", "runs": curves} if curves else None,
        max_examples=MAX_EXAMPLES,
        picture=picture,
        verdict=verdict_text,
        summary_rows=summary_rows,
    )
    with replacing_file(path) as file:
        file.writelines(part.encode(errors="backslashreplace") for part in page)
