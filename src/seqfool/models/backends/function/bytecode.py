"""Walk through a function's bytecode once, with stand-ins for its values. Nothing is run.

This is abstract interpretation. It reads bytecode, since a function from a prompt or from `exec`
has no source. An instruction that is not named here only moves the stack, as `dis` says it does.
"""

import dis
import re
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import zip_longest
from types import CodeType
from typing import Any

Value = Any
"""A stand-in is None if nothing is known of its value."""
_NULL = object()
_ENDS_A_BLOCK = re.compile(r"JUMP_(FOR|BACK)WARD\w*|RETURN_(VALUE|CONST)|RAISE_VARARGS|RERAISE")
_OF_A_VARIABLE = re.compile(r"(LOAD|STORE)_(?:FAST|DEREF|CLOSURE)")


@dataclass(frozen=True, eq=False)
class Known:
    """This is a constant, or an object that the function finds outside itself."""

    value: Any


@dataclass(frozen=True)
class Listed:
    """This is a list or a tuple that the code writes out."""

    items: tuple[Value, ...]
    is_a_tuple: bool = False


@dataclass(frozen=True, eq=False)
class Inner:
    """This function or comprehension is defined within another."""

    code: CodeType
    variables: dict[str, Value]
    namespace: dict[str, Any]


class Interpreter(ABC):
    """Say what each operation gives for its stand-ins."""

    @abstractmethod
    def attribute(self, owner: Value, name: str) -> Value: ...

    @abstractmethod
    def call(self, callee: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value: ...

    @abstractmethod
    def operation(self, name: str, *operands: Value) -> Value:
        """Take an operator, such as "+", "[]" or "in", or one of these words.

        They are "next", "comprehension", "format", "spread", "store" and "either". The last joins
        the values of two branches.
        """

    @abstractmethod
    def mapping(self, keys: list[Value], values: list[Value]) -> Value: ...

    @abstractmethod
    def unpacked(self, value: Value, count: int) -> list[Value]: ...


class Frame:
    """Walk through one call. Each branch is taken, and each loop once."""

    def __init__(self, interpreter: Interpreter, function: Inner) -> None:
        self.interpreter, self.function = interpreter, function
        self.variables, self.stack = dict(function.variables), list[Value]()
        self.returned, self.yielded = list[Value](), list[Value]()
        self._keywords: tuple[str, ...] = ()
        branches: dict[int, list[tuple[list[Value], dict[str, Value]]]] = {}
        is_reached = True
        for step in dis.get_instructions(function.code):
            for stack, variables in branches.pop(step.offset, ()):
                self._join(stack, variables, is_reached)
                is_reached = True
            if step.opname == "FOR_ITER" and self.stack[-2:-1] == [Listed(())]:
                self.stack[-2] = interpreter.operation("comprehension", self.stack[-1])
            if step.opcode in dis.hasjrel and step.argval > step.offset:
                size = len(self.stack) + dis.stack_effect(step.opcode, step.arg, jump=True)
                state = [*self.stack, None][: max(size, 0)], dict(self.variables)
                branches.setdefault(step.argval, []).append(state)
            self._take(step, dis.stack_effect(step.opcode, step.arg, jump=False))
            if not (is_reached := not _ENDS_A_BLOCK.fullmatch(step.opname)):
                self.stack = []

    def _join(self, stack: list[Value], variables: dict[str, Value], is_reached: bool) -> None:
        def either(one: Value, other: Value) -> Value:
            is_plain = one is other or other is _NULL
            return one if is_plain else self.interpreter.operation("either", one, other)

        if is_reached:
            tops = zip_longest(stack[::-1], self.stack[::-1], fillvalue=_NULL)
            stack = [either(*pair) for pair in tops][::-1]
            both = variables.keys() & self.variables.keys()
            joined = {name: either(variables[name], self.variables[name]) for name in both}
            variables = variables | self.variables | joined
        self.stack, self.variables = stack, variables

    def _pop(self, count: int) -> list[Value]:
        """An exception's handler starts with values that no instruction pushed."""
        return [self.stack.pop() if self.stack else None for _ in range(count)][::-1]

    def _take(self, step: dis.Instruction, effect: int) -> None:
        name, operand, own = step.opname, step.argval, self.interpreter
        if actions := _OF_A_VARIABLE.findall(name):  # Python 3.13 joins two in one instruction.
            names = operand if isinstance(operand, tuple) else [operand]
            for action, variable in zip(actions, names, strict=True):
                if action == "LOAD":
                    self.stack.append(self.variables.get(variable))
                else:
                    (self.variables[variable],) = self._pop(1)
        elif name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            is_after_precall = name == "CALL" and "PRECALL" in dis.opmap
            self._call(name, self._pop(operand + 2 if is_after_precall else 1 - effect))
        elif name == "KW_NAMES":
            self._keywords = self.function.code.co_consts[step.arg or 0]
        elif name in ("RETURN_VALUE", "RETURN_CONST"):
            self.returned += self._pop(1) if name == "RETURN_VALUE" else [Known(operand)]
        elif name == "YIELD_VALUE":
            self.yielded += self.stack[-1:]
        elif name == "UNPACK_SEQUENCE":
            self.stack += own.unpacked(self._pop(1)[0], operand)[::-1]
        elif name in ("LIST_EXTEND", "LIST_APPEND") and operand == 1:
            first, more = self._pop(2)
            more = Listed((more,)) if name == "LIST_APPEND" else self._spread(more)
            self.stack.append(own.operation("+", first, more))
        elif name in ("COPY", "SWAP"):
            top = self._pop(operand)
            self.stack += [*top, top[0]] if name == "COPY" else [top[-1], *top[1:-1], top[0]]
        elif name in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"):
            is_global = name == "LOAD_GLOBAL"
            found = self._global(operand) if is_global else own.attribute(self._pop(1)[0], operand)
            self.stack += [*[_NULL] * (effect - is_global), found]
        elif name in ("FOR_ITER", "IMPORT_FROM"):
            (top,) = self._pop(1)
            found = (
                own.operation("next", top) if name == "FOR_ITER" else own.attribute(top, operand)
            )
            self.stack += [top, found]
        elif name != "PRECALL":
            self._compute(step, effect)

    def _compute(self, step: dis.Instruction, effect: int) -> None:
        """Take an instruction that gives one value, or else only move the stack."""
        own, operands = self.interpreter, self._pop(max(1 - effect, 0))
        match step.opname:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                found: Value = Known(step.argval)
            case "PUSH_NULL":
                found = _NULL
            case "IMPORT_NAME":
                found = Known(sys.modules[step.argval]) if step.argval in sys.modules else None
            case "BINARY_OP" | "COMPARE_OP" | "IS_OP":
                symbol = step.argrepr.removesuffix("=") if step.opname == "BINARY_OP" else "=="
                found = own.operation(symbol, *operands)
            case "BINARY_SUBSCR" | "CONTAINS_OP":
                found = own.operation("in" if step.opname == "CONTAINS_OP" else "[]", *operands)
            case "BINARY_SLICE":
                found = own.operation("[]", operands[0], Known(slice(None)))
            case "BUILD_SLICE":
                found = Known(slice(None))
            case "FORMAT_VALUE" | "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC" | "BUILD_STRING":
                found = own.operation("format", *operands)
            case "BUILD_LIST" | "BUILD_TUPLE":
                found = Listed(tuple(operands), step.opname == "BUILD_TUPLE")
            case "BUILD_MAP":
                found = own.mapping(operands[::2], operands[1::2])
            case "BUILD_CONST_KEY_MAP":
                found = own.mapping(list(self._spread(operands[-1]).items), operands[:-1])
            case "DICT_MERGE" | "DICT_UPDATE":
                found = own.operation("**", *operands)
            case "MAKE_FUNCTION" if isinstance(operands[-1], Known):
                found = Inner(operands[-1].value, self.variables, self.function.namespace)
            case "SET_FUNCTION_ATTRIBUTE":
                found = operands[-1]
            case name:
                if name.startswith(("STORE_", "BUILD_")) or name.endswith(("_ADD", "_APPEND")):
                    own.operation("store", *operands[not name.startswith("BUILD_") :])
                kept = [None] if name.startswith("BUILD_") else operands[:1]
                self.stack += kept or [None] * effect
                return
        self.stack.append(found)

    def _global(self, name: str) -> Value:
        places = (self.function.namespace, vars(sys.modules["builtins"]))
        return next((Known(place[name]) for place in places if name in place), None)

    def _spread(self, value: Value) -> Any:
        if isinstance(value, Known) and isinstance(value.value, tuple):
            return Listed(tuple(map(Known, value.value)))
        return value if isinstance(value, Listed) else self.interpreter.operation("spread", value)

    def _call(self, name: str, operands: list[Value]) -> None:
        callee, *given = [each for each in operands if each is not _NULL] or [None]
        names, self._keywords = self._keywords, ()
        if name == "CALL_KW":
            names = given.pop().value
        elif name == "CALL_FUNCTION_EX" and given:
            spread = self._spread(given[0])
            given = [*(spread.items if isinstance(spread, Listed) else [None]), *given[1:]]
            names = ("**",) if len(operands) - operands.count(_NULL) > 2 else ()
        split = len(given) - len(names)
        keywords = dict(zip(names, given[split:], strict=False))
        self.stack.append(self.interpreter.call(callee, given[:split], keywords))
