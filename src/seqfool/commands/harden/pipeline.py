"""Harden a scikit-learn pipeline: try each way to refit it on held-out rows, and keep the best."""

import io
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import joblib
import numpy as np

from seqfool.commands.harden import PIPELINE_FILE, HardenOptions
from seqfool.commands.harden.record import (
    HARDENING_FILE,
    Hardening,
    Rows,
    refuse_options,
    without,
)
from seqfool.commands.harden.report import finding, save_trials
from seqfool.commands.harden.trials import DRAWS, Scores, Trial, trial_of, with_draws
from seqfool.core.errors import InputError, describe_error
from seqfool.core.example import Example
from seqfool.core.files import write_atomically
from seqfool.core.inputs import Input
from seqfool.core.model import full_fingerprint, input_of
from seqfool.core.result import FORMAT_VERSION
from seqfool.data.languages import language_from
from seqfool.data.spool import Spool
from seqfool.models.backends.sklearn import Estimator, EstimatorClassifier, EstimatorNumber
from seqfool.runs.outputs import REPORT_FILE, OutputFolder
from seqfool.training.noise import Misspeller
from seqfool.training.pipelines import REFITS, TYPO_RATE, refit

log = logging.getLogger("seqfool")

FOLDS = 5
ENOUGH_ROWS = 2000
"""Folds are tried until this many rows have been held out."""
MOST_DISAGREEMENT = 0.02
TIMED_ROWS = 31


def harden_pipeline(model: Estimator, examples: Spool, options: HardenOptions) -> Hardening:
    kind, method = "a scikit-learn pipeline", options["method"]
    refuse_options(options, kind, "steps", "rows_a_step", "learning_rate", "new_tokens")
    if method not in (None, *REFITS):
        raise InputError(f"The methods for {kind} are typos and ngrams. Without one, both compete.")
    if not (method or options["audit_rows"]):
        raise InputError("With --audit-rows 0 nothing is compared. Add --method typos or ngrams.")
    job = _Refitting(model, examples, options)
    files = [HARDENING_FILE, REPORT_FILE, PIPELINE_FILE]
    with OutputFolder(options["out"], "refitting", files, job.identity):
        return job.run()


