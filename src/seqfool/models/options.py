"""The options of `load` that only some kinds of model take."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.data.files import read_text
from seqfool.options.declaring import declared_in, flag, listed, picked
from seqfool.options.shared import LoadOptions, UseOptions

_TRANSLATOR = "a multilingual translator, such as NLLB, M2M100 or mBART"
_SERVER = "a server, with --base-url"
_CHAT = "a generator with a chat template"


@dataclass(frozen=True)
class LoadRequest:
    """A model is first loaded, and then put to a use. Each step refuses what it cannot honour.

    The text beside an option's type says which models it is for, in that refusal.
    """

    revision: Annotated[str | None, "a model named on the Hugging Face Hub"] = None
    source_language: Annotated[str | None, _TRANSLATOR] = None
    target_language: Annotated[str | None, _TRANSLATOR] = None
    returns: Annotated[str | None, "a function, or a Hugging Face classifier"] = None
    task: Any = None
    base_url: Annotated[str | None, "a model's name on your server"] = None
    max_requests: Annotated[int | None, _SERVER] = None
    concurrency: Annotated[int | None, _SERVER] = None
    template: Annotated[str | None, "a model that reads one prompt"] = None
    chat: Annotated[bool | None, _CHAT] = None
    system: Annotated[str | None, _CHAT] = None
    choices: Annotated[list[str] | None, "a generator with a --template, or an NLI model"] = None
    answer_pattern: Annotated[str | None, "a model that writes a reply"] = None
    max_new_tokens: Annotated[int | None, "a generator with a --template and no choices"] = None
    corpus: Annotated[Any, "an embedding model or a cross-encoder"] = None
    qrels: Annotated[Any, "retrieval with --corpus"] = None
    top_k: Annotated[int | None, "retrieval with --corpus, or for ranking"] = None
    threshold: Annotated[float | None, "a multi-label model"] = None
    columns: Collection[str] = ()
    """Those that the job's first row fills, and `pair` if it has one."""

    @classmethod
    def of(cls, options: LoadOptions, columns: Collection[str] = ()) -> "LoadRequest":
        given: dict[str, Any] = dict(picked(LoadOptions, options))
        given["template"], given["choices"] = _template(options), _choices(options)
        del given["template_file"]
        return cls(**given, columns=columns)

    @property
    def task_name(self) -> str | None:
        return None if self.task is None else name_of(self.task)

    def use(self) -> dict[str, Any]:
        """The options of the use that were given."""
        return {name: getattr(self, name) for name in self._given(of_a_use=True)}

    def allow_only(self, model: str, *names: str) -> None:
        """Refuse any option of loading that was given and is not among `names`."""
        _refuse(self._given(of_a_use=False), model, names)

    def allow_uses(self, model: str, *names: str) -> None:
        """The same, for the options of a use."""
        _refuse(self._given(of_a_use=True), model, names)

    def _given(self, of_a_use: bool) -> list[str]:
        given = (name for name in _PURPOSES if getattr(self, name) is not None)
        return [name for name in given if (name in declared_in(UseOptions)) == of_a_use]


_PURPOSES = {
    each.name: get_args(each.type)[1]
    for each in fields(LoadRequest)
    if get_origin(each.type) is Annotated
}


def _refuse(given: list[str], model: str, allowed: Collection[str]) -> None:
    for name in given:
        if name not in allowed:
            raise InputError(f"{flag(name)} is for {_PURPOSES[name]}. Leave it out for {model}.")


Use = Callable[[Model, LoadRequest], Model | None]
"""It gives a new model for the request, or None if the request is not for it."""


def _template(options: LoadOptions) -> str | None:
    file: str | os.PathLike[str] | None = options.get("template_file")
    if file is None:
        return options.get("template")
    if options.get("template") is not None:
        raise InputError("--template and --template-file both give the prompt. Give one.")
    # Editors end a file with a line break, which is no part of the prompt.
    return read_text(Path(file)).replace("\r\n", "\n").removesuffix("\n")


def _choices(options: LoadOptions) -> list[str] | None:
    given = options.get("choices")
    if given is None:
        return None
    choices = listed(given) if isinstance(given, str) else [str(each) for each in given]
    if len(choices) < 2 or len(set(choices)) < len(choices) or not all(map(str.strip, choices)):
        raise InputError("--choices needs two or more different answers, as in positive,negative.")
    return choices
