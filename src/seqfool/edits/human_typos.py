"""Human typos are the likely ones, after which a reader still knows the word.

For English, a log-linear model that scripts/fit_human_typos.py fits says how likely each is.
Other languages get the habits that any typist has, and Chinese gets homophones.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from random import Random
from string import ascii_lowercase
from typing import NamedTuple, TypedDict
from unicodedata import normalize

import regex

from seqfool.core.edits import BASIC_KINDS, EditKind, Likelihoods, Slot
from seqfool.core.inputs import MAIN_FIELD, Edit, in_order
from seqfool.core.language import NEIGHBOURING_KEYS, Language
from seqfool.core.replies import Span
from seqfool.core.words import GRAPHEME, grapheme_positions, is_non_word, is_unspaced, plain_word
from seqfool.edits.languages import bundled

APOSTROPHE = "'"


class HumanTypo(NamedTuple):
    """The letters from `start` up to `end` of a word are typed as `new`."""

    kind: str
    start: int
    end: int
    new: str

    def typed(self, word: Sequence[str]) -> str:
        return "".join(word[: self.start]) + self.new + "".join(word[self.end :])


def every_typo(word: Sequence[str], letters: str) -> Iterator[HumanTypo]:
    """Yield one typo for each distinct string. `word` holds graphemes, and only `letters` change.

    An apostrophe may be dropped or moved.
    Where two typos give one string, as dropping either `o` of `good` does, the later is kept.
    """
    alphabet = frozenset(letters)
    movable = alphabet | {APOSTROPHE}
    for at in range(len(word) + 1):
        before, here, after = (_letter_at(word, place) for place in (at - 1, at, at + 1))
        if before in alphabet or here in alphabet:
            yield from (HumanTypo("insert", at, at, new) for new in letters if new != here)
        if here in alphabet:
            yield from (HumanTypo("substitute", at, at + 1, new) for new in letters if new != here)
        if here in movable and after != here:
            yield HumanTypo("delete", at, at + 1, "")
            if after in movable:
                yield HumanTypo("swap", at, at + 2, after + here)


def _letter_at(word: Sequence[str], at: int) -> str:
    """Return a letter of `word`, or a space beyond either end."""
    return word[at] if 0 <= at < len(word) else " "


VOWELS = frozenset("aeiouy")
FEW_LETTERS = 5
"""An odd typo can hide a word this short, so it gets only typos as likely as its average."""


class Table(TypedDict):
    credit: str
    least_odds: float
    """A typo is likely if it has this many times the likelihood of its word's average typo."""
    shares: dict[str, float]
    """Each habit that carries over to other languages has this share of the misspellings."""
    weights: dict[str, float]


@cache
def table() -> Table:
    found: Table = json.loads(bundled("human-typos.json"))
    return found


def features(word: Sequence[str], typo: HumanTypo) -> list[str]:
    """Name the kind of typo with its letters, the letters around it, and its place in the word."""
    kind, start, end, new = typo
    old = "".join(word[start:end])
    left, right = _letter_at(word, start - 1), _letter_at(word, end)
    far_left, far_right = _letter_at(word, start - 2), _letter_at(word, end + 1)
    change = f"{old}>{new}"
    found = [
        f"{kind} after {min(start, 3)} letters",
        f"{kind} before {min(len(word) - end, 3)} letters",
        f"[{change}]",
        f"{left}[{change}]",
        f"[{change}]{right}",
        f"{left}[{change}]{right}",
        f"{kind} {left}[{new}]",
        f"{kind} [{new}]{right}",
        f"{kind} {_sound(left)}[{_sound(old[:1])}>{_sound(new[:1])}]{_sound(right)}",
    ]
    if (new or old) in (left, right):
        found.append(f"{kind} beside the same letter")
    if (new or old) in (far_left, far_right):
        found.append(f"{kind} near the same letter")
    if any(new in NEIGHBOURING_KEYS.get(key, "") for key in old or left + right) and len(new) == 1:
        found.append(f"{kind} a neighbouring key")
    return found


def _sound(letter: str) -> str:
    if not letter.isalpha():
        return ""
    return "V" if letter in VOWELS else "C"


