"""Refit a copy of a scikit-learn pipeline, so that typos cost it less.

The copy is made of scikit-learn's parts and the user's own, so it serves without seqfool.
"""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from seqfool.core.errors import InputError, describe_error
from seqfool.core.example import Example
from seqfool.core.language import Language
from seqfool.core.model import Model, input_of
from seqfool.core.result import texts_of
from seqfool.core.rewrites import renamed, rewrites_in
from seqfool.edits.languages import ENGLISH
from seqfool.edits.rewrite_space import edit_space
from seqfool.edits.space import EditRules
from seqfool.models.backends.sklearn import Estimator, EstimatorClassifier
from seqfool.training.noise import Misspeller

REFITS = {"typos": "Noisy copies", "ngrams": "Character n-grams"}
"""Each way to refit has a value of `harden --method`, and a title."""
COPIES, EDITED_COPIES = 4, 2
TYPO_RATE = 0.3
NGRAM_SIZES = (2, 4)


def pipeline_of(model: Model) -> Estimator | None:
    """Return the scikit-learn model behind any defences, or None if it is of another kind."""
    bare = model.use.undefended or model
    return bare if isinstance(bare, Estimator) else None


def refit(
    model: Estimator,
    rows: Sequence[Example],
    method: str,
    *,
    language: Language = ENGLISH,
    prefix: str = "",
    seed: int = 0,
) -> Estimator:
    """Fit a copy of `model` to `rows`, by a method of REFITS, or with no change for "none".

    Every row must pass `model.target`. The same rows and seed give the same model, whose
    `estimator` is the new pipeline. An InputError says why a pipeline cannot be refitted so.
    """
    pipeline = _unfitted(model.estimator, seed, _with_ngrams if method == "ngrams" else None)
    targets = np.array([model.target(row) for row in rows])
    if isinstance(model, EstimatorClassifier):
        _require_every_class(model, targets)
    if method == "typos":
        misspell, random = Misspeller(language), Random(f"{seed}/copies")
        # A row's copies follow it, so that any cross-validation keeps them in one fold.
        rows = [
            replace(row, text=misspell(row.text, TYPO_RATE, random)) if number else row
            for row in rows
            for number in range(1 + COPIES)
        ]
        targets = targets.repeat(1 + COPIES, axis=0)
    texts = [input_of(model, row, prefix).seen() for row in rows]
    try:
        with warnings.catch_warnings(action="ignore"):  # The held-out rows judge the fit.
            pipeline.fit(model.features(texts), targets)
    except Exception as error:
        raise InputError(
            f"A copy of {model.name} could not be fitted ({_first_line(error)}). Fit it yourself, "
            "on rows from `seqfool augment`."
        ) from error
    refitted = copy.copy(model)
    refitted.estimator = pipeline
    return refitted


def with_edited_copies(
    model: Estimator, rows: Sequence[Example], rules: EditRules, prefix: str = "", seed: int = 0
) -> list[Example]:
    """Follow each row by copies for each kind, each with one random edit that keeps its label."""
    random, made = Random(f"{seed}/edited copies"), []
    for row in rows:
        strings, label = input_of(model, row, prefix), str(row.label)
        spaces = [edit_space(model, strings, replace(rules, kinds=[kind])) for kind in rules.kinds]
        made.append(row)
        # A row that allows no edit is repeated, or those that do would weigh more than it.
        for drawn in [space.sample(1, random) for space in spaces for _ in range(EDITED_COPIES)]:
            renames = (
                [p for each in rewrites_in(drawn.input) for p in each.renames] if drawn else []
            )
            is_kept = renamed(label, renames, has_markers=True) == label
            made.append(replace(row, **texts_of(drawn.input)) if drawn and is_kept else row)
    return made


def _require_every_class(model: EstimatorClassifier, targets: Any) -> None:
    if missing := sorted(set(model.labels) - set(map(str, targets.tolist()))):
        raise InputError(
            f"No row to train on has the label {missing[0]!r}, so the new pipeline could never "
            "give it. Give all the rows that the pipeline was fitted on."
        )


def _first_line(error: Exception) -> str:
    return describe_error(error).splitlines()[0][:160]


def _unfitted(estimator: Any, seed: int, change: Callable[[Any], Any] | None) -> Any:
    """Copy an estimator without what it learnt, and apply `change` to its vectorisers of words.

    A search gives way to the best estimator that it found.
    """
    from sklearn.base import clone
    from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

    changed = []

    def rebuilt(part: Any) -> Any:
        if type(part) in (list, tuple):
            return type(part)(map(rebuilt, part))
        if isinstance(part, type) or not hasattr(part, "get_params"):
            return part
        if type(part).__name__ == "FrozenEstimator":  # Its clone is the user's own object.
            return rebuilt(part.estimator)
        if "best_estimator_" in vars(part):
            return rebuilt(part.best_estimator_)
        settings = {name: rebuilt(value) for name, value in part.get_params(deep=False).items()}
        if settings.get("random_state", seed) is None:
            settings["random_state"] = seed
        own = clone(type(part)(**settings))
        counts_words = isinstance(own, CountVectorizer | HashingVectorizer)
        if change and counts_words and own.analyzer not in ("char", "char_wb"):
            changed.append(own)
            return change(own)
        return own

    try:
        pipeline = rebuilt(estimator)
    except Exception as error:
        raise InputError(
            f"scikit-learn cannot clone the pipeline ({_first_line(error)}). Each step of your "
            "own must keep its constructor's arguments as attributes."
        ) from error
    if change and not changed:
        raise InputError("It has no vectoriser of words that could count character n-grams.")
    return pipeline


def _with_ngrams(words: Any) -> Any:
    """Make a vectoriser count the character n-grams within words.

    These replace single words, which a typo takes away whole. Pairs of words say more, and stay.
    """
    from sklearn.base import clone
    from sklearn.pipeline import FeatureUnion

    unused = {"stop_words", "tokenizer", "vocabulary"} & set(words.get_params())
    characters = clone(words).set_params(
        analyzer="char_wb", ngram_range=NGRAM_SIZES, **dict.fromkeys(unused)
    )
    if words.ngram_range[1] == 1 and not callable(words.analyzer):
        return characters
    return FeatureUnion([("words", words), ("characters", characters)])
