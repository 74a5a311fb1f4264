"""Misspell English words at random, to train and test a spell corrector."""

import re
from collections.abc import Callable
from random import Random

from seqfool.core.language import NEIGHBOURING_KEYS

WORD = re.compile(r"[A-Za-z]{2,}")

# Spellings in one group can stand for the same sound.
_SOUND_GROUPS = (
    "a e i, a e o, o u, a u, e a, e i, i y, ie ei, ee ea ie e, ee i, ea a, ai a ay, ai ia, "
    "ai e, ou o u, ou ow, oo u o, oa o, au o a, ue u ew, ui u i, ie y, ey y, er or ar, er ur ir, "
    "er re, le el al, ence ance, ent ant, able ible, tion sion cion, ti ci, ous us, ful full, "
    "ly ley lly, ally ly, ed t d, c s, s z, c k ck, sc s c, ss c, x ks cs, xc x, f ph, v f, "
    "g j, dg g, gu g, ch sh, tch ch, ch c, qu q kw, wh w, wr r, kn n, gh g, ght t, th t, "
    "mb m, m n, ng n, l r, b p, d t"
)
_SOUND_ALIKES = [
    (spelling, other)
    for group in _SOUND_GROUPS.split(", ")
    for spelling in group.split()
    for other in group.split()
    if other != spelling
]


def _drop(word: str, random: Random) -> str:
    at = random.randrange(len(word))
    return word[:at] + word[at + 1 :]


def _double(word: str, random: Random) -> str:
    at = random.randrange(len(word))
    return word[: at + 1] + word[at].lower() + word[at + 1 :]


def _swap(word: str, random: Random) -> str:
    at = random.randrange(len(word) - 1)
    return word[:at] + word[at + 1] + word[at] + word[at + 2 :]


def _neighbouring_key(word: str, random: Random) -> str:
    """Hit a neighbouring key in place of the right one or, less often, as well."""
    at = random.randrange(len(word))
    key = random.choice(NEIGHBOURING_KEYS[word[at].lower()])
    typed = random.choice([key] * 4 + [word[at] + key, key + word[at].lower()])
    return word[:at] + typed + word[at + 1 :]


def _sound_alike(word: str, random: Random) -> str:
    lower = word.lower()
    changes = [
        (found.start(), found.end(), other)
        for spelling, other in _SOUND_ALIKES
        if spelling in lower
        for found in re.finditer(spelling, lower)
    ]
    # Writing a double letter once is a common typo, so it gets six times the weight.
    changes += [(*found.span(), found[1]) for found in re.finditer(r"(.)\1", lower)] * 6
    if lower[-1] not in "aeiou":
        changes.append((len(word), len(word), "e"))
    start, end, other = random.choice(changes)
    return word[:start] + other + word[end:]


def _stray_letter(word: str, random: Random) -> str:
    """Insert any letter, or put it in the place of another. Common letters are likelier."""
    at = random.randrange(len(word))
    letter = random.choice("aeiouaeioulnrsthabcdefghijklmnopqrstuvwxyz")
    return word[:at] + letter + word[at + random.randrange(2) :]


Misspelling = Callable[[str, Random], str]
_EVEN_MIX: tuple[Misspelling, ...] = (_drop, _double, _swap, _neighbouring_key, _sound_alike)
TRAINING_MIX = (*_EVEN_MIX, *_EVEN_MIX, _drop, _drop, _sound_alike, _sound_alike, _stray_letter)
"""Training leans to the kinds that are hardest to correct, and adds arbitrary letters."""


def misspell(word: str, random: Random, mix: tuple[Misspelling, ...] = _EVEN_MIX) -> str:
    """Give one typo to `word`, which has two or more ASCII letters."""
    while True:
        typed = random.choice(mix)(word, random)
        if word.isupper():
            typed = typed.upper()
        elif word.istitle():
            typed = typed.capitalize()
        if typed != word:
            return typed


def add_typos(text: str, rate: float, random: Random) -> str:
    """Give a share `rate` of the words one typo each. One-letter words are left alone."""
    return WORD.sub(
        lambda found: misspell(found[0], random) if random.random() < rate else found[0], text
    )
