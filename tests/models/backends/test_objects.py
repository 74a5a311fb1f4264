"""scikit-learn estimators and a user's own encoder-decoder, against their own answers."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import toys
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OutputCodeClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from task_toys import objects
from task_toys.objects import END, OTHERS, TEXTS, pipeline_of, to_ids, to_text, written_by
from torch import nn

import seqfool
from seqfool.core.inputs import Input

ALL = TEXTS + OTHERS
TWO = [1, -1, -1, -1, 1, -1, -1, -1, 1]
FOUR = [1, 2, 3, 4, 1, 2, 3, 3, 1]
FLAGS = np.array([[int(word in text) for word in ("good", "cat")] for text in ALL])


def deletions(text):
    return [text[:at] + text[at + 1 :] for at in range(len(text))]


def assert_agrees_with_brute_force(model, answer_to, texts, **goal):
    verdicts = set()
    for text in texts:
        for at, edited in enumerate(deletions(text)):
            options = {"method": "exhaustive", "edits": "delete", "position": at}
            (result,) = seqfool.attack(model, text, **options, **goal)
            assert result.output == answer_to(text)
            assert result.status == ("robust" if answer_to(edited) == result.output else "success")
            verdicts.add(result.status)
    assert verdicts == {"robust", "success"}


@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.4), TWO),
        (LinearSVC(), [each > 0 for each in TWO]),
        (SVC(C=10, decision_function_shape="ovo"), FOUR),
        (OutputCodeClassifier(LinearSVC(), code_size=4, random_state=0), FOUR),
    ],
    ids=["a tuned threshold", "a decision function", "scores of pairs", "predict alone"],
)
def test_the_estimators_own_predict_decides(estimator, labels):
    pipeline = pipeline_of(estimator, labels)
    model = seqfool.load(pipeline)
    assert_agrees_with_brute_force(model, lambda text: str(pipeline.predict([text])[0]), TEXTS[:1])
    rows = [{"text": text, "label": label} for text, label in zip(ALL, labels, strict=True)]
    assert seqfool.evaluate(model, rows)["accuracy"] == pipeline.score(ALL, labels)


def test_an_answer_need_not_be_the_likeliest():
    pipeline = pipeline_of(FixedThresholdClassifier(LogisticRegression(), threshold=0.01), TWO)
    (result,) = seqfool.attack(pipeline, "the cat", method="exhaustive", edits="delete")
    assert (result.output, result.top[0]["answer"], result.status) == ("1", "-1", "robust")
    assert result.top[0]["probability"] == pytest.approx(pipeline.predict_proba(["the cat"])[0, 0])
    (row,) = seqfool.attack(pipeline, [{"text": "the cat", "label": 0}])
    assert "not a label" in row.error


@pytest.mark.parametrize(
    "estimator",
    [
        MultiOutputClassifier(LogisticRegression(C=100)),
        MultiOutputClassifier(LinearSVC()),
        ClassifierChain(LinearSVC()),
        RandomForestClassifier(3, bootstrap=False, max_features=None, random_state=0),
    ],
)
def test_several_labels(estimator):
    pipeline = pipeline_of(estimator, FLAGS)

    def answer_to(text):
        return ", ".join(map(str, pipeline.predict([text])[0].nonzero()[0])) or "(no label)"

    assert_agrees_with_brute_force(seqfool.load(pipeline), answer_to, ["good cat on"])


@pytest.mark.parametrize(
    ("build", "remedy"),
    [
        (lambda: make_pipeline(CountVectorizer(), LinearSVC()), "not fitted"),
        (lambda: objects.classifier()[-1], "make_pipeline"),
        (lambda: objects.classifier()[0], "ends in a classifier"),
        (lambda: pipeline_of(Ridge(), FLAGS), "from_function"),
        (lambda: pipeline_of(MultiOutputClassifier(LinearSVC()), np.c_[TWO, FOUR]), "0 or 1"),
    ],
)
def test_an_estimator_that_cannot_be_used_gets_the_remedy(build, remedy):
    with pytest.raises(seqfool.InputError, match=remedy):
        seqfool.load(build())


FIT_ELSEWHERE = """
import json, sys, seqfool
seqfool.load(str.upper)
assert "sklearn" not in sys.modules
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(*json.loads(sys.argv[1]))
print(seqfool.load(pipeline).fingerprint())
assert "torch" not in sys.modules
"""


def test_a_fingerprint_follows_the_fit_and_not_the_process():
    # No test sentence has these words, so only the weights can show the change.
    texts, forest = ["zig", "zag", "zog", "zug"], RandomForestClassifier(2, bootstrap=False)
    for last in (LinearSVC(random_state=0), forest.set_params(random_state=0)):
        pipeline = GridSearchCV(make_pipeline(CountVectorizer(), last), {}, cv=2)
        first, again, other = (
            seqfool.load(clone(pipeline).fit(texts, labels)).fingerprint()
            for labels in ([0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 0])
        )
        assert first == again != other
    labels = ["good", "bad", "cat"] + ["none"] * 6
    there = subprocess.check_output(
        [sys.executable, "-c", FIT_ELSEWHERE, json.dumps([ALL, labels])],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        text=True,
    )
    assert there.strip() == seqfool.load(pipeline_of(LogisticRegression(), labels)).fingerprint()


class Shared(nn.Module):
    """One embedding for both sides, which looks the target up first."""

    def __init__(self, sees_ahead=False):
        super().__init__()
        torch.manual_seed(0)
        self.embedding, self.sees_ahead = nn.Embedding(len(objects.WORDS), 8), sees_ahead
        self.out = nn.Linear(8, len(objects.WORDS))

    def forward(self, source, target):
        written = self.embedding(target)
        past = written + written.sum(dim=1, keepdim=True) if self.sees_ahead else written.cumsum(1)
        logits = self.out((past + self.embedding(source).sum(dim=1, keepdim=True)).tanh())
        # It ends at its fourth step.
        logits[:, 3:, END] += 100
        return logits


def wrapped(module, **options):
    return seqfool.from_torch(module, to_ids, **{"decode": to_text} | options)


@pytest.mark.parametrize("sees_ahead", [False, True])
def test_an_encoder_decoder_is_decoded_greedily_even_without_a_causal_mask(sees_ahead):
    module = Shared(sees_ahead)
    model = seqfool.load(wrapped(module))
    assert model.decodes_greedily != sees_ahead
    texts = ["good cat xx", "the film xx"]
    assert_agrees_with_brute_force(model, lambda t: written_by(module, t), texts, any_change=True)
    batch = model.replies([Input.of(text) for text in ALL])
    assert [reply.output for reply in batch] == [written_by(module, text) for text in ALL]


@pytest.mark.parametrize("build", [Shared, objects.copier])
def test_gradients_are_taken_at_the_source(build):
    module = build()
    model = wrapped(module)
    tokens, answer = model.tokenise(Input.of("the cat")), model.answer("a bad")
    other = to_ids("good film")
    logits = model.forced_logits(tokens, model.vectors(other), answer)
    plain = module(torch.tensor([other]), torch.tensor([to_ids("a bad")[:-1]]))[0]
    assert torch.allclose(logits, plain)


def test_an_output_that_never_ends_is_no_answer():
    module = objects.Copier()
    module.out.bias.data[END] = -100
    with pytest.raises(seqfool.SeqfoolError, match="128 tokens and no end token"):
        seqfool.certify(wrapped(module), "the cat")


def test_hardened_weights_load_back_into_the_users_module(tmp_path):
    module, rows = Shared(), [{"text": text, "reference": "on"} for text in ("the cat", "is good")]
    model = wrapped(module, tokenize_target=to_ids)
    before = written_by(module, "the cat")
    seqfool.harden(model, rows, out=tmp_path, steps=10, learning_rate=0.2, audit_rows=0)
    assert seqfool.predict(seqfool.load(model, weights=tmp_path), "the cat")[0].output == "on"
    assert written_by(module, "the cat") == before != "on"


@pytest.mark.parametrize(
    ("module", "options", "remedy"),
    [
        (Shared(), {"tokenize_target": lambda text: to_ids(text)[1:]}, "start token"),
        (Shared(), {"decode": None, "tokenize_target": to_ids}, "`decode` too"),
        (Shared(), {"labels": ["a"]}, "Leave out `labels`"),
        (Shared(), {"embedding": nn.Embedding(1, 1)}, "`embedding=`"),
        (nn.Embedding(20, 2), {}, "source ids and target ids"),
    ],
)
def test_an_encoder_decoder_that_cannot_be_used_gets_the_remedy(module, options, remedy):
    with pytest.raises(seqfool.InputError, match=remedy):
        wrapped(module, **options)


def test_the_audit_of_a_word_counter_is_exact():
    texts = ["a fine film", "so good", "not good at all", "a slow film", "it has flow"]
    pipeline = make_pipeline(CountVectorizer(), LinearSVC()).fit(texts, [1, 1, 0, 0, 1])
    holds = [len(set(pipeline.predict([t, *toys.one_edit_away(t)]))) == 1 for t in texts]
    audit = seqfool.audit(pipeline, texts, advice_share=0, only="all")
    assert 0 < sum(holds) < len(texts)
    assert audit["accuracy"]["any_edit"]["1"] == audit["proved"]["any_edit"] == sum(holds) / 5
