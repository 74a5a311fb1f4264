"""A resumed job gives what a fresh one would, or refuses."""

import json

import pytest
import toys

import seqfool

pytestmark = pytest.mark.usefixtures("without_drawing")

TEXTS = [f"a good zebra {n}" for n in range(6)]
SOURCE = seqfool.attack(toys.count_good, TEXTS)


class Served:
    """A model behind a service can change its answers while its code stays the same."""

    def __init__(self):
        self.rule, self.asked = lambda text: "good" in text.split(), []

    def __call__(self, text):
        self.asked.append(text)
        # The sentences that fingerprint a function have neither of these.
        is_a_row = "zebra" in text or any(map(str.isdigit, text))
        return "yes" if (self.rule(text) if is_a_row else "test" in text) else "no"

    def fail_on(self, number, error):
        def rule(text):
            if str(number) in text:
                raise error
            return "good" in text.split()

        self.rule = rule


JOBS = {
    "attack": lambda model, out: [
        each.to_dict() | {"seconds": 0} for each in seqfool.attack(model, TEXTS, out=out)
    ],
    "audit": lambda model, out: (
        seqfool.audit(model, TEXTS, out=out, advice_share=0) | {"seconds": 0}
    ),
    "exact": lambda model, out: seqfool.certify(model, TEXTS, edits="delete", out=out),
    "deletion": lambda model, out: seqfool.certify(
        model, TEXTS, method="deletion", deletion_rate=0.1, samples=20, out=out
    ),
    "transfer": lambda model, out: seqfool.transfer(SOURCE, model, out=out),
    "detect": lambda model, out: seqfool.detect(model, TEXTS, judge="ptb-lstm", out=out),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_retrained_model_is_refused(name, tmp_path):
    model = Served()
    JOBS[name](model, tmp_path)
    model.rule = lambda text: "good" not in text.split()
    with pytest.raises(seqfool.InputError, match=r"now answers row \d otherwise"):
        JOBS[name](model, tmp_path)


@pytest.mark.parametrize("name", ["attack", "audit", "exact"])
@pytest.mark.parametrize("was_fragile", [True, False])
def test_a_model_that_changed_only_under_edits_is_refused(name, was_fragile, tmp_path):
    model = Served()
    rules = [lambda text: True, model.rule]
    model.rule = rules[was_fragile]
    JOBS[name](model, tmp_path)
    model.rule = rules[not was_fragile]
    with pytest.raises(seqfool.InputError, match="no longer hold"):
        JOBS[name](model, tmp_path)


@pytest.mark.parametrize("name", JOBS)
def test_one_bad_row_ends_nothing_and_is_tried_again(name, tmp_path):
    model = Served()
    expected = JOBS[name](model, None)
    model.fail_on(3, ConnectionError("down"))
    assert JOBS[name](model, tmp_path) != expected
    stored = [path.read_text() for path in tmp_path.glob("*.jsonl")]
    assert {each.count("ConnectionError: down") for each in stored} == {1}
    model.fail_on("never", None)
    assert JOBS[name](model, tmp_path) == expected
    for path in tmp_path.rglob("*.jsonl"):
        assert [json.loads(line)["id"] for line in path.read_text().splitlines()] == [*range(6)]


@pytest.mark.parametrize("name", ["deletion", "transfer", "detect"])
def test_rows_are_saved_as_they_come(name, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("seqfool.commands.detect.job.ROWS_A_CALL", 2)
    model = Served()
    expected = JOBS[name](model, None)
    model.fail_on(4, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        JOBS[name](model, tmp_path)
    model.fail_on("never", None)
    with caplog.at_level("INFO", "seqfool"):
        assert JOBS[name](model, tmp_path) == expected
    assert "Resuming: 4 of 6" in caplog.text


def test_another_calibration_at_the_same_path_is_refused(tmp_path):
    path = tmp_path / "calibration.json"

    def attack_after_calibrating_on(clean):
        seqfool.detect("ptb-lstm", "a film", clean=clean, calibration=path)
        seqfool.attack(toys.count_good, ["good"], evade=path, out=tmp_path / "run", figures=False)

    attack_after_calibrating_on(["the company said"])
    attack_after_calibrating_on(["the company said"])
    with pytest.raises(seqfool.InputError, match="another calibration"):
        attack_after_calibrating_on(["teh compnay siad"])


def test_another_judge_in_the_same_folder_is_refused(tmp_path):
    def attack_with_a_judge_of(seed):
        module, tokenizer = toys.tiny_gpt()
        module.lm_head.weight.data[0, 0] = seed
        module.save_pretrained(tmp_path / "judge")
        tokenizer.save_pretrained(tmp_path / "judge")
        limits = {"judge": tmp_path / "judge", "max_perplexity_ratio": 100}
        seqfool.attack(toys.count_good, ["good"], out=tmp_path / "run", figures=False, **limits)

    attack_with_a_judge_of(0)
    with pytest.raises(seqfool.InputError, match="another judge"):
        attack_with_a_judge_of(1)


def test_a_run_whose_output_was_read_otherwise_is_refused(tmp_path):
    seqfool.attack(Served(), TEXTS, returns="text", out=tmp_path, max_edits=1)
    with pytest.raises(seqfool.InputError, match="output in another way"):
        seqfool.attack(Served(), TEXTS, out=tmp_path, max_edits=1)


def test_evaluate_names_a_bad_row_and_goes_on(caplog):
    model = Served()
    model.fail_on(3, KeyError("zebra"))
    scores = seqfool.evaluate(model, [{"text": text, "label": "yes"} for text in TEXTS])
    assert scores == {"accuracy": 1, "rows": 5, "errors": 1}
    assert "Row 3: KeyError" in caplog.text
