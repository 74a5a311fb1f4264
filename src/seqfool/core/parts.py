"""What every exchangeable part of a search has: a name, a description and a fingerprint."""

import hashlib
import inspect
import re
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, ClassVar


class Part:
    """The base of goals, constraints, edit kinds, methods, tasks and defences."""

    name: str
    """For `run.json` and reports. By default it is the name of the class."""
    _names_itself: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            cls._names_itself = True
        elif not cls._names_itself:
            cls.name = cls.__name__

    def describe(self) -> str:
        """One phrase, for reports and certificates."""
        return self.name


def name_of(given: object) -> str:
    """Of a part, or of the name or function that a user gave for one."""
    if isinstance(given, str):
        return given
    if isinstance(given, Part):
        return given.name
    return getattr(given, "__name__", type(given).__name__)


def fingerprint_of(part: object) -> str:
    """Of a user's function or object: its source, and the options that it holds."""
    code = part if inspect.isroutine(part) or inspect.isclass(part) else type(part)
    source = name_of(code)
    with suppress(OSError, TypeError):  # Code typed at a prompt has no source.
        source = inspect.getsource(code)
    options = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(_options_of(part)))
    return hashlib.sha256(f"{source}\n{options}".encode(errors="replace")).hexdigest()


def _options_of(part: Any) -> object:
    """Lists and dicts are left out, since a part may use them for caches and counts."""
    if is_dataclass(part):
        return part
    if inspect.isfunction(part):
        values = [*inspect.getclosurevars(part).nonlocals.values(), *(part.__defaults__ or ())]
    else:
        # A job sets a model's batch size, which changes no answer.
        held = getattr(part, "__dict__", {})
        values = [value for name, value in held.items() if name != "batch_size"]
    return [value for value in values if isinstance(value, str | int | float | tuple | None)]
