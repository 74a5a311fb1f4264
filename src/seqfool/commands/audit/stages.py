"""An audit runs its lines in stages, the cheap and useful ones first."""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from seqfool.commands.audit import AuditOptions, UsualGate
from seqfool.commands.audit.built_in import LINES, TYPOS
from seqfool.commands.audit.kind_lines import KindLine
from seqfool.commands.audit.line import Line, SampledLine, Totals
from seqfool.commands.audit.record import AuditedRow
from seqfool.core.edits import BASIC_KINDS, EditKind, RewriteKind
from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.core.utils import counted, percent
from seqfool.edits.languages import ENGLISH
from seqfool.metrics.paired import CLEAN
from seqfool.options.declaring import listed, picked, require_choice
from seqfool.options.rewrites import RewriteOptions
from seqfool.reporting.wording import at_most
from seqfool.runs.planning import require_fitting
from seqfool.search.plan import Plan, kind_from
from seqfool.tasks.free_reply import FreeReply

log = logging.getLogger("seqfool")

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
    named: Collection[str] = ()
    """The user asked for these lines by name."""

    @classmethod
    def of(cls, options: AuditOptions) -> "Selection":
        only, added = listed(options["only"]), _added_lines(options)
        known = {**LINES, **added}
        for name in only:
            require_choice("line", name, [*known, ALL])
        is_named = bool(only) and ALL not in only
        gate = options["gate"]
        if isinstance(gate, UsualGate):
            gate = only[0] if is_named and TYPOS.name not in only else TYPOS.name
        require_choice("gate", gate, known)
        is_held = options["fail_under"] is not None
        named = {*only, *added, *([gate] if is_held else [])} - {ALL}
        named |= {"distractor"} if options["distractors"] and not is_named else set()
        has_a_source = options["paraphrases"] or options["paraphraser"]
        named |= {"paraphrase"} if has_a_source and not is_named else set()
        usual = [
            name
            for name, line in LINES.items()
            if line.keeps_the_meaning or ALL in only
            if not (isinstance(line, KindLine) and line.kind and line.kind.needs_models)
        ]
        names = {*named, *(() if is_named else usual)}
        names.update([line.name for name in names for line in known[name].includes])
        for name, line in known.items():
            if isinstance(line, KindLine) and name in LINES:
                kind = kind_from(name, picked(RewriteOptions, options))
                known[name] = KindLine(name, kind, is_brief=name not in named and ALL not in only)
        sizes = {known[n]: max(known[n].sizes) if ALL in only else 1 for n in known if n in names}
        return cls(sizes, known[gate], is_named and is_held and not options["baseline"], named)

    def fitted(self, model: Model, plan: Plan, baseline: Mapping[str, bool] | None) -> "Selection":
        """Refuse a named kind of edit that does not fit the model, and drop any other.

        `baseline` has the lines of an audit to compare with, and whether each was searched briefly.
        """
        sizes, language, foreign = {}, plan.rules.language, []
        # Only a judge can tell a reply that takes up a greeting from one that has gone wrong.
        is_literal = isinstance(model.task, FreeReply) and not plan.goal.judge
        for line, size in self.sizes.items():
            if isinstance(line, KindLine) and (kind := line.kind):
                if line.name in self.named:
                    require_fitting([kind], model, language)
                elif kind.objection(model, language):
                    foreign += [line.name] * (not kind.objection(model, ENGLISH))
                    continue
                elif (baseline is not None and line.name not in baseline) or (
                    is_literal and isinstance(kind, RewriteKind) and kind.shows_in_a_translation
                ):
                    continue
                if baseline is not None:
                    line.is_brief = baseline.get(line.name, line.is_brief)
            sizes[line] = size
        if foreign:
            log.info("These lines need English, and are left out: %s.", ", ".join(foreign))
        return self._replace(sizes=sizes)

    @property
    def own_kinds(self) -> list[EditKind]:
        own = (line for line in self.sizes if line.name not in LINES)
        return [line.kind for line in own if isinstance(line, KindLine) and line.kind]

    @property
    def for_review(self) -> list[str]:
        kinds = (line for line in self.sizes if isinstance(line, KindLine))
        return [line.name for line in kinds if not line.keeps_the_meaning and line != self.gate]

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


def _added_lines(options: AuditOptions) -> dict[str, Line]:
    """Return the lines of `--edits`. Dictation brings its homophones along, for review."""
    lines: dict[str, Line] = {}
    asked = listed(options["edits"])
    for given in [*asked, *["homophones"] * ("speech" in asked)]:
        if given in BASIC_KINDS:
            raise InputError(f"The line typos has {given} already. Leave it out of --edits.")
        if isinstance(given, str) and given in LINES:
            lines[given] = LINES[given]
            continue
        kind = kind_from(given, picked(RewriteOptions, options))
        if kind.name in (*LINES, *lines, ALL, CLEAN):
            raise InputError(f"A line is called {kind.name} already. Give your kind another name.")
        lines[kind.name] = KindLine(kind.name, kind, kind, is_brief=False)
    return lines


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
