"""The corrector: what it harms, restores, proves and costs, on rows that it was not tuned on.

The proofs are kept in build/context, and resume.
"""

import csv
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any
from unittest.mock import patch

import torch
import transformers
from common import DISTILBERT, TUNING_ROWS, arguments, header, rate, remembered, row, sst2_rows
from task_cases import ranking, spans

import seqfool
from seqfool.defences.context.defence import Context, ContextCorrector
from seqfool.edits.languages import ENGLISH
from seqfool.metrics.tasks import correction_rates
from seqfool.models.auxiliary import load_gap_model

WORK = Path("build/context")
HELD_OUT_QUERIES = 1000
"""The corrector was tuned on the queries after these."""
SEEN_ROWS = 50
"""One rule was fixed after these first rows of the proofs showed its fault."""
CORRECTORS = ("context", "dictionary")
Row = dict[str, Any]


@contextmanager
def counting_passes() -> Iterator[Counter[str]]:
    """The rows that pass through DistilBERT, and through the defence's masked model."""
    passes: Counter[str] = Counter()

    def count(module: torch.nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(module, transformers.DistilBertModel | transformers.RobertaModel):
            passes["rows"] += len(output[0])

    with torch.nn.modules.module.register_module_forward_hook(count):
        yield passes


def queries(data: Path, count: int | None) -> None:
    """Real search queries, and each with one typo. Letter case is ignored."""
    with (data / "queries/marco.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    rows = rows[: min(count or HELD_OUT_QUERIES, HELD_OUT_QUERIES)]

    def matches(texts: Sequence[str]) -> int:
        return sum(a.lower() == b["text"].lower() for a, b in zip(texts, rows, strict=True))

    def show(name: str, real: Sequence[str], with_a_typo: Sequence[str]) -> None:
        row(name, rate(len(rows) - matches(real), len(rows)), rate(matches(with_a_typo), len(rows)))

    header("Corrector", "Real queries changed", "Queries with a typo restored")
    show("Bing", *([each[f"{kind}_by_bing"] for each in rows] for kind in ("text", "typo")))
    for name in CORRECTORS:
        clean = seqfool.cleaner(name)
        show(name, *(clean([each[kind] for each in rows]) for kind in ("text", "typo")))


def misspellings(data: Path, count: int | None) -> None:
    learners = list(seqfool.read(data / "jfleg/spelling.tsv"))[:count]
    header("Corrector", "Misspelt words corrected", "Other words kept")
    for name in CORRECTORS:
        corrected = seqfool.cleaner(name)([each.text for each in learners])
        rows = ((a.text, b, a.reference) for a, b in zip(learners, corrected, strict=True))
        row(name, *(f"{each:.1%}" for each in correction_rates(rows).values()))


def clean_accuracy(data: Path, count: int | None) -> None:
    """Only the rows that are changed can differ, so only they are run. No words are learnt."""
    from defences import banking_rows, router

    retriever = seqfool.load(ranking.EMBEDDER, corpus=ranking.paragraphs(data))
    header("Model", "Rows", "Corrector", "Changed", "Lost", "Gained", "Points lost")
    for title, model, rows in (
        ("Banking77 router", seqfool.load(router(data)), banking_rows(data, "test")[:count]),
        ("Retrieval", retriever, ranking.retrieval_rows(data)[:count]),
        ("Tagging", seqfool.load(spans.TAGGER), spans.sentences(data)[:count]),
    ):
        for name in CORRECTORS:
            # As a function, the corrector does not learn a retriever's corpus.
            clean = seqfool.cleaner(name)
            defended = seqfool.defend(model, lambda text, clean=clean: clean(text))
            changed = [each for each in rows if clean(each["text"]) != each["text"]]
            moves = Counter(is_right(defended, each) - is_right(model, each) for each in changed)
            lost = 100 * (moves[-1] - moves[1]) / len(rows)
            row(title, len(rows), name, len(changed), moves[-1], moves[1], f"{lost:.2f}")


def is_right(model: Any, each: Row) -> bool:
    """A tagger must get every entity of the sentence."""
    return bool(seqfool.evaluate(model, [each])["accuracy"])


def proofs(data: Path, count: int | None) -> None:
    """Each row by itself, for its cost. A row that the model gets wrong needs no proof."""
    model = seqfool.defend(DISTILBERT, "context")

    def prove(each: Row) -> dict[str, Any]:
        if not is_right(model, each):
            return {"correct": False, "certified": False}
        started = time.process_time()
        with counting_passes() as passes:
            (proof,) = seqfool.certify(model, [each], non_word=True)
        if proof["error"]:
            raise RuntimeError(proof["error"])
        return {**proof, "passes": passes["rows"], "seconds": time.process_time() - started}

    rows = enumerate(sst2_rows(data)[:count])
    found = [remembered(WORK, f"proof {n}", partial(prove, each)) for n, each in rows]
    header("Rows", "Right when clean", "Proved right", "Passes for a proof", "Seconds for a proof")
    for skipped in (0, SEEN_ROWS) if len(found) > SEEN_ROWS else (0,):
        own = found[skipped:]
        held = [each for each in own if each["certified"]]
        row(
            f"{TUNING_ROWS + skipped + 1} to {TUNING_ROWS + len(found)}",
            rate(sum(bool(each["correct"]) for each in own), len(own)),
            rate(len(held), len(own)),
            *(f"{fmean(each[k] for each in held):.0f}" for k in ("passes", "seconds") if held),
        )


START_UP = """
import json, re, time, seqfool
clean, found = seqfool.cleaner("context"), []
for text in ("a wonderfl film", "a glass of wime"):
    clean(text)
    kept = re.findall(r"Rss(?:Anon|File):\\s*(\\d+)", open("/proc/self/status").read())
    found.append([time.process_time(), *(int(each) / 1024 for each in kept)])
print(json.dumps(found))
"""


def cost(data: Path, count: int | None) -> None:
    """Each row is new to the corrector, and is timed once."""
    texts = [each.text for each in seqfool.read(data / "banking77/test.csv")][:count]
    header("Corrector", "Median, ms", "95th percentile", "99th", "Rows read by the masked model")
    for name in CORRECTORS:
        clean, times, read = seqfool.cleaner(name), [], 0
        clean("a glass of wime, and a cgoice")
        for text in texts:
            with counting_passes() as passes:
                started = time.thread_time()
                clean(text)
                times.append(1000 * (time.thread_time() - started))
            read += bool(passes)
        shown = median(times), *quantiles(times, n=100)[94::4]
        row(name, *(f"{each:.2f}" for each in shown), f"{read / len(texts):.1%}")
    header("A new process", "CPU seconds", "Own memory, MB", "Mapped files, MB")
    found = json.loads(subprocess.check_output([sys.executable, "-c", START_UP]))
    for name, (seconds, *memory) in zip(("First typo", "Masked model"), found, strict=True):
        row(name, f"{seconds:.1f}", *(f"{each:.0f}" for each in memory))


def caches(_data: Path, _count: int | None) -> None:
    """Time the typos of a sentence, as a proof meets them, with each cache off and on."""
    text = "the plot is thin but fun , says ebert"
    typos = [text[:at] + new + text[at + 1 :] for at in range(4, 16) for new in "eox"]
    gaps = load_gap_model(Context().model_name(), "cpu")

    def seconds(settings: str, texts: Sequence[str], off: Callable[[Any], Any] | None) -> float:
        corrector = ContextCorrector(Context.parse(ENGLISH, settings), "cpu")
        corrector.clean(["a glass of wime"])
        gaps._passes.clear()
        gaps._losses.cache_clear()
        with off(corrector.rules) if off else nullcontext():
            started = time.process_time()
            corrector.clean(texts)
            return time.process_time() - started

    def no_words(rules: Any) -> Any:
        return patch.object(rules, "_cached_suspect", rules._suspect)

    def no_passes(_rules: Any) -> Any:
        return patch.object(
            gaps, "_pass", lambda ids: gaps._passes.clear() or type(gaps)._pass(gaps, ids)
        )

    def no_surprisals(_rules: Any) -> Any:
        return patch.object(gaps, "_losses", gaps._losses_at)

    header("Cache", "Speed")
    for name, settings, texts, off in (
        ("A word's candidates", "model=none", typos, no_words),
        ("The masked model's passes", "unknown=keep", typos, no_passes),
        ("Its surprisals, for real=doubt", "real=doubt", typos, no_surprisals),
    ):
        times = [seconds(settings, texts, each) for each in (off, None) * 2]
        row(name, f"{min(times[::2]) / min(times[1::2]):.1f}")


if __name__ == "__main__":
    PARTS = {
        "queries": queries,
        "misspellings": misspellings,
        "clean": clean_accuracy,
        "proofs": proofs,
        "cost": cost,
        "caches": caches,
    }
    given = arguments(__doc__, list(PARTS))
    WORK.mkdir(parents=True, exist_ok=True)
    for part in given.parts:
        PARTS[part](given.data, given.rows)
