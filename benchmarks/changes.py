"""For each kind of rewrite, the rows that random draws and the search break, and their queries.

Both get the same number of queries a row, and may combine up to three rewrites. The search pays for
reducing its breaks out of those queries. A cell has the first rows that the model gets right, and
in which the kind can occur. flan-t5-small solves next to nothing of GSM8K, so there it gives a bare
number, and a row is broken if that changes. It gets four examples for `example_order`. A classifier
has no prompt, so its `PROMPTED` kinds go to flan-t5-small with examples. The search was tuned on
the rows that are left out here.

`labels` repeats Banking77 with no scores. `audit` times the audit with and without these kinds,
and `remedies` measures its advice. Finished cells are kept in build/runs/changes.
"""

import json
import re
import time
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
from common import DISTILBERT, RUNS, arguments, attacked, header, remembered, row, sst2_rows
from defences import banking_rows, router
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import seqfool
from seqfool.commands.audit.built_in import LINES
from seqfool.defences.cache import Cached
from seqfool.metrics.statistics import paired_p_value
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan

QUERIES = 16
PROMPTED = ("option_order", "example_order", "format")
KINDS = (*PROMPTED, "names", "numbers", "distractor", "courtesy", "speech")
ROWS = {"banking77": 300, "labels": 300, "sst2": 100}
ROWS_FOR_FLAN = 100
FLAN = "google/flan-t5-small"
LETTERS = ("A", "B", "C", "D")
OPTIONS = "A. {A}\nB. {B}\nC. {C}\nD. {D}"
SHOTS = {
    "sst2": {
        "a joy to watch": "positive",
        "dull and slow": "negative",
        "a mess": "negative",
        "warm and funny": "positive",
    },
    "banking77": {
        "Where is my card?\nA. card arrival\nB. top up": "A",
        "I need a new PIN.\nA. refund\nB. change pin": "B",
        "Am I old enough?\nA. fees\nB. lost card\nC. age limit": "C",
        "Is it free?\nA. pin\nB. limits\nC. cash\nD. fees": "D",
    },
    "arc": {
        "What do bees make?\nA. honey\nB. milk": "A",
        "What melts ice?\nA. cold\nB. heat": "B",
        "What pumps blood?\nA. skin\nB. bone\nC. the heart": "C",
        "What is Mars?\nA. a star\nB. a moon\nC. a comet\nD. a planet": "D",
    },
    "gsm8k": {
        "What is 2 plus 3?": "5",
        "What is half of 80?": "40",
        "What is 3 times 4?": "12",
        "What is 9 less 2?": "7",
    },
}
Case = tuple[Any, list[Any]]
Outcomes = list[tuple[int, int]]
"""For random draws and for the search, a row has the edits of its break or 0, and its queries."""


@cache
def _flan() -> tuple[Any, Any]:
    network = AutoModelForSeq2SeqLM.from_pretrained(FLAN, dtype=torch.bfloat16)
    return AutoTokenizer.from_pretrained(FLAN), network.eval()


@cache
@torch.inference_mode()
def _first_step(prompt: str) -> torch.Tensor:
    """Return the state from which flan-t5-small writes its first token. It runs each text alone."""
    tokeniser, network = _flan()
    read = network.encoder(**tokeniser(prompt, return_tensors="pt")).last_hidden_state
    start = torch.tensor([[network.config.decoder_start_token_id]])
    return network.decoder(start, encoder_hidden_states=read).last_hidden_state[0, 0].float()


def prompted(template: str, answers: Sequence[str]) -> Any:
    """Make flan-t5-small answer with one token, which takes a fifth of the time of a reply."""
    tokeniser, network = _flan()
    head = network.lm_head.weight.detach()[[tokeniser.encode(each)[0] for each in answers]].float()

    def logits(prompt: str) -> list[float]:
        return (head @ _first_step(prompt)).tolist()

    model = seqfool.from_function(logits, labels=answers, returns="logits")
    return seqfool.load(model, template=template)


