"""Files as people save them read the same as clean ones."""

import contextlib
import csv
import io
import itertools
import json
import tracemalloc

import pandas as pd
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import seqfool

ROWS = [
    ("caf\u00e9 \u2013 it\u2019s good", "1"),
    ("NA", "0"),
    ('a "b", c; d', "1"),
    ("two\nlines", "0"),
]


def table(rows=ROWS, header=("text", "label"), **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def run(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(seqfool.read(path, **options))

    return run


def pairs(examples):
    return [(each.text, each.label) for each in examples]


SAME = {
    "clean": ("a.csv", table()),
    "byte-order mark": ("a.csv", table().encode("utf-8-sig")),
    "utf-16": ("a.tsv", table(delimiter="\t").encode("utf-16")),
    "utf-16 unmarked": ("a.csv", table().encode("utf-16-le")),
    "windows-1252": ("a.csv", table().encode("cp1252")),
    "crlf": ("a.csv", table().replace("\n", "\r\n")),
    "cr": ("a.csv", table().replace("\n", "\r")),
    "semicolons": ("a.CSV", table(delimiter=";")),
    "sep line": ("a.csv", "sep=;\n" + table(delimiter=";")),
    "title": ("a.csv", "Reviews, week 3\n\n" + table()),
    "title that is a name": ("a.csv", "Review,\n" + table()),
    "empty rows": ("a.csv", "\n" + table([ROWS[0], ("", ""), (), *ROWS[1:], (" ", "")])),
    "all quoted": ("a.tsv", table(delimiter="\t", quoting=csv.QUOTE_ALL)),
    "letter case": ("a.csv", table(header=(" Sentence", "LABEL "))),
    "more columns": (
        "a.csv",
        table([(n, b, a, "") for n, (a, b) in enumerate(ROWS)], ("", "label", "text", "")),
    ),
    "1.0 for 1": ("a.csv", table([(text, f"{n}.0") for text, n in ROWS])),
    "exponents": ("a.csv", table([(text, f" {n}.00E+00") for text, n in ROWS])),
    "no extension": ("a", table()),
    "json lines": ("a.jsonl", "\n\n".join(json.dumps({"Text": t, "label": n}) for t, n in ROWS)),
    "json list": ("a.json", json.dumps([{"text": t, "label": n} for t, n in ROWS], indent=1)),
}


@pytest.mark.parametrize("variant", SAME)
def test_variants_read_the_same(variant, read):
    examples = read(*SAME[variant])
    assert pairs(examples) == ROWS
    assert [each.id for each in examples] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Great" film', "fine"],
        ['"opens', "between", 'closes"'],
        ['"whole"', "b"],
        ['a 5" nail', '"x, y"'],
    ],
)
def test_a_quote_in_an_unquoted_tsv_is_text(texts, read):
    content = "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)
    assert [each.text for each in read("a.tsv", content)] == texts


@given(
    st.lists(
        st.text('ab ,;\t"\n\u00e9', min_size=1, max_size=8).filter(str.strip),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(",;"),
)
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, texts, delimiter):
    path, rows = tmp_path_factory.mktemp("csv") / "a.csv", [(text, "1") for text in texts]
    path.write_text(table(rows, delimiter=delimiter), "utf-8")
    assert pairs(seqfool.read(path)) == rows


def test_a_text_file_is_never_split(read):
    examples = read("a.txt", 'yes,no\r\n\r\n a\tb;"c\x0c\u2028d\r\n')
    assert [each.text for each in examples] == ["yes,no", ' a\tb;"c\x0c\u2028d']


def test_one_column_keeps_its_commas(read):
    assert [e.text for e in read("a.csv", 'text\nyes, good\n"no, bad"\n')] == [
        "yes, good",
        "no, bad",
    ]


def test_columns_by_name_number_and_usual_pairs(read):
    assert pairs(read("a.csv", "Body,Stars\nhi,5\n", columns={"text": "body", "label": 2})) == [
        ("hi", "5")
    ]
    assert pairs(read("a.tsv", "hi\t1\nho\t0\n", header=False, columns={"label": 2})) == [
        ("hi", "1"),
        ("ho", "0"),
    ]
    (row,) = read("a.csv", "hypothesis,premise,gold_label\nb,a,x\n")
    assert (row.text, row.pair, row.label) == ("a", "b", "x")
    assert read("a.csv", "source,target\na,b\n")[0].reference == "b"
    assert read("a.csv", "text,label\na,1\n", columns={"label": "none"})[0].label is None


