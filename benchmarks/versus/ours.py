"""seqfool's side: python ours.py CASE THREADS STOP_WORDS_FILE"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from offers import Offer
from plain import NAMES, PREFIX
from serving import Attack, serve

import seqfool
from seqfool.core.language import Language
from seqfool.edits.alphabets import ALPHABETS

torch.set_num_threads(int(sys.argv[2]))
CASE = sys.argv[1]
MODEL = seqfool.load(NAMES[CASE], device="cpu")

# The peer edits only within words, and never one of NLTK's stop words.
STOP_WORDS = "|".join(Path(sys.argv[3]).read_text().split())
OUTSIDE_WORDS = [r"(?<!\S)[^\w\s]+(?!\S)", rf"(?<!\S)'?(?:{STOP_WORDS})(?!\S)"]
LIKE_THE_PEER = {"protect_pattern": OUTSIDE_WORDS, "one_per_word": True, "within_words": True}
# Pruthi substitutes neighbouring keys, and inserts any letter.
ALPHABETS["pruthi"] = replace(ALPHABETS["keyboard"], insertions=ALPHABETS["letters"].insertions)
ATTACKS: dict[str, dict[str, Any]] = {
    **{effort: {"effort": effort} for effort in ("low", "medium", "high")},
    "charmer": {"method": "charmer"},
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


@cache
def attack_named(name: str) -> Attack:
    options = ATTACKS[name] | {"prefix": PREFIX * (CASE == "t5-small")}

    def attack(text: str, _clean: Any, offers: list[Offer] | None = None) -> tuple[str | None, int]:
        (result,) = seqfool.attack(MODEL, text, **options, **words_from(offers))
        return result.adversarial, result.queries + 2 * result.gradients

    return attack


if __name__ == "__main__":
    serve(attack_named)
