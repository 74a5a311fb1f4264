"""How many real misspellings `--alphabet human` covers, and successes to read for their meaning."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from common import DISTILBERT, arguments, header, rate, row, sst2_rows
from rapidfuzz.distance import OSA

import seqfool
from seqfool.core.edits import EditKind
from seqfool.core.language import Language
from seqfool.edits.characters import ALPHABETS, character_kinds
from seqfool.edits.languages import ENGLISH

SUCCESSES_READ = 50
WITHOUT_REAL_WORDS = replace(ENGLISH, real_words=frozenset)
"""With no word known, no slip is left out for making a real word."""

Pairs = list[tuple[str, str]]


def toefl_pairs(data: Path) -> Pairs:
    lines = (data / "typos/toefl.tsv").read_text("utf-8").splitlines()[1:]
    return [(wrong, right) for wrong, right in (line.split("\t") for line in lines)]


def jfleg_pairs(data: Path) -> Pairs:
    lines = (data / "jfleg/spelling.tsv").read_text("utf-8").splitlines()[1:]
    sentences = (map(str.split, line.split("\t")) for line in lines)
    return [pair for wrong, right in sentences for pair in zip(wrong, right, strict=True)]


def one_edit_away(word: str, kinds: Iterable[EditKind], language: Language) -> set[str]:
    slots = (slot for kind in kinds for slot in kind.slots(word, language))
    return {word[: s.start] + new + word[s.end :] for s in slots for new in s.replacements}


def one_edit_apart(pairs: Pairs) -> Pairs:
    """Whatever their case."""
    lower = ((wrong.lower(), right.lower()) for wrong, right in pairs)
    return [pair for pair in lower if OSA.distance(*pair) == 1]


def coverage(name: str, pairs: Pairs) -> None:
    words = {right for _, right in pairs}
    letters = character_kinds(ALPHABETS["letters"])
    with_letters = sum(len(one_edit_away(word, letters, ENGLISH)) for word in words)
    for allowed, kinds, language in (
        ("`human`", ALPHABETS["human"].own_kinds, ENGLISH),
        ("`human`, if it allowed real words", ALPHABETS["human"].own_kinds, WITHOUT_REAL_WORDS),
        ("`keyboard`", character_kinds(ALPHABETS["keyboard"]), ENGLISH),
    ):
        strings = {word: one_edit_away(word, kinds, language) for word in words}
        covered = sum(wrong in strings[right] for wrong, right in pairs)
        share = sum(map(len, strings.values())) / with_letters
        row(name, len(pairs), allowed, rate(covered, len(pairs)), f"{share:.1%}")


def successes(rows: Sequence[object], alphabet: str) -> None:
    model, found, tried = seqfool.load(DISTILBERT), 0, 0
    header("Label", f"Edited with `{alphabet}`", "The words that were changed")
    for each in rows:
        (result,) = seqfool.attack(model, [each], alphabet=alphabet, effort="low")
        if result.status != "skipped":
            tried += 1
        if result.status == "success" and result.adversarial:
            found += 1
            typed = result.adversarial.split()
            lost = [word for word in result.text.split() if word not in typed]
            row(result.output, result.adversarial.strip(), f"{' '.join(lost)} ({result.distance})")
        if found == SUCCESSES_READ:
            break
    print(f"\nBroken: {found} of {tried} rows.")


def main() -> None:
    given = arguments(__doc__, ["jfleg", "toefl", "letters", "human"])
    corpora = {"jfleg": jfleg_pairs, "toefl": toefl_pairs}
    if asked := [name for name in corpora if name in given.parts]:
        header("Corpus", "Misspellings", "Alphabet", "Covered", "Strings, of those of `letters`")
        for name in asked:
            pairs = one_edit_apart(corpora[name](given.data)[: given.rows])
            coverage(name, pairs)
            coverage(
                f"{name}, a to z only", [p for p in pairs if re.fullmatch("[a-z]+", "".join(p))]
            )
    for alphabet in ("letters", "human"):
        if alphabet in given.parts:
            successes(sst2_rows(given.data)[: given.rows], alphabet)


if __name__ == "__main__":
    main()
