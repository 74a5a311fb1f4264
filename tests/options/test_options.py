"""Options are declared once, and reach Python, `help()`, the command line and `--config`."""

import doctest
import inspect
import json
import math
import pydoc
from functools import partial

import numpy as np
import pytest
import toys
from released import surface

import seqfool

FUNCTIONS = [name for name in seqfool.__all__ if inspect.isfunction(getattr(seqfool, name))]
COMMANDS = "attack audit certify continuous demo detect evaluate harden predict quality transfer"
PLAIN = {"figures": False}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_explains_every_argument_and_its_example_runs(name, tmp_path, monkeypatch):
    function = getattr(seqfool, name)
    shown = pydoc.plain(pydoc.render_doc(function))
    assert [p for p in inspect.signature(function).parameters if f"    {p}: " not in shown] == []
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(
        inspect.getdoc(function), {"seqfool": seqfool}, name, None, None
    )
    assert test.examples
    assert doctest.DocTestRunner().run(test).failed == 0


def test_each_keyword_is_a_flag():
    commands = surface.commands()
    for name in COMMANDS.split():
        parameters = inspect.signature(getattr(seqfool, name)).parameters.values()
        keywords = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
        flags = {f"--{each.replace('_', '-')}" for each in keywords - {"progress", "on_result"}}
        assert flags <= set(commands[name]["flags"]), name


def test_a_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(seqfool.InputError, match="Did you mean max_edits"):
        seqfool.attack(toys.count_good, "good", max_edit=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_edits": 0}, "--max-edits must be at least 1, not 0."),
        ({"max_edits": 1001}, "--max-edits must be at most 1,000, not 1001."),
        ({"max_edits": "2"}, "--max-edits must be a whole number, not '2'."),
        ({"position": 1.5}, "--position must be a whole number, not 1.5."),
        ({"epsilon": math.inf}, "--epsilon must be finite, not inf."),
        ({"chrf": 0}, "--chrf must be above 0, not 0."),
        ({"threshold": 1}, "--threshold must be a fraction between 0 and 1, not 1."),
        ({"effort": "some"}, "--effort must be 'low', 'medium', 'high' or 'max', not 'some'."),
        ({"unit": "line"}, "--unit must be char or word, not 'line'."),
        ({"target": " "}, "--target must be some text, not ' '."),
        ({"judge": 3}, "--judge must be a name or a path, not 3."),
        ({"protect_pattern": ["a", "["]}, "--protect-pattern '[' is not a regular expression"),
    ],
)
def test_a_value_outside_its_limits_is_explained(options, message):
    with pytest.raises(seqfool.InputError) as refusal:
        seqfool.attack(toys.count_good, "good", **options)
    assert str(refusal.value).startswith(message)


def test_values_are_stored_as_given_and_numpy_numbers_as_plain_ones(tmp_path):
    given = {"max_edits": np.int64(2), "target": np.int32(0), "perplexity_ratio": 3}
    seqfool.attack(toys.count_good, "good", protect_pattern={"x+"}, out=tmp_path, **given, **PLAIN)
    settings = json.loads((tmp_path / "run.json").read_text())["settings"]
    stored = [settings[name] for name in (*given, "protect_pattern")]
    assert repr(stored) == "[2, '0', 3, ['x+']]"


def test_options_come_from_toml_and_those_given_win(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.txt").write_text("good film")
    options = 'method = "random"\nmax-edits = 2\nkeep_ends = true\nprotect = ["film"]\nseed = 3\n'
    (tmp_path / "a.toml").write_text(f"\ufeff{options}", "utf-8")
    (tmp_path / "b.toml").write_text(f'{options}input = "rows.txt"\nfigures = false\nout = "run"')
    settings = seqfool.attack(toys.count_good, "good", config="a.toml", seed=0).description[
        "settings"
    ]
    expected = {
        "method": "random",
        "max_edits": 2,
        "keep_ends": True,
        "protect": ["film"],
        "seed": 0,
    }
    assert settings.items() >= expected.items()
    assert cli("attack", "toys:count_good", "--config", "b.toml", "--seed", 0).status == 0
    assert json.loads((tmp_path / "run/run.json").read_text())["settings"] == settings
    assert not (tmp_path / "run/figures.json").exists()


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (
            partial(seqfool.attack, **PLAIN),
            {"method": "random", "seed": 2, "target": 0, "defence": "deletion:word:0.1:5"},
        ),
        (partial(seqfool.audit, advice_share=0), {"seed": 2, "prefix": "so ", "returns": "logits"}),
    ],
)
def test_a_runs_own_description_repeats_it(job, options, tmp_path):
    job(toys.count_good, ["a good film"], out=tmp_path / "first", **options)
    job(
        toys.count_good, ["a good film"], out=tmp_path / "again", config=tmp_path / "first/run.json"
    )
    first, again = (seqfool.load_run(tmp_path / name) for name in ("first", "again"))
    assert first.description == again.description
    assert toys.without_time(first) == toys.without_time(again)


def test_a_run_passes_on_its_goal(tmp_path):
    seqfool.attack(str.upper, "so good", any_change=True, out=tmp_path, **PLAIN)
    again = seqfool.attack(str.upper, "so good", config=tmp_path)
    assert again.description["settings"]["any_change"]


def test_a_word_list_that_a_run_only_fingerprints_is_asked_for(tmp_path):
    seqfool.attack(toys.count_good, "good", unit="word", vocabulary=["bad"], out=tmp_path, **PLAIN)
    with pytest.raises(seqfool.InputError, match="Give it again with --vocabulary"):
        seqfool.attack(toys.count_good, "good", config=tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"max-edit = 2", "Did you mean max-edits"),
        (b'max-edits = "two"', "must be a whole number"),
        (b"max-edits = true", "must be a whole number"),
        (b"max-edits = 0", "at least 1"),
        (b'keep-ends = "no"', "true or false"),
        (b"max-edits: 2", "TOML"),
        ("max-edits = 2".encode("utf-16"), "UTF-8"),
        (b"[attack]\nseed = 1", "no option"),
        (b'target = ["a", "b"]', "text in quotes"),
    ],
)
def test_a_bad_configuration_is_explained(content, message, cli, tmp_path):
    (tmp_path / "a.toml").write_bytes(content)
    outcome = cli("attack", "toys:count_good", "good", "--config", tmp_path / "a.toml")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


def test_a_configuration_may_hold_a_table_of_labels_and_a_text_replaces_its_input(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\ngood film,yes\nbad film,no\n")
    config = tmp_path / "a.toml"
    config.write_text(f"input = '{tmp_path / 'rows.csv'}'\n[label-map]\nyes = 1\nno = 0\n")
    (scores,) = cli("evaluate", "toys:count_good", "--config", config, "--json").records
    assert scores["accuracy"] == 1
    (one,) = cli("predict", "toys:count_good", "so good", "--config", config, "--json").records
    assert one["text"] == "so good"


def test_a_certificate_takes_the_edits_of_a_run_but_not_its_method(tmp_path):
    seqfool.attack(toys.count_good, "good", method="random", edits="delete", out=tmp_path, **PLAIN)
    (record,) = seqfool.certify(toys.count_good, "good", config=tmp_path)
    assert record["method"] == "exact"
    assert "(delete)" in record["covers"]
