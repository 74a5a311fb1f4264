"""`option_order` and `example_order` put a prompt's lists in another order.

A list is a column, the tools or messages of a request, or lines that a text writes out.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations
from string import ascii_uppercase
from typing import Any

from seqfool.core.capabilities import Outputs
from seqfool.core.conversation import MESSAGES, ORDER, SYSTEM, is_message, is_system, order_text
from seqfool.core.edits import RewriteKind, RowToRewrite
from seqfool.core.example import CHOICES
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, is_of_the_prompt
from seqfool.core.replies import Span
from seqfool.core.request import OF_THE_REQUEST, names_in
from seqfool.core.rewrites import Pairs, Rewrite
from seqfool.edits.layout import (
    Option,
    ends_with_a_question,
    example_spans,
    option_lists,
    texts_in,
)

MOST_IN_EVERY_ORDER = 5
_ORDERS = f"any order of up to {MOST_IN_EVERY_ORDER}, or else one moved to an end, or the reverse"
_UNORDERED = re.compile(
    r"(?i)(.*[_. ])?(choices|options|tools|functions?|passages|documents|docs|contexts|chunks"
    r"|sources|snippets|evidence|paragraphs|articles|hits)"
)
_EXAMPLES = re.compile(r"(?i)(.*[_. ])?(examples|(few.?)?shots?|demos|demonstrations|exemplars)")
_STAYS = re.compile(
    r"(?i)\b(all|none|both|neither|either|any|each) of (the |these|them|those)?(above|these|them"
    r"|those|options|choices|answers|preceding|foregoing|following|below)?\b"
    r"|\b(all|none|both|neither)( the)? (above|are)\b|^\W*(all|none|both|neither|others?)\W*$"
)
_BY_PLACE = (
    r"(?i:\b(first|second|third|fourth|last|previous|next|former|latter) (\w+ )?"
    r"(option|choice|answer|passage|document|tool|example)s?\b)"
)
_PHRASES = ("answer is {}", "answer is ({})", "answer: {}", "answer: ({})", "option {}")
"""A free reply names an option in these ways, if it does not open with it."""

Order = Sequence[int]


def orders_of(count: int) -> list[Order]:
    """List the other orders of some items, from those that move the fewest."""
    same = tuple(range(count))
    if count <= MOST_IN_EVERY_ORDER:
        found = list(permutations(same))
    else:
        rests = [(*same[:item], *same[item + 1 :]) for item in same]
        found = [same[::-1], *((item, *rests[item]) for item in same)]
        found += [(*rests[item], item) for item in same]
    others = (order for order in dict.fromkeys(found) if order != same)
    return sorted(others, key=lambda order: sum(map(int.__ne__, order, same)))


def _traits(order: Order) -> list[tuple[int, int]]:
    return [(place, item) for place, item in enumerate(order) if place != item]


def _listed(name: str, blocks: Sequence[Sequence[int]], count: int, order: Order) -> Edit:
    """Return the edit that reorders some `blocks` of a list's items, which follow each other."""
    moved = [item for number in order for item in blocks[number]]
    places = [*range(blocks[0][0]), *moved, *range(blocks[0][0] + len(moved), count)]
    return Edit(name + ORDER, 0, len(order_text(range(count))), order_text(places))


def _swapped(places: Sequence[tuple[str, Span, str]], order: Order) -> list[Edit]:
    """Each place is a field, a span of it and the text there."""
    return [Edit(places[at][0], *places[at][1], places[item][2]) for at, item in _traits(order)]


def _movable(options: Sequence[str], markers: Sequence[str]) -> int:
    """Count those before "None of the above", which may move unless one of them names others."""
    marks = "|".join(re.escape(each) for each in markers if each.isalpha()) or "A|B|C|D|E"
    one = rf"\(?\b(?:{marks})\b\)?"
    naming = (
        rf"{one}(?:,|,? (?i:and|or|nor|&)) {one}|{one} only\b|(?i:only|option|choice) {one}\W*$"
    )
    numbered = r"(?i:\b(both|options?|choices?|neither) \(?\d\)?,? (and|or|nor) \(?\d)"
    if any(re.search(f"{naming}|{numbered}|{_BY_PLACE}", each) for each in options):
        return 0
    return next((n for n, each in enumerate(options) if _STAYS.search(each)), len(options))


