"""A free reply is prose for a person to read, and is broken when its meaning changes."""

from dataclasses import dataclass, field

from seqfool.core.example import Example
from seqfool.core.goal import Goal, Judge, Screen
from seqfool.core.model import Observation
from seqfool.core.result import Comparison
from seqfool.core.task import MISSED
from seqfool.metrics.reply_rules import broken_rule
from seqfool.tasks.judge import ReplyJudge
from seqfool.tasks.seq2seq import MIN_CHRF, Seq2Seq, TextGoal, TextScreen


@dataclass(frozen=True)
class ChangedMeaning(TextGoal):
    judge: Judge = field(default_factory=ReplyJudge)
    broken_when = "the reply's meaning changes"
    guaranteed = "the same reply"
    reads_only_the_output = True

    def texts(self, clean: Observation, edited: Observation) -> list[tuple[str, str]]:
        """List the pairs of prose that the judge compares. With none, no judge is asked."""
        return [(clean.output, edited.output)]

    def comparison(self, clean: Observation, edited: Observation) -> Comparison | None:
        found = [
            self.judge.compare(before, after, clean.input.text, edited.input.text)
            for before, after in self.texts(clean, edited)
            if before != after
        ]
        worst_first = ("changed", "unsure", "same")
        return min(found, key=lambda each: worst_first.index(each["verdict"]), default=None)

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        found = self.comparison(clean, edited)
        return found is not None and self.judge.breaks(found)

    def screen(self, clean: Observation) -> Screen:
        return TextScreen(clean)


class FreeReply(Seq2Seq):
    transforms_its_text = False

    def default_goal(self) -> Goal:
        return ChangedMeaning()

    def miss(self, output: str, example: Example, goal: Goal) -> str | None:
        """Hold a reply to the judge's rules too, since chrF hardly sees "10" become "90"."""
        if (missed := super().miss(output, example, goal)) or not (
            goal.judge and example.reference
        ):
            return missed
        if example.column(MIN_CHRF) is None and broken_rule(
            example.reference, output, example.text
        ):
            return (
                f"{MISSED}if its clean reply and its reference differ in a number, a name, a date, "
                f"a negation or a refusal. To go by chrF alone, give the rows a {MIN_CHRF} column."
            )
        return None
