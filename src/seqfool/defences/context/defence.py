"""The defences `context` and `dictionary` correct the words that are probably typos.

They are one noisy channel, in which the word as typed competes with its corrections. `context` may
also ask a masked model.
"""

import hashlib
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from seqfool.core.capabilities import Correcting, Likeness, Runtime
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Edit, Input, apply_edits
from seqfool.core.language import Language
from seqfool.core.locks import locked
from seqfool.core.model import Model
from seqfool.core.words import is_unspaced
from seqfool.data.reading import read
from seqfool.defences.cleaned import Ballot, Cleaner, voting
from seqfool.defences.context.candidates import (
    Rules,
    mask_non_words,
    mask_real_words,
    may_join_the_next,
    may_join_the_previous,
)
from seqfool.defences.context.choosing import CLOSE, Correction, SentenceFit, corrections
from seqfool.defences.context.lexicon import Lexicon, count_words, plain_lexicon
from seqfool.defences.protected import LONGEST_UNIT, plain_words
from seqfool.defences.wrapper import Defence, Defended
from seqfool.edits.languages import ENGLISH
from seqfool.models.auxiliary import HF_REMEDY, has_hf, is_downloaded, load_gap_model

log = logging.getLogger("seqfool")

_ENGLISH_MODEL = "FacebookAI/roberta-base"
_MULTILINGUAL_MODEL = "google-bert/bert-base-multilingual-cased"
NO_MODEL = "none"
_SETTING = re.compile(r":(?=[A-Za-z]+=)")
METHOD_VERSION = 3
"""Raise the version when any text is corrected otherwise, so that no stored proof is reused."""
_MOST_VOTES = 8
_LEAST_WEIGHT = 0.1
"""A correction votes only if it has this share of the likeliest one's weight."""


@dataclass(frozen=True, eq=False)
class Context(Defence):
    """Hold the settings of `--defence context`. A corrector is built for each model."""

    language: Language = ENGLISH
    own_words: Mapping[str, int] = field(default_factory=dict, repr=False)
    masked_model: str | None = None
    """The default is one that knows the language."""
    votes: int = 1
    """With one vote, a model reads just what the cleaner gives, so one certificate covers both."""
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
                    defence = defence.with_words_of(Path(path))
                case ["model", model] if model:
                    defence = replace(defence, masked_model=model)
                case ["votes", votes] if votes in map(str, range(1, _MOST_VOTES + 1)):
                    defence = replace(defence, votes=int(votes))
                case ["unknown", "keep" | "replace" as choice]:
                    defence = replace(defence, keeps_unknown=choice == "keep")
                case ["real", "doubt" | "trust" as choice]:
                    defence = replace(defence, suspects_real_words=choice == "doubt")
                case _:
                    raise InputError(
                        f"Cannot read {setting!r} in the defence {cls.name}. Its settings are "
                        f"learn=FILE, model=NAME, votes=1 to {_MOST_VOTES}, unknown=replace and "
                        "real=doubt, as in context:learn=notes.txt:votes=6."
                    )
        return defence

    def with_words_of(self, rows: Any) -> "Context":
        """Add the words of the user's clean text, which is anything that `read` takes."""
        return replace(self, own_words=learnt_words(rows) + Counter(self.own_words))

    def describe(self) -> str:
        name = self.model_name()
        settings = [f"by {'word frequencies' if name == NO_MODEL else name}"]
        return f"{self.name} ({', '.join([*settings, *self._other_settings()])})"

    def _other_settings(self) -> list[str]:
        settings = []
        if self.votes > 1:
            settings.append(f"votes={self.votes}")
        if self.own_words:
            settings.append(f"own words: {len(self.own_words):,}")
        if not self.keeps_unknown:
            settings.append("unknown=replace")
        if self.suspects_real_words:
            settings.append("real=doubt")
        return settings

    def model_name(self) -> str:
        if self.masked_model:
            return self.masked_model
        if not has_hf():
            return NO_MODEL
        return _ENGLISH_MODEL if self.language.code == "en" else _MULTILINGUAL_MODEL

    def wrap(self, model: Model) -> Defended:
        corrector = ContextCorrector(self, str(Runtime.of(model).device), model.task.documents())
        wrapped = voting(model, corrector, corrector.ballot_of)
        wrapped.defence = self
        return wrapped


class Dictionary(Context):
    """Hold the settings of `--defence dictionary`, which is `context` without a masked model."""

    name = "dictionary"

    @classmethod
    def parse(cls, language: Language, settings: str | None = None) -> Context:
        defence = super().parse(language, settings)
        if defence.masked_model not in (None, NO_MODEL) or defence.suspects_real_words:
            raise InputError(
                "The defence dictionary has no masked model. For model= or real=doubt, use context."
            )
        return replace(defence, masked_model=NO_MODEL)

    def describe(self) -> str:
        settings = self._other_settings()
        return f"{self.name} ({', '.join(settings)})" if settings else self.name


def learnt_words(rows: Any) -> Counter[str]:
    """Count the words of the user's clean text, which is anything that `read` takes."""
    try:
        counts = count_words(text for row in read(rows) for text in _texts_of(row))
    except InputError as error:
        raise InputError(
            f"Cannot read the text to learn from. {error}\nOptions for reading do not apply "
            "to it: name a column text, or save it as plain text in UTF-8."
        ) from error
    if not counts:
        raise InputError("The text to learn from has no words. Give some of your clean text.")
    return counts


