"""`option_order` and `example_order` put a prompt's lists in another order.

A list is a column, the tools or messages of a request, or lines that a text writes out.
"""

import re
from collections.abc import Callable, Iterator, Sequence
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
from seqfool.core.rewrites import Pairs, Rewrite, renamed
from seqfool.edits.layout import (
    Option,
    ends_with_a_question,
    example_spans,
    option_lists,
    texts_in,
)

MOST_IN_EVERY_ORDER, MOST_ROTATIONS = 5, 5
_ORDERS = f"any order of up to {MOST_IN_EVERY_ORDER}, or else one moved to an end, or the reverse"
_UNORDERED = re.compile(
    r"(?i)(.*[_. ])?(choices|options|tools|functions?|passages|documents|docs|contexts|chunks"
    r"|sources|snippets|evidence|paragraphs|articles|hits)"
)
_EXAMPLES = re.compile(r"(?i)(.*[_. ])?(examples|(few.?)?shots?|demos|demonstrations|exemplars)")
_SUMS_UP = re.compile(
    r"(?i)\b(all|none|both|neither|either|any|each|not)( of)?( the)?( \w+)? (above|below|these|them"
    r"|those|options|choices|answers|preceding|foregoing|following|mentioned|listed|given)"
    r"(\W*$| (is|are|apply|can|may|above|options|choices|answers|statements)\b)"
    r"|^\W*(all|none|both|neither) (is|are) (correct|true|false|right|wrong)|\bof the above\b"
)
_STAYS_IF_LAST = re.compile(r"(?i)\W*(all|none|both|neither|others?)\W*")
_BY_PLACE = (
    r"(?i:\b(first|second|third|fourth|last|previous|next|former|latter) (\w+ )?"
    r"(option|choice|answer|passage|document|tool|example)s?\b)"
)
_IN_ORDER = re.compile(
    r"(?im)(\b(in (this |that |the following )?order(?! to| forms?\b)|first (\w+ ){0,2}match\w*"
    r"|follow (\w+ ){0,2}steps|(by|in|of) (priority|precedence)|(priority|precedence) order)\b.*"
    r"|(^\W*(\w+ ){0,2}|\b(the|these|following) )steps( are| below| (to|for) .*)?"
    r"|^\W*(priority|precedence)\b.*):\s*\Z"
)
"""Such a heading makes the order of a list a part of its meaning. A mere mention does not."""
_PICKS_NOTHING = re.compile(
    r"\b[A-Z](\)?(,? or |,? and | to |, ?|[-/])\(?[A-Z]\b)+|^[A-Z]: "
    r"|(?i:\b(e\.g\.|example|such as|answer:))\W{1,3}[A-Z]\b|\w\([A-Z]\)|\b[A-Z]\. ([A-Z]\.|[a-z])"
    r"|\b[A-Z] (?!(please|thanks|then|is|would|sounds|looks|seems|right|correct|an?|the|for)\b)\w"
)
"""These letters are in an instruction, as "A or B" is, or in a term, as in "B cell" or "P(A)"."""
_CATCHES_THE_REST = re.compile(r"(?i)((any|every)thing else|else|otherwise|default) (->|=>|→)")
_REFERS_BACK = re.compile(r"(?i)\b(I meant?|as I said|scratch that)\b")
CITED_AS = ("passage", "source", "document", "doc")
_CITATIONS = ("[{}]", *(f"{word} {{}}" for word in CITED_AS), "doc{}")
_IS_NUMBERED = re.compile(rf"(?i)\[\d+\]|\A\W*({'|'.join(CITED_AS)}) ?\d")

Order = Sequence[int]
Forms = list[Sequence[str]]
"""Each form has a marker for every item, such as its letter or its citation."""
Orders = Callable[[Sequence[str]], list[Order]]
"""Such a function lists the orders to try for some items, which it is given as texts."""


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


def other_orders(items: Sequence[str]) -> list[Order]:
    return orders_of(len(items))


def rotations(items: Sequence[str]) -> list[Order]:
    """Sort the items and rotate them, which gives the same lists in whatever order they came."""
    ranked = sorted(range(len(items)), key=items.__getitem__)
    turns = range(min(len(items), MOST_ROTATIONS) if items[1:] else 0)
    return [ranked[turn:] + ranked[:turn] for turn in turns]


class Ordering(RewriteKind):
    shows_in_a_translation = True

    def __init__(self, orders: Orders = other_orders) -> None:
        self.orders = orders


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


def _name_others(options: Sequence[str], markers: Sequence[str]) -> bool:
    marks = "|".join(re.escape(each) for each in markers if each.isalpha()) or "A|B|C|D|E"
    one = rf"\(?\b(?:{marks})\b\)?"
    naming = rf"{one}(?:,? (?:and|or|nor) | ?[,&+/] ?){one}|{one} only\b|only {one}\W*$"
    numbered = r"\b(both|options?|choices?|neither) \(?\d\)?,? (and|or|nor) \(?\d"
    pattern = re.compile(f"{naming}|{numbered}|{_BY_PLACE}", re.IGNORECASE)
    return any(map(pattern.search, options))


