"""The manual's commands and examples run, and its links lead somewhere.

`sh` and `python` blocks run. A command must end with status 0, unless its comment gives another, as
in `# fails, with status 1`. `console` and `py` blocks need a user's own files or server, so they
are only parsed.
"""

import ast
import inspect
import re
import shlex
import shutil
from functools import cache, reduce
from pathlib import Path
from string import Template

import pytest
import typer

import seqfool
import seqfool.testing
from seqfool.cli import _repeat_to, app
from seqfool.models.backends.huggingface import loading

ROOT = Path(__file__).parents[1]
FIRST_PAGES = [ROOT / "README.md", ROOT / "docs/tutorial.md"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FEW_ROWS = "text,label", "the beds were very comfortable", "the sheets were stained"
"""On these rows of the hotel's reviews, each gate has the verdict that it has on all."""


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, *languages):
    found = re.findall(r"(?ms)^( *)```(\w*)\n(.*?)^ *```", page.read_text("utf-8"))
    return [
        (language, re.sub(f"(?m)^{indent}", "", block))
        for indent, language, block in found
        if language in languages
    ]


def commands(block, variables):
    """Yield the arguments of each seqfool command, and the status that it must end with."""
    for line in block.replace("\\\n", " ").splitlines():
        if assigned := re.fullmatch(r"(\w+)=(\S+)", line):
            variables[assigned[1]] = assigned[2]
        elif line.startswith("seqfool "):
            words = shlex.split(Template(line).safe_substitute(variables), comments=True)
            end = next((at for at, word in enumerate(words) if word in ("|", ">", "&&")), None)
            status = re.search(r" # .*\bstatus (\d)", line)
            yield words[1:end], int(status[1]) if status else 0


@cache
def command_named(name):
    return typer.main.get_command(app).get_command(None, name)


def check_command(arguments):
    if not {"--help", "--help-all", "--version"} & set(arguments):
        name, *rest = _repeat_to(arguments)
        command_named(name).make_context(name, rest)


def check_calls(code):
    """Each `seqfool.name` must exist, and take the keywords that it is called with."""
    for call in (each for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Call)):
        if re.fullmatch(r"seqfool(\.\w+)+", name := ast.unparse(call.func)):
            function = reduce(getattr, name.split(".")[1:], seqfool)
            keywords = {each.arg: None for each in call.keywords if each.arg}
            inspect.signature(function).bind_partial(**keywords)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_page_names_only_real_files_commands_and_options(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link
    for _, block in blocks(page, "sh", "console"):
        for arguments, _ in commands(block, {}):
            check_command(arguments)
    for _, block in blocks(page, "python", "py"):
        check_calls(block)


def test_a_wrong_option_is_noticed():
    with pytest.raises(Exception, match="No such option"):
        check_command(["audit", "my-model", "--fail-below", "0.5"])
    with pytest.raises(TypeError, match="fail_below"):
        check_calls("print(seqfool.audit(model, rows, fail_below=0.5))")


@pytest.fixture
def run_page(cli, tmp_path, monkeypatch, default_alphabet):
    """Return a function that runs a page in `tmp_path`, and lists the statuses of its commands."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("seqfool.commands.attack.figures.ROWS_MEASURED", 1)  # Each takes seconds.
    # `serve` gets as far as its address, and then returns.
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr("webbrowser.open", lambda _: True)

    def run(page):
        variables, statuses = {}, []
        for language, block in blocks(page, "sh", "python"):
            if language == "python":
                exec(block, defined := {})
                for name in filter(re.compile("test_").match, list(defined)):
                    defined[name]()
                continue
            for arguments, status in commands(block, variables):
                if arguments[0] != "demo":  # It is slow, and has a test of its own.
                    outcome = cli(*arguments)
                    assert outcome.status == status, (arguments, outcome.out, outcome.err)
                    assert not status or "Fail" in outcome.out, "An error is no failed gate."
                    assert "skipped, not attacked" not in outcome.out or "--input" in arguments
                    statuses.append(status)
        return statuses

    return run


@pytest.mark.hub
@pytest.mark.parametrize("page", [each for each in PAGES if each not in FIRST_PAGES], ids=name_of)
def test_a_page_runs(page, run_page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run_page(page)


@pytest.mark.hub
def test_the_readme_and_the_tutorial_run_without_a_clone(run_page, tmp_path_factory, monkeypatch):
    bundled = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("wheel") / "examples")
    reviews = bundled / "hotel-reviews.csv"
    rows = reviews.read_text("utf-8").splitlines(keepends=True)
    reviews.write_text("".join(row for row in rows if row.startswith(FEW_ROWS)), "utf-8")
    monkeypatch.setattr("seqfool.commands.examples.bundled_folder", lambda: bundled)
    load, loaded = loading.from_pretrained, {}

    def load_once(name, request):
        return loaded.get(name) or loaded.setdefault(name, load(name, request))

    monkeypatch.setattr(loading, "from_pretrained", load_once)
    readme, tutorial = FIRST_PAGES
    assert 1 in run_page(tutorial), "One of its gates fails."
    assert run_page(readme) == [0]  # It resumes the tutorial's audit.
