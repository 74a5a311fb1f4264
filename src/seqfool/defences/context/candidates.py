"""Find the suspect words of a text, which may be typos, and the candidates for each.

Non-words are found from their letters alone. Only suspecting real words takes a masked model.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from seqfool.core.replies import Span
from seqfool.defences.context.lexicon import (
    UNLISTED,
    Lexicon,
    changes_the_meaning,
    contractions_near,
    drops_a_negation,
    folded,
    is_between_numbers,
    is_part_of_a_negation,
    is_probably_meant,
    may_be_run_together,
    with_its_apostrophe,
)
from seqfool.defences.protected import CLITICS, clitics_near, plain_homophone_typos, plain_words
from seqfool.edits.languages import homophone_candidates

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.masked import GapModel

_SHORT_WORD, _LONG_WORD, _LONGEST_ACRONYM, _LONGEST_WORD = 2, 4, 6, 40
_PLACEHOLDER = "x"
"""With `unknown=replace` it stands for a word near no other, whose typos then reach no model."""

# These are logs of frequencies in running text, or of factors on them.
_UNKNOWN = math.log(4e-11)
_ABBREVIATION = math.log(1e-6)
_RARE = math.log(5e-6)
_RAREST_NEIGHBOUR = math.log(1e-5)
_CLITIC = math.log(1e-3)
_NAME_IN_LOWER_CASE = math.log(0.2)
_SECOND_TYPO = math.log(0.01)
_TYPO_AT_A_SPACE = math.log(0.003)

# These are for real words, in nats.
_SUSPECT_PENALTY = 2.4
"""A real word that was singled out as not fitting is likelier to be a typo than most."""
_LEAST_SURPRISAL = 0.03
"""A masked model that sees a fitting word is all but sure of it."""
_RARE_WORD_SURPRISAL = 0.5
"""The tokens of a rare word predict each other, so it is taken to be this much more surprising."""
_WORDS_A_SUSPECT = 6
"""Each suspect word is masked, and enough must be left to read."""


class WordCandidate(NamedTuple):
    text: str
    log_freq: float
    is_as_typed: bool = False
    before: int = 0
    """The candidate also replaces this many characters before the typed word."""
    after: int = 0
    penalty: float = 0.0
    is_one_word: bool = True
    """A masked model can score it only if it is one word in the place of one word."""
    stands_for: str = ""
    """The candidate is scored as this word, which is not put in since it might drop a negation."""


Candidates = tuple[WordCandidate, ...]


@dataclass(frozen=True, eq=False)
class Rules:
    lexicon: Lexicon
    keeps_unknown: bool = True
    is_a_token: Callable[[str], bool] | None = None
    """Many names and much slang are whole tokens of the masked model, as this test tells."""


class MaskedText(NamedTuple):
    """A text has a gap for each suspect word. Texts that are masked alike are corrected alike."""

    parts: tuple[str, ...]
    """The parts are the text around the gaps."""
    candidates: tuple[Candidates, ...]


def mask_non_words(text: str, rules: Rules) -> MaskedText:
    gaps = list(_misspellings(text, rules))
    if rules.lexicon.language.sound_alikes:
        gaps = sorted([*gaps, *_homophones(text, rules.lexicon)])
    return MaskedText(_around(text, [span for span, _ in gaps]), tuple([own for _, own in gaps]))


def _around(text: str, spans: Sequence[Span]) -> tuple[str, ...]:
    bounds = [(0, 0), *spans, (len(text), len(text))]
    return tuple([text[end:start] for (_, end), (start, _) in pairwise(bounds)])


def _misspellings(text: str, rules: Rules) -> Iterator[tuple[Span, Candidates]]:
    words, lexicon = plain_words(text), rules.lexicon
    for at, (start, end) in enumerate(words):
        typed = text[start:end]
        candidates = candidates_for(typed, rules)
        if candidates is None:
            continue
        if at and text[words[at - 1][1] : start] == " ":
            before = text[slice(*words[at - 1])]
            # Two suspect words are corrected together by the first of them.
            if candidates_for(before, rules) is None:
                given = _log_freq_as_typed(before, rules)
                candidates += tuple(
                    each._replace(log_freq=each.log_freq - given, before=len(before) + 1)
                    for each in _respaced(before, typed, lexicon)
                )
        if at + 1 < len(words) and text[end : words[at + 1][0]] == " ":
            after = text[slice(*words[at + 1])]
            given = _log_freq_as_typed(after, rules)
            candidates += tuple(
                each._replace(log_freq=each.log_freq - given, after=len(after) + 1)
                for each in _respaced(typed, after, lexicon)
            )
        yield (start, end), candidates


def _log_freq_as_typed(neighbour: str, rules: Rules) -> float:
    """Return the log frequency of a real neighbour, which the other candidates take as given."""
    if candidates_for(neighbour, rules) is not None:
        return 0.0
    # Once it has been typed, a word is not as rare as it is listed.
    return max(rules.lexicon.log_freq(folded(neighbour)), _RAREST_NEIGHBOUR)


def _homophones(text: str, lexicon: Lexicon) -> Iterator[tuple[Span, Candidates]]:
    """Yield the gaps of Chinese text: one character each, with those that sound like it."""
    language = lexicon.language
    for typo in plain_homophone_typos(text, language):
        typed = text[typo.start : typo.end]
        if not lexicon.is_in_the_users_text(typed):
            at = next(n for n, character in enumerate(typed) if character != typo.word[n])
            candidates = (
                WordCandidate(character, log_freq, is_as_typed=character == typed[at])
                for character, log_freq in homophone_candidates(typed, at, language).items()
                if character == typed[at]
                or not changes_the_meaning(text, typo.start + at, character, language)
            )
            yield (typo.start + at, typo.start + at + 1), tuple(candidates)


@lru_cache(maxsize=1 << 16)
def candidates_for(typed: str, rules: Rules) -> Candidates | None:
    """Return what a word may stand for, or None if there is no reason to suspect it."""
    lexicon, word = rules.lexicon, folded(typed)
    if word.startswith("'"):
        if word in CLITICS or lexicon.is_real(word):
            return None
        return tuple(WordCandidate(each, _CLITIC, is_one_word=False) for each in clitics_near(word))
    if word == "n'":
        return (WordCandidate("n't", _CLITIC),)
    is_an_initial = len(typed) == 1 and typed.isupper()
    if is_an_initial or lexicon.is_real(typed) or not lexicon.is_in_its_script(word):
        return None
    kept = typed if rules.keeps_unknown else _cased(_PLACEHOLDER, typed)
    unknown = WordCandidate(kept, _UNKNOWN, is_one_word=False)
    if len(word) > _LONGEST_WORD:
        return None if rules.keeps_unknown else (unknown,)
    whole = with_its_apostrophe(word, lexicon)
    if whole != word and (len(word) > _SHORT_WORD or not rules.is_a_token):
        return (WordCandidate(_cased(whole, typed), lexicon.log_freq(whole)),)
    near = lexicon.neighbours(word)
    if is_part_of_a_negation(word, lexicon) or is_between_numbers(near, lexicon.language):
        return None
    if rules.keeps_unknown:
        if is_probably_meant(typed, near, lexicon):
            return None
        # Only its sentence can tell a short word, or a name in lower case, from a typo.
        if not rules.is_a_token and (len(word) <= _SHORT_WORD or lexicon.lists(word)):
            return (WordCandidate(typed, _ABBREVIATION, is_as_typed=True),)
    found = _corrections(typed, near, rules)
    if (log_freq := _log_freq_if_meant(typed, rules)) is not None:
        found.append(WordCandidate(typed, log_freq, is_as_typed=True))
    # Many names can be cut into short words by chance, and few into long ones.
    if not any(each.is_one_word or _are_long(each.text.split()) for each in found):
        found.append(unknown)
    return tuple(found)


def likeliest_correction(typed: str, among: Iterable[str], lexicon: Lexicon) -> str:
    """Return the one of some corrections, each of one or more words, that was likeliest meant."""
    return max(sorted(among), key=lambda each: sum(map(lexicon.log_freq, folded(each).split())))


def _log_freq_if_meant(typed: str, rules: Rules) -> float | None:
    """Return a log frequency if the non-word may be a name, an abbreviation or a model's token."""
    word = folded(typed)
    if rules.lexicon.has(word):
        return rules.lexicon.log_freq(word) + _NAME_IN_LOWER_CASE
    if len(word) == 1 or (len(typed) <= _LONGEST_ACRONYM and typed[1:].removesuffix("s").isupper()):
        return _ABBREVIATION
    if (rules.keeps_unknown and typed.istitle()) or (rules.is_a_token and rules.is_a_token(typed)):
        return math.log(UNLISTED)
    return None


