"""Rows that a format's usual library wrote come back the same, or are refused with the cause."""

import bz2
import datetime
import gzip
import json
import lzma
import pickle
import sys
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import toys
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import seqfool

FRAME = pd.DataFrame({"text": ["a good film", "a dull film"], "label": [1, 0]})
ROWS = [("a good film", "1"), ("a dull film", "0")]


def pairs(source, **options):
    return [(each.text, str(each.label)) for each in seqfool.read(source, **options)]


def save_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def save_data_set(table, folder):
    """The files of `datasets.Dataset.save_to_disk`, in two shards."""
    folder.mkdir(parents=True)
    names = ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    save_stream(table.slice(0, 1), folder / names[0])
    save_stream(table.slice(1), folder / names[1])
    state = {"_data_files": [{"filename": name} for name in names]}
    (folder / "state.json").write_text(json.dumps(state))


def save_json(value, path):
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False), "utf-8")


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "a.csv.gz": lambda frame, path: frame.to_csv(path, index=False, sep=";"),
    "utf-16.csv": lambda frame, path: frame.to_csv(path, index=False, encoding="utf-16"),
    "a.tsv.bz2": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "a.jsonl.xz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "records.json": lambda frame, path: frame.to_json(path, orient="records", force_ascii=False),
    "columns.json": lambda frame, path: frame.to_json(path),
    "index.json": lambda frame, path: frame.to_json(path, orient="index", indent=1),
    "split.json": lambda frame, path: frame.to_json(path, orient="split"),
    "table.json": lambda frame, path: frame.to_json(path, orient="table"),
    "lists.json": lambda frame, path: save_json(frame.to_dict("list"), path),
    "nested": lambda frame, path: save_json(
        {"source": "x", "a": {"b": frame.to_dict("records")}}, path
    ),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "parquet": lambda frame, path: frame.to_parquet(path, compression="gzip"),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.arrow": lambda frame, path: save_stream(pa.table(frame), path),
    "folder": lambda frame, path: save_data_set(pa.table(frame), path),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
}  # fmt: skip
TRICKY = ["text", "comment", "NA", "007", "1.0", '"', '"a"', "{", "#", "__label__"]
TEXTS = st.sampled_from(TRICKY) | st.text(
    "ab1 ,;|\t\"'\\\n\u00e9\u0436\u597d\U0001f600\u2028", min_size=1, max_size=10
).filter(str.strip)
LABELS = st.sampled_from([0, 1, 2, 4.75, "very good", "comment"])


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=25)
@given(rows=st.lists(st.tuples(TEXTS, LABELS.map(str)), min_size=1, max_size=5))
def test_any_rows_come_back(name, rows, tmp_path_factory):
    # Such a quoted field can be, byte for byte, two rows of an unquoted TSV file.
    assume(".tsv" not in name or not any({"\t", "\n"} <= set(text) for text, _ in rows))
    path = tmp_path_factory.mktemp("rows") / name
    WRITERS[name](pd.DataFrame(rows, columns=["text", "label"]), path)
    assert pairs(path) == rows


