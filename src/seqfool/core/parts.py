"""Each exchangeable part has a name and a fingerprint, and a registry finds it by that name."""

import hashlib
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import is_dataclass
from importlib.metadata import entry_points
from typing import Any, ClassVar, TypeVar

from seqfool.core.errors import InputError


class Part:
    """Goals, constraints, kinds of edit, methods, tasks and defences inherit from this class."""

    name: str
    """Reports and `run.json` show this. By default it is the name of the class."""
    _names_itself: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            cls._names_itself = True
        elif not cls._names_itself:
            cls.name = cls.__name__

    def describe(self) -> str:
        """Return one phrase, for reports and certificates."""
        return self.name


def name_of(given: object) -> str:
    """Return the name of a part, or of the string or function that a user gave for one."""
    if isinstance(given, str):
        return given
    if isinstance(given, Part):
        return given.name
    return getattr(given, "__name__", type(given).__name__)


def fingerprint_of(part: object) -> str:
    """Return a digest of a user's function or object: its source, and the options that it holds."""
    code = part if inspect.isroutine(part) or inspect.isclass(part) else type(part)
    source = name_of(code)
    with suppress(OSError, TypeError):  # Code typed at a prompt has no source.
        source = inspect.getsource(code)
    options = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(_options_of(part)))
    return hashlib.sha256(f"{source}\n{options}".encode(errors="replace")).hexdigest()


def _options_of(part: Any) -> object:
    """Return a part's options. Lists and dicts are left out, since they may be caches or counts."""
    if is_dataclass(part):
        return part
    if inspect.isfunction(part):
        values = [*inspect.getclosurevars(part).nonlocals.values(), *(part.__defaults__ or ())]
    else:
        # A job sets a model's batch size, which changes no answer.
        held = getattr(part, "__dict__", {})
        values = [value for name, value in held.items() if name != "batch_size"]
    return [value for value in values if isinstance(value, str | int | float | tuple | None)]


REFERENCE = re.compile(r"[\w.]+:[\w.]+")
"""A reference has the form `package.module:name`."""
_PYTHON_FILE = re.compile(r"(?P<path>.+)\.py(?::+(?P<name>[\w.]+))?")

Kind = TypeVar("Kind")


def refuse_python_file(given: str) -> None:
    """Raise if `given` is `file.py` or `file.py:name`, which stand where a module should."""
    if found := _PYTHON_FILE.fullmatch(given):
        folder, module = os.path.split(found["path"])
        where = f", and put {folder} on PYTHONPATH" if folder not in ("", ".") else ""
        raise InputError(
            f"Cannot load {given}. Name the module and the object in it, without .py, as in "
            f"{module}:{found['name'] or 'NAME'}{where}."
        )


def import_reference(reference: str) -> Any:
    module_name, _, attribute = reference.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found: Any = importlib.import_module(module_name)
        for part in attribute.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            refuse_python_file(reference)
            remedy = "Run from the folder that holds the module, or put that folder on PYTHONPATH"
        elif missing:
            remedy = "The module needs that package, so install it"
        else:
            remedy = "Check the name, and that Python can import the module"
        raise InputError(f"Cannot load {reference}: {error}. {remedy}.") from error
    return found


def registered(group: str, name: str) -> Any:
    """Return what an installed package offers as `name` under `seqfool.<group>`, or None."""
    for entry in entry_points(group=f"seqfool.{group}", name=name):
        return import_reference(f"{entry.module}:{entry.attr}")
    return None


class Registry:
    def __init__(
        self, what: str, group: str, built_in: Collection[str] = (), hint: str = ""
    ) -> None:
        """Messages call the part `what`, and end with `hint`. `group` names its entry points."""
        self.what, self.group, self.built_in, self.hint = what, group, built_in, hint

    def is_built_in(self, given: object) -> bool:
        return isinstance(given, str) and given in self.built_in

    def find(self, given: object) -> Any:
        """Return the function or object that a user's name, class or object stands for."""
        found = self._by_name(given) if isinstance(given, str) else given
        if not inspect.isclass(found):
            return found
        try:
            return found()
        except TypeError as error:
            raise InputError(
                f"Cannot make the {self.what} {found.__name__}: {error}. Give an object of it."
            ) from error

    def part(
        self,
        given: object,
        kind: type[Kind],
        from_function: Callable[[Any], Kind] | None = None,
    ) -> Kind:
        """Find a part that must be a `kind`. A plain function goes through `from_function`."""
        found = self.find(given)
        if isinstance(found, kind):
            return found
        if from_function and callable(found):
            return from_function(found)
        wanted = "a function" if from_function else f"a seqfool.{kind.__name__}"
        raise InputError(f"{given!r} is no {self.what}. Give {wanted}, or the name of one.")

    def _by_name(self, name: str) -> Any:
        if REFERENCE.fullmatch(name):
            return import_reference(name)
        if (found := registered(self.group, name)) is not None:
            return found
        refuse_python_file(name)
        names = [*self.built_in, *sorted(entry_points(group=f"seqfool.{self.group}").names)]
        choices = f"Choose from: {', '.join(names)}. Or give" if names else "Give"
        message = f"Unknown {self.what} {name!r}. {choices} yours as package.module:name."
        raise InputError(f"{message} {self.hint}".rstrip())
