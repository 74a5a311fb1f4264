"""Parts of the user's own agree with brute force, in every way of giving them."""

import re
from pathlib import Path

import own_parts
import pytest
import toys

import seqfool
from seqfool.core.inputs import Input, Template
from seqfool.core.model import gradients_of, language_model_of, scores_of, trainable_of
from seqfool.edits.space import EditSpace
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan
from seqfool.tasks.classification import OtherLabel

TEXTS = ["good a good film", "so good", "good and good"]
EVERY_PART = {
    "goal": own_parts.less_sure,
    "constraints": [own_parts.same_end],
    "edits": [own_parts.Shout(), "delete"],
    "method": own_parts.Backwards(),
    "defence": str.strip,
}


def test_each_example_of_the_manual_is_short():
    page = (Path(__file__).parents[1] / "docs/how-to/extending.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 8
    assert max(len(example.splitlines()) for example in examples) <= 20


@pytest.mark.parametrize("name", toys.NAMES)
def test_a_goal_that_no_score_foretells_is_still_found(name):
    """The answer stays the same, and so do the tokens of most models: no shortcut may apply."""
    model, wanted = toys.model(name), "the  film"

    def goal(clean, edited):
        return edited.text == wanted

    space = {"unit": "char", "alphabet": "ascii", "edits": "insert", "non_word": False}
    (result,) = seqfool.attack(
        model, "the film", goal=goal, method="exhaustive", position=3, **space
    )
    assert (result.status, result.adversarial) == ("success", wanted)


@pytest.mark.parametrize("name", ["bert", "gpt", "module", "scores", "ptb-lstm"])
@pytest.mark.parametrize("drop", [0.01, 0.2, 0.9])
def test_a_certificate_for_a_goal_agrees_with_brute_force(name, drop):
    model, text = toys.model(name), "good is good"

    def goal(clean, edited):
        return (
            bool(edited.top) and edited.top[0]["probability"] < clean.top[0]["probability"] - drop
        )

    near = sorted(toys.one_edit_away(text, letters=""))
    clean, *others = seqfool.predict(model, [text, *near])
    breaking = {each.text for each in others if goal(clean, each)}
    (record,) = seqfool.certify(model, text, goal=goal, unit="char", edits="delete,swap")
    assert record["certified"] == (not breaking)
    assert not breaking or record["counterexample"]["text"] in breaking
    assert "does not meet the goal goal" in record["covers"]


def test_a_goal_that_changes_the_test_loses_the_screen_that_it_inherits():
    class LessSure(OtherLabel):
        def is_met(self, clean, edited):
            return own_parts.less_sure(clean, edited)

    (result,) = seqfool.attack(own_parts.mood, "good a good", goal=LessSure(), method="exhaustive")
    assert (result.status, result.adversarial_output) == ("success", result.output)


@pytest.mark.parametrize("method", ["guided", "hotflip", "charmer", "random", "exhaustive"])
def test_every_method_keeps_a_constraint_and_uses_a_kind_of_edit(method):
    model = toys.model("bert")
    rows = ["the film is good", "a bad dull story", "we sat on a mat"]
    run = seqfool.attack(model, rows, method=method, max_edits=1, constraints=own_parts.same_end)
    assert any(result.edits for result in run)
    assert all(result.adversarial[-4:] == result.text[-4:] for result in run if result.edits)
    run = seqfool.attack(model, rows, method=method, max_edits=3, edits=own_parts.Shout())
    successes = [result for result in run if result.edits]
    assert successes
    for result in successes:
        assert result.adversarial.lower() == result.text
        assert toys.outputs(model, [result.adversarial]) != [result.output]


def test_a_sweep_combines_ones_own_edits_with_the_built_in_ones():
    def model(text):
        return text != "GOOD flm"

    (result,) = seqfool.attack(
        model, "good film", method="exhaustive", max_edits=2, edits=[own_parts.Shout(), "delete"]
    )
    assert (result.adversarial, result.distance, result.minimal) == ("GOOD flm", 2, True)


def test_a_method_of_ones_own_proves_nothing():
    broken, held = seqfool.attack(own_parts.mood, ["good x", "x y"], method=own_parts.Backwards)
    assert (broken.status, broken.method, held.status) == ("success", "Backwards", "failed")


@pytest.mark.parametrize(
    "given",
    [
        {"model": own_parts.Finder()},
        {"model": own_parts.Finder},
        {"model": "own_parts:Finder"},
        {"model": own_parts.names, "task": own_parts.Names()},
        {"model": "own_parts:names", "task": "own_parts:Names"},
    ],
    ids=["object", "class", "name", "function", "names"],
)
def test_a_task_and_a_model_work_in_every_command(given, tmp_path):
    rows = [("Ann met Bob", ["Ann", "Bob"]), ("we met Cy", ["Di"])]
    right, wrong = seqfool.attack(inputs=rows, out=tmp_path, **given)
    assert (right.output, right.status, wrong.status) == ("['Ann', 'Bob']", "success", "skipped")
    assert not {"Ann", "Bob"} <= own_parts.names(right.adversarial)
    assert seqfool.attack(inputs=rows, out=tmp_path, **given)[0] == right
    assert "the task Names" in seqfool.report(tmp_path, tmp_path / "page.html").read_text()
    assert seqfool.evaluate(inputs=rows, **given)["accuracy"] == 0.5
    assert seqfool.audit(inputs=rows, **given)["accuracy"]["typos"]["1"] == 0
    assert [each["correct"] for each in seqfool.certify(inputs=rows, **given)] == [True, False]
    options = {name: value for name, value in given.items() if name != "model"}
    assert seqfool.transfer(tmp_path, given["model"], **options)[0]["transferred"] == 1


def test_the_command_line_reaches_every_part_by_name(cli):
    flags = "--goal own_parts:less_sure --constraint own_parts:same_end --defence own_parts:lower "
    flags += "--edits own_parts:Shout,delete --method own_parts:Backwards --json"
    (record,) = cli("attack", "own_parts:mood", TEXTS[0], *flags.split()).records
    options = EVERY_PART | {"defence": own_parts.lower}
    (expected,) = seqfool.attack(own_parts.mood, TEXTS[0], **options)
    assert record["adversarial"] == expected.adversarial == "good a goodfilm"


def test_a_package_registers_parts_by_entry_points(cli, tmp_path, monkeypatch):
    entries = {
        "goals": "doubt = own_parts:less_sure",
        "constraints": "end = own_parts:same_end",
        "defences": "lower = own_parts:lower",
        "edits": "shout = own_parts:Shout",
        "methods": "backwards = own_parts:Backwards",
        "tasks": "names = own_parts:Names",
        "models": "mood = own_parts:mood",
    }
    installed = tmp_path / "parts-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: parts\nVersion: 1.0\n")
    text = "".join(f"[seqfool.{group}]\n{entry}\n" for group, entry in entries.items())
    (installed / "entry_points.txt").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    flags = "--goal doubt --constraint end --defence lower --edits shout,delete --method backwards"
    (record,) = cli("attack", "mood", TEXTS[0], *flags.split(), "--json").records
    assert (record["adversarial"], record["method"]) == ("good a goodfilm", "backwards")
    assert "['Ann']" in cli("predict", "own_parts:names", "to Ann", "--task", "names").out
    assert "exhaustive, backwards" in cli("attack", "mood", "a", "--method", "magic").err