@pytest.mark.parametrize(
    ("format", "line"),
    [("label-first", "{1} {0}"), ("label-first", "{1}\t{0}"), ("fasttext", "__label__{1} {0}")],
)
@given(
    rows=st.lists(
        st.tuples(st.text('ab1 ,"\u597d').map(str.strip).filter(bool), st.sampled_from("01")),
        min_size=2,
    )
)
def test_any_labelled_lines_come_back(format, line, rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("lines") / "train"
    path.write_text("".join(line.format(*row) + "\n" for row in rows), "utf-8")
    assert pairs(path) == pairs(path, format=format) == rows


PHRASES = st.tuples(
    st.lists(
        st.sampled_from(["a", "Bo", "#", "O", "1", '"', "=", "\u00e9"]), min_size=1, max_size=3
    ),
    st.sampled_from([None, "PER", "LOC"]),
)


@pytest.mark.parametrize("line", ["{1} {2}", "{1} NN I-NP {2}", "{1}\t{2}", "{0}\t{1}\t{2}\t-"])
@given(sentences=st.lists(st.lists(PHRASES, min_size=1, max_size=4), min_size=1, max_size=3))
def test_any_tagged_sentences_come_back(line, sentences, tmp_path_factory):
    path, lines = tmp_path_factory.mktemp("conll") / "a.conll", []
    sentences = [*sentences, [(["The", "end"], None)]]  # So that not every token is a number.
    for phrases in sentences:
        tagged = [
            (token, "O" if kind is None else f"{'I' if at else 'B'}-{kind}")
            for tokens, kind in phrases
            for at, token in enumerate(tokens)
        ]
        lines += [*(line.format(n, *each) for n, each in enumerate(tagged, 1)), ""]
    path.write_text("\n".join(lines), "utf-8")
    for row, phrases in zip(seqfool.read(path), sentences, strict=True):
        assert row.text == " ".join(token for tokens, _ in phrases for token in tokens)
        assert [(row.text[span["start"] : span["end"]], span["label"]) for span in row.label] == [
            (" ".join(tokens), kind) for tokens, kind in phrases if kind
        ]


@pytest.mark.parametrize(
    ("tags", "entities"),
    [
        ("I-X I-X B-X O", ["a b", "c"]),
        ("B-X E-X S-X I-Y", ["a b", "c", "d"]),
        ("U-X B-X I-X L-X", ["a", "b c d"]),
        ("DT NN NN VB", ["a", "b", "c", "d"]),
    ],
)
def test_each_scheme_of_tags(tags, entities):
    (row,) = seqfool.read([{"tokens": list("abcd"), "tags": tags.split()}])
    assert [span["text"] for span in row.label] == entities


def test_conll_u_keeps_the_sentence_as_it_was_written(tmp_path):
    words = [("1-2", "Don't", "_"), ("1", "Do", "AUX"), ("2", "n't", "PART"), ("3", "!", "PUNCT")]
    lines = ["\t".join([n, form, "_", tag, *"______"]) for n, form, tag in words]
    (tmp_path / "dev").write_text("\n".join(["# sent_id = 7", "# text = Don't!", *lines]))
    (row,) = seqfool.read(tmp_path / "dev")
    assert (row.text, row.columns["sent_id"]) == ("Don't!", "7")
    assert row.label[1] == {"start": 2, "end": 5, "text": "n't", "label": "PART"}


def test_conll_s_tags_are_chosen_by_number(tmp_path):
    path = tmp_path / "eng.train"
    path.write_text(
        "-DOCSTART- -X- O O\n\nThe DT B-NP O\nferry NN I-NP O\n\nIt PRP B-NP O\nhi O O O"
    )
    assert [row.label for row in seqfool.read(path)] == [[], []]
    assert next(seqfool.read(path, columns={"label": 3})).label[0]["text"] == "The ferry"


def test_fasttext_lines_with_several_labels(tmp_path):
    (tmp_path / "train").write_text("__label__a __label__b one\n__label__b two\n")
    assert [row.label for row in seqfool.read(tmp_path / "train")] == [["a", "b"], ["b"]]


def test_squad_s_layout_and_hugging_face_s_read_the_same(tmp_path):
    asked = {"id": "q", "question": "Which colour?"}
    qas = [{**asked, "answers": [{"text": "red", "answer_start": 6}]}, {**asked, "answers": []}]
    article = {"title": "T", "paragraphs": [{"context": "It is red.", "qas": qas}]}
    (tmp_path / "a.json").write_text(json.dumps({"version": "2.0", "data": [article]}))
    answers = [{"text": ["red"], "answer_start": [6]}, {"text": [], "answer_start": []}]
    frame = pd.DataFrame([{**asked, "context": "It is red.", "answers": each} for each in answers])
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.json", tmp_path / "a.parquet", frame):
        assert [(row.text, row.pair, row.label) for row in seqfool.read(source)] == [
            ("Which colour?", "It is red.", [{"start": 6, "end": 9, "text": "red"}]),
            ("Which colour?", "It is red.", []),
        ]


def test_hugging_face_s_features_name_the_tags_and_mark_missing_labels(tmp_path):
    def saved(name, columns, features):
        about = {"huggingface": json.dumps({"info": {"features": features}})}
        save_data_set(pa.table(columns, metadata=about), tmp_path / name)
        return [row.label for row in seqfool.read(tmp_path / name)]

    classes = {"names": ["O", "B-PER"], "_type": "ClassLabel"}
    tagged = {"tokens": [["hi", "Bo"]], "ner_tags": [[0, 1]]}
    assert saved("tags", tagged, {"ner_tags": {"feature": classes, "_type": "List"}}) == [
        [{"start": 3, "end": 5, "text": "Bo", "label": "PER"}]
    ]
    assert saved("b", {"text": ["a", "b"], "label": [1, -1]}, {"label": classes}) == [1, None]


def test_a_sheet_split_or_key_is_asked_for(tmp_path):
    parts = {"train": FRAME[::-1], "test": FRAME}
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        for name, frame in parts.items():
            frame.to_excel(writer, sheet_name=name)
            save_data_set(pa.table(frame), tmp_path / "saved" / name)
    save_json({"splits": list(parts)}, tmp_path / "saved" / "dataset_dict.json")
    save_json(
        {name: frame.to_dict("records") for name, frame in parts.items()}, tmp_path / "a.json"
    )
    for name in ("a.xlsx", "saved", "a.json"):
        with pytest.raises(seqfool.InputError, match=r"'train', 'test' each hold rows.*--part"):
            pairs(tmp_path / name)
        with pytest.raises(seqfool.InputError, match=r"no \w+ 'dev'.*'train', 'test'"):
            pairs(tmp_path / name, part="dev")
        assert pairs(tmp_path / name, part="test") == ROWS


def test_a_workbook_as_people_lay_it_out(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    workbook.create_sheet("Empty")
    sheet = workbook.create_sheet("Rows")
    for row in (
        ["Reviews"],
        [],
        [None, "Text", "Label"],
        [None, 42, True, "a note"],
        [],
        [None, "a"],
    ):
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    rows = seqfool.read(tmp_path / "a.xlsx", columns={"label": 3})
    assert [(row.text, row.label) for row in rows] == [("42", "1"), ("a", None)]
    assert "sheet 'Rows', header on line 3" in rows.description


@pytest.mark.parametrize(
    "row",
    [
        {"text": "good", "entities": [{"text": "x"}]},
        {"review": "good", "tags": ["x", "y"]},
        {"sentence": "good", "meta": {"text": "x"}},
    ],
)
def test_one_json_row_is_not_mistaken_for_a_wrapper(row, tmp_path):
    save_json(row, tmp_path / "a.json")
    assert pairs(tmp_path / "a.json") == [("good", "None")]


def test_a_nested_field_is_named_with_a_dot():
    rows = [{"translation": {"en": "cat", "de": "Katze"}}]
    assert "'translation.en', 'translation.de'" in next(seqfool.read(rows)).problem
    (row,) = seqfool.read(rows, columns={"text": "translation.en", "reference": "translation.de"})
    assert (row.text, row.reference) == ("cat", "Katze")


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name and ".csv" not in name])
def test_a_file_that_is_cut_short_is_refused(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](FRAME, path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(seqfool.InputError, match=r"cut short|not valid JSON|save it again"):
        pairs(path)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_an_over_long_line_is_refused_inside_a_compressed_file(module, tmp_path):
    (tmp_path / "a").write_bytes(module.compress(b"a" * 1_000_000) * 1000)
    rows = seqfool.read(tmp_path / "a")
    tracemalloc.start()
    try:
        with pytest.raises(seqfool.InputError, match="more than 10 MB"):
            next(rows)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.infolist()[0].file_size = 1_000_000_000
    with pytest.raises(seqfool.InputError, match="unpacks to more than 500 MB"):
        pairs(tmp_path / "a.xlsx")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    FRAME.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(seqfool.InputError, match="the arrow extra"):
        pairs(tmp_path / "a.parquet")


def test_rows_may_be_tuples():
    assert pairs([("a good film", 1), ("a dull film", 0)]) == pairs(FRAME.itertuples()) == ROWS
    (row,) = seqfool.read([("a", "b", "same")])
    assert (row.text, row.pair, row.label) == ("a", "b", "same")
    assert "columns=" in next(seqfool.read([(1, "a")])).problem
    assert pairs([(1, "a")], columns={"label": 1, "text": 2}) == [("a", "1")]
    assert seqfool.evaluate(toys.count_good, [("good", 1), ("good", 0)])["accuracy"] == 0.5


def test_every_column_is_kept_as_json_can_hold_it():
    given = {"text": "a", "day": datetime.date(2020, 1, 2), "n": np.int64(3), "gap": float("nan")}
    (row,) = seqfool.read([{**given, "choices": np.array(["x", "y"]), "image": b"\0"}])
    kept = {"text": "a", "day": "2020-01-02", "n": 3, "gap": None, "choices": ["x", "y"]}
    assert json.loads(json.dumps(row.columns)) == {**kept, "image": None}
    assert pickle.loads(pickle.dumps(row)).columns == row.columns
    assert repr(row) == (
        "Example(id=0, text='a', pair=None, label=None, reference=None, target=None, problem=None)"
    )


@pytest.mark.parametrize(
    ("written", "label"),
    [
        (0.25, 0.25),
        (np.array([0.0, 1.0]), [0, 1]),
        (["a", "b"], ["A", "b"]),
        ([[0, 1, "a"]], [{"start": 0, "end": 1, "label": "A"}]),
        ([{"start": 0, "end": 1, "label": "b"}], [{"start": 0, "end": 1, "label": "b"}]),
    ],
)
def test_a_label_may_be_a_number_a_list_or_spans(written, label):
    (row,) = seqfool.read([{"text": "x", "labels": written}], label_map={"a": "A"})
    assert json.dumps(row.label) == json.dumps(label)
