"""The two classic experiments, for docs/results.md."""

from collections import Counter
from pathlib import Path
from statistics import median

from common import (
    arguments,
    attacked,
    book_sentences,
    header,
    mean,
    rate,
    row,
    short_sentences,
    success_rate,
    treebank_contexts,
    with_more_queries,
)

import seqfool

METHODS = ["random", "fgsm", "fgsm-sign", "deepfool", "deepfool-top5", "hotflip", "guided"]
UNLIMITED = 10**6


def models(data: Path, _rows: int | None) -> None:
    print("Treebank test:", seqfool.evaluate("ptb-lstm", data / "ptb/ptb.test.txt"))
    print("Held-out book:", seqfool.evaluate("spell-lstm", book_sentences(data), typos=0.15))
    print("JFLEG:", seqfool.evaluate("spell-lstm", data / "jfleg/spelling.tsv"))


def treebank(data: Path, rows: int | None) -> None:
    model, contexts = seqfool.load("ptb-lstm"), treebank_contexts(data, rows or 500)
    header("Method", "1 query", "of which to a special token", "8 queries", "10 nearest, 1 query")
    fixed_steps = [("fgsm", 0.01), ("fgsm-sign", 0.01)]
    for method, epsilon in [*fixed_steps, *((name, None) for name in [*METHODS, "exhaustive"])]:
        options = {"method": method, "epsilon": epsilon, "position": -2, "max_edits": 1}
        budget = None if method == "exhaustive" else 1
        first = attacked(model, contexts, max_queries=budget, **options)
        special = sum(each.outcome == "special" for each in first) / len(first)
        cells = [success_rate(first), f"{special:.1%}", "", ""]
        if budget and not epsilon:
            cells[2] = success_rate(with_more_queries(model, first, max_queries=8, **options))
        if not epsilon:
            cells[3] = success_rate(
                attacked(model, contexts, max_queries=budget, neighbours=10, **options)
            )
        row(f"`{method}`" + f", epsilon {epsilon}" * bool(epsilon), *cells)


def corrector(data: Path, rows: int | None) -> None:
    model, sentences = seqfool.load("spell-lstm"), short_sentences(data, rows or 200)
    header(
        "Method", "Queries allowed", "Broken", "Queries", "Backward passes", "Seconds", "Outcomes"
    )
    for method in [*METHODS, "charmer", "exhaustive"]:
        options = {"method": method, "edits": "substitute", "max_edits": 1}
        results: list[seqfool.Result] = []
        for budget in [1, 8, UNLIMITED] if method in METHODS else [UNLIMITED]:
            if results:
                results = with_more_queries(model, results, max_queries=budget, **options)
            else:
                results = attacked(model, sentences, max_queries=budget, **options)
            costs = (
                f"{mean(results, n):.{d}f}"
                for n, d in [("queries", 1), ("gradients", 1), ("seconds", 2)]
            )
            outcomes = dict(Counter(each.outcome for each in results if each.outcome))
            row(
                f"`{method}`",
                "any" if budget == UNLIMITED else budget,
                success_rate(results),
                *costs,
                outcomes,
            )


def embeddings(data: Path, rows: int | None) -> None:
    header("Model", "Step", "Flips", "Median L2 where all flip", "DeepFool is shorter")
    for model, texts, position in (
        ("ptb-lstm", treebank_contexts(data, rows or 200), -2),
        ("spell-lstm", short_sentences(data, rows or 100), None),
    ):
        records = seqfool.continuous(model, texts, position=position)
        names = ("deepfool", "fgsm", "fgsm_sign")
        all_flip = [each for each in records if all(each[name] for name in names)]
        for name in names:
            flips = rate(sum(bool(each[name]) for each in records), len(records))
            shorter = sum(each["deepfool"] < each[name] for each in all_flip) / len(all_flip)
            row(
                model,
                name,
                flips,
                f"{median(each[name] for each in all_flip):.2f}",
                f"{shorter:.0%}",
            )
        small = sum((each["fgsm_sign_epsilon"] or 1) <= 0.01 for each in records)
        row(model, "sign, epsilon 0.01", rate(small, len(records)), "", "")
        row(
            model,
            "to the nearest symbol",
            "",
            f"{median(e['nearest'] for e in records if e['nearest']):.2f}",
            "",
        )
        row(
            model,
            "cosine of DeepFool and FGSM",
            "",
            f"{median(e['cosine'] for e in all_flip):.2f}",
            "",
        )


if __name__ == "__main__":
    PARTS = {each.__name__: each for each in (models, treebank, corrector, embeddings)}
    given = arguments(__doc__, list(PARTS))
    for part in given.parts:
        PARTS[part](given.data, given.rows)
