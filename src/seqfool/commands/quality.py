"""`quality` judges whether a run's successes still read well and mean the same."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

from rapidfuzz.distance import Levenshtein

from seqfool.commands.console import Console, RunArgument, command
from seqfool.commands.report.job import files_of, write_run_page
from seqfool.core.files import write_json
from seqfool.core.inputs import offset_after
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result, edited_input, original_input
from seqfool.core.utils import percent
from seqfool.core.words import is_plain_typo, unspaced_breaks
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.metrics.tasks import chrf
from seqfool.models.auxiliary import (
    DEFAULT_ENCODER,
    HF_REMEDY,
    fluencies,
    has_hf,
    load_encoder,
    load_judge,
)
from seqfool.options.config import with_options
from seqfool.options.editing import AnyJudge, Encoder
from seqfool.options.shared import CommandOptions, LanguageOptions, PathLike
from seqfool.reporting.progress import Meter
from seqfool.reporting.terminal import print_facts
from seqfool.reporting.wording import Facts
from seqfool.runs.loading import english_only, language_of
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.run import QUALITY_FILE, Run, RunFolder, run_from, successes_of, task_of
from seqfool.runs.store import DICTS, Store

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.encoder import Encoder as SentenceEncoder

ROWS_A_CALL = 16
NONE = "none"
BLIND_TO_MEANING = (
    "Similarity misses reversed meaning: good changed to bad still scores high. Read the examples."
)
METRIC_NAMES = {"bleu": "BLEU", "chrf": "chrF"}


class QualityOptions(CommandOptions, LanguageOptions, total=False):
    judge: AnyJudge
    encoder: Encoder


class Measures(TypedDict):
    """These are the measures of one success, or their means. One that does not apply is None.

    Attributes:
        character_distance, word_distance: Levenshtein distances from the original.
        input_bleu, input_chrf: The edited text against the original, from 0 to 100.
        output_bleu, output_chrf: For a written output, the new one against the clean one.
        michel_score, michel_success: The test of Michel et al. 2019, which is passed above 1: the
            input's chrF from 0 to 1, plus the relative fall in the output's chrF against the
            reference. Without a reference, the clean output stands in.
        perplexity, adversarial_perplexity, perplexity_ratio: For each token of the judge.
        bits_per_character, adversarial_bits_per_character: The same cost, in a form that is
            comparable between tokenisers.
        similarity: The cosine by the encoder. It does not show that the meaning is kept.
        plain_typo, negation_changed: Whether the edits make only non-words, and whether they add or
            drop a negation.
    """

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
    """This record is what `quality.json` holds.

    Attributes:
        successes: How many were judged.
        results: The `Measures` of each, with its `id` and any `error`.
        mean: Their means, which are geometric for perplexities.
        judge, encoder, signatures: The models that were used, and sacreBLEU's settings.
        notes, format_version: What was left out, and the version of this record.
    """

    format_version: int
    successes: int
    judge: str | None
    encoder: str | None
    signatures: dict[str, str]
    mean: Measures
    notes: list[str]
    results: list[MeasuredRow]


@with_options
def quality(run: Run | PathLike, **options: Unpack[QualityOptions]) -> Quality:
    """Judge whether a run's successes still read well and mean the same.

    Give "none" as `judge` or `encoder` to leave out perplexity or similarity.

    Args:
        run: A run, or its folder. A folder gains quality.json, and its report shows the metrics.

    Returns:
        A `Quality`: a dict with the `Measures` of each success, and their `mean`.

    Example:
        >>> run = seqfool.attack("spell-lstm", "a wonderful film")
        >>> seqfool.quality(run, judge="ptb-lstm", encoder="none")["mean"]["plain_typo"]
        1.0
    """
    loaded, folder = run_from(run), None if isinstance(run, Run) else Path(run)
    with RunFolder(folder, files_of(loaded)):
        record = _judged(loaded, options)
        if folder:
            write_json(folder / QUALITY_FILE, record)
            write_run_page(folder, loaded)
    return record


@command("judge encoder json")
def quality_command(run: RunArgument, options: QualityOptions, console: Console) -> None:
    """Judge whether a run's successes still read well and mean the same.

    Examples:
        seqfool quality runs/spelling
    """
    record = quality(run, **options)
    console.show(record, lambda _: print_facts(quality_facts(record)))
    console.say_report(run)
    if not record["successes"]:
        console.fail("the run holds no success to judge")
    console.require_a_usable_row(row["error"] for row in record["results"])


def _judged(run: Run, options: QualityOptions) -> Quality:
    name = None if options["encoder"] is None else str(options["encoder"])
    device, language = options["device"], language_of(run.description, options["language"])
    judge = None if _left_out(options["judge"]) else load_judge(options["judge"], device)
    encoder = None if _left_out(name) else load_encoder(name, device)
    outputs_are_text = task_of(run).writes_text
    count = run.summary["counts"]["success"]
    store: Store[MeasuredRow] = Store(DICTS, run.description["input"]["rows"])
    measure = partial(_measure, outputs_are_text, language, judge, encoder)
    work = guarded(measure, _unmeasured, rows_a_call=ROWS_A_CALL)
    run_rows(successes_of(run), work, store, Meter("Judging", count, options["progress"]))
    of_the_language = [
        foreign_text_warning(run, len(run), language, run.description["settings"].get("field")),
        english_only("judge", language) if judge and options["judge"] is None else None,
        english_only("encoder", language) if encoder and name is None else None,
    ]
    rows, notes = list(store), list(filter(None, of_the_language))
    if not has_hf() and options["judge"] is None:
        notes.append(f"Perplexity is missing. It needs --judge ptb-lstm, or {HF_REMEDY}.")
    if not has_hf() and name is None:
        notes.append(f"Similarity is missing. It needs {HF_REMEDY}.")
    if failed := [row for row in rows if row["error"]]:
        first = f"Row {failed[0]['id']}: {failed[0]['error']}"
        notes.append(f"Left out {len(failed):,} of {count:,} rows. {first}")
    unreferenced = sum(result.reference is None for result in successes_of(run))
    if outputs_are_text and unreferenced:
        notes.append(
            f"{unreferenced:,} of {count:,} rows have no reference, so the clean output stands in. "
            "Michel et al.'s test is then weak: any change counts as damage."
        )
    if encoder:
        notes.append(BLIND_TO_MEANING)
    return Quality(
        format_version=FORMAT_VERSION,
        successes=count,
        judge=judge.name if judge else None,
        encoder=(name or DEFAULT_ENCODER) if encoder else None,
        signatures=_signatures(),
        mean=_means(rows),
        notes=notes,
        results=rows,
    )


def _left_out(chosen: Any) -> bool:
    return chosen == NONE or (chosen is None and not has_hf())


def _measure(
    outputs_are_text: bool,
    language: Language,
    judge: Model | None,
    encoder: "SentenceEncoder | None",
    results: Sequence[Result],
) -> list[MeasuredRow]:
    rows = [_measure_strings(result, outputs_are_text, language) for result in results]
    texts = [text for result in results for text in _before_and_after(result)]
    if judge:
        read = fluencies(judge, texts)
        for row, before, after in zip(rows, read[::2], read[1::2], strict=True):
            row["perplexity"], row["bits_per_character"] = before
            row["adversarial_perplexity"], row["adversarial_bits_per_character"] = after
            row["perplexity_ratio"] = after.perplexity / before.perplexity
    if encoder:
        vectors = encoder.embed(texts)
        for row, cosine in zip(rows, (vectors[::2] * vectors[1::2]).sum(dim=1), strict=True):
            row["similarity"] = float(cosine)
    return rows


@cache
def _bleu() -> Any:
    from sacrebleu.metrics.bleu import BLEU  # It is slow to import.

    return BLEU(effective_order=True)


def _signatures() -> dict[str, str]:
    from sacrebleu.metrics.chrf import CHRF

    found = {}
    for name, metric in (("bleu", _bleu()), ("chrf", CHRF())):
        metric.sentence_score("a", ["a"])  # A metric has no signature until it has been used.
        found[name] = str(metric.get_signature())
    return found


def _before_and_after(result: Result) -> tuple[str, str]:
    return original_input(result).joined(), edited_input(result).joined()


def _with_word_breaks(result: Result) -> tuple[str, str]:
    """Return both texts, with spaces between the original's words if its script has none."""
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
    """Score as Michel et al. 2019 do. Over 1, more was destroyed than was changed."""
    fall = max(0.0, (clean_chrf - attacked_chrf) / clean_chrf) if clean_chrf else 0.0
    return source_chrf / 100 + fall


