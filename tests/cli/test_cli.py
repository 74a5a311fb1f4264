import subprocess
import sys

import pytest

import seqfool

CONTEXT = "no it was n't"


def test_help_imports_nothing_heavy():
    code = (
        "import sys\nfrom seqfool.cli import main\n"
        "try: main(['attack', '--help'])\n"
        "except SystemExit: print(sorted({'torch', 'numpy', 'matplotlib'} & set(sys.modules)))"
    )
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "--max-edits" in output.stdout
    assert output.stdout.endswith("[]\n")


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
    for figure in ("Clean accuracy", "under attack", "95% interval", "edit budget", "queries"):
        assert figure in out
