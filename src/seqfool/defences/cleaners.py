"""Define the cleaners `unicode` and `spell-lstm`, and wrap a user's function."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, pairwise

from seqfool.core.errors import InputError, JobError
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, apply_edits
from seqfool.core.language import Language
from seqfool.core.locks import locked
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.core.replies import Span
from seqfool.core.words import LETTER_RUN
from seqfool.defences.cleaned import Cleaner
from seqfool.defences.context.candidates import Rules, WordCandidate
from seqfool.defences.context.defence import METHOD_VERSION
from seqfool.defences.context.lexicon import plain_lexicon
from seqfool.defences.protected import addresses_and_numbers, plain_words
from seqfool.defences.wrapper import raw_offsets
from seqfool.edits.characters import LATIN_OF, own_twins
from seqfool.edits.languages import ENGLISH
from seqfool.models.loading import load

_LETTERS = re.compile(r"[^\W\d_]+")
_BLANK_MARKS = re.compile("[\u034f\u115f\u1160\u180b-\u180d\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_TO_LATIN = str.maketrans(LATIN_OF)
_KEPT = "\uffff"
"""This noncharacter stands for a span that is kept. Unicode reserves it for such use."""


def clean_unicode(text: str, language: Language = ENGLISH) -> str:
    """Normalise all but addresses, file names, and numbers such as 10⁶ and 1½."""
    if text.isascii() and text.isprintable():
        return text
    bounds = [0, *chain.from_iterable(addresses_and_numbers(text)), len(text)]
    parts = [text[start:end] for start, end in pairwise(bounds)]
    # Whether a word is Greek or Russian goes by the whole text, so the parts are cleaned as one.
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

    def correct(found: re.Match[str]) -> str:
        return found[0] if is_foreign and not re.search("[A-Za-z]", found[0]) else _latin(found[0])

    return unicodedata.normalize("NFKC", _LETTERS.sub(correct, shown))


def _in_one_script(word: str, language: Language) -> str:
    """Write a word in the language's own script, such as Cyrillic, or failing that in Latin."""
    if word.isascii():
        return word
    own = word.translate(str.maketrans(own_twins(language.letters)))
    if all(letter in language.letters for letter in own.lower()):
        return own
    return _latin(word) if _latin(word).isascii() else word


def _latin(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(_TO_LATIN)).translate(_TO_LATIN)


def _suspects(text: str) -> Iterator[tuple[Span, list[WordCandidate]]]:
    """Yield each word that is probably a typo, with the single words that it may become."""
    for start, end in plain_words(text):
        suspect = _english_rules().suspect(text[start:end])
        if suspect and not suspect.candidates[0].is_as_typed:
            safe = (each for each in suspect.candidates if each.instead is None)
            yield (start, end), [each for each in safe if " " not in each.text]


@cache
def _english_rules() -> Rules:
    return Rules(plain_lexicon(ENGLISH))


class _BuiltIn(Cleaner):
    version = METHOD_VERSION

    def __init__(self, language: Language) -> None:
        self.language = language
        self.variant = f"{self.version}{'' if language is ENGLISH else language.fingerprint}"


class UnicodeCleaner(_BuiltIn):
    name, is_cheap = "unicode", True
    version = 2
    """Raise the version when `clean_unicode` changes, so that no stored run resumes."""

    def clean_fragment(self, text: str) -> str:
        return clean_unicode(text, self.language)


class LstmCorrector(_BuiltIn):
    """Of what the bundled model writes, take only the corrections that any cleaner may make."""

    name = "spell-lstm"

    def __init__(self, language: Language) -> None:
        if language is not ENGLISH:
            raise InputError(
                f"The defence {self.name} knows only English. For {language.name}, use "
                "--defence dictionary."
            )
        super().__init__(language)

    def clean(self, texts: Sequence[str]) -> list[str]:
        suspect = [text for text in texts if any(_suspects(text))]
        with locked(_spell_lstm):
            replies = _spell_lstm().replies([Input.of(text) for text in suspect]) if suspect else []
        written = {text: reply.output for text, reply in zip(suspect, replies, strict=True)}
        return [_as_written(text, written[text]) if text in written else text for text in texts]


@cache
def _spell_lstm() -> Model:
    return load("spell-lstm")


def _as_written(text: str, written: str) -> str:
    edits, place = [], raw_offsets(written, text)
    runs = [run.span() for run in LETTER_RUN.finditer(written)]
    for (start, end), candidates in _suspects(text):
        first = bisect_right(runs, place(start), key=lambda run: run[1])
        word = written[slice(*runs[first])] if first < len(runs) else ""
        if len(candidates) == 1 and ENGLISH.count_negations(candidates[0].text):
            word = candidates[0].text  # The model seldom puts an apostrophe back.
        if any(each.text == word for each in candidates):
            edits.append(Edit(MAIN_FIELD, start, end, word))
    return apply_edits(text, edits)


class FunctionCleaner(Cleaner):
    """A user's function may read the whole text, so it is never given a fragment."""

    def __init__(self, function: Callable[[str], str]) -> None:
        self.name, self._function = name_of(function), function

    def clean(self, texts: Sequence[str]) -> list[str]:
        cleaned = list(map(self._function, texts))
        for text, each in zip(texts, cleaned, strict=True):
            if not isinstance(each, str):
                raise JobError(
                    f"The defence gave {str(each)[:60]} for {text[:60]!r}. It must take one "
                    "string and give one."
                )
        return cleaned
