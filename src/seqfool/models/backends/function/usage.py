"""Follow a function's argument through its code, and through the functions that it is passed to.

Each use is evidence of the argument's type. Some uses need a type, as `x.lower()` does, and others
only suggest one, as a loop does, since a string has items too. So does what the function returns:
a function of a list cannot give one number. Neither the function nor any property is run.
"""

import inspect
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import partial, reduce
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from seqfool.models.backends.function.bytecode import (
    Frame,
    Inner,
    Interpreter,
    Known,
    Listed,
    Value,
)
from seqfool.models.backends.function.signatures import (
    MESSAGES,
    OBJECT,
    ROW,
    ROWS,
    TEXT,
    TEXTS,
    annotated_as,
    hinted_by,
    is_general_code,
    named_as,
    package_of,
    taken_by_a_library,
)

DEEPEST_CALL, MOST_CALLS, KEYS_READ = 8, 200, 50
_PAIR = "pair"
_OF_A_CHARACTER = re.compile(r"is[a-z]+|lower|upper|casefold|swapcase|encode|strip")
_OF_A_LIST = ("predict_proba", "decision_function", "join")
_OF_ARRAYS = ("numpy.", "torch.", "scipy.", "pandas.")
_MAKES_A_LIST = re.compile(
    r"builtins\.(list|tuple)|\w+\.(array|asarray|Series|v?stack|tensor|tqdm)"
)
_GIVES_ONE = re.compile(r"builtins\.(int|float|bool|any|all|min|max|round|hash|str\.\w+)")
_HAS_A_SIZE = re.compile(r"builtins\.range|[\w.]+\.(zeros|ones|full|empty|tile|rand)")


class Weight(IntEnum):
    """Evidence is taken in this order."""

    NEEDED = auto()
    NAMED = auto()
    RETURNED = auto()
    SUGGESTED = auto()
    ALLOWED = auto()


class Shape(Enum):
    ONE = "one answer"
    RECORD = "a dict"
    COUNT = "the argument's length"
    EACH = "a list with an answer for each of the argument's items"
    ANSWERS = "what a library gave, with an answer for each text if it was given several"


@dataclass(frozen=True)
class Own:
    """This is the argument, or at depth 1 one of its items, and so on."""

    depth: int = 0


@dataclass(frozen=True)
class Over:
    """This is an iterable of any length."""

    item: Value


@dataclass(frozen=True)
class Member:
    """This is a method, or an attribute that only running code could find."""

    owner: Value
    name: str


def _is_of(value: Value, *types: type) -> bool:
    return isinstance(value, Known) and issubclass(type(value.value), types)


def _is_one(value: Value) -> bool:
    if isinstance(value, Listed):  # A tuple may be the labels and the scores of a list.
        return any(map(_is_one, value.items)) if value.is_a_tuple else bool(value.items)
    return value in (Shape.ONE, Shape.RECORD, Shape.COUNT) or _is_of(value, str, int, float, dict)


def _holds_the_argument(value: Value) -> bool:
    if isinstance(value, Listed | Over):
        return any(map(_holds_the_argument, getattr(value, "items", None) or [_item_of(value)]))
    return isinstance(value, Own) or value is Shape.COUNT


def _item_of(value: Value) -> Value:
    match value:
        case Own(depth):
            return Own(depth + 1)
        case Over(item) | Listed([item, *_]):
            return item
        case Known(list([item, *_]) | tuple([item, *_])):
            return Known(item)
    return None


def _looked_up(owner: Any, name: str) -> Value:
    """Find an attribute without running any code."""
    own = vars(owner) if inspect.getattr_static(owner, "__dict__", None) else {}
    if name in own.get("_modules", ()):  # PyTorch keeps a network's parts apart.
        return Known(own["_modules"][name])
    with suppress(AttributeError):
        found = inspect.getattr_static(owner, name)
        if isinstance(found, staticmethod | classmethod | MemberDescriptorType):
            is_a_class = isinstance(owner, type)
            return Known(found.__get__(*((None, owner) if is_a_class else (owner, type(owner)))))
        if name in own or not hasattr(type(found), "__get__"):
            return Known(found)
    return Member(Known(owner), name)


