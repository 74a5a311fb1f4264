"""These metrics compare answers with the truth. SciPy and sacrebleu are slow to import."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence, Set
from functools import lru_cache
from statistics import fmean

from rapidfuzz.distance import Levenshtein

from seqfool.core.task import Evaluation
from seqfool.core.words import is_unspaced
from seqfool.metrics.statistics import rate


def match_metrics(pairs: Iterable[tuple[Set[Hashable], Set[Hashable]]]) -> Evaluation:
    """Return micro-averaged precision, recall and F1, from each row's (found, expected) sets."""
    found = expected = right = 0
    for own, wanted in pairs:
        found, expected, right = found + len(own), expected + len(wanted), right + len(own & wanted)
    return Evaluation(
        precision=rate(right, found),
        recall=rate(right, expected),
        f1=rate(2 * right, found + expected),
    )


def number_metrics(pairs: Sequence[tuple[float, float]]) -> Evaluation:
    """Score (given, right) pairs. A correlation is None if either side never varies."""
    from scipy.stats import pearsonr, spearmanr

    if not pairs:
        return Evaluation(pearson=None, spearman=None)
    given, right = zip(*pairs, strict=True)
    varies = len(set(given)) > 1 and len(set(right)) > 1
    return Evaluation(
        pearson=float(pearsonr(given, right).statistic) if varies else None,
        spearman=float(spearmanr(given, right).statistic) if varies else None,
        mean_error=fmean(abs(one - other) for one, other in pairs),
    )


_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


@lru_cache(maxsize=4096)
def answer_tokens(answer: str) -> tuple[str, ...]:
    """Normalise an answer as SQuAD does, and split it. A script without spaces gives characters."""
    text = _ARTICLES.sub(" ", answer.lower().translate(_WITHOUT_PUNCTUATION))
    if is_unspaced(text):
        kept = (each for each in text if not unicodedata.category(each).startswith("P"))
        text = "".join(f" {each} " if is_unspaced(each) else each for each in kept)
    # An answer such as "A" or "%" must not pass for no answer.
    return tuple(text.split() or answer.lower().split())


def exact_match(answer: str, right: Iterable[str]) -> bool:
    return any(answer_tokens(answer) == answer_tokens(each) for each in right)


def token_f1(answer: str, right: Iterable[str]) -> float:
    """Return the best F1 against any right answer. An empty string is "no answer"."""
    return max(_f1(answer_tokens(answer), answer_tokens(each)) for each in right)


def overlaps(answer: str, right: Iterable[str], least_f1: float) -> bool:
    """Go by token F1, unless one number replaces another: "10 days" is not "90 days"."""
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


def _matched_words(text: str, reference: str) -> list[bool]:
    """Return, for each word of `reference`, whether `text` has it in the same place."""
    words, expected = text.split(), reference.split()
    if len(words) == len(expected):
        return [word == right for word, right in zip(words, expected, strict=True)]
    return [
        block.tag == "equal"
        for block in Levenshtein.opcodes(words, expected)
        for _ in range(block.dest_start, block.dest_end)
    ]


def correction_rates(rows: Iterable[tuple[str, str, str]]) -> dict[str, float | None]:
    """Return the shares of misspelt words that were `corrected`, and of right ones `kept`.

    Each row is (source, output, reference).
    """
    words: Counter[tuple[bool, bool]] = Counter()  # By whether they were right, and are now.
    for source, output, reference in rows:
        before, after = _matched_words(source, reference), _matched_words(output, reference)
        words.update(zip(before, after, strict=True))
    return {
        name: rate(words[was_right, True], words[was_right, True] + words[was_right, False])
        for name, was_right in (("corrected", False), ("kept", True))
    }


def chrf(output: str, reference: str) -> float:
    """Return chrF, from 0 to 100. Equal strings score 100, even when they are empty."""
    from sacrebleu.metrics.chrf import CHRF

    return 100.0 if output == reference else float(CHRF().sentence_score(output, [reference]).score)


def corpus_chrf(outputs: list[str], references: list[str]) -> float:
    from sacrebleu.metrics.chrf import CHRF

    return float(CHRF().corpus_score(outputs, [references]).score)
