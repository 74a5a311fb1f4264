"""Harden an embedding model, and measure it against the vectors and the index of the original."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor

from seqfool.commands.harden import HardenOptions
from seqfool.commands.harden.record import (
    HARDENING_FILE,
    Hardening,
    Rows,
    refuse_options,
    some_of,
    without,
)
from seqfool.commands.harden.report import finding, save_trials
from seqfool.commands.harden.trials import DRAWS, Scores, Trial, trial_of, with_draws
from seqfool.commands.train.job import SAVED_MODEL_FILES, fit_with_progress, training_folder
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.result import FORMAT_VERSION
from seqfool.core.utils import counted
from seqfool.data.languages import language_from
from seqfool.data.spool import Spool
from seqfool.models.backends.huggingface.encoder import NetworkEmbedder
from seqfool.models.uses.embedder import Retriever, Role, Similarity
from seqfool.runs.loading import tuned
from seqfool.runs.outputs import REPORT_FILE
from seqfool.tasks.ranking import candidates_in
from seqfool.training.embedder import EmbedderJob

FILES = [HARDENING_FILE, REPORT_FILE, *SAVED_MODEL_FILES, "[0-9]_*"]
"""Each further module has a folder, such as 1_Pooling."""
MOST_HELD_OUT = 500
METHOD = "tokens"
WORDS_SHOWN = 10
NEARNESS = "the cosine with the old clean vector"

InUse = Retriever | Similarity


def harden_embedder(use: InUse, examples: Spool, options: HardenOptions) -> Hardening:
    original, folder, seed = use.embedder, Path(options["out"]), options["seed"]
    if not isinstance(original, NetworkEmbedder):
        raise InputError(original.training_refusal.format(name=original.name))
    refuse_options(options, "an embedding model", "method")
    language = language_from(options["language"])
    training, held_out = _split(use, examples, options)
    queries = [row.text for row in training]
    is_symmetric = isinstance(use, Similarity) and "pair" in examples.columns
    role: Role = "sentence" if is_symmetric else "query"
    documents = _documents(use, training)
    with (
        torch.random.fork_rng(devices=[]),
        tuned(original, options["threads"]),
        training_folder(folder, "hardening", FILES),
    ):
        job = EmbedderJob(
            original,
            role,
            queries,
            documents,
            language,
            new_tokens=options["new_tokens"],
            steps=options["steps"],
            rows_a_step=options["rows_a_step"],
            learning_rate=options["learning_rate"],
            seed=seed,
        )
        fit_with_progress(job, folder, "Hardening", options["progress"])
        trials, notes = [], [_size(job, folder)]
        if held_out:
            versions = with_draws(held_out, language, seed)
            texts = [options["prefix"] + each.text for each in versions]
            old, new = (_vectors(each, texts, role) for each in (original, job.hardened))
            trials = _trials(use, versions, old, new)
            notes.append(_moved(job, held_out))
        helps, verdict = _verdict(trials)
        record = Hardening(
            format_version=FORMAT_VERSION,
            out=str(folder),
            method=METHOD,
            steps=job.steps,
            rows=len(training),
            before=None,
            after=None,
            comparison=None,
            trials=trials,
            helps=helps,
            verdict=verdict,
            notes=notes,
        )
        save_trials(record)
    return record


def _split(use: InUse, examples: Spool, options: HardenOptions) -> tuple[Rows, Rows]:
    def check(row: Example) -> None:
        row.check()
        if isinstance(use, Retriever):
            use.input_of(row)
            use.task.right_places(row)

    rows, most = examples.usable(check), MOST_HELD_OUT if options["audit_rows"] else 0
    if options["held_out"] is None:
        held_out = some_of(rows, most, Random(options["seed"]))
    else:
        spool = Spool(options["held_out"])
        spool.fit_to(use)
        held_out = spool.usable(check)
    return without(rows, held_out), held_out if most else []


def _documents(use: InUse, rows: Rows) -> list[str]:
    """Return the corpus, or else the pairs and candidates of the rows."""
    found = use.task.documents() or [
        text for row in rows for text in (row.pair or "", *_candidates(use, row))
    ]
    return [text for text in dict.fromkeys(found) if text.strip()]


def _candidates(use: InUse, row: Example) -> Sequence[str]:
    return candidates_in(row) if isinstance(use, Retriever) else ()


def _vectors(embedder: NetworkEmbedder, texts: Sequence[str], role: Role) -> Tensor:
    """Embed each distinct text once, since most draws leave a short text as it was."""
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    return torch.from_numpy(embedder.embed_all(list(places), role)[[places[t] for t in texts]])


def _nearness(vectors: Tensor, targets: Tensor) -> Scores:
    """Return the cosines of vectors of equal length. Another length lowers the number too."""
    lengths = targets.square().sum(dim=1).clamp(min=1e-12)
    return (1 - (vectors - targets).square().sum(dim=1) / lengths / 2).double().numpy()


def _trials(use: InUse, versions: Rows, old: Tensor, new: Tensor) -> list[Trial]:
    targets = old[:: 1 + DRAWS].repeat_interleave(1 + DRAWS, dim=0)
    scores = {NEARNESS: [_nearness(each, targets) for each in (old, new)]}
    if isinstance(use, Retriever) and len(found := _hits(use, versions, old)):
        scores["accuracy with the old index"] = [found, _hits(use, versions, new)]
    return [
        trial_of(METHOD, metric, *(each.reshape(-1, 1 + DRAWS) for each in pair))
        for metric, pair in scores.items()
    ]


def _hits(use: Retriever, rows: Rows, vectors: Tensor) -> Scores:
    """Say of each labelled row whether its document is in the top K. It loses a tie."""
    hits = []
    for row, vector in zip(rows, vectors, strict=True):
        if places := use.task.right_places(row):
            scores = use.scores_of_one(vector[None], use.input_of(row)).numpy()
            ahead = np.delete(scores, places) >= scores[list(places)].max()
            hits.append(ahead.sum() < use.task.top_k)
    return np.array(hits, float)


def _size(job: EmbedderJob, folder: Path) -> str:
    old, new = (sum(w.nbytes for w in m.module.parameters()) for m in (job.original, job.hardened))
    return (
        f"The model in {folder} knows {counted(len(job.words), 'misspelling')} of "
        f"{counted(len(set(job.words.values())), 'word')}. Its weights take {new / 1e6:,.0f} MB, "
        f"and yours {old / 1e6:,.0f} MB."
    )


def _moved(job: EmbedderJob, rows: Rows) -> str:
    """Name the words by which clean rows moved, since only the user can tell if they are typos."""
    found = list(filter(None, (job.misspellings_in(row.text) for row in rows)))
    if not found:
        return "No held-out row has one, so all keep their vectors."
    common = Counter(word for words in found for word in words).most_common(WORDS_SHOWN)
    shown = ", ".join(f"{word} as {job.words[word]}" for word, _ in common)
    return (
        f"{len(found):,} of {counted(len(rows), 'held-out row')} moved, as it reads {shown}. If "
        "such a word is right, put it in a document, or in a query if you give no documents."
    )


def _verdict(trials: Sequence[Trial]) -> tuple[bool | None, str]:
    """Judge by accuracy where that is clear, and else by the vectors, which vary less."""
    if not trials:
        return None, "The new model was not measured."
    nearness, last = trials[0], trials[-1]
    is_worse = min(last["clean"]["interval"][1], last["typos"]["interval"][1]) < 0
    deciding = last if last["helps"] or is_worse else nearness
    if deciding["helps"]:
        return True, f"Use the new model, with the index that you have. {finding(deciding)}"
    return False, f"Keep your model. {finding(deciding)}"