def _titles(callee: Value) -> list[str]:
    """Name a callee as `package.function`, or as `package.Class.method` for each of its classes."""
    match callee:
        case Member(Known(ModuleType() as module), name):
            return [f"{module.__name__.partition('.')[0]}.{name}"]
        case Member(Known(owner), name):
            return [f"{package_of(kind)}.{kind.__name__}.{name}" for kind in type(owner).__mro__]
        case Known(value) if hasattr(value, "__objclass__"):
            return [f"{package_of(value.__objclass__)}.{value.__qualname__}"]
        case Known(value):
            return [f"{package_of(value)}.{getattr(value, '__name__', '')}"]
    return []


class Usage(Interpreter):
    """Gather the evidence. With `pairs`, TEXT stands for one pair, and TEXTS for a list of them."""

    def __init__(self, function: Any, pairs: bool) -> None:
        self.evidence: defaultdict[Weight, list[set[str]]] = defaultdict(list)
        self.is_passed_on = False
        """If true, the argument reaches code that was not read."""
        self._pairs, self._depth, self._calls = pairs, 0, 0
        returned = self.call(Known(function), [Own()], {})
        if _is_one(returned):
            self.evidence[Weight.RETURNED].append({TEXT, ROW})
        elif returned in (Shape.EACH, Shape.ANSWERS):
            is_plain = returned is Shape.EACH and not pairs
            self.evidence[Weight.NAMED if is_plain else Weight.SUGGESTED].append({TEXTS})
        elif not isinstance(returned, Own):
            self._pass_on(returned)

    def _note(self, value: Value, kinds: set[str], weight: Weight = Weight.NEEDED) -> None:
        """Note that a value is of one of these kinds, and so what the argument is."""
        if isinstance(value, Listed | Over) and kinds == {TEXTS}:
            self._note(_item_of(value), {_PAIR if self._pairs else TEXT}, weight)
        elif isinstance(value, Own):
            meant: dict[tuple[int, str], set[str]] = {(0, kind): {kind} for kind in kinds - {_PAIR}}
            if self._pairs:
                meant = {(0, kind): {TEXT} for kind in (TEXT, _PAIR)} | {(1, TEXT): {TEXT}}
                meant |= {at: {TEXTS} for at in ((0, TEXTS), (1, _PAIR), (1, TEXTS), (2, TEXT))}
            else:
                meant |= {(1, TEXT): {TEXTS}, (1, ROW): {MESSAGES, ROWS}, (1, MESSAGES): {MESSAGES}}
            if found := {each for kind in kinds for each in meant.get((value.depth, kind), ())}:
                self.evidence[weight].append(found)

    def _note_a_string(self, value: Value) -> None:
        """Note a use that one character would fit too, so that of an item it says little."""
        is_an_item = value == Own(1) and not self._pairs
        self._note(value, {TEXT}, Weight.SUGGESTED if is_an_item else Weight.NEEDED)

    def _note_a_key(self, value: Value, table: Any) -> None:
        """Note a look-up. In an alphabet, an item of the argument is one of its characters."""
        keys = [] if isinstance(table, list | tuple) else list(islice(table, KEYS_READ))
        if value == Own(1) and 2 * sum(type(e) is str and len(e) == 1 for e in keys) > len(keys):
            self._note(Own(), {TEXT})
        else:
            self._note_a_string(value)

    def _note_a_name(self, value: Value, name: str) -> None:
        kinds = {MESSAGES} if name == MESSAGES else named_as(name) or hinted_by(name) & {TEXT}
        is_a_pair = self._pairs and name == _PAIR
        self._note(value, {_PAIR} if is_a_pair else kinds, Weight.SUGGESTED)

    def _pass_on(self, *values: Value) -> None:
        for value in values:
            self.is_passed_on |= _holds_the_argument(value)
            if isinstance(value, Listed) and not value.is_a_tuple and len(value.items) == 1:
                self._note(value, {TEXTS}, Weight.SUGGESTED)
                self._pass_on(*value.items)
            if isinstance(value, Inner):  # It is a callback, which may use the argument.
                self._walk(value, {})

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Known):
            return _looked_up(owner.value, name)
        if owner in (Shape.ONE, Shape.ANSWERS):
            return Shape.ONE if name in ("item", "squeeze") else None if name == "items" else owner
        if isinstance(owner, Own):
            types = {TEXT: str, TEXTS: list, ROW: dict}
            kinds = {kind for kind, own in types.items() if hasattr(own, name)}
            if kinds == {TEXT} and _OF_A_CHARACTER.fullmatch(name):
                self._note_a_string(owner)
            elif not (TEXT in kinds and TEXTS in kinds):
                self._note(owner, kinds | {MESSAGES} if TEXTS in kinds else kinds)
            if TEXT in kinds:
                return Shape.ONE
            self._pass_on(owner)
        return Member(owner, name)

    def mapping(self, keys: list[Value], values: list[Value]) -> Value:
        for key, value in zip(keys, values, strict=False):
            self._note_a_name(value, key.value if _is_of(key, str) else "")
        self._pass_on(*values)
        return Shape.RECORD

    def unpacked(self, value: Value, count: int) -> list[Value]:
        if isinstance(value, Listed) and len(value.items) == count:
            return list(value.items)
        if count == 2:
            self._note(value, {_PAIR})
        return [value if value is Shape.ANSWERS else _item_of(value)] * count

    def operation(self, name: str, *operands: Value) -> Value:
        match name, *operands:
            case "next", iterated:
                if iterated in (Own(), Shape.ANSWERS):
                    self.evidence[Weight.SUGGESTED].append({TEXTS})
                return _item_of(iterated)
            case "comprehension", iterated:
                return Shape.EACH if iterated in (Own(), Over(Own(1)), Shape.EACH) else None
            case "spread", Own(depth) if self._pairs:
                return Listed((Own(depth + 1),) * 2)
            case "format", *_:
                for each in operands:
                    self._note(each, {TEXT}, Weight.SUGGESTED)
                return Known("")
            case "either", one, other:
                return self._either(one, other)
            case "[]", container, key:
                return self._subscript(container, key)
            case "**", _, Own() as given:
                self._note(given, {ROW})
            case "in" | "==", one, other:
                return self._compared(name, one, other)
            case "+", Listed(first), Listed(more):
                return Listed(first + more)
            case ("+", Own() as own, other) | ("+", other, Own() as own):
                if _is_of(other, str):
                    self._note_a_string(own)
                    return Known("")
                if isinstance(other, Listed) or _is_of(other, list):
                    self._note(own, {TEXTS, MESSAGES})
            case "%", Known(str()), given:
                return self.operation("format", *getattr(given, "items", [given]))
            case ("*", Listed(), Shape.COUNT) | ("*", Shape.COUNT, Listed()):
                return Shape.EACH
            case _, Listed(), _:
                pass
            case _, one, other if name not in ("store", "**") and _is_one(one) and _is_one(other):
                return Known("") if _is_of(one, str) else Shape.ONE
        self._pass_on(*operands)
        return Shape.ANSWERS if Shape.ANSWERS in operands else None

    def _either(self, one: Value, other: Value) -> Value:
        if one == other:
            return one
        for own, rest in ((one, other), (other, one)):
            if own in (Own(), Over(Own(1))) and rest == Listed((Own(),)):
                self.evidence[Weight.ALLOWED].append({TEXT})  # It puts one text in a list itself.
                return Shape.ANSWERS
            is_empty = rest == Listed(()) or (isinstance(rest, Known) and rest.value is None)
            if is_empty or (isinstance(own, Own) and not isinstance(rest, Listed)):
                return own
        self._pass_on(one, other)
        return Shape.ONE if _is_one(one) and _is_one(other) else None

    def _compared(self, name: str, one: Value, other: Value) -> Value:
        if name == "in" and _is_of(other, dict, set, frozenset, str):
            self._note_a_key(one, other.value)
        for own, rest in ((one, other), (other, one)):
            if _is_of(rest, str) or (own is other and name == "in" and own != Own()):
                self._note(own, {TEXT}, Weight.SUGGESTED)
        is_plain = all(_is_one(each) or isinstance(each, Own) for each in (one, other))
        return Shape.ONE if is_plain or name == "in" else one if one is Shape.ANSWERS else None

    def _subscript(self, container: Value, key: Value) -> Value:
        if isinstance(container, Own) and _is_of(key, str):
            is_a_turn = container.depth and key.value in ("role", "content")
            self._note(container, {MESSAGES if is_a_turn else ROW})
            return None
        if _is_of(key, slice) or container is Shape.ONE:
            return container if not isinstance(container, Known | Listed) else None
        if container is Shape.ANSWERS:
            return Shape.ONE if _is_of(key, int, tuple) else container
        if isinstance(container, Listed) and _is_of(key, int):
            return next(iter(container.items[key.value :]), None)
        if isinstance(container, Known) and type(container.value) in (dict, list, tuple):
            self._note_a_key(key, container.value)
            with suppress(AttributeError, LookupError, TypeError):
                return Known(container.value[key.value])
            return Shape.ONE if _is_one(key) and _is_one(_item_of(container)) else None
        self._pass_on(key)
        return _item_of(container)

    def call(self, callee: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        match callee:
            case Inner(code):
                return self._walk(callee, dict(zip(code.co_varnames, arguments, strict=False)))
            case Known(partial() as own):
                preset = {name: Known(each) for name, each in own.keywords.items()}
                given = [*map(Known, own.args), *arguments]
                return self.call(Known(own.func), given, preset | keywords)
            case Known(MethodType() | BuiltinFunctionType() as own) if not isinstance(
                own.__self__, ModuleType | None
            ):
                method, callee = (
                    getattr(own, "__func__", None),
                    Member(Known(own.__self__), own.__name__),
                )
            case Known(own) if not (inspect.isroutine(own) or isinstance(own, type)):
                method, callee = _method(own, "__call__"), Member(callee, "__call__")
            case Member(Known(owner), name):
                method = _method(owner, name)
            case _:
                method = None
        given, titles = [*arguments, *keywords.values()], _titles(callee)
        if kinds := taken_by_a_library(titles):
            return self._library(kinds, titles[0], given)
        if any(_holds_the_argument(each) or each is Shape.ANSWERS for each in given):
            with suppress(_NotReadError):
                if method:
                    return self._follow(method, [callee.owner, *arguments], keywords)
                return self._follow(getattr(callee, "value", None), arguments, keywords)
        for name, value in keywords.items():
            self._note_a_name(value, name)
        return self._built_in(callee, titles, arguments or [None], given)

    def _library(self, kinds: set[str], title: str, given: list[Value]) -> Value:
        for each in given:
            if kinds != {TEXT}:
                self._take(each, kinds)
            elif title.startswith(("builtins.", "unicodedata.")):
                self._note_a_string(each)
            else:
                self._note(each, kinds)
        if kinds == {TEXT}:
            return (
                Shape.ONE
                if any(map(_holds_the_argument, given)) or _GIVES_ONE.fullmatch(title)
                else None
            )
        return Shape.ANSWERS

    def _take(self, value: Value, kinds: set[str]) -> None:
        """Note that a value is passed to a parameter that takes these kinds."""
        if not kinds >= {TEXT, TEXTS}:
            self._note(value, kinds)
        elif value == Own():
            self._note(value, {TEXT}, Weight.ALLOWED)
        else:
            self._note(value, {TEXT if isinstance(value, Own) else TEXTS})

    def _built_in(
        self, callee: Value, titles: list[str], arguments: list[Value], given: list[Value]
    ) -> Value:
        """Take a call whose code is not read."""
        title, (first, *rest) = next(iter(titles), ""), arguments
        is_a_pool = isinstance(callee, Member) and callee.name in ("map", "imap") and rest
        name = "map" if is_a_pool else title.removeprefix("builtins.")
        if name in ("dict.get", "ord"):
            self._note_a_key(first, "a" if name == "ord" else callee.owner.value)
            return Shape.ONE if name == "ord" else None
        if name in ("map", "filter", "zip", "enumerate", "reversed", "sorted", "iter"):
            iterated = rest if name in ("map", "filter") else arguments
            items = [self.operation("next", each) for each in iterated] or [None]
            if name in ("map", "filter"):
                self.call(first, items, {})
            if name == "map":
                return self.operation("comprehension", next(iter(rest), None))
            joined = {"zip": Listed(tuple(items)), "enumerate": Listed((None, items[0]))}
            return Over(joined.get(name, items[0]))
        if _MAKES_A_LIST.fullmatch(title) and not isinstance(first, Listed):
            return Over(self.operation("next", first)) if isinstance(first, Own) else first
        if name == "len":
            return Shape.COUNT if first == Own() else Shape.ONE
        if name == "isinstance":
            tested = {TEXT if each is str else TEXTS for each in (str, list) if _names(rest, each)}
            self._note(first, tested, Weight.ALLOWED)
            return Shape.ONE
        if name in ("str", "repr", "str.format"):
            return self.operation("format", *given)
        if name in ("print", "type") or title.startswith("logging."):
            return None
        if _HAS_A_SIZE.fullmatch(title) and any(Shape.COUNT in (e, _item_of(e)) for e in given):
            self.evidence[Weight.SUGGESTED].append({TEXTS})
        if name == "collections.Counter":
            self._note(first, {TEXT}, Weight.SUGGESTED)
        if isinstance(callee, Member) and callee.name in _OF_A_LIST:
            self._note(first, {TEXTS}, Weight.SUGGESTED)
        self._pass_on(*given, getattr(callee, "owner", None))
        is_a_sum = name == "sum" and _is_one(_item_of(first))
        if callee is Shape.ONE or is_a_sum or _GIVES_ONE.fullmatch(title) or name == "dict":
            return Shape.RECORD if name == "dict" else Shape.ONE
        keeps_rows = Shape.ANSWERS in given and any(each.startswith(_OF_ARRAYS) for each in titles)
        return Shape.ANSWERS if keeps_rows or callee is Shape.ANSWERS else None

    def _follow(self, function: Any, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """Read a callee's annotations and code, or those of the function that it wraps."""
        if not isinstance(function, FunctionType) or is_general_code(function):
            if (wrapped := inspect.getattr_static(function, "__wrapped__", None)) is None:
                raise _NotReadError
            return self._follow(wrapped, arguments, keywords)
        named = {name: value for name, value in keywords.items() if name != "**"}
        try:
            signature = inspect.signature(function, follow_wrapped=False)
            bound = signature.bind_partial(*arguments, **named).arguments
        except TypeError:
            raise _NotReadError from None
        variables: dict[str, Value] = {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # The cell is still empty.
                variables[name] = Known(cell.cell_contents)
        for name, parameter in signature.parameters.items():
            value = bound.get(name, Known(parameter.default))
            if parameter.kind is parameter.VAR_POSITIONAL:
                value = Listed(bound.get(name, ()), is_a_tuple=True)
            elif parameter.kind is parameter.VAR_KEYWORD:
                own = bound.get(name, {})
                value = self.mapping(list(map(Known, own)), list(own.values()))
            elif _holds_the_argument(value) and self._depth:
                self._note_a_name(value, name)
                is_whole = self._pairs and value == Own()
                kinds = (
                    set()
                    if hasattr(function, "__wrapped__")
                    else annotated_as(function, name, is_whole)
                )
                if kinds == {TEXT}:
                    self._note_a_string(value)
                elif kinds := kinds - {OBJECT}:
                    self._take(value, kinds)
                    if kinds >= {TEXT, TEXTS}:
                        return Shape.ANSWERS
            variables[name] = value
        return self._walk(Inner(function.__code__, variables, function.__globals__), {})

    def _walk(self, function: Inner, arguments: dict[str, Value]) -> Value:
        if self._depth >= DEEPEST_CALL or self._calls >= MOST_CALLS:
            self.is_passed_on = True
            return None
        self._depth, self._calls = self._depth + 1, self._calls + 1
        variables = function.variables | arguments
        frame = Frame(self, Inner(function.code, variables, function.namespace))
        self._depth -= 1
        if function.code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
            return Over(reduce(self._either, frame.yielded or [None]))
        return reduce(self._either, frame.returned or [None])


class _NotReadError(Exception):
    """A callee has no code that could say what it takes."""


def _method(owner: Any, name: str) -> Any:
    is_a_network = name == "__call__" and any(package_of(k) == "torch" for k in type(owner).__mro__)
    return inspect.getattr_static(type(owner), "forward" if is_a_network else name, None)


def _names(values: list[Value], kind: type) -> bool:
    listed = (each for value in values for each in getattr(value, "items", [value]))
    return any(isinstance(each, Known) and each.value is kind for each in listed)
