"""Tagging and extractive question answering, each checked with plain transformers."""

import json
import re
import string
from collections import Counter
from pathlib import Path
from random import Random

import torch
import transformers

from task_cases.case import Case, Record, Row

TAGGER = "dslim/bert-base-NER"
READER = "distilbert/distilbert-base-cased-distilled-squad"


def shuffled(rows: list[Row]) -> list[Row]:
    return Random(0).sample(rows, len(rows))


def sentences(data: Path) -> list[Row]:
    """Those that have an entity. The file marks three types, and the model also tags MISC."""
    rows = []
    for block in (data / "ner" / "en_ewt-ud-dev.iob2").read_text("utf-8").strip().split("\n\n"):
        lines = block.splitlines()
        text = next(line for line in lines if line.startswith("# text = ")).partition(" = ")[2]
        entities: list[Row] = []
        end = 0
        for _, token, tag, *_ in (line.split("\t") for line in lines if not line.startswith("#")):
            start = text.index(token, end)
            end = start + len(token)
            if tag.startswith("B-"):
                entities.append({"start": start, "end": end, "label": tag[2:]})
            elif tag.startswith("I-"):
                entities[-1]["end"] = end
        if entities:
            rows.append({"text": text, "label": entities, "entity_types": ["LOC", "ORG", "PER"]})
    return shuffled(rows)


def origins(text: str, edits: list[Row]) -> list[int | None]:
    """For each character of the edited text, the letter of `text` that it is, or stands for."""
    found: list[int | None] = [at if text[at].isalnum() else None for at in range(len(text))]
    for edit in reversed(edits):
        start, end, new = edit["start"], edit["end"], edit["replacement"]
        old = [*found[start:end], *[None] * len(new)]
        found[start:end] = [at if c.isalnum() else None for at, c in zip(old, new, strict=False)]
    return found


class TaggingChecker:
    def __init__(self) -> None:
        self.pipeline = transformers.pipeline(
            "token-classification", TAGGER, aggregation_strategy="first", device="cpu"
        )

    def entities(self, text: str) -> list[tuple[int, int, str]]:
        return [(each["start"], each["end"], each["entity_group"]) for each in self.pipeline(text)]

    def agrees(self, row: Row, record: Record) -> bool:
        given = [(each["start"], each["end"], each["label"]) for each in record["value"]]
        return given == self.entities(row["text"])

    def is_broken(self, row: Row, record: Record) -> bool:
        """Unless every entity has its type, all of its letters, and no word without one of them."""
        edited, came_from = record["adversarial"], origins(row["text"], record["edits"])
        before = []
        for start, end, label in self.entities(row["text"]):
            if letters := {n for n, at in enumerate(came_from) if at in range(start, end)}:
                before.append((min(letters), max(letters) + 1, label))
        after = self.entities(edited)
        if [label for *_, label in before] != [label for *_, label in after]:
            return True
        return not all(
            start <= first
            and last <= end
            and re.fullmatch(r"\W*\w*", edited[start:first])
            and re.fullmatch(r"\w*\W*", edited[last:end])
            for (first, last, _), (start, end, _) in zip(before, after, strict=True)
        )


def questions(data: Path) -> list[Row]:
    articles = json.loads((data / "xquad" / "xquad.en.json").read_text("utf-8"))["data"]
    rows = [
        {"text": asked["question"], "pair": paragraph["context"], "label": asked["answers"]}
        for article in articles
        for paragraph in article["paragraphs"]
        for asked in paragraph["qas"]
    ]
    return shuffled(rows)


def matches(answer: str, right: str) -> bool:
    """Tell whether SQuAD's F1 is at least a half, and no number has replaced another."""

    def words(text: str) -> Counter[str]:
        kept = "".join(each for each in text.lower() if each not in string.punctuation)
        return Counter(re.sub(r"\b(a|an|the)\b", " ", kept).split())

    one, other = words(answer), words(right)
    if all(
        re.search(r"\d", " ".join(a.keys() - b.keys())) for a, b in ((one, other), (other, one))
    ):
        return False
    return 2 * (one & other).total() / max(one.total() + other.total(), 1) >= 0.5


class ReadingChecker:
    """transformers 5 has no pipeline for this task, so this is the method of that in 4.57."""

    def __init__(self) -> None:
        self.model = transformers.AutoModelForQuestionAnswering.from_pretrained(READER).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(READER)

    @torch.no_grad()
    def answer(self, question: str, passage: str) -> str:
        batch = self.tokenizer(
            question,
            passage,
            truncation="only_second",
            max_length=384,
            stride=128,
            return_overflowing_tokens=True,
        )
        totals: dict[str, float] = {}
        for window in batch.encodings:
            output = self.model(torch.tensor([window.ids]))
            own = [at for at, segment in enumerate(window.sequence_ids) if segment == 1]
            starts, ends = (
                dict(zip([0, *own], logits[0, [0, *own]].softmax(0).tolist(), strict=True))
                for logits in (output.start_logits, output.end_logits)
            )
            spans = [(starts[a] * ends[b], a, b) for a in own for b in own if 0 <= b - a < 15]
            for probability, first, last in sorted(spans, reverse=True)[:12]:
                start = window.word_to_chars(window.token_to_word(first), 1)[0]
                end = window.word_to_chars(window.token_to_word(last), 1)[1]
                words = passage[start:end].lower()
                totals[words] = totals.get(words, 0.0) + probability
        return max(totals, key=totals.__getitem__)

    def agrees(self, row: Row, record: Record) -> bool:
        return bool(record["output"].lower() == self.answer(row["text"], row["pair"]))

    def is_broken(self, row: Row, record: Record) -> bool:
        answer = self.answer(record["adversarial"], record["adversarial_pair"] or row["pair"])
        return not any(matches(answer, right["text"]) for right in row["label"])


CASES: list[Case] = [
    Case("tagging", TAGGER, sentences, TaggingChecker),
    Case("question answering", READER, questions, ReadingChecker),
]
