"""Results can be read in a browser and in a notebook."""

import os
import shutil
import subprocess

import pytest
import toys

import seqfool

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
