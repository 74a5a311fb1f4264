"""Bring into the site each file outside `docs` that a page links to.

The pages keep plain relative links, which work on any git host. In the site, such a link leads to
a page under `repository` that shows the file, or lists the folder.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

FOLDER = "repository"
PICTURES = (".png", ".svg", ".jpg", ".gif")
_CODE_OR_LINK = re.compile(
    r"(?ms)^ *(`{3,}).*?^ *\1|`[^`\n]*`|(?<=\]\()(?P<path>[^)#\s:]+)(?=[#)])"
)


def add_outside_files(files: Files, config: MkDocsConfig) -> None:
    """Rewrite the pages' links, and add what they lead to, and what that leads to in turn."""
    docs, root = Path(config.docs_dir).resolve(), Path(config.config_file_path).resolve().parent
    waiting = [(page, docs / page.src_uri) for page in files.documentation_pages()]

    def uri_of(target: Path) -> str:
        if target.is_relative_to(docs):
            return target.relative_to(docs).as_posix()
        is_shown_as_it_is = target.suffix in (".md", *PICTURES)
        uri = f"{FOLDER}/{target.relative_to(root).as_posix()}" + ".md" * (not is_shown_as_it_is)
        if uri not in files.src_uris:
            content = target.read_bytes() if is_shown_as_it_is else _page_of(target, root)
            file = File.generated(config, uri, content=content, inclusion=InclusionLevel.NOT_IN_NAV)
            files.append(file)
            if file.is_documentation_page():
                waiting.append((file, target))
        return uri

    def relink(page: File, source: Path) -> None:
        def link(found: re.Match[str]) -> str:
            target = (source.parent / (found["path"] or "")).resolve()
            if not (found["path"] and target.exists() and root in target.parents):
                return found[0]  # MkDocs reports a link that leads nowhere.
            return Path(os.path.relpath(uri_of(target), Path(page.src_uri).parent)).as_posix()

        page.content_string = _CODE_OR_LINK.sub(link, page.content_string)

    while waiting:
        relink(*waiting.pop())


def _page_of(path: Path, root: Path) -> str:
    if path.is_dir():
        names = sorted(each.name for each in path.iterdir() if each.name[0] not in "._")
        body = "\n".join(f"- [{name}]({path.name}/{name})" for name in names)
    else:
        try:
            text = path.read_text("utf-8")
        except UnicodeError:
            text = "This file is not text. It is in the repository."
        body = f"``````{path.suffix[1:] or 'text'}\n{text.rstrip()}\n``````"
    title = path.relative_to(root).as_posix()
    return f"---\nsearch:\n  exclude: true\n---\n# {title}\n\n{body}\n"
