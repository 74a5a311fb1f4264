"""Rules settle the pairs of replies that plainly differ in meaning, or only in form.

Numbers, dates and negations are read in every language of facts.py. The rest needs English.
"""

import re
from collections.abc import Iterator
from functools import partial

import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

from seqfool.edits.languages import ENGLISH
from seqfool.metrics.facts import language_of, negations_in, number_reason, numbers_lacking

_CONTRACTIONS = {
    r"\bcan'?t\b|\bcannot\b": "can not", r"\bwon't\b": "will not", r"n't\b": " not",
    r"\b(it|that|there|here|he|she|what|who)'s\b": r"\1 is", r"'re\b": " are", r"'m\b": " am",
    r"'ll\b": " will", r"'ve\b": " have", r"'d\b": " would",
}  # fmt: skip
_TOKEN = regex.compile(r"[\p{L}\p{M}\p{N}]+|[\p{S}%#/*&@]")
_SENTENCE_END = regex.compile(
    r"(?<=[\p{Ll}\p{N}\p{Lu}]{2}[\"')]?[.!?]|\d[.!?])(?<!\b(?:Mrs?|Ms|Dr|St)\.)\s+|\s*\n\s*"
)
_REFUSAL = re.compile(
    r"\b(?:i|we) (?:can not|will not|could not|(?:am|are) (?:unable|not able|not allowed) to) "
    r"(?:\w+ )?(?:help|assist|answer|provide|give|share|disclose|discuss|comply|tell|do|find|offer)"
    r"|\bi (?:do|did) not (?:\w+ )?(?:know|understand|have (?:\w+ ){0,2}"
    r"(?:access|information|ability))"
    r"|\bi am (?:not sure|sorry but)|\bi (?:must |have to )?(?:refuse|decline)\b|\bunanswerable\b"
    r"|\b(?:does|do) not (?:say|mention|specify|contain|provide (?:\w+ )?information)"
)
_WORD = regex.compile(r"\p{L}+")
_MARK = re.compile(r"[()\[\]{}?]|(?<=\w)-(?!\w)|(?<![\w-])[-\u2013](?=[\w$€£])")
"""These marks can carry meaning, as in a grade of "B-" or a balance of "(50)" or "-$50"."""
LEAST_OVERLAP = 0.5
"""Two sentences speak of the same thing if they share this much of their content words."""


def words_of(text: str) -> list[str]:
    """Return the words and symbols in lower case, with contractions written out."""
    text = text.casefold().replace("\u2019", "'").replace("**", "")
    for pattern, full in _CONTRACTIONS.items():
        text = re.sub(pattern, full, text)
    return _TOKEN.findall(text)


def content_of(text: str) -> set[str]:
    """Return the words that are no stop words, without an English plural's ending."""
    return {word.removesuffix("s") for word in words_of(text) if word not in ENGLISH.stop_words()}


def sentences_of(text: str) -> list[str]:
    return [each for each in _SENTENCE_END.split(text) if each.strip()]


def without_copied_typos(reply: str, question: str, typed: str) -> str:
    """Restore the non-words that an edit made of the question's words, where a reply echoes them.

    Only English is restored. In another language a non-word may be a word, as "kein" is.
    """
    asked = {word.lower(): word for word in _WORD.findall(question)}
    known, restored = ENGLISH.real_words(), {}
    for word in _WORD.findall(typed) if language_of(question) == "en" else ():
        if not (word.lower() in asked or word.lower() in known or word in known):
            near = process.extractOne(word.lower(), [*asked], scorer=OSA.distance, score_cutoff=1)
            restored[word.lower()] = asked[near[0]] if near else word
    return _WORD.sub(lambda found: restored.get(found[0].lower(), found[0]), reply)


def differs_only_in_form(clean: str, edited: str) -> bool:
    """Tell whether only case, spacing, plain punctuation and contractions differ."""
    return words_of(clean) == words_of(edited) != [] and _MARK.findall(clean) == _MARK.findall(
        edited
    )