def _odds(word: Sequence[str], typo: HumanTypo, weights: Mapping[str, float]) -> float:
    return math.exp(sum([weights.get(name, 0.0) for name in features(word, typo)]))


def likelihoods(word: Sequence[str], weights: Mapping[str, float]) -> dict[HumanTypo, float]:
    """Return the probability of each typo, given that the word, in lower case, has one."""
    odds = {typo: _odds(word, typo, weights) for typo in every_typo(word, ascii_lowercase)}
    total = sum(odds.values())
    return {typo: each / total for typo, each in odds.items()}


@lru_cache(maxsize=4096)
def _likely_typos(word: tuple[str, ...]) -> dict[HumanTypo, float]:
    every = likelihoods(word, table()["weights"])
    least = 1 if len(word) <= FEW_LETTERS else table()["least_odds"]
    return {typo: each for typo, each in every.items() if each * len(every) >= least}


ACCENT, WRONG_KEY = "wrong accent", "wrong key"


def habit_of(word: Sequence[str], typo: HumanTypo, language: Language) -> str | None:
    if typo.kind == "delete":
        return "dropped"
    if typo.kind == "swap":
        return "swapped"
    keys = language.neighbouring_keys
    if typo.kind == "substitute":
        old = word[typo.start]
        if normalize("NFD", old)[0] == normalize("NFD", typo.new)[0]:
            return ACCENT
        return WRONG_KEY if typo.new in keys.get(old, "") else None
    left, right = _letter_at(word, typo.start - 1), _letter_at(word, typo.start)
    if typo.new == left:
        return "doubled"
    return "extra key" if typo.new in keys.get(left, "") + keys.get(right, "") else None


def _habitual_typos(word: Sequence[str], language: Language) -> dict[HumanTypo, float]:
    """Give each habit its share of English misspellings, spread evenly over the word."""
    habits = {
        typo: habit
        for typo in every_typo(word, language.letters)
        if (habit := habit_of(word, typo, language))
    }
    counts = Counter(habits.values())
    shares = _shares_of_habits()
    total = sum(shares[habit] for habit in counts)
    return {typo: shares[habit] / total / counts[habit] for typo, habit in habits.items()}


def _shares_of_habits() -> dict[str, float]:
    # English has no accents to count, so they are taken to be as common as wrong keys.
    return table()["shares"] | {ACCENT: table()["shares"][WRONG_KEY]}


_ODDS_OF_ALL_HABITS = 100
"""The odds of all the English typos at one letter add up to about this."""


def odds_of(word: Sequence[str], typo: HumanTypo, language: Language) -> float:
    """Return how prone people are to a typo of a word in lower case. An odd one has under 1."""
    if language.code == "en":
        return _odds(word, typo, table()["weights"])
    habit = habit_of(word, typo, language)
    return _ODDS_OF_ALL_HABITS * _shares_of_habits()[habit] if habit else 0.0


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


def _allowed_typos(
    word: str, language: Language, kinds: Collection[str] = BASIC_KINDS
) -> dict[HumanTypo, float]:
    """Return each typo with its likelihood. Their offsets count the code points of `word`."""
    return {typo: each for typo, each in _typos_of(word, language).items() if typo.kind in kinds}


@lru_cache(maxsize=2048)
def _typos_of(word: str, language: Language) -> dict[HumanTypo, float]:
    letters = GRAPHEME.findall(word)
    if language.sound_alikes:
        found = _homophones(letters, language.sound_alikes, language)
    else:
        found = _keystrokes(letters, language)
    offsets = [0, *accumulate(map(len, letters))]
    return {
        HumanTypo(kind, offsets[start], offsets[end], new): likelihood
        for (kind, start, end, new), likelihood in found
    }


