"""The reader says what it read, and asks where a file is ambiguous."""

import hashlib
import itertools
import json
import logging

import pytest
import toys

import seqfool

HEADERLESS = (
    '"3","Bakery opens","The owners expect more sales."\n"2","Late win","A header did it."\n'
)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(seqfool.read(name, **options))

    return run


def texts(rows):
    return [row.text for row in rows]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "id,body,type\n1,nice,post\n2,why so,comment\n3,bad,post\n", {}, "'body'"),
        ("a.csv", "body,type\nwhy so,comment\nbad,post\n", {}, "No text column among 'body'"),
        ("a.csv", "n,body,type\nNA,hi,comment\n3,bad,post\n", {}, "No text column among 'n'"),
        ("a.csv", "word\nhello\ncomment\nbye\n", {}, "No text column among 'word'"),
        ("a.csv", "1,great stuff,comment\n2,not so good,post\n3,a bad one,post\n", {}, "'2'|stuff"),
        ("a.csv", "source,body,label\ntwitter,good film,1\n", {}, "'source'.* or 'body'"),
        ("a.csv", "source,title\nNew York Times,Rates rise\nNew York Times,Go on\n", {}, "'title'"),
        ("a.csv", "document,body\n17,good\n18,bad\n", {}, "'document'.* or 'body'"),
        ("a.jsonl", '{"source": "web", "body": "a good film"}\n' * 2, {}, "'source'.* or 'body'"),
        ("a.csv", HEADERLESS, {"header": False}, "Which column is the text.*--text-column"),
        ("a.tsv", "ham\tsee you\nspam\twin it\n", {"header": False}, "Which column is the text"),
        ("a.tsv", "this is a good film\tx\nbad\ty\n", {"columns": {"text": 1}}, "--no-header"),
        ("a", "a good film\t1\na dull film\t0\n", {}, "--format tsv.*--format txt"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b"}\n,]', {}, "not valid JSON.*line 4"),
        ("a.json", '// mine\n[\n"a",\n"b"\n]', {}, "not valid JSON.*line 1"),
        ("a.txt", "caf\u00e9\n\u201cgo".encode()[:-3], {}, "not valid utf-8 at line 2.*cut short"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\n", {}, "git lfs pull"),
        ("a.csv", "text\na\n", {"part": "test"}, "Leave out --part"),
        ("a.jsonl", '{"text": "a"}\n' * 2, {"part": "test"}, "Leave out --part"),
        ("a.csv", "text\na\n", {"format": "xml"}, "one of txt, csv"),
        ("a.csv", "text\na\n", {"columns": {"body": 1}}, "keys among 'text'"),
        ("a.csv", "text\na\n", {"encoding": "morse"}, "Unknown encoding 'morse'"),
        ("a.csv", "text\na\n", {"encoding": "utf-16"}, "not valid utf-16 at line 1"),
        ("a.csv", "text\na\n", {"sheet": "test"}, "Unknown option 'sheet'"),
        ("a.csv", "text\na\n", {"columns": {"label": "stars"}}, "matches 0 of the columns"),
        ("a.txt", "a film\n", {"columns": {"text": "body"}}, "plain text, with no columns"),
        ("a.conll", "Ann B-PER\n", {"columns": {"label": "ner"}}, "a number from 1 to 2"),
        ("a.csv", bytes(range(32)) * 9, {}, "not a text file in a usual encoding"),
    ],
)
def test_an_ambiguous_file_is_asked_about(name, content, options, message, read):
    with pytest.raises(seqfool.InputError, match=message):
        read(name, content, **options)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("id,body,type\n1,a,post\n2,b,comment\n", {"columns": {"text": "body"}}, ["a", "b"]),
        ("Made by,Ann,2024\nid,review,stars\n1,a,5\n", {}, ["a"]),
        ("source,label\na good film,1\n", {}, ["a good film"]),
        ("source,target,note\ncat,Katze,a small animal\n", {}, ["cat"]),
        ("input,why\nteh,two letters swapped\nadn,two letters swapped\n", {}, ["teh", "adn"]),
        (HEADERLESS, {"columns": {"text": 2}}, ["Bakery opens", "Late win"]),
        (
            HEADERLESS,
            {"columns": {"text": 3}},
            ["The owners expect more sales.", "A header did it."],
        ),
        ("Body,Stars\nhi,5\n", {"columns": {"text": 1}}, ["hi"]),
        ("1,good\n0,bad\n", {"header": False, "columns": {"label": 1}}, ["good", "bad"]),
        ("Week 3,Ann\n\nreview,by\nso good,Bo\n", {"columns": {"text": 1}}, ["so good"]),
        ("1,so good,comment\n2,so bad,post\n", {"columns": {"text": 2}}, ["so good", "so bad"]),
        ("My data\ntweet\nso good\nso bad\n", {}, ["so good", "so bad"]),
        ("yes, so good\nbad\nfine\n", {"header": False}, ["yes, so good", "bad", "fine"]),
        ("a,\nb,1\nc,0\n", {"header": False}, ["a", "b", "c"]),
    ],
)
def test_a_clear_table_is_read_whole(content, options, expected, read):
    rows = read("a.csv", content, **options)
    assert texts(rows) == expected
    assert not any(row.problem for row in rows)


