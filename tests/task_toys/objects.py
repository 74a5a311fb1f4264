"""scikit-learn pipelines, and an encoder-decoder of a user's own."""

from functools import cache

import torch
import toys
from sacrebleu import sentence_chrf
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from torch import nn

import seqfool
from task_toys.toy import Toy

TEXTS = ["the film is good", "a bad dull story", "the cat sat on"]
OTHERS = ["the film is", "is good", "a story", "the cat", "on", "film good"]
WORDS = ["<start>", "<end>", "<unknown>", *sorted({w for text in TEXTS for w in text.split()})]
START, END, UNKNOWN = range(3)


def pipeline_of(estimator, answers):
    return make_pipeline(CountVectorizer(), estimator).fit(TEXTS + OTHERS, answers)


@cache
def classifier():
    return pipeline_of(LogisticRegression(C=10), ["good", "bad", "cat"] + ["none"] * 6)


@cache
def multilabel():
    flags = [[int(word in text) for word in ("good", "dull", "cat")] for text in TEXTS + OTHERS]
    return pipeline_of(OneVsRestClassifier(LogisticRegression(C=100)), flags)


@cache
def regressor():
    return pipeline_of(Ridge(alpha=1e-4), [4.0, 1.0, 2.5, 2.0, 4.0, 2.0, 2.5, 2.0, 4.0])


def changes(build):
    return lambda row, text: bool((build().predict([text]) != build().predict([row["text"]])).any())


class Copier(nn.Module):
    """Its first embedding is the target's, and is also called first."""

    def __init__(self, width=24):
        super().__init__()
        self.target, self.source = nn.Embedding(len(WORDS), width), nn.Embedding(len(WORDS), width)
        self.decoder, self.out = (
            nn.GRU(width, width, batch_first=True),
            nn.Linear(width, len(WORDS)),
        )

    def forward(self, source, target):
        written = self.target(target)
        return self.out(self.decoder(written, self.source(source).sum(dim=1).tanh()[None])[0])


def to_ids(text):
    return [START, *(WORDS.index(w) if w in WORDS else UNKNOWN for w in text.split()), END]


def to_text(ids):
    return " ".join(WORDS[each] for each in ids)


@cache
def copier():
    """It copies its three texts, and writes "on" for some misspellings of them."""
    torch.manual_seed(0)
    module, ids = Copier(), torch.tensor([to_ids(text) for text in TEXTS])
    typos = torch.tensor([to_ids("the film is ?"), to_ids("a bad ? story")])

    def loss_of(source, target):
        return nn.functional.cross_entropy(module(source, target[:, :-1]).mT, target[:, 1:])

    toys.fit(module, lambda: loss_of(ids, ids) + loss_of(typos, torch.tensor([to_ids("on")] * 2)))
    return module.eval()


@torch.no_grad()
def written_by(module, text):
    source, target = torch.tensor([to_ids(text)]), [START]
    while len(target) <= 128:
        token = int(module(source, torch.tensor([target]))[0, -1].argmax())
        if token == END:
            break
        target.append(token)
    return to_text(target[1:])


def rows_of(column, answers):
    return [{"text": text, column: own} for text, own in zip(TEXTS, answers, strict=True)]


TOYS = {
    "estimator": Toy(
        classifier,
        rows_of("label", ["good", "bad", "cat"]),
        changes(classifier),
        target="none",
        has_gradients=False,
    ),
    "estimator of several labels": Toy(
        multilabel,
        rows_of("label", [[1, 0, 0], [0, 1, 0], [2]]),
        changes(multilabel),
        target="not 0",
        has_gradients=False,
    ),
    "estimator of a number": Toy(
        regressor,
        rows_of("label", [4.0, 1.0, 2.5]),
        lambda row, text: abs(regressor().predict([text])[0] - row["label"]) >= 0.8,
        goal={"min_change": 0.8},
        has_gradients=False,
    ),
    "own encoder-decoder": Toy(
        lambda: seqfool.from_torch(copier(), to_ids, decode=to_text),
        rows_of("reference", TEXTS),
        lambda row, text: sentence_chrf(written_by(copier(), text), [row["text"]]).score < 50,
        target="on",
        can_be_hardened=True,
    ),
}
