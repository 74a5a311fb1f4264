"""Whether an English word takes `a` or `an`, which goes by its first sound."""

import re

ARTICLES = ("a", "an")

_SILENT_H = re.compile(r"heir|honest|hono|hour(?!i)")
_SOUNDS_LIKE_Y_OR_W = re.compile(
    r"e[uw]|on(?:ce|e|eself|etime)\b|unanim|uni(?![dmn]|ron)|u[bfklrstv][aeiou]|ukr"
)


def article_for(word: str) -> str:
    word = word.lower()
    starts_with_a_vowel = word.startswith(tuple("aeiou")) and not _SOUNDS_LIKE_Y_OR_W.match(word)
    return "an" if starts_with_a_vowel or _SILENT_H.match(word) else "a"
