"""seqfool under the peer's constraints: python ours.py CASE THREADS STOP_WORDS_FILE"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from offers import Offer
from public import attack
from serving import Attack, Found, serve

import seqfool
from seqfool.core.language import Language
from seqfool.edits.characters import ALPHABETS

# The peer edits only within words, and never one of NLTK's stop words.
STOP_WORDS = "|".join(Path(sys.argv[3]).read_text().split())
OUTSIDE_WORDS = [r"(?<!\S)[^\w\s]+(?!\S)", rf"(?<!\S)'?(?:{STOP_WORDS})(?!\S)"]
LIKE_THE_PEER = {"protect_pattern": OUTSIDE_WORDS, "one_per_word": True, "within_words": True}
# Pruthi substitutes neighbouring keys, and inserts any letter.
ALPHABETS["pruthi"] = replace(ALPHABETS["keyboard"], insertions=ALPHABETS["letters"].insertions)
ATTACKS: dict[str, dict[str, Any]] = {
    "low, as DeepWordBug": {"effort": "low", "max_edits": 15, **LIKE_THE_PEER},
    "medium, as Pruthi": {
        "max_queries": 32,
        "max_edits": 1,
        "keep_ends": True,
        "alphabet": "pruthi",
        "protect_pattern": [*OUTSIDE_WORDS, r"(?<!\S)\S{1,3}(?!\S)"],
    },
    "low, as PWWS": {"effort": "low"},
}


@dataclass(frozen=True)
class Offered(seqfool.EditKind):
    """Just the peer's candidates: `--synonyms` would also mend capitals and articles."""

    offers: list[Offer]

    def slots(self, text: str, language: Language) -> Iterator[seqfool.Slot]:
        return (seqfool.Slot(*offer) for offer in self.offers)


def words_from(offers: list[Offer] | None) -> dict[str, Any]:
    if offers is None:
        return {}
    # The peer may replace every word.
    return {"unit": "word", "edits": [Offered(offers)], "max_edits": len(offers) or 1}


def attack_named(name: str) -> Attack:
    def run(rows: list[list[Any]]) -> list[Found]:
        _, _, offers = rows[0]  # Where there are offers, a turn has one row.
        return attack(rows, **ATTACKS[name], **words_from(offers))

    return run


if __name__ == "__main__":
    serve(attack_named)
