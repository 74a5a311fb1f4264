"""The slips that a text may get: likely ones, after which a reader still knows the word."""

from collections.abc import Callable, Collection, Iterator
from itertools import accumulate
from unicodedata import normalize

import regex

from seqfool.core.graphemes import GRAPHEME
from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.core.words import is_non_word, is_unspaced
from seqfool.edits.slips.carried_over import habitual_slips
from seqfool.edits.slips.fitted import likely_slips
from seqfool.edits.slips.slip import APOSTROPHE, KINDS, Slip, letter_at

SHORT_WORD = 3
"""A word of this length keeps all its letters, and a shorter one is left alone."""
LONGEST_WORD = 40
_LETTER = regex.compile(r"\p{L}")
_WORD = regex.compile(r"a+(?:['\u2019]a+)*")


def word_spans(text: str, language: Language) -> list[Span]:
    if language.sound_alikes:
        words = ((word.start, word.end) for word in language.words(text))
        return [(start, end) for start, end in words if _LETTER.search(text, start, end)]
    # Each grapheme is reduced to one sign, so that no word can start or end inside one.
    graphemes = GRAPHEME.findall(text)
    signs = "".join("a" if _LETTER.match(each) else each[0] for each in graphemes)
    offsets = [0, *accumulate(map(len, graphemes))]
    return [(offsets[word.start()], offsets[word.end()]) for word in _WORD.finditer(signs)]


def allowed_slips(
    word: str, language: Language, kinds: Collection[str] = KINDS
) -> dict[Slip, float]:
    """Each with its likelihood. Their offsets count the code points of `word`."""
    letters = GRAPHEME.findall(word)
    if language.sound_alikes:
        found = _same_sounds(letters, language.sound_alikes, language)
    else:
        found = _keystrokes(letters, language, kinds)
    offsets = [0, *accumulate(map(len, letters))]
    return {
        Slip(kind, offsets[start], offsets[end], new): likelihood
        for (kind, start, end, new), likelihood in found
        if kind in kinds
    }


def _keystrokes(
    letters: list[str], language: Language, kinds: Collection[str]
) -> Iterator[tuple[Slip, float]]:
    word = "".join(letters)
    if not SHORT_WORD <= len(letters) <= LONGEST_WORD or is_unspaced(word):
        return
    lower = tuple(
        normalize("NFC", letter.lower()).replace("\u2019", APOSTROPHE) for letter in letters
    )
    likely = likely_slips(lower) if language.code == "en" else habitual_slips(lower, language)
    is_fragile = len(letters) == SHORT_WORD or language.count_negations(word) > 0
    known = language.real_words()
    for slip, likelihood in likely.items():
        if slip.kind not in kinds or slip.start == 0:
            continue
        if is_fragile and not _keeps_every_letter(lower, slip):
            continue
        cased = _in_the_case_of(letters, slip)
        if not _reads_as_another_word(cased.typed(letters), word, known):
            yield cased, likelihood


def _reads_as_another_word(typed: str, word: str, known: Collection[str]) -> bool:
    """As it stands, or with a double letter taken for one: `shott` is `shot`, and not `short`."""
    singled = (
        typed[:at] + typed[at + 1 :] for at in range(1, len(typed)) if typed[at] == typed[at - 1]
    )
    return any(each != word and not is_non_word(each, known) for each in (typed, *singled))


def _keeps_every_letter(word: tuple[str, ...], slip: Slip) -> bool:
    is_doubling = slip.kind == "insert" and slip.new == letter_at(word, slip.start - 1)
    drops_an_apostrophe = slip.kind == "delete" and word[slip.start] == APOSTROPHE
    return is_doubling or drops_an_apostrophe or slip.kind == "swap"


def _in_the_case_of(letters: list[str], slip: Slip) -> Slip:
    old = letters[slip.start : slip.end]
    if slip.kind == "swap":
        return slip._replace(new=old[1] + old[0])
    # A sharp s has no capital of one letter.
    if "".join(old or letters).isupper() and len(slip.new.upper()) == 1:
        return slip._replace(new=slip.new.upper())
    return slip


def _same_sounds(
    characters: list[str], sound_alikes: Callable[[str], str], language: Language
) -> Iterator[tuple[Slip, float]]:
    """All equally likely. None adds or drops a negation."""
    slips = [
        Slip("substitute", at, at + 1, new)
        for at, old in enumerate(characters)
        if len(old) == 1
        for new in dict.fromkeys(sound_alikes(old))
        if new != old
    ]
    negations = language.count_negations("".join(characters))
    for slip in slips:
        if language.count_negations(slip.typed(characters)) == negations:
            yield slip, 1 / len(slips)