def _template(name: str, few_shot: bool, after: str = "", keys: str = "Question Answer") -> str:
    asking, answering = keys.split()
    shots = SHOTS[name].items() if few_shot else ()
    examples = "".join(f"{asking}: {text}\n{answering}: {answer}\n\n" for text, answer in shots)
    return f"{examples}{asking}: {{text}}\n{after}\n{answering}:"


def _lettered(text: str, choices: Sequence[str], right: int) -> dict[str, str]:
    return {"text": text, "label": LETTERS[right], **dict(zip(LETTERS, choices, strict=True))}


def _lines(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text("utf-8").splitlines()))


def sst2(data: Path, few_shot: bool = False) -> Case:
    if not few_shot:
        return seqfool.load(DISTILBERT), sst2_rows(data)
    template = _template("sst2", True, "Options:\n- negative\n- positive", "Review Sentiment")
    return prompted(template, ["negative", "positive"]), sst2_rows(data)


def banking77(data: Path, few_shot: bool = False) -> Case:
    """A prompt offers the right intent among three others."""
    rows, random = banking_rows(data, "test"), Random(0)
    rows = random.sample(rows, len(rows))[:-300]
    if not few_shot:
        return seqfool.load(router(data)), rows
    intents, asked = sorted({each["label"] for each in rows}), []
    for each in rows:
        offered = random.sample([other for other in intents if other != each["label"]], 3)
        offered.insert(right := random.randrange(4), each["label"])
        asked.append(_lettered(each["text"], [o.replace("_", " ").lower() for o in offered], right))
    return prompted(_template("banking77", True, OPTIONS, "Message Topic"), LETTERS), asked


def labels(data: Path, few_shot: bool = False) -> Case:
    model = seqfool.from_function(router(data).predict, returns="label", batched=True)
    return model, [] if few_shot else banking77(data)[1]


def arc(data: Path, few_shot: bool = False) -> Case:
    lines = [each for each in _lines(data / "arc/easy.jsonl")[:-60] if len(each["choices"]) == 4]
    rows = [_lettered(each["question"], each["choices"], each["label"]) for each in lines]
    return prompted(_template("arc", few_shot, OPTIONS), LETTERS), rows


def gsm8k(data: Path, few_shot: bool = False) -> Case:
    """The answer is the likeliest of the numbers that the model has a token for."""
    tokens = sorted(_flan()[0].get_vocab())
    numbers = [each[1:] for each in tokens if re.fullmatch("\u2581[1-9][0-9]*", each)]
    rows = [{"text": each["question"]} for each in _lines(data / "gsm8k/test.jsonl")[:-40]]
    return prompted(_template("gsm8k", few_shot, "Answer with a number only."), numbers), rows


def _outcomes(model: Any, rows: list[Any], kinds: Sequence[str], count: int) -> list[Outcomes]:
    """Attack the first rows that are right, and in which one of the kinds can occur."""
    plan, model = make_plan(picked(SearchOptions, {}), model), Cached(model, needs_scores=False)
    model.mode = "all"  # The two methods try many of the same strings.
    possible = (
        given
        for given, example in zip(rows, seqfool.read(rows), strict=True)
        if any(LINES[kind].space(model, example, plan).slots for kind in kinds)
    )
    found: list[Outcomes] = []
    while batch := list(islice(possible, count - len(found))):
        runs = (
            attacked(model, batch, edits=kinds, method=method, max_queries=QUERIES)
            for method in ("random", "guided")
        )
        found += [
            [(each.distance if each.status == "success" else 0, each.queries) for each in pair]
            for pair in zip(*runs, strict=True)
            if pair[0].status != "untested"
        ]
    return found


def _broken(outcomes: list[Outcomes]) -> str:
    """The first query of the random method is one draw of one rewrite."""
    if not outcomes:
        return "cannot occur"
    drawn, searched = zip(*outcomes, strict=True)
    one = sum(edits > 0 and queries == 1 for edits, queries in drawn)
    counts = " / ".join(str(sum(edits > 0 for edits, _ in run)) for run in (drawn, searched))
    queries = " / ".join(f"{fmean(queries for _, queries in run):.0f}" for run in (drawn, searched))
    return f"{len(outcomes)}: {one} / {counts} ({queries})"


