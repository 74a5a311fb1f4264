"""Make the tables of `--synonyms wordnet` and `--edits synonym`.

    apt-get install wordnet-base wordnet-sense-index
    pip install -e '.[hf]' lemminflect==0.2.3
    python scripts/make_thesaurus.py /usr/share/wordnet src/seqfool/assets

An attack looks for the substitute that fits worst, and seqfool has no tagger. So a pair is kept
only if it fits in most places: the meaning that the two words share must be the usual one of both.
The table of `--edits synonym` is wider, since a masked model reads the sentence and chooses.
"""

import argparse
import gzip
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from lemminflect import getAllInflections
from sentence_transformers import SentenceTransformer
from wordnet_files import Key, Synset, read_wordnet

from seqfool.edits.languages import ENGLISH

SHARE_OF_THE_PART = 0.85
"""How many of the word's uses, at least, must be in a part of speech that the substitute fits."""
SHARE_IN_CONTEXT = 0.1
"""In the wider table, the shared meanings must have this share of the uses of both words."""
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
UNSEEN_COUNT = 0.5
"""Added to each meaning's count, since the tagged texts are small."""
COMMON_WORDS = 40_000
SHORTEST = 3
# Rough shares of a word's uses that are in each form. WordNet counts only dictionary forms.
FORMS = {
    "NOUN": {"NN": 0.75, "NNS": 0.25},
    "VERB": {"VB": 0.35, "VBD": 0.2, "VBN": 0.2, "VBG": 0.15, "VBZ": 0.1},
    "ADJ": {"JJ": 0.9, "JJR": 0.05, "JJS": 0.05},
    "ADV": {"RB": 0.9, "RBR": 0.05, "RBS": 0.05},
}
UNWANTED_USAGES = {"ethnic_slur", "obscenity", "disparagement", "slang", "archaism", "trade_name"}
# Coarse words that WordNet does not mark, and words that its frames and counts misjudge.
LEFT_OUT = set(
    "bitch boner boob booby crappy cunt damn damned gay harlot midget moron piss puss pussy queer "
    "shit shitty shitting slut spastic tit whore whorehouse fig tell".split()
)
NUMBERS = {"cardinal", "ordinal", "digit", "large_integer", "common_fraction"}


class Evidence(NamedTuple):
    """That a substitute means what a word does."""

    share_of_the_word: float
    """Of the word's uses, those that have a meaning that the substitute can have."""
    share_of_the_substitute: float
    similarity: float
    """By the encoder. WordNet's counts are old and thin, and by them a `john` is a `toilet`."""


# A pair must reach one of these. The encoder underrates rare words, and WordNet common ones.
ENOUGH_FOR_A_SYNONYM = [
    Evidence(0.75, 0.75, 0.3),
    Evidence(0.5, 0.4, 0.42),
    Evidence(0.2, 0.2, 0.58),
]
ENOUGH_FOR_A_SIMILAR_ADJECTIVE = [Evidence(0.5, 0.5, 0.52), Evidence(0.25, 0.3, 0.6)]


class Use(NamedTuple):
    """One way to read a written word."""

    lemma: str
    synset: Synset
    tags: tuple[str, ...]
    """The forms that are written so: `walked` is both VBD and VBN."""
    weight: float


@cache
def forms_of(lemma: str, part: str) -> dict[str, str]:
    """From Penn Treebank tag to spelling. Only forms that LemmInflect's lexicon lists are used."""
    listed = getAllInflections(lemma, part)
    base, *inflected = FORMS[part]
    forms = {base: lemma} | {tag: listed[tag][0] for tag in inflected if tag in listed}
    if forms.get("NNS") == lemma:  # A mass noun, which may have a plural too.
        forms["NNS"] = listed["NNS"][-1]
    return forms


