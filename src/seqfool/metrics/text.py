"""How alike two texts are. sacrebleu is imported late, as it is slow."""


def chrf(output: str, reference: str) -> float:
    """From 0 to 100. Equal strings score 100, even when they are empty."""
    from sacrebleu.metrics.chrf import CHRF

    return 100.0 if output == reference else float(CHRF().sentence_score(output, [reference]).score)


def corpus_chrf(outputs: list[str], references: list[str]) -> float:
    from sacrebleu.metrics.chrf import CHRF

    return float(CHRF().corpus_score(outputs, [references]).score)
