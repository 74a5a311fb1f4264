"""Print to a terminal. Users' text goes through `Text` objects, never through markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from seqfool.core.inputs import Edit, Input
from seqfool.core.result import Result, original_input, verdict_of
from seqfool.reporting.marks import pieces, shortened, visible
from seqfool.reporting.wording import (
    Table,
    Verdict,
    answer_text,
    apart_texts,
    column_texts,
    edited_answer_text,
    edits_text,
    noise_text,
    outcome_text,
    status_word,
)

_STYLES = {"same": "", "removed": "bold red underline", "added": "bold green underline"}
_STATUS_STYLES = {"success": "red", "failed": "green", "robust": "green", "error": "red"}


def print_lines(*lines: Text) -> None:
    console = Console(highlight=False, soft_wrap=True)
    for line in lines:
        console.print(line)


def labelled(label: str, content: str | Text) -> Text:
    return Text.assemble((f"  {label:<7} ", "dim"), content)


def input_lines(original: Input, edits: Sequence[Edit] = ()) -> list[Text]:
    """Show each field, and mark what `edits` remove from it."""
    return [labelled(name, _marked(original, edits, name, "added")) for name in original.fields]


def edited_lines(original: Input, edits: Sequence[Edit], brief: bool = False) -> list[Text]:
    """List the edits, and show each edited field with what they add marked."""
    fields = dict.fromkeys(edit.field for edit in edits)
    return [
        labelled("edits", edits_text(original, edits, brief)),
        *(labelled("edited", _marked(original, edits, name, "removed")) for name in fields),
    ]


def _marked(original: Input, edits: Sequence[Edit], field: str, without: str) -> Text:
    cut = pieces(original.field(field), edits, field)
    return Text.assemble(*((text, _STYLES[kind]) for kind, text in cut if kind != without))


def print_facts(rows: Iterable[tuple[str, str]]) -> None:
    table = Grid.grid(padding=(0, 2))
    table.add_column(style="dim")
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(Text(name), Text(visible(value)))
    Console(highlight=False).print(table)


def print_table(table: Table) -> None:
    grid = Grid(box=None, pad_edge=False)
    for number, name in enumerate(table.header):
        grid.add_column(
            Text(visible(name)),
            justify="left" if number < table.text_columns else "right",
            overflow="fold",
        )
    for row in table.rows:
        grid.add_row(*(Text(visible(cell)) for cell in row))
    print_prose(table.title, "bold")
    Console(highlight=False).print(grid)
    print_prose(f"{table.note}\n" if table.note else "", "dim")


def print_prose(text: str, style: str = "") -> None:
    Console(highlight=False).print(Text("\n".join(map(visible, text.split("\n"))), style))


def print_verdict(line: str, verdict: Verdict | None) -> None:
    """Print the line whole, so that a script can take it with `head -1`."""
    style = {"passed": "green", "failed": "red", "undecided": "yellow", None: ""}[verdict]
    print_lines(Text(visible(line), f"bold {style}"), Text())


def print_result(result: Result, caption: str | None = None) -> None:
    """Print a result with its edits marked. A `caption` replaces the method and the outcome."""
    status = (status_word(result.status), f"bold {_STATUS_STYLES.get(result.status, 'yellow')}")
    lines = [Text.assemble(f"#{result.id} {result.method}: ", status, ", ", outcome_text(result))]
    if caption:
        lines = [Text.assemble(f"#{result.id} ", status, f". {caption}")]
    original = original_input(result)
    lines += input_lines(original, result.edits)
    lines += [labelled(visible(name), text) for name, text in column_texts(result)]
    if result.output is not None:
        lines.append(labelled("output", answer_text(result.output, result.top, result.value)))
    if result.edits:
        lines += edited_lines(original, result.edits, brief=bool(caption))
        lines.append(labelled("crash" if result.crash else "output", edited_answer_text(result)))
    if caption and result.edits and result.comparison:
        lines.append(labelled("judge", visible(verdict_of(result.comparison))))
    if caption and result.noise:
        lines.append(labelled("test", noise_text(result)))
    lines += [labelled("apart", each) for each in apart_texts(result)]
    print_lines(*lines, *(labelled("note", visible(note)) for note in result.notes), Text())


def print_record(record: Mapping[str, object]) -> None:
    def shown(value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{name} {shown(each)}" for name, each in value.items())
        return f"{value:.5g}" if isinstance(value, float) else shortened(str(value))

    print_facts((name, shown(value)) for name, value in record.items() if value is not None)
