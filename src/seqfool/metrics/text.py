"""How alike two texts are."""

from sacrebleu.metrics.chrf import CHRF


def chrf(output: str, reference: str) -> float:
    """From 0 to 100. Equal strings score 100, even when they are empty."""
    return 100.0 if output == reference else float(CHRF().sentence_score(output, [reference]).score)


def corpus_chrf(outputs: list[str], references: list[str]) -> float:
    return float(CHRF().corpus_score(outputs, [references]).score)
