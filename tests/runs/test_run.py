"""A run's folder resumes and loads, and is refused to any other job."""

import errno
import json
import os
import re
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest
import toys

import seqfool
from seqfool.runs.outputs import OutputFolder

pytestmark = pytest.mark.usefixtures("without_drawing")

ROWS = [f"a good film {n}" for n in range(12)]


def attack(folder, rows=ROWS, model=toys.count_good, **options):
    return seqfool.attack(
        model, rows, out=folder, **{"method": "random", "figures": False, **options}
    )


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def expected():
    return toys.without_time(attack(None))


def test_a_folder_holds_the_run(tmp_path, expected):
    run = attack(tmp_path)
    assert toys.without_time(seqfool.load_run(tmp_path)) == expected
    assert json.loads((tmp_path / "summary.json").read_text()) == run.summary
    description = json.loads((tmp_path / "run.json").read_text())
    assert (description["format_version"], description["settings"]["method"]) == (1, "random")
    assert "torch" in description["versions"]
    assert "broke 12 of 12" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: [*lines[:5], lines[5][:40]],
        lambda lines: [*lines[:5], lines[5].rstrip()],
        lambda lines: [lines[7], b"\0\0\0\n", lines[2], lines[2]],
        lambda lines: [],
    ],
    ids=["torn line", "no line end", "holes and repeats", "empty"],
)
def test_resuming_loses_and_repeats_no_row(damage, tmp_path, expected):
    attack(tmp_path)
    path = tmp_path / "results.jsonl"
    kept = damage(path.read_bytes().splitlines(keepends=True))
    path.write_bytes(b"".join(kept))
    seen = []
    assert toys.without_time(attack(tmp_path, on_result=seen.append)) == expected
    assert [result.id for result in seen] == list(range(12))
    lines = path.read_bytes().splitlines(keepends=True)
    assert [json.loads(line)["id"] for line in lines] == list(range(12))
    assert all(line in lines for line in kept if line.endswith(b"}\n"))


def test_a_full_disk_stops_the_run_and_it_resumes(tmp_path, expected, monkeypatch):
    real_open = Path.open

    def full(path, mode="r", *arguments, **options):
        if mode == "ab" and path.exists() and path.stat().st_size > 3000:
            with real_open(path, mode) as file:
                file.write(b'{"format_version": 1, "id"')
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", full)
        with pytest.raises(seqfool.SeqfoolError, match=r"No space left.*resumes"):
            attack(tmp_path)
    assert 0 < len(seqfool.load_run(tmp_path)) < 12
    assert toys.without_time(attack(tmp_path)) == expected


SLOW_MODEL = """
import os, time
def model(texts):
    while os.path.exists("hold") and any(text.endswith(" 6") for text in texts):
        open("waiting", "w").close()
        time.sleep(0.05)
    return [[0.5, float(text.split().count("good"))] for text in texts]
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_resumes(stop, tmp_path, expected, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("slow_model.py").write_text(SLOW_MODEL)
    Path("rows.txt").write_text("\n".join(ROWS))
    Path("hold").touch()
    command = [
        "attack",
        "slow_model:model",
        "--input",
        "rows.txt",
        "--method",
        "random",
        "--alphabet",
        "letters",
        "--out",
        "run",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "seqfool", *command],
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"PYTHONHASHSEED": "123"},
        # A shell's background job starts with interrupts ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        while not Path("waiting").exists() and process.poll() is None:
            time.sleep(0.05)
        refused = cli(*command)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate()[1]
    assert (refused.status, "Another seqfool process" in refused.err) == (2, True)
    assert len(seqfool.load_run("run")) == 6
    Path("hold").unlink()
    assert "Resuming: 6 of 12" in cli(*command).err
    assert toys.without_time(seqfool.load_run("run")) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "--seed was 0"),
        ({"rows": ROWS[::-1]}, "another input"),
        ({"model": lambda texts: [[0, 1]] * len(texts)}, "another model"),
    ],
)
def test_another_runs_folder_is_refused_and_left_untouched(change, message, tmp_path):
    attack(tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(seqfool.InputError, match=message):
        attack(tmp_path, **change)
    assert snapshot(tmp_path) == before


def test_a_folder_in_use_or_with_a_strangers_files_is_refused(tmp_path):
    busy = OutputFolder(tmp_path / "busy", "other", [])
    with busy, pytest.raises(seqfool.InputError, match="is using"):
        attack(tmp_path / "busy")
    (tmp_path / "results.jsonl").write_text("mine")
    with pytest.raises(seqfool.InputError, match="something else"):
        attack(tmp_path)
    assert (tmp_path / "results.jsonl").read_text() == "mine"


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    attack(tmp_path)
    path = tmp_path / "run.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(seqfool.InputError, match="Upgrade seqfool"):
        seqfool.load_run(tmp_path)


def test_a_run_says_what_it_holds():
    run = seqfool.attack(toys.count_good, ["good", " "])
    assert re.fullmatch(r"<Run of guided on .*count_good: 1 broken, 1 error>", repr(run))


def test_the_summary():
    rows = [("good", 1), ("good a a good", 1), ("good a good a good", 1), ("bad", 1), (" ", 1)]
    run = seqfool.attack(toys.count_good, [{"text": t, "label": n} for t, n in rows], max_edits=2)
    summary = run.summary
    assert summary["counts"] == {"success": 2, "failed": 1, "robust": 0, "skipped": 1, "error": 1}
    assert (summary["clean_accuracy"], summary["accuracy_under_attack"]) == (0.75, 0.25)
    assert summary["success_by_edits"] == pytest.approx({"1": 1 / 3, "2": 2 / 3})
    assert summary["success_interval"] == pytest.approx([0.2077, 0.9385], abs=1e-4)
    assert summary["mean_edits"] == 1.5
    assert summary["mean_queries"] == pytest.approx(sum(r.queries for r in run) / 3)


def test_the_seed_changes_the_draws(expected):
    assert toys.without_time(attack(None, seed=1)) != expected


def test_rows_are_not_kept_in_memory():
    def peak(count):
        rows = ({"text": f"{n}", "label": 1, "reference": f"{n}" * 3000} for n in range(count))
        tracemalloc.start()
        run = seqfool.attack(toys.count_good, rows, position=0)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(run) == count
        return most

    peak(1)
    assert peak(600) - peak(200) < 500_000
