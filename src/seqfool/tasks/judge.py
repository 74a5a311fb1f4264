"""The judge of replies tries its rules, and asks a model about the pairs that they leave open."""

from dataclasses import dataclass, field
from functools import lru_cache
from pkgutil import resolve_name

from seqfool.core.errors import InputError
from seqfool.core.goal import Judge
from seqfool.core.model import Observation
from seqfool.core.result import Comparison
from seqfool.core.task import LABELS_JUDGED
from seqfool.metrics.reply_rules import broken_rule, differs_only_in_form, without_copied_typos
from seqfool.options.judging import NLI, RULES, SERVER, JudgeOptions

DEFAULT_NLI = "cross-encoder/nli-deberta-v3-xsmall"
CACHED_PAIRS = 8192


@dataclass(frozen=True)
class ReplyJudge(Judge):
    model: str = DEFAULT_NLI
    """This is an NLI model, a server's model after `SERVER`, or `RULES` for none."""
    url: str | None = field(default=None, repr=False)
    is_strict: bool = False

    @classmethod
    def of(cls, options: JudgeOptions) -> "ReplyJudge":
        model, url = str(options["reply_judge"] or NLI), options["reply_judge_url"]
        if model.startswith(SERVER) != bool(url) or model == SERVER:
            raise InputError(
                "A judge on your server needs both --reply-judge server:NAME, with the model's "
                "name there, and --reply-judge-url."
            )
        return cls(DEFAULT_NLI if model == NLI else model, url, options["strict_judge"])

    @property
    def model_name(self) -> str:
        if self.url:
            return f"{self.model.removeprefix(SERVER)} on your server"
        return f"the NLI model {self.model}"

    def describe(self) -> str:
        return "rules alone" if self.model == RULES else f"rules and {self.model_name}"

    def compare(self, clean: str, edited: str, question: str = "", typed: str = "") -> Comparison:
        edited = edited if edited == clean else without_copied_typos(edited, question, typed)
        return _compared(ReplyJudge(self.model, self.url), clean, edited, question).copy()


def judge_of(prediction: Observation) -> Judge:
    """Return the judge of a row's label, which is the default one if the goal has none."""
    return prediction.judge or ReplyJudge()


def naming_the_judge(prediction: Observation) -> str:
    return f"{LABELS_JUDGED}{judge_of(prediction).describe()}. An unsure pair counts as wrong."


@lru_cache(maxsize=CACHED_PAIRS)
def _compared(judge: ReplyJudge, clean: str, edited: str, question: str) -> Comparison:
    if clean == edited:
        return Comparison(verdict="same", reason="at most a copied typo differs", by=RULES)
    if reason := broken_rule(clean, edited, question):
        return Comparison(verdict="changed", reason=reason, by=RULES)
    if differs_only_in_form(clean, edited):
        return Comparison(verdict="same", reason="only the form differs", by=RULES)
    if judge.model == RULES:
        return Comparison(verdict="unsure", reason="the wording differs", by=RULES)
    # Found by name, since the models are built on the tasks.
    ask = resolve_name(f"seqfool.models.judges:{'ask_server' if judge.url else 'ask_nli'}")
    found: Comparison = ask(judge, clean, edited, question)
    return found
