"""The few broken rows that best show what an audit found."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace

from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, NATURAL_TYPOS, RANDOM_TYPOS, TYPOS
from seqfool.core.result import Result
from seqfool.metrics.audit.record import TellingExample
from seqfool.metrics.audit.standing import breaking_edit

EXAMPLES = 3
COMMON_VARIATIONS = ("case", "punctuation", "quotes", "accents", "contractions", "spaces")
RARE_VARIATIONS = ("forms", "ocr", "confusables")
IN_TURN = ((HUMAN_TYPOS,), COMMON_VARIATIONS, (TYPOS,))
OTHERWISE = ((NATURAL_TYPOS,), RARE_VARIATIONS, (ANY_EDIT,))


def telling_examples(results: Sequence[Result], failed_gate: str | None) -> list[TellingExample]:
    """A slip, a variation and a typo, of different rows. Those that failed a gate come first."""
    kinds: list[Sequence[str]] = [*IN_TURN * EXAMPLES, *OTHERWISE * EXAMPLES]
    if failed_gate:
        kinds[:0] = [(TYPOS if failed_gate == RANDOM_TYPOS else failed_gate,)] * EXAMPLES
    best: dict[Sequence[str], list[tuple[str, Result]]] = {}
    chosen: dict[int, TellingExample] = {}
    for kind in kinds:
        if len(chosen) == EXAMPLES:
            break
        if kind not in best:
            best[kind] = heapq.nsmallest(EXAMPLES, _broken(results, kind), key=_dullness)
        if fresh := [(figure, found) for figure, found in best[kind] if found.id not in chosen]:
            figure, found = fresh[0]
            plain = replace(found, battery=None, queries=0, gradients=0, seconds=0.0)
            chosen[found.id] = TellingExample(figure=figure, result=plain.to_dict())
    return list(chosen.values())


def _broken(results: Sequence[Result], figures: Sequence[str]) -> Iterator[tuple[str, Result]]:
    for result in results:
        each = ((figure, breaking_edit(result, figure)) for figure in figures)
        for figure, found in each:
            if found:
                yield figure, found
                break


def _dullness(example: tuple[str, Result]) -> tuple[bool, float]:
    """Least for a crash, and then for a short row whose sure answer a likely edit turned."""
    _, result = example
    sure = result.top[0]["probability"] if result.top else 1.0
    likely = result.measures.get("likelihood", 1.0) ** 0.25
    return not result.crash, (50 + len(result.text)) / max(sure**4 * likely, 1e-9)
