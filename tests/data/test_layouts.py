"""Nested rows, folders and other tools' files are read as they are meant, or refused."""

import gzip
import json
import subprocess
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet
from row_layouts import LAYOUTS, STUDIO_SPAN, TEXT, TOWN, task

import seqfool


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str):
        is_lines = path.suffix == ".jsonl"
        content = "\n".join(map(json.dumps, content)) if is_lines else json.dumps(content, indent=1)
    path.write_text(content, "utf-8")
    return path


def pairs(source, **options):
    return [row.problem or (row.text, row.label) for row in seqfool.read(source, **options)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_reads_alike_in_any_file_of_any_length(layout, tmp_path):
    row, label = LAYOUTS[layout]
    files = {"1.jsonl": [row], "2.jsonl": [row, row], "2.json": [row, row], "1.json": row}
    for name, content in files.items():
        assert pairs(saved(tmp_path / name, content)) == [(TEXT, label)] * int(name[0]), name
    assert pairs([row]) == pairs(pd.DataFrame([row])) == [(TEXT, label)]


def test_a_preset_fills_in_the_options_that_are_left_out():
    rows = [task(STUDIO_SPAN)]
    for columns in ({"text": "data.text"}, {"label": "annotations"}, {"text": "data"}):
        assert pairs(rows, columns=columns) == [(TEXT, [TOWN])]
    assert pairs(rows, columns={"label": "id"}) == [(TEXT, 3)]
    assert pairs(rows, columns={"label": "none"}) == [(TEXT, None)]
    unclear = {"annotations": [], "data": {"a": "one", "b": "two"}}
    assert "'data.a', 'data.b'" in pairs([unclear])[0]


@pytest.mark.parametrize("names", ["instruction input output", "Instruction Context Response"])
def test_an_instruction_is_part_of_the_text(names, tmp_path):
    cells = [["Shorten it.", "A long tale.", "A tale."], ["Name a fish.", "", "Cod."]]
    frame = pd.DataFrame(cells, columns=names.split())
    frame.to_csv(tmp_path / "a.csv", index=False)
    for source in (tmp_path / "a.csv", frame.to_dict("records")):
        assert [(row.text, row.reference) for row in seqfool.read(source)] == [
            ("Shorten it.\n\nA long tale.", "A tale."),
            ("Name a fish.", "Cod."),
        ]
    row = next(seqfool.read(frame, columns={"text": names.split()[1]}))
    assert (row.text, row.reference) == ("A long tale.", None)


def test_a_column_option_may_be_jmespath(tmp_path):
    row = {"doc": {"parts": [{"s": "one"}, {"s": "two"}]}, "votes": [{"by": "x", "is": 1}]}
    columns = {"text": "doc.parts[1].s", "label": "votes[?by == 'x'].is | [0]"}
    assert pairs([row], columns=columns) == [("two", 1)]
    assert "finds nothing" in pairs([row], columns={"text": "doc.parts[2].s"})[0]
    assert "nor a JMESPath expression" in pairs([row], columns={"text": "doc.parts[1"})[0]
    assert pairs([{"t": {"zh-CN": "x"}}], columns={"text": "T.zh-cn"}) == [("x", None)]
    table = saved(tmp_path / "a.csv", "title,body,Score [0-5]\nHi,there,4\n")
    columns = {"text": "join(': ', [title, body])", "label": "Score [0-5]"}
    assert pairs(table, columns=columns) == [("Hi: there", "4")]
    assert pairs(table, columns={"text": "body", "label": "score [0-5]"}) == [("there", "4")]


MESSAGES = [{"role": "user", "content": "Is it far?"}, {"role": "assistant", "content": "No."}]


def test_a_text_beside_a_conversation_is_read():
    assert pairs([{"prompt": "Is it far?", "messages": MESSAGES}]) == [("Is it far?", None)]
    assert pairs([{"role": "cook", "content": "Hot!", "label": 1}]) == [("Hot!", 1)]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_lists_are_tokens_where_their_lengths_differ(name, tmp_path):
    tokens = [["so", "cold"], ["not", "so", "cold"]]
    assert pairs(saved(tmp_path / name, tokens)) == [("so cold", None), ("not so cold", None)]
    labelled = [["so cold", "winter"], ["hot", "summer"]]
    assert pairs(saved(tmp_path / name, labelled)) == list(map(tuple, labelled))
    assert "such as name[0]" in pairs([{"text": ["It is cold.", "It is dark."]}])[0]


def test_pairs_under_the_names_of_splits(tmp_path):
    path = saved(tmp_path / "a.json", {"train": [["ring me", "call"]], "val": [["hush", "mute"]]})
    assert pairs(path, part="val") == [("hush", "mute")]
    with pytest.raises(seqfool.InputError, match="'train', 'val' each hold rows"):
        pairs(path)


def test_a_folder_for_each_class(tmp_path):
    for split in ("train", "test"):
        saved(tmp_path / split / "warm" / "2.txt", f"Sun\nand {split}\n")
        saved(tmp_path / split / "cold" / "10384", "Ice")
        saved(tmp_path / split / "cold" / ".DS_Store", "\0")
        saved(tmp_path / split / "README", "About")
    expected = [("Ice", "cold"), ("Sun\nand test", "warm")]
    assert pairs(tmp_path / "test") == pairs(tmp_path, part="test") == expected
    with pytest.raises(seqfool.InputError, match="'test', 'train' each hold rows"):
        pairs(tmp_path)


@pytest.mark.parametrize(
    "files", ["train/a.txt test/a.txt", "en/a.csv.gz de/a.csv.gz", "a.txt b/c.txt"]
)
def test_other_folders_are_not_taken_for_classes(files, tmp_path):
    for name in files.split():
        saved(tmp_path / name, "text\nhi\n")
    with pytest.raises(seqfool.InputError, match="Give one of the files in it"):
        pairs(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "- hi\n"),
        ("a", 'version: "3"\nnlu:\n- intent: greet\n'),
        ("a", '<?xml version="1.0"?>\n<a/>\n'),
    ],
)
def test_markup_is_not_read_as_lines(name, content, tmp_path):
    with pytest.raises(seqfool.InputError, match=r"is (YAML|XML), which.*--format txt"):
        pairs(saved(tmp_path / name, content))
    assert pairs(tmp_path / name, format="txt")[0][0] == content.split("\n")[0]


