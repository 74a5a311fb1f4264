"""Results in a terminal. Users' text goes through `Text` objects, never through markup."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqfool.core.edits import FIELDS, Input
from seqfool.core.result import Prediction, Result
from seqfool.reporting.marks import conspicuous, pieces, shortened, visible
from seqfool.reporting.wording import answer_text, outcome_text, summary_rows

_STYLES = {"same": "", "removed": "bold red underline", "added": "bold green underline"}
_STATUS_STYLES = {"success": "green", "error": "red", "robust": "cyan"}


def _print(*lines: Text) -> None:
    console = Console(highlight=False, soft_wrap=True)
    for line in lines:
        console.print(line)


def _line(label: str, content: str | Text) -> Text:
    return Text.assemble((f"  {label:<8}", "dim"), content)


def print_table(rows: Iterable[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim")
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(Text(name), Text(value))
    Console(highlight=False).print(table)


def print_result(result: Result) -> None:
    status = (result.status, f"bold {_STATUS_STYLES.get(result.status, 'yellow')}")
    lines = [Text.assemble(f"#{result.id} {result.method}: ", status, ", ", outcome_text(result))]
    original = Input(result.text, result.pair)
    fields = FIELDS[: 1 + (result.pair is not None)]

    def marked(name: str, without: str) -> Text:
        cut = pieces(original.field(name), result.edits, name)
        return Text.assemble(*((text, _STYLES[kind]) for kind, text in cut if kind != without))

    lines += [_line(name, marked(name, "added")) for name in fields]
    if result.output is not None:
        lines.append(_line("output", answer_text(result.output, result.top)))
    if result.edits:
        changes = (
            f"[{conspicuous(original.field(e.field)[e.start : e.end])} \u2192 "
            f"{conspicuous(e.replacement)}] at {e.start}{' of the pair' * (e.field == 'pair')}"
            for e in result.edits
        )
        lines.append(_line("edits", ", ".join(changes)))
        lines += [_line("edited", marked(name, "removed")) for name in fields]
        lines.append(
            _line("output", answer_text(result.adversarial_output, result.adversarial_top))
        )
    _print(*lines, *(_line("note", visible(note)) for note in result.notes), Text())


def print_prediction(prediction: Prediction) -> None:
    lines = [Text(shortened(prediction.text), "bold")]
    if prediction.pair is not None:
        lines.append(_line("pair", shortened(prediction.pair)))
    if prediction.error:
        lines.append(_line("error", visible(prediction.error)))
    elif prediction.top:
        width = max(len(visible(each["answer"])) for each in prediction.top)
        lines += [
            Text(f"  {visible(each['answer']):<{width}}  {each['probability']:.3f}")
            for each in prediction.top
        ]
    else:
        lines.append(Text("\n".join(map(visible, (prediction.output or "").split("\n")))))
    _print(*lines, *(_line("note", visible(note)) for note in prediction.notes), Text())


def print_summary(summary: dict[str, Any]) -> None:
    print_table(summary_rows(summary))


def print_record(record: dict[str, Any]) -> None:
    def shown(value: Any) -> str:
        return f"{value:.5g}" if isinstance(value, float) else shortened(str(value))

    print_table((name, shown(value)) for name, value in record.items() if value is not None)
