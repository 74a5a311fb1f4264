"""The options of `load` that only some kinds of model take."""

from dataclasses import dataclass
from typing import Any

from seqfool.core.errors import InputError
from seqfool.options.checks import flag

_MEANT_FOR = {
    "revision": "a model named on the Hugging Face Hub",
    "source_language": "a multilingual translator, such as NLLB, M2M100 or mBART",
    "target_language": "a multilingual translator, such as NLLB, M2M100 or mBART",
    "task": "a function",
    "returns": "a function, or a Hugging Face head with one output",
}


@dataclass(frozen=True)
class LoadRequest:
    revision: str | None = None
    source_language: str | None = None
    target_language: str | None = None
    returns: str | None = None
    task: Any = None

    def allow_only(self, model: str, *names: str) -> None:
        """Refuse any option that was given and is not among `names`."""
        for name, value in vars(self).items():
            if value is not None and name not in names:
                raise InputError(
                    f"{flag(name)} is for {_MEANT_FOR[name]}. Leave it out for {model}."
                )