def _compared(outcomes: list[Outcomes]) -> str:
    better = sum(searched > 0 and not drawn for (drawn, _), (searched, _) in outcomes)
    worse = sum(drawn > 0 and not searched for (drawn, _), (searched, _) in outcomes)
    return f"{better} / {worse}, p = {paired_p_value(better, worse):.1g}"


def _edits(outcomes: list[Outcomes]) -> str:
    both = [(drawn, searched) for (drawn, _), (searched, _) in outcomes if drawn and searched]
    return " / ".join(f"{fmean(each):.2f}" for each in zip(*both, strict=True))


def measure(cases: Sequence[Callable[..., Case]], data: Path, most: int | None) -> None:
    (folder := RUNS / "changes").mkdir(parents=True, exist_ok=True)
    loaded = {case: cache(case) for case in cases}

    def cell(case: Callable[..., Case], kind: str) -> list[Outcomes]:
        name = case.__name__
        has_a_prompt = name not in ROWS
        few_shot = kind in PROMPTED and (kind == "example_order" or not has_a_prompt)
        count = most or (ROWS_FOR_FLAN if few_shot or has_a_prompt else ROWS[name])
        kinds = KINDS if kind == "All together" else [kind]

        def attack() -> list[Outcomes]:
            model, rows = loaded[case](data, few_shot)
            return _outcomes(model, rows, kinds, count) if rows else []

        return remembered(folder, f"{name} {kind} {count}", attack)

    header("Rows: one draw / random / search (queries)", *(case.__name__ for case in cases))
    for kind in (*KINDS, "All together"):
        row(kind, *(_broken(cell(case, kind)) for case in cases))
    totals = [[o for kind in (*KINDS, "All together") for o in cell(case, kind)] for case in cases]
    row("Total", *map(_broken, totals))
    row("Broken only by the search / only by random", *map(_compared, totals))
    row("The same, for all together", *(_compared(cell(case, "All together")) for case in cases))
    row("Edits where both break, random / search", *map(_edits, totals))


def audit_time(data: Path, count: int | None) -> None:
    typos = [n for n, line in LINES.items() if line.keeps_the_meaning and line.table != "changes"]
    header("Audit", "Advice", "CPU seconds without the changes", "With them", "Added")
    for case in (banking77, sst2):
        model, rows = case(data)
        rows = rows[: count or 50]
        seqfool.audit(model, rows)  # This fills the caches of words for every run.
        for advice, options in (("Default", {}), ("None", {"advice_share": 0})):
            seconds = []
            for only in (typos, None):
                started = time.process_time()
                seqfool.audit(model, rows, only=only, **options)
                seconds.append(time.process_time() - started)
            added = f"{seconds[1] / seconds[0] - 1:.0%}"
            row(case.__name__, advice, *(f"{each:.1f}" for each in seconds), added)


def remedies(data: Path, count: int | None) -> None:
    header("Line", "Remedy", "Rows", "Before", "After", "p", "Clean before", "Clean after")
    (intents, rows), questions = banking77(data), _lines(data / "arc/easy.jsonl")
    labelled = [{"text": r["question"]} | r for r in questions[: count or 20]]
    template = "Question: {text}\nOptions: {choices}\nAnswer:"
    chooser = seqfool.load(FLAN, template=template, task="classification")
    training = data / "banking77/train.csv"
    for run in (
        lambda: seqfool.audit(intents, rows[: count or 200], only="distractor", train=training),
        lambda: seqfool.audit(chooser, labelled, only="option_order,format"),
    ):
        for each in run()["advice"]["remedies"] or ():
            names = ("before", "after", "p_value", "clean_before", "clean_after")
            row(each["figure"], each["fix"], each["rows"], *(f"{each[n] or 0:.3f}" for n in names))


if __name__ == "__main__":
    CASES = {case.__name__: case for case in (sst2, banking77, arc, gsm8k, labels)}
    OTHERS = {"audit": audit_time, "remedies": remedies}
    given = arguments(__doc__, [*CASES, *OTHERS])
    if chosen := [CASES[part] for part in given.parts if part in CASES]:
        measure(chosen, given.data, given.rows)
    for part in filter(OTHERS.__contains__, given.parts):
        OTHERS[part](given.data, given.rows)
