"""The quality of a run's successes, in words."""

from seqfool.core.phrases import percent
from seqfool.metrics.quality import MeasuredRow, Quality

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
