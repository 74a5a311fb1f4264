"""Tiny models with several labels or a number, and a classifier inside a template."""

from functools import cache

import torch
import toys
import transformers

from task_toys.toy import Toy

TEXTS = ["the film is good", "a bad dull story", "the cat sat on"]
LABELS = ["film", "praise", "story"]
WANTED = [[1.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
STARS = [4.0, 1.0, 2.5]
TEMPLATE = "he said {text} while {when}"


def trained_head(problem_type, labels, wanted):
    model, tokenizer = toys.tiny_bert()
    config = model.config
    config.id2label, config.problem_type = dict(enumerate(labels)), problem_type
    config.label2id = {label: number for number, label in enumerate(labels)}
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
    model = transformers.BertForSequenceClassification(config)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    toys.fit(model, lambda: model(**batch, labels=torch.tensor(wanted)).loss)
    return model.eval(), tokenizer


@cache
def multilabel_bert():
    return trained_head("multi_label_classification", LABELS, WANTED)


@cache
def rating_bert():
    return trained_head("regression", ["stars"], STARS)


@cache
def plain_bert():
    return trained_head("single_label_classification", LABELS, [0, 1, 2])


@torch.no_grad()
def logits_of(pair, text):
    model, tokenizer = pair
    return model(**tokenizer(text, return_tensors="pt")).logits[0]


def labels_on(text, threshold=0.5):
    return (logits_of(multilabel_bert(), text).sigmoid() > threshold).tolist()


def topics(text):
    return {label: 0.9 if label in text.split() else 0.2 for label in ("film", "good", "story")}


def topic_names(text):
    return [label for label, probability in topics(text).items() if probability > 0.5]


def label_in_template(row, text):
    return int(logits_of(plain_bert(), TEMPLATE.format(text=text, when=row["when"])).argmax())


def stars_of(text):
    return float(logits_of(rating_bert(), text))


def rows_of(labels, **columns):
    return [
        {"text": text, "label": own, **columns} for text, own in zip(TEXTS, labels, strict=True)
    ]


def topics_change(row, text):
    return topic_names(text) != topic_names(row["text"])


def in_a_template():
    rows = rows_of([None] * 3, when="we were watching")
    return [row | {"label": label_in_template(row, row["text"])} for row in rows]


TOPIC_ROWS = rows_of([["film", "good"], ["story"], []])
TOYS = {
    "multilabel": Toy(
        multilabel_bert,
        rows_of([["film", "praise"], [0, 0, 1], []]),
        lambda row, text: labels_on(text) != labels_on(row["text"]),
        target="not praise",
        can_be_hardened=True,
    ),
    "multilabel with a threshold": Toy(
        multilabel_bert,
        rows_of(["film, praise", "story", []]),
        lambda row, text: labels_on(text, 0.8) != labels_on(row["text"], 0.8),
        loading={"threshold": 0.8},
        can_be_hardened=True,
    ),
    "multilabel scores": Toy(
        lambda: topics,
        TOPIC_ROWS,
        topics_change,
        loading={"returns": "multilabel"},
        target="not good",
        has_gradients=False,
    ),
    "multilabel names": Toy(
        lambda: topic_names,
        TOPIC_ROWS,
        topics_change,
        loading={"returns": "multilabel"},
        target="not good",
        has_gradients=False,
    ),
    "number": Toy(
        rating_bert,
        rows_of(STARS),
        lambda row, text: abs(stars_of(text) - stars_of(row["text"])) >= 0.5,
        goal={"min_change": 0.5},
        target="3",
        can_be_hardened=True,
    ),
    "classifier in a template": Toy(
        plain_bert,
        in_a_template(),
        lambda row, text: label_in_template(row, text) != row["label"],
        loading={"template": TEMPLATE},
        can_be_hardened=True,
    ),
}
