"""The detector flags typos, keeps to its calibration, and is measured rightly."""

import json
import math
from itertools import product
from random import Random

import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.commands.detect.roc import roc_metrics
from seqfool.defences.detector import threshold_for

CLEAN = [
    f"the {who} {did} a good {what}"
    for who, did, what in product(("company", "bank"), ("had", "made"), ("year", "plan", "offer"))
]


@pytest.fixture
def calibration(tmp_path):
    path = tmp_path / "calibration.json"
    seqfool.detect("ptb-lstm", "a", clean=CLEAN, calibration=path, false_alarms=0.1)
    return path


@pytest.mark.parametrize("text", ["the film is good", "he said the theme " * 30])
def test_surprisal_is_the_plain_models(text):
    model = toys.model("gpt")
    ids = [0, *model.tokenizer(text, verbose=False)["input_ids"]]
    first = torch.tensor([ids[: model.window + 1]])
    plain = (
        model.module.eval()(first[:, :-1]).logits[0].log_softmax(1).gather(1, first[0, 1:, None])
    )
    found, _ = model.surprisals([text, "the cat"])
    assert len(found) == len(ids) - 1
    assert [t.bits for t in found[: len(plain)]] == pytest.approx(
        (-plain[:, 0] / math.log(2)).tolist(), abs=1e-3
    )
    assert "".join(text[t.start : t.end] for t in found).replace(" ", "") == text.replace(" ", "")


def test_the_lstm_pays_for_spelling_an_unknown_word():
    typo, marker = (
        sum(t.bits for t in row) for row in toys.model("ptb-lstm").surprisals(["a qqq", "a <unk>"])
    )
    assert typo - marker == pytest.approx(3 * math.log2(26))


@pytest.mark.parametrize("word", ["compnay", "c\u043empany", "comp\u200bany", "companysaid"])
def test_the_span_is_the_edited_word(word, calibration):
    text = f"the {word}, had a good year"
    clean, edited = seqfool.detect("ptb-lstm", [CLEAN[0], text], calibration=calibration)
    assert (clean["flagged"], edited["flagged"]) == (False, True)
    assert edited["span"] == {"field": "text", "start": 4, "end": 4 + len(word), "text": word}


def test_a_classifier_is_judged_by_the_calibrations_model(calibration):
    rows = [{"text": "a good plan", "pair": "the bnak"}, {"text": " "}, {"text": "?!"}]
    pair, blank, odd = seqfool.detect(toys.model("bert"), rows, calibration=calibration)
    assert (pair["span"]["field"], pair["span"]["text"]) == ("pair", "bnak")
    assert pair["output"] in toys.model("bert").labels
    assert blank["error"]
    assert odd["flagged"] is False


def test_the_threshold_keeps_its_false_alarm_rate():
    random, alarms = Random(0), 0
    for _ in range(4000):
        alarms += random.random() > threshold_for([random.random() for _ in range(39)], 0.05)
    assert alarms / 4000 == pytest.approx(0.05, abs=0.01)


@given(*[st.lists(st.integers(0, 9), min_size=1, max_size=30)] * 2)
def test_the_roc_metrics_agree_with_counting(clean, attacked):
    metrics = roc_metrics(clean, attacked, 4)
    wins = [(a > c) + (a == c) / 2 for a in attacked for c in clean]
    assert metrics["auroc"] == pytest.approx(sum(wins) / len(wins))
    allowed = [cut for cut in range(-1, 10) if sum(c > cut for c in clean) <= 0.05 * len(clean)]
    assert metrics["caught_at_5_percent"] == sum(a > allowed[0] for a in attacked) / len(attacked)


def test_an_evading_attack_stays_under_the_threshold(tmp_path):
    saved = tmp_path / "gate.json"
    seqfool.detect("ptb-lstm", "a", clean=["it was a food plan"], calibration=saved)

    def is_flagged(**options):
        options |= {"method": "exhaustive", "edits": "substitute", "position": 9}
        (result,) = seqfool.attack(toys.count_good, "it was a good plan", **options)
        assert result.status == "success"
        return seqfool.detect("ptb-lstm", result.adversarial, calibration=saved)[0]["flagged"]

    assert (is_flagged(), is_flagged(evade=saved)) == (True, False)


@pytest.mark.usefixtures("real_pictures")
def test_the_command_calibrates_and_measures(tmp_path, cli):
    clean, saved = tmp_path / "clean.txt", tmp_path / "c.json"
    clean.write_text("\n".join(CLEAN))
    assert (
        "false alarms may reach 8%"
        in cli("detect", "ptb-lstm", "--clean", clean, "--calibration", saved).err
    )
    seqfool.attack(toys.count_good, CLEAN, non_word=True, out=tmp_path / "run", figures=False)
    measure = ["--against", tmp_path / "run", "--out", tmp_path / "roc", "--json"]
    (record,) = cli(
        "detect", "ptb-lstm", "--input", clean, "--calibration", saved, *measure
    ).records
    assert (record["auroc"], record["located"], record["false_alarms"]) == (1, 1, 0)
    assert (tmp_path / "roc/roc.png").exists()


def test_a_calibration_that_does_not_fit_is_refused(calibration):
    def refused(message, model="ptb-lstm", **options):
        with pytest.raises(seqfool.InputError, match=message):
            seqfool.detect(model, "a", calibration=calibration, **options)

    refused("differs", toys.model("gpt"))
    saved = json.loads(calibration.read_text())
    calibration.write_text(json.dumps(saved | {"judge": "toys:tiny_gpt"}))
    refused("judge is code", toys.count_good)
    calibration.write_text(json.dumps(saved | {"format_version": 2}))
    refused("Upgrade")
    calibration.write_text("someone's notes")
    refused("no calibration")
    refused("not a calibration", clean=CLEAN)
    assert calibration.read_text() == "someone's notes"
