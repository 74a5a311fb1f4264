"""Hand the options of one call of `load` to the backends and the uses."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.parts import name_of
from seqfool.data.files import read_text
from seqfool.options.answers import WHOLE, checked_path
from seqfool.options.declaring import declared_in, flag, listed, picked
from seqfool.options.loading import LoadOptions, UseOptions

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class LoadRequest:
    """Give each of `LoadOptions` by name, as in `request["template"]`, or None if it is unset.

    A model is first loaded, and then put to a use. Each step refuses what it cannot honour.
    """

    options: Mapping[str, Any]
    columns: Collection[str] = ()
    """The job's first row fills these. They include `pair` if it has one."""
    device: str = "auto"
    tokenizer: Any = None
    first_row: Example | None = None
    """A function that takes a row is tried on copies of this one."""

    @classmethod
    def of(cls, options: LoadOptions, columns: Collection[str] = (), **others: Any) -> Self:
        given: dict[str, Any] = dict(picked(LoadOptions, options))
        given["template"] = _template(given["template"], given["template_file"])
        given["request_file"] = _request(given["request_file"])
        given["choices"] = _choices(given["choices"])
        given["answer_path"] = checked_path(given["answer_path"])
        if given["returns"] == "json":
            given["returns"], given["answer_path"] = None, given["answer_path"] or WHOLE
        return cls(given | {"template_file": None}, columns, **others)

    def __getitem__(self, name: str) -> Any:
        return self.options[name]

    def updated(self, **options: Any) -> Self:
        return replace(self, options={**self.options, **options})

    @property
    def task_name(self) -> str | None:
        return None if self["task"] is None else name_of(self["task"])

    def use(self) -> dict[str, Any]:
        """Return the options of a use that were given."""
        return {name: self[name] for name in declared_in(UseOptions) if self[name] is not None}

    def allow_only(self, model: str, *names: str) -> None:
        """Refuse any option of loading that is not among `names`. `model` is for the message."""
        allowed = {*names, "task", "yes", *declared_in(UseOptions)}
        for name, value in self.options.items():
            if value is not None and name not in allowed:
                self.refuse(name, model)

    def allow_uses(self, model: str, *names: str) -> None:
        """Refuse any option of a use that is not among `names`."""
        for name in self.use():
            if name not in names:
                self.refuse(name, model)

    def flag(self, name: str) -> str:
        """Return an option as the user gave it."""
        return "--returns json" if name == "answer_path" and self[name] == WHOLE else flag(name)

    def refuse(self, name: str, model: str) -> None:
        """Raise an InputError if this option was given."""
        if self[name] is not None:
            purpose = declared_in(LoadOptions)[name].only_for
            raise InputError(f"{self.flag(name)} is for {purpose}. Leave it out for {model}.")


def _template(template: str | None, file: Any) -> str | None:
    if file is None:
        return template
    if template is not None:
        raise InputError("--template and --template-file both give the prompt. Give one.")
    # Editors end a file with a line break, which is no part of the prompt.
    return read_text(Path(file)).replace("\r\n", "\n").removesuffix("\n")


def _request(given: Any) -> Any:
    """Return the body as JSON's types. A run stores it whole, since the file may change."""
    if given is None:
        return None
    is_a_file = isinstance(given, str | os.PathLike)
    if is_a_file and str(given).lstrip().startswith("{") and not os.path.isfile(given):
        raise InputError("--request-file needs a file, or in Python a dict. Save this JSON in one.")
    try:
        body = json.loads(read_text(Path(given))) if is_a_file else given
        body = json.loads(json.dumps(body, allow_nan=False))
    except InputError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{given if is_a_file else 'request_file'} is not JSON: {str(error)[:120]}. Give the "
            'body of a request, with each placeholder in quotes, as in "{text}".'
        ) from error
    if not isinstance(body, dict | list):
        raise InputError("--request-file must hold a JSON object: the body of a request.")
    return body


def _choices(given: Any) -> list[str] | None:
    if given is None:
        return None
    choices = listed(given) if isinstance(given, str) else [str(each) for each in given]
    if len(choices) < 2 or len(set(choices)) < len(choices) or not all(map(str.strip, choices)):
        raise InputError("--choices needs two or more different answers, as in positive,negative.")
    return choices


def choose_device(name: str) -> "torch.device":
    """Return the device that `--device` names, or refuse one that this machine lacks."""
    import torch

    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, present in available.items() if present))
    kind, numbered, number = name.partition(":")
    if kind not in available or (numbered and not number.isdigit()):
        raise InputError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, mps.")
    if not available[kind] or (kind == "cuda" and int(number or 0) >= torch.cuda.device_count()):
        raise InputError(f"PyTorch finds no {name} device on this machine. Use --device cpu.")
    return torch.device(name)
