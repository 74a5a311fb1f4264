"""An audit runs its lines in stages, the cheap and useful ones first."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from seqfool.commands.audit import AuditOptions, UsualGate
from seqfool.commands.audit.built_in import LINES, TYPOS
from seqfool.commands.audit.line import Line, SampledLine, Totals
from seqfool.commands.audit.record import AuditedRow
from seqfool.core.utils import counted, percent
from seqfool.options.declaring import listed, require_choice
from seqfool.reporting.wording import at_most

ALL = "all"

Sizes = Mapping[Line, int]
"""Each line maps to the most edits, or the largest multiple of the rate, that is asked of it."""


class Stage(NamedTuple):
    title: str
    sizes: Sizes

    def is_due(self, row: AuditedRow) -> bool:
        """Tell whether the row lacks some of the stage's work, or has a proof to repeat."""
        return self.is_new(row) or any(row.findings[line.name].is_withheld for line in self.sizes)

    def is_new(self, row: AuditedRow) -> bool:
        return any(line.is_unmeasured(row, size) for line, size in self.sizes.items())


class Selection(NamedTuple):
    """A selection holds what `--only`, `--gate` and `--fail-under` ask for."""

    sizes: Sizes
    gate: Line
    ends_with_the_gate: bool

    @classmethod
    def of(cls, options: AuditOptions) -> "Selection":
        only = listed(options["only"])
        for name in only:
            require_choice("line", name, [*LINES, ALL])
        is_named = bool(only) and ALL not in only
        gate = options["gate"]
        if isinstance(gate, UsualGate):
            gate = only[0] if is_named and TYPOS.name not in only else TYPOS.name
        require_choice("gate", gate, LINES)
        is_held = options["fail_under"] is not None
        if ALL in only:
            return cls({line: max(line.sizes) for line in LINES.values()}, LINES[gate], False)
        usual = [name for name, line in LINES.items() if line.keeps_the_meaning]
        names = {*(only or usual), *([gate] if is_held else [])}
        names.update([line.name for name in names for line in LINES[name].includes])
        sizes = {line: 1 for name, line in LINES.items() if name in names}
        return cls(sizes, LINES[gate], is_named and is_held and not options["baseline"])

    def stages(self, gate_is_held: bool) -> list[Stage]:
        """Return the first stage, which gives the clean answers, and any others that have lines."""

        def is_early(line: Line) -> bool:
            if not isinstance(line, SampledLine):
                return False
            return line.control_for not in self.sizes or (gate_is_held and line is self.gate)

        early = {line: 1 for line in self.sizes if is_early(line)}
        single = {line: 1 for line in self.sizes if line not in early and line.keeps_the_meaning}
        rest = {
            line: size
            for line, size in self.sizes.items()
            if size > 1 or not (line in early or line in single)
        }
        later = [Stage("The worst single edit", single), Stage("Further edits", rest)]
        first = Stage("Clean text" + "".join(f" and {line.under}" for line in early), early)
        return [first, *(stage for stage in later if stage.sizes)]


def outcome_text(stage: Stage, rows: Iterable[AuditedRow], is_first: bool) -> str:
    """Give what a finished stage found, ahead of the whole report."""
    totals = {line: Totals() for line in stage.sizes if line.table == "accuracy"}
    answered = right = 0
    for row in rows:
        if not row.error:
            answered, right = answered + 1, right + row.is_right
            for line, own in totals.items():
                line.count(row, own)
    found = [f"{percent(right / answered)} on clean text"] if is_first and answered else []
    for line, own in totals.items():
        accuracy, _, proved, _ = own.score()
        if accuracy is not None:
            is_exact = line.is_sampled or not accuracy or accuracy == proved
            found.append(f"{at_most(percent(accuracy), is_exact)} under {line.under}")
    return f"Accuracy on {counted(answered, 'row')}: {', '.join(found)}." if found else ""