@pytest.mark.parametrize(
    ("name", "inside"),
    [
        ("a.csv", 'text,label\n"a\n```\nb",x'),
        ("a.json", '[{"text": "a\\n```\\nb", "label": "x"}]'),
        ("a", '{"text": "a\\n```\\nb", "label": "x"}'),
    ],
)
def test_a_code_fence_is_no_row(name, inside, tmp_path):
    for content in (inside, f"```\n{inside}\n```", f"Here it is:\n\n```x\n{inside}\n```\nEnjoy!\n"):
        assert pairs(saved(tmp_path / name, content)) == [("a\n```\nb", "x")]


@pytest.mark.parametrize("line", ["{} {}", "{}\t{}", "{} _ _ {}"])
@pytest.mark.parametrize("comment", ["# id 7\tdomain=de", "# id", "# a b c", "#begin document"])
def test_a_comment_is_no_token_but_a_hash_may_be(line, comment, tmp_path):
    sentences = [[("#", "O"), ("Oslo", "B-X")], [("#go", "O"), ("on", "O")]]
    blocks = ("\n".join([comment, *(line.format(*each) for each in own)]) for own in sentences)
    assert pairs(saved(tmp_path / "a.conll", "\n\n".join(blocks))) == [
        ("# Oslo", [{"start": 2, "end": 6, "text": "Oslo", "label": "X"}]),
        ("#go on", []),
    ]


def test_a_workbook_s_merged_cells_and_errors(tmp_path):
    workbook = openpyxl.Workbook()
    rows = [[], [None, "text", "label", "note"], [None, "a", "yes", "#REF!"], [None, "b"], []]
    rows += [[None, "c"], [None, "d", "#N/A"], [None, "e", "=C3"], [None, None, "#N/A"]]
    for row in rows:
        workbook.active.append(row)
    workbook.active.merge_cells("C3:C5")
    workbook.save(tmp_path / "a.xlsx")
    *read, error, formula = pairs(tmp_path / "a.xlsx")
    assert read == [("a", "yes"), ("b", "yes"), ("c", None)]
    assert error.startswith("The cell C7 holds #N/A")
    assert formula.startswith("The cell C8 holds a formula that was never computed")
    assert "spreadsheet's error" in pairs(saved(tmp_path / "a.csv", "text,label\nd,#N/A\n"))[0]


def test_open_document_s_merged_cells_and_errors(tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'  # noqa: E501

    rows = [
        cell("text") + cell("label"),
        cell("a") + cell("yes", 'table:number-rows-spanned="2"'),
        cell("b") + "<table:covered-table-cell/>",
        cell("c") + cell("#DIV/0!", 'office:string-value="" calcext:value-type="error"'),
    ]
    spaces = " ".join(f'xmlns:{each}="urn:{each}"' for each in "office table text calcext".split())
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="S">{table}</table:table>'
            "</office:document-content>",
        )
    *read, error = pairs(tmp_path / "a.ods")
    assert (read, error[:25]) == ([("a", "yes"), ("b", "yes")], "The cell B4 holds #DIV/0!")


