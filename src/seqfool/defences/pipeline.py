"""Look defences up by name, and put them before a model or run them on text alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import signature
from os import PathLike
from typing import Any, overload

from seqfool.core.capabilities import Guarding
from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.model import Model, gradients_of
from seqfool.core.parts import Registry, name_of
from seqfool.data.languages import language_from
from seqfool.defences.cleaned import Cleaner
from seqfool.defences.cleaners import (
    FunctionCleaner,
    LstmCorrector,
    UnicodeCleaner,
)
from seqfool.defences.context.defence import Context, ContextCorrector, Dictionary
from seqfool.defences.guard.defence import Guard
from seqfool.defences.serving import DefendedModel
from seqfool.defences.smoothing import Deletion
from seqfool.defences.wrapper import Defence, Defended, Prefix
from seqfool.edits.languages import ENGLISH
from seqfool.models.loading import load
from seqfool.options.declaring import listed
from seqfool.options.shared import Defences, GivenLanguage

CleanText = str | PathLike[str] | Iterable[Any] | None

BUILT_IN: dict[str, Callable[..., Defence]] = {
    "context": Context.parse,
    "unicode": UnicodeCleaner,
    "dictionary": Dictionary.parse,
    "guard": Guard.parse,
    "spell-lstm": LstmCorrector,
    "deletion": Deletion.parse,
}
"""A factory gets the language and, if it takes `settings`, any text after a colon."""
DEFENCES = Registry("defence", "defences", BUILT_IN)


def is_built_in(given: object) -> bool:
    """Tell a built-in defence, with any settings after a colon, from a user's `module:function`."""
    name, colon, rest = given.partition(":") if isinstance(given, str) else ("", "", "")
    if name == Dictionary.name and colon:
        return "=" in rest  # A module of the user's may well have this name.
    return name in BUILT_IN and (not colon or "settings" in signature(BUILT_IN[name]).parameters)


def defence_from(given: object, language: Language = ENGLISH) -> Defence:
    if not is_built_in(given):
        return DEFENCES.part(given, Defence, FunctionCleaner)
    name, *settings = str(given).split(":", 1)
    return BUILT_IN[name](language, *settings)


def _defences_from(given: Defences, language: GivenLanguage, learn: CleanText) -> list[Defence]:
    language = language_from(language)
    defences = [defence_from(each, language) for each in listed(given)]
    if learn is None:
        return defences
    if not any(isinstance(each, Context | Guard) for each in defences):
        raise InputError('Only "context", "dictionary" and "guard" learn words. Leave out learn=.')
    if isinstance(learn, Iterator):
        learn = list(learn)  # Each defence reads it.
    return [
        each.with_words_of(learn) if isinstance(each, Context | Guard) else each
        for each in defences
    ]


@overload
def defend(model: Any, defence: str | list[str], **options: Any) -> DefendedModel: ...


@overload
def defend(model: Any, defence: Defences, **options: Any) -> Model: ...


