"""What a typed word may stand for, from its letters alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from seqfool.defences.context.lexicon import (
    UNLISTED,
    Lexicon,
    contractions_near,
    drops_a_negation,
    folded,
    is_between_numbers,
    is_part_of_a_negation,
    is_probably_meant,
    may_be_run_together,
    with_its_apostrophe,
)
from seqfool.defences.protected import CLITICS, clitics_near

LONGEST_WORD = 40
LONGEST_ACRONYM = 6
LONG_WORD = 4
SHORT_WORD = 2
PLACEHOLDER = "x"
"""With `unknown=replace`, for a word near no other. Then none of its typos reaches the model."""
PLACEHOLDER_SHARE = 4e-11
ABBREVIATION_SHARE = 1e-6
IN_LOWER_CASE = 0.2
"""The share of a name's uses that lack its capital."""
OF_A_MISFIT = 2.4
"""A real word that has been singled out as not fitting is likelier to be a slip than most."""
CLITIC_SHARE = 1e-3
A_SECOND_SLIP = 0.01
TWO_WORDS = 0.003
"""The chance of a slip at a space, against that of a slip at a letter."""


class WordCandidate(NamedTuple):
    text: str
    log_share: float
    """Of running text."""
    is_as_typed: bool = False
    before: int = 0
    """How many characters before the typed word it replaces too."""
    after: int = 0
    penalty: float = 0.0
    """Taken from its score."""
    is_one_word: bool = True
    """Whether it is a word in the place of a word, so that the sentence can judge it."""
    stands_for: str = ""
    """The word that it is scored as, where putting that in might drop a negation."""


@dataclass(frozen=True, eq=False)
class Rules:
    lexicon: Lexicon
    keeps_unknown: bool = True
    is_a_token: Callable[[str], bool] | None = None
    """Whether the masked model has a word whole, as it has many names and much slang."""


@lru_cache(maxsize=1 << 16)
def guesses_for(typed: str, rules: Rules) -> tuple[WordCandidate, ...] | None:
    """None if there is no reason to doubt the word."""
    lexicon, word = rules.lexicon, folded(typed)
    if word.startswith("'"):
        return _for_a_clitic(word, lexicon)
    if word == "n'":
        return (WordCandidate("n't", math.log(CLITIC_SHARE)),)
    is_an_initial = len(typed) == 1 and typed.isupper()
    if is_an_initial or lexicon.is_real(typed) or not lexicon.is_in_its_script(word):
        return None
    if len(word) > LONGEST_WORD:
        return None if rules.keeps_unknown else (_unknown(typed, rules),)
    whole = with_its_apostrophe(word, lexicon)
    if whole != word and (len(word) > SHORT_WORD or not rules.is_a_token):
        return (WordCandidate(_cased(whole, typed), lexicon.log_share(whole)),)
    near = lexicon.neighbours(word)
    if is_part_of_a_negation(word, lexicon) or is_between_numbers(near, lexicon.language):
        return None
    if rules.keeps_unknown:
        if is_probably_meant(typed, near, lexicon):
            return None
        # Only its sentence can tell a short word, or a name in lower case, from a slip.
        if not rules.is_a_token and (len(word) <= SHORT_WORD or lexicon.lists(word)):
            return (WordCandidate(typed, math.log(ABBREVIATION_SHARE), is_as_typed=True),)
    guesses = _corrections(typed, near, rules)
    if lexicon.has(word):  # A name in lower case.
        guesses.append(
            WordCandidate(typed, lexicon.log_share(word) + math.log(IN_LOWER_CASE), True)
        )
    elif len(word) == 1 or _is_an_acronym(typed):
        guesses.append(WordCandidate(typed, math.log(ABBREVIATION_SHARE), is_as_typed=True))
    elif (rules.keeps_unknown and typed.istitle()) or (
        rules.is_a_token and rules.is_a_token(typed)
    ):
        guesses.append(WordCandidate(typed, math.log(UNLISTED), is_as_typed=True))
    if not any(guess.is_one_word or _has_long_words(guess) for guess in guesses):
        guesses.append(_unknown(typed, rules))
    return tuple(guesses)


def _unknown(typed: str, rules: Rules) -> WordCandidate:
    text = typed if rules.keeps_unknown else _cased(PLACEHOLDER, typed)
    return WordCandidate(text, math.log(PLACEHOLDER_SHARE), is_one_word=False)


@lru_cache(maxsize=1 << 14)
def guesses_for_a_real_word(typed: str, lexicon: Lexicon) -> tuple[WordCandidate, ...]:
    """The word itself first. Empty if it can stand for nothing else."""
    word = folded(typed)
    if word.startswith("'") or len(word) > LONGEST_WORD or not lexicon.has(word):
        return ()
    mended = [*_one_word(typed, lexicon.neighbours(word), lexicon), *_cut(typed, Rules(lexicon))]
    drops_it = drops_a_negation(word, (), lexicon)
    others = [each for each in mended if not drops_it(folded(each.text))]
    itself = WordCandidate(typed, lexicon.log_share(word), is_as_typed=True, penalty=OF_A_MISFIT)
    return (itself, *others) if others else ()


