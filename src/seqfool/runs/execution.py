"""Taking every row through a search, here or on workers, and into a run."""

import logging
import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqfool.attacks.example import Attack, attack_examples, default_pool
from seqfool.attacks.methods import resolve
from seqfool.core.aids import NO_AIDS, Aids
from seqfool.core.description import Description
from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.goals import broken_when
from seqfool.core.model import Differentiable, Model
from seqfool.core.result import FORMAT_VERSION, Result, edited_input
from seqfool.core.settings import Settings
from seqfool.data.spool import Spool
from seqfool.data.text import read_text
from seqfool.defences.pipeline import defence_names
from seqfool.metrics.summary import Tally
from seqfool.models.loading import BUNDLED
from seqfool.options.commands import AttackOptions
from seqfool.options.declaring import picked
from seqfool.options.shared import (
    ComputeOptions,
    Defences,
    LoadOptions,
    ModelOptions,
    SearchOptions,
    Words,
)
from seqfool.reporting.progress import Meter
from seqfool.runs.aids import aids_for
from seqfool.runs.compute import check_compute, is_distributed, own_device, tuned
from seqfool.runs.folder import library_versions, open_for_writing
from seqfool.runs.loading import load_defended, reading_of
from seqfool.runs.outputs import SUMMARY_FILE
from seqfool.runs.resuming import answers_as_before, require_reproduced, spread
from seqfool.runs.rows import Work, run_rows
from seqfool.runs.run import Run
from seqfool.runs.store import RESULTS, Store

log = logging.getLogger("seqfool")

ROWS_BEFORE_A_LABEL_WARNING = 30
MOST_ROWS_SEARCHED_AGAIN = 3


class RunOptions(ModelOptions, ComputeOptions, total=False):
    pass


