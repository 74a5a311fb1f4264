"""The manual's commands and examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.hub
@pytest.mark.usefixtures("default_alphabet")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_links(page, cli, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("seqfool.commands.attack.figures.ROWS_MEASURED", 1)  # Each takes seconds.
    # `serve` gets as far as its address, and then returns.
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr("webbrowser.open", lambda _: True)
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, {})
            continue
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("seqfool ") and "demo" not in line:
                outcome = cli(*shlex.split(line, comments=True)[1:])
                assert outcome.status == 0, (line, outcome.err)
                assert "skipped, not attacked" not in outcome.out or "--input" in line, line
