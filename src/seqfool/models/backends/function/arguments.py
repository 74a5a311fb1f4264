"""Tell what a function takes from its signature and its code, without calling it.

The user's word comes first, then the annotation, then how the code uses its argument, then its
name. docs/models.md has the rules.
"""

import dis
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from itertools import pairwise
from types import CodeType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, is_typeddict

from seqfool.core.errors import InputError
from seqfool.core.parts import name_of
from seqfool.options.declaring import require_choice

TEXT, TEXTS, ROW, MESSAGES = TAKES = ("text", "texts", "row", "messages")

_OF_A_ROW = re.compile(r"row|record|example|payload|body|request|state")
_OF_A_CHAT = re.compile(r"\w*(messages|msgs|history|conversation)|chat|turns|dialog(ue)?")
_OF_A_TEXT = re.compile(
    r"(\w*_)?(text|string|sentence|prompt|query|question|message|review|doc|document|pair)"
)
_OF_A_LIST = re.compile(r"\w*[^s]s|\w*(batch|list)\w*|X\w*")
_IN_A_MESSAGE = {"role", "content", MESSAGES}
_CALLED_ON_TEXTS = {"predict", "predict_proba", "decision_function", "transform", "encode"}


class Argument(NamedTuple):
    """A function takes one text, row or conversation, or else a list of them."""

    kind: str = TEXT
    batched: bool = False
    is_sure: bool = True
    """If false, the other of `text` and `texts` is tried once this one has failed."""


def argument_of(
    function: Callable[..., Any],
    takes: str | None,
    batched: bool | None,
    pairs: bool = False,
    has_conversations: bool = False,
) -> Argument:
    if takes is not None:
        require_choice("kind of argument", takes, TAKES)
        if pairs and takes in (ROW, MESSAGES):
            raise InputError(f"A function of pairs takes no {takes}. Leave out --takes.")
        return Argument(TEXT if takes == TEXTS else takes, takes == TEXTS or bool(batched))
    name, annotation = _first_parameter(function)
    kinds = set(_kinds_in(annotation, pairs))
    if MESSAGES in kinds and (has_conversations or TEXT not in kinds):
        return Argument(ROW, True) if name in ("rows", "records") else Argument(MESSAGES)
    if kinds == {"object"}:
        raise InputError(
            f"{name_of(function)} takes an object of its own class. Give a function that takes a "
            "text, a dict of columns or a list of messages, and makes that object."
        )
    if kinds == {ROW}:
        return Argument(ROW)
    if batched is not None or kinds:
        return Argument(TEXT, TEXTS in kinds if batched is None else batched)
    if pairs:  # A tuple passes for a list of two, so only a list's answers tell them apart.
        return Argument(TEXT, name != "pair", is_sure=name == "pair")
    return _without_an_annotation(function, name, has_conversations)


def _without_an_annotation(
    function: Callable[..., Any], name: str, has_conversations: bool
) -> Argument:
    code = _code_of(function)
    uses, words = set(_uses_of(name, code)), set(_words_in(code))
    is_new = is_async(function) or has_conversations
    if ROW in uses:
        return Argument(ROW)
    if TEXT in uses or _OF_A_TEXT.fullmatch(name):
        return Argument(TEXT, is_sure=TEXT in uses)
    if _OF_A_CHAT.fullmatch(name):
        if words & _IN_A_MESSAGE or is_new:
            return Argument(MESSAGES)
        if TEXTS not in uses and not words & _CALLED_ON_TEXTS:
            raise _unclear(function, name, "a conversation", MESSAGES, "a list of texts", TEXTS)
        return Argument(TEXT, True, is_sure=False)
    if _OF_A_ROW.fullmatch(name) and "searched" not in uses:
        if is_new:
            return Argument(ROW)
        raise _unclear(function, name, "a dict of columns", ROW, "a string", TEXT)
    return Argument(TEXT, TEXTS in uses or bool(_OF_A_LIST.fullmatch(name)), is_sure=False)


def _unclear(function: object, name: str, *choices: str) -> InputError:
    return InputError(
        "{}'s `{}` could be {} (--takes {}) or {} (--takes {}). Say which, or annotate it.".format(
            name_of(function), name, *choices
        )
    )


def is_async(function: Callable[..., Any]) -> bool:
    own = _unwrapped(function)
    tests = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    return any(test(each) for test in tests for each in (function, own))


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    return function if inspect.isroutine(function) else inspect.unwrap(type(function).__call__)


def _code_of(function: Callable[..., Any]) -> CodeType | None:
    code = getattr(_unwrapped(function), "__code__", None)
    return code if isinstance(code, CodeType) else None


def _first_parameter(function: Callable[..., Any]) -> tuple[str, Any]:
    try:
        first = next(iter(inspect.signature(function).parameters.values()))
    except (TypeError, ValueError, StopIteration):  # Some built-in functions have no signature.
        return "", None
    if first.kind is first.VAR_POSITIONAL:
        return "", None
    with suppress(Exception):  # An annotation may name what only a type checker imports.
        first = inspect.signature(function, eval_str=True).parameters[first.name]
    plain = {"str": str, "list[str]": list[str], "dict": dict, "list[dict]": list[dict[str, Any]]}
    return first.name, plain.get(str(first.annotation), first.annotation)


def _kinds_in(annotation: Any, pairs: bool) -> Iterator[str]:
    origin, items = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        for each in items[:1] if origin is Annotated else items:
            yield from _kinds_in(each, pairs)
    elif not isinstance(origin, type):
        return
    elif issubclass(origin, str) or (pairs and origin is tuple):
        yield TEXT
    elif is_typeddict(origin) or issubclass(origin, Mapping):
        yield from [] if pairs else [ROW]
    elif is_dataclass(origin) or hasattr(origin, "model_validate"):
        yield "object"
    elif issubclass(origin, Iterable) and items:
        inner = set(_kinds_in(items[0], pairs))
        yield from [TEXTS] if TEXT in inner or pairs else [MESSAGES] if ROW in inner else []


def _uses_of(name: str, code: CodeType | None) -> Iterator[str]:
    """Yield what each use of the argument says of it, until the name is given another value."""
    for loading, following in pairwise(dis.get_instructions(code) if code else ()):
        if loading.argval != name or not loading.opname.endswith(("_FAST", "_DEREF", "_BORROW")):
            continue
        step, value = following.opname, following.argval
        if loading.opname.startswith("STORE"):
            return
        if step in ("LOAD_ATTR", "LOAD_METHOD") and not hasattr(list, value):
            yield from [TEXT] * hasattr(str, value) + [ROW] * hasattr(dict, value)
        elif step == "DICT_MERGE" or (step == "LOAD_CONST" and _is_a_key(code, following)):
            yield ROW
        elif step in ("GET_ITER", "CONTAINS_OP"):
            yield TEXTS if step == "GET_ITER" else "searched"


def _is_a_key(code: Any, constant: dis.Instruction) -> bool:
    after = next(each for each in dis.get_instructions(code) if each.offset > constant.offset)
    is_a_subscript = after.opname == "BINARY_SUBSCR" or after.argrepr == "[]"
    return isinstance(constant.argval, str) and is_a_subscript


def _words_in(value: object) -> Iterator[str]:
    """Yield the strings, keywords and attributes that some code names."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, CodeType | tuple):
        for each in value if isinstance(value, tuple) else (value.co_names, value.co_consts):
            yield from _words_in(each)
