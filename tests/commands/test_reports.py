import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import toys

import seqfool

ROOT = Path(__file__).parents[2]
CLOSE_LOOK = {"top", "gradient", "steps", "confidence", "methods"}


def stems(folder, suffix):
    return {path.stem for path in folder.glob(f"*.{suffix}")}


def test_the_demo_runs_offline_from_a_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    code = (
        "import socket; socket.socket.connect = None\n"
        "import seqfool.cli; assert '/site/' in seqfool.__file__; seqfool.cli.main(['demo'])"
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
    assert "did not move" in done.stdout
    assert "Spelling is difficult, which is why" in done.stdout
    folder = tmp_path / "seqfool-demo"
    page = (folder / "report.html").read_text("utf-8")
    assert page.index("fast gradient sign") < page.index(">broken<") < page.index(">withstood<")
    assert stems(folder, "png") == stems(folder, "svg")
    assert len(stems(folder, "png")) == page.count('src="data:image/png') == 12
    assert not re.search(r'(src|href)="(?!data:)', page)


@pytest.mark.parametrize(
    ("name", "text", "figures"),
    [
        ("ptb-lstm", "it cost $ 5 or $ \\frac", CLOSE_LOOK),
        ("spell-lstm", "\u4f60 it is so", CLOSE_LOOK | {"attention", "fragility", "plane"}),
        ("gpt", "the film is", CLOSE_LOOK - {"methods"}),
        ("t5", "the film is good", {"gradient", "steps"}),
        ("scores", "good", {"top", "confidence"}),
    ],
)
def test_an_attack_draws_the_figures_that_fit(name, text, figures, tmp_path):
    seqfool.attack(toys.model(name), text, out=tmp_path)
    assert stems(tmp_path, "png") == stems(tmp_path, "svg") == figures


def test_a_failed_attack_has_a_report_too(tmp_path):
    seqfool.attack("ptb-lstm", "no it was", method="fgsm", epsilon=0.001, position=2, out=tmp_path)
    assert "did not move" in (tmp_path / "report.html").read_text("utf-8")
    assert "steps" in stems(tmp_path, "png")


def test_several_runs_are_compared(tmp_path, cli):
    for method in ("guided", "random"):
        rows = ["good", "so good"]
        seqfool.attack(toys.count_good, rows, method=method, out=tmp_path / method, figures=False)
    assert (
        cli("report", tmp_path / "guided", tmp_path / "random", "--out", tmp_path / "a.html").status
        == 0
    )
    assert re.findall(
        r"<tr><td>(\w+)</td><td>2</td><td>100.0%", (tmp_path / "a.html").read_text()
    ) == ["guided", "random"]


USE_THE_PAGE = """<script>
const [search, status, order] = document.querySelectorAll(".controls > *");
const after = (control, value) => {
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
  return [...document.querySelectorAll(".browser li")].map((item) => item.dataset.id).join();
};
const seen = [after(search, "<SCRIPT>"), after(search, "good film 17"), after(search, ""),
  after(order, "-edits").split(",")[0], after(status, "error"), window.hacked === undefined];
document.body.textContent = "SEEN " + seen.join(" | ");
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_the_page_searches_filters_and_sorts_in_a_browser(tmp_path):
    markup = "good <script>hacked=1</script><img src=x onerror='hacked=1'>"
    rows = [markup, "good a a good", " ", *(f"good film {n}" for n in range(3, 30))]
    seqfool.attack(toys.count_good, rows, out=tmp_path, figures=False)
    page = tmp_path / "report.html"
    page.write_text(page.read_text("utf-8") + USE_THE_PAGE, "utf-8")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", "--dump-dom", *(f"--disable-{each}" for each in quiet)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "SEEN 0 | 17 | 0,1,2,3,4,5,6,7,8,9 | 1 | 2 | true" in dom


def test_results_display_in_a_notebook_as_text():
    markup = "good <script>hacked=1</script>\u200b"
    run = seqfool.attack(toys.count_good, [markup, *["good"] * 11], edits="substitute")
    for shown in (run, run[0], seqfool.predict(toys.count_good, markup)[0]):
        html = shown._repr_html_()
        assert "<script" not in html
        assert "&lt;script&gt;hacked=1&lt;/script&gt;&lt;U+200B&gt;" in html
    assert run._repr_html_().count("<ins>") == 10
    assert "And 2 more." in run._repr_html_()
