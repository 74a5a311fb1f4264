"""The `quality` command: whether a run's successes still read well and mean the same."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqfool.core.batches import in_batches
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.models.judges import (
    DEFAULT_ENCODER,
    HF_REMEDY,
    fluencies,
    has_hf,
    load_encoder,
    load_judge,
)
from seqfool.reporting.progress import Meter
from seqfool.reporting.quality import means, measure, signatures, texts_of
from seqfool.runs.folder import QUALITY_FILE, write_json
from seqfool.runs.locking import exclusive
from seqfool.runs.reports import write_folder_page
from seqfool.runs.run import Run, load_run

if TYPE_CHECKING:
    from seqfool.models.huggingface.encoder import Encoder

ROWS_A_CALL = 16
NONE = "none"
BLIND_TO_MEANING = (
    "Similarity misses reversed meaning: good changed to bad still scores high. Read the examples."
)


def quality(
    run: Run | str | os.PathLike[str],
    *,
    judge: Any = None,
    encoder: str | None = None,
    device: str = "auto",
    progress: bool = False,
) -> dict[str, Any]:
    """Measure each success of a run in `results`, and all of them in `mean`.

    `judge` is a language model, and `encoder` the name of a sentence encoder; "none" leaves
    either out. A run's folder gains quality.json, and its report shows the figures.
    """
    loaded = run if isinstance(run, Run) else load_run(run)
    task, count = loaded.description["model"]["task"], loaded.summary["counts"]["success"]
    notes, missing = [], not has_hf()
    if missing and judge is None:
        notes.append(f"Perplexity is missing. It needs --judge ptb-lstm, or {HF_REMEDY}.")
    if missing and encoder is None:
        notes.append(f"Similarity is missing. It needs {HF_REMEDY}.")
    fluency = None if _left_out(judge) else load_judge(judge, device)
    similarity = None if _left_out(encoder) else load_encoder(encoder, device)
    rows: list[dict[str, Any]] = []
    unreferenced = 0
    with Meter("Judging", count, shown=progress) as meter:
        for batch in in_batches((r for r in loaded if r.status == "success"), ROWS_A_CALL):
            rows += _measured(batch, task, fluency, similarity)
            unreferenced += sum(result.reference is None for result in batch)
            meter.update(len(rows))
    if task == "seq2seq" and unreferenced:
        notes.append(
            f"{unreferenced:,} of {count:,} rows have no reference, so the clean output stands in. "
            "Michel et al.'s test is then weak: any change counts as damage."
        )
    record = {
        "format_version": FORMAT_VERSION,
        "successes": count,
        "judge": fluency and fluency.name,
        "encoder": similarity and (encoder or DEFAULT_ENCODER),
        "signatures": signatures(),
        "mean": means(rows),
        "notes": notes + [BLIND_TO_MEANING] * bool(similarity),
        "results": rows,
    }
    if not isinstance(run, Run):
        with exclusive(Path(run)):
            write_json(Path(run) / QUALITY_FILE, record)
            write_folder_page(Path(run), loaded)
    return record


def _left_out(chosen: Any) -> bool:
    return chosen == NONE or (chosen is None and not has_hf())


def _measured(
    results: Sequence[Result], task: str, judge: Model | None, encoder: "Encoder | None"
) -> list[dict[str, Any]]:
    rows = [measure(result, task) for result in results]
    texts = [text for result in results for text in texts_of(result)]
    if judge:
        read = fluencies(judge, texts)
        for row, before, after in zip(rows, read[::2], read[1::2], strict=True):
            row.update(before._asdict())
            row.update({f"adversarial_{name}": value for name, value in after._asdict().items()})
            row["perplexity_ratio"] = after.perplexity / before.perplexity
    if encoder:
        vectors = encoder.embed(texts)
        for row, cosine in zip(rows, (vectors[::2] * vectors[1::2]).sum(dim=1), strict=True):
            row["similarity"] = float(cosine)
    return rows
