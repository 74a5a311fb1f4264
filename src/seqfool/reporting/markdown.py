"""A report as Markdown, for a pull request or a model card. Users' text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from seqfool.core.result import Result
from seqfool.reporting.audit.answer import Answer
from seqfool.reporting.comparison import Pair, overview, pair_table, pair_verdict, worse_table
from seqfool.reporting.marks import visible
from seqfool.reporting.section import Section
from seqfool.reporting.wording import Table, plain_lines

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
