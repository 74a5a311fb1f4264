"""The context defence: its proofs, attacks that know it, its cost, and real misspellings.

The parts keep their runs in build/context, and resume.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import transformers
from common import DISTILBERT, arguments, header, rate, remembered, row, saved_attack, sst2_rows
from hardening import hardened
from task_cases import prompted, ranking, spans

import seqfool
from seqfool.core.words import is_non_word
from seqfool.edits.languages import ENGLISH
from seqfool.metrics.tasks import correction_rates

WORK = Path("build/context")
ANY_EDIT_COLUMNS = ("Model", "Defence", "Clean", "Not broken by the search", "Nor by any non-word")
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


def proofs(name: str, model: Any, rows: Sequence[Row], **options: Any) -> list[dict[str, Any]]:
    """Each row by itself, for its cost. A row that the model gets wrong needs no proof."""

    def prove(each: Row) -> dict[str, Any]:
        if not seqfool.evaluate(model, [each])["accuracy"]:
            return {"correct": False, "certified": False}
        started = time.process_time()
        with counting_passes() as passes:
            (proof,) = seqfool.certify(model, [each], non_word=True, **options)
        if proof["error"]:
            raise RuntimeError(proof["error"])
        return {**proof, "passes": passes["rows"], "seconds": time.process_time() - started}

    (WORK / name).mkdir(exist_ok=True)
    return [
        remembered(WORK, f"{name}/{n}", lambda each=each: prove(each))
        for n, each in enumerate(rows)
    ]


def share(found: Sequence[dict[str, Any]], key: str) -> str:
    return rate(sum(bool(each[key]) for each in found), len(found))


def mean_of_a_proof(found: Sequence[dict[str, Any]], key: str) -> float:
    return fmean(each[key] for each in found if each["certified"])


def accuracy(model: Any, rows: Sequence[Row]) -> str:
    return f"{seqfool.evaluate(model, rows)['accuracy']:.1%}"


def of_distilbert(data: Path, count: int | None) -> None:
    rows = sst2_rows(data)[:count]
    found = proofs("distilbert", seqfool.defend(DISTILBERT, "context"), rows)
    header("Rows", "Bare", "Clean", "One non-word typo", "Passes", "Seconds")
    row(
        len(rows),
        accuracy(DISTILBERT, rows),
        share(found, "correct"),
        share(found, "certified"),
        f"{mean_of_a_proof(found, 'passes'):.0f}",
        f"{mean_of_a_proof(found, 'seconds'):.1f}",
    )


def under_any_edit(name: str, model: str, defence: str, rows: Sequence[Row]) -> None:
    """A row holds if the search finds no edit, and it is then certified against non-words."""
    defended = seqfool.defend(model, defence)
    run = saved_attack(f"context, {name}", defended, rows, max_edits=1)
    held = [each for each, result in zip(rows, run, strict=True) if result.status == "failed"]
    proved = sum(each["certified"] for each in proofs(f"unbroken, {name}", defended, held))
    right = len(rows) - run.summary["counts"]["skipped"]
    row(name, defence, *(rate(each, len(rows)) for each in (right, len(held), proved)))


def any_edit(data: Path, count: int | None) -> None:
    rows = sst2_rows(data)[: count or 80]
    header(*ANY_EDIT_COLUMNS)
    under_any_edit("distilbert", DISTILBERT, "context", rows)
    under_any_edit("distilbert, real words", DISTILBERT, "context:real=doubt", rows)
    under_any_edit("hardened", hardened("distilbert", "aimed", data)[0], "context", rows)


def together(data: Path, count: int | None) -> None:
    """The strongest defence, on every test row."""
    model, _ = hardened("distilbert", "aimed", data)
    header(*ANY_EDIT_COLUMNS)
    under_any_edit("hardened, real words", model, "context:real=doubt", sst2_rows(data)[:count])


def other_task(case: Any, data: Path, count: int) -> None:
    """Neighbouring keys keep the exhaustive search of the bare model affordable."""
    rows, model = case.rows(data)[:count], seqfool.load(case.model, **case.options(data))
    header(case.name, "Clean", "Certified under one non-word keyboard typo", "Seconds")
    for defence in (None, "context"):
        name = f"{case.name} {defence}"
        found = proofs(name, seqfool.defend(model, defence), rows, alphabet="keyboard")
        seconds = fmean(each["seconds"] for each in found if each["correct"])
        row(defence, share(found, "correct"), share(found, "certified"), f"{seconds:.1f}")


def of_retrieval(data: Path, count: int | None) -> None:
    other_task(ranking.CASES[0], data, count or 50)


def of_a_prompt(data: Path, count: int | None) -> None:
    other_task(prompted.CASES[0], data, count or 30)


def names(data: Path, count: int | None) -> None:
    """What the defence costs a tagger on clean text, where unknown words are what matters."""
    every, count = spans.sentences(data), count or 100
    rows, model = every[:count], seqfool.load(spans.TAGGER)
    taught = seqfool.cleaner("context", learn=[each["text"] for each in every[count:]])
    header("Defence", "F1 on clean text")
    for name, defence in (
        ("none", None),
        ("context", "context"),
        ("taught other sentences", taught),
        ("context:unknown=replace", "context:unknown=replace"),
    ):
        row(name, f"{seqfool.evaluate(model, rows, defence=defence)['f1']:.3f}")


def misspellings(data: Path, count: int | None) -> None:
    learners = list(seqfool.read(data / "jfleg/spelling.tsv"))[:count]
    header("Defence", "Misspelt words mended", "Other words kept")
    for defence in ("dictionary", "context:model=none", "context"):
        mended = seqfool.cleaner(defence)([each.text for each in learners])
        rows = (
            (each.text, new, each.reference) for each, new in zip(learners, mended, strict=True)
        )
        row(defence, *(f"{each:.1%}" for each in correction_rates(rows).values()))


def cost(data: Path, count: int | None) -> None:
    texts = [each["text"] for each in sst2_rows(data)[:count]]
    bare = seqfool.load(DISTILBERT)
    models = [seqfool.defend(bare, lambda text: text), seqfool.defend(bare, "context")]
    words = ENGLISH.real_words()
    plain = [text for text in texts if not any(is_non_word(w, words) for w in text.split())]
    header("Text", "Rows", "Time against the bare model's")
    for name, group in (("no non-word", plain), ("others", sorted(set(texts) - set(plain)))):
        seconds = [0.0, 0.0]
        for text in group:
            for number, model in enumerate(models):
                started = time.process_time()
                model(text)
                seconds[number] += time.process_time() - started
        row(name, len(group), f"{seconds[1] / seconds[0]:.2f}")


def two_typos(data: Path, count: int | None) -> None:
    rows = [each for each in sst2_rows(data) if len(each["text"].split()) <= 8][:count]
    defended = seqfool.defend(DISTILBERT, "context")
    found = proofs("two typos", defended, rows, radius=2, one_per_word=True)
    header("Rows", "Clean", "One typo", "Two typos", "Passes", "Seconds")
    row(
        len(rows),
        share(found, "correct"),
        rate(sum(each.get("radius", 0) > 0 for each in found), len(rows)),
        share(found, "certified"),
        f"{mean_of_a_proof(found, 'passes'):.0f}",
        f"{mean_of_a_proof(found, 'seconds'):.0f}",
    )


if __name__ == "__main__":
    PARTS = {
        "distilbert": of_distilbert,
        "any-edit": any_edit,
        "together": together,
        "two-typos": two_typos,
        "retrieval": of_retrieval,
        "prompt": of_a_prompt,
        "names": names,
        "misspellings": misspellings,
        "cost": cost,
    }
    given = arguments(__doc__, list(PARTS))
    WORK.mkdir(parents=True, exist_ok=True)
    for part in given.parts:
        PARTS[part](given.data, given.rows)
