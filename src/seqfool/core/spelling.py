"""Word-level scores for a spell corrector."""

from collections import Counter
from collections.abc import Iterable

from rapidfuzz.distance import Levenshtein


def matched_words(text: str, reference: str) -> list[bool]:
    """For each word of `reference`, whether `text` has it in the same place."""
    words, expected = text.split(), reference.split()
    if len(words) == len(expected):
        return [word == right for word, right in zip(words, expected, strict=True)]
    matched = [False] * len(expected)
    for block in Levenshtein.opcodes(words, expected):
        if block.tag == "equal":
            matched[block.dest_start : block.dest_end] = [True] * (
                block.dest_end - block.dest_start
            )
    return matched


def correction_rates(rows: Iterable[tuple[str, str, str]]) -> dict[str, float | None]:
    """From (source, output, reference): misspelt words `corrected`, and right words `kept`."""
    counts: Counter[tuple[bool, bool]] = Counter()
    for source, output, reference in rows:
        before, after = matched_words(source, reference), matched_words(output, reference)
        counts.update(zip(before, after, strict=True))

    def right_afterwards(was_right: bool) -> float | None:
        total = counts[was_right, True] + counts[was_right, False]
        return counts[was_right, True] / total if total else None

    return {"corrected": right_afterwards(False), "kept": right_afterwards(True)}
