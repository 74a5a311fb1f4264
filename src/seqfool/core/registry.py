"""Finding a part by name: among seqfool's own, in an installed package, or in a module."""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Collection
from importlib.metadata import entry_points
from typing import Any, TypeVar

from seqfool.core.errors import InputError

REFERENCE = re.compile(r"[\w.]+:[\w.]+")
"""The form `package.module:name`."""

Kind = TypeVar("Kind")


def import_reference(reference: str) -> Any:
    module_name, _, attribute = reference.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found: Any = importlib.import_module(module_name)
        for part in attribute.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Cannot load {reference}: {error}. Run from the folder that holds the module, or put "
            "that folder on PYTHONPATH."
        ) from error
    return found


def registered(group: str, name: str) -> Any:
    """What an installed package offers as `name` in the entry points `seqfool.<group>`, or None."""
    for entry in entry_points(group=f"seqfool.{group}", name=name):
        return import_reference(f"{entry.module}:{entry.attr}")
    return None


class Registry:
    def __init__(self, what: str, group: str, built_in: Collection[str] = ()) -> None:
        """`what` is for messages, and `group` names the entry points."""
        self.what, self.group, self.built_in = what, group, built_in

    def is_built_in(self, given: object) -> bool:
        return isinstance(given, str) and given in self.built_in

    def find(self, given: object) -> Any:
        """The function or object that a user's name, class or object stands for."""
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
        """`find`, as an object of `kind`. A plain function goes through `from_function`."""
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
        names = [*self.built_in, *sorted(entry_points(group=f"seqfool.{self.group}").names)]
        choices = f"Choose from: {', '.join(names)}. Or give" if names else "Give"
        raise InputError(f"Unknown {self.what} {name!r}. {choices} yours as package.module:name.")
