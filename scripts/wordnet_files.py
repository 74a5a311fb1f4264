"""Reading WordNet's database files, whose format `man 5 wndb` and `man 5 senseidx` describe."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

FILES = {"NOUN": "noun", "VERB": "verb", "ADJ": "adj", "ADV": "adv"}
PARTS_BY_LETTER = {"n": "NOUN", "v": "VERB", "a": "ADJ", "s": "ADJ", "r": "ADV"}
PARTS_BY_DIGIT = {"1": "NOUN", "2": "VERB", "3": "ADJ", "4": "ADV", "5": "ADJ"}

Key = tuple[str, str]
"""A synset's part of speech, and its offset in the file of that part."""


@dataclass(eq=False)
class Synset:
    """One meaning, and the words that can have it."""

    part: str
    words: list[str]
    positions: dict[str, str]
    """For an adjective that stands only before a noun (a) or only after one (p, ip)."""
    links: list[tuple[str, Key]]
    """Each has a symbol, such as ! for an antonym, and the other synset."""
    frames: dict[str, set[str]]
    """The kinds of sentence that each verb fits in, such as "Somebody ----s something"."""
    counts: dict[str, int] = field(default_factory=dict)
    """How often each word, in lower case, has this meaning in the tagged texts."""

    def linked(self, symbol: str) -> list[Key]:
        return [key for each, key in self.links if each == symbol]


def read_wordnet(folder: Path) -> dict[Key, Synset]:
    synsets = {}
    for part, suffix in FILES.items():
        for line in (folder / f"data.{suffix}").read_text("utf-8").splitlines():
            if not line.startswith(" "):  # The licence is indented.
                offset, _, _, *fields = line.partition("|")[0].split()
                synsets[part, offset] = _synset(part, iter(fields))
    for line in (folder / "index.sense").read_text("utf-8").splitlines():
        sense, offset, _, count = line.split()
        word, _, code = sense.partition("%")
        synsets[PARTS_BY_DIGIT[code[0]], offset].counts[word] = int(count)
    return synsets


def _synset(part: str, fields: Iterator[str]) -> Synset:
    words, positions, links = [], {}, []
    for _ in range(int(next(fields), 16)):
        word, position, *_ = [*re.split(r"[()]", next(fields)), ""]
        next(fields)
        words.append(word)
        positions[word] = position
    for _ in range(int(next(fields))):
        symbol, offset, letter, _ = (next(fields) for _ in range(4))
        links.append((symbol, (PARTS_BY_LETTER[letter], offset)))
    frames: dict[str, set[str]] = {word: set() for word in words}
    for _ in range(int(next(fields, "0"))):
        _, frame, number = (next(fields) for _ in range(3))
        for word in words if number == "00" else [words[int(number, 16) - 1]]:
            frames[word].add(frame)
    return Synset(part, words, positions, links, frames)
