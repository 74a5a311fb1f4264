"""A change that is no typo has a remedy of its own, which is measured on the audit's rows.

An order is met by a vote over orders, a format by the best one found, and the rest by training.
"""

import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

from seqfool.commands.audit.advice.commands import HARDENED, Invocation
from seqfool.commands.audit.advice.fixes import MOST_ROWS_TO_RETRAIN_ON
from seqfool.commands.audit.advice.record import Remedy
from seqfool.commands.audit.advice.scoring import Outcome, Row, Scorer
from seqfool.commands.audit.advice.training import Training
from seqfool.commands.audit.advice.trial import accuracy, p_value
from seqfool.commands.audit.kind_lines import KindLine
from seqfool.commands.audit.record import AuditedRow
from seqfool.commands.console import model_word
from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit, Input, apply_edits, is_of_the_prompt
from seqfool.core.model import Model, trainable_of
from seqfool.core.replies import Reply, Span
from seqfool.core.rewrites import Rewritten, renamed, rewrites_in
from seqfool.data.spool import Spool
from seqfool.defences.cache import uncached, with_cache
from seqfool.search.plan import Plan
from seqfool.training.pipelines import pipeline_of, refit, with_edited_copies

ORDERS, FORMAT = ("option_order", "example_order"), "format"
MOST_TO_VOTE_ON, MOST_FORMATS = 4, 24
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

    def of(self, line: KindLine) -> Remedy:
        """Measure the line's remedy where that is affordable, and otherwise say how to."""
        fix = "vote" if line.name in ORDERS else FORMAT if line.name == FORMAT else "harden"
        remedy = cast(Remedy, dict.fromkeys(Remedy.__annotations__) | {"figure": line.name})
        remedy["fix"], remedy["rows"] = fix, 0
        found = ((row, self.audited[row.example.id]) for row in self.rows)
        own = (r for r, known in found if not (line.is_unmeasured(known) or line.leaves_out(known)))
        rows = list(islice(own, MOST_ROWS if self.is_cheap else MOST_ROWS_IF_COSTLY))
        if fix == "harden":
            self._harden(remedy, line, rows)
        elif (self.is_cheap or not line.is_brief) and not self.plan.samples:
            (self._vote if fix == "vote" else self._best_format)(remedy, line, rows)
        return remedy

    def _withstood(self, line: KindLine, rows: Sequence[Row]) -> list[Outcome]:
        return [Outcome(1, line.withstood(self.audited[row.example.id])) for row in rows]

    def _clean(self, rows: Sequence[Row], scorer: Scorer | None = None) -> list[Outcome]:
        return [Outcome(1, each.is_right) for each in (scorer or self._scorer).clean(rows)]

    def _singles(self, line: KindLine, row: Row) -> Iterator[Candidate]:
        return line.space(self.model, row.example, self.plan).at_distance(1)

    def _is_right(self, row: Row, strings: Input, reply: Reply | None) -> bool:
        """Judge a reply by the row's label or, without one, by its clean answer."""
        if reply is None or reply.flagged:
            return False
        reply = _as_at_first(strings, reply)
        (clean,) = self._scorer.clean([row])
        return self._scorer.is_as_good(row, reply, clean)

    def _every_order(self, line: KindLine, row: Row) -> list[Input]:
        """List the other orders of a row's one short list. The line has only some of any other."""
        singles = list(self._singles(line, row))
        lists = {each.moves[0].field for each in singles}
        rewrites = (rewrite for each in singles for rewrite in rewrites_in(each.input))
        moved = {place for each in rewrites for place, _ in cast(list[Span], each.traits)}
        is_whole = len(lists) == 1 and len(singles) + 1 == math.factorial(len(moved))
        return (
            [each.input for each in singles] if is_whole and len(moved) <= MOST_TO_VOTE_ON else []
        )

    def _vote(self, remedy: Remedy, line: KindLine, rows: Sequence[Row]) -> None:
        """A vote over every order is the same in any order, so no worst case is left."""
        voted, kept = [], []
        for row in rows:
            if others := self._every_order(line, row):
                replies = self._scorer.replies([row.input, *others])
                votes = [_as_at_first(s, r) for s, r in replies.items() if r and not r.flagged]
                counts = Counter(each.output for each in votes)
                # A tie goes by the alphabet, since the first to be asked depends on the order.
                winner = min(votes, key=lambda r: (-counts[r.output], r.output), default=None)
                voted.append(Outcome(1, self._is_right(row, row.input, winner)))
                kept.append(row)
        _fill_in(remedy, self._withstood(line, kept), voted, self._clean(kept), voted)

    def _best_format(self, remedy: Remedy, line: KindLine, rows: Sequence[Row]) -> None:
        """Choose a format of the prompt on half of the labelled rows, and test it on the rest."""
        rows = [row for row in rows if self.audited[row.example.id].result.correct is not None]
        inputs: dict[tuple[Edit, ...], list[Input]] = defaultdict(list)
        for row in rows:
            for each in self._singles(line, row):
                if all(is_of_the_prompt(edit.field) for edit in each.edits):
                    inputs[each.edits].append(each.input)
        shared = [edits for edits, own in inputs.items() if len(own) == len(rows)][:MOST_FORMATS]
        if not (shared and (half := len(rows) // 2)):
            return

        def outcomes(edits: tuple[Edit, ...], part: slice) -> list[Outcome]:
            replies = self._scorer.replies(inputs[edits][part])
            pairs = zip(rows[part], inputs[edits][part], strict=True)
            return [Outcome(1, self._is_right(r, s, replies[s])) for r, s in pairs]

        best = max(shared, key=lambda edits: accuracy(outcomes(edits, slice(half))))
        before, after = self._clean(rows[half:]), outcomes(best, slice(half, None))
        _fill_in(remedy, before, after, before, after)
        texts = {edit.field: rows[0].input.opened(edit.field).field(edit.field) for edit in best}
        remedy["prompt"] = {name: apply_edits(text, best, name) for name, text in texts.items()}

    def _harden(self, remedy: Remedy, line: KindLine, rows: Sequence[Row]) -> None:
        bare, training = uncached(self.model), self.training
        pipeline = pipeline_of(bare) if bare.use.undefended is None else None
        if not (pipeline or trainable_of(bare)):
            return
        words = ["seqfool", "harden", model_word(self.invocation.model), "--edits", line.name]
        words += ["--input", training.shown if training else "TRAINING_ROWS", "--out", HARDENED]
        remedy["command"] = shlex.join(words)
        if not (pipeline and training and 0 < len(training.rows) <= MOST_ROWS_TO_RETRAIN_ON):
            return
        prefix, seed = self.plan.options["prefix"], self.plan.options["seed"]
        rules = self.plan.changed(self.model, **line.edits).rules
        usable = Spool(training.rows).usable(pipeline.target)
        copies = with_edited_copies(pipeline, usable, rules, prefix, seed)
        new = with_cache(refit(pipeline, copies, "none", prefix=prefix, seed=seed), self.plan.goal)
        scorer = Scorer(new, self.plan, self.keep_time, self._scorer)
        before, after = (list(each.swept(rows, line)) for each in (self._scorer, scorer))
        every = self.rows[:MOST_ROWS]
        _fill_in(remedy, before, after, self._clean(every), self._clean(every, scorer))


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
