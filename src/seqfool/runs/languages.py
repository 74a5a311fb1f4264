"""A job's language: that of a stored run, and the warnings that go with one."""

import logging

from seqfool.core.description import Description
from seqfool.core.language import Language
from seqfool.data.languages import language_from, stored_language
from seqfool.data.spool import Spool
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.languages.recognising import language_doubt
from seqfool.options.shared import GivenLanguage

log = logging.getLogger("seqfool")


def language_of(description: Description, given: GivenLanguage = None) -> Language:
    """A run's own language, unless another is given."""
    if given is not None:
        return language_from(given)
    fingerprint = description.get("parts", {}).get("language")
    return stored_language(description["settings"].get("language"), fingerprint, "the run")


def warn_if_foreign(examples: Spool, language: GivenLanguage) -> None:
    if doubt := language_doubt(examples, examples.rows, language_from(language)):
        log.warning("%s", doubt)


def english_only(what: str, language: Language) -> str | None:
    """The warning for the default judge or encoder, where the text is in another language."""
    if language is ENGLISH:
        return None
    return f"The default {what} knows only English. Give --{what} one that knows {language.name}."