def test_parquet_s_decimals_and_bytes(tmp_path):
    texts, labels = ["caf\u00e9".encode(), b"b", b"\xff"], map(Decimal, ["1.00", "0.25", "0"])
    parquet.write_table(pa.table({"text": texts, "label": list(labels)}), tmp_path / "a.parquet")
    *read, error = pairs(tmp_path / "a.parquet")
    assert (json.dumps(read), "not UTF-8" in error) == ('[["caf\\u00e9", 1], ["b", 0.25]]', True)


JSON = st.recursive(
    st.none() | st.integers() | st.floats(-1e9, 1e9) | st.text('a],"\\\n'),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(JSON, max_size=6), st.sampled_from([None, 1]), st.integers(1, 40))
def test_a_json_list_is_streamed_wherever_its_blocks_end(tmp_path_factory, cells, indent, block):
    rows = [{"text": "a", "more": cell} for cell in cells]
    path = saved(tmp_path_factory.mktemp("json") / "a.json", json.dumps(rows, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("seqfool.data.json_rows.BLOCK", block)
        assert [row.columns for row in seqfool.read(path)] == rows


@pytest.mark.parametrize("content", ['["a" "b"]', '["a",\n"b"] x', '["a",]', "[,]", '["a"'])
def test_a_damaged_json_list_is_refused(content, tmp_path):
    with pytest.raises(seqfool.InputError, match="not valid JSON"):
        pairs(saved(tmp_path / "a.json", content))


def test_a_long_json_list_is_not_held(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(
        gzip.compress(b"[\n") + gzip.compress(b'{"text":"a"},\n' * 1_000_000) + gzip.compress(b"1]")
    )
    rows = seqfool.read(tmp_path / "a.json.gz")
    next(seqfool.read(saved(tmp_path / "a.txt", "\u00e9")))  # The detector loads its models.
    tracemalloc.start()
    try:
        assert next(rows).text == "a"
        assert tracemalloc.get_traced_memory()[1] < 30_000_000
    finally:
        tracemalloc.stop()


UNDER_A_CAP = """
import resource, sys, pyarrow.compute, pyarrow.parquet, psutil, seqfool
list(seqfool.read(["warm up"]))
cap = psutil.Process().memory_info().vms + 2_500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[1:]:
    try:
        sum(1 for _ in seqfool.read(name))
    except seqfool.InputError as error:
        print(error)
print([line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line][0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak of memory from /proc.")
def test_small_files_that_unpack_to_gigabytes_are_refused_in_flat_memory(tmp_path):
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 2000, pa.int32()), ["a" * 4_000_000])
    table = pa.table({"text": repeated})
    options = {"store_schema": False, "write_statistics": False, "compression": "zstd"}
    parquet.write_table(table, tmp_path / "a.parquet", dictionary_pagesize_limit=1 << 26, **options)
    feather.write_feather(table, tmp_path / "a.feather", compression="zstd")
    plain = table.slice(0, 1).cast(pa.schema([("text", pa.string())]))
    one_batch = pa.concat_tables([plain] * 200).combine_chunks()
    feather.write_feather(one_batch, tmp_path / "b.arrow", compression="zstd")
    block = gzip.compress(b"{}," * 1_000_000)
    for name, start in (("keyed.json.gz", b'{"data": ['), ("row.json.gz", b"[[")):
        (tmp_path / name).write_bytes(gzip.compress(start) + block * 15)
    workbook = openpyxl.Workbook()
    for _ in range(200):
        workbook.active.append(["shared"])
    workbook.save(tmp_path / "small")
    with zipfile.ZipFile(tmp_path / "small") as small:
        members = {name: small.read(name) for name in small.namelist()}
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        members["xl/sharedStrings.xml"] = b"<sst><si><t>%s</t></si></sst>" % (b"a" * 10_000_000)
        for name, member in members.items():
            inline = b't="inlineStr"><is><t>shared</t></is>'
            archive.writestr(name, member.replace(inline, b't="s"><v>0</v>'))
    expected = {
        "a.parquet": "unpacks to far more than its size",
        "a.feather": "unpacks to far more than its size",
        "b.arrow": "unpacks to far more than its size",
        "keyed.json.gz": "too much to hold whole",
        "row.json.gz": "a row of more than 10 MB",
        "a.xlsx": "unpacks to more than 500 MB",
    }
    command = [sys.executable, "-c", UNDER_A_CAP, *expected]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    *messages, peak = done.stdout.splitlines()
    for part, message in zip(expected.values(), messages, strict=True):
        assert part in message
    assert int(peak) < 700_000  # In kilobytes.
