"""Collect pairs of different replies to a question and to the same question with typos.

Give the address of a llama.cpp server for SmolLM2. flan-t5-base runs here. Each call appends the
unlabelled pairs of one model. README.md says how they were labelled.
"""

import argparse
import json
import tomllib
from pathlib import Path
from random import Random

import seqfool
from seqfool.core.inputs import apply_edits
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.languages import ENGLISH

GROUPS = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text())
FLAN = "google/flan-t5-base"
TURNS = ["SmolLM2-360M-Instruct", "SmolLM2-135M-Instruct"] * 2 + ["SmolLM2-360M-Instruct", FLAN]
"""The questions go to the models in this order."""
RATE = 0.45
"""This share of the words gets a typo, unless a group has its own rate."""
TRIES, PAIRS_A_QUESTION, LONGEST_REPLY = 6, 2, 48


def pairs_for(model: object, question: str, rate: float) -> list[dict[str, str]]:
    """Keep the first replies that are new and finished, whatever they say."""

    def reply(text: str) -> str | None:
        return seqfool.predict(model, [text])[0].output

    if not (clean := reply(question)):
        return []
    pairs, seen, random = [], {clean, None}, Random(question)
    for _ in range(TRIES):
        typed = apply_edits(question, natural_typos(question, rate, random, ENGLISH))
        if typed != question and (edited := reply(typed)) not in seen:
            seen.add(edited)
            pairs.append({"question": question, "typed": typed, "clean": clean, "edited": edited})
        if len(pairs) == PAIRS_A_QUESTION:
            break
    return pairs


def half_of(question: str) -> str:
    """Deal the questions of each group into the two halves, by a seed."""
    (group,) = (each["questions"] for each in GROUPS.values() if question in each["questions"])
    return ("tuning", "test")[Random(0).sample(group, len(group)).index(question) % 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=sorted(set(TURNS)))
    parser.add_argument("out", type=Path)
    parser.add_argument("--base-url")
    parser.add_argument("--groups", nargs="+", help="of prompts.toml; all by default")
    given = parser.parse_args()
    for name in given.groups or GROUPS:
        group = GROUPS[name]
        if given.model == FLAN:
            options = {"template": group["system"].strip() + "\nQuestion: {text}"}
        else:
            options = {"system": group["system"].strip(), "base_url": given.base_url}
        model = seqfool.load(given.model, max_new_tokens=LONGEST_REPLY, **options)
        for number, question in enumerate(group["questions"]):
            if TURNS[number % len(TURNS)] == given.model:
                with given.out.open("a") as out:
                    for pair in pairs_for(model, question, group.get("rate", RATE)):
                        origin = {"half": half_of(question), "group": name, "model": given.model}
                        print(json.dumps(origin | pair), file=out)


if __name__ == "__main__":
    main()
