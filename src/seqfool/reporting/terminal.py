"""Print to a terminal. Users' text goes through `Text` objects, never through markup."""

from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from seqfool.core.result import Result, Texts, input_in, original_input
from seqfool.reporting.marks import pieces, shortened, visible
from seqfool.reporting.wording import (
    Table,
    answer_text,
    column_texts,
    edited_answer_text,
    edits_text,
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


def input_lines(record: Texts) -> list[Text]:
    return [labelled(name, shortened(text)) for name, text in input_in(record).fields.items()]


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


def print_result(result: Result, caption: str | None = None) -> None:
    """Print a result with its edits marked. A `caption` replaces the method and the outcome."""
    status = (status_word(result.status), f"bold {_STATUS_STYLES.get(result.status, 'yellow')}")
    lines = [Text.assemble(f"#{result.id} {result.method}: ", status, ", ", outcome_text(result))]
    if caption:
        lines = [Text.assemble(f"#{result.id} ", status, f". {caption}")]
    original = original_input(result)

    def marked(name: str, without: str) -> Text:
        cut = pieces(original.field(name), result.edits, name)
        return Text.assemble(*((text, _STYLES[kind]) for kind, text in cut if kind != without))

    lines += [labelled(name, marked(name, "added")) for name in original.fields]
    lines += [labelled(visible(name), text) for name, text in column_texts(result)]
    if result.output is not None:
        lines.append(labelled("output", answer_text(result.output, result.top, result.value)))
    if result.edits:
        edited_fields = dict.fromkeys(edit.field for edit in result.edits)
        lines.append(labelled("edits", edits_text(result, brief=bool(caption))))
        lines += [labelled("edited", marked(name, "removed")) for name in edited_fields]
        lines.append(labelled("crash" if result.crash else "output", edited_answer_text(result)))
    print_lines(*lines, *(labelled("note", visible(note)) for note in result.notes), Text())


def print_record(record: Mapping[str, object]) -> None:
    def shown(value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{name} {shown(each)}" for name, each in value.items())
        return f"{value:.5g}" if isinstance(value, float) else shortened(str(value))

    print_facts((name, shown(value)) for name, value in record.items() if value is not None)