def test_parts_reach_workers():
    local = EVERY_PART | {"goal": lambda clean, edited: own_parts.less_sure(clean, edited)}  # noqa: PLW0108
    here, there = (seqfool.attack(own_parts.mood, TEXTS, workers=n, **local) for n in (1, 2))
    assert toys.without_time(here) == toys.without_time(there)
    assert here.summary["counts"]["success"] == 2


def by_more_than(drop):
    return lambda clean, edited: edited.top[0]["probability"] < clean.top[0]["probability"] - drop


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"goal": by_more_than(0.1)}, {"goal": by_more_than(0.2)}, "another goal"),
        ({"edits": own_parts.Shout(1)}, {"edits": own_parts.Shout(2)}, "another kind of edit"),
        (
            {"constraints": lambda original, edited: True},
            {"constraints": lambda original, edited: len(edited) > 3},
            "another constraint",
        ),
        (
            {"defence": lambda text: text},
            {"defence": lambda text: text.strip()},
            "another defence",
        ),
        ({}, {"goal": own_parts.less_sure}, "--goal was None"),
    ],
)
def test_a_run_resumes_only_with_the_same_parts(first, second, message, tmp_path):
    def attack(options):
        return seqfool.attack(own_parts.mood, TEXTS, out=tmp_path, figures=False, **options)

    assert list(attack(first)) == list(attack(first))
    with pytest.raises(seqfool.InputError, match=message):
        attack(second)


def test_a_saved_run_describes_its_parts_and_never_imports_them(tmp_path, cli):
    seqfool.attack("ptb-lstm", ["the good film", "he said"], out=tmp_path / "lm", **EVERY_PART)
    run = tmp_path / "run"
    named = ["--goal", "own_parts:less_sure", "--constraint", "own_parts:same_end"]
    assert cli("attack", "own_parts:mood", TEXTS[0], *named, "--out", run).status == 0
    page = (run / "report.html").read_text()
    assert "broken when the goal less_sure is met" in page
    assert "where same_end allows it" in page
    (run / "run.json").write_text((run / "run.json").read_text().replace("own_parts:", "gone:"))
    assert cli("report", run, "--out", tmp_path / "page.html").status == 0
    replay = ["transfer", run, "--to", "own_parts:mood", "--json"]
    assert "Give it with --goal" in cli(*replay).err
    assert cli(*replay, *named[:2]).records[0]["transferred"] == 1
    again = ["attack", "own_parts:mood", TEXTS[0], "--config", run / "run.json"]
    assert "used code" in cli(*again).err
    assert cli(*again, *named).status == 0


