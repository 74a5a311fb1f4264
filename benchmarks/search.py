"""The default search beside random edits at the same budget, for docs/results.md."""

import math

from common import (
    DISTILBERT,
    DISTILGPT2,
    T5,
    T5_PREFIX,
    arguments,
    attacked,
    caption_contexts,
    captions,
    header,
    mean,
    row,
    short_sentences,
    sst2_rows,
    success_rate,
    treebank_contexts,
)

import seqfool

CASES = {
    "distilbert": (DISTILBERT, sst2_rows, {}),
    "distilgpt2": (DISTILGPT2, lambda data: caption_contexts(data, 60), {}),
    "t5-small": (T5, lambda data: captions(data, 20), {"prefix": T5_PREFIX, "chrf_only": True}),
    "ptb-lstm": ("ptb-lstm", lambda data: treebank_contexts(data, 100), {}),
    "spell-lstm": ("spell-lstm", lambda data: short_sentences(data, 100), {}),
}

if __name__ == "__main__":
    given = arguments(__doc__, list(CASES))
    header("Model", "Rows", "Method", "Broken", "Edits", "Levenshtein", "Passes", "Seconds")
    for part in given.parts:
        name, rows_of, options = CASES[part]
        model, rows, budget = seqfool.load(name), rows_of(given.data)[: given.rows], None
        for method in ("guided", "random"):
            results = attacked(
                model, rows, method=method, max_edits=10, max_queries=budget, **options
            )
            passes = mean(results, "queries") + 2 * mean(results, "gradients")
            sizes = (f"{mean(results, field):.2f}" for field in ("distance", "levenshtein"))
            limit = f", at most {budget}" if budget else ""
            row(
                part,
                len(results),
                f"`{method}`{limit}",
                success_rate(results),
                *sizes,
                f"{passes:.1f}",
                f"{mean(results, 'seconds'):.2f}",
            )
            budget = math.ceil(passes)