@pytest.mark.parametrize(
    ("content", "format", "first"),
    [
        ("1 warm , fresh\n0 late , cold\n", "label-first", ("warm , fresh", None, "1")),
        ("entailment\tA b.\tC d.\nneutral\tA\tE\n", "label-first", ("A b.", "C d.", "entailment")),
        ("__label__good warm bread\n", "fasttext", ("warm bread", None, "good")),
        ("The DT O\nferry NN O\n\nIt PRP O\n", "conll", ("The ferry", None, [])),
        ("sentence\tlabel\ngood\t1\n", "tsv", ("good", None, "1")),
        ("review,by\ngood,Ann\nbad,Bo\n", "csv", ("good", None, None)),
        ('{"text": "good"}\n', "json", ("good", None, None)),
    ],
)  # fmt: skip
def test_labels_are_split_off_unless_the_format_is_txt(content, format, first, read, caplog):
    lines = [line for line in content.split("\n") if line]
    for row in (read("train", content)[0], read("a.txt", content, format=format)[0]):
        assert (row.text, row.pair, row.label) == first
    assert texts(read("a.txt", content, format="txt")) == lines
    assert "--format" not in caplog.text
    if format == "label-first":  # Plain lines may start with a number too.
        with pytest.raises(seqfool.InputError, match="--format label-first if it does"):
            read("a.txt", content)
    else:
        assert read("a.txt", content) == read("train", content)


@pytest.mark.parametrize(
    "content",
    ["good film\nbad film\n" * 3, "2 dogs play\n3 men walk\n", "vitamin B\nplan B\n", "[1] a\n"],
)
def test_plain_lines_stay_whole(content, read):
    assert texts(read("train", content)) == content.splitlines()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("it\u2019s a na\u00efve film, \u00a35 wasted", "cp1252"),
        ("clich\u00e9s ,", "cp1252"),
        ("очень хороший фильм про любовь", "cp1251"),
        ("очень хороший фильм про любовь", "koi8-r"),
        ("这里的面条很好吃而且服务也很周到", "gb18030"),
        ("今日は天気がいいので、公園へ散歩に行きました。", "cp932"),
        ("이 영화는 정말 재미있었습니다", "cp949"),
    ],
)
def test_an_old_encoding_is_read_and_named(text, encoding, read, caplog):
    rows = read("a.csv", f'id,text\n1,plain words\n2,"{text}"\n'.encode(encoding))
    assert texts(rows) == ["plain words", text]
    assert f"seems to be {encoding}." in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_is_read_far_into_a_file(encoding, read):
    content = ("plain words " * 1000 + "\n") * 100 + "clich\u00e9s\n"
    assert read("a.txt", content.encode(encoding))[-1].text == "clich\u00e9s"