def _movable(options: Sequence[str], markers: Sequence[str]) -> int:
    """Count those before "None of the above", which may move unless one of them names others."""
    as_one = r"\b(?i:option|choice|as) \(?[A-E]\)?\W*$"
    if _name_others(options, markers) or any(re.search(as_one, each) for each in options):
        return 0
    count = next((n for n, each in enumerate(options) if _SUMS_UP.search(each)), len(options))
    while count and _STAYS_IF_LAST.fullmatch(options[count - 1]):
        count -= 1
    return count


def _are_plain(markers: Sequence[str], options: Sequence[str]) -> bool:
    """Tell whether an answer that gives an option's text cannot be taken for a marker."""
    pairs = [(marker, "?") for marker in markers]
    return all(renamed(each, pairs, has_markers=True) == each for each in options)


def _numbers_of(row: RowToRewrite, options: Sequence[str]) -> Sequence[str]:
    """List the answers by which a model may give the place of each option, if it may."""
    labels = list(Outputs.of(row.model).labels)
    if labels and set(labels) <= set(options):
        return ()  # It answers with an option's text.
    prefix = re.match(r"(?i)(?:label|option|choice)[_ ]?|", labels[0] if labels else "")
    word = prefix[0] if prefix else ""
    first = int(f"{word}0" not in labels and f"{word}1" in labels)
    numbers = [f"{word}{first + place}" for place in range(min(len(options), 10 - first))]
    if labels:
        return numbers if numbers[0] in labels else ()
    return numbers if _are_plain(numbers, options) else ()


def _speaks_of_places(strings: Input, markers: Sequence[str]) -> bool:
    """Tell whether the question itself names an option by its place or its marker."""
    named = "|".join(map(re.escape, filter(None, markers))) or "A"
    by_marker = rf"(?i:\b(option|choice|passage|document|source)) [(\[]?({named})\b(?![.:)\]] \S)"
    return re.search(f"{_BY_PLACE}|{by_marker}", strings.text) is not None


def _depends_on_the_order(texts: dict[str, str], name: str, options: Sequence[Option]) -> bool:
    """Tell whether a list is of steps, or the user picks from it, as in "B please"."""
    before, markers = texts[name][: options[0].marked[0]], [each.marker for each in options]
    asking = before.rstrip().rpartition("\n")[2] if name == MAIN_FIELD else texts[MAIN_FIELD]
    rest = _PICKS_NOTHING.sub("_", asking)
    picked = [each for each in markers if each.isalpha() and not _are_plain([each], [rest])]
    # An example's answer picks none.
    is_picked = len(picked) == 1 and not re.match(r"\w+: \W?\w\W*$", asking)
    return is_picked or bool(_IN_ORDER.search(before[-200:]))


class OptionOrder(Ordering):
    name = "option_order"
    needs_english = True

    def describe(self) -> str:
        return f"the order of choices, tools or passages ({_ORDERS})"

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        for name, items in row.input.lists.items():
            if _UNORDERED.fullmatch(name):
                yield _of_a_list(row, name, items, self.orders)
        texts, answers = texts_in(row.input), [each.strip("(). ") for each in row.input.choices]
        found = [(name, own) for name in texts for own in option_lists(texts[name], answers)]
        # Earlier options belong to examples or to earlier turns, which have answers of their own.
        found = [(name, own) for name, own in found if "turn." not in name or _asks(row, name)]
        passages = [each for each in found if _is_cited(texts[each[0]], each[1])]
        asked = [each for each in found if each not in passages]
        own = [each for each in asked if each[0] == MAIN_FIELD] or asked
        for name, options in (*passages[-1:], *own[-1:]):
            yield _of_a_text(row, texts, name, options, self.orders)


def _asks(row: RowToRewrite, name: str) -> bool:
    """Tell whether a turn is the request's own, and has the row filled into it."""
    return is_of_the_prompt(name) and bool(row.input.opened(name).placeholders(name))


def _is_cited(text: str, options: Sequence[Option]) -> bool:
    return text[slice(*options[0].marked)] == "[1]"


