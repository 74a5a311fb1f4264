"""Tell whether a given name is of someone who is known only from the row.

Only such a name may change, since the answer about a real person, a place or a thing depends on it.
The row must give a sign of that: it introduces the person, is a word problem, or tells of them with
no mention of anyone or anything well known. In doubt, the name stays.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import regex

from seqfool.core.example import CHOICES
from seqfool.core.inputs import MAIN_FIELD
from seqfool.edits.languages import ENGLISH, bundled
from seqfool.edits.numbers import NUMERAL

Place = tuple[str, int, int]
"""A place is a field, with a start and an end in it."""


class Name(NamedTuple):
    name: str
    gender: str
    """A name that is usual for women and for men has none."""
    origin: str
    """Only a name that has an origin is put in."""
    ambiguous: str = ""
    """This is set if the name by itself is often a surname, or a celebrity's."""


@cache
def given_names() -> Mapping[str, Name]:
    rows = (line.split("\t") for line in bundled("given-names.tsv").decode().splitlines())
    return {row[0]: Name(*row) for row in rows}


def _any_of(words: str) -> str:
    return rf"\b(?:{'|'.join(words.split())})\b"


WORD = regex.compile(
    r"(?<![\w@#/'\u2019-]|\w\.)\p{L}\p{Ll}+(?:-\p{Ll}+)?(?![\w@/-]|\.+\w*@|\.\w)",
)
"""A name is such a word, with a capital or without. It is no part of an address or a handle."""
_OPENERS = _any_of(
    "If When While Since Because After Before Then So And But Or Yesterday Today Does Did Is "
    "Was Can Could Will Would Should Has Had Hi Hello Hey Dear Thanks Ask Tell Call Pay Send Email "
    "By For With From To On As Only Also Later Now Both However Once Suppose Although Meanwhile I"
)
_RELATION = _any_of(
    "(?:boy|girl)?friend (?:grand)?(?:son|daughter) brother sister cousin wife husband partner "
    "niece nephew neighbou?r colleague co-?worker roommate flatmate classmate boss landlord client"
)
_STAFF = _any_of("waiter waitress server bartender cashier receptionist driver agent manager host")
_SAYS_THEIR_NAME = regex.compile(r"(?i)\bmy name(?: is| ?['\u2019] ?s) $")
_INTRODUCED = regex.compile(
    rf"(?i)(?:\b(?:my|our) (?:\w+ )?(?:{_RELATION}|{_STAFF})(?: ?,)?|\bmy name['\u2019]s"
    r"|(?:^|[.!?,] )I(?: a|['\u2019])m|\b(?:my|his|her) name (?:is|was)) $"
)
# A title, a first name, an article or a journey comes before a real person, a place or a thing.
_PART_OF_MORE_BEFORE = regex.compile(
    rf"(?:\b(?!{_OPENERS} )\p{{Lu}}[\w-]* |\b(?:\p{{Lu}}|(?i:St|Mt|Drs?|Mr?s?|Prof)) ?\. "
    r"|\b(?:the|an?|in|de|van|von|president|king|queen|saint|my|your|our|this) |[\"\u201c&] ?"
    r"|\b(?:travel\w*|fl[yei]\w*|moved|went|go|going|trip|drove|driving|been) (?:to|from) )$"
)
_PART_OF_MORE_AFTER = regex.compile(
    r" (?:(?:of|the|de|del|la|van|von|bin|ibn|al|&)[ -])?\p{Lu}| ?['\u2019] ?s \p{Lu}| \d{4}\b"
    r"|, (?:the )?(?:King|Queen|Prince|Princess|Duke|Earl|Lord|Lady|Bishop)\b"
)
_IS_A_LIKENESS = regex.compile(r"\b(?:(?:look|sound)\w*(?: \w+){0,2} like|the (?:best|new|real)) $")
_IS_A_SHOP = regex.compile(r" ?['\u2019] ?s(?: ?[.,!?]| (?:is|was|has|for|and|\w+(?:ing|ed))\b|$)")
_NEXT_WORD = regex.compile(r" (\p{Ll}{4,})\b(?!['\u2019])")
# Without capitals, only words that are no part of any name show where one starts and ends.
_VERBS = _any_of(
    "says? said tells? told asks? asked calls? called thanks? thanked pays? paid sends? sent owes? "
    "owed gives? gave gets? got takes? took wants? wanted needs? needed helps? helped meets? met "
    "knows? knew thinks? thought makes? made go(?:es)? went comes? came buys? bought sells? sold "
    "loves loved likes liked lost left keeps kept uses used works worked lives lived promises "
    "promised wears looks seems tried tries received ordered booked spoke e?mailed texted forgot"
)
_SMALL_WORDS = _any_of(
    "and or but if because when while since unless so that than to for with from about is was are "
    "were has have had does did do can could will would should"
)
_BEFORE_IN_LOWER_CASE = regex.compile(
    rf"(?i)(?:^|[,;:!?(\n]|\w\w ?\.|{_VERBS}|{_SMALL_WORDS}|{_RELATION}|{_STAFF}|{_OPENERS}"
    r"|\b(?:love|wow|poor|named|e?mail|text|remind|invite|thank you))\s*$"
)
_AFTER_IN_LOWER_CASE = regex.compile(
    rf"\s*(?:$|[,;:!?)\n]|\.(?!\w)|['\u2019] ?s\b|{_VERBS}|{_SMALL_WORDS}"
    r"|(?:is|was|has|does|did|ca|wo|could|would)n['\u2019]?t\b"
    r"|\b(?:an?|my|our|your|his|her|at|on|who|just|also|still|never|yesterday|today|please)\b|[$\d])"
)
_SENTENCE = regex.compile(r"(?:[^.?!\n]|\.(?=\d))+[.?!]*")
_ASKS = regex.compile(
    r"(?i)\?|^\s*"
    + _any_of(
        "who whom whose what whats which where why how name explain describe tell list calculate "
        "find is was are were do does did can has"
    )
)
_ASKS_ABOUT = regex.compile(
    r"(?i)\b(?:know|wonder\w*|ask|tell (?:me|us)|remind me|learn|read|find out|curious|explain)\b"
    r".*\b(?:who|what|which|where|when|why|how|whether|about)\b"
)
_IS_PERSONAL = regex.compile(r"(?i)\b(?:I|my|we|our)\b|(?<!\b(?:tell|give|show) )\bme\b")
_ASKS_FOR_A_NUMBER = regex.compile(
    r"(?i)\b(?:how (?:many|much|\w+ (?:is|are|was|will|would|did|does))|calculate|(?:what|find)\b"
    r"[^.?]*\b(?:total|number|cost|price|percent\w*|average|ages?|amount|sum|speed|difference))\b"
)
_YEAR = regex.compile(r"(?<![$\u00a3\u20ac\d.,])\b(?:1\d|20)\d\ds?\b")
# People are known by their first names alone in history and scripture, on screen and in sport.
_OF_FAME = regex.compile(
    "(?i)"
    + _any_of(
        "born died reign\\w* ruled throne king queen emperor prophet apostle disciples? bible god "
        "myth\\w* centur(?:y|ies) war battle defeated conquered killed invented discovered founded "
        "argued theory wrote poems? novels? author painted composed election president movies? "
        "films? filmmakers? director directed act(?:or|ress)e?s? cast starring stars? role remake "
        "performances? screenplay episodes? season series tv songs? albums? sang singer band "
        "videos? vlog channel fans? fights? famous hurricane worth meaning origin jesus"
    )
    + r"|\b(?:this|the|that|his|her|\w+['\u2019]s) show\b|\b(?:nick)?names? (?:for|of)\b"
)
_PROPER = regex.compile(r"(?<![\w'\u2019])\p{Lu}\p{Ll}+")
_CALENDAR = regex.compile(
    r"\w+days?|(?:Jan|Febr)uary|March|April|May|Ju(?:ne|ly)|August|\w+[mo]ber"
)
_JOINED = regex.compile(r" (?:and|&) (\p{L}{3,})\b|(?<=\b(\p{L}{3,}) (?:and|&) \p{L}+)")
LONGEST_PROBLEM = 1000


