"""The built-in cleaners."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, pairwise

from seqfool.core.errors import InputError
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, apply_edits
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.replies import Span
from seqfool.core.words import LETTER_RUN
from seqfool.defences.cleaned import Cleaner
from seqfool.defences.context.candidates import Rules, WordCandidate, guesses_for
from seqfool.defences.context.corrector import ContextCorrector, scores_of
from seqfool.defences.context.defence import METHOD_VERSION
from seqfool.defences.context.lexicon import plain_lexicon
from seqfool.defences.protected import addresses_and_numbers, plain_words
from seqfool.defences.surrogate import raw_offsets
from seqfool.edits.characters import LATIN_OF
from seqfool.edits.languages.alphabets import own_twins
from seqfool.edits.languages.english import ENGLISH
from seqfool.models.loading import load

_LETTERS = re.compile(r"[^\W\d_]+")
_BLANK_MARKS = re.compile("[\u034f\u115f\u1160\u180b-\u180d\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_TO_LATIN = str.maketrans(LATIN_OF)
UNICODE_VERSION = 2
"""Raise it when `clean_unicode` cleans any text otherwise, so that no stored run resumes."""
_KEPT = "\uffff"
"""Marks the place of a kept span. Unicode sets it aside for such use, so no text needs it."""


def clean_unicode(text: str, language: Language = ENGLISH) -> str:
    """`normalised`, but for addresses, file names, and numbers such as 10⁶ and 1½."""
    if text.isascii() and text.isprintable():
        return text
    bounds = [0, *chain.from_iterable(addresses_and_numbers(text)), len(text)]
    parts = [text[start:end] for start, end in pairwise(bounds)]
    # Whether a word is Greek or Russian goes by the whole text, so the parts are mended as one.
    others = _KEPT.join(part.replace(_KEPT, "") for part in parts[::2])
    parts[::2] = normalised(others, language).split(_KEPT)
    return "".join(parts)


def normalised(text: str, language: Language) -> str:
    """Drop invisible characters, undo look-alike letters, and normalise (NFKC)."""
    if text.isascii() and text.isprintable():
        return text
    shown = "".join(c for c in text if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))
    shown = _BLANK_MARKS.sub("", shown)
    if own_twins(language.letters):
        shown = unicodedata.normalize("NFKC", shown)
        return _LETTERS.sub(lambda found: _in_one_script(found[0], language), shown)
    # Real Greek or Russian has letters without a Latin twin, and must be left as it is.
    is_foreign = any(
        len(word) > 1 and not any(c.isascii() for c in word) and not _latin(word).isascii()
        for word in _LETTERS.findall(shown)
    )

    def mend(found: re.Match[str]) -> str:
        return found[0] if is_foreign and not re.search("[A-Za-z]", found[0]) else _latin(found[0])

    return unicodedata.normalize("NFKC", _LETTERS.sub(mend, shown))


def _in_one_script(word: str, language: Language) -> str:
    """For a language such as Russian: in its own letters if it can be, or else in Latin ones."""
    if word.isascii():
        return word
    own = word.translate(str.maketrans(own_twins(language.letters)))
    if all(letter in language.letters for letter in own.lower()):
        return own
    return _latin(word) if _latin(word).isascii() else word


def _latin(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(_TO_LATIN)).translate(_TO_LATIN)


def correct_by_dictionary(text: str, language: Language = ENGLISH) -> str:
    """Each non-word becomes the commonest real word that is one edit away."""
    if language.sound_alikes:
        return ContextCorrector(_rules(language), None, votes=1).by_frequency(text)
    edits = []
    for (start, end), guesses in _ways_to_mend(text, language):
        scores = scores_of(guesses, None, _rules(language).lexicon)
        edits.append(Edit(MAIN_FIELD, start, end, guesses[scores.index(max(scores))].text))
    return apply_edits(text, edits)


def _ways_to_mend(text: str, language: Language) -> Iterator[tuple[Span, list[WordCandidate]]]:
    """Each doubted word, with the single words that `context` would let it become."""
    for start, end in plain_words(text):
        guesses = guesses_for(text[start:end], _rules(language)) or ()
        if single := [each for each in guesses if each.is_one_word]:
            yield (start, end), single


@lru_cache(maxsize=2)
def _rules(language: Language) -> Rules:
    return Rules(plain_lexicon(language))


@cache
def _corrector() -> Model:
    return load("spell-lstm")


def correct_by_lstm(texts: Sequence[str]) -> list[str]:
    """Of what the corrector writes, only the corrections that any cleaner may make are taken."""
    doubted = [text for text in texts if any(_ways_to_mend(text, ENGLISH))]
    replies = _corrector().replies([Input.of(text) for text in doubted]) if doubted else []
    written = {text: reply.output for text, reply in zip(doubted, replies, strict=True)}
    return [_as_written(text, written[text]) if text in written else text for text in texts]


def _as_written(text: str, written: str) -> str:
    edits, place = [], raw_offsets(written, text)
    runs = [run.span() for run in LETTER_RUN.finditer(written)]
    for (start, end), guesses in _ways_to_mend(text, ENGLISH):
        first = bisect_right(runs, place(start), key=lambda run: run[1])
        word = written[slice(*runs[first])] if first < len(runs) else ""
        if len(guesses) == 1 and ENGLISH.count_negations(guesses[0].text):
            word = guesses[0].text  # The corrector seldom puts an apostrophe back.
        if any(each.text == word for each in guesses):
            edits.append(Edit(MAIN_FIELD, start, end, word))
    return apply_edits(text, edits)


CLEANERS = (
    Cleaner.of_words("unicode", clean_unicode, str(UNICODE_VERSION)),
    Cleaner.of_words("dictionary", correct_by_dictionary, str(METHOD_VERSION)),
    Cleaner("spell-lstm", correct_by_lstm, variant=str(METHOD_VERSION)),
)
_IN_ANY_LANGUAGE = {"unicode": clean_unicode, "dictionary": correct_by_dictionary}


def cleaner_in(language: Language, cleaner: Cleaner) -> Cleaner:
    """One of `CLEANERS`, for text in `language`."""
    if language is ENGLISH:
        return cleaner
    if cleaner.name not in _IN_ANY_LANGUAGE:
        raise InputError(
            f"The defence {cleaner.name} knows only English. For {language.name}, use "
            "--defence dictionary."
        )
    by_word = partial(_IN_ANY_LANGUAGE[cleaner.name], language=language)
    return Cleaner.of_words(cleaner.name, by_word, cleaner.variant + language.fingerprint)
