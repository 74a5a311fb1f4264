"""Models that turn each label on or off by itself."""

import pytest
import toys
import transformers
from sklearn.metrics import f1_score
from task_toys import heads
from torch import nn

import seqfool


def test_a_multilabel_pipeline_has_the_probabilities_of_its_library():
    model, tokenizer = heads.plain_bert()
    pipeline = transformers.pipeline(
        "text-classification", model, tokenizer=tokenizer, function_to_apply="sigmoid", top_k=None
    )
    for prediction in seqfool.predict(pipeline, heads.TEXTS):
        theirs = {each["label"]: each["score"] for each in pipeline([prediction.text])[0]}
        ours = {each["answer"]: each["probability"] for each in prediction.top}
        assert ours == pytest.approx(theirs, abs=1e-5)
        assert prediction.value == sorted(label for label in theirs if theirs[label] > 0.5)


def test_a_classifier_is_read_as_multilabel_on_request():
    loaded = seqfool.load(heads.plain_bert())
    (prediction,) = seqfool.predict(loaded, heads.TEXTS[:1], task="multilabel", threshold=1e-6)
    assert prediction.value == heads.LABELS
    assert seqfool.predict(loaded, heads.TEXTS[:1])[0].output == "film"


def test_a_module_that_ends_in_sigmoids_is_multilabel_and_can_be_hardened(tmp_path):
    module = nn.Sequential(toys.Bag(), nn.Sigmoid())
    model = seqfool.from_torch(module, toys.to_bytes, ["a", "b", "c"])
    (result,) = seqfool.attack(model, "ok")
    assert result.value != result.adversarial_value
    assert result.gradients > 0
    rows = [{"text": "ok", "label": ["a", "c"]}, {"text": "no", "label": ["b"]}]
    options = {"steps": 40, "learning_rate": 0.1, "audit_rows": 0, "method": "none"}
    seqfool.harden(model, rows, out=tmp_path, **options)
    assert seqfool.evaluate(seqfool.load(model, weights=tmp_path), rows)["accuracy"] == 1


def test_f1_is_that_of_scikit_learn():
    texts = ["a good film", "a story", "good", "film story", "nothing"]
    flags = [[1, 0, 0], [0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 0, 0]]
    found = [[p > 0.5 for p in heads.topics(text).values()] for text in texts]
    scores = seqfool.evaluate(heads.topics, zip(texts, flags, strict=True), returns="multilabel")
    assert scores["f1"] == pytest.approx(f1_score(flags, found, average="micro"))
    assert scores["accuracy"] == 2 / 5


def test_the_audit_gives_f1_under_one_typo():
    rows = [("a good film", ["film", "good"]), ("a story", ["story"])]
    audit = seqfool.audit(heads.topics, rows, returns="multilabel")
    # One typo removes one label of each row, so one of three is still found.
    assert audit["metrics"] == {"f1": {"clean": 1, "typo": pytest.approx(2 * 1 / (1 + 3))}}


def test_an_unknown_label_is_an_error_and_no_wrong_answer():
    (result,) = seqfool.attack(heads.topics, [("a film", ["flim"])], returns="multilabel")
    assert (result.status, "Its labels are" in result.error) == ("error", True)


def test_a_number_never_names_a_label_that_is_another_number():
    model = seqfool.from_function(lambda text: [0.9, 0.1, 0.1], "123", returns="multilabel")
    named, numbered = seqfool.attack(model, [("a film", [1]), ("a film", [0])])
    assert (named.correct, numbered.status) == (True, "error")