def is_made_up(name: Name, places: Sequence[Place], texts: Mapping[str, str]) -> bool:
    """Tell whether every use of a name is of someone who is known only from the row."""
    whole, is_a_problem = "\n".join(texts.values()), _is_a_word_problem(texts)
    words = [WORD.match(texts[field], start) for field, start, _ in places]
    if not all(word and word[0].capitalize() == name.name for word in words):
        return False
    befores = [texts[field][max(start - 40, 0) : start] for field, start, _ in places]
    if len(places) == 1 and _SAYS_THEIR_NAME.search(befores[0]):
        return True
    is_a_word = name.name.lower() in ENGLISH.real_words()
    if is_a_word and len({word[0] for word in words if word}) > 1:
        return False  # It stands both as a name and as a word.
    if not all(_stands_alone(texts[f], start, end, is_a_problem) for f, start, end in places):
        return False
    if any(map(_INTRODUCED.search, befores)):
        return True
    sentences = [_sentence_at(texts[field], end) for field, _, end in places if field != CHOICES]
    if not any(map(_tells_of_them, sentences)):
        return False
    if is_a_problem:
        return not any(_YEAR.search(each) and _OF_FAME.search(each) for each in sentences)
    if (
        name.ambiguous
        or _OF_FAME.search(whole)
        or any(_is_paired(texts[f], e) for f, _, e in places)
    ):
        return False
    is_personal = any(map(_IS_PERSONAL.search, sentences)) and len(whole) <= LONGEST_PROBLEM
    return is_personal or not (_YEAR.search(whole) or _names_something_else(whole))