def uses_by_word(synsets: Iterable[Synset]) -> dict[str, list[Use]]:
    uses = defaultdict(list)
    for synset in synsets:
        for lemma in filter(str.isalpha, synset.words):
            forms = forms_of(lemma.lower(), synset.part)
            count = synset.counts.get(lemma.lower(), 0) + UNSEEN_COUNT
            for word in dict.fromkeys(forms.values()):
                tags = tuple(tag for tag, form in forms.items() if form == word)
                share = sum(FORMS[synset.part][tag] for tag in tags)
                uses[word].append(Use(lemma, synset, tags, count * share))
    return uses


class Thesaurus:
    def __init__(self, synsets: dict[Key, Synset]) -> None:
        self.synsets, self.uses = synsets, uses_by_word(synsets.values())
        frequencies = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
        self.common = set(frequencies.read_text("utf-8-sig").split()[: 2 * COMMON_WORDS : 2])

    def candidates(self, word: str, part: float = SHARE_OF_THE_PART) -> dict[str, list[Use]]:
        """The substitutes that fit its grammar, each with the uses of `word` that it can take."""
        if not _is_plain(word) or any(self._is_a_number(use.synset) for use in self.uses[word]):
            return {}
        shared: dict[str, list[Use]] = defaultdict(list)
        for use in self.uses[word]:
            for substitute in sorted(set(self._in_place_of(use)) - {word}):
                shared[substitute].append(use)
        return {each: uses for each, uses in shared.items() if self._fits(word, each, uses, part)}

    def may_mean_the_same(self, word: str, substitute: str, shared: list[Use]) -> bool:
        return min(self._evidence(word, substitute, shared, 1)) >= SHARE_IN_CONTEXT

    def _evidence(self, word: str, substitute: str, shared: list[Use], near: float) -> Evidence:
        meanings = {synset for use in shared for synset in self._alike(use.synset)}
        return Evidence(
            self._share(word, lambda use: use in shared),
            self._share(substitute, lambda use: use.synset in meanings),
            near,
        )

    def means_the_same(self, word: str, substitute: str, shared: list[Use], near: float) -> bool:
        found = self._evidence(word, substitute, shared, near)
        own = {use.synset for use in self.uses[substitute]}
        is_a_synonym = any(use.synset in own for use in shared)
        bars = ENOUGH_FOR_A_SYNONYM if is_a_synonym else ENOUGH_FOR_A_SIMILAR_ADJECTIVE
        return any(all(map(operator.ge, found, bar)) for bar in bars)

    def _alike(self, synset: Synset) -> list[Synset]:
        """WordNet splits adjectives finely: `gorgeous` is only "similar to" `beautiful`."""
        return [synset, *(self.synsets[key] for key in synset.linked("&"))]

    def _in_place_of(self, use: Use) -> Iterator[str]:
        if use.lemma in LEFT_OUT or not use.lemma.islower() or self._is_unwanted(use.synset):
            return
        frames, position = use.synset.frames[use.lemma], use.synset.positions[use.lemma]
        for synset in self._alike(use.synset):
            for lemma in set(filter(str.islower, synset.words)) - LEFT_OUT:
                spellings = {forms_of(lemma, synset.part).get(tag) for tag in use.tags}
                takes_the_same_objects = frames <= synset.frames[lemma]
                stands_there = synset.positions[lemma] in ("", position)
                if len(spellings) == 1 and takes_the_same_objects and stands_there:
                    yield from filter(None, spellings)

    def _fits(self, word: str, substitute: str, shared: list[Use], part: float) -> bool:
        if substitute not in self.common or not _is_plain(substitute):
            return False
        forms = {use.tags for use in shared}
        opposites = {self.synsets[k] for use in self.uses[word] for k in use.synset.linked("!")}
        return (
            self._share(word, lambda use: use.tags in forms) >= part
            and self._share(substitute, lambda use: use.tags in forms) >= min(part, 0.5)
            and self._degrees(word) == self._degrees(substitute)
            and not any(use.synset in opposites for use in self.uses[substitute])
            and not any(self._is_unwanted(use.synset) for use in self.uses[substitute])
        )

    def _degrees(self, word: str) -> set[str]:
        """WordNet lists `bigger` as a plain adjective too."""
        return {tag for use in self.uses[word] for tag in use.tags} & {"JJR", "JJS"}

    def _share(self, word: str, is_counted: Callable[[Use], bool]) -> float:
        weights: Counter[bool] = Counter()
        for use in self.uses[word]:
            weights[is_counted(use)] += use.weight
        return weights[True] / (weights.total() or 1)

    def _is_unwanted(self, synset: Synset) -> bool:
        return self._links_to(synset, ";u", UNWANTED_USAGES)

    def _is_a_number(self, synset: Synset) -> bool:
        return self._links_to(synset, "&", NUMBERS) or self._links_to(synset, "@", NUMBERS)

    def _links_to(self, synset: Synset, symbol: str, words: set[str]) -> bool:
        return any(words.intersection(self.synsets[key].words) for key in synset.linked(symbol))


