"""The commands that repeat what was done on the page."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from seqfool.core.example import Example
from seqfool.options.command_line import defence_flags, flags_of, model_word
from seqfool.web.subject import Subject

OF_THE_FIRST_ROWS = {"pair": None, "limit": None}


def _flags(group: type, options: Mapping[str, object]) -> list[str]:
    return [*flags_of(group, {**options, **OF_THE_FIRST_ROWS}), *defence_flags(options["defence"])]


def command_for_a_row(
    name: str, group: type, options: Mapping[str, object], subject: Subject, example: Example
) -> str | None:
    """None for a row with other columns, which only a file can hold."""
    if subject.bare.columns_of(example) or example.label is not None:
        return None
    model, flags = model_word(subject.given), _flags(group, options)
    flags += [f"--pair={example.pair}"] if example.pair else []
    if example.text.startswith("-"):
        return shlex.join(["seqfool", name, *flags, "--", model, example.text])
    return shlex.join(["seqfool", name, model, example.text, *flags])


def command_for_a_file(
    group: type, options: Mapping[str, object], subject: Subject, rows: Path
) -> str:
    words = ["seqfool", "attack", model_word(subject.given), "--input", str(rows)]
    return shlex.join([*words, *_flags(group, options)])
