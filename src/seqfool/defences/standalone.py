"""Defences that run without a model, as a function of text."""

from collections.abc import Iterable, Mapping
from typing import Any, overload

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.defences.cleaned import Cleaner
from seqfool.defences.context.defence import Context
from seqfool.defences.pipeline import CleanText, defences_from
from seqfool.defences.wrapper import Defence, Wrapper
from seqfool.options.shared import Defences, GivenLanguage


class TextCleaner(Defence):
    """As a defence it does just what a call of it does, so that a certificate holds for that."""

    def __init__(
        self, given: Defences, learn: CleanText, language: GivenLanguage, device: str
    ) -> None:
        defences = defences_from(given, language, learn)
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
            mended = iter(cleaner.clean([text for text in cleaned if text.strip()]))
            cleaned = [next(mended) if text.strip() else text for text in cleaned]
        return cleaned

    def wrap(self, model: Model) -> Wrapper:
        wrapped = self._cleaners[-1].wrap(model)
        for each in reversed(self._cleaners[:-1]):
            wrapped = each.wrap(wrapped)
        return wrapped


def _cleaner_of(defence: Defence, device: str) -> Cleaner:
    if isinstance(defence, Context):
        if defence.votes > 1:
            raise InputError("A vote needs a model. Leave out votes=, or use seqfool.defend.")
        return defence.cleaner(device)
    if not isinstance(defence, Cleaner):
        raise InputError(f"{defence.name} needs a model. Use seqfool.defend(model, ...) for it.")
    return defence
