"""`format` changes how a prompt is laid out, and none of its words.

One edit changes one convention throughout: the separator after the keys, their case, the space
between them, the markers of the options, or the layout of JSON.

What the reply is read by stays as it is, or a model that copies the new form would be marked wrong
for it: a key that the reply must write, a marker that its answer must show, and a stop string.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import regex

from seqfool.core.conversation import SYSTEM
from seqfool.core.edits import RewriteKind, RowToRewrite
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, in_order, is_of_the_prompt
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.rewrites import Rewrite, rewritten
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
_GIVES_THE_REPLY_A_FORM = re.compile(
    r"(?i)\b(?:format\w*|form|structure|template|as follows|like (?:this|so)|(?:these|following"
    r"|two|three|own|separate) (?:lines?|fields|headings|sections)|(?:end|begin|start|finish|reply"
    r"|respond|answer|output|write|return)\w* (?:\w+ )?(?:with|in|as|using|exactly)\b[^.\n]*:\n)"
)
_IS_A_BLANK = re.compile(r"<[^>\n]+>|\[[^]\n]+\]|\.\.\.|\$[A-Z]+")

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
        if not (stops := _settings(row, "stop")):
            yield from self._layouts(row)
            return
        before = _stops_in(row.input, stops)
        for listed in self._layouts(row):
            edited = (rewritten(row.input, in_order(each.edits), [each]) for each in listed)
            yield [each.rewrites[0] for each in edited if _stops_in(each, stops) == before]

    def _layouts(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        texts, answers = texts_in(row.input), [each.strip("(). ") for each in row.input.choices]
        options = {
            name: [o for own in option_lists(text, answers) for o in own if o.marker]
            for name, text in texts.items()
            if not is_json(text)
        }
        rules = _settings(row, "stop|grammar|regex|answer_pattern|answer_path")
        found = _keys(texts, options)
        needed = _needed(row, texts, found, rules)
        keys = [(name, key) for name, key in found if key["key"] not in needed]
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
        # A key that joined the line of an answer would be read as a part of that answer.
        spacings = [each for each in SPACINGS if "\n" in each or not needed]
        yield [_changed("spacing", new, list(_spaced(keys, new))) for new in spacings]
        # Replies cite passages as they are marked.
        marked = [
            (n, o)
            for n, own in options.items()
            for o in own
            if not re.match(r"\[\d", texts[n][o.marked[0] :])
        ]
        markers = () if _markers_are_needed(row, texts, marked, rules) else MARKERS
        yield [
            Rewrite(
                [Edit(n, *o.marked, new.format(o.marker)) for n, o in marked],
                # A reply may quote an option with its marker.
                alternatives=[
                    (texts[n][slice(*o.marked)], new.format(o.marker)) for n, o in marked
                ],
                traits=[("marker", new)],
            )
            for new in markers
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


def _settings(row: RowToRewrite, names: str) -> list[str]:
    """List the strings of those options, and fields of the request, whose names match."""

    def within(value: Any, is_named: bool) -> Iterator[str]:
        if isinstance(value, Mapping):
            for name, each in value.items():
                yield from within(each, is_named or bool(re.search(names, str(name), re.I)))
        elif isinstance(value, list | tuple):
            for each in value:
                yield from within(each, is_named)
        elif is_named and isinstance(value, str) and value:
            yield value

    request, options = row.input.template.request, row.model.use.settings if row.model else {}
    return list(within([options, request and json.loads(request.written)], False))


def _stops_in(strings: Input, stops: Sequence[str]) -> list[int]:
    return [sum(text.count(stop) for text in texts_in(strings).values()) for stop in stops]


def _needed(
    row: RowToRewrite, texts: Mapping[str, str], keys: Keys, rules: Sequence[str]
) -> set[str]:
    """Find the keys that a rule or an instruction names, and those that a reply would write."""
    # In a pattern, "[Aa]nswer" is a word, and "[A-D]" and "\s" are none.
    plain = re.sub(r"\\[a-zA-Z]|\[(\w)\w\]|\[[^]]*\]", lambda m: m[1] or " ", " ".join(rules))
    words = set(re.findall(r"[a-z]+", plain.lower()))
    whole, names = "\n".join(texts.values()), [key["key"] for _, key in keys]
    given = {key["key"] for name, key in keys if _heads_the_row(row, name, key, keys)}
    needed = set()
    for at, (_, key) in enumerate(keys):
        name, is_in_an_example = key["key"], not set(names[: at + 1]).isdisjoint(names[at + 1 :])
        mentions = re.findall(rf"\b{name}:|[\"'`\u201c]{name}[\"'`\u201d]", whole)
        is_asked_for = _GIVES_THE_REPLY_A_FORM.search(key.string, 0, key.end() + 1)
        is_written = is_asked_for or is_in_an_example or _is_a_reply(row, key.string)
        if (
            words.intersection(name.lower().split())
            or len(mentions) > names.count(name)
            or _IS_A_BLANK.match(key.string, key.end())
            or (is_written and name not in given)
        ):
            needed.add(name)
    return needed


def _heads_the_row(row: RowToRewrite, name: str, key: re.Match[str], keys: Keys) -> bool:
    """Tell whether the row's own text follows a key, or the reply does at once."""
    later = [other for own, other in keys if own == name and other.start() > key.start()]
    end = later[0].start() if later else len(key.string)
    if name == MAIN_FIELD:  # The last block of a whole prompt is the row's.
        names = [other["key"] for other in later]
        return len({key["key"], *names}) > len(names) and ends_with_a_question(key.string)
    filled = row.input.opened(name).placeholders(name)
    is_open = not key.string[key.end() :].strip() and (filled or name != SYSTEM)
    return bool(is_open) or any(
        key.end() <= start < end and "\n\n" not in key.string[key.end() : start].lstrip()
        for start, _ in filled
    )


def _is_a_reply(row: RowToRewrite, text: str) -> bool:
    said = (each for each in row.input.messages() if each["role"] == "assistant")
    return any(each.get("content") == text for each in said)


def _markers_are_needed(
    row: RowToRewrite,
    texts: Mapping[str, str],
    marked: Sequence[tuple[str, Option]],
    rules: Sequence[str],
) -> bool:
    """Tell whether a pattern, a choice or an instruction has a marker with its brackets or stop."""
    forms = [texts[name][slice(*option.marked)] for name, option in marked]
    marks = set(re.sub(r"\w", "", "".join(forms)))
    in_rules = regex.findall(
        r"\\([].()[])|\[([.:()]+)\]|(?<!\(\?[a-z]*)(?<!\w)(:)", " ".join(rules)
    )
    whole = "\n".join([*texts.values(), *row.input.choices])
    is_quoted = any(
        len(regex.findall(rf"(?<![\w(]){regex.escape(form)}", whole)) > forms.count(form)
        for form in forms
    )
    return is_quoted or not marks.isdisjoint("".join(map("".join, in_rules)))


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