def _is_a_word_problem(texts: Mapping[str, str]) -> bool:
    """Tell whether a short text gives some numbers, and then asks. Its people are made up."""
    text = texts.get(MAIN_FIELD, "")
    if sum(map(len, texts.values())) > LONGEST_PROBLEM:
        return False
    numbers = regex.findall(rf"{NUMERAL}+|\b(?i:twice|half|dozen)\b", _YEAR.sub("", text))
    return bool(numbers[1:] and _ASKS_FOR_A_NUMBER.search(text))


def _stands_alone(text: str, start: int, end: int, is_a_problem: bool) -> bool:
    """Tell whether a name has no surname, title or noun that makes it part of a longer one."""
    before = text[max(start - 40, 0) : start]
    if _PART_OF_MORE_BEFORE.search(before) or _PART_OF_MORE_AFTER.match(text, end):
        return False
    after = _NEXT_WORD.match(text, end)
    if after and after[1] not in ENGLISH.real_words():
        return False  # It may be a surname, typed in lower case.
    if not is_a_problem and (_IS_A_LIKENESS.search(before) or _IS_A_SHOP.match(text, end)):
        return False
    if text[start].isupper():
        return True
    if is_a_problem:
        beside = [*regex.findall(r"(\p{L}+) $", before), *regex.findall(r"^ (\p{L}+)", text[end:])]
        return all(word.lower() in ENGLISH.real_words() or len(word) < 3 for word in beside)
    return bool(_BEFORE_IN_LOWER_CASE.search(before) and _AFTER_IN_LOWER_CASE.match(text, end))


def _sentence_at(text: str, at: int) -> str:
    return next(each[0] for each in _SENTENCE.finditer(text) if each.end() >= at)


def _tells_of_them(sentence: str) -> bool:
    """Tell whether a sentence says something of a person, or of the writer's own affairs."""
    if _ASKS_ABOUT.search(sentence):
        return False
    gives_a_premise = regex.match(r"(?i)\s*if\b.*,", sentence)
    return bool(gives_a_premise or _IS_PERSONAL.search(sentence)) or not _ASKS.search(sentence)


def _is_paired(text: str, end: int) -> bool:
    """Tell whether the name is one of a pair with an unusual name, as a title's may be."""
    found = _JOINED.match(text, end)
    other = (found[1] or found[2]) if found else ""
    return bool(other) and not (other.lower() in ENGLISH.real_words() or _is_usual(other))


def _is_usual(word: str) -> bool:
    name = given_names().get(word.capitalize())
    return name is not None and not name.ambiguous


def _names_something_else(text: str) -> bool:
    """Tell whether a text has any proper noun but usual given names and those of the calendar."""
    for found in _PROPER.finditer(text):
        word, before = found[0], text[max(found.start() - 4, 0) : found.start()]
        opens = not regex.search(r"[\w,] $", before) and word.lower() in ENGLISH.real_words()
        if not (opens or _is_usual(word) or _CALENDAR.fullmatch(word)):
            return True
    return False
