"""The context defence corrects each suspect word by the sentence around it.

It scores the word's candidates with a masked model, and keeps a beam of the best corrections.
"""

import hashlib
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqfool.core.capabilities import Correcting, Likeness, Runtime
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import TEMPLATE_FIELD, Edit, Input, apply_edits
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.words import is_unspaced
from seqfool.data.reading import read
from seqfool.defences.cleaned import Ballot, Cleaner, voting
from seqfool.defences.context.candidates import (
    MaskedText,
    Rules,
    WordCandidate,
    mask_non_words,
    mask_real_words,
    may_join_the_next,
    may_join_the_previous,
)
from seqfool.defences.context.lexicon import Lexicon, count_words, plain_lexicon
from seqfool.defences.protected import LONGEST_UNIT, plain_words
from seqfool.defences.wrapper import Defence, Defended
from seqfool.edits.languages import ENGLISH
from seqfool.models.auxiliary import HF_REMEDY, has_hf, load_gap_model

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.masked import GapModel


log = logging.getLogger("seqfool")

_ENGLISH_MODEL = "FacebookAI/roberta-base"
_MULTILINGUAL_MODEL = "google-bert/bert-base-multilingual-cased"
NO_MODEL = "none"
_SETTING = re.compile(r":(?=[A-Za-z]+=)")
METHOD_VERSION = 2
"""Raise the version when any text is corrected otherwise, so that no stored proof is reused."""
_BEAM = 8
TEMPERATURE = 1.6
"""Scores are divided by this, since a typo may have been chosen to mislead."""
_TYPO = math.log(1e-3)
"""A word is typed with one particular typo with this log probability."""
_FOR_EACH_LETTER, _USUAL_LENGTH = 0.5, 5
"""A long word is the likelier home of a typo, and short ones are near almost anything."""
_FOR_SEVERAL_TOKENS = 1.0
"""General word counts underrate the rare words of any one field."""
_SHORTEST_STEM = 3
_RULES_OUT_A_NEGATION = math.log(1000) / TEMPERATURE
"""A sentence must prefer another word by this much, before a typo is not held to be a negation."""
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
                case ["votes", votes] if votes in map(str, range(1, _BEAM + 1)):
                    defence = replace(defence, votes=int(votes))
                case ["unknown", "keep" | "replace" as choice]:
                    defence = replace(defence, keeps_unknown=choice == "keep")
                case ["real", "doubt" | "trust" as choice]:
                    defence = replace(defence, suspects_real_words=choice == "doubt")
                case _:
                    raise InputError(
                        f"Cannot read {setting!r} in the defence context. Its settings are "
                        f"learn=FILE, model=NAME, votes=1 to {_BEAM}, unknown=replace and "
                        "real=doubt, as in context:learn=notes.txt:votes=6."
                    )
        return defence

    def with_words_of(self, rows: Any) -> "Context":
        """Add the words of the user's clean text, which is anything that `read` takes."""
        return replace(self, own_words=learnt_words(rows) + Counter(self.own_words))

    def describe(self) -> str:
        name = self.model_name()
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
    name = Context.name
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
        model = None if name == NO_MODEL else load_gap_model(name, device)
        self.settings, self.model = settings, model
        self.rules = Rules(lexicon, settings.keeps_unknown, model.has_whole if model else None)
        deciding = (
            METHOD_VERSION,
            language.fingerprint,
            sorted(own.items()),
            model and model.fingerprint,
            settings.votes,
            settings.keeps_unknown,
            settings.suspects_real_words,
        )
        self.variant = hashlib.sha256(repr(deciding).encode()).hexdigest()

    def clean(self, texts: Sequence[str]) -> list[str]:
        return [_corrections_of(text, self)[0].text for text in texts]

    def clean_fragment(self, text: str) -> str:
        return correct_by_frequency(text, self.rules)

    def ballot_of(self, strings: Input) -> Ballot:
        """Return the likeliest corrections of all the fields together, with their weights."""
        beam: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
        for name, text in strings.fields.items():
            is_fixed = name == TEMPLATE_FIELD
            own = [_Correction(0.0, text)] if is_fixed else _corrections_of(text, self)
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


def correct_by_frequency(text: str, rules: Rules) -> str:
    return _corrections(mask_non_words(text, rules), rules.lexicon, None)[0].text


class _Correction(NamedTuple):
    score: float
    text: str
    spare: int = 0
    """This many last characters are untouched. It is negative if a candidate took the next gap."""


