"""Breaks are exported as test cases, and `evaluate` replays them as a gate."""

import json
import shutil
from pathlib import Path

import mock_server
import pytest
from task_toys import TOYS

import seqfool
from seqfool.commands.export.cases import keeps_meaning
from seqfool.edits.languages import ENGLISH

ROWS = [{"text": f"a good {thing}", "label": "glad"} for thing in ("film", "story", "plot")]
ROWS += [{"text": "a dull film", "label": "sad"}, {"text": "fine", "label": "glad"}]
MOOD = f"{__name__}:mood"


def mood(text):
    return "glad" if "good" in text.split() else "sad"


def cases_in(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def written(path, *rows):
    path.write_text("".join((r if isinstance(r, str) else json.dumps(r)) + "\n" for r in rows))
    return path


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    seqfool.audit(mood, ROWS, out=folder, advice_share=0)
    return folder


@pytest.mark.parametrize("is_labelled", [True, False])
@pytest.mark.parametrize("name", TOYS)
def test_a_case_fails_on_the_model_that_broke_and_holds_for_its_clean_text(
    name, is_labelled, tmp_path
):
    toy = TOYS[name]
    labels = () if is_labelled else ("label", "reference")
    row = {key: cell for key, cell in toy.rows[0].items() if key not in labels}
    run = seqfool.attack(toy.model, [row], **toy.goal, field="text")
    path = seqfool.export(run, tmp_path / "cases.jsonl", any_edit=True)
    (case,) = cases_in(path)
    assert toy.is_broken(row, case["text"]) if is_labelled else case["text"] != row["text"]
    replayed = seqfool.evaluate(toy.model, path, fail_under=1)
    assert json.dumps(replayed["right"]) == "0"
    assert (replayed["passed"], replayed["errors"], len(replayed["failing"])) == (False, 0, 1)
    if "entity_types" not in case:  # Entities point into the edited text.
        clean = {key: run[0].text if cell == case["text"] else cell for key, cell in case.items()}
        assert seqfool.evaluate(toy.model, [clean], fail_under=1)["right"] == 1


def test_an_empty_reply_gives_no_case_that_could_never_be_replayed(tmp_path):
    run = seqfool.attack(lambda text: "" if text == "fine" else "a reply", "fine", returns="text")
    assert run[0].status == "success"
    assert cases_in(seqfool.export(run, tmp_path / "cases.jsonl", any_edit=True)) == []


def test_entities_follow_the_edit_and_a_new_type_counts(tmp_path):
    def tagger(text, is_fragile=True):
        found = [(len(text) - 3, len(text), "PER")]
        return found if text.startswith("hello ") or not is_fragile else [(0, 2, "LOC"), *found]

    run = seqfool.attack(tagger, ["hello Ann"], returns="spans", edits="insert", non_word=True)
    path = seqfool.export(run, tmp_path / "cases.jsonl")
    assert cases_in(path)[0]["label"] == [{"start": 7, "end": 10, "text": "Ann", "label": "PER"}]
    assert not seqfool.evaluate(tagger, path, returns="spans", fail_under=1)["passed"]
    fixed = seqfool.evaluate(lambda text: tagger(text, False), path, returns="spans", fail_under=1)
    assert fixed["passed"]


def test_an_edit_of_a_pair_or_of_a_templates_column_is_replayed(tmp_path):
    rows = [{"question": "is it", "review": "a good film", "note": "mine", "label": "glad"}]
    template = {"template": "{question} {review} {note}"}
    read = seqfool.read(rows, columns={"text": "question"})
    run = seqfool.attack(mood, read, field="review", non_word=True, **template)
    path = seqfool.export(run, tmp_path / "column.jsonl")
    assert cases_in(path)[0]["note"] == "mine"
    assert seqfool.evaluate(mood, path, fail_under=1, **template)["right"] == 0

    template = {"template": "{text} {pair}"}
    run = seqfool.attack(mood, "is it", pair="a good film", field="pair", non_word=True, **template)
    path = seqfool.export(run, tmp_path / "pair.jsonl")
    (failing,) = seqfool.evaluate(mood, path, fail_under=1, **template)["failing"]
    assert (failing["text"], failing["pair"]) == ("is it", run[0].adversarial_pair)


@pytest.mark.parametrize(
    ("text", "edits", "is_kept"),
    [
        ("a good film", [(3, 4, "p")], True),
        ("a good film", [(2, 6, "GOOD"), (7, 11, "FILM")], True),
        ("it is not good.", [(3, 9, "isn't"), (14, 15, "")], True),
        ("a good film", [(3, 4, "\u043e")], True),
        ("it is not good", [(8, 9, "w")], False),
        ("a good film", [(2, 3, "w")], False),
        ("a good film", [(0, 1, "")], False),
        ("a good film", [(3, 4, "x"), (4, 5, "q")], False),
        ("a good film", [(2, 6, "xqzt")], False),
        ("costs 120dollars", [(7, 8, "")], False),
        ("\u6211\u4e70\u4e66", [(1, 2, "\u5356")], False),
    ],
)
def test_which_edits_keep_the_meaning(text, edits, is_kept):
    edits = [seqfool.Edit("text", *each) for each in edits]
    assert keeps_meaning(text, edits, ENGLISH, are_non_words=False) == is_kept


def test_an_audit_gives_short_cases_and_real_words_only_on_request(audited, cli, tmp_path):
    path = tmp_path / "cases.jsonl"
    assert "--fail-under 1" in cli("export", audited, "--out", path).err
    cases = cases_in(path)
    assert {tuple(case) for case in cases} == {("text", "label", "note")}
    assert (
        {case["label"] for case in cases} == {"glad"} == {"glad"} - {mood(c["text"]) for c in cases}
    )
    assert len({case["text"] for case in cases}) == len(cases) > 3
    assert "Row 0, case: good \u2192 Good turned glad into sad" in [c["note"] for c in cases]
    assert not any("fine" in case["text"] for case in cases)
    few = cases_in(seqfool.export(audited, tmp_path / "few.jsonl", limit=3))
    assert [case["note"][:5] for case in few] == ["Row 0", "Row 1", "Row 2"]

    folder, path = tmp_path / "run", tmp_path / "real.jsonl"
    seqfool.attack(
        lambda text: text == "now", ["not"], method="exhaustive", out=folder, figures=False
    )
    outcome = cli("export", folder, "--out", path)
    assert "--any-edit" in outcome.err
    assert cases_in(path) == []
    assert cli("evaluate", MOOD, "--input", path, "--fail-under", 0).status == 2
    assert cli("export", folder, "--out", path, "--any-edit").status == 0
    assert "now" in cases_in(path)[0]["text"]


def test_edited_cases_are_never_replaced(audited, tmp_path):
    path = seqfool.export(audited, tmp_path / "cases.jsonl")
    seqfool.export(audited, path)
    reviewed = written(path, *cases_in(path)[1:]).read_bytes()
    with pytest.raises(seqfool.InputError, match="exists"):
        seqfool.export(audited, path)
    assert path.read_bytes() == reviewed
    with pytest.raises(seqfool.InputError, match="is for test cases"):
        seqfool.export(audited, tmp_path / "a.csv", any_edit=True)


def test_a_certificate_gives_cases_only_for_rows_that_were_right(tmp_path):
    rows = [ROWS[0], {"text": "a good joke", "label": "sad"}, ROWS[3]]
    seqfool.certify(mood, rows, non_word=True, out=tmp_path / "exact")
    (case,) = cases_in(seqfool.export(tmp_path / "exact", tmp_path / "cases.jsonl"))
    assert (case["label"], case["text"].split()[-1]) == ("glad", "film")
    seqfool.certify(mood, rows, method="deletion", samples=20, out=tmp_path / "deletion")
    with pytest.raises(seqfool.InputError, match="finds no breaks"):
        seqfool.export(tmp_path / "deletion", tmp_path / "none.jsonl")


def test_an_audit_of_the_first_release_gives_cases(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/audit-format-1", tmp_path / "a")
    assert cases_in(seqfool.export(folder, tmp_path / "cases.jsonl"))


def test_a_character_that_cannot_be_seen_is_escaped(tmp_path):
    run = seqfool.attack(mood, ["a good \u2028caf\u00e9"], alphabet="invisible")
    path = seqfool.export(run, tmp_path / "cases.jsonl", any_edit=True)
    (line,) = path.read_text("utf-8").splitlines()
    assert line.isprintable()
    assert "caf\u00e9" in line
    assert json.loads(line)["text"] == run[0].adversarial


def test_the_gate_leads_with_its_verdict_and_lists_the_rows_that_fail(cli, tmp_path):
    rows = [*ROWS[:4], {**ROWS[4], "text": "[bold]fine\x1b", "note": "by hand"}]
    command = ["evaluate", MOOD, "--input", written(tmp_path / "rows.jsonl", *rows)]
    failed, passed = cli(*command, "--fail-under", 0.81), cli(*command, "--fail-under", 0.8)
    assert (failed.status, passed.status) == (1, 0)
    assert failed.out.startswith("Fail: the model is right on 4 of 5 rows (80.0%). The gate asks")
    assert passed.out.startswith("Pass: ")
    assert "#4 wrong\n  text    [bold]fine<U+001B>\n  right   glad\n  output  sad\n" in failed.out
    assert "by hand" in failed.out
    (record,) = cli(*command, "--fail-under", 1, "--json").records
    assert (record["verdict"], [row["id"] for row in record["failing"]]) == ("failed", [4])
    assert cli(*command, "--json").records == [{"accuracy": 0.8, "rows": 5, "errors": 0}]


@pytest.mark.parametrize(
    "bad", ["{torn", {"text": "no label"}, {"text": " ", "label": "sad"}, ["crash", "sad"]]
)
def test_a_row_that_was_not_tested_counts_against_the_gate(bad, tmp_path):
    def model(text):
        return mood(text) if text != "crash" else 1 / 0

    outcome = seqfool.evaluate(model, written(tmp_path / "a.jsonl", *ROWS[:4], bad), fail_under=0.9)
    assert (outcome["accuracy"], outcome["passed"]) == (1, False)
    assert outcome["failing"][0]["error"]
    with pytest.raises(seqfool.InputError):
        seqfool.evaluate(model, written(tmp_path / "b.jsonl", bad), fail_under=0)


def test_a_gate_needs_labels_even_for_a_language_model():
    with pytest.raises(seqfool.InputError, match="no label"):
        seqfool.evaluate("ptb-lstm", ["no it was"], fail_under=0)


def test_numbers_texts_and_corrections_are_right_only_if_near_enough():
    def right(model, rows, **options):
        return seqfool.evaluate(model, rows, fail_under=1, **options)["right"]

    rows = [{"text": "abc", "label": 4}, {"text": "abcd", "label": 5, "max_error": 0.5}]
    assert right(len, rows, returns="number", min_change=2) == 1
    assert right(len, rows, returns="number", min_change=1) == 0
    rows = [{"text": "a good film", "reference": "a good flim", "min_chrf": n} for n in (None, 99)]
    assert right(lambda text: text, rows, returns="text") == 1
    assert (
        right("spell-lstm", [{"text": "the cat", "reference": r} for r in ("the cat", "the cut")])
        == 1
    )
    with pytest.raises(seqfool.InputError, match="max_error"):
        right(len, [{"text": "a", "label": 1, "max_error": "nan"}], returns="number")
    constant = seqfool.evaluate(
        lambda _: 4.5, [("a", 4), ("b", 5)], returns="number", min_change=1, fail_under=1
    )
    assert "one answer to every row" in constant["failure"]


def test_a_gate_that_runs_out_of_requests_is_undecided():
    rows = [(f"a good film {number}", "Positive") for number in range(30)]
    with mock_server.running() as server:
        served = {"base_url": server.url, "template": "{text}", "choices": "Positive,Negative"}
        outcome = seqfool.evaluate("mock", rows, fail_under=0.5, max_requests=20, **served)
    assert (outcome["verdict"], outcome["passed"]) == ("undecided", False)


def test_a_flagged_row_is_not_right():
    rows = [("a good film", "glad"), ("a goood film", "sad"), ("a fine film", "glad")]
    outcome = seqfool.evaluate(mood, rows, defence="guard", fail_under=0.5)
    assert outcome["shares"] == pytest.approx(dict.fromkeys(outcome["shares"], 1 / 3))
    assert (outcome["accuracy"], outcome["passed"]) == (pytest.approx(1 / 3), False)
    assert [row["flagged"] for row in outcome["failing"]] == [True, False]