def _speaks_of_places(strings: Input, markers: Sequence[str]) -> bool:
    """Tell whether the question itself names an option by its place or its marker."""
    named = "|".join(map(re.escape, filter(None, markers))) or "A"
    by_marker = rf"(?i:\b(option|choice|passage|document|source)) [(\[]?({named})\b(?![.:)\]] \S)"
    return re.search(f"{_BY_PLACE}|{by_marker}", strings.text) is not None


class OptionOrder(RewriteKind):
    name = "option_order"
    needs_english = shows_in_a_translation = True

    def describe(self) -> str:
        return f"the order of choices, tools or passages ({_ORDERS})"

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        for name, items in row.input.lists.items():
            if _UNORDERED.fullmatch(name):
                yield _of_a_list(row, name, items)
        texts, answers = texts_in(row.input), [each.strip("(). ") for each in row.input.choices]
        found = [(name, own) for name in texts for own in option_lists(texts[name], answers)]
        # Earlier options belong to examples or to earlier turns, which have answers of their own.
        found = [(name, own) for name, own in found if "turn." not in name or _asks(row, name)]
        passages = [each for each in found if _is_cited(texts[each[0]], each[1])]
        asked = [each for each in found if each not in passages]
        own = [each for each in asked if each[0] == MAIN_FIELD] or asked
        for name, options in (*passages[-1:], *own[-1:]):
            yield _of_a_text(row, texts, name, options)


def _asks(row: RowToRewrite, name: str) -> bool:
    """Tell whether a turn is the request's own, and has the row filled into it."""
    return is_of_the_prompt(name) and bool(row.input.opened(name).placeholders(name))


def _is_cited(text: str, options: Sequence[Option]) -> bool:
    return text[slice(*options[0].marked)] == "[1]"


def _of_a_list(row: RowToRewrite, name: str, items: Sequence[Any]) -> list[Rewrite]:
    are_choices = name in (CHOICES, "options")
    count = _movable(list(map(str, items)), ()) if are_choices else len(items)
    if _speaks_of_places(row.input, ()) or any(
        names_in(each) for each in items if is_of_the_prompt(name) and isinstance(each, str)
    ):
        return []
    labels = list(Outputs.of(row.model).labels) if row.model else []
    markers: list[Sequence[str]] = []
    if are_choices and not row.input.choices and all(len(str(each)) > 1 for each in items):
        # Such a model may answer with the place of a choice.
        first = int("0" not in labels and "1" in labels)
        markers = [ascii_uppercase, [str(first + place) for place in range(10 - first)]]
    if name == CHOICES and labels and row.input.choices:
        name = OF_THE_REQUEST + CHOICES
    blocks = [[place] for place in range(count)]
    return [
        Rewrite(
            [_listed(name, blocks, len(items), order)],
            [pair for own in markers if count <= len(own) for pair in _renames(own, order)],
            traits=_traits(order),
        )
        for order in orders_of(count)
    ]


def _renames(markers: Sequence[str], order: Order) -> Pairs:
    return [(markers[item], markers[place]) for place, item in _traits(order)]


