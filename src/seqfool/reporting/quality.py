"""How far a success is from its original, by the measures that need no model."""

from collections.abc import Sequence
from statistics import fmean, geometric_mean
from typing import Any

from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from seqfool.core.edits import Input
from seqfool.core.goals.sequences import chrf
from seqfool.core.result import Result, edited_input
from seqfool.core.words import count_negations, is_plain_typo
from seqfool.reporting.wording import percent

MEASURES = (
    "character_distance word_distance input_bleu input_chrf output_bleu output_chrf michel_score "
    "michel_success plain_typo negation_changed similarity perplexity adversarial_perplexity "
    "perplexity_ratio bits_per_character adversarial_bits_per_character"
).split()
_BLEU = BLEU(effective_order=True)


def signatures() -> dict[str, str]:
    found = {}
    for name, metric in (("bleu", _BLEU), ("chrf", CHRF())):
        metric.sentence_score("a", ["a"])  # A metric has no signature until it has been used.
        found[name] = str(metric.get_signature())
    return found


def texts_of(result: Result) -> tuple[str, str]:
    return Input(result.text, result.pair).joined(), edited_input(result).joined()


def michel_score(source_chrf: float, clean_chrf: float, attacked_chrf: float) -> float:
    """Michel et al. 2019, from scores of 0 to 100. Over 1, more was destroyed than was changed."""
    fall = max(0.0, (clean_chrf - attacked_chrf) / clean_chrf) if clean_chrf else 0.0
    return source_chrf / 100 + fall


def measure(result: Result, task: str) -> dict[str, Any]:
    before, after = texts_of(result)
    row: dict[str, Any] = {"id": result.id, **dict.fromkeys(MEASURES)} | {
        "character_distance": Levenshtein.distance(before, after),
        "word_distance": Levenshtein.distance(before.split(), after.split()),
        "input_bleu": _BLEU.sentence_score(after, [before]).score,
        "input_chrf": chrf(after, before),
        "plain_typo": is_plain_typo(before, after),
        "negation_changed": count_negations(before) != count_negations(after),
    }
    if task != "seq2seq":
        return row
    output, attacked = result.output or "", result.adversarial_output or ""
    reference = output if result.reference is None else result.reference
    score = michel_score(row["input_chrf"], chrf(output, reference), chrf(attacked, reference))
    return row | {
        "output_bleu": _BLEU.sentence_score(attacked, [output]).score,
        "output_chrf": chrf(attacked, output),
        "michel_score": score,
        "michel_success": score > 1,
    }


def means(rows: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    """Perplexities have a long tail, so theirs is the geometric mean."""
    found: dict[str, float | None] = {}
    for name in MEASURES:
        values = [row[name] for row in rows if row[name] is not None]
        found[name] = (
            (geometric_mean if "perplexity" in name else fmean)(values) if values else None
        )
    return found


def quality_rows(quality: dict[str, Any]) -> list[tuple[str, str]]:
    mean = quality["mean"]
    rates = {name: percent(value) for name, value in mean.items()}
    lines = {
        "character_distance": (
            "Edit distance",
            "{character_distance:.2f} characters, {word_distance:.2f} words",
        ),
        "input_bleu": ("Input kept", "BLEU {input_bleu:.1f}, chrF {input_chrf:.1f}"),
        "output_bleu": ("Output kept", "BLEU {output_bleu:.1f}, chrF {output_chrf:.1f}"),
        "michel_score": (
            "Michel et al.'s test",
            "{rates[michel_success]} pass; mean score {michel_score:.2f}",
        ),
        "similarity": ("Similarity", "{similarity:.3f}, by {encoder}"),
        "perplexity": (
            "Perplexity",
            "{perplexity:.0f} to {adversarial_perplexity:.0f} "
            "({perplexity_ratio:.2f} times), by {judge}",
        ),
        "bits_per_character": (
            "Bits a character",
            "{bits_per_character:.2f} to {adversarial_bits_per_character:.2f}",
        ),
        "plain_typo": ("Plain typos", "{rates[plain_typo]} of the successes make only non-words"),
        "negation_changed": ("Negations", "{rates[negation_changed]} add or drop one"),
    }
    values = {**mean, "rates": rates, "encoder": quality["encoder"], "judge": quality["judge"]}
    return [
        ("Successes", f"{quality['successes']:,}"),
        *(
            (title, form.format(**values))
            for n, (title, form) in lines.items()
            if mean[n] is not None
        ),
        *(
            (f"{n.upper()} signature".replace("CHRF", "chrF"), s)
            for n, s in quality["signatures"].items()
        ),
        *(("Note", note) for note in quality["notes"]),
    ]


def quality_text(row: dict[str, Any]) -> str:
    forms = {
        "input_chrf": "input chrF {:.0f}",
        "similarity": "similarity {:.2f}",
        "perplexity_ratio": "perplexity \u00d7{:.2f}",
        "michel_score": "Michel score {:.2f}",
    }
    parts = [form.format(row[name]) for name, form in forms.items() if row[name] is not None]
    return ", ".join(parts + ["a negation was added or dropped"] * row["negation_changed"])