@pytest.mark.parametrize("plain_lines", [100, 1000])
def test_a_few_words_in_another_script_get_the_remedy(plain_lines, read, caplog):
    """The detector overlooks them among much ASCII, and never sees those after 10 MB."""
    content = (("plain words " * 1000 + "\n") * plain_lines + "фильм\n").encode("cp1251")
    try:
        read("a.txt", content)
        message = caplog.text
    except seqfool.InputError as error:
        message = str(error)
    assert "with --encoding" in message
    assert read("a.txt", content, encoding="cp1251")[-1].text == "фильм"


def test_one_damaged_byte_does_not_change_the_encoding_of_a_file(read):
    content = "le caf\u00e9 est tr\u00e8s bon\n".encode() * 100 + b"caf\xe9\n"
    with pytest.raises(seqfool.InputError, match="not valid utf-8 at line 101"):
        read("a.txt", content)


@pytest.mark.parametrize(
    "text",
    ["a", "a +AGE- b", "\x1b[1mbold\x1b[0m", "GIF89a is old", '<meta charset="windows-1252">'],
)
def test_plain_ascii_is_never_guessed_at(text, read, caplog):
    assert texts(read("a.txt", text)) == [text]
    assert "encoding" not in caplog.text


def test_one_line_says_what_was_read(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("Week 3\nid;Review;class\n1;good;1\n", "utf-16")
    said = (
        "Read a.csv as CSV with semicolons (encoding utf-16, header on line 2): text from "
        "'Review', label from 'class'; other columns: 'id'."
    )
    assert cli("attack", "toys:count_good", "--input", "a.csv").err.count(said) == 1
    rows = seqfool.read("a.csv")
    next(rows)
    assert rows.description == said


@pytest.mark.parametrize(
    ("content", "format"),
    [("My reviews\n" + "1 good\n0 bad\n" * 2, "label-first"), ("so good,1\nbad,0\n", "csv")],
)
def test_lines_that_may_hold_labels_get_a_warning(content, format, read, caplog):
    assert texts(read("train", content)) == content.splitlines()
    assert f"--format {format} " in caplog.text


def test_nothing_is_said_of_plain_text_in_python(caplog):
    caplog.set_level(logging.INFO)
    for rows in ("good", ["good"], {"text": "good"}):
        assert seqfool.predict(toys.count_good, rows)[0].output == "1"
    assert [each for each in caplog.records if each.name == "seqfool.data"] == []


def test_a_column_that_may_be_the_label_is_named(read, caplog):
    assert read("a.tsv", "question1\tquestion2\tis_duplicate\na\tb\t1\n")[0].label is None
    assert "'is_duplicate' is it, add --label-column" in caplog.text


@pytest.mark.parametrize(
    ("labels", "label_map", "expected", "warning"),
    [
        ([-1, -1], None, [None, None], "as no label"),
        ([0, -1, 1, 2], None, [0, None, 1, 2], "as no label"),
        (["-1.0", "good"], None, [None, "good"], "as no label"),
        ([-1] * 60 + [1], None, [-1] * 60 + [1], None),
        ([-1, 0.5, 3], None, [-1, 0.5, 3], None),
        ([-1, -2, 2], None, [-1, -2, 2], None),
        ([-1, 0, 1], None, [-1, 0, 1], "as a class"),
        ([-1, 0, 1], {-1: None}, [None, 0, 1], None),
        ([-1, 2], {-1: -1}, ["-1", 2], None),
        (["-1.0"], {-1: "bad"}, ["bad"], None),
        ([0, 2], {0: -1}, ["-1", 2], None),
    ],
)
def test_minus_one_is_no_label_unless_it_is_a_class(labels, label_map, expected, warning, caplog):
    rows = seqfool.read([("a", label) for label in labels], label_map=label_map)
    assert [row.label for row in rows] == expected
    warnings = [each.message for each in caplog.records if each.levelno == logging.WARNING]
    assert [warning in each for each in warnings] == ([True] if warning else [])


def test_unlabelled_rows_are_attacked_and_keep_their_identity():
    run = seqfool.attack(toys.count_good, itertools.repeat({"text": "good", "label": -1}), limit=1)
    assert (run[0].status, run[0].label) == ("success", None)
    as_written = json.dumps(["good", None, -1, None, None]).encode()
    assert run.description["input"]["fingerprint"] == hashlib.sha256(as_written).hexdigest()


def test_the_command_takes_a_part_and_a_label_mapped_to_nothing(cli, tmp_path):
    rows = [{"text": "good", "label": label} for label in (-1, 0, 1)]
    (tmp_path / "a.json").write_text(json.dumps({"train": rows[:1], "test": rows}))
    given = ["--input", tmp_path / "a.json", "--part", "test", "--label-map=-1=", "--json"]
    records = cli("attack", "toys:count_good", *given).records
    assert [each["label"] for each in records[:3]] == [None, 0, 1]


def test_json_rows_may_be_lists_of_a_text_and_a_label(tmp_path):
    (tmp_path / "rows.json").write_text('[["a fine film", 1], ["a dull film", 0]]')
    rows = [(row.text, row.label) for row in seqfool.read(tmp_path / "rows.json")]
    assert rows == [("a fine film", 1), ("a dull film", 0)]


def test_lines_that_end_in_a_label_get_a_warning(tmp_path, caplog):
    lines = ["i feel fine;joy", "what a day;joy", "so alone;sadness", "it is over;sadness"]
    (tmp_path / "rows.txt").write_text("\n".join(lines))
    assert [row.text for row in seqfool.read(tmp_path / "rows.txt")] == lines
    assert "--format csv" in caplog.text


def test_a_text_that_names_a_missing_file_gets_a_warning(caplog):
    seqfool.predict(lambda text: "a", "data/reviews.csv")
    assert "--input" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "options", "problem"),
    [
        ("a.conll", "Ann B-PER\nsat\n\nBob B-PER\n", {}, "Line 2 has 1 columns"),
        ("a.txt", "1\n0 bad film\n", {"format": "label-first"}, "Line 1 is not a label and a text"),
        (
            "a.jsonl",
            '{"tokens": ["a", "b"], "ner_tags": ["O"]}\n{"tokens": ["c"], "ner_tags": ["O"]}\n',
            {},
            "2 tokens and 1 tags",
        ),
    ],
)
def test_a_misshapen_row_is_an_error_of_its_own(name, content, options, problem, read):
    bad, good = read(name, content, **options)
    assert problem in bad.problem
    assert good.problem is None


