"""`augment`: what it writes reads back with the same labels, and spans stay on their words."""

import csv
import json
import tempfile
from copy import deepcopy
from pathlib import Path

import jmespath
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA
from row_layouts import LAYOUTS, TEXT, task

import seqfool

ROWS = [
    {"id": "a", "text": 'really "wonderful", moving; acting', "label": "good", "note": "keep this"},
    {"id": "b", "text": "terribly\tboring\nthroughout", "label": "bad", "note": "and, this"},
]
CONLL = """\
# sent_id = 1
# text = Maria Lopez visited Google's offices.
1\tMaria\tB-PER\tx
2\tLopez\tI-PER\tx
3\tvisited\tO\ty
4\tGoogle\tB-ORG\tx
5\t's\tO\ty
6\toffices\tO\ty
7\t.\tO\ty
"""
PASSAGE = "Several builders finished the tower during winter, using granite."
ANSWER = {"text": "during winter", "answer_start": PASSAGE.index("during")}


def copies(rows, out, **options):
    seqfool.augment(rows, out=out, **{"rate": 1, "copies": 5, **options})
    return list(seqfool.read(out))


def has_one_typo_a_word(old, new):
    pairs = zip(old.split(), new.split(), strict=True)
    return old != new and all(OSA.distance(*pair) <= 1 for pair in pairs)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "parquet"])
def test_only_the_text_changes(suffix, tmp_path):
    found = copies(ROWS, tmp_path / f"out.{suffix}")
    assert len({each.text for each in found}) > 2
    for copy, row in zip(found, [row for row in ROWS for _ in range(5)], strict=True):
        assert has_one_typo_a_word(row["text"], copy.text)
        assert (copy.label, copy.columns) == (row["label"], row | {"text": copy.text})


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
@given(
    texts=st.lists(st.text("ab\",;\t\n|' =é", min_size=1).map("x{}".format), min_size=1, max_size=4)
)
@example(texts=["x\t\n"])
def test_awkward_text_reads_back_from_a_table(suffix, texts):
    with tempfile.TemporaryDirectory() as folder:
        rows = [(text, "yes") for text in texts]
        found = copies(rows, Path(folder, f"out.{suffix}"), rate=0, copies=1)
    assert [(each.text, each.label) for each in found] == rows


def test_the_command_keeps_names_and_reports_bad_rows(cli, tmp_path):
    source, out = tmp_path / "in.jsonl", tmp_path / "out.csv"
    source.write_text('{"body": "lovely story", "same": "lovely story", "label": 0}\n{oops\n')
    options = ("--text-column", "body", "--label-map", "0=NO", "--rate", 0.5, "--copies", 2)
    outcome = cli("augment", "--input", source, "--out", out, *options, "--json")
    counts = {"rows": 1, "left_out": 1, "written": 2, "words": 4, "typos": 2}
    assert outcome.records == [{"out": str(out), **counts}]
    assert "Left out 1 of 2 rows. Row 1: Line 2 is not valid JSON" in outcome.err
    for row in csv.DictReader(out.read_text().splitlines()):
        assert has_one_typo_a_word("lovely story", row["body"])
        assert (row["same"], row["label"]) == ("lovely story", "NO")


def test_a_table_without_a_header_gains_one(tmp_path):
    (tmp_path / "in.csv").write_text("1,lovely story\n0,boring story\n")
    rows = seqfool.read(tmp_path / "in.csv", header=False, columns={"text": 2, "label": 1})
    assert [each.label for each in copies(rows, tmp_path / "out.csv", copies=1)] == ["1", "0"]


def test_plain_text_and_the_seed(tmp_path):
    def written(name, seed):
        return [each.text for each in copies(["lovely little story"], tmp_path / name, seed=seed)]

    assert written("a.txt", 1) == written("b.txt", 1) != written("c.txt", 2)


