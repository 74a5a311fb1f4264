"""SQuAD's measures of how well an answer matches another. An empty string is "no answer"."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from seqfool.core.words import is_unspaced

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


@lru_cache(maxsize=4096)
def answer_tokens(answer: str) -> tuple[str, ...]:
    """In lower case, without punctuation and articles. A script without spaces gives characters."""
    text = _ARTICLES.sub(" ", answer.lower().translate(_WITHOUT_PUNCTUATION))
    if is_unspaced(text):
        kept = (each for each in text if not unicodedata.category(each).startswith("P"))
        text = "".join(f" {each} " if is_unspaced(each) else each for each in kept)
    # An answer such as "A" or "%" must not pass for no answer.
    return tuple(text.split() or answer.lower().split())


def exact_match(answer: str, right: Iterable[str]) -> bool:
    return any(answer_tokens(answer) == answer_tokens(each) for each in right)


def token_f1(answer: str, right: Iterable[str]) -> float:
    """The best over the right answers."""
    return max(_f1(answer_tokens(answer), answer_tokens(each)) for each in right)


def overlaps(answer: str, right: Iterable[str], least_f1: float) -> bool:
    """By token F1, unless one number stands in place of another: "10 days" is not "90 days"."""
    return any(
        token_f1(answer, [each]) >= least_f1
        and not (_numbers(answer) - _numbers(each) and _numbers(each) - _numbers(answer))
        for each in right
    )


def _numbers(answer: str) -> set[str]:
    return {token for token in answer_tokens(answer) if any(map(str.isdigit, token))}


def _f1(one: tuple[str, ...], other: tuple[str, ...]) -> float:
    if one == other:
        return 1.0
    return 2 * (Counter(one) & Counter(other)).total() / (len(one) + len(other))
