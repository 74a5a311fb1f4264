"""A report as Markdown, for a pull request or a model card. Users' text stays text.

A report's main table as LaTeX, for a paper.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from seqfool.commands.audit.exposure import Answer, accuracy_table
from seqfool.commands.report.comparison import Pair, overview, pair_table, pair_verdict, worse_table
from seqfool.core.result import Result
from seqfool.reporting.examples import Section
from seqfool.reporting.marks import visible
from seqfool.reporting.wording import Table, plain_lines, summary_rows

ROWS_LISTED = 20
EXAMPLES = 3
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]|^[-+=]|(?<=^\d)[.)]")
_LINKS = re.compile(r"(?<=[@#])|(?<=:)(?=[/\w+-])|(?<=www)(?=\.)|(?<=GH)(?=-\d)", re.IGNORECASE)


def escaped(text: str) -> str:
    """An empty comment keeps a code host from making a mention, a link or an emoji of it."""
    plain = _MARKUP.sub(r"\\\g<0>", visible(text))
    return _LINKS.sub("<!---->", "\\" + plain if plain.startswith("#") else plain)


def first_line(title: str) -> str:
    return f"<!-- seqfool: {visible(title).replace('>', ')')} -->"


def markdown(title: str, sections: Sequence[Section], pairs: Sequence[Pair]) -> str:
    blocks = [first_line(title), f"## {escaped(title)}"]
    for pair in pairs:
        blocks += [f"**{escaped(pair_verdict(pair))}**", *_warnings(pair.comparison["warnings"])]
        if pair.comparison["rows"]:
            blocks += _table(pair_table(pair))
        if pair.comparison["worse"]:
            blocks += _table(worse_table(pair, ROWS_LISTED))
    if table := overview(sections):
        blocks += _table(table)
    for section in sections:
        if len(sections) > 1:
            blocks.append(f"## {escaped(section.title)}")
        blocks += _section(section)
    return "\n\n".join(blocks) + "\n"


def _warnings(warnings: Iterable[str]) -> list[str]:
    return [f"> Warning: {escaped(warning)}" for warning in warnings]


def _section(section: Section) -> Iterator[str]:
    if section.verdict:
        yield f"**{escaped(section.verdict)}**"
    yield from _warnings(section.warnings)
    for answer in section.answers:
        yield from _answer(answer)
    if section.facts:
        yield "\n".join(f"- {name}: {escaped(value)}" for name, value in section.facts)
    if not section.answers:
        rows = (row["result"] for row in section.examples or section.headline)
        yield from map(_example, islice((each for each in rows if each.edits), EXAMPLES))
    if section.introduction:
        yield escaped(section.introduction)


def _answer(answer: Answer) -> Iterator[str]:
    yield from (f"### {answer.question}", escaped(answer.verdict))
    for table in answer.tables:
        yield from _table(table)
    if answer.words:
        words = ", ".join(f"{escaped(word)} ({count})" for word, count in answer.words)
        yield f"The words most often edited: {words}."
    for caption, result in answer.examples:
        yield from (f"Row {result.id}. {escaped(caption)}:", _example(result))
    for code in answer.code:
        yield from (f"{code.caption}:", _fenced(code.text.split("\n"), code.language))
    if answer.note:
        yield escaped(answer.note)


def _table(table: Table) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    aligned = ("---" if n < table.text_columns else "---:" for n in range(len(table.header)))
    header, *rows = (line(map(escaped, row)) for row in (table.header, *table.rows))
    yield from (f"**{escaped(table.title)}**", "\n".join([header, line(aligned), *rows]))
    if table.note:
        yield escaped(table.note)


def _example(result: Result) -> str:
    return _fenced(plain_lines(result), "text")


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


def latex_escaped(text: str) -> str:
    return visible(text).translate(_ESCAPES)


def latex_first_line(title: str) -> str:
    return f"% seqfool: {latex_escaped(title)}"


def latex(title: str, sections: Sequence[Section], pairs: Sequence[Pair]) -> str:
    table = overview(sections) or _table_of(sections[0])
    caption = [f"{title}.", table.note, *map(pair_verdict, pairs)]
    # A figure must not reach a paper without its doubts.
    warnings = [warning for section in sections for warning in section.warnings]
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [
        latex_first_line(title),
        r"% It needs \usepackage{booktabs}.",
        *(f"% Warning: {latex_escaped(warning)}" for warning in dict.fromkeys(warnings)),
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{latex_escaped(' '.join(filter(None, caption)))}}}",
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


def _table_of(section: Section) -> Table:
    if section.audit:
        return accuracy_table(section.audit)
    assert section.summary  # Every run has one.
    return Table("", ["Figure", "Value"], summary_rows(section.summary), text_columns=2)


def _row(cells: Iterable[str]) -> str:
    return " & ".join(map(latex_escaped, cells)) + r" \\"
