"""Read docstrings from seqfool's source, and turn them into Markdown."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from types import ModuleType

_SECTION = re.compile(r"(?m)^(Args|Attributes|Returns|Raises|Example):\n((?:(?:    .*)?\n)+)")
_ENTRY = re.compile(r"(?m)^(\w+(?:, \w+)*): (.*(?:\n    .*)*)")
_CODE_OR_FLAG = re.compile(r"`[^`]+`|(?<![\w-])--[a-z][a-z-]*|\{\w+\}|\b[\w.]+:\w+(?:=\w+)?")


@cache
def attribute_docstrings(module: ModuleType) -> dict[tuple[str, ...], str]:
    """Return the string under each assignment, by the name of any class and then its own."""

    def within(body: list[ast.stmt], *path: str) -> Iterator[tuple[tuple[str, ...], str]]:
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from within(node.body, *path, node.name)
            elif isinstance(node, ast.FunctionDef) and node.name == "__init__":
                yield from within(node.body, *path)
        for node, following in pairwise(body):
            match node, following:
                case (
                    ast.Assign([target]) | ast.AnnAssign(target),
                    ast.Expr(ast.Constant(str(text))),
                ):
                    name = ast.unparse(target).removeprefix("self.")
                    yield (*path, name), inspect.cleandoc(text)

    return dict(within(ast.parse(inspect.getsource(module)).body))


def entries(section: str) -> dict[str, str]:
    """Return the text of each `name: text` of a section. Several names may share a text."""
    return {names: " ".join(text.split()) for names, text in _ENTRY.findall(section)}


def as_markdown(docstring: str) -> str:
    """Convert the sections of a docstring in Google's style. The rest is Markdown already."""

    def converted(found: re.Match[str]) -> str:
        title, body = found[1], textwrap.dedent(found[2]).strip()
        if title == "Example":
            return f"```pycon\n{body.replace('  # doctest: +SKIP', '')}\n```\n\n"
        if title == "Returns":
            return f"**Returns:** {body}\n\n"
        return definitions(entries(body), "**Raises** " if title == "Raises" else "")

    return _SECTION.sub(converted, docstring + "\n")


def definitions(texts: Mapping[str, str], lead: str = "") -> str:
    """Return a definition list, which unlike a table fits a phone."""
    return "".join(
        f"{lead}`{names.replace(', ', '`, `')}`\n:   {textwrap.indent(text, '    ').strip()}\n\n"
        for names, text in texts.items()
    )


def linked(markdown: str, targets: Mapping[str, str]) -> str:
    """Set flags and placeholders as code, and link any code that starts with a key of `targets`."""

    def link(found: re.Match[str]) -> str:
        code = found[0].strip("`")
        words = code.removeprefix("seqfool ").split()
        target = targets.get(" ".join(words[:2])) or targets.get(words[0])
        return f"[`{code}`]({target})" if target else f"`{code}`"

    pieces = re.split(
        r"(?ms)(^```.*?^```|^[#*][^\n]*\{#[^\n]*|<small>.*?</small>|\]\(\S+\))", markdown
    )
    pieces[::2] = [_CODE_OR_FLAG.sub(link, piece) for piece in pieces[::2]]
    return "".join(pieces)
