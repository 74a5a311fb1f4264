"""Taking every row through a search, here or on workers, and into a run."""

import logging
import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seqfool.commands.audit.row import seconds_a_string
from seqfool.core.audited import AUDIT, EVERYDAY_RATE
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.model import Model
from seqfool.core.result import (
    FORMAT_VERSION,
    Description,
    Result,
    example_of,
    with_edits_of,
)
from seqfool.data.languages import settled
from seqfool.data.spool import Spool
from seqfool.edits.languages.detection import language_doubt
from seqfool.edits.languages.english import ENGLISH
from seqfool.metrics.summary import Tally
from seqfool.models.loading import BUNDLED
from seqfool.options.declaring import picked
from seqfool.options.shared import ComputeOptions, ModelOptions, SearchOptions
from seqfool.options.stored import stored_settings
from seqfool.reporting.progress import Meter
from seqfool.reporting.wording import counts_text
from seqfool.runs.folder import library_versions, open_for_writing
from seqfool.runs.loading import (
    check_compute,
    is_distributed,
    load_for_rows,
    own_device,
    reading_of,
    stored_loading,
    tuned,
)
from seqfool.runs.outputs import SUMMARY_FILE
from seqfool.runs.planning import own_fingerprints, prepare_plan
from seqfool.runs.rows import (
    Work,
    answers_as_before,
    has_fingerprinted_weights,
    prove_again,
    require_reproduced,
    run_rows,
    spread,
)
from seqfool.runs.run import Run
from seqfool.runs.store import RESULTS, Store
from seqfool.search.attack import (
    RowAttack,
    attack_examples,
    attack_row,
    check_example,
    default_pool,
    is_a_proof,
)
from seqfool.search.plan import Plan

log = logging.getLogger("seqfool")

ROWS_BEFORE_A_LABEL_WARNING = 30
MOST_ROWS_SEARCHED_AGAIN = 3
SPOT_CHECKED = (
    "Stored verdicts are kept after a check of a few rows. If %s has been retrained, use a new "
    "--out."
)


class RunOptions(SearchOptions, ModelOptions, ComputeOptions, total=False):
    """All that a job of searches takes."""


