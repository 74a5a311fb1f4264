"""How far a success is from its original, by the measures that need no model.

The quality of a run's successes, in words.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from statistics import fmean, geometric_mean
from typing import TYPE_CHECKING, TypedDict, cast

from rapidfuzz.distance import Levenshtein

from seqfool.core.inputs import offset_after
from seqfool.core.language import Language
from seqfool.core.result import Result, edited_input, original_input
from seqfool.core.utils import percent
from seqfool.core.words import is_plain_typo, unspaced_breaks
from seqfool.edits.languages.english import ENGLISH
from seqfool.metrics.tasks import chrf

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


METRIC_NAMES = {"bleu": "BLEU", "chrf": "chrF"}


def quality_rows(quality: Quality) -> list[tuple[str, str]]:
    return [
        ("Successes", f"{quality['successes']:,}"),
        *_of_the_strings(quality),
        *_of_the_judges(quality),
        *(
            (f"{METRIC_NAMES[name]} signature", text)
            for name, text in quality["signatures"].items()
        ),
        *(("Note", note) for note in quality["notes"]),
    ]


def _of_the_strings(quality: Quality) -> list[tuple[str, str]]:
    mean = quality["mean"]
    if mean["character_distance"] is None:
        return []
    distance = f"{mean['character_distance']:.2f} characters, {mean['word_distance']:.2f} words"
    rows = [
        ("Edit distance", distance),
        ("Plain typos", f"{percent(mean['plain_typo'])} of the successes make only non-words"),
        ("Negations", f"{percent(mean['negation_changed'])} add or drop one"),
        ("Input kept", f"BLEU {mean['input_bleu']:.1f}, chrF {mean['input_chrf']:.1f}"),
    ]
    if mean["output_bleu"] is not None:
        michel = f"{percent(mean['michel_success'])} pass; mean score {mean['michel_score']:.2f}"
        rows += [
            ("Output kept", f"BLEU {mean['output_bleu']:.1f}, chrF {mean['output_chrf']:.1f}"),
            ("Michel et al.'s test", michel),
        ]
    return rows


def _of_the_judges(quality: Quality) -> list[tuple[str, str]]:
    mean, rows = quality["mean"], []
    if mean["similarity"] is not None:
        rows.append(("Similarity", f"{mean['similarity']:.3f}, by {quality['encoder']}"))
    if mean["perplexity"] is not None:
        perplexity = (
            f"{mean['perplexity']:.0f} to {mean['adversarial_perplexity']:.0f} "
            f"({mean['perplexity_ratio']:.2f} times), by {quality['judge']}"
        )
        bits = f"{mean['bits_per_character']:.2f} to {mean['adversarial_bits_per_character']:.2f}"
        rows += [("Perplexity", perplexity), ("Bits a character", bits)]
    return rows


def quality_text(row: MeasuredRow) -> str:
    parts = []
    if row["input_chrf"] is not None:
        parts.append(f"input chrF {row['input_chrf']:.0f}")
    if row["similarity"] is not None:
        parts.append(f"similarity {row['similarity']:.2f}")
    if row["perplexity_ratio"] is not None:
        parts.append(f"perplexity \u00d7{row['perplexity_ratio']:.2f}")
    if row["michel_score"] is not None:
        parts.append(f"Michel score {row['michel_score']:.2f}")
    if row["negation_changed"]:
        parts.append("a negation was added or dropped")
    return ", ".join(parts)