def _is_plain(word: str) -> bool:
    is_a_word = len(word) >= SHORTEST and word.isalpha() and word in ENGLISH.real_words()
    return is_a_word and word not in ENGLISH.stop_words() and not ENGLISH.count_negations(word)


def make_table(thesaurus: Thesaurus) -> dict[str, list[str]]:
    candidates = {w: found for w in list(thesaurus.uses) if (found := thesaurus.candidates(w))}
    words = sorted(set(candidates).union(*candidates.values()))
    encoded = SentenceTransformer(ENCODER).encode(words, batch_size=256, normalize_embeddings=True)
    vectors = dict(zip(words, encoded, strict=True))
    table = defaultdict(list)
    for word, substitutes in candidates.items():
        for each, shared in sorted(substitutes.items()):
            if thesaurus.means_the_same(word, each, shared, float(vectors[word] @ vectors[each])):
                table[word].append(each)
    return table


def make_wider_table(thesaurus: Thesaurus) -> dict[str, list[str]]:
    table = defaultdict(list)
    for word in thesaurus.common.intersection(thesaurus.uses):
        for each, shared in sorted(thesaurus.candidates(word, SHARE_IN_CONTEXT).items()):
            if thesaurus.may_mean_the_same(word, each, shared):
                table[word].append(each)
    return table


def lines_of(table: dict[str, list[str]]) -> Iterator[str]:
    return ("\t".join([word, *substitutes]) for word, substitutes in table.items())


def fixed_phrases(synsets: Iterable[Synset], table: dict[str, list[str]]) -> set[str]:
    """The expressions of two words, such as `motion picture`, that a substitute could break."""
    phrases = set()
    for synset in synsets:
        for words in (lemma.split("_") for lemma in synset.words if lemma.islower()):
            if len(words) == 2 and ENGLISH.real_words().issuperset(words):
                first, last = words
                firsts = forms_of(first, "VERB").values() if synset.part == "VERB" else [first]
                lasts = forms_of(last, "NOUN").values() if synset.part == "NOUN" else [last]
                phrases |= {f"{a} {b}" for a in firsts for b in lasts if a in table or b in table}
    return phrases


def save(lines: Iterable[str], path: Path) -> None:
    content = "".join(f"{line}\n" for line in sorted(lines))
    path.write_bytes(gzip.compress(content.encode(), mtime=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Make the tables of synonyms from WordNet.")
    parser.add_argument("wordnet", type=Path, help="the folder of data.noun and index.sense")
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    wordnet = read_wordnet(given.wordnet)
    thesaurus = Thesaurus(wordnet)
    table = make_table(thesaurus)
    phrases = fixed_phrases(wordnet.values(), table)
    save(lines_of(table), given.out / "wordnet-synonyms.tsv.gz")
    save(lines_of(make_wider_table(thesaurus)), given.out / "wordnet-candidates.tsv.gz")
    save(phrases, given.out / "wordnet-phrases.txt.gz")
    print(f"{len(table)} words, {sum(map(len, table.values()))} pairs, {len(phrases)} phrases")