def _texts_of(row: Example) -> list[str]:
    """Return every string of the row, since names may stand in any column."""
    return [each for each in (row.text, row.pair, *row.columns.values()) if isinstance(each, str)]


@cache
def _say_once(warning: str) -> None:
    log.warning("%s", warning)


class ContextCorrector(Cleaner, Correcting):
    joins_distant_words = True

    def __init__(self, settings: Context, device: str, documents: Iterable[str] = ()) -> None:
        name, language = settings.model_name(), settings.language
        if name == NO_MODEL and settings.suspects_real_words:
            remedy = "Leave out model=none" if settings.masked_model else f"It needs {HF_REMEDY}"
            raise InputError(f"Only a masked model can tell which real words are typos. {remedy}.")
        if name == NO_MODEL and not settings.masked_model:
            _say_once(
                "The defence context goes by word frequencies alone, and so corrects less well. To "
                f"read the sentence it needs {HF_REMEDY}."
            )
        own = count_words(documents) + Counter(settings.own_words)
        lexicon = Lexicon(language, own) if own else plain_lexicon(language)
        self.name, self.settings, self._own, self._device = settings.name, settings, own, device
        self.rules, self.is_cheap = Rules(lexicon, settings.keeps_unknown), name == NO_MODEL
        self._fit: SentenceFit | None = None
        # A model that may fail to load must fail now, and not on some later text.
        if name != NO_MODEL and (settings.masked_model or not is_downloaded(name)):
            self._sentence_fit()

    def __getstate__(self) -> dict[str, Any]:
        """Make a worker load its own masked model, if it comes to need one."""
        return vars(self) | {"_fit": None}

    def _sentence_fit(self) -> SentenceFit:
        with locked(load_gap_model):
            if self._fit is None:
                model = load_gap_model(self.settings.model_name(), self._device)
                self._fit = SentenceFit(model, self.settings.language)
            return self._fit

    @cached_property
    def variant(self) -> str:  # type: ignore[override]
        settings = self.settings
        deciding = (
            METHOD_VERSION,
            settings.language.fingerprint,
            self.rules.lexicon.counts_fingerprint(),
            sorted(self._own.items()),
            None if self.is_cheap else self._sentence_fit().model.fingerprint,
            settings.votes,
            settings.keeps_unknown,
            settings.suspects_real_words,
        )
        return hashlib.sha256(repr(deciding).encode()).hexdigest()

    def clean(self, texts: Sequence[str]) -> list[str]:
        return [self._corrections(text)[0].text for text in texts]

    def clean_fragment(self, text: str) -> str:
        masked = mask_non_words(text, self.rules)
        return corrections(masked, self.settings.language, self.settings.votes)[0].text

    def _corrections(self, text: str) -> list[Correction]:
        settings, masked, close = self.settings, mask_non_words(text, self.rules), CLOSE
        if settings.suspects_real_words:
            masked = mask_real_words(masked, self.rules.lexicon, self._sentence_fit().model)
            close = math.inf
        fit = None if self.is_cheap else self._sentence_fit
        return corrections(masked, settings.language, settings.votes, fit, close)

    def ballot_of(self, strings: Input) -> Ballot:
        """Return the likeliest corrections of all the fields together, with their weights."""
        beam: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
        for name, text in strings.fields.items():
            is_fixed = strings.is_fixed(name)
            own = [Correction(0.0, text)] if is_fixed else self._corrections(text)
            longer = [(s + each.score, (*values, each.text)) for s, values in beam for each in own]
            beam = sorted(longer, reverse=True)[: self.settings.votes]
        weights = [w for score, _ in beam if (w := math.exp(score - beam[0][0])) >= _LEAST_WEIGHT]
        total = sum(weights)
        return [
            (strings.with_values(v), w / total) for w, (_, v) in zip(weights, beam, strict=False)
        ]

    def likeness(self, text: str, typo: Edit) -> Likeness | None:
        old = text[typo.start : typo.end]
        around = text[max(typo.start - 1, 0) : typo.end + 1]
        has_a_space = any(map(str.isspace, old + typo.replacement)) or around.isspace()
        if has_a_space or "`" in text + typo.replacement or is_unspaced(text):
            return None
        edited, lexicon = apply_edits(text, [typo], typo.field), self.rules.lexicon
        if " ' " in text or " ' " in edited:  # As in "isn ' t", it ties words that are two apart.
            return None
        masked = mask_non_words(edited, self.rules)
        start, end = typo.start, typo.start + len(typo.replacement)
        touched = [edited[a:b] for a, b in plain_words(edited) if a <= end and start <= b]
        # How a word ends decides whether a short word after it is a unit, or the t of a negation.
        short = [word for word in touched if len(word) <= LONGEST_UNIT]
        ends = tuple(word[-1] in "nN" for word in touched)
        return Likeness(
            masked,
            (masked, ends, *(word for word in touched if may_join_the_next(word, lexicon))),
            (masked, *short, *(word for word in touched if may_join_the_previous(word, lexicon))),
        )
