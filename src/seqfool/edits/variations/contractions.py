"""English contractions, made and undone."""

from collections.abc import Iterator

import regex

from seqfool.core.language import Language
from seqfool.edits.variations.variation import Change

_NEGATED = "do does did is are was were has have had could should would must need".split()
_PERSONS = "you we they".split()
_THIRD_PERSONS = "he she it that there here what who".split()
# 'd is left out, since it may be "had" or "would".
_SHORT_FORMS = {
    **{f"{verb} not": f"{verb}n't" for verb in _NEGATED},
    **{f"{who} are": f"{who}'re" for who in _PERSONS},
    **{f"{who} have": f"{who}'ve" for who in ("i", *_PERSONS, "could", "should", "would")},
    **{f"{who} will": f"{who}'ll" for who in ("i", *_PERSONS, "he", "she", "it")},
    **{f"{who} is": f"{who}'s" for who in _THIRD_PERSONS},
    "i am": "i'm",
    "will not": "won't",
    "can not": "can't",
    "cannot": "can't",
}
_LONG_FORMS = {short: long for long, short in _SHORT_FORMS.items()}

_LONG = regex.compile(
    rf"(?<![\w'\u2019-])(?:{'|'.join(_SHORT_FORMS)})(?![\w'\u2019-])", regex.IGNORECASE
)
# Tokenised corpora write "do n't" and "it 's".
_SHORT = regex.compile(
    r"\b[a-z]+?(?: ?n['\u2019]t| ?['\u2019](?:s|re|ve|ll|m))\b", regex.IGNORECASE
)
_NEXT_WORD = regex.compile(r" \w")
_PARTICIPLE = regex.compile(
    r" (?:(?:not|never|just|already|always|\w+ly) )?"
    r"(?:been|got|had|done|gone|made|seen|come|become|said|taken|given|\w+ed)\b",
    regex.IGNORECASE,
)


def both_ways(text: str, language: Language) -> Iterator[Change]:
    if language.code != "en":
        return
    for found in _LONG.finditer(text, overlapped=True):
        short = _SHORT_FORMS.get(found[0].lower())
        # No clause ends in "it's", as it may in "isn't".
        if short and (short.endswith("n't") or _NEXT_WORD.match(text, found.end())):
            yield *found.span(), [_in_the_case_of(found[0], short)]
    for found in _SHORT.finditer(text):
        short = found[0].lower().replace(" ", "").replace("\u2019", "'")
        may_be_has = short.endswith("'s") and _PARTICIPLE.match(text, found.end())
        if short in _LONG_FORMS and not may_be_has:
            yield *found.span(), [_in_the_case_of(found[0], _LONG_FORMS[short])]


def _in_the_case_of(old: str, new: str) -> str:
    return new.upper() if old.isupper() else old[0] + new[1:]
