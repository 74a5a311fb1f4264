"""The methods by name, and the defaults that depend on the method and the model."""

from dataclasses import dataclass, replace

from seqfool.attacks.methods import (
    chance,
    charmer,
    deepfool,
    deepfool_top5,
    exhaustive,
    fgsm,
    guided,
    hotflip,
)
from seqfool.attacks.protocol import Method
from seqfool.core.alphabets import ALPHABETS
from seqfool.core.errors import InputError
from seqfool.core.goals import check_goal
from seqfool.core.model import Differentiable, Model
from seqfool.core.settings import Settings, flag, require_choice

DEFAULT_MAX_EDITS = {"char": 10, "word": 3}


@dataclass(frozen=True)
class Entry:
    run: Method
    needs_gradients: bool = False
    takes_epsilon: bool = False
    max_queries: int | None = 1000
    """The default budget. None for a method that ends by itself."""
    max_edits: int | None = None


METHODS = {
    "guided": Entry(guided.guided, max_queries=None),
    "fgsm": Entry(fgsm.fgsm, needs_gradients=True, takes_epsilon=True),
    "fgsm-sign": Entry(fgsm.fgsm_sign, needs_gradients=True, takes_epsilon=True),
    "deepfool": Entry(deepfool.deepfool, needs_gradients=True),
    "deepfool-top5": Entry(deepfool_top5.deepfool_top5, needs_gradients=True, takes_epsilon=True),
    "hotflip": Entry(hotflip.hotflip, needs_gradients=True),
    "charmer": Entry(charmer.charmer, max_queries=None),
    "random": Entry(chance.random_edits),
    "exhaustive": Entry(exhaustive.exhaustive, max_queries=None, max_edits=1),
}


def resolve(settings: Settings, model: Model) -> Settings:
    """Fill in every default, and refuse options that do not fit each other or the model."""
    require_choice("method", settings.method, METHODS)
    entry, unit = METHODS[settings.method], settings.unit or model.default_unit
    unit = "word" if settings.masked_lm and not settings.unit else unit
    default_kinds = (
        ALPHABETS[settings.alphabet].default_kinds if unit == "char" else ("substitute",)
    )
    non_words_by_default = model.corrects_spelling and unit == "char"
    natural = settings.masked_lm or settings.min_similarity or settings.max_perplexity_ratio
    keep_negations = True if natural and settings.keep_negations is None else None
    settings = replace(
        settings,
        keep_negations=keep_negations or settings.keep_negations,
        unit=unit,
        edits=settings.edits or default_kinds,
        non_word=non_words_by_default if settings.non_word is None else settings.non_word,
        max_edits=settings.max_edits or entry.max_edits or DEFAULT_MAX_EDITS[unit],
        max_queries=settings.max_queries or entry.max_queries,
    )
    _check_method(settings, entry, model)
    _check_unit(settings)
    check_goal(model, settings)
    return settings


def _check_method(settings: Settings, entry: Entry, model: Model) -> None:
    if not isinstance(model, Differentiable):
        if entry.needs_gradients:
            raise InputError(
                f"{settings.method} needs gradients, and {model.name} is a black box. "
                "Use --method guided, or charmer, random or exhaustive."
            )
        if settings.neighbours and not settings.masked_lm:
            raise InputError(
                f"--neighbours needs embeddings, and {model.name} is a black box. "
                "Give the allowed words with --vocabulary."
            )
    if settings.epsilon and not entry.takes_epsilon:
        stepping = ", ".join(name for name, each in METHODS.items() if each.takes_epsilon)
        raise InputError(f"--epsilon is the step of {stepping}. Choose one with --method.")


def _check_unit(settings: Settings) -> None:
    given = {
        "char": ["non_word", "within_words", "keep_ends"],
        "word": ["neighbours", "vocabulary", "masked_lm"],
    }
    for unit, names in given.items():
        for name in names:
            if getattr(settings, name) and unit != settings.unit:
                raise InputError(f"{flag(name)} is for {unit} edits. Add --unit {unit}.")
    if settings.masked_lm and settings.vocabulary:
        raise InputError("--masked-lm and --vocabulary both choose the words. Give one.")
    if settings.alphabet != "letters" and settings.unit != "char":
        raise InputError("--alphabet is for char edits. Add --unit char.")