def _are_long(words: Sequence[str]) -> bool:
    return min(map(len, words)) >= _LONG_WORD


def _corrections(typed: str, near: Sequence[str], rules: Rules) -> list[WordCandidate]:
    """Return the candidates. One that might drop a negation keeps its score, but not its text."""
    lexicon, word = rules.lexicon, folded(typed)
    farther = [each for each in contractions_near(word, lexicon) if each not in near]
    found = [*_one_word(typed, near, lexicon), *_cut(typed, lexicon, rules.keeps_unknown)]
    found += [each._replace(penalty=-_SECOND_TYPO) for each in _one_word(typed, farther, lexicon)]
    drops_it = drops_a_negation(word, [*near, *farther], lexicon)
    return [
        each._replace(text=typed, stands_for=each.text) if drops_it(folded(each.text)) else each
        for each in found
    ]


def _one_word(typed: str, near: Sequence[str], lexicon: Lexicon) -> Iterator[WordCandidate]:
    for each in near:
        yield WordCandidate(_cased(lexicon.spelling(each), typed), lexicon.log_freq(each))


def _cut(typed: str, lexicon: Lexicon, is_cautious: bool = True) -> Iterator[WordCandidate]:
    """Yield the ways to cut it in two, where a space was dropped or a letter took its place."""
    word = folded(typed)
    for at in range(1, len(word)):
        for rest in (at, at + 1) if lexicon.has(word[:at]) else ():
            words = word[:at], word[rest:]
            if lexicon.has(words[1]):
                may_drop = rest == at or (word[at].isalpha() and _are_long(words))
                if not is_cautious or (may_drop and may_be_run_together(*words, lexicon.language)):
                    yield _two_words(words, (typed[:at], typed[rest:]), lexicon)