@lru_cache(maxsize=4096)
def _corrections_of(text: str, corrector: ContextCorrector) -> list[_Correction]:
    masked, lexicon = mask_non_words(text, corrector.rules), corrector.rules.lexicon
    if corrector.settings.suspects_real_words and corrector.model:
        masked = mask_real_words(masked, lexicon, corrector.model)
    return _corrections(masked, lexicon, corrector.model)


@lru_cache(maxsize=4096)
def _corrections(text: MaskedText, lexicon: Lexicon, model: "GapModel | None") -> list[_Correction]:
    """Return the likeliest ways to fill the gaps, best first."""
    parts, candidates = text
    gaps: Sequence[_Gap | None] = [None] * len(candidates)
    if model and any(len(each) > 1 for each in candidates):
        gaps = [
            _Gap(model, lexicon, log_probs.numpy(), " " if before.endswith(" ") else "")
            for log_probs, before in zip(model.log_probs(parts), parts, strict=False)
        ]
    beam = [_Correction(0.0, parts[0], len(parts[0]))]
    for own, gap, part in zip(candidates, gaps, parts[1:], strict=True):
        scored = [(score_of(each, gap), each) for each in own]
        scored = _with_negations_ruled_out(scored, lexicon) if gap else scored
        longer = [each for start in beam for each in _continued(start, scored, part)]
        # A correction that has taken the next word already cannot be compared with the others yet.
        ahead = _best([each for each in longer if each.spare < 0])
        beam = ahead + _best([each for each in longer if each.spare >= 0])
    return beam


def _best(corrections: list[_Correction]) -> list[_Correction]:
    by_text = {each.text: each for each in sorted(corrections)}
    return sorted(by_text.values(), reverse=True)[:_BEAM]


def _continued(
    start: _Correction, scored: Sequence[tuple[float, WordCandidate]], part: str
) -> list[_Correction]:
    if start.spare < 0:
        return [_Correction(start.score, start.text + part, len(part))]
    return [
        _Correction(
            start.score + score,
            start.text[: len(start.text) - each.before] + each.text + part[each.after :],
            len(part) - each.after,
        )
        for score, each in scored
        if each.before <= start.spare
    ]


class _Gap(NamedTuple):
    """Hold a masked model's prediction for one place in a text."""

    model: "GapModel"
    lexicon: Lexicon
    log_probs: np.ndarray
    space: str

    def log_prob(self, candidate: WordCandidate) -> float:
        """Score a candidate. A mask is one token, so a longer word goes by frequency and stem."""
        word, lexicon = candidate.stands_for or candidate.text, self.lexicon
        word = "not" if word == "n't" else word
        spellings = dict.fromkeys([word, word.lower(), word.capitalize()])
        forms = [self.model.tokens(self.space + each) for each in spellings]
        if whole := [float(self.log_probs[ids[0]]) for ids in forms if len(ids) == 1]:
            return max(whole)
        score = candidate.log_freq + _FOR_SEVERAL_TOKENS
        stem = self.model.token_text(forms[0][0]).lower() if forms[0] else ""
        is_a_stem = len(stem) >= _SHORTEST_STEM or word.lower().startswith(f"{stem}'")
        if is_a_stem and stem in lexicon.language.frequencies() and not lexicon.is_a_name(word):
            score += float(self.log_probs[forms[0][0]]) - lexicon.log_freq(stem)
        return score


def score_of(candidate: WordCandidate, gap: _Gap | None = None) -> float:
    """Return the log of the candidate's weight. Without a gap, it goes by frequency."""
    score = candidate.log_freq
    if gap and candidate.is_one_word:
        length = len(candidate.stands_for or candidate.text)
        score = gap.log_prob(candidate) + _FOR_EACH_LETTER * (length - _USUAL_LENGTH)
    score += (0.0 if candidate.is_as_typed else _TYPO) - candidate.penalty
    return score / TEMPERATURE


def _with_negations_ruled_out(
    scored: list[tuple[float, WordCandidate]], lexicon: Lexicon
) -> list[tuple[float, WordCandidate]]:
    """Let a typo become another word where no negation fits, as in "nore fun than ever"."""
    negations = (score for score, each in scored if lexicon.language.count_negations(each.text))
    enough = max(negations, default=math.inf) + _RULES_OUT_A_NEGATION
    return [
        (score, each._replace(text=each.stands_for or each.text) if score > enough else each)
        for score, each in scored
    ]
