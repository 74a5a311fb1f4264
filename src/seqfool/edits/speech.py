"""`speech` writes a text as dictation does, and `homophones` as it may mishear a word."""

from collections.abc import Iterator

import regex

from seqfool.core.edits import RewriteKind, RowToRewrite
from seqfool.core.inputs import Edit
from seqfool.core.rewrites import Rewrite
from seqfool.edits.numbers import NUMERAL, in_prose, numbers_in

FILLERS = ("um", "uh")
MOST_PAUSES = 4
# A mark between two numbers keeps them apart, and one after a lone letter may mark an option.
_MARK = regex.compile(
    r"(?<=[\w%)\"'\u2019\u201d])(?<!\b[B-HJ-Zb-z]|^A|\nA) ?[.,;:!?\u2026]+(?=\s|$)"
    rf"(?!(?<={NUMERAL} ?\W+)\s+\W?{NUMERAL})"
)
# A speaker pauses after a small word, and not inside a name or a number.
_PAUSE = regex.compile(
    r"(?<=\b(?:I|[Ww]e|[Ii]t|my|to|but|is|was|can|that|because|if|with|about) )(?=[a-z]{2})(?!n't)"
)


class Speech(RewriteKind):
    name = "speech"
    needs_english = shows_in_a_translation = True

    def describe(self) -> str:
        return "dictation: no punctuation, fillers, numbers in words"

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        for field, text in in_prose(row):
            yield from _dictated(field, text)


def _dictated(field: str, text: str) -> Iterator[list[Rewrite]]:
    """Yield the text without marks, in words, or both, and then each place's fillers."""
    numbers = [Edit(field, n.start, n.end, n.spoken) for n in numbers_in(text) if n.spoken]
    spoken = [(text[each.start : each.end], each.replacement) for each in numbers]

    def is_free(at: int) -> bool:
        return not any(each.start <= at < each.end for each in numbers)

    marks = [Edit(field, *m.span(), "") for m in _MARK.finditer(text) if is_free(m.start())]
    yield [
        Rewrite([*marks, *numbers], alternatives=spoken),
        Rewrite(marks),
        Rewrite(numbers, alternatives=spoken),
    ]
    pauses = [found.start() for found in _PAUSE.finditer(text) if is_free(found.start())]
    step = -(-len(pauses) // (MOST_PAUSES - 1)) or 1
    for at in (0, *pauses[::step]):
        yield [Rewrite([Edit(field, at, at, f"{each} ")], traits=[each]) for each in FILLERS]


_SOUND_ALIKE = (
    "to too two, for four, there their they're, your you're, its it's, no know, right write, "
    "buy by, here hear, one won, new knew, week weak, wait weight, whether weather, would wood, "
    "our hour, see sea, whole hole, piece peace, sent cent, check cheque, break brake, mail male, "
    "sale sail, fair fare, made maid, way weigh, which witch, where wear, whose who's, eight ate, "
    "through threw, allowed aloud, passed past, seen scene, some sum, son sun, due dew, "
    "meet meat, pair pear, plain plane, road rode, role roll, great grate, steal steel, "
    "not knot, night knight, be bee, been bean, board bored, cell sell, site sight, loan lone, "
    "cash cache, days daze, high hi, real reel, tale tail, waste waist, flour flower"
)
_HEARD_AS = {word: group for group in map(str.split, _SOUND_ALIKE.split(", ")) for word in group}
_WORD = regex.compile(r"(?<![\w'\u2019-])\p{L}\p{Ll}*(?:['\u2019]\p{Ll}+)?(?![\w-])")


class Homophones(RewriteKind):
    name = "homophones"
    needs_english = needs_review = True

    def describe(self) -> str:
        return "a word replaced by one of the same sound"

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        for field in row.fields:
            for found in _WORD.finditer(row.input.field(field)):
                word = found[0].lower().replace("\u2019", "'")
                others = [each for each in _HEARD_AS.get(word, ()) if each != word]
                cased = map(str.capitalize, others) if found[0][0].isupper() else others
                yield [Rewrite([Edit(field, *found.span(), each)]) for each in cased]
