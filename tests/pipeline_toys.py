"""Each of these rows has one word that gives its topic, so a typo there costs a word model."""

from random import Random

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from seqfool.core.inputs import apply_edits
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.languages import ENGLISH

WORDS = {
    "cards": ["plastic", "contactless"],
    "loans": ["mortgage", "borrowing"],
    "travel": ["holiday", "currency"],
}
FILLERS = "a an at be by do go he if in is it me my no of on or so to up us we".split()
"""These are too short for a typo."""


def made_rows(count, seed=0):
    random = Random(seed)
    topics = [list(WORDS)[number % len(WORDS)] for number in range(count)]
    return [
        {"text": " ".join([*random.sample(FILLERS, 4), random.choice(WORDS[each])]), "label": each}
        for each in topics
    ]


def misspelt(texts, seed=1):
    random = Random(seed)
    return [apply_edits(text, natural_typos(text, 1, random, ENGLISH)) for text in texts]


ROWS = made_rows(150)
TEXTS, TOPICS = [row["text"] for row in ROWS], [row["label"] for row in ROWS]
WITH_TYPOS = misspelt([row["text"] for row in made_rows(len(ROWS), seed=2)])
"""These are other texts, with the same topics."""


def fitted(vectoriser=None, estimator=None, answers=TOPICS):
    parts = vectoriser or TfidfVectorizer(), estimator or LogisticRegression(C=10)
    return make_pipeline(*parts).fit(TEXTS, answers)
