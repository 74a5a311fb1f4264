"""The defences by name, and putting them before a model."""

from typing import Any

from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.core.registry import Registry
from seqfool.data.languages import language_from
from seqfool.defences.cleaned import Cleaner
from seqfool.defences.cleaners import CLEANERS, cleaner_in
from seqfool.defences.smoothing import Deletion
from seqfool.defences.wrapper import Defence, Wrapper
from seqfool.edits.languages.english import ENGLISH
from seqfool.models.loading import load
from seqfool.options.shared import Defences, GivenLanguage
from seqfool.options.values import listed

BUILT_IN: dict[str, Defence] = {each.name: each for each in (*CLEANERS, Deletion())}
DEFENCES = Registry("defence", "defences", BUILT_IN)


def is_built_in(given: object) -> bool:
    return isinstance(given, str) and given.partition(":")[0] in BUILT_IN


def defence_from(given: object, language: Language = ENGLISH) -> Defence:
    if DEFENCES.is_built_in(given):
        found = BUILT_IN[str(given)]
        return cleaner_in(language, found) if isinstance(found, Cleaner) else found
    if isinstance(given, str) and given.startswith(f"{Deletion.name}:"):
        return Deletion.parse(given)
    return DEFENCES.part(given, Defence, Cleaner.of_function)


def defend(
    model: Any, defence: Defences, *, device: str = "auto", language: GivenLanguage = None
) -> Model:
    """Put one or more defences before a model.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        defence: "unicode", "dictionary", "spell-lstm", "deletion", or a function from a string to
            a string. Text passes through a list of them in its order.
        device: Where a model that is given by name is loaded.
        language: That of the text, as for `attack`. Default: English.

    Returns:
        A model that every seqfool function takes.

    Example:
        >>> model = seqfool.defend(lambda text: "wonderful" in text, "dictionary")
        >>> seqfool.predict(model, "a wonderfl film")[0].output
        '1'
    """
    given, language = listed(defence), language_from(language)
    defences = [defence_from(each, language) for each in given]
    loaded = pipeline = load(model, device=device)
    if not defences:
        return loaded
    for each in reversed(defences):
        pipeline = each.wrap(pipeline)
    if pipeline.gradients:
        pipeline = Wrapper(pipeline)  # Stored fingerprints of such a model count this empty stage.
    pipeline.name = f"{loaded.name} behind {', '.join(map(name_of, given))}"
    return pipeline