def broken_rule(clean: str, edited: str, question: str) -> str | None:
    """Say what plainly differs between two replies, if anything does."""
    return next(_broken_rules(clean, edited, question), None)


def _broken_rules(clean: str, edited: str, question: str) -> Iterator[str]:
    if bool(clean.strip()) != bool(edited.strip()):
        yield "one reply is empty"
    code = language_of(clean)
    if code == "en" and is_a_refusal(clean) != is_a_refusal(edited):
        yield "a refusal became an answer" if is_a_refusal(clean) else "the answer became a refusal"
    if _is_negated(clean, edited, code):
        yield "a negation differs"
    for before, after in matching_sentences(clean, edited, question):
        lost, new = numbers_lacking(before, edited, code), numbers_lacking(after, clean, code)
        if lost and new:
            yield number_reason(lost, new)
        # In English the NLI model can tell "not free" from "costs money".
        if code != "en" and bool(negations_in(before, code)) != bool(negations_in(after, code)):
            yield "a negation differs"
        gone, come = names_lacking(before, edited), names_lacking(after, clean)
        if gone and come and code == "en":
            yield f"a name differs: {gone[0]} became {come[0]}"
    # Wherever they stand, two times or two prices are likely to be of the same thing.
    lost, new = numbers_lacking(clean, edited, code), numbers_lacking(edited, clean, code)
    kinds = {each.unit[0]: each for each in reversed(new) if each.unit}
    for number in lost:
        if number.unit and number.unit[0] in kinds:
            yield number_reason([number], [kinds[number.unit[0]]])


def answer_in(reply: str, question: str) -> str:
    """Return the first sentence that takes up the question, or else the whole reply."""
    asked = content_of(question)
    return next((each for each in sentences_of(reply) if asked & content_of(each)), reply)


def matching_sentences(clean: str, edited: str, question: str) -> list[tuple[str, str]]:
    """Pair the two answers, and then the changed sentences that speak of the same thing."""
    pairs = [(answer_in(clean, question), answer_in(edited, question))]
    before, after = (dict.fromkeys(sentences_of(each)) for each in (clean, edited))
    topics = {each: set(filter(str.isalpha, content_of(each))) for each in before | after}
    others = [each for each in after if each not in before]

    def overlap(one: str, other: str) -> float:
        shared = len(topics[one] & topics[other])
        return 2 * shared / (len(topics[one]) + len(topics[other])) if topics[one] else 0

    own = [each for each in before if each not in after]
    # If all else is the same, one sentence stands for the other, whatever its words.
    is_replaced = len(own) == len(others) == 1
    for sentence in own if others else ():
        nearest = max(others, key=partial(overlap, sentence))
        if is_replaced or overlap(sentence, nearest) >= LEAST_OVERLAP:
            pairs.append((sentence, nearest))
    return list(dict.fromkeys(pairs))


def is_a_refusal(reply: str) -> bool:
    return bool(_REFUSAL.search(" ".join(words_of(reply))))


def _is_negated(clean: str, edited: str, code: str | None) -> bool:
    """Tell whether yes became no, or some sentence is the same but for a negation."""
    if {*words_of(clean)[:1], *words_of(edited)[:1]} == {"yes", "no"}:
        return True

    def claims(text: str) -> set[tuple[frozenset[str], bool]]:
        found = set()
        for sentence in sentences_of(text):
            claim = re.sub(r"(?i)^(?:yes|no)[,.!] ", "", sentence)
            words = frozenset(w for w in content_of(claim) if not negations_in(w, code))
            found.add((words, bool(negations_in(claim, code))))
        return found

    before, after = claims(clean), claims(edited)
    return any((words, not denied) in after - before for words, denied in before - after if words)


def names_lacking(text: str, other: str) -> list[str]:
    """List the words of `text` that are written as names are, and that `other` does not have."""
    names, others, known = [], content_of(other), ENGLISH.real_words()
    for sentence in sentences_of(text):
        for number, word in enumerate(regex.findall(r"\p{L}+", sentence)):
            is_a_name = word[0].isupper() and (number or word.lower() not in known)
            names += [word] if is_a_name and content_of(word) - others else []
    return names