class _Refitting:
    def __init__(self, model: Estimator, examples: Spool, options: HardenOptions) -> None:
        self.model, self.options = model, options
        self.language, self.seed = language_from(options["language"]), options["seed"]
        self.rows, self.fingerprints = examples.usable(self._check), [examples.fingerprint]
        self.held_out: Rows = []
        if options["held_out"] is not None:
            spool = Spool(options["held_out"])
            spool.fit_to(model)
            self.held_out = spool.usable(self._check)
            self.rows = without(self.rows, self.held_out)
            self.fingerprints.append(spool.fingerprint)
        self.fit = partial(
            refit, model, language=self.language, prefix=options["prefix"], seed=self.seed
        )
        self.fitted: dict[str, Estimator] = {}
        """These were fitted to all of the rows."""
        self.notes: list[str] = []

    def identity(self) -> dict[str, Any]:
        settings = {name: self.options.get(name) for name in ("method", "seed", "prefix")}
        settings["language"] = self.language.code
        return {"model": full_fingerprint(self.model), "rows": self.fingerprints, **settings}

    def _check(self, row: Example) -> None:
        self._input(row)
        self.model.target(row)

    def _input(self, row: Example) -> Input:
        return input_of(self.model, row, self.options["prefix"])

    def run(self) -> Hardening:
        asked = self.options["method"]
        if not (can_be_saved := _pickled(self.model.estimator) is not None):
            log.warning(
                "The pipeline cannot be pickled, so the new one will not be saved. Replace any "
                "lambda or local class in it by one at the top level of a module."
            )
        trials = self._trials([asked] if asked else REFITS) if self.options["audit_rows"] else []
        best = max(trials, key=lambda each: (each["helps"], each["typos"]["after"]), default=None)
        method = asked or (best["method"] if best and best["helps"] else None)
        new = (self.fitted.get(method) or self.fit(self.rows, method)) if method else None
        file = Path(self.options["out"], PIPELINE_FILE)
        if new:
            self.notes.append(self._cost(new))
        if new and can_be_saved:
            write_atomically(file, _pickled(new.estimator) or b"")
            self.notes.append(f"Load it with joblib.load({str(file)!r}). It needs no seqfool.")
        record = Hardening(
            format_version=FORMAT_VERSION,
            out=str(file.parent),
            method=method or "none",
            steps=0,
            rows=len(self.rows),
            before=None,
            after=None,
            comparison=None,
            trials=trials,
            helps=best["helps"] if best else None,
            verdict=_verdict(trials, best, method),
            notes=self.notes,
        )
        save_trials(record)
        record["pipeline"] = new.estimator if new else None
        return record

    def _trials(self, methods: Iterable[str]) -> list[Trial]:
        scores: dict[str, list[Scores]] = {method: [] for method in methods}
        before, failures = [], []
        for training, held_out, original in self._splits():
            score = self._scorer(held_out)
            before.append(score(original))
            for method in list(scores):
                log.info("%s: fitting to %s rows.", REFITS[method], f"{len(training):,}")
                try:
                    new = self.fit(training, method)
                except InputError as error:
                    failures.append(f"{REFITS[method]} could not be tried. {error}")
                    del scores[method]
                    continue
                scores[method].append(score(new))
                if training is self.rows:
                    self.fitted[method] = new
            if not scores:
                raise InputError(failures[0])
        self.notes += failures
        metric = "R\u00b2" if isinstance(self.model, EstimatorNumber) else "accuracy"
        old = np.concatenate(before)
        return [trial_of(name, metric, old, np.concatenate(new)) for name, new in scores.items()]

    def _splits(self) -> Iterator[tuple[Rows, Rows, Estimator]]:
        """Yield rows to train on, rows to test on, and an unchanged model that never saw those."""
        if self.held_out:
            yield self.rows, self.held_out, self.model
            return
        self._require_its_own_rows()
        self.notes.append(
            "Your pipeline has seen these rows, so Before is a copy fitted without them."
        )
        tested = 0
        for fold in _folds(self.model, self.rows, Random(self.seed)):
            training = without(self.rows, fold)
            yield training, fold, self.fit(training, "none")
            if (tested := tested + len(fold)) >= ENOUGH_ROWS:
                break

    def _require_its_own_rows(self) -> None:
        """Make sure that a plain copy stands for the user's pipeline.

        Fitted to only a sample of its rows, every copy would be worse, and no trial would show it.
        """
        random, misspell = Random(self.seed), Misspeller(self.language)
        shuffled = random.sample(self.rows, len(self.rows))
        some = [shuffled[number % len(shuffled)] for number in range(ENOUGH_ROWS // 2)]
        unseen = [self._input(replace(r, text=misspell(r.text, TYPO_RATE, random))) for r in some]
        copied = self.fit(self.rows, "none").outputs(unseen)

        def disagreement(other: Estimator) -> float:
            return 1 - float(self._agreement(other.outputs(unseen), copied, copied).mean())

        if (found := disagreement(self.model)) <= MOST_DISAGREEMENT:
            return
        # A forest, for one, differs from itself at every fit.
        chance = disagreement(self.fit(shuffled, "none", seed=self.seed + 1))
        if found > MOST_DISAGREEMENT + 1.25 * chance:
            raise InputError(
                "A copy that is fitted to these rows answers differently from your pipeline, so "
                "they are not all and only its training rows. Give those, or add --held-out with "
                "rows that it never saw."
            )

    def _agreement(self, outputs: Any, truth: Any, every_truth: Any) -> Scores:
        """Score each row, so that the mean is the accuracy or, for numbers, R squared."""
        if isinstance(self.model, EstimatorNumber):
            return np.asarray(1 - (outputs - truth)[:, 0] ** 2 / (np.var(every_truth) or 1))
        return np.asarray((outputs == truth).all(axis=1), float)

    def _scorer(self, rows: Rows) -> Callable[[Estimator], Scores]:
        versions = with_draws(rows, self.language, self.seed)
        inputs = list(map(self._input, versions))
        truth = np.array(list(map(self.model.target, versions))).reshape(len(versions), -1)
        every = list(map(self.model.target, self.held_out or self.rows))

        def score(model: Estimator) -> Scores:
            return self._agreement(model.outputs(inputs), truth, every).reshape(-1, 1 + DRAWS)

        return score

    def _cost(self, new: Estimator) -> str:
        def milliseconds(model: Estimator) -> float:
            times = []
            for row in self.rows[:TIMED_ROWS]:
                features, started = model.features([self._input(row).seen()]), time.perf_counter()
                model.estimator.predict(features)
                times.append(time.perf_counter() - started)
            return 1000 * median(times)

        return (
            f"The new pipeline is fitted to {len(self.rows):,} rows. It answers one in "
            f"{milliseconds(new):.1f} ms, and yours in {milliseconds(self.model):.1f} ms."
        )


def _folds(model: Estimator, rows: Rows, random: Random) -> list[Rows]:
    """Deal the distinct texts of each class evenly. A class with only one is never held out."""
    distinct = list({Input.of_row(row): row for row in rows}.values())
    random.shuffle(distinct)
    if isinstance(model, EstimatorClassifier):
        sizes = Counter(map(model.target, distinct))
        distinct = sorted((r for r in distinct if sizes[model.target(r)] > 1), key=model.target)
    if len(distinct) < FOLDS:
        raise InputError("There are too few rows to train on some and test on others. Give more.")
    return [distinct[number::FOLDS] for number in range(FOLDS)]


def _pickled(pipeline: Any) -> bytes | None:
    content = io.BytesIO()
    try:
        joblib.dump(pipeline, content)
    except Exception as error:
        log.debug("%s", describe_error(error))
        return None
    return content.getvalue()


def _verdict(trials: Sequence[Trial], best: Trial | None, method: str | None) -> str:
    if best is None:
        return "The new pipeline was not measured."
    if best["helps"]:
        return f"Use the new pipeline. {finding(best)}"
    kept = " The new one was made only because --method asks for it." if method else ""
    return f"Keep your pipeline. {' '.join(map(finding, trials))}{kept}"
