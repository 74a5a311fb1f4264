"""A copy of a scikit-learn pipeline is refitted, and the user's own is left as it was."""

import pickle

import pandas as pd
import pytest
from pipeline_toys import ROWS, TEXTS, TOPICS, WITH_TYPOS, fitted
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import seqfool
from seqfool.training.pipelines import REFITS, pipeline_of, refit

PIPELINES = {
    "naive Bayes": lambda: make_pipeline(CountVectorizer(), TfidfTransformer(), MultinomialNB()),
    "hashing": lambda: make_pipeline(HashingVectorizer(n_features=4096), SGDClassifier()),
    "own tokens": lambda: make_pipeline(
        TfidfVectorizer(tokenizer=str.split, token_pattern=None, stop_words="english"), LinearSVC()
    ),
    "union": lambda: make_pipeline(
        make_union(TfidfVectorizer(), CountVectorizer(ngram_range=(2, 2))), LinearSVC()
    ),
    "search": lambda: GridSearchCV(
        make_pipeline(TfidfVectorizer(), LinearSVC()), {"tfidfvectorizer__binary": [True]}, cv=2
    ),
    "calibrated": lambda: make_pipeline(TfidfVectorizer(), CalibratedClassifierCV(LinearSVC())),
    "frozen": lambda: CalibratedClassifierCV(FrozenEstimator(fitted()), cv=2),
    "forest": lambda: make_pipeline(TfidfVectorizer(), RandomForestClassifier(20)),
    "vote": lambda: VotingClassifier([("a", fitted()), ("b", fitted())], voting="soft"),
}


def examples():
    return list(seqfool.read(ROWS))


@pytest.mark.parametrize("name", PIPELINES)
def test_the_copy_reads_typos_and_the_original_is_untouched(name):
    pipeline = PIPELINES[name]().fit(TEXTS, TOPICS)
    model, before = pipeline_of(seqfool.load(pipeline)), pickle.dumps(pipeline)
    made = {method: refit(model, examples(), method) for method in REFITS}
    assert pickle.dumps(pipeline) == before
    for method, new in made.items():
        assert new.estimator.score(TEXTS, TOPICS) == 1
        assert new.estimator.score(WITH_TYPOS, TOPICS) > pipeline.score(WITH_TYPOS, TOPICS) + 0.1
        assert new.fingerprint() == refit(model, examples(), method).fingerprint()
        assert b"seqfool" not in pickle.dumps(new.estimator)


def test_a_pipeline_of_a_table_is_given_its_column():
    table = pd.DataFrame({"age": 1, "message": TEXTS})

    def reading(**more):
        columns = make_column_transformer((TfidfVectorizer(), "message"), **more)
        return make_pipeline(columns, LogisticRegression()).fit(table, TOPICS)

    model = seqfool.load(pipeline := reading())
    assert [each.output for each in seqfool.predict(model, TEXTS)] == list(pipeline.predict(table))
    new = refit(model, examples(), "ngrams").estimator
    assert new.score(table.assign(message=WITH_TYPOS), TOPICS) > 0.9
    with pytest.raises(seqfool.InputError, match="more than one column"):
        seqfool.load(reading(remainder="passthrough"))


def test_what_cannot_be_refitted_is_refused():
    model = seqfool.load(fitted())
    with pytest.raises(seqfool.InputError, match="No row to train on has the label 'cards'"):
        refit(model, [row for row in examples() if row.label != "cards"], "typos")
    by_characters = seqfool.load(fitted(TfidfVectorizer(analyzer="char")))
    with pytest.raises(seqfool.InputError, match="no vectoriser of words"):
        refit(by_characters, examples(), "ngrams")
    assert pipeline_of(seqfool.defend(model, "unicode")) is model
    assert pipeline_of(seqfool.load(lambda texts: ["a"] * len(texts), returns="label")) is None
