"""Serve seqfool's jobs through its public functions: python public.py CASE THREADS"""

import sys
from typing import Any

import torch
from plain import NAMES, PREFIX
from serving import Attack, Found, serve

import seqfool

torch.set_num_threads(int(sys.argv[2]))
CASE = sys.argv[1]
MODEL = seqfool.load(NAMES[CASE], device="cpu")
RANDOM: dict[str, Any] = {"method": "random", "max_queries": 25}  # About DeepWordBug's mean.
ATTACKS: dict[str, dict[str, Any]] = {
    **{effort: {"effort": effort} for effort in ("low", "medium", "high")},
    "charmer": {"method": "charmer"},
    "random": RANDOM,
    # With no alphabet, an attack makes human typos. So the first of these is the default attack.
    "medium, human typos": {"alphabet": None},
    "random, human typos": RANDOM | {"alphabet": None},
}


def attack(rows: list[list[Any]], **options: Any) -> list[Found]:
    texts, prefix = [text for text, *_ in rows], PREFIX * (CASE == "t5-small")
    options["chrf_only"] = CASE == "t5-small"  # The peer's goal knows no numbers or negations.
    return [
        Found(r.adversarial, r.queries + 2 * r.gradients, r.seconds)
        for r in seqfool.attack(MODEL, texts, prefix=prefix, **{"alphabet": "letters"} | options)
    ]


def attack_named(name: str) -> Attack:
    return lambda rows: attack(rows, **ATTACKS[name])


if __name__ == "__main__":
    serve(attack_named)
