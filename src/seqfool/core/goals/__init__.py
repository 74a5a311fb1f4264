"""Choosing the goal that the settings ask for."""

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.goals.answers import ChosenAnswer, MovedNumber, OtherAnswer, RaisedPerplexity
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

__all__ = ["Goal", "Verdict", "broken_when", "check_goal", "make_goal"]

DEFAULT_CHRF = 50.0


def check_goal(model: Model, settings: Settings) -> None:
    """Refuse a goal that does not fit the model, before any row is attacked."""
    needs = {
        "target": (model.task != "regression", "a model that gives labels or words"),
        "min_change": (
            model.task == "regression",
            "a model that gives a number (--returns number)",
        ),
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
    if model.task == "regression":
        return MovedNumber(*fixed, settings.min_change)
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


def broken_when(task: str, corrects_spelling: bool, settings: Settings) -> str:
    """What counts as broken. It completes "A row is broken when"."""
    if settings.continuation:
        return f"the continuation's perplexity grows {settings.perplexity_ratio:g} times"
    if task == "regression":
        least = settings.min_change
        return f"the number moves by {least:g} or more" if least else "the number changes"
    if task != "seq2seq":
        answer = "label" if task == "classification" else "next word"
        change = f"becomes {settings.target!r}" if settings.target else "changes"
        return f"the {answer} {change}"
    if settings.target:
        return f"the output holds the word {settings.target!r}"
    if settings.remove:
        return f"the word {settings.remove!r} leaves the output"
    if settings.damage:
        return "a word that no edit touched is damaged"
    if corrects_spelling and settings.chrf is None:
        return "the corrected text changes"
    if settings.any_change:
        return "the output changes"
    return (
        f"the output's chrF against the clean output falls under {settings.chrf or DEFAULT_CHRF:g}"
    )