@lru_cache(maxsize=1 << 14)
def _respaced(first: str, second: str, lexicon: Lexicon) -> Candidates:
    """Return the candidates for two words, if the space between them is a typo or one place off."""
    left, right = folded(first), folded(second)
    found = [
        each._replace(log_freq=each.log_freq + _TYPO_AT_A_SPACE, is_one_word=False)
        for each in _one_word(first, lexicon.joined(left, right), lexicon)
    ]
    for words in ((left + right[0], right[1:]), (left[:-1], left[-1] + right)):
        if all(map(lexicon.lists, words)):
            found.append(_two_words(words, (first, second), lexicon))
    if not found:
        return ()
    count = lexicon.language.count_negations
    negations = sum(count(with_its_apostrophe(word, lexicon)) for word in (left, right))
    return tuple(each for each in found if count(each.text) >= negations)


def may_join_the_next(typed: str, lexicon: Lexicon) -> bool:
    """Return False only if `_respaced` gives nothing, whatever the second word is."""
    word = folded(typed)
    return lexicon.starts_a_word(word) or lexicon.lists(word[:-1])


def may_join_the_previous(typed: str, lexicon: Lexicon) -> bool:
    word = folded(typed)
    return lexicon.ends_a_word(word) or lexicon.lists(word[1:])


def _two_words(words: tuple[str, str], typed: tuple[str, str], lexicon: Lexicon) -> WordCandidate:
    text = " ".join(map(_cased, map(lexicon.spelling, words), typed))
    log_freq = sum(map(lexicon.log_freq, words)) + _TYPO_AT_A_SPACE
    return WordCandidate(text, log_freq, is_one_word=False)


def _cased(word: str, typed: str) -> str:
    """Copy the case, though a typo may have moved the first capital or put in a small letter."""
    capitals = sum(map(str.isupper, typed))
    if capitals > 1 and capitals >= len(typed) - 1:
        return word.upper()
    return word[:1].upper() + word[1:] if any(map(str.isupper, typed[:2])) else word


def mask_real_words(text: MaskedText, lexicon: Lexicon, model: "GapModel") -> MaskedText:
    """Add a gap for each of the most surprising real words that may be a typo of another."""
    gaps = _surprising_words(text.parts, lexicon, model)
    parts: list[str] = []
    candidates: list[Candidates] = []
    for number, part in enumerate(text.parts):
        parts += _around(part, [span for at, span, _ in gaps if at == number])
        candidates += [own for at, _, own in gaps if at == number]
        candidates += text.candidates[number : number + 1]
    return MaskedText(tuple(parts), tuple(candidates))


@lru_cache(maxsize=4096)
def _surprising_words(
    parts: tuple[str, ...], lexicon: Lexicon, model: "GapModel"
) -> list[tuple[int, Span, Candidates]]:
    """Return each word's part by number, its span in that part, and its candidates."""
    surprisals, found = model.surprisals(parts), []
    words = [(n, span) for n, part in enumerate(parts) for span in plain_words(part)]
    for number, (start, end) in words:
        if candidates := _candidates_for_a_real_word(parts[number][start:end], lexicon):
            surprisal = sum(nats for (a, b), nats in surprisals[number] if a < end and start < b)
            surprisal += _RARE_WORD_SURPRISAL if candidates[0].log_freq < _RARE else 0
            if surprisal > _LEAST_SURPRISAL:
                found.append((-surprisal, number, (start, end), candidates))
    chosen = sorted(found)[: math.ceil(len(words) / _WORDS_A_SUSPECT)]
    return sorted(each[1:] for each in chosen)


@lru_cache(maxsize=1 << 14)
def _candidates_for_a_real_word(typed: str, lexicon: Lexicon) -> Candidates:
    """Return the word itself and then the others, or nothing if it can stand for no other."""
    word = folded(typed)
    if word.startswith("'") or len(word) > _LONGEST_WORD or not lexicon.has(word):
        return ()
    found = [*_one_word(typed, lexicon.neighbours(word), lexicon), *_cut(typed, lexicon)]
    drops_it = drops_a_negation(word, (), lexicon)
    others = [each for each in found if not drops_it(folded(each.text))]
    itself = WordCandidate(typed, lexicon.log_freq(word), True, penalty=_SUSPECT_PENALTY)
    return (itself, *others) if others else ()
