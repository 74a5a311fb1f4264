import re
import shlex
import subprocess
import sys

import pytest
import typer

import seqfool
from seqfool.cli import COMMANDS, app
from seqfool.edits.characters import ALPHABETS
from seqfool.search.plan import EDIT_KINDS, METHODS
from seqfool.tasks.registry import TASKS

CONTEXT = "no it was n't"


def test_help_imports_nothing_heavy():
    code = """
import sys
from contextlib import suppress
from seqfool.cli import COMMANDS, main

def heavy_after(*commands):
    for command in commands:
        with suppress(SystemExit):
            main([*command.split(), "--help"])
    return {"torch", "numpy", "matplotlib"} & set(sys.modules)

assert not heavy_after("", "attack", "audit")
assert "torch" not in heavy_after(*COMMANDS)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "--max-edits" in done.stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_a_screen_and_help_all_has_every_flag(name, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    short, full = cli(name, "--help").out, cli(name, "--help-all").out
    assert len(short.splitlines()) <= 36
    assert max(map(len, (short + full).splitlines())) <= 80
    assert f"\n  {name} " in cli("--help").out

    command = typer.main.get_command(app).get_command(None, name)

    def flags_in(text):
        return set(re.findall(r"--[a-z-]+", " ".join(re.findall(r"(?m)^  (--.*?)(?:  |$)", text))))

    spellings = {flag for each in command.params for flag in each.opts + each.secondary_opts}
    assert flags_in(full) == {each for each in spellings if each.startswith("--")} - {"--help-all"}
    assert len(re.findall(r"(?m)^  --", short)) <= 12
    assert ("--help-all" in short) == (flags_in(short) != flags_in(full))
    examples = re.findall(rf"(?m)^  seqfool {name}\b(.*)", short)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


def test_help_derives_headings_metavars_and_defaults(cli):
    text = " ".join(cli("audit", "--help-all").out.split())
    assert "--seed N The random seed. Default: 0." in text
    assert "Constraints: --protect WORD Leave this word alone. Repeatable. --" in text
    assert "Goal: --any-change Any change in a sequence or a number will do. --chrf X " in text
    assert "--word-list FILE " in text


@pytest.mark.parametrize(
    ("option", "table"),
    [
        ("method", METHODS.built_in),
        ("edits", EDIT_KINDS.built_in),
        ("alphabet", ALPHABETS),
        ("task", TASKS.built_in),
    ],
)
def test_help_lists_exactly_the_names_in_a_table(option, table):
    """Help lists these by hand, since importing their tables would slow it down."""
    command = typer.main.get_command(app).get_command(None, "attack")
    (text,) = (each.help for each in command.params if each.name == option)
    listing = re.search(r"[\w-]+(, [\w-]+)+( or [\w-]+(?=\.))?", text.replace(" (the default)", ""))
    assert sorted(re.split(", | or ", listing[0])) == sorted(table)


def test_only_the_first_rows_are_printed_if_a_folder_holds_them_all(cli, tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"good row{n}\n" for n in range(21)))
    command = ["attack", "toys:count_good", "--input", tmp_path / "a.txt", "--no-figures"]
    assert "row20" in cli(*command).out
    command += ["--out", tmp_path / "run"]
    assert re.findall(r"row(\d+)", cli(*command).out)[-1] == "19"
    assert len(cli(*command, "--json").records) == 21


def test_a_misspelt_command_gets_a_suggestion(cli):
    outcome = cli("atack")
    assert outcome.status == 2
    assert "Did you mean attack?" in outcome.err


def test_every_public_name_exists():
    assert [n for n in seqfool.__all__ if not callable(getattr(seqfool, n))] == ["testing"]


def test_a_result_has_every_promised_field(cli):
    (record,) = cli("attack", "ptb-lstm", CONTEXT, "--position", "-2", "--json").records
    promised = (
        "id text output pair label reference target top adversarial_top status error adversarial "
        "adversarial_output edits distance minimal queries gradients seconds format_version"
    )
    assert record.keys() >= set(promised.split())
    (edit,) = record["edits"]
    assert (edit["field"], edit["start"], edit["end"]) == ("text", 6, 9)


def test_predict_shows_ten_words(cli):
    assert len(cli("predict", "ptb-lstm", "No, it wasn't").out.strip().splitlines()) == 11


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["attack", "ptb-lstm", " "], "text is empty"),
        (["predict", "ptb-lstm", ""], "text is empty"),
        (["attack", "ptb-lstn", CONTEXT], "Did you mean ptb-lstm"),
        (["attack", "./no/such/folder", CONTEXT], "Unknown model"),
        (["attack", "no_such_module:make", CONTEXT], "Cannot load"),
        (["attack", "ptb-lstm", CONTEXT, "--target", "zzyzx"], "not a word in the vocabulary"),
        (["attack", "toys:count_good", CONTEXT, "--target", "7"], "labels are"),
        (["attack", "ptb-lstm", CONTEXT, "--position", "4"], "from -4 to 3"),
        (["attack", "ptb-lstm", CONTEXT, "--method", "magic"], "Choose from: guided"),
        (["attack", "ptb-lstm", CONTEXT, "--method", "textfooler"], "page on TextAttack"),
        (["attack", "ptb-lstm", CONTEXT, "--edits", "melt"], "Unknown kind of edit"),
        (["attack", "ptb-lstm", CONTEXT, "--max-edits", "0"], "at least 1"),
        (["attack", "ptb-lstm", CONTEXT, "--epsilon", "1"], "--epsilon is the step of fgsm"),
        (["attack", "ptb-lstm", CONTEXT, "--method", "fgsm", "--epsilon", "nan"], "above 0"),
        (["attack", "ptb-lstm", CONTEXT, "--damage"], "spell corrector"),
        (["attack", "ptb-lstm", CONTEXT, "--keep-ends"], "--unit char"),
        (["attack", "ptb-lstm", CONTEXT, "--pair", "more"], "not a pair"),
        (["attack", "ptb-lstm", CONTEXT, "--protect-pattern", "("], "not a regular expression"),
        (["attack", "ptb-lstm", CONTEXT, "--device", "tpu"], "Unknown device"),
        (["attack", "ptb-lstm", "x" * 100_001], "limit is 100,000"),
        (["attack", "ptb-lstm"], "either a TEXT"),
        (["attack", "ptb-lstm", "--input", "missing.txt"], "Cannot read missing.txt"),
        (["train", "corrector", "--out", "x"], "needs data"),
        (["report", ".", "--out", "x.html"], "holds no run"),
        (["report", ".", "--out", "x.pdf"], "ends in .html, .md, .tex or .xml"),
        (["attack", "ptb-lstm", CONTEXT, "--judge", "ptb-lstm"], "--judge is for"),
        (["attack", "ptb-lstm", CONTEXT, "--encoder", "any"], "--encoder measures"),
        (["attack", "ptb-lstm", CONTEXT, "--config", "missing.toml"], "Check --config"),
        (["attack", "ptb-lstm", "--input", "a.csv", "--label-map", "0"], "Cannot read --label-map"),
        (["detect", "ptb-lstm", CONTEXT, "--false-alarms", "0.1"], "Give some with --clean"),
        (["evaluate", "ptb-lstm"], "Give the rows with --input"),
        (["serve", "--workers", "2"], "runs in one process"),
        (["train", "lm"], "--out is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_a_short_message(arguments, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*arguments, *(["--out", "run"] if arguments[0] == "attack" else []))
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert outcome.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_model_that_exits_does_not_pass_for_success(cli, tmp_path, monkeypatch):
    source = "import sys\n\ndef model(text):\n    return text != 'zebra' or sys.exit(0)\n"
    (tmp_path / "exiting.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    outcome = cli("attack", "exiting:model", "zebra")
    assert (outcome.status, "called sys.exit(0)" in outcome.err) == (1, True)


def test_text_stays_text_in_a_terminal(cli):
    text = "[bold]good[/] :smile: \x1b[2J\u202e good"
    for command in ("attack", "predict"):
        out = cli(command, "toys:count_good", text).out
        assert "[bold]good[/] :smile: <U+001B>[2J<U+202E>" in out


def test_invisible_edits_are_shown(cli):
    assert "<U+" in cli("attack", "toys:count_good", "good", "--alphabet", "invisible").out


def test_a_file_gets_a_summary(cli, tmp_path):
    (tmp_path / "a.txt").write_text("good\nso good\n")
    out = cli("attack", "toys:count_good", "--input", tmp_path / "a.txt").out
    for metric in ("Clean accuracy", "under attack", "95% interval", "edit budget", "queries"):
        assert metric in out


def test_a_closed_pipe_is_not_blamed_on_the_model(cli, monkeypatch):
    def write(console):
        raise BrokenPipeError

    monkeypatch.setattr("rich.console.Console._write_buffer", write)
    monkeypatch.setattr("rich.console.Console.on_broken_pipe", lambda console: sys.exit(1))
    outcome = cli("predict", "builtins:str.isupper", "a", "--takes", "text", "--returns", "label")
    assert outcome.status == 1
    assert "Error" not in outcome.err
