"""`export` writes a run's results as CSV for a spreadsheet, or its breaks as test cases."""

import csv
import io
import json
import logging
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, TypedDict, Unpack

from seqfool.commands.console import Console, RunArgument, command
from seqfool.core.errors import InputError
from seqfool.core.files import replacing_file, write_atomically
from seqfool.core.result import Result
from seqfool.core.utils import counted
from seqfool.options.config import with_options
from seqfool.options.declaring import Count, Option, chosen, flag
from seqfool.options.shared import PathLike
from seqfool.reporting.marks import looks_like_a_formula
from seqfool.runs.outputs import require_replaceable
from seqfool.runs.run import Run, run_from

log = logging.getLogger("seqfool")

_LAST = ("value", "flagged", "suspect", "flagged_under_attack")
COLUMNS = [*(each.name for each in fields(Result) if each.name not in _LAST), *_LAST]
"""Programs may read columns by their place, so a new one goes last."""
LARGEST_FIELD = 2**31 - 1

Out = Annotated[Path, Option("Every result (.csv), or the breaks as test cases (.jsonl).", "FILE")]
"""A case is an edited input with its right answer: the row's label, or else the clean answer. Cases
also come from a folder of `certify`. A file that exists must be an unedited export of the same run.
In CSV, text that would start a formula gets a leading `'`.

Beside its `text`, a `note` and any other column that the model reads, a case has:

- For a class, a choice, a picked answer or the next word, a `label`. So has JSON or a tool call.
- For entities, the spans as `label`, and the `entity_types` to compare, where `[]` means all.
- For a question, the passage as `pair`, and the answers as `label`. Only their `text` matters.
- For retrieval or ranking, the ids of the right documents as `label`.
- For a number, a `label`, and a `max_error` that the output must stay under.
- For a text, a `reference`, and the `min_chrf` to reach. A corrector must give it exactly.
- For a reply that a judge called broken, a `reference`, and `same_meaning` set to true.

The clean output stands in for a label or a reference that would not tell it from the broken one. A
row that was already wrong gives no case, and nor does a break of the template itself.
"""


class ExportOptions(TypedDict, total=False):
    any_edit: Annotated[bool, Option("Also write cases whose edits may change the meaning.")]
    """Such edits make another real word, replace or drop a word, change a number, make more than
    one edit for every three letters of a word, or are of a kind for review.
    """
    limit: Annotated[Count, Option("The most cases to write.", default=100)]
    """Every broken row gets one before any gets a second."""


@with_options
def export(run: Run | PathLike, out: PathLike, **options: Unpack[ExportOptions]) -> Path:
    """Write a run's results for a spreadsheet, or its breaks as test cases for `evaluate`.

    Args:
        run: A run, or the folder of an attack or an audit. Cases also come from that of `certify`.
        out: A file that ends in .csv, or in .jsonl for cases. If it exists, it must be an earlier
            export of the same run, and cases must not have been edited.

    Returns:
        The path of the file.

    Example:
        >>> seqfool.export(seqfool.attack("ptb-lstm", "no it was n't"), "results.csv").name
        'results.csv'
    """
    path = Path(out)
    if path.suffix.lower() == ".jsonl":
        _write_cases(run, path, options)
    elif path.suffix.lower() != ".csv":
        raise InputError(f"Give a name that ends in .csv, or in .jsonl for test cases, not {path}.")
    elif given := chosen(ExportOptions, options):
        raise InputError(f"{flag(given[0])} is for test cases. Give a name that ends in .jsonl.")
    else:
        _write_table(run_from(run), path)
    return path


@command("out any_edit limit json")
def export_command(run: RunArgument, options: ExportOptions, *, out: Out, console: Console) -> None:
    """Write a saved run's results as CSV, or its breaks as test cases for evaluate --fail-under.

    Examples:
        seqfool export runs/spelling --out results.csv
        seqfool export runs/audit --out cases.jsonl
    """
    console.show({"export": str(export(run, out, **options))})


def _write_cases(run: Run | PathLike, path: Path, options: ExportOptions) -> None:
    from seqfool.commands.export.cases import Cases, case_line

    if isinstance(run, Run):
        found = Cases(run, any_edit=options["any_edit"])
    else:
        found = Cases.in_folder(Path(run), options["any_edit"])
    cases = found.chosen(options["limit"])
    content = "".join(map(case_line, cases)).encode()
    # A case that a person has edited or removed is their work, so only the same cases may be there.
    require_replaceable(path, "these very cases", lambda file: file.read_bytes() in (b"", content))
    write_atomically(path, content)
    for message in found.messages():
        log.info("%s", message)
    if not cases:
        log.warning("The run gave no case, so %s is empty, and passes no gate.", path)
        return
    description = found.run.description
    used = {name: description["settings"].get(name) for name in ("prefix", "defence", "language")}
    flags = [flag(name) for name, value in (description["loading"] | used).items() if value]
    log.info(
        "Wrote %s. Review them, and replay them with `seqfool evaluate MODEL --input %s "
        "--fail-under 1`%s.",
        counted(len(cases), "case"),
        path,
        f" and the run's {', '.join(flags)}" if flags else "",
    )


def _write_table(results: Run, path: Path) -> None:
    require_replaceable(path, "an export of this run", lambda file: _is_export_of(file, results))
    with replacing_file(path) as raw:
        # Without a byte-order mark, Excel reads UTF-8 as Windows-1252.
        file = io.TextIOWrapper(raw, "utf-8-sig", errors="backslashreplace", newline="")
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for record in map(Result.to_dict, results):
            writer.writerow([_cell(record.get(name)) for name in COLUMNS])
        file.detach()


def _is_export_of(path: Path, results: Sequence[Result]) -> bool:
    """Tell whether `path` was exported from this run, perhaps before the run had finished."""
    csv.field_size_limit(LARGEST_FIELD)
    remaining = iter(results)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            header = list(reader.fieldnames or ())
            if "adversarial" not in header or header != COLUMNS[: len(header)]:
                return False
            return all(
                _shows(row, next((r for r in remaining if str(r.id) == row["id"]), None))
                for row in reader
            )
    except (UnicodeError, csv.Error):
        return False


def _shows(row: dict[str, str], result: Result | None) -> bool:
    if result is None:
        return False
    if row["status"] == "error":  # It may have been tried again since.
        return (row["text"], row["method"]) == (_text(result.text), result.method)
    cells = (result.text, result.method, result.output, result.adversarial)
    stored = (row["text"], row["method"], row["output"], row["adversarial"])
    return stored == tuple(map(_text, cells))


def _text(value: str | None) -> str:
    return str(_cell(value or "")).encode(errors="backslashreplace").decode()


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, str) and looks_like_a_formula(value):
        return f"'{value}"
    return value
