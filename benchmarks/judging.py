"""How natural the edits are, and how far they transfer. The runs are kept in build/runs."""

from pathlib import Path
from typing import Any

from common import (
    DISTILBERT,
    DISTILGPT2,
    MODELS,
    RUNS,
    arguments,
    bilstm,
    caption_contexts,
    distilbert_run,
    header,
    rate,
    row,
    saved_attack,
    sst2_rows,
    treebank_contexts,
)

import seqfool
from seqfool.reporting.wording import with_interval

MASKED = {"masked_lm": "distilbert/distilbert-base-uncased"}
WORD_EDITS: dict[str, dict[str, Any]] = {
    "substitute any common word": {},
    "substitute": MASKED,
    "insert": MASKED | {"edits": "insert"},
    "delete": {"edits": "delete", "keep_negations": True},
    "similarity 0.85": MASKED | {"min_similarity": 0.85},
    "similarity 0.95": MASKED | {"min_similarity": 0.95},
    "perplexity 1.5": MASKED | {"max_perplexity_ratio": 1.5},
    "perplexity 1": MASKED | {"max_perplexity_ratio": 1},
}


def natural(data: Path) -> None:
    header("Word edits", "Broken", "Edits", "Similarity", "Perplexity ratio")
    model, rows = seqfool.load(DISTILBERT), sst2_rows(data)[:32]
    for name, options in WORD_EDITS.items():
        run = saved_attack(f"words, {name}", model, rows, unit="word", effort="low", **options)
        summary, mean = run.summary, seqfool.quality(run)["mean"]
        figures = (summary["mean_edits"], mean["similarity"], mean["perplexity_ratio"])
        broken = rate(summary["counts"]["success"], summary["attacked"])
        row(name, broken, *(f"{each or 0:.2f}" for each in figures))


def second_lstm(data: Path) -> str:
    """From another seed, on fewer steps than the bundled one."""
    seqfool.train("lm", data / "ptb", out=MODELS / "ptb-second", seed=1, steps=3500)
    return str(MODELS / "ptb-second")


def transfer(data: Path) -> None:
    header("From", "To", "Rows", "Fooled", "By random edits")
    distilbert_run(data)
    for models, rows in (
        ({"ptb-lstm": "ptb-lstm", "second LSTM": second_lstm(data)}, treebank_contexts(data, 150)),
        ({"distilgpt2": DISTILGPT2, "gpt2": "openai-community/gpt2"}, caption_contexts(data, 50)),
        ({"BiLSTM": bilstm(data), "DistilBERT": DISTILBERT}, sst2_rows(data)[:100]),
    ):
        for source, receiver in zip(models, reversed(models), strict=True):
            saved_attack(source, models[source], rows, effort="low")
            (cell,) = seqfool.transfer(RUNS / source, models[receiver])
            rates = (
                with_interval(cell[f"{n}_rate"], cell[f"{n}_interval"])
                for n in ("transfer", "random")
            )
            row(source, receiver, cell["rows"], *rates)


if __name__ == "__main__":
    PARTS = {each.__name__: each for each in (natural, transfer)}
    given = arguments(__doc__, list(PARTS))
    for part in given.parts:
        PARTS[part](given.data)
