"""Each fix comes with the command that checks it, and the code that serves it."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.advice.fixes import GUARD, Fix, kind_of
from seqfool.commands.audit.advice.record import RETRAINING
from seqfool.commands.audit.built_in import LINES
from seqfool.commands.console import flags_of, model_word, set_in, written
from seqfool.data.spool import Inputs
from seqfool.options.declaring import listed
from seqfool.options.loading import LoadOptions
from seqfool.options.requests import ADDRESSES
from seqfool.options.shared import FileOptions

HARDENED = "hardened"
KEPT_FOR_RETRAINING = ("language", "prefix", "seed")


@dataclass(frozen=True)
class Invocation:
    """An invocation holds the audit's arguments. A word in capitals stands for what has no name."""

    model: Any
    inputs: Inputs
    options: AuditOptions
    file: Mapping[str, object]

    def command(self, fix: Fix, train: str = "") -> str:
        """Write the command that retrains the model, or else audits it behind the defence."""
        if fix.kind == RETRAINING:
            words = ["seqfool", "harden", model_word(self.model), "--input", train]
            words += ["--method", fix.settings, "--audit-rows", "0"]
            kept = {name: dict(self.options)[name] for name in KEPT_FOR_RETRAINING}
            return shlex.join([*words, *flags_of(AuditOptions, kept), "--out", self._folder(fix)])
        path = self.file.get("input") or (isinstance(self.inputs, os.PathLike) and self.inputs)
        words = ["seqfool", "audit", model_word(self.model)]
        words += flags_of(FileOptions, {**self.file, "input": path or "ROWS"})
        defences = fix.defences(self.options["defence"], train)
        changed = {"same_model": False, "train": None, "defence": defences}
        words += flags_of(AuditOptions, {**self.options, **changed})
        if self.options["out"] is not None:
            words += ["--out", self._folder(fix)]
        return shlex.join(words)

    def training_command(self, kinds: Sequence[str], train: str, can_train: bool) -> str:
        """Write the command that trains on some kinds of edit, or else makes rows to train on."""
        given: Mapping[str, object] = self.options
        own = [each for each in listed(given["edits"]) if str(each) not in LINES]
        edits = [name for name in kinds if name in LINES]
        names = ["language", "seed", *["distractors"] * ("distractor" in kinds)]
        names += [*set_in(LoadOptions, given), "prefix", "defence"] * can_train
        kept = {name: given[name] for name in names}
        words = ["harden", model_word(self.model)] if can_train else ["augment"]
        words += flags_of(AuditOptions, {"edits": edits + own * (edits != list(kinds))})
        words += ["--input", train, *flags_of(AuditOptions, kept), "--out"]
        out = self._folder(Fix(RETRAINING)) + "-edits" if can_train else "augmented.jsonl"
        return shlex.join(["seqfool", *words, out])

    def _folder(self, fix: Fix) -> str:
        """Name a folder of the fix's own, to compare with this audit's."""
        name = HARDENED if fix.kind == RETRAINING else fix.kind + "-learn" * fix.learns
        out = self.options["out"]
        return name if out is None else f"{os.path.normpath(out)}-{name}"

    def code(self, fix: Fix, train: str = "") -> str:
        """Write the Python that makes the model to serve."""
        given: Mapping[str, object] = self.options
        model = repr(written(self.model)) if isinstance(self.model, str | os.PathLike) else "model"
        if loading := [_keyword(name, given[name]) for name in set_in(LoadOptions, given)]:
            model = f"seqfool.load({model}, {', '.join(loading)})"
        imports, lines, defences = ["seqfool"], [], fix.defences(given["defence"], train)
        if fix.kind == RETRAINING and model == "model":  # No command can name that object.
            kept = [_keyword(n, given[n]) for n in KEPT_FOR_RETRAINING if given[n]]
            kept += [f"method={fix.settings!r}", "audit_rows=0", f"out={self._folder(fix)!r}"]
            made = f"seqfool.harden(model, seqfool.read({train!r}), {', '.join(kept)})"
            model, lines = "pipeline", [f"pipeline = {made}['pipeline']"]
        elif fix.kind == RETRAINING:
            saved = os.path.join(self._folder(fix), "pipeline.joblib")
            model, lines = "pipeline", [f"pipeline = joblib.load({saved!r})"]
            imports = ["joblib", *imports * bool(defences)]
        if names := [_literal("defence", each) for each in defences]:
            arguments = [model, names[0] if len(names) == 1 else f"[{', '.join(names)}]"]
            arguments += [_keyword(n, given[n]) for n in ("language", "prefix") if given[n]]
            lines.append(f"defended = seqfool.defend({', '.join(arguments)})")
            lines.append(
                "# defended.predict(texts) gives each answer, and says whether it is flagged."
                if kind_of(defences[0]) == GUARD
                else "# defended(row) gives the answer to a text, a row, or a list of them."
            )
        return "\n".join([*(f"import {name}" for name in imports), "", *lines])


def _keyword(name: str, value: object) -> str:
    return f"{name}={_literal(name, value)}"


def _literal(name: str, value: object) -> str:
    """Write a value as Python. An object of the user's is a variable, named as its option is."""
    if name == "choices":
        return repr(value)
    return name if name in ADDRESSES or written(value) is None else repr(written(value))
