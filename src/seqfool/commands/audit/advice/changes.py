"""A change that is no typo has a remedy of its own, which is measured on the audit's rows.

An order is met by a vote over orders, a format by the best one found, and the rest by training.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

from seqfool.commands.audit.advice.commands import Invocation
from seqfool.commands.audit.advice.fixes import MOST_ROWS_TO_RETRAIN_ON
from seqfool.commands.audit.advice.record import FORMAT, TRAIN, VOTE, Remedy
from seqfool.commands.audit.advice.scoring import Outcome, Row, Scorer
from seqfool.commands.audit.advice.training import Training
from seqfool.commands.audit.advice.trial import accuracy, p_value
from seqfool.commands.audit.kind_lines import KindLine
from seqfool.commands.audit.record import AuditedRow
from seqfool.core.inputs import Input, in_order
from seqfool.core.model import Model, trainable_of
from seqfool.core.replies import Reply
from seqfool.core.rewrites import Rewritten, renamed, rewritten
from seqfool.data.spool import Spool
from seqfool.defences.cache import uncached, with_cache
from seqfool.edits.orders import ExampleOrder, OptionOrder, rotations
from seqfool.edits.rewrite_space import RewriteSpace, overlap
from seqfool.options.declaring import listed
from seqfool.search.plan import Plan
from seqfool.training.pipelines import pipeline_of, refit, with_edited_copies

ORDERS = {kind.name: kind for kind in (OptionOrder, ExampleOrder)}
MOST_ROWS, MOST_ROWS_IF_COSTLY = 400, 40


@dataclass
class Remedies:
    invocation: Invocation
    model: Model
    plan: Plan
    rows: Sequence[Row]
    """These rows were audited, and are in a random order."""
    audited: Mapping[int, AuditedRow]
    training: Training | None
    is_cheap: bool
    keep_time: Callable[[], None]

    def __post_init__(self) -> None:
        self._scorer = Scorer(self.model, self.plan, self.keep_time)

    def of(self, lines: Sequence[KindLine]) -> list[Remedy]:
        """Measure each line's remedy where that can be done here, and otherwise say how to."""
        remedies = {line: _unmeasured(line) for line in lines}
        for line, remedy in remedies.items():
            if remedy["fix"] != TRAIN and not self.plan.samples:
                measure = self._vote if remedy["fix"] == VOTE else self._best_format
                measure(remedy, line, self._rows_of(line))
        self._harden({line: each for line, each in remedies.items() if each["fix"] == TRAIN})
        return list(remedies.values())

    def _rows_of(self, line: KindLine) -> list[Row]:
        found = ((row, self.audited[row.example.id]) for row in self.rows)
        own = (r for r, known in found if not (line.is_unmeasured(known) or line.leaves_out(known)))
        return list(islice(own, MOST_ROWS if self.is_cheap else MOST_ROWS_IF_COSTLY))

    def _withstood(self, line: KindLine, rows: Sequence[Row]) -> list[Outcome]:
        return [Outcome(1, line.withstood(self.audited[row.example.id])) for row in rows]

    def _clean(self, rows: Sequence[Row], scorer: Scorer | None = None) -> list[Outcome]:
        return [Outcome(1, each.is_right) for each in (scorer or self._scorer).clean(rows)]

    def _is_right(self, row: Row, strings: Input, reply: Reply | None) -> bool:
        """Judge a reply by the row's label or, without one, by its clean answer."""
        if reply is None or reply.flagged:
            return False
        reply = _as_at_first(strings, reply)
        (clean,) = self._scorer.clean([row])
        return self._scorer.is_as_good(row, reply, clean)

    def _rotated(self, line: KindLine, row: Row) -> list[Input]:
        """Sort each of a row's lists, and turn them all together."""
        kind = ORDERS[line.name](rotations)
        given = line.space(self.model, row.example, self.plan)
        assert isinstance(given, RewriteSpace)
        lists = list(filter(None, kind.rewrites(given.row)))
        turns = (
            [own[n % len(own)] for own in lists] for n in range(max(map(len, lists), default=0))
        )
        edits = ((in_order(e for rewrite in turn for e in rewrite.edits), turn) for turn in turns)
        return [rewritten(given.original, own, turn) for own, turn in edits if not overlap(own)]

    def _vote(self, remedy: Remedy, line: KindLine, rows: Sequence[Row]) -> None:
        """The vote is the same in whatever order a row comes, so no worst case is left."""
        voted, kept = [], []
        for row in rows:
            if asked := self._rotated(line, row):
                replies = self._scorer.replies(asked)
                votes = [_as_at_first(s, r) for s, r in replies.items() if r and not r.flagged]
                counts = Counter(each.output for each in votes)
                winner = max(votes, key=lambda reply: counts[reply.output], default=None)
                voted.append(Outcome(1, self._is_right(row, row.input, winner)))
                kept.append(row)
        _fill_in(remedy, self._withstood(line, kept), voted, self._clean(kept), voted)

    def _best_format(self, remedy: Remedy, line: KindLine, rows: Sequence[Row]) -> None:
        """Choose a format on half of the labelled rows, and test it on the rest."""
        rows = [row for row in rows if self.audited[row.example.id].result.correct is not None]
        formats: dict[Hashable, dict[int, Rewritten]] = defaultdict(dict)
        for number, row in enumerate(rows):
            for each in line.space(self.model, row.example, self.plan).at_distance(1):
                assert isinstance(each.input, Rewritten)
                formats[each.input.rewrites[0].traits[0]][number] = each.input
        if not (formats and (half := len(rows) // 2)):
            return

        def outcomes(changed: Mapping[int, Input], numbers: range) -> list[Outcome]:
            # A row that a format does not change is in that format already.
            inputs = {n: changed.get(n, rows[n].input) for n in numbers}
            replies = self._scorer.replies(inputs.values())
            return [Outcome(1, self._is_right(rows[n], s, replies[s])) for n, s in inputs.items()]

        best = max(formats.values(), key=lambda each: accuracy(outcomes(each, range(half))))
        before, after = self._clean(rows[half:]), outcomes(best, range(half, len(rows)))
        _fill_in(remedy, before, after, before, after)
        shown = next(iter(best.values()))
        remedy["prompt"] = {edit.field: shown.field(edit.field) for edit in shown.edits}

    def _harden(self, remedies: Mapping[KindLine, Remedy]) -> None:
        """Train on all of the kinds at once, since the user will serve one model."""
        bare, training = uncached(self.model), self.training
        pipeline = pipeline_of(bare) if bare.use.undefended is None else None
        can_train = bool(pipeline or trainable_of(bare.use.undefended or bare))
        names = [line.name for line in remedies]
        for remedy in remedies.values():
            remedy["command"] = self.invocation.training_command(
                names, training.shown if training else "TRAINING_ROWS", can_train
            )
        if not (names and pipeline and training):
            return
        if not 0 < len(training.rows) <= MOST_ROWS_TO_RETRAIN_ON:
            return
        prefix, seed = self.plan.options["prefix"], self.plan.options["seed"]
        kinds = [kind for line in remedies for kind in listed(line.edits["edits"])]
        rules = self.plan.changed(self.model, edits=kinds, non_word=False).rules
        usable = Spool(training.rows).usable(pipeline.target)
        copies = with_edited_copies(pipeline, usable, rules, prefix, seed)
        new = with_cache(refit(pipeline, copies, "none", prefix=prefix, seed=seed), self.plan.goal)
        scorer, every = Scorer(new, self.plan, self.keep_time, self._scorer), self.rows[:MOST_ROWS]
        clean = self._clean(every), self._clean(every, scorer)
        for line, remedy in remedies.items():
            rows = self._rows_of(line)
            before, after = (list(each.swept(rows, line)) for each in (self._scorer, scorer))
            _fill_in(remedy, before, after, *clean)


def _unmeasured(line: KindLine) -> Remedy:
    fix = VOTE if line.name in ORDERS else FORMAT if line.name == FORMAT else TRAIN
    known = {"figure": line.name, "fix": fix, "rows": 0}
    return cast(Remedy, dict.fromkeys(Remedy.__annotations__) | known)


def _as_at_first(strings: Input, reply: Reply) -> Reply:
    """Name an answer's option as the row itself does, wherever a rewrite has moved it."""
    renames = strings.renames if isinstance(strings, Rewritten) else ()
    output = renamed(reply.output, [(new, old) for old, new in renames], has_markers=True)
    if output == reply.output:
        return reply
    return replace(reply, answer=replace(reply.answer, text=output), value=None)


def _fill_in(remedy: Remedy, *outcomes: Sequence[Outcome]) -> None:
    """The outcomes are those before the remedy and after it, under the line and then when clean."""
    before, after, clean_before, clean_after = outcomes
    if before:
        remedy["rows"], remedy["p_value"] = len(before), p_value(before, after)
        remedy["before"], remedy["after"] = accuracy(before), accuracy(after)
        remedy["clean_before"], remedy["clean_after"] = map(accuracy, (clean_before, clean_after))
