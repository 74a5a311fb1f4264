"""The options of `load` that only some kinds of model take."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.parts import name_of
from seqfool.data.text import read_text
from seqfool.options.checks import flag
from seqfool.options.shared import LoadOptions
from seqfool.options.values import listed

_TRANSLATOR = "a multilingual translator, such as NLLB, M2M100 or mBART"
_OF_LOADING = {
    "revision": "a model named on the Hugging Face Hub",
    "source_language": _TRANSLATOR,
    "target_language": _TRANSLATOR,
    "returns": "a function, or a Hugging Face classifier",
    "base_url": "a model's name on your server",
    "max_requests": "a server, with --base-url",
    "concurrency": "a server, with --base-url",
}
_OF_A_USE = {
    "template": "a model that reads one prompt",
    "chat": "a generator with a chat template",
    "system": "a generator with a chat template",
    "choices": "a generator with a --template, or an NLI model",
    "answer_pattern": "a model that writes a reply",
    "max_new_tokens": "a generator with a --template and no choices",
    "corpus": "an embedding model or a cross-encoder",
    "top_k": "retrieval with --corpus, or for ranking",
    "threshold": "a multi-label model",
}


@dataclass(frozen=True)
class LoadRequest:
    """A model is first loaded, and then put to a use. Each step refuses what it cannot honour."""

    revision: str | None = None
    source_language: str | None = None
    target_language: str | None = None
    returns: str | None = None
    task: Any = None
    base_url: str | None = None
    max_requests: int | None = None
    concurrency: int | None = None
    template: str | None = None
    chat: bool | None = None
    system: str | None = None
    choices: list[str] | None = None
    answer_pattern: str | None = None
    max_new_tokens: int | None = None
    corpus: Any = None
    top_k: int | None = None
    threshold: float | None = None
    columns: Collection[str] = ()
    """Those that the job's first row fills, and `pair` if it has one."""

    @classmethod
    def of(cls, options: LoadOptions, columns: Collection[str] = ()) -> "LoadRequest":
        given = {name: options.get(name) for name in (*_OF_LOADING, *_OF_A_USE, "task")}
        given["template"], given["choices"] = _template(options), _choices(options)
        return cls(**given, columns=columns)  # type: ignore[arg-type]

    @property
    def task_name(self) -> str | None:
        return None if self.task is None else name_of(self.task)

    def use(self) -> dict[str, Any]:
        """The options of the use that were given."""
        found = {name: getattr(self, name) for name in _OF_A_USE}
        return {name: value for name, value in found.items() if value is not None}

    def allow_only(self, model: str, *names: str) -> None:
        """Refuse any option of loading that was given and is not among `names`."""
        self._refuse(_OF_LOADING, model, names)

    def allow_uses(self, model: str, *names: str) -> None:
        """The same, for the options of a use."""
        self._refuse(_OF_A_USE, model, names)

    def _refuse(self, meant_for: dict[str, str], model: str, allowed: Collection[str]) -> None:
        for name, purpose in meant_for.items():
            if getattr(self, name) is not None and name not in allowed:
                raise InputError(f"{flag(name)} is for {purpose}. Leave it out for {model}.")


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