class Outside(seqfool.EditKind):
    def slots(self, text, language):
        yield seqfool.Slot(0, len(text) + 1, ["x"])


class Idle(seqfool.Method):
    def run(self, search):
        return None


class Short(seqfool.Model):
    task = "classification"

    def predict(self, inputs):
        return []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": lambda clean, edited: None}, "must return True or False"),
        ({"constraints": lambda original, edited: None}, "must return True or False"),
        ({"defence": lambda text: None}, "must take one string"),
        ({"edits": Outside()}, "inside the text"),
        ({"method": Idle()}, "must yield"),
        ({"model": Short()}, "one for each"),
        ({"method": lambda search: None}, "Give a seqfool.Method"),
        ({"goal": 3}, "Give a function"),
        ({"goal": "nowhere:goal"}, "Cannot load"),
        ({"goal": "magic"}, "package.module:name"),
        ({"goal": own_parts.less_sure, "target": 0}, "different goals"),
        ({"model": "ptb-lstm", "task": "classification"}, "its task is next_word"),
    ],
)
def test_a_faulty_part_stops_the_job_with_the_remedy(options, message):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.attack(inputs=TEXTS, **{"model": own_parts.mood, **options})


@pytest.mark.parametrize("defence", ["dictionary", own_parts.lower, "unicode,spell-lstm"])
def test_a_defence_passes_on_what_the_model_can_do(defence):
    for name in toys.NAMES:
        bare, defended = toys.model(name), seqfool.defend(toys.model(name), defence)
        for capability in (scores_of, gradients_of, language_model_of, trainable_of):
            assert (capability(bare) is None) == (capability(defended) is None)


def test_a_defended_language_model_judges_the_raw_text():
    judge = seqfool.defend("ptb-lstm", "unicode")
    raw = "the com\u200b\u200bpany said"
    (tokens,), (plain,) = (
        language_model_of(judge).surprisals([t]) for t in (raw, "the company said")
    )
    assert [raw[token.start : token.end] for token in tokens] == raw.split()
    assert [token.bits for token in tokens] == [token.bits for token in plain]


def test_a_defended_model_is_hardened_behind_its_defence(tmp_path):
    options = {"inputs": [("good", 1), ("bad", 0)], "steps": 2, "audit_rows": 0}
    seqfool.harden(seqfool.defend(toys.bag(), "dictionary"), out=tmp_path / "a", **options)
    seqfool.harden(toys.bag(), defence="dictionary", out=tmp_path / "b", **options)
    a, b = ((tmp_path / name / "model.safetensors").read_bytes() for name in "ab")
    assert a == b


def test_a_template_joins_named_fields_and_no_edit_touches_it():
    template = Template(("text", "context"), (("so ", 1, " and ", 0, " it"),))
    strings, model = Input(("the cat", "a film"), template), toys.model("bert")
    assert strings.segments() == ("so a film and the cat it",)
    plan = make_plan(picked(SearchOptions, {"edits": "delete"}), model)
    made = {each.input.seen() for each in EditSpace(model, strings, plan.rules).at_distance(1)}
    assert made == {f"so {a} and {b} it" for a, b in [
        *(("a film"[:n] + "a film"[n + 1 :], "the cat") for n in range(6)),
        *(("a film", "the cat"[:n] + "the cat"[n + 1 :]) for n in range(7)),
    ]}  # fmt: skip
    tokens = gradients_of(model).tokenise(strings)
    place = tokens.places[tokens.at("text", 4)]
    assert strings.seen()[place.start : place.end] == "cat"


@pytest.mark.parametrize(
    ("reference", "remedy"),
    [
        ("no_such_folder.model:f", "Run from the folder"),
        ("needs_a_package:f", "needs that package, so install it"),
        ("toys:no_such_name", "Check the name"),
    ],
)
def test_a_reference_that_fails_gets_the_remedy_that_fits(reference, remedy, tmp_path, monkeypatch):
    (tmp_path / "needs_a_package.py").write_text("import no_such_package")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(seqfool.InputError, match=remedy):
        seqfool.load(reference)


def test_a_name_on_the_hub_is_not_called_unknown_for_want_of_the_extra(monkeypatch):
    monkeypatch.setattr("seqfool.models.loading.find_spec", lambda _: None)
    with pytest.raises(seqfool.InputError, match=r"^Cannot load 'a/b'\. Hugging Face models need"):
        seqfool.load("a/b")