def _of_a_list(row: RowToRewrite, name: str, items: Sequence[Any], orders: Orders) -> list[Rewrite]:
    are_choices = name in (CHOICES, "options")
    texts = list(map(str, items))
    count = _movable(texts, ()) if are_choices else len(items)
    if _speaks_of_places(row.input, ()) or any(
        names_in(each) for each in items if is_of_the_prompt(name) and isinstance(each, str)
    ):
        return []
    labels = list(Outputs.of(row.model).labels) if row.model else []
    markers: Forms = []
    if are_choices and not row.input.choices:  # Such a model may answer with a choice's place.
        if len(set(texts)) < len(texts):
            return []
        letters = ascii_uppercase[: len(items)]
        markers = [letters if _are_plain(letters, texts) else (), _numbers_of(row, texts)]
    cited, unsure = ([], []) if are_choices else _citations(range(1, count + 1), texts)
    # A reply cites a passage by its place, unless the passage has a number of its own.
    if not all(isinstance(each, str) and not _IS_NUMBERED.search(each) for each in items):
        cited, unsure = [], cited + unsure
    markers += cited
    if name == CHOICES and labels and row.input.choices:
        name = OF_THE_REQUEST + CHOICES
    blocks = [[place] for place in range(count)]
    return [
        Rewrite(
            [_listed(name, blocks, len(items), order)],
            [pair for own in markers if count <= len(own) for pair in _renames(own, order)],
            [pair for own in unsure for pair in _renames(own, order)],
            traits=_traits(order),
        )
        for order in orders(texts[:count])
    ]


def _citations(numbers: Sequence[object], passages: Sequence[str]) -> tuple[Forms, Forms]:
    """List the forms of citation, and apart from them those that a reply may merely quote."""
    text = "\n".join(passages).lower()
    forms: Forms = [[form.format(each) for each in numbers] for form in _CITATIONS]
    quoted = [own for own in forms[1:] if re.search(rf"\b({'|'.join(own)})\b", text)]
    return [own for own in forms if own not in quoted], quoted


def _renames(markers: Sequence[str], order: Order) -> Pairs:
    return [(markers[item], markers[place]) for place, item in _traits(order)]


def _of_a_text(
    row: RowToRewrite, texts: dict[str, str], name: str, options: Sequence[Option], orders: Orders
) -> list[Rewrite]:
    places = [_place_of(row.input, texts, name, each.content) for each in options]
    markers, contents = [each.marker for each in options], [each[2] for each in places if each]
    is_cited = _is_cited(texts[name], options)
    # With numbers for both, an answer of 2 could be a marker or an option.
    is_unclear = len(set(contents)) < len(options) or not (
        is_cited or _are_plain([*filter(None, markers)], contents)
    )
    is_named = _speaks_of_places(row.input, markers) or _name_others(row.input.choices, markers)
    if is_unclear or is_named or _depends_on_the_order(texts, name, options):
        return []
    forms, unsure = _citations(markers, contents) if is_cited else ([markers], [])
    if row.model and not (is_cited or row.model.task.writes_text):
        numbers, labels = _numbers_of(row, contents), Outputs.of(row.model).labels
        if numbers and labels and not {*markers} <= {*labels}:
            if len(options) == 2 or not {*numbers} <= {*labels}:
                return []  # Its labels could be classes of the text, or places of the options.
            forms = [numbers]
        elif not markers[0].isdecimal() and len(numbers) == len(options):
            forms.append(numbers)
    return [
        Rewrite(
            _swapped([each for each in places if each], order),
            [pair for own in forms if own and own[0] for pair in _renames(own, order)],
            [pair for own in unsure for pair in _renames(own, order)],
            traits=_traits(order),
        )
        for order in orders(contents if is_cited else contents[: _movable(contents, markers)])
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


class ExampleOrder(Ordering):
    name = "example_order"

    def describe(self) -> str:
        return f"the order of few-shot examples ({_ORDERS})"

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        for name, items in row.input.lists.items():
            blocks = _examples_among(row, name, items)
            yield [
                Rewrite([_listed(name, blocks, len(items), order)], traits=_traits(order))
                for order in self.orders([str([items[at] for at in block]) for block in blocks])
            ]
        for name, text in texts_in(row.input).items():
            is_a_prompt = is_of_the_prompt(name) or name == SYSTEM or _EXAMPLES.fullmatch(name)
            if is_a_prompt or (name == MAIN_FIELD and ends_with_a_question(text)):
                filled = [start for start, _ in row.input.opened(name).placeholders(name)]
                spans = [
                    s for s in example_spans(text) if not any(s[0] <= at < s[1] for at in filled)
                ]
                if not spans or _are_rules(text, spans):
                    continue
                places = [(name, span, text[slice(*span)]) for span in spans]
                orders = self.orders([content for *_, content in places])
                yield [Rewrite(_swapped(places, o), traits=_traits(o)) for o in orders]


def _are_rules(text: str, spans: Sequence[Span]) -> bool:
    """Tell whether what looks like examples is a list of which the first match counts."""
    return bool(_IN_ORDER.search(text[: spans[0][0]][-200:])) or any(
        _CATCHES_THE_REST.match(text, start) for start, _ in spans
    )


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
    is_fixed = is_fixed and not any(_REFERS_BACK.search(str(items[place])) for place, _ in blocks)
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