@pytest.mark.parametrize("suffix", ["iob2", "jsonl", "parquet"])
def test_tokens_tags_and_entities_stay_aligned(suffix, tmp_path):
    (tmp_path / "in.iob2").write_text(CONLL)
    (original,) = seqfool.read(tmp_path / "in.iob2")
    for copy in copies(tmp_path / "in.iob2", tmp_path / f"out.{suffix}", copies=30):
        tokens = copy.columns["tokens"]
        assert has_one_typo_a_word(" ".join(original.columns["tokens"]), " ".join(tokens))
        assert "".join(tokens) == copy.text.replace(" ", "")
        assert [(copy.text[s["start"] : s["end"]], s["text"], s["label"]) for s in copy.label] == [
            (" ".join(tokens[:2]), " ".join(tokens[:2]), "PER"),
            (tokens[3], tokens[3], "ORG"),
        ]
        for name in ("tags", "sent_id", "column 1", "column 4"):
            assert copy.columns[name] == original.columns[name]


def test_conll_without_typos_is_the_same_file_and_takes_a_label_map(tmp_path):
    (tmp_path / "in.iob2").write_text(CONLL)
    rows = seqfool.read(tmp_path / "in.iob2", label_map={"PER": "NAME", "ORG": None})
    seqfool.augment(rows, out=tmp_path / "out.iob2", rate=0)
    expected = CONLL.replace("PER", "NAME").replace("B-ORG", "O").splitlines()
    written = (tmp_path / "out.iob2").read_text().strip().splitlines()
    assert (set(written[:2]), written[2:]) == (set(expected[:2]), expected[2:])


def test_spans_keep_their_shape_and_unrelated_ones_stay(tmp_path):
    row = {"text": "lovely Vienna today", "entities": [[7, 13, "LOC"]], "clips": [[7, 9, "a"]]}
    for copy in copies([row], tmp_path / "out.jsonl", copies=20):
        ((start, end, _),) = copy.columns["entities"]
        assert copy.text[start:end] == copy.text.split()[1]
        assert copy.columns["clips"] == row["clips"]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
@pytest.mark.parametrize("answers", [[ANSWER], {key: [each] for key, each in ANSWER.items()}])
def test_answers_stay_right(answers, suffix, tmp_path):
    asked = {"question": "When was it finished?", "answers": answers}
    squad = {"data": [{"title": "Tower", "paragraphs": [{"context": PASSAGE, "qas": [asked]}]}]}
    (tmp_path / "in.json").write_text(json.dumps(squad))
    found = copies(tmp_path / "in.json", tmp_path / f"out.{suffix}", copies=10)
    for copy in found:
        (span,) = copy.label
        assert copy.pair[span["start"] : span["end"]] == span["text"] == "during winter"
        assert has_one_typo_a_word(PASSAGE, copy.pair)
    assert len({copy.label[0]["start"] for copy in found}) > 1


def test_a_field_and_words_can_be_left_alone(tmp_path):
    row = {"text": "lovely story @someone today", "pair": "another story"}
    options = {"field": "text", "protect": "story", "protect_pattern": r"@\w+"}
    for copy in copies([row], tmp_path / "out.jsonl", **options):
        assert has_one_typo_a_word(row["text"], copy.text)
        assert (copy.text.split()[1:3], copy.pair) == (["story", "@someone"], row["pair"])


