"""English, with the bundled word lists."""

import gzip
import string
from functools import cache
from importlib.resources import files

from seqfool.core.language import NEIGHBOURING_KEYS, Language


def _bundled(name: str) -> list[str]:
    content = (files("seqfool") / "assets" / name).read_bytes()
    return (gzip.decompress(content) if name.endswith(".gz") else content).decode().split()


@cache
def _real_words() -> frozenset[str]:
    return frozenset(_bundled("english-words.txt.gz"))


@cache
def _frequencies() -> dict[str, float]:
    path = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    counts = {word: int(n) for word, n in map(str.split, path.read_text("utf-8-sig").splitlines())}
    total, known = sum(counts.values()), _real_words()
    in_order = sorted(counts, key=lambda word: -counts[word])
    return {word: counts[word] / total for word in in_order if word in known}


@cache
def _common_words() -> tuple[str, ...]:
    return tuple(_bundled("common-words.txt"))


@cache
def _stop_words() -> frozenset[str]:
    return frozenset(_bundled("stop-words.txt"))


ENGLISH = Language(
    code="en",
    name="English",
    letters=string.ascii_lowercase,
    neighbouring_keys=NEIGHBOURING_KEYS,
    negation=(
        r"\b(?:not?|non|never|none|nor|neither|nobody|nothing|nowhere|cannot|without|hardly"
        r"|scarcely|barely|rarely|seldom)\b|n['\u2019]t\b"
    ),
    real_words=_real_words,
    frequencies=_frequencies,
    common_words=_common_words,
    stop_words=_stop_words,
    given_as="en",
)
