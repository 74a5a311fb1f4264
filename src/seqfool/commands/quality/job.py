"""Measuring every success of a run."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from seqfool.commands.quality import QualityOptions
from seqfool.commands.quality.report import (
    MeasuredRow,
    Quality,
    before_and_after,
    means,
    measure,
    signatures,
    unmeasured,
)
from seqfool.commands.report.pages import write_folder_page
from seqfool.core.files import write_json
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.edits.languages.detection import language_doubt
from seqfool.models.auxiliary import (
    DEFAULT_ENCODER,
    HF_REMEDY,
    fluencies,
    has_hf,
    load_encoder,
    load_judge,
)
from seqfool.options.config import with_options
from seqfool.options.shared import PathLike
from seqfool.reporting.progress import Meter
from seqfool.runs.folder import QUALITY_FILE, claim_of
from seqfool.runs.loading import english_only, language_of
from seqfool.runs.outputs import claimed
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.run import Run, run_from, successes_of, task_of
from seqfool.runs.store import DICTS, Store

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.encoder import Encoder


ROWS_A_CALL = 16
NONE = "none"
BLIND_TO_MEANING = (
    "Similarity misses reversed meaning: good changed to bad still scores high. Read the examples."
)


@with_options
def quality(run: Run | PathLike, **options: Unpack[QualityOptions]) -> Quality:
    """Judge whether a run's successes still read well and mean the same.

    Give "none" as `judge` or `encoder` to leave out perplexity or similarity.

    Args:
        run: A run, or its folder. A folder gains quality.json, and its report shows the figures.

    Returns:
        A dict with the measures of each success in `results`, and of all of them in `mean`.

    Example:
        >>> run = seqfool.attack("spell-lstm", "a wonderful film")
        >>> seqfool.quality(run, judge="ptb-lstm", encoder="none")["mean"]["plain_typo"]
        1.0
    """
    loaded, folder = run_from(run), None if isinstance(run, Run) else Path(run)
    with claimed(folder, claim_of(loaded.description)) if folder else nullcontext():
        record = _judged(loaded, options)
        if folder:
            write_json(folder / QUALITY_FILE, record)
            write_folder_page(folder, loaded)
    return record


def _judged(run: Run, options: QualityOptions) -> Quality:
    name = None if options["encoder"] is None else str(options["encoder"])
    device, language = options["device"], language_of(run.description, options["language"])
    judge = None if _left_out(options["judge"]) else load_judge(options["judge"], device)
    encoder = None if _left_out(name) else load_encoder(name, device)
    outputs_are_text = task_of(run).writes_text
    count = run.summary["counts"]["success"]
    store: Store[MeasuredRow] = Store(DICTS, run.description["input"]["rows"])
    work = guarded(
        lambda batch: _measured(batch, outputs_are_text, language, judge, encoder),
        unmeasured,
        rows_a_call=ROWS_A_CALL,
    )
    run_rows(successes_of(run), work, store, Meter("Judging", count, options["progress"]))
    of_the_language = [
        language_doubt(run, len(run), language, run.description["settings"].get("field")),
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
        signatures=signatures(),
        mean=means(rows),
        notes=notes,
        results=rows,
    )


def _left_out(chosen: Any) -> bool:
    return chosen == NONE or (chosen is None and not has_hf())


def _measured(
    results: Sequence[Result],
    outputs_are_text: bool,
    language: Language,
    judge: Model | None,
    encoder: "Encoder | None",
) -> list[MeasuredRow]:
    rows = [measure(result, outputs_are_text, language) for result in results]
    texts = [text for result in results for text in before_and_after(result)]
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
