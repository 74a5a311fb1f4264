"""seqfool's side: python ours.py CASE THREADS STOP_WORDS_FILE"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from plain import NAMES, PREFIX
from serving import Attack, serve

import seqfool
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
}


@cache
def attack_named(name: str) -> Attack:
    options = ATTACKS[name] | {"prefix": PREFIX * (CASE == "t5-small")}

    def attack(text: str, _clean: Any) -> tuple[str | None, int]:
        (result,) = seqfool.attack(MODEL, text, **options)
        return result.adversarial, result.queries + 2 * result.gradients

    return attack


if __name__ == "__main__":
    serve(attack_named)
