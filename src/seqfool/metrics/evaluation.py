"""How well a model does on clean text."""

from collections import Counter
from collections.abc import Iterable
from typing import TypedDict

from sacrebleu.metrics.chrf import CHRF

from seqfool.core.spelling import correction_rates
from seqfool.metrics.labels import MAX_CONFUSIONS, Confusion


class Answered(TypedDict):
    """One row of an evaluation."""

    id: int
    error: str | None
    text: str
    truth: str
    output: str | None
    correct: bool | None


class Evaluation(TypedDict, total=False):
    """`rows` and `errors`, and the scores that fit the model."""

    accuracy: float
    perplexity: float
    tokens: int
    chrf: float
    corrected: float | None
    kept: float | None
    rows: int
    errors: int


def accuracy_and_confusion(rows: Iterable[Answered]) -> tuple[int, Confusion]:
    """The number of right rows, and the counts of (label, output)."""
    confusion: Confusion = Counter()
    right = 0
    for row in rows:
        if row["output"] is not None and len(confusion) < MAX_CONFUSIONS:
            confusion[row["truth"], row["output"]] += 1
        if row["correct"]:
            right += 1
    return right, confusion


def sequence_scores(rows: Iterable[Answered], corrects_spelling: bool) -> Evaluation:
    triples = [(row["text"], row["output"] or "", row["truth"]) for row in rows]
    _, outputs, references = zip(*triples, strict=True)
    chrf = CHRF().corpus_score(outputs, [references]).score
    if not corrects_spelling:
        return Evaluation(chrf=chrf)
    rates = correction_rates(triples)
    return Evaluation(corrected=rates["corrected"], kept=rates["kept"], chrf=chrf)
