"""The generated references leave out nothing public, and the site's build is strict."""

import importlib
import inspect
import re
from pathlib import Path
from typing import is_typeddict

import pytest
import typer
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

import seqfool
from seqfool.cli import COMMANDS, app

ROOT = Path(__file__).parents[1]
SCRIPTS = ROOT / "scripts/manual"


@pytest.fixture(scope="module")
def generator():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(SCRIPTS)
        yield importlib.import_module("api_page")


def sections(markdown):
    """Return the text under each third-level heading that has an anchor."""
    return dict(re.findall(r"(?ms)^### [^\n]*\{#([\w.]+)\}$(.*?)(?=^###? |\Z)", markdown))


@pytest.fixture(scope="module")
def options(generator):
    return importlib.import_module("options_page").options_page({})


@pytest.fixture(scope="module")
def api(generator):
    return sections(generator.api_page())


@pytest.mark.parametrize("name", COMMANDS)
def test_each_flag_of_a_command_leads_to_its_own_help(name, options):
    section = sections(options)[name]
    entries = dict(re.findall(r"(?ms)^#### [^\n]*\{#([\w-]+)\}$(.*?)(?=^#|\Z)", options))
    anchors = dict(re.findall(r"\[`(--[\w-]+)`\]\(#([\w-]+)\)", section))
    anchors |= dict(re.findall(r"(?m)^#### `\w+ (--[\w-]+).*\{#([\w-]+)\}", section))

    def plain(text):
        return re.sub(r"\]\([^)]*\)|[\[`]", "", text)

    command = typer.main.get_command(app).get_command(None, name)
    assert " ".join(["seqfool", name, *command.collect_usage_pieces(None)]) in section
    for each in command.params:
        if each.param_type_name == "argument":
            assert plain(each.help) in plain(section)
        elif each.name != "help_all":
            assert plain(each.help) in plain(entries[anchors[each.opts[0]]]), each.name


def test_an_option_is_described_once_with_its_details_and_limits(options):
    anchors = re.findall(r"\{#([\w-]+)\}", options)
    assert len(anchors) == len(set(anchors))
    assert options.count("A query is one string") == 1
    assert "<code>max_edits=</code>: a whole number, at least 1, at most 1,000." in options


def test_every_public_name_is_there_with_its_parameters(api):
    public = {f"seqfool.{n}": getattr(seqfool, n) for n in seqfool.__all__ if n != "testing"}
    public["seqfool.testing.assert_robust"] = seqfool.testing.assert_robust
    for name, value in public.items():
        described = api[name].partition("```\n")[2]
        for parameter in inspect.signature(value).parameters if inspect.isfunction(value) else ():
            assert re.search(rf"[`\[]{parameter}[`\]]", described), (name, parameter)


def test_every_field_of_a_record_is_described(api, generator):
    records = {
        name: value.__annotations__
        for name, value in generator.documented()["Records"].items()
        if is_typeddict(value)
    }
    for cls in (seqfool.Prediction, seqfool.Result):
        records[f"seqfool.{cls.__name__}"] = cls.__annotations__
    for name, fields in records.items():
        terms = " ".join(re.findall(r"(?m)^(.*)\n:   ", api[name]))
        assert [each for each in fields if f"`{each}`" not in terms] == [], name


def build_site(root, page):
    (root / "docs").mkdir()
    (root / "docs/index.md").write_text(page)
    (root / "hook.py").write_text(
        "from outside import add_outside_files\n"
        "def on_files(files, config): add_outside_files(files, config)"
    )
    own = (ROOT / "mkdocs.yml").read_text("utf-8").partition("\nhooks:")[0]
    (root / "mkdocs.yml").write_text(f"{own}\nhooks: [hook.py]\nnav: [index.md]\ntheme: mkdocs")
    build(load_config(str(root / "mkdocs.yml")))
    return root / "build/site"


@pytest.mark.usefixtures("generator")
def test_links_out_of_the_docs_lead_to_pages_of_the_site(tmp_path):
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/a.py").write_text("<b>bold</b>")
    (tmp_path / "NEWS.md").write_text("## Old\n[home](docs/index.md#home) [all](examples)")
    site = build_site(tmp_path, "# Home\n[news](../NEWS.md#old) `[code](../NEWS.md)`")
    home, news = (site / "index.html").read_text(), (site / "repository/NEWS.html").read_text()
    assert 'href="repository/NEWS.html#old"' in home
    assert "[code](../NEWS.md)" in home
    assert 'href="../index.html#home"' in news
    assert 'href="examples/a.py.html"' in (site / "repository/examples.html").read_text()
    assert "&lt;b&gt;bold" in (site / "repository/examples/a.py.html").read_text()


@pytest.mark.usefixtures("generator")
@pytest.mark.parametrize("link", ["../GONE.md", "../NEWS.md#gone", "#gone"])
def test_a_broken_link_fails_the_build(link, tmp_path):
    (tmp_path / "NEWS.md").write_text("## Old")
    with pytest.raises(Abort):
        build_site(tmp_path, f"# Home\n[link]({link})")


def test_each_page_that_the_code_names_exists():
    files = [ROOT / name for name in ("action.yml", "Makefile", "pyproject.toml")]
    for folder in ("src", "scripts", "examples", "benchmarks", "tests"):
        files += [
            p for p in (ROOT / folder).rglob("*") if p.suffix in (".py", ".js", ".yml", ".sh")
        ]
    named = {
        (page, file.name)
        for file in files
        for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text("utf-8"))
    }
    assert named
    assert [each for each in named if not (ROOT / each[0]).exists()] == []