def test_a_query_is_the_text_only_where_no_other_column_is(read):
    assert pairs(read("a.csv", "Query;label\nwhy, then;d1\n")) == [("why, then", "d1")]
    assert read("a.json", '{"data": [{"query": "why"}]}')[0].text == "why"
    assert read("a.csv", "query,text\nwhy,because\n")[0].text == "because"


def test_the_encoding_can_be_named(read):
    assert (
        read("a.txt", "\u0434\u0430".encode("cp1251"), encoding="cp1251")[0].text == "\u0434\u0430"
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "body,stars\nhi,5\n", "No text column among 'body', 'stars'.*--text-column"),
        ("a.csv", "review,comment\na,b\n", "could each be the text"),
        ("a.csv", "text,text\na,b\n", "could each be the text"),
        ("a.csv", 'text,label\nok,1\n"open, never closed,1\nnext,0\n', "Line 3 opens a quotation"),
        ("a.csv", b"PK\x03\x04\x00", "not a text file"),
        ("a.txt", "\n \n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.jsonl", '{"body": "hi"}\n', "No text column among 'body'"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.predict(toys.count_good, tmp_path / name)


def test_bad_rows_become_errors_and_the_run_goes_on(tmp_path):
    rows = [{"text": "good", "label": 7}, {"text": " "}, {"text": None}, {"text": {"a": 1}}, 7]
    rows += [{"text": "x" * 100_001}, {"text": "\ud800"}, {"text": "good", "label": 1.0}]
    (tmp_path / "a.jsonl").write_text("\n".join(["{torn", *map(json.dumps, rows)]))
    run = seqfool.attack(toys.count_good, tmp_path / "a.jsonl", out=tmp_path / "run")
    assert [r.status for r in run] == ["error"] * 8 + ["success"]
    assert ("Line 1" in run[0].error, "not a label" in run[1].error, "100,000" in run[6].error) == (
        True,
    ) * 3


def test_a_row_with_too_many_fields_is_not_misread(read):
    assert "Line 2 has 3 fields" in read("a.csv", "text,label\nyes, good,1\nok,1\n")[0].problem


def test_python_objects():
    frame = pd.DataFrame({"Text": ["good", None], "label": [1, None]})
    assert pairs(seqfool.read(frame)) == [("good", 1), ("", None)]
    endless = (f"good {n}" for n in itertools.count())
    assert len(seqfool.attack(toys.count_good, endless, limit=3)) == 3


@pytest.mark.parametrize("content", ["good\n", '{"text": "good"}\n', "label\ttext\n1\tgood\n"])
def test_standard_input(content, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert [
        r["text"] for r in cli("predict", "toys:count_good", "--input", "-", "--json").records
    ] == ["good"]


def test_labels_in_the_wrong_order_get_a_warning_and_a_remedy(cli, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(table([("good", 0), ("bad", 1)] * 4))
    for command in ("attack", "evaluate"):
        assert "--label-map 0=1,1=0" in cli(command, "toys:count_good", "--input", path).err
    mapped = cli("evaluate", "toys:count_good", "--input", path, "--label-map", "0=1,1=0", "--json")
    assert mapped.records[0]["accuracy"] == 1
    assert "--label-map" not in mapped.err


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv", "a.jsonl", "a"])
def test_an_over_long_line_is_refused_without_being_held(name, tmp_path):
    with (tmp_path / name).open("wb") as file:
        file.write(b"text\n" + b"a" * 11_000_000)
        file.truncate(1_000_000_000)
    rows = seqfool.read(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(seqfool.InputError, match=r"more than 10 MB\. Put each row on a line"):
            next(rows)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_json_list_may_be_on_one_long_line(read):
    assert len(read("a.json", json.dumps(["a" * 100_000] * 110))) == 110


@pytest.mark.parametrize(
    "job",
    "attack audit certify continuous detect evaluate harden measure_detection predict".split(),
)
def test_a_file_s_name_given_as_text_gets_a_warning(job, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.txt").write_text("good\n")
    options = {"out": "out"} if job == "harden" else {}
    if job == "measure_detection":
        options = {"attacks": seqfool.attack(toys.count_good, "good")}
    with contextlib.suppress(seqfool.InputError):  # Some of the jobs refuse so plain a model.
        getattr(seqfool, job)(toys.count_good, "rows.txt", **options)
    assert any("'rows.txt'" in message and "Path" in message for message in caplog.messages)


@pytest.mark.parametrize("command", ["attack", "audit", "evaluate"])
def test_labels_that_count_from_one_get_the_whole_map(command, cli, tmp_path):
    (tmp_path / "a.csv").write_text(table([("good", 2)] * 3 + [("bad", 1)] * 3))
    outcome = cli(command, "toys:count_good", "--input", tmp_path / "a.csv")
    assert "--label-map 1=0,2=1 " in outcome.err
