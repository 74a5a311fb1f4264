"""The defences by name, and putting them before a model."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.core.registry import Registry
from seqfool.data.languages import language_from
from seqfool.defences.cleaned import Cleaner
from seqfool.defences.cleaners import CLEANERS, cleaner_in
from seqfool.defences.context.defence import Context
from seqfool.defences.smoothing import Deletion
from seqfool.defences.wrapper import Defence, Prefix, Wrapper
from seqfool.edits.languages.english import ENGLISH
from seqfool.models.loading import load
from seqfool.options.shared import Defences, GivenLanguage
from seqfool.options.values import listed

CleanText = str | PathLike[str] | Iterable[Any] | None

BUILT_IN: dict[str, Defence] = {each.name: each for each in (Context(), *CLEANERS, Deletion())}
DEFENCES = Registry("defence", "defences", BUILT_IN)


def is_built_in(given: object) -> bool:
    return isinstance(given, str) and given.partition(":")[0] in BUILT_IN


def defence_from(given: object, language: Language = ENGLISH) -> Defence:
    if isinstance(given, str) and given.partition(":")[0] == Context.name:
        return Context.parse(given, language)
    if DEFENCES.is_built_in(given):
        found = BUILT_IN[str(given)]
        return cleaner_in(language, found) if isinstance(found, Cleaner) else found
    if isinstance(given, str) and given.startswith(f"{Deletion.name}:"):
        return Deletion.parse(given)
    return DEFENCES.part(given, Defence, Cleaner.of_function)


def defences_from(given: Defences, language: GivenLanguage, learn: CleanText) -> list[Defence]:
    language = language_from(language)
    defences = [defence_from(each, language) for each in listed(given)]
    if learn is None:
        return defences
    if not any(isinstance(each, Context) for each in defences):
        raise InputError('Only the defence "context" learns words. Leave out learn=.')
    return [each.taught(learn) if isinstance(each, Context) else each for each in defences]


def defend(
    model: Any,
    defence: Defences,
    *,
    device: str = "auto",
    language: GivenLanguage = None,
    learn: CleanText = None,
    prefix: str = "",
) -> Model:
    """Put one or more defences before a model.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        defence: "context", "unicode", "dictionary", "spell-lstm", "deletion", or a function from
            a string to a string. Text passes through a list of them in its order.
        device: Where a model that is given by name is loaded.
        language: That of the text, as for `attack`. Default: English.
        learn: Clean text of yours, whose names and jargon "context" then knows: a file, or rows.
        prefix: Put before every text, as by `--prefix`. No defence changes it.

    Returns:
        A model that every seqfool function takes. Call it with a text or row for its answer, or
        with a list for several.

    Example:
        >>> model = seqfool.defend(lambda text: "wonderful" in text, "dictionary")
        >>> model(["a wonderfl film", "a dull film"])
        ['1', '0']
    """
    given = listed(defence)
    defences = defences_from(given, language, learn)
    if not isinstance(prefix, str):
        raise InputError(f"The prefix must be a string, not {prefix!r:.60}.")
    loaded = pipeline = load(model, device=device)
    if prefix:
        pipeline = Prefix(prefix).wrap(pipeline)
    if not defences:
        return pipeline
    for each in reversed(defences):
        pipeline = each.wrap(pipeline)
    if pipeline.gradients:
        pipeline = Wrapper(pipeline)  # Stored fingerprints of such a model count this empty stage.
    pipeline.name = f"{loaded.name} behind {', '.join(map(_shown, given, defences))}"
    return pipeline


def _shown(given: object, defence: Defence) -> str:
    return defence.describe() if isinstance(defence, Context) else name_of(given)
