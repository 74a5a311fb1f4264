"""Runs are replayed on target models whose answers are known."""

import json
from pathlib import Path

import pytest
import toys
from sacrebleu import sentence_chrf

import seqfool
from seqfool.tasks.seq2seq import Seq2Seq

ROWS = [
    {"text": text, "label": 1} for text in ("a good film", "good good", "good but dull", "so good")
]


def picky(text):
    """Answer positive for a `good` or a `film`, but be always wrong about `dull`."""
    return [0.5, float("dull" not in text and bool({"good", "film"} & set(text.split())))]


@pytest.fixture
def run(tmp_path):
    seqfool.attack(toys.count_good, ROWS, non_word=True, out=tmp_path / "run", figures=False)
    return tmp_path / "run"


def test_only_rows_that_the_target_model_gets_right_are_counted(run):
    same, other = seqfool.transfer(run, [toys.count_good, picky])
    assert (same["rows"], same["transfer_rate"]) == (4, 1)
    assert (other["successes"], other["rows"], other["transferred_ids"]) == (4, 3, [1, 3])
    assert other["transfer_interval"] == pytest.approx([0.2077, 0.9385], abs=1e-4)


def test_random_edits_are_of_the_same_size():
    seen = []
    run = seqfool.attack(toys.count_good, ["good a b good"], edits="substitute")
    model = seqfool.from_function(lambda text: seen.append(text) or 1, batched=False)
    seen.clear()
    (cell,) = seqfool.transfer(run, model)
    differences = [sum(map(str.__ne__, text, run[0].text)) for text in seen]
    assert sorted(differences) == [0] + [2] * 6
    assert cell["random_rate"] == 0


def test_the_random_rate_is_the_true_one():
    run = seqfool.attack(toys.count_good, [f"good {n:04}" for n in range(150)], edits="delete")
    (cell,) = seqfool.transfer(run, toys.count_good)
    assert cell["random_rate"] == pytest.approx(5 / 9, abs=0.06)


@pytest.mark.parametrize("name", toys.NAMES)
def test_a_run_replays_across_tokenisers_and_tasks(name):
    run = seqfool.attack(toys.model("ptb-lstm"), ["the film is good", "he said the theme"])
    (cell,) = seqfool.transfer(run, toys.model(name))

    def is_broken(result):
        clean, edited = toys.outputs(toys.model(name), [result.text, result.adversarial])
        if name in ("t5", "strings"):
            return sentence_chrf(edited, [clean]).score < 50
        return edited != clean

    assert cell["rows"] == 2
    assert cell["transferred_ids"] == [result.id for result in run if is_broken(result)]


def test_a_targeted_edit_must_reach_its_target():
    def three(rival):
        return seqfool.from_function(
            lambda text: "keep" if text == "good" else rival, labels=["keep", "aim", "other"]
        )

    run = seqfool.attack(three("aim"), "good", target="aim")
    cells = seqfool.transfer(run, [three("aim"), three("other")])
    assert [cell["transfer_rate"] for cell in cells] == [1, 0]


def test_labels_can_be_renamed():
    named = seqfool.from_function(toys.count_good, labels=["no", "yes"])
    run = seqfool.attack(named, [{"text": "good", "label": "yes"}])
    with pytest.raises(seqfool.InputError, match="--label-map"):
        seqfool.transfer(run, toys.count_good)
    assert seqfool.transfer(run, toys.count_good, label_map={"YES": 1})[0]["transferred"] == 1


def test_a_saved_run_is_a_regression_test(tmp_path, cli):
    seqfool.attack(toys.count_good, ROWS, alphabet="invisible", out=tmp_path, figures=False)
    command = ["transfer", tmp_path, "--to", "toys:count_good", "--fail-under", 0.9]
    assert cli(*command).status == 1
    assert cli(*command, "--defence", "unicode").status == 0


def test_a_gate_asks_for_an_edited_text_once():
    def shouted(text):
        asked.append(text)
        return text.upper()

    asked = []
    run = seqfool.attack(toys.count_good, "a good film with a long story", edits="delete")
    model = seqfool.from_function(shouted, batched=False, returns="text")

    def times_asked(**options):
        asked.clear()
        (cell,) = seqfool.transfer(run, model, goal=Seq2Seq().default_goal(), **options)
        return asked.count(run[0].adversarial), cell["failure"]

    (plain, _), (gated, failure) = times_asked(), times_asked(fail_under=1)
    assert gated == plain
    assert "less than the default threshold" in failure


def test_labels_of_one_class_do_not_confirm_a_guessed_output_type():
    def stars(texts):
        """Read as a logit, this rating is always the label 1."""
        return [5.0 if "good" in text.split() else 3.0 for text in texts]

    run = seqfool.attack(toys.count_good, ROWS)
    (cell,) = seqfool.transfer(run, stars, fail_under=0.5)
    assert (cell["accuracy"], cell["passed"]) == (1, False)
    assert "may be misread" in cell["failure"]
    assert seqfool.transfer(run, stars, fail_under=0.5, returns="logits")[0]["passed"]


def test_a_gate_with_no_counted_row_fails(run):
    assert seqfool.transfer(run, lambda text: 0, fail_under=0)[0]["passed"] is False


@pytest.mark.usefixtures("real_pictures")
def test_several_runs_make_a_matrix(run, tmp_path, cli):
    old, out = Path(__file__).parents[1] / "fixtures/run-format-1", tmp_path / "matrix"
    outcome = cli(
        "transfer", run, old, "--to", "toys:count_good", "ptb-lstm", "--out", out, "--json"
    )
    assert [(cell["run"], cell["model"]) for cell in outcome.records] == [
        (name, model) for name in ("run", "run-format-1") for model in ("count_good", "ptb-lstm")
    ]
    assert json.loads((out / "transfer.json").read_text())["cells"] == outcome.records
    assert (out / "transfer.png").exists()
    assert "something else" in cli("transfer", run, "--to", "ptb-lstm", "--out", run).err


def verdict(prompt):
    return f"mood: {'good' if 'good' in prompt.split() else 'bad'}, size: {len(prompt) > 99}"


def test_an_option_replaces_only_its_own_part_of_the_runs_use():
    run = seqfool.attack(verdict, "so good", template="say {text}", answer_pattern=r"mood: (\w+)")
    (same,) = seqfool.transfer(run, verdict, template="tell {text}")
    (always_good,) = seqfool.transfer(run, verdict, template="good {text}")
    assert (same["transferred"], always_good["transferred"]) == (1, 0)
    assert r"mood: (\w+)" in same["basis"]
    assert seqfool.transfer(run, toys.count_good)[0]["transferred"] == 1


def test_a_folder_is_not_resumed_for_a_run_with_another_template(tmp_path):
    first, second = (
        seqfool.attack(toys.count_good, "good", template=template, method="exhaustive")
        for template in ("a {text}", "b {text}")
    )
    assert first[0].edits == second[0].edits
    seqfool.transfer(first, toys.count_good, out=tmp_path)
    seqfool.transfer(first, toys.count_good, out=tmp_path)
    with pytest.raises(seqfool.InputError, match="differs in: uses"):
        seqfool.transfer(second, toys.count_good, out=tmp_path)


def test_the_table_names_the_run_where_a_model_is_read_in_two_ways(tmp_path):
    patterns = (r"mood: (\w+)", r"d: (\w+),")
    runs = [seqfool.attack(verdict, "so good", answer_pattern=each) for each in patterns]
    seqfool.transfer(runs, verdict, out=tmp_path)
    assert "For run 2: The output" in (tmp_path / "report.html").read_text()