@pytest.mark.parametrize(
    ("rows", "name", "options", "remedy"),
    [
        (ROWS, "out.xlsx", {}, "ends in one of"),
        (ROWS, "out.txt", {}, "ends in .jsonl"),
        (ROWS, "out.conll", {}, "needs tokens"),
        ([("a film", ["x", "y"])], "out.csv", {}, "ends in .jsonl"),
        ([("a film", 1), ("a film", "x")], "out.parquet", {}, "ends in .jsonl"),
        ([("a film", [{"start": 2, "end": 60}])], "out.jsonl", {}, "Correct their offsets"),
        (ROWS, "out.jsonl", {"field": "pair"}, "No row has a pair"),
        (ROWS, "out.jsonl", {"rate": 2}, "between 0 and 1"),
    ],
)
def test_a_refusal_names_the_remedy_and_leaves_no_file(rows, name, options, remedy, tmp_path):
    with pytest.raises(seqfool.InputError, match=remedy):
        seqfool.augment(rows, out=tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


def test_only_the_same_job_may_name_a_file_that_exists(tmp_path):
    source, out = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_text("lovely little story\n")
    assert seqfool.augment(source, out=out, rate=1) == seqfool.augment(source, out=out, rate=1)
    before = source.read_bytes(), out.read_bytes()
    for path, seed in ((source, 0), (out, 1)):
        with pytest.raises(seqfool.InputError, match="Choose another name"):
            seqfool.augment(source, out=path, rate=1, seed=seed)
    assert (source.read_bytes(), out.read_bytes()) == before


def test_formulas_stay_as_they_are_with_a_warning(tmp_path, caplog):
    assert copies([("lovely", "-2")], tmp_path / "plain.csv")
    assert "only as text" not in caplog.text
    assert copies([("=1+1", "x")], tmp_path / "out.csv")[0].text == "=1+1"
    assert "only as text" in caplog.text


def test_text_that_can_get_no_typos_is_reported(tmp_path, caplog):
    copies(["очень хороший фильм"] * 5, tmp_path / "out.txt")
    assert "Only 0 of 75 words got a typo" in caplog.text


def test_the_language_decides_the_typos(tmp_path):
    text = "очень хороший фильм"
    for copy in copies([text], tmp_path / "out.txt", language="ru"):
        assert has_one_typo_a_word(text, copy.text)
        assert not any(map(str.isascii, copy.text.replace(" ", "")))


@pytest.mark.parametrize(("seed", "is_the_same_job"), [(0, True), (1, False)])
def test_a_job_that_is_overtaken_leaves_the_other_s_file_whole(
    seed, is_the_same_job, tmp_path, monkeypatch
):
    out, options = tmp_path / "out.jsonl", {"rate": 1, "copies": 100}
    expected = seqfool.augment(ROWS, out=tmp_path / "alone.jsonl", seed=seed, **options)

    def overtake(_descriptor):
        monkeypatch.undo()
        seqfool.augment(ROWS, out=out, seed=seed, **options)

    monkeypatch.setattr("os.fsync", overtake)
    if is_the_same_job:
        assert seqfool.augment(ROWS, out=out, **options) == expected | {"out": str(out)}
    else:
        with pytest.raises(seqfool.InputError, match="exists, and is not what this job writes"):
            seqfool.augment(ROWS, out=out, **options)
    assert out.read_bytes() == (tmp_path / "alone.jsonl").read_bytes()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["alone.jsonl", "out.jsonl"]


def augmented(row, tmp_path, name="out.jsonl", **options):
    rows = seqfool.read([deepcopy(row)], **options)
    seqfool.augment(rows, out=tmp_path / name, rate=1, copies=12)
    return list(seqfool.read(tmp_path / name, columns=options.get("columns")))


def skeleton(value):
    if isinstance(value, dict):
        return {name: skeleton(each) for name, each in value.items()}
    return list(map(skeleton, value)) if isinstance(value, list) else type(value)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "tokens"])
def test_augment_keeps_the_layout_and_the_label(layout, tmp_path):
    row, label = LAYOUTS[layout]
    copies = augmented(row, tmp_path)
    for line, each in zip((tmp_path / "out.jsonl").read_text().splitlines(), copies, strict=True):
        assert skeleton(json.loads(line)) == skeleton(row)
        words = each.text.split()
        assert len(words) == 5
        assert not set(words) & set(TEXT.split())
        if label and isinstance(label, list) and isinstance(label[0], dict):
            (span,) = each.label
            assert each.text[span["start"] : span["end"]] == span.get("text", words[3]) == words[3]
        else:
            assert each.label == label


