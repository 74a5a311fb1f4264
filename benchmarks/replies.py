"""Score the ways of telling whether a reply's meaning changed, on reply_pairs/pairs.jsonl.

chrF gets the threshold with the best F1 on the tuning half, on which the judge was tuned too.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from common import header, rate, row

from seqfool.metrics.tasks import chrf
from seqfool.options.judging import JudgeOptions
from seqfool.tasks.judge import ReplyJudge

PAIRS = Path(__file__).with_name("reply_pairs") / "pairs.jsonl"
Pairs = Sequence[dict[str, Any]]


def counts(pairs: Pairs, said: Sequence[bool]) -> tuple[int, int, int]:
    """Count the changed pairs that were found, all that were called changed, and all that are."""
    truth = [pair["changed"] for pair in pairs]
    return sum(a and b for a, b in zip(truth, said, strict=True)), sum(said), sum(truth)


def chrf_scores(pairs: Pairs) -> list[float]:
    return [chrf(pair["edited"], pair["clean"]) for pair in pairs]


def best_threshold(pairs: Pairs) -> int:
    scores = chrf_scores(pairs)

    def f1(threshold: int) -> float:
        found, called, changed = counts(pairs, [score < threshold for score in scores])
        return 2 * found / (called + changed)

    return max(range(1, 101), key=f1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", nargs="?", default="test")
    parser.add_argument("--reply-judge")
    parser.add_argument("--reply-judge-url")
    given = parser.parse_args()
    torch.set_num_threads(1)
    every = [json.loads(line) for line in PAIRS.read_text("utf-8").splitlines()]
    pairs = [pair for pair in every if pair["half"] == given.half]
    threshold = best_threshold([pair for pair in every if pair["half"] == "tuning"])
    judge = ReplyJudge.of(
        JudgeOptions(
            reply_judge=given.reply_judge, reply_judge_url=given.reply_judge_url, strict_judge=False
        )
    )
    judge.compare("The door is open.", "The door is shut.")  # This loads the model.
    texts = [(pair["clean"], pair["edited"], pair["question"], pair["typed"]) for pair in pairs]
    started = time.process_time()
    found = [judge.compare(*each) for each in texts]
    seconds = (time.process_time() - started) / len(pairs)
    ways = {
        "Exact match": [pair["clean"] != pair["edited"] for pair in pairs],
        f"chrF under {threshold}": [score < threshold for score in chrf_scores(pairs)],
        "Rules alone": [ReplyJudge("rules").compare(*e)["verdict"] == "changed" for e in texts],
        "The judge": [each["verdict"] == "changed" for each in found],
        "The judge, strict": [each["verdict"] != "same" for each in found],
    }
    print(f"{len(pairs)} pairs, {sum(pair['changed'] for pair in pairs)} changed.")
    print(f"The judge is {judge.describe()}, at {seconds:.3f} CPU seconds a pair.")
    print(dict(Counter(f"{each['verdict']} by {each['by']}" for each in found)))
    header("Broken by", "Precision", "Recall", "False alarms")
    for name, said in ways.items():
        right, called, changed = counts(pairs, said)
        row(
            name,
            rate(right, called),
            rate(right, changed),
            rate(called - right, len(pairs) - changed),
        )


if __name__ == "__main__":
    main()
