"""A report's main table as LaTeX, for a paper."""

from collections.abc import Iterable, Sequence

from seqfool.reporting.audit.exposure import accuracy_table
from seqfool.reporting.comparison import Pair, overview, pair_verdict
from seqfool.reporting.marks import visible
from seqfool.reporting.section import Section
from seqfool.reporting.wording import Table, summary_rows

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


def escaped(text: str) -> str:
    return visible(text).translate(_ESCAPES)


def first_line(title: str) -> str:
    return f"% seqfool: {escaped(title)}"


def latex(title: str, sections: Sequence[Section], pairs: Sequence[Pair]) -> str:
    table = overview(sections) or _table_of(sections[0])
    caption = [f"{title}.", table.note, *map(pair_verdict, pairs)]
    # A figure must not reach a paper without its doubts.
    warnings = [warning for section in sections for warning in section.warnings]
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [
        first_line(title),
        r"% It needs \usepackage{booktabs}.",
        *(f"% Warning: {escaped(warning)}" for warning in dict.fromkeys(warnings)),
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escaped(' '.join(filter(None, caption)))}}}",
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
    return " & ".join(map(escaped, cells)) + r" \\"
