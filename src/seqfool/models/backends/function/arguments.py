"""Tell what a function takes from its signature and its code, without calling it.

The user's word comes first, then the annotation, then a use in the code that needs one type, then
a telling name, and then weaker signs. If they leave it open, the user is asked.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

from seqfool.core.errors import InputError
from seqfool.core.parts import name_of
from seqfool.models.backends.function.signatures import (
    MESSAGES,
    OBJECT,
    OF_A_CHAT,
    OF_A_ROW,
    ROW,
    ROWS,
    TAKES,
    TEXT,
    TEXTS,
    annotated_as,
    hinted_by,
    named_as,
)
from seqfool.models.backends.function.usage import Usage, Weight
from seqfool.options.declaring import require_choice

_IN_A_MESSAGE = {"role", "content", MESSAGES}
_CHOICES = {
    TEXT: "one text (--takes text)",
    TEXTS: "a list of texts (--takes texts)",
    ROW: "a dict of columns (--takes row)",
    MESSAGES: "a conversation (--takes messages)",
}


class Argument(NamedTuple):
    """A function takes one text, row or conversation, or else a list of them."""

    kind: str = TEXT
    batched: bool = False
    is_inferred: bool = False
    """If true, only its name or weaker signs say whether it takes a text or a list."""

    @property
    def remedy(self) -> str:
        """Return the sentences that follow a failure, which a wrong reading may have caused."""
        given, other = ("a list", TEXT) if self.batched else ("one text", TEXTS)
        said = f" It was given {given}. If it takes {_CHOICES[other]}, say so, or annotate it."
        return said if self.is_inferred else ""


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
    name, is_its_own = _first_parameter(function)
    kinds = annotated_as(function, name, pairs) if is_its_own else set()
    if MESSAGES in kinds and (has_conversations or TEXT not in kinds):
        return Argument(MESSAGES)
    if kinds == {OBJECT}:
        raise InputError(
            f"{name_of(function)} takes an object of its own class. Give a function that takes a "
            "text, a dict of columns or a list of messages, and makes that object."
        )
    if kinds in ({ROW}, {ROWS}):
        return Argument(ROW, ROWS in kinds)
    if batched is not None or kinds:
        return Argument(TEXT, TEXTS in kinds if batched is None else batched)
    is_new = is_async(function) or has_conversations
    evidence, is_passed_on = dict[Weight, list[set[str]]](), True
    with suppress(Exception):  # Code that cannot be read says nothing, and the name still may.
        usage = Usage(function, pairs and not takes_two_arguments(function))
        evidence, is_passed_on = usage.evidence, usage.is_passed_on
    left = _likeliest(
        evidence, name, _named(function, name, is_new) if not pairs else named_as(name)
    )
    if left == {MESSAGES, ROWS}:
        left = {ROWS if re.fullmatch("rows|records|examples|batch", name) else MESSAGES}
    if len(left) > 1 or (is_passed_on and not left):
        # A `dialogue` or a `history` may well be written out as one text.
        kinds = left | {TEXT} if MESSAGES in left and not name.endswith("s") else left
        choices = " or ".join(_CHOICES[kind] for kind in TAKES if kind in (kinds or (TEXT, TEXTS)))
        raise InputError(
            f"The argument of {name_of(function)} could be {choices}. Say which, or annotate it."
        )
    kind = next(iter(left), TEXT)
    if kind not in (TEXT, TEXTS):
        return Argument(ROW, True) if kind == ROWS else Argument(kind)
    is_used = is_passed_on or kind == TEXTS or bool(evidence.keys() - {Weight.RETURNED})
    return Argument(TEXT, kind == TEXTS, is_used and {kind} not in evidence.get(Weight.NEEDED, ()))


def _named(function: Callable[..., Any], name: str, is_new: bool) -> set[str]:
    """Return what a name says. Unless the function `is_new`, `row` may well name a string."""
    if OF_A_CHAT.fullmatch(name):
        is_a_chat = is_new or _IN_A_MESSAGE & set(_words_in(_code_of(function)))
        return {MESSAGES} if is_a_chat else {MESSAGES, TEXTS}
    if OF_A_ROW.fullmatch(name):
        return {ROW} if is_new else {ROW, TEXT}
    return named_as(name)


def _likeliest(evidence: dict[Weight, list[set[str]]], name: str, named: set[str]) -> set[str]:
    """Let each weight of evidence choose among the kinds that the heavier ones leave."""
    own = {Weight.NAMED: named, Weight.SUGGESTED: set() if named else hinted_by(name)}
    left: set[str] = set()
    for weight in Weight:
        said = list(filter(None, [*evidence.get(weight, ()), own.get(weight)]))
        if weight is Weight.ALLOWED and len(named) > 1:
            break
        if said:
            kinds = set.intersection(*said) or set.union(*said)
            left = left & kinds or left or kinds
            if len(left) > 1:  # Only a name keeps a row or a conversation open beside a text.
                left = left & {TEXT, TEXTS, *named} or left
    return left


def is_async(function: Callable[..., Any]) -> bool:
    own = _unwrapped(function)
    tests = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    return any(test(each) for test in tests for each in (function, own))


def takes_two_arguments(function: Callable[..., Any]) -> bool:
    """Tell whether a function of a question and a passage takes them apart."""
    with suppress(TypeError, ValueError):  # Some built-in functions have no signature.
        parameters = inspect.signature(function).parameters.values()
        own = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        return len(own) > 1 and (
            own[1].default is own[1].empty or own[1].name in ("context", "passage")
        )
    return False


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    return function if inspect.isroutine(function) else inspect.unwrap(type(function).__call__)


def _code_of(function: Callable[..., Any]) -> CodeType | None:
    code = getattr(_unwrapped(function), "__code__", None)
    return code if isinstance(code, CodeType) else None


def _first_parameter(function: Callable[..., Any]) -> tuple[str, bool]:
    """Return its name, and whether its annotation holds.

    A decorator that names its own parameter may take a list for a function of one text.
    """
    for follows in (False, True):
        with suppress(TypeError, ValueError, StopIteration):  # There may be no signature.
            signature = inspect.signature(function, follow_wrapped=follows)
            first = next(iter(signature.parameters.values()))
            if first.kind is not first.VAR_POSITIONAL:
                return first.name, follows or not hasattr(function, "__wrapped__")
    return "", False


def _words_in(value: object) -> Iterator[str]:
    """Yield the strings, keywords and attributes that some code names."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, CodeType | tuple):
        for each in value if isinstance(value, tuple) else (value.co_names, value.co_consts):
            yield from _words_in(each)
