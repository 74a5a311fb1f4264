"""The page is what its files give, and refuses files that cannot be compared."""

import json
import re
from pathlib import Path

import pytest

from seqfool.commands.benchmark import protocol, report
from seqfool.commands.benchmark.record import Score

ROOT = Path(__file__).parents[3]
RESULTS, PAGE = ROOT / "benchmarks/leaderboard", ROOT / "docs/leaderboard.md"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(file, name="a model", proved=50, searched=40, **changes):
        record = json.loads((RESULTS / "retrieval-all-minilm-l6-v2.json").read_text()) | changes
        record["model"]["name"] = name
        record["scores"]["every_swap"] = Score.of("proved", proved, 100, 1).model_dump()
        record["scores"]["worst_typo"] = Score.of("searched", searched, 100, 1).model_dump()
        Path(file).write_text(json.dumps(record))

    return write


def test_the_committed_page_is_what_the_committed_files_give():
    """To mend it: seqfool leaderboard benchmarks/leaderboard --out docs/leaderboard.md"""
    entries, page = report.read_entries([RESULTS]), PAGE.read_text("utf-8")
    assert f"(leaderboard.svg)\n\n{report.markdown(entries)}\n\n{report.END}" in page
    assert PAGE.with_suffix(".svg").read_text("utf-8").endswith(report.plot_mark(entries))
    assert {each.track for each in entries} == set(protocol.TRACKS)
    assert all(track.source.address in page for track in protocol.TRACKS.values())


def test_proofs_give_the_rank_names_stay_text_and_prose_is_kept(write, cli, real_pictures):
    write("a.json", "weakly searched", proved=50, searched=50)
    write("b.json", "<script>|[x](y)\n# $a$ *b*", proved=60, searched=10)
    write("c.json", "flags a lot", proved=90, defence="guard", may_flag=True)
    Path("page.md").write_text(f"Before\n{report.START}\nold\n{report.END}\nAfter\n")
    assert cli("leaderboard", ".", "a.json", "--out", "page.md").status == 0
    page = Path("page.md").read_text()
    assert re.fullmatch(
        r"(?s)Before\n.*script.*weakly.*Behind the guard.*flags a lot.*\nAfter\n", page
    )
    (row,) = (line for line in page.splitlines() if "script" in line)
    assert row.count("|") == 7
    assert not set(row) & set("<>[]$*")
    assert "| 60% (50 to 69) | at most 10% (6 to 17) |" in row.replace("&nbsp;", " ")
    assert "old" not in page
    assert Path("page.svg").read_text().startswith("<?xml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"protocol": {"version": 0, "digest": protocol.digest()}}, "is of protocol 0"),
        ({"protocol": {"version": protocol.VERSION, "digest": "other"}}, "is of protocol"),
        ({"format_version": 99}, "Upgrade seqfool"),
        ({"track": "qa"}, "do not fit the protocol"),
        ({"hardware": None}, "is damaged"),
        ({"name": "a model"}, "would have one name"),
    ],
)
def test_a_file_that_cannot_stand_beside_the_others_is_refused(write, cli, changes, message):
    write("a.json")
    write("b.json", **{"name": "another"} | changes)
    outcome = cli("leaderboard", ".", "--out", "page.md")
    assert (outcome.status, Path("page.md").exists()) == (2, False)
    assert message in outcome.err


@pytest.mark.parametrize("own", ["page.md", "page.svg"])
def test_a_users_own_file_is_not_replaced(write, cli, own):
    write("a.json")
    Path(own).write_text("mine")
    assert cli("leaderboard", "a.json", "--out", "page.md").status == 2
    assert Path(own).read_text() == "mine"
