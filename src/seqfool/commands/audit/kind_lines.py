"""Each kind of edit that is no typo has a line, which counts only the rows where it can occur."""

import math
from collections.abc import Iterable

from seqfool.commands.audit.line import EXHAUSTIVE, Line, Score, Step, Totals
from seqfool.commands.audit.record import Audit, AuditedRow, ChangeMetrics, Finding
from seqfool.commands.audit.search import RowSearch
from seqfool.core.edits import EditKind, RewriteKind
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import FOR_REVIEW, Result
from seqfool.metrics.groups import add_groups, by_each_trait
from seqfool.options.shared import SearchOptions
from seqfool.search.methods.rewrites import SHARE_TO_SWEEP
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls

BRIEF, ASKED_FOR = Step("brief", "guided"), Step("asked for", "guided")
BRIEF_QUERIES, BRIEF_QUERIES_FOR_GROUPS, QUERIES_IF_ASKED_FOR = 5, 8, 200
"""On a model that is not cheap, a line that nobody asked for has only a few queries for a row."""


class KindLine(Line):
    """The line gives the accuracy under the worst single edit of one kind."""

    table, may_be_absent, leaves_out_rows, most_tried_unasked = "changes", True, True, 500
    untested_warning, usual_queries = None, 24

    def __init__(
        self, name: str, kind: EditKind | None = None, given: object = None, is_brief: bool = True
    ) -> None:
        """`given` goes to `--edits` in place of the name. A report needs nothing but the name."""
        self.name, self.kind, self.is_brief = name, kind, is_brief
        words = name.replace("_", " ")
        self.keeps_the_meaning = not (kind and kind.needs_review)
        self.title = words[:1].upper() + words[1:]
        self.under = f"the worst change of {words}"
        self.caption = self.title + ("" if self.keeps_the_meaning else ", for review")
        self.edits = SearchOptions(edits=[given or name], non_word=False)  # type: ignore[list-item]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KindLine) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def _queries(self, search: RowSearch) -> int:
        if search.is_cheap:
            return self.most_tried_unasked
        if not self.is_brief:
            return QUERIES_IF_ASKED_FOR
        return BRIEF_QUERIES_FOR_GROUPS if self.name == "names" else BRIEF_QUERIES

    def measure(self, search: RowSearch, row: AuditedRow, size: int) -> Calls[None]:
        finding = row.finding(self.name)
        if finding.size > 1 and (not finding.up_to or finding.is_withheld):
            can_try_all = search.sweep_size(self) <= min(self._queries(search), search.left)
            for step in (EXHAUSTIVE,) if can_try_all else self.steps_for_one_edit(search, row):
                yield from self.take(step, search, row)

    def steps_for_one_edit(self, search: RowSearch, row: AuditedRow) -> Iterable[Step]:
        if not isinstance(self.kind, RewriteKind):
            return super().steps_for_one_edit(search, row)
        return (BRIEF if self.is_brief else ASKED_FOR,)

    def run(self, step: Step, search: RowSearch) -> Calls[Result]:
        if step in (BRIEF, ASKED_FOR):
            return search.search(self, "guided", max_queries=self._queries(search))
        if step == EXHAUSTIVE and isinstance(self.kind, RewriteKind):
            # With room for them all, the guided search proves too, and also compares the groups.
            room = math.ceil(search.sweep_size(self) / SHARE_TO_SWEEP) + 1
            return search.search(self, "guided", max_queries=room)
        return super().run(step, search)

    def note(self, step: Step, row: AuditedRow, found: Result) -> None:
        row.finding(self.name).groups |= found.groups

    def adopt(self, search: RowSearch, row: AuditedRow, found: Result) -> None:
        """Take nothing, since no other line makes these edits."""

    def note_a_wrong_row(self, model: Model, example: Example, plan: Plan, row: AuditedRow) -> None:
        row.finding(self.name).is_absent = not self.space(model, example, plan).slots

    def leaves_out(self, row: AuditedRow) -> bool:
        finding = row.findings.get(self.name, Finding())
        return finding.is_absent if row.result.status == "skipped" else finding.has_no_edit

    def count(self, row: AuditedRow, totals: Totals) -> None:
        if self.leaves_out(row) and not self.is_unmeasured(row):
            totals.left_out += 1
            return
        super().count(row, totals)
        if not self.is_unmeasured(row):
            finding = row.findings[self.name]
            add_groups(totals.groups, finding.groups)
            totals.is_for_review |= FOR_REVIEW in (finding.example or {}).get("notes", ())

    def _write(self, totals: Totals, audit: Audit) -> None:
        if self.name not in audit["lines"] and not totals.rows[1]:
            return
        score = totals.score()
        audit["changes"][self.name] = ChangeMetrics(
            rows=totals.rows[1],
            right=totals.right,
            broke=totals.broken,
            accuracy=score.accuracy,
            interval=score.interval,
            proved=score.proved,
            for_review=totals.is_for_review or not self.keeps_the_meaning,
            groups=by_each_trait(totals.groups),
        )

    def score(self, audit: Audit, size: int = 1) -> Score:
        if not (stored := audit.get("changes", {}).get(self.name)):
            return Score()
        accuracy, proved = stored["accuracy"], stored["proved"]
        return Score(accuracy, stored["interval"], proved, not accuracy or accuracy == proved)
