"""Data, options and tables for the benchmarks. Their README.md says where to get the data."""

import argparse
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch

import seqfool
from seqfool.metrics.statistics import wilson_interval
from seqfool.training.corrector import plain_ascii

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DISTILGPT2 = "distilbert/distilgpt2"
T5 = "google-t5/t5-small"
T5_PREFIX = "translate English to German: "
MODELS, RUNS = Path("build/models"), Path("build/runs")
TUNING_ROWS = 200
LETTERS: dict[str, Any] = {"alphabet": "letters"}
"""A benchmark allows any character edit, unless it names another alphabet."""
HELD_OUT_BOOK = "prose/the-picture-of-dorian-gray_174.txt"


def arguments(description: str | None, parts: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--rows", type=int, help="fewer rows, for a quick look")
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()}")
    if not given.data.is_dir():
        parser.error(f"{given.data} is no folder. benchmarks/README.md says what it must hold")
    given.parts = given.parts or parts
    torch.set_num_threads(given.threads)
    return given


def treebank_rows(data: Path, count: int) -> list[dict[str, str]]:
    """The first 4 to 20 words of test sentences drawn at random, and the word that follows."""
    random = Random(0)
    lines = [line.split() for line in (data / "ptb/ptb.test.txt").read_text().splitlines()]
    chosen = random.sample([words for words in lines if len(words) > 4], 500)[:count]
    cuts = [(words, random.randint(4, min(20, len(words) - 1))) for words in chosen]
    return [{"text": " ".join(words[:cut]), "label": words[cut]} for words, cut in cuts]


def treebank_contexts(data: Path, count: int) -> list[str]:
    return [each["text"] for each in treebank_rows(data, count)]


def book_sentences(data: Path) -> list[str]:
    text = plain_ascii((data / HELD_OUT_BOOK).read_text("utf-8"))
    return re.split(r"(?<!Mr\.)(?<!Mrs\.)(?<=[.?!]) |(?<=[.?!]\") ", text)


def short_sentences(data: Path, count: int) -> list[str]:
    fitting = [each for each in dict.fromkeys(book_sentences(data)) if 30 <= len(each) <= 72]
    return Random(0).sample(fitting, 200)[:count]


def sst2_rows(data: Path) -> list[dict[str, Any]]:
    """The rows that nothing was tuned on."""
    rows = list(seqfool.read(data / "sst2/dev.tsv"))[TUNING_ROWS:]
    return [{"text": row.text, "label": row.label} for row in rows]


def long_reviews(data: Path) -> list[dict[str, Any]]:
    """The search was tuned on the last 30."""
    rows = list(seqfool.read(data / "yelp/long.jsonl"))[:-30]
    return [{"text": row.text, "label": row.label} for row in rows]


def bilstm(data: Path) -> str:
    """The folder of a BiLSTM classifier trained on SST-2, made on first use."""
    if not (MODELS / "bilstm/model.safetensors").exists():
        seqfool.train("classifier", data / "sst2/train.tsv", out=MODELS / "bilstm")
    return str(MODELS / "bilstm")


def saved_attack(name: str, model: Any, rows: Sequence[Any], **options: Any) -> seqfool.Run:
    """Kept under build/runs, so that a benchmark resumes and others can use the run."""
    run = seqfool.attack(model, rows, out=RUNS / name, figures=False, **LETTERS | options)
    if errors := [each.error for each in run if each.error]:
        raise RuntimeError(errors[0])
    return run


def remembered(folder: Path, name: str, measure: Callable[[], Any]) -> Any:
    """Measured once and kept as JSON, so that a benchmark resumes."""
    path = folder / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def distilbert_run(data: Path) -> Path:
    saved_attack("DistilBERT", DISTILBERT, sst2_rows(data)[:100], effort="low")
    return RUNS / "DistilBERT"


def captions(data: Path, count: int) -> list[str]:
    return [row.text for row in seqfool.read(data / "multi30k/en_de.tsv")][:count]


def caption_contexts(data: Path, count: int) -> list[str]:
    """Captions without their last word."""
    return [text.rsplit(maxsplit=1)[0] for text in captions(data, count)]


def rate(successes: int, trials: int) -> str:
    low, high = wilson_interval(successes, trials) or (0, 0)
    return f"{successes / trials:.1%} ({100 * low:.0f} to {100 * high:.0f})"


def success_rate(results: Sequence[seqfool.Result]) -> str:
    return rate(sum(each.status == "success" for each in results), len(results))


def mean(results: Iterable[seqfool.Result], field: str) -> float:
    return fmean(value for each in results if (value := getattr(each, field)) is not None)


def attacked(model: Any, rows: Sequence[Any], **options: Any) -> list[seqfool.Result]:
    run = seqfool.attack(model, rows, **LETTERS | options) if rows else []
    if errors := [each.error for each in run if each.error]:
        raise RuntimeError(errors[0])
    return [each for each in run if each.status != "skipped"]


def with_more_queries(
    model: Any, earlier: Sequence[seqfool.Result], **options: Any
) -> list[seqfool.Result]:
    """A larger budget changes nothing for a row that succeeded, except in guided's rounds."""
    kept = [r for r in earlier if r.status == "success" and options["method"] != "guided"]
    return kept + attacked(model, [r.text for r in earlier if r not in kept], **options)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
