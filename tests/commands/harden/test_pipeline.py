"""`harden` refits a scikit-learn pipeline, and keeps the new one only if it helps without harm."""

import json
import pickle
from random import Random

import joblib
import numpy as np
import pytest
from pipeline_toys import ROWS, TEXTS, TOPICS, WITH_TYPOS, WORDS, fitted, made_rows
from scipy.stats import ttest_rel
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import seqfool
from seqfool.commands.harden import pipeline as job
from seqfool.commands.harden.trials import trial_of

UNSEEN = made_rows(150, seed=7)


def test_the_command_saves_the_better_pipeline(tmp_path, cli):
    (data := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    command = ["harden", "pipeline_toys:fitted", "--input", data, "--out", tmp_path / "new"]
    (record,) = cli(*command, "--json").records
    assert record == json.loads((tmp_path / "new/harden.json").read_text())
    best = max(record["trials"], key=lambda trial: trial["typos"]["after"])
    assert [trial["method"] for trial in record["trials"]] == ["typos", "ngrams"]
    assert (record["method"], record["helps"], record["rows"]) == (best["method"], True, len(ROWS))
    new = joblib.load(tmp_path / "new/pipeline.joblib")
    assert fitted().score(WITH_TYPOS, TOPICS) < 0.6 < 0.95 < new.score(WITH_TYPOS, TOPICS)
    assert "Character n-grams" in (tmp_path / "new/report.html").read_text()
    with pytest.raises(seqfool.InputError, match="another job"):
        seqfool.harden(fitted(), ROWS[:90], out=tmp_path / "new", method="typos", audit_rows=0)


def test_no_model_is_tested_on_a_text_that_it_was_fitted_to(tmp_path):
    # The labels are noise and each row comes twice, so only a leak can do better than chance.
    random = Random(0)
    texts = ["".join(random.choices("abcdefgh", k=9)) for _ in range(100)] * 2
    labels = random.choices("xy", k=100) * 2
    pipeline = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(texts, labels)
    record = seqfool.harden(pipeline, list(zip(texts, labels, strict=True)), out=tmp_path)
    assert pipeline.score(texts, labels) == 1
    assert all(max(t["clean"]["before"], t["clean"]["after"]) < 0.7 for t in record["trials"])
    assert (record["helps"], record["pipeline"]) == (False, None)
    assert record["verdict"].startswith("Keep your pipeline.")
    assert not (tmp_path / "pipeline.joblib").exists()


def test_held_out_rows_measure_the_users_own_pipeline(tmp_path):
    pipeline, wrong = fitted(), [row | {"label": "cards"} for row in UNSEEN[:3]]
    held_out, before = [*wrong, *UNSEEN[3:], *ROWS[:10]], pickle.dumps(pipeline)
    record = seqfool.harden(pipeline, ROWS, held_out=held_out, method="ngrams", out=tmp_path)
    assert pickle.dumps(pipeline) == before
    (trial,) = record["trials"]
    assert (record["rows"], trial["rows"], trial["clean"]["before"]) == (140, 160, 158 / 160)
    again = job.refit(seqfool.load(pipeline), list(seqfool.read(ROWS[10:])), "ngrams")
    assert seqfool.load(record["pipeline"]).fingerprint() == again.fingerprint()


def test_a_sample_of_the_training_rows_is_refused(tmp_path):
    with pytest.raises(seqfool.InputError, match="not all and only its training rows"):
        seqfool.harden(fitted(), ROWS[:30], out=tmp_path)


NUMBERS = [float(list(WORDS).index(each)) for each in TOPICS]
FLAGS = [[int(each == "cards"), int(each != "loans")] for each in TOPICS]


@pytest.mark.parametrize(
    ("estimator", "answers"),
    [
        (Ridge(alpha=0.01), NUMBERS),
        (OneVsRestClassifier(LinearSVC()), FLAGS),
        (LinearSVC(), [int(each) - 1 for each in NUMBERS]),
        (LinearSVC(), [each == "cards" for each in TOPICS]),
    ],
    ids=["number", "several labels", "integers", "bools"],
)
def test_other_answers_keep_their_form(estimator, answers, tmp_path):
    pipeline = fitted(estimator=estimator, answers=answers)
    rows = [{"text": text, "label": each} for text, each in zip(TEXTS, answers, strict=True)]
    record = seqfool.harden(pipeline, rows, out=tmp_path, held_out=rows[100:], method="ngrams")
    (trial,), new = record["trials"], record["pipeline"]
    assert trial["clean"]["after"] == pytest.approx(new.score(TEXTS[100:], answers[100:]))
    assert new.score(WITH_TYPOS, answers) > pipeline.score(WITH_TYPOS, answers) + 0.1
    assert new.predict(TEXTS).dtype == pipeline.predict(TEXTS).dtype


def test_a_pipeline_that_cannot_be_pickled_is_still_returned(tmp_path, caplog):
    pipeline = fitted(TfidfVectorizer(preprocessor=lambda text: text.lower()))
    record = seqfool.harden(pipeline, ROWS, out=tmp_path, method="ngrams", audit_rows=0)
    assert record["pipeline"].score(WITH_TYPOS, TOPICS) > 0.9
    assert "cannot be pickled" in caplog.text
    assert not (tmp_path / "pipeline.joblib").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 3}, "--steps does not apply"),
        ({"defence": "unicode"}, "--defence does not apply"),
        ({"method": "fgsm"}, "typos and ngrams"),
        ({"audit_rows": 0}, "nothing is compared"),
    ],
)
def test_options_for_a_network_are_refused(options, message, tmp_path):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.harden(fitted(), ROWS, out=tmp_path, **options)


@pytest.mark.parametrize(("lost", "helps"), [(5, True), (6, False)])
def test_a_gain_counts_only_without_harm(lost, helps):
    before = np.ones((1000, 5))
    before[:100, 1:] = 0
    after = before.copy()
    after[:60], after[-lost:, 0] = 1, 0
    trial = trial_of("typos", "accuracy", before, after)
    assert (trial["helps"], trial["recovered"]) == (helps, pytest.approx(0.6))
    expected = ttest_rel(after[:, 1], before[:, 1]).confidence_interval()
    assert trial["typos"]["interval"] == pytest.approx(list(expected))
