"""A synonym edit replaces a word by its entry in WordNet, or in the user's own table."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

from seqfool.core.edits import EditKind, Slot
from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.words import Word, plain_word
from seqfool.edits.languages import bundled
from seqfool.options.editing import WORDNET_CHECKED, WORDNETS, Thesaurus

_SILENT_H = re.compile(r"heir|honest|hono|hour(?!i)")
_SOUNDS_LIKE_Y_OR_W = re.compile(
    r"e[uw]|on(?:ce|e|eself|etime)\b|unanim|uni(?![dmn]|ron)|u[bfklrstv][aeiou]|ukr"
)


def article_for(word: str) -> str:
    """Return `a` or `an`, by the first sound of an English word."""
    word = word.lower()
    starts_with_a_vowel = word.startswith(tuple("aeiou")) and not _SOUNDS_LIKE_Y_OR_W.match(word)
    return "an" if starts_with_a_vowel or _SILENT_H.match(word) else "a"


SENTENCE_ENDS = tuple(".!?:\n")
QUOTES = " \t\"'\u201c\u201d\u2018\u2019()[]"


@dataclass(frozen=True)
class SubstituteSynonym(EditKind):
    """A substitute takes the capitals of the word that it replaces, and `a` or `an` follows it."""

    table: Mapping[str, Sequence[str]] = field(repr=False)
    source: str
    keeps_names: bool = False
    fixed_phrases: frozenset[str] = field(default=frozenset(), repr=False)
    """These pairs of words, such as `special effects`, are left alone."""
    needs_review: bool = False
    name = "substitute"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        words = language.words(text)
        kept: set[int] = set()
        for at, (first, second) in enumerate(pairwise(words)):
            if " ".join(text[first.start : second.end].lower().split()) in self.fixed_phrases:
                kept |= {at, at + 1}
        for at, word in enumerate(words):
            if at in kept or (self.keeps_names and _is_a_name(text, words, at)):
                continue
            substitutes = self._substitutes(text[word.start : word.end])
            article = words[at - 1] if at and language.code == "en" else None
            if article and text[article.start : article.run_end].lower() in ("a", "an"):
                substitutes, with_article = _by_article(text, article, word, substitutes)
                if with_article:
                    yield Slot(article.start, word.end, with_article, self.name, at)
            if substitutes:
                yield Slot(word.start, word.end, substitutes, self.name, at)

    def puts_in(self) -> str:
        return self.source

    def _substitutes(self, word: str) -> list[str]:
        """Look a word up. An entry with capitals is only for the word that is written just so."""
        word = plain_word(word)
        found = [] if word.islower() else list(self.table.get(word, ()))
        found += [_with_capitals_of(word, each) for each in self.table.get(word.lower(), ())]
        return [each for each in dict.fromkeys(found) if each != word]


def _with_capitals_of(word: str, substitute: str) -> str:
    if word.isupper() and len(word) > 1:
        return substitute.upper()
    if word[:1].isupper():
        return substitute[:1].upper() + substitute[1:]
    return substitute


def _is_a_name(text: str, words: Sequence[Word], at: int) -> bool:
    """Tell whether a word has a capital that the start of a sentence does not explain."""

    def is_capitalised(word: Word) -> bool:
        return text[word.start].isupper() and not text[word.start : word.end].isupper()

    if not is_capitalised(words[at]):
        return False
    gap = text[words[at - 1].run_start : words[at].start].rstrip(QUOTES) if at else ""
    starts_a_sentence = not gap or gap.endswith(SENTENCE_ENDS)
    return not starts_a_sentence or any(map(is_capitalised, words[at + 1 : at + 2]))


def _by_article(
    text: str, article: Word, word: Word, substitutes: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the substitutes that fit the article, and the others after the article they need."""
    old, gap = text[article.start : article.end], text[article.end : word.start]
    is_shouted = old.isupper() and text[word.start : word.end].isupper()
    fitting, others = [], []
    for each in substitutes:
        needed = article_for(each)
        if needed == old.lower():
            fitting.append(each)
        else:
            new = needed.upper() if is_shouted else _with_capitals_of(old, needed)
            others.append(new + gap + each)
    return fitting, others


@cache
def _wordnet(table: str = "wordnet-synonyms.tsv.gz") -> SubstituteSynonym:
    rows = (line.split("\t") for line in bundled(table).decode().splitlines())
    return SubstituteSynonym(
        {word: substitutes for word, *substitutes in rows},
        "synonyms from WordNet",
        keeps_names=True,
        needs_review=True,
        fixed_phrases=frozenset(bundled("wordnet-phrases.txt.gz").decode().splitlines()),
    )


def wordnet_candidates() -> SubstituteSynonym:
    """Return the wider table. It has rarer senses too, so the sentence must choose among them."""
    return _wordnet("wordnet-candidates.tsv.gz")


def wordnet_fingerprint() -> str:
    content = bundled("wordnet-synonyms.tsv.gz") + bundled("wordnet-phrases.txt.gz")
    return hashlib.sha256(content).hexdigest()


def synonyms_from(given: Thesaurus, language: Language) -> SubstituteSynonym:
    """Return the kind of edit for one of WORDNETS, or a table that `read_thesaurus` has read."""
    if isinstance(given, Mapping):
        return SubstituteSynonym(given, "the synonyms of --synonyms")
    assert given in WORDNETS
    if language.code != "en":
        raise InputError(
            f"WordNet is English, and the language is {language.name}. Give a table of your own "
            "with --synonyms FILE."
        )
    if given == WORDNET_CHECKED:
        return _wordnet()
    return replace(_wordnet(), source="unchecked synonyms from WordNet")
