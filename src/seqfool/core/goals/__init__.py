"""Choosing the goal that the settings ask for."""

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.goals.answers import ChosenAnswer, OtherAnswer, RaisedPerplexity
from seqfool.core.goals.base import Goal, Verdict
from seqfool.core.goals.sequences import (
    DamagedWord,
    LowChrf,
    OtherOutput,
    WordAppears,
    WordDisappears,
)
from seqfool.core.model import Model, Reply
from seqfool.core.settings import Settings, flag

__all__ = ["Goal", "Verdict", "check_goal", "make_goal"]

DEFAULT_CHRF = 50.0


def check_goal(model: Model, settings: Settings) -> None:
    """Refuse a goal that does not fit the model, before any row is attacked."""
    needs = {
        "target": (True, ""),
        "remove": (model.task == "seq2seq", "a sequence-to-sequence model"),
        "chrf": (model.task == "seq2seq", "a sequence-to-sequence model"),
        "damage": (model.corrects_spelling, "a spell corrector"),
        "any_change": (True, ""),
        "continuation": (model.task == "next_word", "a language model"),
    }
    asked = [name for name in needs if getattr(settings, name)]
    if len(asked) > 1:
        raise InputError(f"{' and '.join(map(flag, asked))} are different goals. Choose one.")
    for name in asked:
        fits, kind = needs[name]
        if not fits:
            raise InputError(f"{flag(name)} is for {kind}, and {model.name} is not one.")
    if settings.target and model.task != "seq2seq":
        model.answer(settings.target)
    if settings.continuation:
        model.continuation(settings.continuation)


def make_goal(model: Model, original: Input, clean: Reply, settings: Settings) -> Goal:
    fixed = (model, original, clean)
    if settings.continuation:
        return RaisedPerplexity(*fixed, settings.continuation, settings.perplexity_ratio)
    if model.task != "seq2seq":
        return ChosenAnswer(*fixed, settings.target) if settings.target else OtherAnswer(*fixed)
    if settings.target:
        return WordAppears(*fixed, settings.target)
    if settings.remove:
        return WordDisappears(*fixed, settings.remove)
    if settings.damage:
        return DamagedWord(*fixed)
    if settings.any_change or (model.corrects_spelling and settings.chrf is None):
        return OtherOutput(*fixed)
    return LowChrf(*fixed, settings.chrf or DEFAULT_CHRF)
