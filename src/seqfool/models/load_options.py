"""The options of `load` that only some kinds of model take."""

from dataclasses import asdict, dataclass

from seqfool.core.errors import InputError
from seqfool.core.settings import flag

_MEANT_FOR = {
    "revision": "a model named on the Hugging Face Hub",
    "source_language": "a multilingual translator, such as NLLB, M2M100 or mBART",
    "target_language": "a multilingual translator, such as NLLB, M2M100 or mBART",
    "returns": "a function, or a Hugging Face head with one output",
}


@dataclass(frozen=True)
class LoadOptions:
    revision: str | None = None
    source_language: str | None = None
    target_language: str | None = None
    returns: str | None = None

    def allow_only(self, model: str, *names: str) -> None:
        """Refuse any option that was given and is not among `names`."""
        for name, value in asdict(self).items():
            if value is not None and name not in names:
                raise InputError(
                    f"{flag(name)} is for {_MEANT_FOR[name]}. Leave it out for {model}."
                )