def _has_long_words(guess: WordCandidate) -> bool:
    """Many names can be cut into short words by chance, and few into long ones."""
    return min(map(len, guess.text.split())) >= LONG_WORD


def _is_an_acronym(typed: str) -> bool:
    return len(typed) <= LONGEST_ACRONYM and typed[1:].removesuffix("s").isupper()


def _for_a_clitic(word: str, lexicon: Lexicon) -> tuple[WordCandidate, ...] | None:
    if word in CLITICS or lexicon.is_real(word):
        return None
    return tuple(
        WordCandidate(each, math.log(CLITIC_SHARE), is_one_word=False)
        for each in clitics_near(word)
    )


def _corrections(typed: str, near: Sequence[str], rules: Rules) -> list[WordCandidate]:
    """Where one that might drop a negation is the likeliest, the word stays as it was typed."""
    lexicon, word = rules.lexicon, folded(typed)
    farther = [each for each in contractions_near(word, lexicon) if each not in near]
    guesses = [*_one_word(typed, near, lexicon), *_cut(typed, rules)]
    for each in _one_word(typed, farther, lexicon):
        guesses.append(each._replace(penalty=-math.log(A_SECOND_SLIP)))
    drops_it = drops_a_negation(word, [*near, *farther], lexicon)
    return [
        each._replace(text=typed, stands_for=each.text) if drops_it(folded(each.text)) else each
        for each in guesses
    ]


def _one_word(typed: str, near: Sequence[str], lexicon: Lexicon) -> Iterator[WordCandidate]:
    for each in near:
        yield WordCandidate(_cased(lexicon.spelling(each), typed), lexicon.log_share(each))


def _cut(typed: str, rules: Rules) -> Iterator[WordCandidate]:
    """Into two words, since the space was dropped or a letter took its place."""
    lexicon, word = rules.lexicon, folded(typed)
    for at in range(1, len(word)):
        for rest in (at, at + 1) if lexicon.has(word[:at]) else ():
            words = word[:at], word[rest:]
            if lexicon.has(words[1]) and (
                not rules.keeps_unknown or _loses_nothing(words, word[at:rest], lexicon)
            ):
                yield _two_words(words, (typed[:at], typed[rest:]), lexicon)


def _loses_nothing(words: tuple[str, str], between: str, lexicon: Lexicon) -> bool:
    if between and not (between.isalpha() and min(map(len, words)) >= LONG_WORD):
        return False
    return may_be_run_together(*words, lexicon.language)


@lru_cache(maxsize=1 << 14)
def respaced(first: str, second: str, lexicon: Lexicon) -> tuple[WordCandidate, ...]:
    """For two words side by side, if the space between them is a slip or is one place off."""
    left, right = folded(first), folded(second)
    guesses = [
        WordCandidate(
            _cased(lexicon.spelling(word), first),
            lexicon.log_share(word) + math.log(TWO_WORDS),
            is_one_word=False,
        )
        for word in lexicon.joined(left, right)
    ]
    for words in ((left + right[0], right[1:]), (left[:-1], left[-1] + right)):
        if all(map(lexicon.lists, words)):
            guesses.append(_two_words(words, (first, second), lexicon))
    if not guesses:
        return ()
    count = lexicon.language.count_negations
    negations = sum(count(with_its_apostrophe(word, lexicon)) for word in (left, right))
    return tuple(each for each in guesses if count(each.text) >= negations)


def may_be_respaced_with_the_next(typed: str, lexicon: Lexicon) -> bool:
    """False only if `respaced` gives nothing, whatever the second word is."""
    word = folded(typed)
    return lexicon.starts_a_word(word) or lexicon.lists(word[:-1])


def may_be_respaced_with_the_last(typed: str, lexicon: Lexicon) -> bool:
    word = folded(typed)
    return lexicon.ends_a_word(word) or lexicon.lists(word[1:])


def _two_words(words: tuple[str, str], typed: tuple[str, str], lexicon: Lexicon) -> WordCandidate:
    text = " ".join(map(_cased, map(lexicon.spelling, words), typed))
    log_share = sum(map(lexicon.log_share, words)) + math.log(TWO_WORDS)
    return WordCandidate(text, log_share, is_one_word=False)


def _cased(word: str, typed: str) -> str:
    """A slip may have moved the first capital by one place, or put a small letter among others."""
    capitals = sum(map(str.isupper, typed))
    if capitals > 1 and capitals >= len(typed) - 1:
        return word.upper()
    return word[:1].upper() + word[1:] if any(map(str.isupper, typed[:2])) else word
