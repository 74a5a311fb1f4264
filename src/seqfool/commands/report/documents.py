"""Write a report as Markdown, or its main table as LaTeX. Users' text stays text in both."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from seqfool.reporting.marks import visible
from seqfool.reporting.page import Answer, Section
from seqfool.reporting.wording import Table, plain_lines

EXAMPLES = 3
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]|^[-+=]|(?<=^\d)[.)]")
_LINKS = re.compile(r"(?<=[@#])|(?<=:)(?=[/\w+-])|(?<=www)(?=\.)|(?<=GH)(?=-\d)", re.IGNORECASE)


def _escaped(text: str) -> str:
    """Escape Markdown. An empty comment stops a code host making a mention, link or emoji."""
    plain = _MARKUP.sub(r"\\\g<0>", visible(text))
    return _LINKS.sub("<!---->", "\\" + plain if plain.startswith("#") else plain)


def _markdown_mark(title: str) -> str:
    return f"<!-- seqfool: {visible(title).replace('>', ')')} -->"


def _markdown(title: str, sections: Sequence[Section]) -> str:
    blocks = [_markdown_mark(title), f"## {_escaped(title)}"]
    if sections[0].status:
        blocks.insert(0, f"**{_escaped(sections[0].verdict)}**")
        sections = [replace(sections[0], verdict=""), *sections[1:]]
    for section in sections:
        if section.title and len(sections) > 1:
            blocks.append(f"## {_escaped(section.title)}")
        blocks += _section(section)
    return "\n\n".join(blocks) + "\n"


def _section(section: Section) -> Iterator[str]:
    if section.verdict:
        yield f"**{_escaped(section.verdict)}**"
    yield from (f"> Warning: {_escaped(warning)}" for warning in section.warnings)
    for answer in section.answers:
        yield from _answer(answer)
    if section.facts:
        yield "\n".join(f"- {name}: {_escaped(value)}" for name, value in section.facts)
    for table in section.tables:
        yield from _table(table)
    if not section.answers:
        results = (row["result"] for row in section.examples or section.headline)
        for success in islice((each for each in results if each.edits), EXAMPLES):
            yield _fenced(plain_lines(success), "text")
    if section.introduction:
        yield _escaped(section.introduction)


def _answer(answer: Answer) -> Iterator[str]:
    yield from (f"### {answer.question}", _escaped(answer.verdict))
    for table in answer.tables:
        yield from _table(table)
    if answer.words:
        words = ", ".join(f"{_escaped(word)} ({count})" for word, count in answer.words)
        yield f"The words most often edited: {words}."
    for caption, result in answer.examples:
        yield f"Row {result.id}. {_escaped(caption)}:"
        yield _fenced(plain_lines(result, brief=True), "text")
    for code in answer.code:
        yield from (f"{code.caption}:", _fenced(code.text.split("\n"), code.language))
    if answer.note:
        yield _escaped(answer.note)


def _table(table: Table) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    aligned = ("---" if n < table.text_columns else "---:" for n in range(len(table.header)))
    header, *rows = (line(map(_escaped, row)) for row in (table.header, *table.rows))
    yield from (f"**{_escaped(table.title)}**", "\n".join([header, line(aligned), *rows]))
    if table.note:
        yield _escaped(table.note)


def _fenced(lines: Iterable[str], language: str) -> str:
    text = "\n".join(map(visible, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        # A line break would take these as its argument.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def _latex_escaped(text: str) -> str:
    return visible(text).translate(_ESCAPES)


def _latex_mark(title: str) -> str:
    return f"% seqfool: {_latex_escaped(title)}"


def _latex(title: str, sections: Sequence[Section]) -> str:
    table = next(each.main_table for each in sections if each.main_table)
    caption = [f"{title}.", table.note, *(each.verdict for each in sections if not each.title)]
    # A number must not reach a paper without its warnings.
    warnings = [warning for section in sections for warning in section.warnings]
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [
        _latex_mark(title),
        r"% It needs \usepackage{booktabs}.",
        *(f"% Warning: {_latex_escaped(warning)}" for warning in dict.fromkeys(warnings)),
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_latex_escaped(' '.join(filter(None, caption)))}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        _row(table.header),
        r"\midrule",
        *map(_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: Iterable[str]) -> str:
    return " & ".join(map(_latex_escaped, cells)) + r" \\"


class Format(NamedTuple):
    text: Callable[[str, Sequence[Section]], str]
    mark: Callable[[str], str]
    """A later report of the same title recognises the file by this, among its first lines."""


FORMATS = {
    ".md": Format(_markdown, _markdown_mark),
    ".tex": Format(_latex, _latex_mark),
}
