"""Find the suspect words of a text, which may be typos, and score the candidates for each.

A score is the log of a candidate's frequency times the probability of its being typed so. Here it
rests on the word alone. `choosing.py` adds how well each candidate fits the sentence.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from seqfool.core.replies import Span
from seqfool.defences.context.channel import MARK_LEFT_OFF, log_prob_of_typing
from seqfool.defences.context.forms import (
    changes_the_meaning,
    drops_a_negation,
    has_a_negative_affix,
    is_a_number,
    is_never_a_typo,
    is_part_of_a_negation,
    log_freq_by_its_parts,
    may_be_run_together,
    negations_among,
    with_its_apostrophe,
)
from seqfool.defences.context.lexicon import Lexicon, folded
from seqfool.defences.context.priors import pair_fit
from seqfool.defences.protected import (
    CLITICS,
    DETACHED_NEGATIONS,
    clitics_near,
    plain_homophone_typos,
    plain_words,
)
from seqfool.edits.languages import homophone_candidates

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.masked import GapModel

_SHORT_WORD, _LONG_WORD, _LONGEST_ACRONYM, LONGEST_WORD = 2, 4, 6, 40
_PLACEHOLDER = "x"
"""With `unknown=replace` it stands for a word near no other, whose typos then reach no model."""
_LONE_T = re.compile(r"(?:\W| ' )[tT](?![\w'\u2019])")
_VERB = re.compile(r"([\w'\u2019]+) $")
_MISSPELT_NT = re.compile(r"\w{3,}nt")
WORDS_KEPT = 4096

# These are logs of frequencies in running text, or of factors on them.
_ANY_TYPO = math.log(1e-3)
"""Where a typo has no probability of its own, as for homophones, each has this one."""
_TYPO_AT_A_SPACE = math.log(5e-5)
_LIKELIEST_TWO_TYPOS = math.log(1e-3)
_UNLISTED_CORRECTION = math.log(0.15)
"""A word that only the web has may be a typo itself."""
_ONE_NAME_FOR_ANOTHER = math.log(0.1)
_CAPITAL, _CAPITAL_IN_A_SENTENCE = math.log(13), math.log(180)
"""A capital makes an unknown name likelier, and much more so where no sentence starts."""
_CAPITAL_OF_A_KNOWN_NAME = math.log(20)
_UNKNOWN = math.log(4e-11)
_RARE = math.log(5e-6)
_RAREST_NEIGHBOUR = math.log(1e-5)

# These are in nats. Typos with the same candidates are tried once in a proof, so few are kept.
_OUT_OF_REACH, _OUT_OF_REACH_AS_TYPED = 9.0, 4.0
"""No sentence makes up for a score that is this far behind the best."""
_SUSPECT_PENALTY = 3.0
"""A real word that was singled out as not fitting is likelier to be a typo than most."""
_LEAST_SURPRISAL = 0.03
"""A masked model that sees a fitting word is all but sure of it."""
_RARE_WORD_SURPRISAL = 0.5
"""The tokens of a rare word predict each other, so it is taken to be this much more surprising."""
_WORDS_A_SUSPECT = 6
"""Each suspect word is masked, and enough must be left to read."""


class WordCandidate(NamedTuple):
    text: str
    score: float
    word: str = ""
    """Its fit to the sentence is that of this folded word. Without one, it has no known fit."""
    is_as_typed: bool = False
    before: int = 0
    """The candidate also replaces this many characters before the typed word."""
    after: int = 0
    in_a_sentence: float = 0.0
    """This is added to the score if the typed word does not start a sentence."""
    is_weighty: bool = False
    """It is a negation or a number, so that a wrong guess would change the meaning."""
    instead: str | None = None
    """If set, this is put in unless the candidate is far ahead of every other weighty one."""


Candidates = tuple[WordCandidate, ...]
"""Candidates come best first, and their scores count from that of the best for the word alone."""


class Suspect(NamedTuple):
    candidates: Candidates
    best_score: float = 0.0


class MaskedText(NamedTuple):
    """A text has a gap for each suspect word. Texts that are masked alike are corrected alike."""

    parts: tuple[str, ...]
    """The parts are the text around the gaps."""
    candidates: tuple[Candidates, ...]


class Rules:
    """Find candidates in one lexicon. Unless it `keeps_unknown`, every non-word is a typo."""

    def __init__(self, lexicon: Lexicon, keeps_unknown: bool = True) -> None:
        self.lexicon, self.keeps_unknown = lexicon, keeps_unknown
        self._cached_suspect = lru_cache(WORDS_KEPT)(self._suspect)

    def __reduce__(self) -> tuple[type["Rules"], tuple[Lexicon, bool]]:
        return Rules, (self.lexicon, self.keeps_unknown)

    def suspect(self, typed: str) -> Suspect | None:
        """Return what a word may stand for, or None if there is no reason to suspect it."""
        return (self._cached_suspect if len(typed) <= LONGEST_WORD else self._suspect)(typed)

    def _suspect(self, typed: str) -> Suspect | None:
        lexicon, word = self.lexicon, folded(typed)
        if word in DETACHED_NEGATIONS:
            return Suspect((WordCandidate("n't", 0.0),))
        if word.startswith("'"):
            is_kept = word in CLITICS or lexicon.is_real(word)
            return None if is_kept else Suspect((WordCandidate(clitics_near(word)[0], 0.0),))
        is_an_initial = len(typed) == 1 and typed.isupper()
        if is_an_initial or lexicon.is_real(typed) or not lexicon.is_in_its_script(word):
            return None
        if len(word) > LONGEST_WORD:
            return None if self.keeps_unknown else _ranked([_placeholder(typed)])
        whole = with_its_apostrophe(word, lexicon)
        if whole != word and len(word) > _SHORT_WORD:
            return _ranked([WordCandidate(_cased(whole, typed), lexicon.log_freq(whole))])
        if is_part_of_a_negation(word, "'", lexicon):
            return None
        if self.keeps_unknown and is_never_a_typo(typed, lexicon):
            return None
        listed, unlisted = lexicon.one_edit_away(word)
        if not self.keeps_unknown:
            return _ranked(_in_a_closed_vocabulary(typed, listed, lexicon))
        found = [_as_a_typo_of(each, typed, lexicon) for each in (*listed, *unlisted)]
        best = max((each.score for each in found), default=-math.inf)
        farther = lexicon.farther(word, best - _LIKELIEST_TWO_TYPOS)
        found += [*(_as_a_typo_of(each, typed, lexicon) for each in farther), *_cut(typed, lexicon)]
        # On the web and to a masked model, "im" and "dosent" stand for the contractions.
        if whole not in (word, "n't"):
            found = [each._replace(word=word) if each.word == whole else each for each in found]
        is_a_contraction = _MISSPELT_NT.fullmatch(word) and lexicon.contractions_near(word)
        itself = _as_typed(typed, lexicon, is_counted=whole == word and not is_a_contraction)
        return _ranked([itself, *_made_safe(typed, listed, found, lexicon)])


def _ranked(found: Iterable[WordCandidate]) -> Suspect:
    """Order the candidates, and leave out those that no sentence would choose."""
    ranked = sorted(found, key=lambda each: (-each.score, each.text))
    best = ranked[0].score
    kept = [
        each._replace(score=each.score - best)
        for each in ranked
        if best - each.score - each.in_a_sentence
        < (_OUT_OF_REACH_AS_TYPED if each.is_as_typed else _OUT_OF_REACH)
        or each.is_weighty
    ]
    if len(kept) == 1:
        kept = [kept[0]._replace(in_a_sentence=0.0)]
    return Suspect(tuple(kept), best)


def _as_typed(typed: str, lexicon: Lexicon, is_counted: bool = True) -> WordCandidate:
    """Score a non-word as itself: a word that the web has, a compound, or a new word."""
    word = folded(typed)
    score = max(lexicon.log_freq_as_typed(word, is_counted), log_freq_by_its_parts(word, lexicon))
    score += _CAPITAL * _has_a_capital(typed)
    bonus = _CAPITAL_IN_A_SENTENCE * _may_be_a_name(typed, lexicon)
    return WordCandidate(typed, score, word, is_as_typed=True, in_a_sentence=bonus)


def _has_a_capital(typed: str) -> bool:
    return typed[0].isupper() and not typed.isupper()


def _may_be_a_name(typed: str, lexicon: Lexicon) -> bool:
    """Tell whether its capital marks a name. German gives one to every noun."""
    return _has_a_capital(typed) and lexicon.language.code != "de"


def _as_a_typo_of(word: str, typed: str, lexicon: Lexicon) -> WordCandidate:
    score = lexicon.log_freq(word) + log_prob_of_typing(folded(typed), word, lexicon.language)
    is_listed = lexicon.has(word)
    is_a_name = lexicon.is_a_name(word) or not is_listed
    if not is_listed:
        score += _UNLISTED_CORRECTION
    if is_a_name and lexicon.is_counted(folded(typed)):
        score += _ONE_NAME_FOR_ANOTHER
    bonus = _CAPITAL_OF_A_KNOWN_NAME if is_a_name and _may_be_a_name(typed, lexicon) else 0
    return _one_word(word, typed, score, lexicon)._replace(in_a_sentence=bonus)


def _one_word(word: str, typed: str, score: float, lexicon: Lexicon) -> WordCandidate:
    return WordCandidate(_cased(lexicon.spelling(word), typed), score, word)


def _with_any_typo(typed: str, near: Iterable[str], lexicon: Lexicon) -> list[WordCandidate]:
    return [_one_word(each, typed, lexicon.log_freq(each) + _ANY_TYPO, lexicon) for each in near]


def _in_a_closed_vocabulary(
    typed: str, near: Sequence[str], lexicon: Lexicon
) -> list[WordCandidate]:
    """Return the candidates when all typos are equally likely, as they are for an attacker."""
    found = [*_with_any_typo(typed, near, lexicon), *_cut(typed, lexicon, is_cautious=False)]
    found = _made_safe(typed, near, found, lexicon)
    is_an_acronym = len(typed) <= _LONGEST_ACRONYM and typed[1:].removesuffix("s").isupper()
    if is_an_acronym or len(typed) == 1 or lexicon.has(folded(typed)):
        found.append(_as_typed(typed, lexicon))
    # Many names can be cut into short words by chance, and few into long ones.
    if not any(each.word or _are_long(each.text.split()) for each in found):
        found.append(_placeholder(typed))
    return found


def _placeholder(typed: str) -> WordCandidate:
    return WordCandidate(_cased(_PLACEHOLDER, typed), _UNKNOWN)


def _made_safe(
    typed: str, near: Sequence[str], found: Sequence[WordCandidate], lexicon: Lexicon
) -> list[WordCandidate]:
    """Mark the candidates that might drop a negation, or mistake one number for another.

    A contraction that has lost its apostrophe and has one more typo, as "cnat" has, is added.
    """
    word, language = folded(typed), lexicon.language
    contractions = {
        each: math.log(MARK_LEFT_OFF) + log_prob_of_typing(word, each.replace("'", ""), language)
        for each in lexicon.contractions_near(word)
        if each not in near
    }
    replaced = {*contractions, *(each.replace("'", "") for each in contractions)}
    found = [each for each in found if each.word not in replaced] + [
        _one_word(each, typed, lexicon.log_freq(each) + typo, lexicon)
        for each, typo in contractions.items()
    ]
    drops_it = drops_a_negation(word, [*near, *contractions], lexicon)
    risky = {each.text for each in found if drops_it(folded(each.text))}
    weighty: set[str] = set()
    # With nothing weighty to be ahead of, a word never loses a negative affix of its own.
    if not has_a_negative_affix(word, lexicon):
        weighty = negations_among([*near, *contractions], lexicon) if risky else set()
        if len(numbers := {each for each in near if is_a_number(each, language)}) > 1:
            weighty |= numbers
            risky |= {each.text for each in found if each.word in numbers}
    if not risky:
        return found
    return [
        each._replace(
            is_weighty=folded(each.text) in weighty, instead=typed if each.text in risky else None
        )
        for each in found
    ]


def _are_long(words: Sequence[str]) -> bool:
    return min(map(len, words)) >= _LONG_WORD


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


def _two_words(words: tuple[str, str], typed: tuple[str, str], lexicon: Lexicon) -> WordCandidate:
    text = " ".join(map(_cased, map(lexicon.spelling, words), typed))
    log_freq = sum(map(lexicon.log_freq, words)) + pair_fit(*words, lexicon.language)
    return WordCandidate(text, log_freq + _TYPO_AT_A_SPACE)


def _cased(word: str, typed: str) -> str:
    """Copy the case, though a typo may have moved the first capital or put in a small letter."""
    capitals = sum(map(str.isupper, typed))
    if capitals > 1 and capitals >= len(typed) - 1:
        return word.upper()
    return word[:1].upper() + word[1:] if any(map(str.isupper, typed[:2])) else word


def likeliest_correction(typed: str, among: Iterable[str], lexicon: Lexicon) -> str:
    """Return the one of some corrections, each of one or more words, that was likeliest meant."""

    def score(correction: str) -> float:
        words = folded(correction)
        typo = log_prob_of_typing(folded(typed), words, lexicon.language)
        return sum(map(lexicon.log_freq, words.split())) + max(typo, _UNKNOWN)

    return max(sorted(among), key=score)


def mask_non_words(text: str, rules: Rules) -> MaskedText:
    gaps = list(_misspellings(text, rules))
    if rules.lexicon.language.sound_alikes:
        gaps = sorted([*gaps, *_homophones(text, rules.lexicon)], key=lambda gap: gap[0])
    return MaskedText(_around(text, [span for span, _ in gaps]), tuple([own for _, own in gaps]))


def _around(text: str, spans: Sequence[Span]) -> tuple[str, ...]:
    bounds = [(0, 0), *spans, (len(text), len(text))]
    return tuple([text[end:start] for (_, end), (start, _) in pairwise(bounds)])


def _misspellings(text: str, rules: Rules) -> Iterator[tuple[Span, Candidates]]:
    spans, lexicon = plain_words(text), rules.lexicon
    words = [text[start:end] for start, end in spans]
    suspects = list(map(rules.suspect, words))
    for at, ((start, end), suspect) in enumerate(zip(spans, suspects, strict=True)):
        if suspect is None or _is_half_a_negation(text, start, end, lexicon):
            continue
        joins: list[tuple[WordCandidate, int]] = []
        # Two suspect words are corrected together by the first of them.
        if at and text[spans[at - 1][1] : start] == " " and suspects[at - 1] is None:
            found = _respaced(words[at - 1], words[at], lexicon)
            joins += [(each._replace(before=len(words[at - 1]) + 1), at - 1) for each in found]
        if at + 1 < len(spans) and text[end : spans[at + 1][0]] == " ":
            found = _respaced(words[at], words[at + 1], lexicon)
            joins += [(each._replace(after=len(words[at + 1]) + 1), at + 1) for each in found]
        candidates = suspect.candidates
        for each, other in joins:
            apart = suspect.best_score + _best_score(words[other], suspects[other], lexicon)
            if apart - each.score < _OUT_OF_REACH:
                candidates += (each._replace(score=each.score - apart),)
        yield (start, end), candidates


def _is_half_a_negation(text: str, start: int, end: int, lexicon: Lexicon) -> bool:
    """Tell whether a word is the start of a broken negation, as in "isn;t", or ends "does 't"."""
    word = folded(text[start:end])
    if word == "'t" and (verb := _VERB.search(text, max(start - LONGEST_WORD, 0), start)):
        return any(is_part_of_a_negation(folded(verb[1]), each, lexicon) for each in ("n't", "'t"))
    return bool(_LONE_T.match(text, end)) and is_part_of_a_negation(word, "'t", lexicon)


def _best_score(word: str, suspect: Suspect | None, lexicon: Lexicon) -> float:
    # Once it has been typed, a real word is not as rare as it is listed.
    return suspect.best_score if suspect else max(lexicon.log_freq(folded(word)), _RAREST_NEIGHBOUR)


def _respaced(first: str, second: str, lexicon: Lexicon) -> list[WordCandidate]:
    """Return the candidates for two words, if the space between them is a typo or one place off."""
    left, right = folded(first), folded(second)
    found = [
        WordCandidate(_cased(lexicon.spelling(w), first), lexicon.log_freq(w) + _TYPO_AT_A_SPACE)
        for w in lexicon.joined(left, right)
    ]
    for words in ((left + right[0], right[1:]), (left[:-1], left[-1] + right)):
        if all(map(lexicon.lists, words)):
            found.append(_two_words(words, (first, second), lexicon))
    if not found:
        return []
    count = lexicon.language.count_negations
    negations = sum(count(with_its_apostrophe(word, lexicon)) for word in (left, right))
    return [each for each in found if count(each.text) >= negations]


def may_join_the_next(typed: str, lexicon: Lexicon) -> bool:
    """Return False only if `_respaced` gives nothing, whatever the second word is."""
    word = folded(typed)
    return lexicon.starts_a_word(word) or lexicon.lists(word[:-1])


def may_join_the_previous(typed: str, lexicon: Lexicon) -> bool:
    word = folded(typed)
    return lexicon.ends_a_word(word) or lexicon.lists(word[1:])


def _homophones(text: str, lexicon: Lexicon) -> Iterator[tuple[Span, Candidates]]:
    """Yield the gaps of Chinese text: one character each, with those that sound like it."""
    language = lexicon.language
    for typo in plain_homophone_typos(text, language):
        typed = text[typo.start : typo.end]
        if not lexicon.is_in_the_users_text(typed):
            at = next(n for n, character in enumerate(typed) if character != typo.word[n])
            found = (
                WordCandidate(new, log_freq + (0 if new == typed[at] else _ANY_TYPO), new)
                for new, log_freq in homophone_candidates(typed, at, language).items()
                if new == typed[at] or not changes_the_meaning(text, typo.start + at, new, language)
            )
            yield (typo.start + at, typo.start + at + 1), _ranked(found).candidates


def mask_real_words(text: MaskedText, lexicon: Lexicon, model: "GapModel") -> MaskedText:
    """Add a gap for each of the most surprising real words that may be a typo of another."""
    gaps: list[list[tuple[Span, Candidates]]] = [[] for _ in text.parts]
    for number, span, own in _surprising_words(text.parts, lexicon, model):
        gaps[number].append((span, own))
    parts: list[str] = []
    candidates: list[Candidates] = []
    for number, (part, inside) in enumerate(zip(text.parts, gaps, strict=True)):
        parts += _around(part, [span for span, _ in inside])
        candidates += [own for _, own in inside]
        candidates += text.candidates[number : number + 1]
    return MaskedText(tuple(parts), tuple(candidates))


def _surprising_words(
    parts: tuple[str, ...], lexicon: Lexicon, model: "GapModel"
) -> list[tuple[int, Span, Candidates]]:
    """Return each word's part by number, its span in that part, and its candidates."""
    ranked, count = [], 0
    for number, (part, tokens) in enumerate(zip(parts, model.surprisals(parts), strict=True)):
        nats = [0.0] * (len(part) + 1)
        for (_, end), each in tokens:
            nats[end] += each
        for start, end in plain_words(part):
            count += 1
            is_rare = lexicon.log_freq(folded(part[start:end])) < _RARE
            surprisal = sum(nats[start + 1 : end + 1]) + _RARE_WORD_SURPRISAL * is_rare
            if surprisal > _LEAST_SURPRISAL:
                ranked.append((-surprisal, number, (start, end)))
    chosen: list[tuple[int, Span, Candidates]] = []
    for _, number, (start, end) in sorted(ranked):
        if len(chosen) * _WORDS_A_SUSPECT >= count:
            break
        if candidates := _candidates_for_a_real_word(parts[number][start:end], lexicon):
            chosen.append((number, (start, end), candidates))
    return sorted(chosen, key=lambda each: each[:2])


def _candidates_for_a_real_word(typed: str, lexicon: Lexicon) -> Candidates:
    """Return the word itself and then the others, or nothing if it can stand for no other."""
    word = folded(typed)
    if word.startswith("'") or len(word) > LONGEST_WORD or not lexicon.has(word):
        return ()
    found = [*_with_any_typo(typed, lexicon.neighbours(word), lexicon), *_cut(typed, lexicon)]
    drops_it = drops_a_negation(word, (), lexicon)
    itself = lexicon.log_freq(word) - _SUSPECT_PENALTY
    others = [each for each in found if not drops_it(folded(each.text))]
    others = [each._replace(score=each.score - itself) for each in others]
    return (WordCandidate(typed, 0.0, word), *others) if others else ()
