"""How far a success is from its original, by the measures that need no model."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from statistics import fmean, geometric_mean
from typing import TYPE_CHECKING, TypedDict, cast

from rapidfuzz.distance import Levenshtein

from seqfool.core.edits import offset_after
from seqfool.core.language import Language
from seqfool.core.result import Result, edited_input, original_input
from seqfool.core.words import is_plain_typo, unspaced_breaks
from seqfool.edits.languages.english import ENGLISH
from seqfool.metrics.text import chrf

if TYPE_CHECKING:
    from sacrebleu.metrics.bleu import BLEU


@cache
def _bleu() -> "BLEU":
    from sacrebleu.metrics.bleu import BLEU  # Slow to import, and a report needs only the types.

    return BLEU(effective_order=True)


class Measures(TypedDict):
    """Of one success, or their means. None where a measure does not apply."""

    character_distance: float | None
    word_distance: float | None
    input_bleu: float | None
    input_chrf: float | None
    output_bleu: float | None
    output_chrf: float | None
    michel_score: float | None
    michel_success: float | None
    plain_typo: float | None
    negation_changed: float | None
    similarity: float | None
    perplexity: float | None
    adversarial_perplexity: float | None
    perplexity_ratio: float | None
    bits_per_character: float | None
    adversarial_bits_per_character: float | None


class MeasuredRow(Measures):
    id: int
    error: str | None


class Quality(TypedDict):
    """The fields are described in docs/judging.md."""

    format_version: int
    successes: int
    judge: str | None
    encoder: str | None
    signatures: dict[str, str]
    mean: Measures
    notes: list[str]
    results: list[MeasuredRow]


def signatures() -> dict[str, str]:
    from sacrebleu.metrics.chrf import CHRF

    found = {}
    for name, metric in (("bleu", _bleu()), ("chrf", CHRF())):
        metric.sentence_score("a", ["a"])  # A metric has no signature until it has been used.
        found[name] = str(metric.get_signature())
    return found


def before_and_after(result: Result) -> tuple[str, str]:
    return original_input(result).joined(), edited_input(result).joined()


def _with_word_breaks(result: Result) -> tuple[str, str]:
    """`before_and_after`, with spaces between the original's words where its script has none."""
    original, edited = original_input(result), edited_input(result)
    for name, text in original.fields.items():
        if breaks := unspaced_breaks(text):
            moved = [offset_after(result.edits, name, at) for at in breaks]
            original = original.with_field(name, _spaced(text, breaks))
            edited = edited.with_field(name, _spaced(edited.field(name), moved))
    return original.joined(), edited.joined()


def _spaced(text: str, breaks: Sequence[int]) -> str:
    return " ".join(text[start:end] for start, end in pairwise([0, *breaks, len(text)]))


def michel_score(source_chrf: float, clean_chrf: float, attacked_chrf: float) -> float:
    """Michel et al. 2019, from scores of 0 to 100. Over 1, more was destroyed than was changed."""
    fall = max(0.0, (clean_chrf - attacked_chrf) / clean_chrf) if clean_chrf else 0.0
    return source_chrf / 100 + fall


def unmeasured(result: Result, error: str | None = None) -> MeasuredRow:
    empty = dict.fromkeys(Measures.__annotations__)
    return cast(MeasuredRow, {"id": result.id, **empty, "error": error})


def measure(result: Result, outputs_are_text: bool, language: Language = ENGLISH) -> MeasuredRow:
    before, after = before_and_after(result)
    words_before, words_after = _with_word_breaks(result)
    row, input_chrf = unmeasured(result), chrf(after, before)
    row["character_distance"] = Levenshtein.distance(before, after)
    row["word_distance"] = Levenshtein.distance(words_before.split(), words_after.split())
    row["input_bleu"] = _bleu().sentence_score(words_after, [words_before]).score
    row["input_chrf"] = input_chrf
    row["plain_typo"] = is_plain_typo(words_before, words_after, language.real_words())
    row["negation_changed"] = language.count_negations(before) != language.count_negations(after)
    if outputs_are_text:
        output, attacked = result.output or "", result.adversarial_output or ""
        reference = output if result.reference is None else result.reference
        score = michel_score(input_chrf, chrf(output, reference), chrf(attacked, reference))
        row["output_bleu"] = _bleu().sentence_score(attacked, [output]).score
        row["output_chrf"] = chrf(attacked, output)
        row["michel_score"], row["michel_success"] = score, score > 1
    return row


def means(rows: Sequence[MeasuredRow]) -> Measures:
    """Perplexities have a long tail, so theirs is the geometric mean."""
    columns = cast(Sequence[dict[str, float | None]], rows)
    found: dict[str, float | None] = {}
    for name in Measures.__annotations__:
        values = [value for row in columns if (value := row[name]) is not None]
        mean = geometric_mean if "perplexity" in name else fmean
        found[name] = mean(values) if values else None
    return cast(Measures, found)
