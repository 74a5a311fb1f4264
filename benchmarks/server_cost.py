"""Count the requests of a default audit of 50 rows, with its advice, on a server.

The server is the tests' mock, with a TF-IDF classifier of SST-2 behind it. It is audited with
log-probabilities and without. The rows have no labels, so none is skipped.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import seqfool

ROWS, TUNING_ROWS = 50, 200
CHOICES = ["negative", "positive"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    data = parser.parse_args().data
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from mock_server import running

    training = list(seqfool.read(data / "sst2/train.tsv"))
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=1000))
    pipeline.fit([row.text for row in training], [int(str(row.label)) for row in training])
    texts = [row.text for row in seqfool.read(data / "sst2/dev.tsv")][TUNING_ROWS:][:ROWS]

    def first_token(prompt: str) -> list[dict[str, Any]]:
        shares = zip(CHOICES, pipeline.predict_proba([prompt])[0].tolist(), strict=True)
        return [dict(sorted(shares, key=lambda pair: -pair[1])) | {"I": 1e-9}]

    for gives_log_probs in (True, False):
        with running() as server:
            server.model, server.gives_log_probs = first_token, gives_log_probs
            audit = seqfool.audit("mock", texts, base_url=server.url, choices=CHOICES)
        fixes = ", ".join(trial["defence"] for trial in audit["advice"]["trials"])
        print(
            f"Log-probabilities: {gives_log_probs}. Requests: {len(server.requests):,}. Accuracy "
            f"under one typo: at most {audit['accuracy']['typos']['1']:.0%}. Fixes tried: {fixes}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
