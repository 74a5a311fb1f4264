"""The command and the code that put an audit's advice to use."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqfool.options.command_line import (
    ADDRESS,
    defence_flags,
    flags_of,
    model_word,
    set_in,
    written,
)
from seqfool.options.commands import AuditOptions
from seqfool.options.files import FileOptions
from seqfool.options.shared import LoadOptions
from seqfool.options.values import listed


@dataclass(frozen=True)
class Wording:
    """What the audit was given. A word in capitals stands for what only the user can name."""

    model: Any
    inputs: object
    options: AuditOptions
    file: Mapping[str, object]

    def command(self, defence: str) -> str:
        """The same audit, behind `defence`."""
        path = self.file.get("input") or (isinstance(self.inputs, os.PathLike) and self.inputs)
        words = ["seqfool", "audit", model_word(self.model)]
        words += flags_of(FileOptions, {**self.file, "input": path or "FILE"})
        words += flags_of(AuditOptions, self.options)
        words += defence_flags([defence, *listed(self.options["defence"])])
        if self.options["out"] is not None:  # A folder of its own, to compare with this one.
            name = defence.partition(":")[0]
            words += ["--out", f"{os.path.normpath(self.options['out'])}-{name}"]
        return shlex.join(words)

    def code(self, defence: str) -> str:
        """The defended model, to call for answers."""
        given: Mapping[str, object] = self.options
        model = repr(written(self.model)) if isinstance(self.model, str | os.PathLike) else "model"
        if loading := [_keyword(name, given[name]) for name in set_in(LoadOptions, given)]:
            model = f"seqfool.load({model}, {', '.join(loading)})"
        names = [_literal("defence", each) for each in (defence, *listed(given["defence"]))]
        arguments = [model, names[0] if len(names) == 1 else f"[{', '.join(names)}]"]
        arguments += [_keyword(name, given[name]) for name in ("language", "prefix") if given[name]]
        return (
            f"import seqfool\n\ndefended = seqfool.defend({', '.join(arguments)})\n"
            "# defended(row) gives the answer to a text, a row, or a list of them."
        )


def _keyword(name: str, value: object) -> str:
    return f"{name}={_literal(name, value)}"


def _literal(name: str, value: object) -> str:
    """An object of the user's is a variable, named as its option is."""
    if name == "choices":
        return repr(value)
    return name if name == ADDRESS or written(value) is None else repr(written(value))
