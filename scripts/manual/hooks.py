"""MkDocs calls this to fill in the two references, and to add the files outside `docs`."""

from api_page import api_page, api_targets
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page
from options_page import options_page
from outside import add_outside_files

GENERATED = {
    "reference/options.md": lambda: options_page(api_targets("api.md")),
    "reference/api.md": api_page,
}
MARK = "<!-- The site has the generated reference in place of what follows. -->"
BOOSTS = {"how-to/": 3, "tutorial": 3, "reference/": 2, "architecture": 0.3, "repository/": 0.3}
"""The search puts the pages for users before those for contributors."""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for uri, generate in GENERATED.items():
        page = files.src_uris[uri]
        page.content_string = page.content_string.partition(MARK)[0] + generate()
    add_outside_files(files, config)
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> None:
    for start, boost in BOOSTS.items():
        if page.file.src_uri.startswith(start):
            page.meta.setdefault("search", {"boost": boost})