@pytest.mark.parametrize(
    "gate",
    [
        lambda model, rows: seqfool.testing.assert_robust(model, rows, 0.5),
        lambda model, rows: seqfool.audit(model, rows, fail_under=0.5, only="typos"),
        lambda model, rows: seqfool.evaluate(model, rows, fail_under=0.5),
        lambda model, rows: seqfool.audit(model, rows, baseline="baseline"),
    ],
)
@pytest.mark.parametrize("name", ["tickets.dat", "folder", "not here/my tickets.csv"])
def test_no_gate_tests_a_files_name_in_place_of_its_rows(gate, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tickets.dat").write_text("a good film")
    (tmp_path / "folder").mkdir()
    with pytest.raises(seqfool.InputError, match="give a Path"):
        gate(lambda text: "good" in text, name)


@pytest.mark.parametrize("rows", ["a long film", ["open tickets.csv"]])
def test_a_gate_still_takes_one_text(rows):
    seqfool.testing.assert_robust(lambda text: "good" in text, rows, 0.5, gate="natural_typos")


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ({"text_column": "body"}, "columns={'text': ...}"),
        ({"label_column": "queue"}, "columns={'label': ...}"),
        ({"columns": {"text": "body"}}, "columns=..."),
        ({"no_header": True}, "header=False"),
        ({"encoding": "cp1252"}, "encoding=..."),
    ],
)
def test_an_option_for_reading_points_python_to_read(option, remedy):
    with pytest.raises(seqfool.InputError, match="Unknown option") as refusal:
        seqfool.audit(len, ["a film"], **option)
    assert f"seqfool.read(path, {remedy})" in str(refusal.value)


def test_an_empty_cell_is_not_blamed_on_a_missing_column(caplog):
    seqfool.evaluate(lambda text: "good" in text, [("a good film", True), ("a film", None)])
    assert "Row 1: It has no label. Give it one, or" in caplog.text