def defend(  # type: ignore[misc]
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
        defence: "guard", "context", "dictionary", "unicode", "spell-lstm", "deletion", or a
            function from a string to a string. Text passes through a list of them in its order,
            and the guard must come first. `--defence` describes each, with its settings.
        device: Where a model that is given by name is loaded.
        language: That of the text, as for `attack`. Default: English.
        learn: Clean text of yours, whose names and jargon "guard", "context" and "dictionary"
            then know: a file, or rows.
        prefix: Put before every text, as by `--prefix`. No defence changes it.

    Returns:
        A `DefendedModel`, which every seqfool function takes too. Call it for just the answers, or
        use its `predict` for the scores and any guard's flag. With no defence or prefix, it is the
        model as loaded.

    Example:
        >>> model = seqfool.defend(lambda text: "wonderful" in text, "dictionary")
        >>> model(["a wonderfl film", "a dull film"])
        ['1', '0']
        >>> [(each.output, each.flagged) for each in model.predict(["a wonderfl film", ""])]
        [('1', False), ('0', False)]
    """
    given = listed(defence)
    defences = _defences_from(given, language, learn)
    if not isinstance(prefix, str):
        raise InputError(f"The prefix must be a string, not {prefix!r:.60}.")
    loaded = pipeline = load(model, device=device)
    if prefix:
        pipeline = Prefix(prefix).wrap(pipeline)
    for each in reversed(defences):
        if Guarding.of(pipeline).may_flag:
            raise InputError(
                "The guard must come first, and only once, since its guarantee is about the text "
                "as it was typed. Give the defences together, as in guard,context."
            )
        pipeline = each.wrap(pipeline)
    if pipeline is loaded:
        return loaded
    pipeline = DefendedModel(pipeline, bool(defences and gradients_of(pipeline)))
    shown = (
        each.describe() if isinstance(each, Context | Guard) else name_of(name)
        for name, each in zip(given, defences, strict=True)
    )
    if defences:
        pipeline.name = f"{loaded.name} behind {', '.join(shown)}"
    return pipeline


class TextCleaner(Defence):
    """Clean texts when called, and the same way as a defence, so that a certificate covers both."""

    def __init__(
        self, given: Defences, learn: CleanText, language: GivenLanguage, device: str
    ) -> None:
        defences = _defences_from(given, language, learn)
        if not defences:
            raise InputError('Give a defence, such as "context".')
        self.name = f"the cleaner {', '.join(each.describe() for each in defences)}"
        self._cleaners = [_cleaner_of(each, device) for each in defences]

    @overload
    def __call__(self, texts: str) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, texts: Iterable[str]) -> list[str]: ...

    def __call__(self, texts: str | Iterable[str]) -> str | list[str]:
        if isinstance(texts, str):
            return self([texts])[0]
        is_a_list = isinstance(texts, Iterable) and not isinstance(texts, Mapping)
        cleaned: list[Any] = list(texts) if is_a_list else [texts]
        for each in cleaned:
            if not isinstance(each, str):
                raise InputError(
                    f"A cleaner takes a string or a list of strings, not {each!r:.60}."
                )
        for cleaner in self._cleaners:
            corrected = iter(cleaner.clean([text for text in cleaned if text.strip()]))
            cleaned = [next(corrected) if text.strip() else text for text in cleaned]
        return cleaned

    def wrap(self, model: Model) -> Defended:
        for each in reversed(self._cleaners[1:]):
            model = each.wrap(model)
        return self._cleaners[0].wrap(model)


def _cleaner_of(defence: Defence, device: str) -> Cleaner:
    if isinstance(defence, Context):
        if defence.votes > 1:
            raise InputError("A vote needs a model. Leave out votes=, or use seqfool.defend.")
        return ContextCorrector(defence, device)
    if not isinstance(defence, Cleaner):
        raise InputError(f"{defence.name} needs a model. Use seqfool.defend(model, ...) for it.")
    return defence


def cleaner(
    defence: Defences = "context",
    *,
    learn: CleanText = None,
    language: GivenLanguage = None,
    device: str = "auto",
) -> TextCleaner:
    """Return a defence by itself, to put before a model in your own code.

    Args:
        defence: "context", "unicode", "dictionary" or "spell-lstm", or a list of them in the
            order in which text passes through.
        learn: Clean text of yours, whose names and jargon "context" and "dictionary" then know: a
            file, or rows.
        language: That of the text, as for `attack`. Default: English.
        device: Where the masked model of "context" runs.

    Returns:
        A function from a text to the corrected text, or from a list of texts to a list. A model
        that reads its output answers as it does behind `defence=` with the same settings. Threads
        may share it. Behind `defence=`, a retriever's corpus is learnt, so give that as `learn`.

    Example:
        >>> clean = seqfool.cleaner("dictionary", learn=["Kubelet runs the pods."])
        >>> clean(["a wonderfl film", "restart Kubelte"])
        ['a wonderful film', 'restart Kubelet']
    """
    return TextCleaner(defence, learn, language, device)