@dataclass(frozen=True)
class Execution:
    given: Any
    """The model as the user named it."""
    model: Model
    examples: Spool
    settings: Settings
    options: RunOptions
    attack: Attack | None = None
    aids: Aids = NO_AIDS

    def describe(self, fingerprinted: bool) -> Description:
        model, loading = self.model, picked(LoadOptions, self.options)
        return Description(
            format_version=FORMAT_VERSION,
            settings=self.settings.to_dict(),
            model={
                "name": model.name,
                "task": model.task,
                "unit": model.default_unit,
                "corrects_spelling": model.corrects_spelling,
                "fingerprint": model.fingerprint() if fingerprinted else None,
                "reading": reading_of(model),
            },
            broken_when=broken_when(model.task, model.corrects_spelling, self.settings),
            loading={name: str(value) for name, value in loading.items() if value},
            parts={name: find() for name, find in self.aids.fingerprints.items() if fingerprinted},
            input={
                "rows": self.examples.rows,
                "fingerprint": self.examples.fingerprint,
                "read_as": self.examples.description,
            },
            versions=library_versions(),
        )

    @contextmanager
    def opened(self, folder: Path | None, description: Description) -> Iterator[Store[Result]]:
        temporary = Store(RESULTS, self.examples.rows)
        place = open_for_writing(folder, description) if folder else nullcontext(temporary)
        with tuned(self.model, self.options["threads"], self.options["batch_size"]), place as store:
            require_reproduced(store, self._has_the_same_answers)
            if not isinstance(self.model, Differentiable):
                # Without weights, a fingerprint cannot show that a model was retrained.
                require_reproduced(store, self._is_still_unbroken, self._unbroken_sample(store))
            yield store

    def _has_the_same_answers(self, result: Result) -> bool:
        prefix = self.settings.prefix
        original, edited = Input(result.text, result.pair, prefix), edited_input(result, prefix)
        if not answers_as_before(self.model, original, result.output, result.top):
            return False
        return result.status != "success" or answers_as_before(
            self.model, edited, result.adversarial_output, result.adversarial_top
        )

    def _unbroken_sample(self, store: Store[Result]) -> list[int]:
        numbers = [
            result.id for result in store if store.is_done(result.id) and _withstood_one(result)
        ]
        return list(spread(numbers, min(MOST_ROWS_SEARCHED_AGAIN, math.ceil(len(numbers) / 4))))

    def _is_still_unbroken(self, stored: Result) -> bool:
        row = Example(
            stored.id, stored.text, stored.pair, stored.label, stored.reference, stored.target
        )
        (now,) = self._search_here([row])
        return (now.distance or math.inf) >= (stored.distance or math.inf)

    def search(self, rows: Iterable[Example]) -> Generator[Result, None, None]:
        """The results of `rows`, as they finish."""
        return (
            self._search_on_workers(rows)
            if is_distributed(self.options)
            else self._search_here(rows)
        )

    def _search_here(self, rows: Iterable[Example]) -> Generator[Result, None, None]:
        return attack_examples(
            self.model,
            rows,
            self.settings,
            self.options["pool"] or default_pool(self.model),
            aids=self.aids,
            attack=self.attack,
            strict=self.examples.is_single_text,
        )

    def _search_on_workers(self, rows: Iterable[Example]) -> Generator[Result, None, None]:
        from seqfool.runs.cluster import Assignment, attack_on_cluster

        source: Model | str = self.model
        if isinstance(self.given, str | os.PathLike):
            source = os.fspath(self.given)
            if os.path.exists(source) and source not in BUNDLED:
                source = os.path.abspath(source)
        assignment = Assignment(
            source,
            self.model.fingerprint(),
            self.settings,
            picked(ModelOptions, self.options),
            picked(ComputeOptions, self.options),
            self.attack,
        )
        return attack_on_cluster(assignment, rows)

    def collect(
        self,
        rows: Iterable[Example],
        work: Work[Example, Result],
        store: Store[Result],
        description: Description,
        *,
        title: str,
        progress: bool,
        on_result: Callable[[Result], object] | None = None,
    ) -> Run:
        tally, warned = Tally(self.model.task), False

        def watch(result: Result) -> None:
            nonlocal warned
            tally.add(result)
            if on_result:
                on_result(result)
            due = tally.rows % ROWS_BEFORE_A_LABEL_WARNING == 0 and tally.rows < self.examples.rows
            if due and not warned and (warning := tally.label_warning()):
                log.warning("%s", warning)
                warned = True

        meter = Meter(title, self.examples.rows, progress, tally.live_counts)
        run_rows(rows, work, store, meter, watch)
        run = Run(store, description)
        if store.path:
            write_json(store.path.with_name(SUMMARY_FILE), run.summary)
        return run


def prepare_attack(given: Any, examples: Spool, options: AttackOptions) -> Execution:
    settings = settings_from(options, options["defence"])
    check_compute(options)
    model = load_defended(given, options, own_device(options))
    settings = resolve(settings, model)
    aids = aids_for(settings, own_device(options))
    return Execution(given, model, examples, settings, options, aids=aids)


def settings_from(options: SearchOptions, defence: Defences) -> Settings:
    given: dict[str, Any] = {
        n: v for n, v in picked(SearchOptions, options).items() if v is not None
    }
    if "vocabulary" in given:
        given["vocabulary"] = _words(given["vocabulary"], "vocabulary")
    if "word_list" in given:
        given["word_list"] = sorted(_words(given["word_list"], "word list"))
    return Settings(**given, defence=defence_names(defence))


def _words(given: Words, what: str) -> list[str]:
    words = read_text(Path(given)).split() if isinstance(given, str | os.PathLike) else given
    if not (distinct := list(dict.fromkeys(words))):
        raise InputError(f"The {what} is empty. Give one word a line.")
    return distinct


def _withstood_one(result: Result) -> bool:
    """Whether the row was searched, and one edit did not break it."""
    return result.status in ("robust", "failed") or (result.distance or 0) > 1
