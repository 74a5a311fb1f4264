"""The one sentence that says what was read."""

from collections.abc import Sequence
from contextlib import suppress

from seqfool.core.errors import InputError
from seqfool.data.columns import NO_COLUMN, listed, plain_name
from seqfool.data.contents import Contents, Fields
from seqfool.data.doubts import warn_of_unused_label
from seqfool.data.options import ROLES


def describe(name: str | None, contents: Contents, sample: Sequence[Fields]) -> str | None:
    """Say how the rows were read and which columns were used. `name` is the file's, if any.

    There is nothing to say for plain strings in Python, or if no text column was found.
    """
    used: dict[str, dict[str, None]] = {role: {} for role in ROLES}
    seen: dict[str, None] = {}
    for row in sample:
        with suppress(InputError):  # Such a row becomes an error of its own.
            names = [row.made_from.get(each) or [str(each)] for each in row.names]
            for role, at in contents.columns.locate(row.names, row.roles).items():
                used[role] |= dict.fromkeys(names[at])
            seen |= dict.fromkeys(name for own in names for name in own if name.strip())
    if not used["text"] and (name is None or sample):
        return None
    start = f"Read {name} as {contents.kind}" if name else f"Read {contents.kind}"
    if details := [*contents.details, *dict.fromkeys(row.layout for row in sample if row.layout)]:
        start += f" ({', '.join(details)})"
    parts = [f"{role} from {listed(list(names))}" for role, names in used.items() if names]
    taken = {name for names in used.values() for name in names}
    unused = [each for each in seen if not {each, each.partition(".")[0]} & taken]
    by_name = {plain_name(each): each for each in unused}
    if ids := next((by_name[n] for n in contents.columns.id_names if n in by_name), None):
        parts.append(f"ids from {ids!r}")
        unused.remove(ids)
    elif not (used["label"] or used["reference"] or contents.columns.id_names):
        parts.append("no labels")
        if contents.columns.named.get("label") != NO_COLUMN:
            warn_of_unused_label(unused)
    if contents.columns.id_names and "title" in by_name and "question" not in used["text"]:
        parts.append(f"titles from {by_name['title']!r}")
        unused.remove(by_name["title"])
    ending = f"; other columns: {listed(unused)}." if unused else "."
    return f"{start}: {', '.join(parts)}{ending}"