@dataclass(frozen=True)
class SearchJob:
    given: Any
    """The model as the user named it."""
    model: Model
    examples: Spool
    plan: Plan
    options: RunOptions
    fingerprints: Mapping[str, Callable[[], str]]
    attack: RowAttack = attack_row
    rate: float = EVERYDAY_RATE
    """Of an audit's natural typos."""

    @classmethod
    def prepare(cls, given: Any, examples: Spool, options: Mapping[str, object]) -> "SearchJob":
        """Load what the options name, and refuse what does not fit. Missing ones are defaults."""
        own = picked(RunOptions, options)
        own["language"] = settled(own["language"])
        check_compute(own)
        model = load_for_rows(given, own, examples, own_device(own))
        if model.is_remote and is_distributed(own):
            raise InputError(
                "Workers could not keep to one cap on a server's requests. Use --concurrency."
            )
        prepared = prepare_plan(own, model, own_device(own))
        fingerprints = prepared.fingerprints | own_fingerprints(own, own)
        return cls(given, model, examples, prepared.plan, own, fingerprints)

    def as_audit(self, rate: float) -> "SearchJob":
        return replace(self, plan=replace(self.plan, name=AUDIT), rate=rate)

    def with_attack(self, attack: RowAttack) -> "SearchJob":
        return replace(self, attack=attack)

    @property
    def is_fingerprinted(self) -> bool:
        """Whether the folder's fingerprints would show any change in what decides a verdict."""
        return is_fingerprinted(self.given, self.model, self.options)

    @cached_property
    def seconds_a_string(self) -> float:
        with tuned(self.model, self.options["threads"], self.options["batch_size"]):
            return seconds_a_string(self.model, self.examples, self.plan)

    def check_single_text(self) -> None:
        """One text's errors are the caller's, and should come before a folder is made for it."""
        if self.examples.is_single_text:
            check_example(self.model, next(iter(self.examples)), self.plan)

    def describe(self, fingerprinted: bool) -> Description:
        model, plan, language = self.model, self.plan, self.plan.rules.language
        description = Description(
            format_version=FORMAT_VERSION,
            settings=stored_settings(plan.options, self.options["defence"]),
            model={
                "name": model.name,
                "task": model.task.name,
                "unit": model.default_unit,
                "corrects_spelling": model.task.copies_its_input,
                "fingerprint": model.identity() if fingerprinted else None,
                "reading": reading_of(model),
                "doubt": model.doubt,
            },
            broken_when=plan.goal.describe(),
            allowed_edits=plan.rules.describe(),
            loading=stored_loading(model, self.options),
            parts={name: find() for name, find in self.fingerprints.items() if fingerprinted},
            input={
                "rows": self.examples.rows,
                "fingerprint": self.examples.fingerprint_for(model),
                "read_as": self.examples.description,
            },
            versions=library_versions(),
            language_doubt=language_doubt(
                self.examples, self.examples.rows, language, plan.rules.field
            ),
        )
        if language is not ENGLISH:
            description["language"] = {
                "name": language.name,
                "letters": language.letters,
                "slips_by_sound": language.sound_alikes is not None,
            }
        if plan.name == AUDIT:
            # Each stage has its own method and edits.
            description["settings"] = stored_settings(plan.given, self.options["defence"])
            description["settings"]["method"] = AUDIT
            if self.rate != EVERYDAY_RATE:
                description["settings"]["rate"] = self.rate
            del description["allowed_edits"]
        return description

    @contextmanager
    def opened(
        self, folder: Path | None, description: Description, same_model: bool = False
    ) -> Iterator[Store[Result]]:
        """`same_model` is the user's word that the model has not changed."""
        temporary = Store(RESULTS, self.examples.rows)
        place = open_for_writing(folder, description) if folder else nullcontext(temporary)
        with tuned(self.model, self.options["threads"], self.options["batch_size"]), place as store:
            require_reproduced(store, self._has_the_same_answers)
            if self.model.training is None:
                # Without weights, a fingerprint cannot show that a model was retrained.
                require_reproduced(store, self._is_still_unbroken, self._unbroken_sample(store))
            # An audit's gate makes its own proofs afresh.
            if not (same_model or self.is_fingerprinted or self.plan.name == AUDIT):
                prove_again(store, is_a_proof)
            if self.model.training is None and self._unbroken_sample(store):
                log.warning(SPOT_CHECKED, self.model.name)
            yield store

    def _has_the_same_answers(self, result: Result) -> bool:
        original = self.model.input_of(example_of(result), self.options["prefix"])
        edited = with_edits_of(result, original)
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
        (now,) = self._search_here([example_of(stored)])
        return (now.distance or math.inf) >= (stored.distance or math.inf)

    def search(self, rows: Iterable[Example]) -> Generator[Result, None, None]:
        """The results of `rows`, as they finish."""
        if is_distributed(self.options):
            return self._search_on_workers(rows)
        return self._search_here(rows)

    def _search_here(self, rows: Iterable[Example]) -> Generator[Result, None, None]:
        return attack_examples(
            self.model,
            rows,
            self.plan,
            self.options["pool"] or default_pool(self.model),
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
            self.model.identity(),
            self.examples.columns,
            self.plan.given,
            self.plan.name,
            picked(ModelOptions, self.options),
            picked(ComputeOptions, self.options),
            self.attack,
        )
        return attack_on_cluster(assignment, rows, self.plan)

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
        if doubt := description.get("language_doubt"):
            log.warning("%s", doubt)

        def watch(result: Result) -> None:
            nonlocal warned
            tally.add(result)
            if on_result:
                on_result(result)
            due = tally.rows % ROWS_BEFORE_A_LABEL_WARNING == 0 and tally.rows < self.examples.rows
            if due and not warned and (warning := tally.label_warning()):
                log.warning("%s", warning)
                warned = True

        meter = Meter(title, self.examples.rows, progress, lambda: counts_text(tally.counts))
        run_rows(rows, work, store, meter, watch)
        run = Run(store, description)
        if store.path:
            write_json(store.path.with_name(SUMMARY_FILE), run.summary)
        return run


def is_fingerprinted(given: object, model: Model, options: RunOptions) -> bool:
    return has_fingerprinted_weights(given, model) and not own_fingerprints(options, options)


def _withstood_one(result: Result) -> bool:
    """Whether the row was searched, and one edit did not break it."""
    return result.status in ("robust", "failed") or (result.distance or 0) > 1
