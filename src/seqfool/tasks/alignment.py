"""Lining up a corrector's input with its output."""

from functools import lru_cache

from rapidfuzz.distance import Levenshtein


@lru_cache(maxsize=1)  # Asked again at every step in embedding space, and slow on long text.
def aligned_offset(source: str, output: str, offset: int) -> int:
    """The offset in `output` of what became of the character at `offset` in `source`."""
    for block in Levenshtein.opcodes(source, output):
        if block.src_start <= offset < block.src_end:
            return min(block.dest_start + offset - block.src_start, block.dest_end)
    return len(output)


def changed_words(before: str, after: str) -> set[int]:
    """The indices of the words of `before` that `after` replaces or drops."""
    operations = Levenshtein.editops(before.split(), after.split())
    return {operation.src_pos for operation in operations if operation.tag != "insert"}


def classify_failure(original: str, clean_output: str, typed: str, output: str) -> str:
    """Whether a corrector damaged an untouched word, let the typo stand, or mended it wrongly."""
    if changed_words(clean_output, output) - touched_output_words(original, clean_output, typed):
        return "damaged"
    typed_words = typed.split()
    typos = {typed_words[number] for number in changed_words(typed, original)}
    output_words = output.split()
    wrong = {output_words[number] for number in changed_words(output, clean_output)}
    return "survived" if wrong <= typos else "miscorrected"


def touched_output_words(original: str, clean_output: str, typed: str) -> set[int]:
    """The indices of the words in `clean_output` that line up with edited words of `original`."""
    edited = changed_words(original, typed)
    source_words, output_words = original.split(), clean_output.split()
    if len(source_words) == len(output_words):
        return edited
    touched: set[int] = set()
    for block in Levenshtein.opcodes(source_words, output_words):
        for number in edited.intersection(range(block.src_start, block.src_end)):
            if block.tag == "equal":
                touched.add(block.dest_start + number - block.src_start)
            else:
                touched.update(range(max(block.dest_start - 1, 0), block.dest_end + 1))
    return touched