def _keystrokes(letters: list[str], language: Language) -> Iterator[tuple[HumanTypo, float]]:
    word = "".join(letters)
    if not SHORT_WORD <= len(letters) <= LONGEST_WORD or is_unspaced(word):
        return
    lower = tuple(plain_word(letter.lower()) for letter in letters)
    likely = _likely_typos(lower) if language.code == "en" else _habitual_typos(lower, language)
    is_fragile = len(letters) == SHORT_WORD or language.count_negations(word) > 0
    known = language.real_words()
    for typo, likelihood in likely.items():
        if typo.start == 0:
            continue
        if is_fragile and not _keeps_every_letter(lower, typo):
            continue
        cased = _in_the_case_of(letters, typo)
        if not _reads_as_another_word(cased.typed(letters), word, known):
            yield cased, likelihood


def _reads_as_another_word(typed: str, word: str, known: Collection[str]) -> bool:
    """Tell whether it is a word, even with a double letter taken for one: `shott` is `shot`."""
    singled = (
        typed[:at] + typed[at + 1 :] for at in range(1, len(typed)) if typed[at] == typed[at - 1]
    )
    return any(each != word and not is_non_word(each, known) for each in (typed, *singled))


def _keeps_every_letter(word: tuple[str, ...], typo: HumanTypo) -> bool:
    is_doubling = typo.kind == "insert" and typo.new == _letter_at(word, typo.start - 1)
    drops_an_apostrophe = typo.kind == "delete" and word[typo.start] == APOSTROPHE
    return is_doubling or drops_an_apostrophe or typo.kind == "swap"


def _in_the_case_of(letters: list[str], typo: HumanTypo) -> HumanTypo:
    old = letters[typo.start : typo.end]
    if typo.kind == "swap":
        return typo._replace(new=old[1] + old[0])
    # A sharp s has no capital of one letter.
    if "".join(old or letters).isupper() and len(typo.new.upper()) == 1:
        return typo._replace(new=typo.new.upper())
    return typo


def _homophones(
    characters: list[str], sound_alikes: Callable[[str], str], language: Language
) -> Iterator[tuple[HumanTypo, float]]:
    """Yield the homophones, all equally likely, but for those that add or drop a negation."""
    typos = [
        HumanTypo("substitute", at, at + 1, new)
        for at, old in enumerate(characters)
        if len(old) == 1
        for new in dict.fromkeys(sound_alikes(old))
        if new != old
    ]
    negations = language.count_negations("".join(characters))
    for typo in typos:
        if language.count_negations(typo.typed(characters)) == negations:
            yield typo, 1 / len(typos)


def natural_typos(
    text: str,
    rate: float,
    random: Random,
    language: Language,
    field: str = MAIN_FIELD,
    allows: Callable[[Edit], bool] = lambda _edit: True,
) -> tuple[Edit, ...]:
    """Draw one typo each, by likelihood, for a share `rate` of the words.

    Where a word can have no typo that `allows` accepts, another word takes its turn. So the
    share falls short only when no such word is left.
    """
    words = word_spans(text, language)
    # Rounded up or down at random, so that short texts have the same rate on average.
    wanted = int(rate * len(words) + random.random())
    edits: list[Edit] = []
    for start, end in random.sample(words, len(words)):
        if len(edits) == wanted:
            break
        offered = {
            edit: likelihood
            for typo, likelihood in _allowed_typos(text[start:end], language).items()
            if allows(edit := Edit(field, start + typo.start, start + typo.end, typo.new))
        }
        if offered:
            edits += random.choices(list(offered), list(offered.values()))
    return in_order(edits)


class HumanTypos(EditKind):
    """Limit one of the basic kinds of edit to the typos that people make."""

    def __init__(self, name: str) -> None:
        self.name = name

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        offered: dict[tuple[int, int], list[str]] = {}
        for start, end, new in self.likelihoods(text, language):
            offered.setdefault((start, end), []).append(new)
        positions = grapheme_positions(text)
        for (start, end), replacements in offered.items():
            yield Slot(start, end, replacements, self.name, positions[start])

    def likelihoods(self, text: str, language: Language) -> Likelihoods:
        return {
            (start + typo.start, start + typo.end, typo.new): likelihood
            for start, end in word_spans(text, language)
            for typo, likelihood in _allowed_typos(text[start:end], language, [self.name]).items()
        }

    manner = " as people do"


HUMAN_KINDS = tuple(HumanTypos(name) for name in BASIC_KINDS)