@pytest.mark.parametrize(
    ("more", "ends"),
    [
        ({"a": [{"offset": 24, "length": 6, "text": "Tromso"}]},
         "a[0].[offset, sum([offset, length])]"),
        ({"a": {"b": [{"begin": 24, "end": 30, "type": "X"}]}}, "a.b[0].[begin, end]"),
        ({"a": [{"indices": [24, 30], "text": "Tromso"}]}, "a[0].indices"),
        ({"a": [{"start": 24, "end": 29, "text": "Tromso"}]}, "a[0].[start, sum([end, `1`])]"),
        ({"a": {"startOffset": [24], "endOffset": [30], "tag": ["X"]}},
         "a.[startOffset[0], endOffset[0]]"),
        ({"term": "Tromso", "from": "24", "to": "30"}, '[to_number("from"), to_number(to)]'),
    ],
)  # fmt: skip
def test_augment_moves_offsets_of_any_usual_shape(more, ends, tmp_path):
    copies = augmented({"text": TEXT, **more}, tmp_path)
    places = [jmespath.search(ends, each.columns) for each in copies]
    assert len({start for start, _ in places}) > 1
    for each, (start, end) in zip(copies, places, strict=True):
        quote = jmespath.search("term || a[0].text", each.columns) or each.text.split()[3]
        assert each.text[start:end] == quote == each.text.split()[3]


@pytest.mark.parametrize(
    "more",
    [
        {"start": 24, "end": 30},
        {"a": [{"start": 24, "end": 30}]},
        {"a": [[24, 30]]},
        {"char_offset": 25},
        {"a": [{"start": 25, "end": 31, "text": "Tromso"}]},
        {"a": '[[24, 30, "TOWN"]]'},
    ],
)
def test_augment_refuses_offsets_that_it_cannot_move(more, tmp_path):
    with pytest.raises(seqfool.InputError, match="seems to hold offsets"):
        augmented({"text": TEXT, **more}, tmp_path)


def test_augment_leaves_other_numbers_alone(tmp_path):
    more = {"start": 2.5, "end": 9.5, "start_year": 2001, "scores": [3, 4], "start_ms": 24}
    more["entities"] = [{"start": 3, "end": 4, "type": "TOWN"}]  # They count tokens.
    for each in augmented({"tokens": TEXT.split(), **more}, tmp_path):
        assert {name: each.columns[name] for name in more} == more


def test_augment_leaves_an_answer_without_offsets_in_its_passage(tmp_path):
    row = {"question": "Which town was reached?", "context": TEXT, "answer": "Tromso"}
    for each in augmented(row, tmp_path):
        assert set(each.pair.split()) & set(TEXT.split()) == {"Tromso"}


def test_augment_puts_each_part_of_a_text_back(tmp_path):
    row = {"instruction": "Shorten something", "input": "Several ferries", "output": "Boats"}
    for name in ("out.jsonl", "out.csv"):
        for each in augmented(row, tmp_path, name):
            cells = each.columns
            assert [len(cells[key].split()) for key in row] == [2, 2, 1]
            assert list(cells) == [*row, "messages"]
            assert [cells[key] == row[key] for key in row] == [False, False, True]
    row = {"t": {"en": TEXT, "same": TEXT}}
    for name in ("dotted.jsonl", "dotted.csv"):
        for each in augmented(row, tmp_path, name, columns={"text": "t.en"}):
            assert each.columns["t.same"] == TEXT != each.text
    with pytest.raises(seqfool.InputError, match="cannot be put back"):
        augmented(row, tmp_path, "no.jsonl", columns={"text": "reverse(t.en)"})
    with pytest.raises(seqfool.InputError, match="A table cannot hold"):
        augmented(task({"choices": ["news"]}), tmp_path, "no.csv")


def test_augment_renames_a_label_where_it_stands(tmp_path):
    for number, row in enumerate(LAYOUTS[n][0] for n in ("studio spans", "tagged text", "doccano")):
        for each in augmented(row, tmp_path, f"{number}.json", label_map={"town": "LOC"}):
            assert [span["label"] for span in each.label] == ["LOC"]
    with pytest.raises(seqfool.InputError, match="give it when the copies are read"):
        augmented(LAYOUTS["doccano"][0], tmp_path, label_map={"town": None})
