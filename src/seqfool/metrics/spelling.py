"""Word-level scores for a spell corrector."""

from collections.abc import Iterable

from rapidfuzz.distance import Levenshtein

from seqfool.metrics.intervals import rate


def matched_words(text: str, reference: str) -> list[bool]:
    """For each word of `reference`, whether `text` has it in the same place."""
    words, expected = text.split(), reference.split()
    if len(words) == len(expected):
        return [word == right for word, right in zip(words, expected, strict=True)]
    matched = [False] * len(expected)
    for block in Levenshtein.opcodes(words, expected):
        if block.tag == "equal":
            for number in range(block.dest_start, block.dest_end):
                matched[number] = True
    return matched


def correction_rates(rows: Iterable[tuple[str, str, str]]) -> dict[str, float | None]:
    """The shares of misspelt words that were `corrected`, and of right words that were `kept`.

    Each row is (source, output, reference).
    """
    misspelt = corrected = right = kept = 0
    for source, output, reference in rows:
        before, after = matched_words(source, reference), matched_words(output, reference)
        for was_right, is_right in zip(before, after, strict=True):
            if was_right:
                right += 1
                if is_right:
                    kept += 1
            else:
                misspelt += 1
                if is_right:
                    corrected += 1
    return {"corrected": rate(corrected, misspelt), "kept": rate(kept, right)}
