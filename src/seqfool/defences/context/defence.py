"""Parse the settings of `--defence context`, and build its corrector."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from seqfool.core.capabilities import Runtime
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.data.reading import read
from seqfool.defences.context.candidates import Rules
from seqfool.defences.context.corrector import BEAM, ContextCorrector
from seqfool.defences.context.lexicon import Lexicon, count_words, plain_lexicon
from seqfool.defences.voting import voting
from seqfool.defences.wrapper import Defence, Defended
from seqfool.edits.languages.english import ENGLISH
from seqfool.models.auxiliary import HF_REMEDY, has_hf, load_gap_model

log = logging.getLogger("seqfool")

ENGLISH_MODEL = "FacebookAI/roberta-base"
MULTILINGUAL_MODEL = "google-bert/bert-base-multilingual-cased"
NO_MODEL = "none"
_SETTING = re.compile(r":(?=[A-Za-z]+=)")


@dataclass(frozen=True, eq=False)
class Context(Defence):
    language: Language = ENGLISH
    own_words: Mapping[str, int] = field(default_factory=dict, repr=False)
    masked_model: str | None = None
    """The default is one that knows the language."""
    votes: int = 1
    """With one, a model reads just what the cleaner gives, so one certificate holds for both."""
    keeps_unknown: bool = True
    suspects_real_words: bool = False
    name = "context"

    @classmethod
    def parse(cls, language: Language, settings: str | None = None) -> "Context":
        """Parse `SETTING=VALUE[:SETTING=VALUE]...`."""
        defence = cls(language)
        for setting in () if settings is None else _SETTING.split(settings):
            match setting.split("=", 1):
                case ["learn", path] if path:
                    defence = defence.taught(Path(path))
                case ["model", model] if model:
                    defence = replace(defence, masked_model=model)
                case ["votes", votes] if votes in map(str, range(1, BEAM + 1)):
                    defence = replace(defence, votes=int(votes))
                case ["unknown", "keep" | "replace" as choice]:
                    defence = replace(defence, keeps_unknown=choice == "keep")
                case ["real", "doubt" | "trust" as choice]:
                    defence = replace(defence, suspects_real_words=choice == "doubt")
                case _:
                    raise InputError(
                        f"Cannot read {setting!r} in the defence context. Its settings are "
                        f"learn=FILE, model=NAME, votes=1 to {BEAM}, unknown=replace and "
                        "real=doubt, as in context:learn=notes.txt:votes=6."
                    )
        return defence

    def taught(self, rows: Any) -> "Context":
        """Add the words of the user's clean text, which is anything that `read` takes."""
        try:
            counts = count_words(text for row in read(rows) for text in _texts_of(row))
        except InputError as error:
            raise InputError(
                f"Cannot read the text to learn from. {error}\nOptions for reading do not apply "
                "to it: name a column text, or save it as plain text in UTF-8."
            ) from error
        if not counts:
            raise InputError("The text to learn from has no words. Give some of your clean text.")
        return replace(self, own_words=counts + Counter(self.own_words))

    def describe(self) -> str:
        name = self._model_name()
        settings = [f"by {'word frequencies' if name == NO_MODEL else name}"]
        if self.votes > 1:
            settings.append(f"votes={self.votes}")
        if self.own_words:
            settings.append(f"own words: {len(self.own_words):,}")
        if not self.keeps_unknown:
            settings.append("unknown=replace")
        if self.suspects_real_words:
            settings.append("real=doubt")
        return f"context ({', '.join(settings)})"

    def _model_name(self) -> str:
        if self.masked_model:
            return self.masked_model
        if not has_hf():
            return NO_MODEL
        return ENGLISH_MODEL if self.language.code == "en" else MULTILINGUAL_MODEL

    def wrap(self, model: Model) -> Defended:
        corrector = self.cleaner(str(Runtime.of(model).device), model.task.documents())
        wrapped = voting(model, corrector, corrector.ballot_of)
        wrapped.defence = self
        return wrapped

    def cleaner(self, device: str, documents: Iterable[str] = ()) -> ContextCorrector:
        name = self._model_name()
        if name == NO_MODEL and self.suspects_real_words:
            remedy = "Leave out model=none" if self.masked_model else f"It needs {HF_REMEDY}"
            raise InputError(f"Only a masked model can tell which real words are typos. {remedy}.")
        if name == NO_MODEL and not self.masked_model:
            _say_once(
                "The defence context goes by word frequencies alone, and so corrects less well. To "
                f"read the sentence it needs {HF_REMEDY}."
            )
        own = count_words(documents) + Counter(self.own_words)
        lexicon = Lexicon(self.language, own) if own else plain_lexicon(self.language)
        masked = None if name == NO_MODEL else load_gap_model(name, device)
        rules = Rules(lexicon, self.keeps_unknown, masked.has_whole if masked else None)
        return ContextCorrector(rules, masked, self.votes, self.suspects_real_words, own)


def _texts_of(row: Example) -> list[str]:
    """Return every string of the row, since names may stand in any column."""
    return [each for each in (row.text, row.pair, *row.columns.values()) if isinstance(each, str)]


@cache
def _say_once(warning: str) -> None:
    log.warning("%s", warning)
