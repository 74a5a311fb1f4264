"""`format` changes how a prompt is laid out, and none of its words.

One edit changes one convention throughout: the separator after the keys, their case, the space
between them, the markers of the options, or the layout of JSON.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from seqfool.core.conversation import SYSTEM
from seqfool.core.edits import RewriteKind, RowToRewrite
from seqfool.core.inputs import MAIN_FIELD, Edit, is_of_the_prompt
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.rewrites import Rewrite
from seqfool.edits.layout import KEY, Option, ends_with_a_question, is_json, option_lists, texts_in

SEPARATORS = (": ", ":", " : ", ":\n", ":\t", ":: ", " - ")
CASES: tuple[Callable[[str], str], ...] = (str.upper, str.lower, str.title)
SPACINGS = ("\n", "\n\n", " \n", " ")
MARKERS = ("{}.", "{})", "({})", "{}:", "[{}]")
JSON_LAYOUTS = (
    (None, ":", ","),
    (None, ": ", ", "),
    ("  ", ": ", ","),
    ("    ", ": ", ","),
    ("\t", ": ", ","),
)
"""Each has an indent, and what follows a key and an item."""
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}\[\]:,]|[^\s{}\[\]:,"]+')

Keys = list[tuple[str, re.Match[str]]]


class Format(RewriteKind):
    name = "format"
    shows_in_a_translation = True

    def describe(self) -> str:
        return "a prompt's separators, spacing, case or option markers, or the layout of JSON"

    def objection(self, model: Model | None, language: Language) -> str | None:
        if model and model.task.quotes_its_input:
            return f"format would rightly show in the output of {model.name}."
        return super().objection(model, language)

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        texts, answers = texts_in(row.input), [each.strip("(). ") for each in row.input.choices]
        options = {
            name: [o for own in option_lists(text, answers) for o in own if o.marker]
            for name, text in texts.items()
            if not is_json(text)
        }
        keys = _keys(texts, options)
        yield [
            _changed("separator", new, [_separated(*key, new) for key in keys])
            for new in SEPARATORS
        ]
        yield [
            _changed(
                "case",
                case.__name__,
                [Edit(n, *key.span("key"), case(key["key"])) for n, key in keys],
            )
            for case in CASES
        ]
        yield [_changed("spacing", new, list(_spaced(keys, new))) for new in SPACINGS]
        # Replies cite passages as they are marked.
        marked = [
            (n, o)
            for n, own in options.items()
            for o in own
            if not re.match(r"\[\d", texts[n][o.marked[0] :])
        ]
        yield [
            Rewrite(
                [Edit(n, *o.marked, new.format(o.marker)) for n, o in marked],
                # A reply may quote an option with its marker.
                alternatives=[
                    (texts[n][slice(*o.marked)], new.format(o.marker)) for n, o in marked
                ],
                traits=[("marker", new)],
            )
            for new in MARKERS
        ]
        documents = {
            n: t.strip() for n, t in texts.items() if n not in options and not is_of_the_prompt(n)
        }
        yield [
            _changed(
                "layout",
                layout,
                [Edit(n, 0, len(texts[n]), _laid_out(t, *layout)) for n, t in documents.items()],
            )
            for layout in JSON_LAYOUTS
        ]


def _changed(what: str, new: object, edits: list[Edit]) -> Rewrite:
    return Rewrite(edits, traits=[(what, new)])


def _keys(texts: Mapping[str, str], options: Mapping[str, list[Option]]) -> Keys:
    """Find the keys of the prompt. A row's own text has some only if it is a whole prompt."""
    found = []
    for name, own in options.items():
        is_whole = name == MAIN_FIELD and (own or ends_with_a_question(texts[name]))
        if is_whole or name == SYSTEM or (is_of_the_prompt(name) and ".tool." not in name):
            markers = {option.marked[0] for option in own}
            found += [
                (name, key) for key in KEY.finditer(texts[name]) if key.start() not in markers
            ]
    return found


def _separated(name: str, key: re.Match[str], separator: str) -> Edit:
    """A key at the end of its line keeps what follows its colon."""
    start, end = key.span("colon")
    if key.string[end : end + 1] in ("", "\r", "\n"):
        return Edit(name, start, start + 1, separator.rstrip())
    return Edit(name, start, end, separator)


def _spaced(keys: Keys, spacing: str) -> Iterator[Edit]:
    for name, key in keys:
        if end := len(key.string[: key.start()].rstrip()):
            start = len(key.string[: key.start()].rstrip("\r\n"))
            yield Edit(name, max(start, end), key.start(), spacing)


def _laid_out(text: str, indent: str | None, colon: str, comma: str) -> str:
    """Lay JSON out anew. Its tokens are kept, so that no number or escape is written otherwise."""
    pieces, depth = [], 0
    for token in _JSON_TOKEN.findall(text):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        line = "" if indent is None else "\n" + indent * depth
        around = {"{": "{" + line, "[": "[" + line, ",": comma + line, ":": colon}
        pieces.append(line + token if token in ("}", "]") else around.get(token, token))
    return "".join(pieces)
