"""The demo runs for someone who has just installed seqfool."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_the_examples_never_replace_a_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("examples").status == 0
    (tmp_path / "examples/reviews.csv").write_bytes(b"my own")
    (tmp_path / "examples/black_box.py").unlink()
    again = cli("examples", "--json")
    assert contents(tmp_path / "examples") == contents(ROOT / "examples") | {
        "reviews.csv": b"my own"
    }
    assert [Path(each["file"]).name for each in again.records if each["kept"]] == ["reviews.csv"]
    assert (again.status, again.err.count("was kept")) == (0, 1)


def test_the_demo_runs_offline_from_a_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for name in ("demo-contexts.txt", "demo-sentences.txt"):  # Fewer samples take less time.
        samples = tmp_path / "site/seqfool/assets" / name
        samples.write_bytes(b"".join(samples.read_bytes().splitlines(keepends=True)[:2]))
    code = (
        "import socket; socket.socket.connect = None\n"
        "import seqfool.cli; assert '/site/' in seqfool.__file__\n"
        "seqfool.cli.app(['examples'], standalone_mode=False); seqfool.cli.main(['demo'])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert contents(tmp_path / "examples") == contents(ROOT / "examples")
    assert "did not move" in done.stdout
    assert "Spelling is difficult, which is why" in done.stdout
    folder = tmp_path / "seqfool-demo"
    page = (folder / "report.html").read_text("utf-8")
    assert page.index("fast gradient sign") < page.index(">broken<") < page.index(">withstood<")
    printed = [line for line in done.stdout.splitlines() if not line.startswith("examples")]
    for first_screen in ("\n".join(printed[:20]), page[: page.index("<h2>")]):
        assert "seqfool finds the smallest edit" in first_screen
        assert "found one typo that fools it" in first_screen
        assert "seqfool attack spell-lstm" in first_screen
    pictures = {path.stem for path in folder.glob("*.png")}
    assert pictures == {path.stem for path in folder.glob("*.svg")}
    assert len(pictures) == page.count('src="data:image/png') == 12
    assert not re.search(r'(src|href)="(?!data:)', page)