def _unmeasured(result: Result, error: str | None = None) -> MeasuredRow:
    empty = dict.fromkeys(Measures.__annotations__)
    return cast(MeasuredRow, {"id": result.id, **empty, "error": error})


def _measure_strings(result: Result, outputs_are_text: bool, language: Language) -> MeasuredRow:
    before, after = _before_and_after(result)
    words_before, words_after = _with_word_breaks(result)
    row, input_chrf = _unmeasured(result), chrf(after, before)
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


def _means(rows: Sequence[MeasuredRow]) -> Measures:
    """Average the rows. Perplexities have a long tail, so theirs is the geometric mean."""
    columns = cast(Sequence[dict[str, float | None]], rows)
    found: dict[str, float | None] = {}
    for name in Measures.__annotations__:
        values = [value for row in columns if (value := row[name]) is not None]
        mean = geometric_mean if "perplexity" in name else fmean
        found[name] = mean(values) if values else None
    return cast(Measures, found)


def quality_facts(quality: Quality) -> Facts:
    signatures = quality["signatures"].items()
    return [
        ("Successes", f"{quality['successes']:,}"),
        *_mean_facts(quality),
        *((f"{METRIC_NAMES[name]} signature", text) for name, text in signatures),
        *(("Note", note) for note in quality["notes"]),
    ]


def _mean_facts(quality: Quality) -> Facts:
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
