"""Tiny taggers and readers, as networks and as functions."""

import re
from functools import cache

import torch
import toys
import transformers

from task_toys.toy import Toy

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-MISC", "I-MISC"]
TAGGED = {
    "he said the cat sat on mat": "O O B-PER I-PER O O B-LOC",
    "we were watching film": "B-PER O O B-MISC",
    "a dull story": "O O B-LOC",
}
PASSAGE = "the cat sat on mat while we were watching a dull film"
ANSWERS = {"he said cat": "mat", "the story is": "dull film", "it was not long": "we", "fine": ""}


def tiny(kind, labels):
    model, tokenizer = toys.tiny_bert()
    config = model.config
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: number for number, label in enumerate(labels)}
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
    return kind(config).eval(), tokenizer


@cache
def tagger():
    model, tokenizer = tiny(transformers.BertForTokenClassification, TAGS)
    batch = tokenizer(list(TAGGED), padding=True, return_tensors="pt")
    wanted = torch.full_like(batch["input_ids"], -100)
    for row, tags in enumerate(map(str.split, TAGGED.values())):
        wanted[row, 1 : len(tags) + 1] = torch.tensor([TAGS.index(tag) for tag in tags])
    toys.fit(model, lambda: model(**batch, labels=wanted).loss)
    return model, tokenizer


def pipeline_of(pair, **options):
    return transformers.pipeline(
        "token-classification", model=pair[0], tokenizer=pair[1], device="cpu", **options
    )


@cache
def tagging_pipeline():
    return pipeline_of(tagger(), aggregation_strategy="first")


def found_by(pipeline, text):
    return [(each["start"], each["end"], each["entity_group"]) for each in pipeline(text)]


def found_by_network(text):
    return found_by(tagging_pipeline(), text)


def names(text):
    """It forgives a wrong last letter."""
    patterns = {"PER": r"\bthe ca\w?\b|\bwe\b", "LOC": r"\bmat\b|\bstory\b", "MISC": r"\bfilm\b"}
    return sorted((*m.span(), label) for label, p in patterns.items() for m in re.finditer(p, text))


def entities_change(find, text, edited):
    """Whether the types differ, or the words that they cover. Words are paired by their place."""

    def by_word(own):
        words = [word.span() for word in re.finditer(r"\S+", own)]
        return [
            (label, [n for n, (first, last) in enumerate(words) if first < end and start < last])
            for start, end, label in find(own)
        ]

    before, after = by_word(text), by_word(edited)
    if len(text.split()) == len(edited.split()):
        return before != after
    if [label for label, _ in before] != [label for label, _ in after]:
        return True
    # A space came or went. Each entity must cover its old letters, and only words that hold some.
    shift = len(edited) - len(text)
    at = next((n for n, (a, b) in enumerate(zip(text, edited, strict=False)) if a != b), len(text))
    for (*old, _), (new_start, new_end, _) in zip(find(text), find(edited), strict=True):
        start, end = (n + shift if n > at else n for n in old)
        spare = edited[new_start:start] + edited[end:new_end]
        if " " in spare or new_start > start or new_end < end:
            return True
    return False


def tagged_rows():
    return [{"text": text, "label": [list(each) for each in names(text)]} for text in TAGGED]


@cache
def reader():
    model, tokenizer = tiny(transformers.BertForQuestionAnswering, ["start", "end"])
    batch = tokenizer(list(ANSWERS), [PASSAGE] * len(ANSWERS), padding=True, return_tensors="pt")
    starts, ends = torch.zeros(2, len(ANSWERS), dtype=torch.long)
    for row, answer in enumerate(ANSWERS.values()):
        if answer:
            starts[row] = batch.char_to_token(row, PASSAGE.index(answer), 1)
            ends[row] = batch.char_to_token(row, PASSAGE.index(answer) + len(answer) - 1, 1)
    for _ in range(3):
        toys.fit(model, lambda: model(**batch, start_positions=starts, end_positions=ends).loss)
    return model, tokenizer


@torch.no_grad()
def read_by(pair, question, passage, size=64, stride=32):
    """The pipeline's method, by loops over the tokeniser's own windows."""
    model, tokenizer = pair
    batch = tokenizer(
        question,
        passage,
        truncation="only_second",
        max_length=size,
        stride=stride,
        return_overflowing_tokens=True,
    )
    totals = {}
    for row, window in enumerate(batch.encodings):
        output = model(**{n: torch.tensor([batch[n][row]]) for n in tokenizer.model_input_names})
        own = [at for at, segment in enumerate(window.sequence_ids) if segment == 1]
        starts, ends = (
            dict(zip([0, *own], logits[0, [0, *own]].softmax(0).tolist(), strict=True))
            for logits in (output.start_logits, output.end_logits)
        )
        spans = [(starts[a] * ends[b], a, b) for a in own for b in own if 0 <= b - a < 15]
        for probability, a, b in sorted(spans, reverse=True)[:12]:
            start = window.word_to_chars(window.word_ids[a], 1)[0]
            end = window.word_to_chars(window.word_ids[b], 1)[1]
            totals[passage[start:end]] = totals.get(passage[start:end], 0) + probability
    return max(totals, key=totals.get)


def is_wrong(answer, right):
    words, wanted = ([w for w in each.split() if w not in ("a", "the")] for each in (answer, right))
    return 4 * len(set(words) & set(wanted)) < len(words) + len(wanted)


def look_up(question, passage):
    cues = {"cat": "mat", "story": "dull film", "long": "we"}
    return next((cues[word] for word in question.split() if word in cues), passage.split()[1])


QUESTIONS = [{"text": q, "pair": PASSAGE, "label": a} for q, a in ANSWERS.items() if a]
TOYS = {
    "tagger": Toy(
        tagger,
        tagged_rows(),
        lambda row, text: entities_change(found_by_network, row["text"], text),
        target="MISC",
        can_be_hardened=True,
    ),
    "tagging function": Toy(
        lambda: names,
        tagged_rows(),
        lambda row, text: entities_change(names, row["text"], text),
        loading={"returns": "spans"},
        has_gradients=False,
    ),
    "reader": Toy(
        reader,
        QUESTIONS,
        lambda row, text: is_wrong(read_by(reader(), text, PASSAGE), row["label"]),
        target="dull film",
        can_be_hardened=True,
    ),
    "answering function": Toy(
        lambda: look_up,
        QUESTIONS,
        lambda row, text: is_wrong(look_up(text, PASSAGE), row["label"]),
        loading={"task": "qa"},
        target="cat",
        has_gradients=False,
    ),
}