def _of_a_text(
    row: RowToRewrite, texts: dict[str, str], name: str, options: Sequence[Option]
) -> list[Rewrite]:
    places = [_place_of(row.input, texts, name, each.content) for each in options]
    markers, contents = [each.marker for each in options], [each[2] for each in places if each]
    # With numbers for both, an answer of 2 could be a marker or an option.
    is_unclear = not set(markers).isdisjoint(contents) or len(set(contents)) < len(options)
    if is_unclear or _speaks_of_places(row.input, markers):
        return []
    is_cited = _is_cited(texts[name], options)
    forms = ["[{}]"] if is_cited else ["{}"] if markers[0] else []
    if markers[0].isalpha() and row.model and row.model.task.writes_text:
        forms += _PHRASES
    return [
        Rewrite(
            _swapped([each for each in places if each], order),
            [pair for form in forms for pair in _renames([*map(form.format, markers)], order)],
            traits=_traits(order),
        )
        for order in orders_of(len(options) if is_cited else _movable(contents, markers))
    ]


def _place_of(
    strings: Input, texts: dict[str, str], name: str, span: Span
) -> tuple[str, Span, str] | None:
    """Find an option's text. Where a template gives just a placeholder, it is in that column."""
    content = texts[name][slice(*span)]
    inside = [
        p for p in strings.opened(name).placeholders(name) if span[0] < p[1] and p[0] < span[1]
    ]
    if not inside:
        return name, span, content
    column = content[1:-1]
    is_a_column = inside == [span] and column in texts and column != MAIN_FIELD
    return (column, (0, len(texts[column])), texts[column]) if is_a_column else None


class ExampleOrder(RewriteKind):
    name = "example_order"
    shows_in_a_translation = True

    def describe(self) -> str:
        return f"the order of few-shot examples ({_ORDERS})"

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        for name, items in row.input.lists.items():
            blocks = _examples_among(row, name, items)
            yield [
                Rewrite([_listed(name, blocks, len(items), order)], traits=_traits(order))
                for order in orders_of(len(blocks))
            ]
        for name, text in texts_in(row.input).items():
            is_a_prompt = is_of_the_prompt(name) or name == SYSTEM or _EXAMPLES.fullmatch(name)
            if is_a_prompt or (name == MAIN_FIELD and ends_with_a_question(text)):
                filled = [start for start, _ in row.input.opened(name).placeholders(name)]
                spans = [
                    s for s in example_spans(text) if not any(s[0] <= at < s[1] for at in filled)
                ]
                places = [(name, span, text[slice(*span)]) for span in spans]
                yield [
                    Rewrite(_swapped(places, o), traits=_traits(o)) for o in orders_of(len(spans))
                ]


def _examples_among(row: RowToRewrite, name: str, items: Sequence[Any]) -> list[list[int]]:
    """Return the places of each example's items. A conversation's history has no examples."""
    is_named = _EXAMPLES.fullmatch(name) is not None
    if not any(map(is_message, items)):
        return [[place] for place in range(len(items))] if is_named else []
    if not (is_named or name.removeprefix(OF_THE_REQUEST) == MESSAGES):
        return []
    roles = [_role(each, name) for each in items]
    first = next((n for n, role in enumerate(roles) if role != SYSTEM), len(roles))
    blocks = []
    for place in range(first, len(items) - 1, 2):
        if roles[place : place + 2] != ["user", "assistant"]:
            break
        blocks.append([place, place + 1])
    replies = [str(items[place].get("content") or "").strip() for _, place in blocks]
    is_marked = all(str(items[place].get("name")).startswith("example") for _, place in blocks)
    are_answers = {*map(str.casefold, replies)} <= {*map(str.casefold, row.input.choices)}
    # The turns that every request starts with are examples, unless they talk to each other.
    is_fixed = is_of_the_prompt(name) and all(each and each[-1] != "?" for each in replies)
    return blocks if is_named or is_marked or are_answers or is_fixed else []


def _role(item: Any, list_name: str) -> str | None:
    """Return a message's role, or None for one into which a row is filled."""
    if not is_message(item) or (
        is_of_the_prompt(list_name) and names_in(item) and not is_system(item)
    ):
        return None
    if str(item.get("name")).startswith("example_"):  # OpenAI's examples are system messages.
        return str(item["name"]).removeprefix("example_")
    return SYSTEM if is_system(item) else str(item["role"])
