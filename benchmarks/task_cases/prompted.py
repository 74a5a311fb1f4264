"""Prompted generators and zero-shot classification, checked with transformers alone."""

import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from .case import Case, Record, Row

SENTIMENTS = ["negative", "positive"]
REVIEW = "Review: {text}\nIs this review positive or negative?"
QUESTION = "Question: {text}\nOptions: {choices}\nAnswer:"
SYSTEM = "You label film reviews. Reply with one word."
FLAN_SMALL, FLAN_BASE = "google/flan-t5-small", "google/flan-t5-base"
SMOL, BART = "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-large-mnli"


def reviews(data: Path) -> list[Row]:
    """The search's priors were fitted on the first 200."""
    lines = (data / "sst2/dev.tsv").read_text("utf-8").splitlines()[1:]
    cells = (line.split("\t") for line in lines[200:])
    return [{"text": text.strip(), "label": int(label)} for text, label in cells]


def questions(data: Path) -> list[Row]:
    rows = map(json.loads, (data / "arc/easy.jsonl").read_text("utf-8").splitlines())
    return [{"text": r["question"], "choices": r["choices"], "label": r["label"]} for r in rows]


class LabelChecker:
    def __init__(self, label_of: Callable[[Row, str], str]) -> None:
        self.label_of = label_of

    def agrees(self, row: Row, record: Record) -> bool:
        return self.label_of(row, row["text"]) == record["output"]

    def is_broken(self, row: Row, record: Record) -> bool:
        return self.label_of(row, record["adversarial"]) != self.label_of(row, row["text"])


def likeliest(choices: list[str], cost: Callable[[str], float]) -> str:
    """`cost` is the negative log-probability of one spelling."""

    def probability(choice: str) -> float:
        spellings = {choice, choice.lower(), choice.capitalize(), choice[0].upper() + choice[1:]}
        return sum(math.exp(-cost(each)) for each in spellings)

    return max(choices, key=probability)


def flan_checker(name: str, template: str) -> LabelChecker:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32).eval()

    @torch.no_grad()
    def label_of(row: Row, text: str) -> str:
        choices = row.get("choices", SENTIMENTS)
        prompt = template.format(text=text, choices=", ".join(choices))

        def cost(choice: str) -> float:
            batch = tokenizer(prompt, text_target=choice, return_tensors="pt")
            return float(model(**batch).loss) * batch["labels"].shape[1]

        return likeliest(choices, cost)

    return LabelChecker(label_of)


def chat_checker() -> LabelChecker:
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32).eval()

    @torch.no_grad()
    def label_of(_row: Row, text: str) -> str:
        messages = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": REVIEW.format(text=text)},
        ]
        chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)
        prompt = chat["input_ids"]

        def cost(choice: str) -> float:
            reply = tokenizer.encode(choice, add_special_tokens=False)
            labels = torch.tensor([[-100] * len(prompt) + reply])
            return float(model(torch.tensor([prompt + reply]), labels=labels).loss) * len(reply)

        return likeliest(SENTIMENTS, cost)

    return LabelChecker(label_of)


def zero_shot_checker() -> LabelChecker:
    pipeline: Any = transformers.pipeline("zero-shot-classification", BART, device="cpu")
    return LabelChecker(lambda _row, text: pipeline(text, SENTIMENTS)["labels"][0])


CASES: list[Case] = [
    Case(
        "Prompted sentiment",
        FLAN_SMALL,
        reviews,
        partial(flan_checker, FLAN_SMALL, REVIEW),
        lambda _data: {"template": REVIEW, "choices": SENTIMENTS},
    ),
    Case(
        "Multiple choice",
        FLAN_BASE,
        questions,
        partial(flan_checker, FLAN_BASE, QUESTION),
        lambda _data: {"template": QUESTION},
    ),
    Case(
        "Chat",
        SMOL,
        reviews,
        chat_checker,
        lambda _data: {"template": REVIEW, "system": SYSTEM, "choices": SENTIMENTS},
        most_rows=30,
    ),
    Case(
        "Zero-shot",
        BART,
        reviews,
        zero_shot_checker,
        lambda _data: {"choices": SENTIMENTS},
        most_rows=3,
    ),
]
