"""A search job takes every row through a search, here or on workers, and stores a run.

`attack` and exact `certify` go the same way: `prepare`, `describe`, `opened` and `collect`.
"""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from seqfool.core.cost import job_usage, reuse_replies
from seqfool.core.errors import SamplingError
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.result import Description, Result, example_of
from seqfool.metrics.summary import Tally
from seqfool.reporting.progress import Meter, warn
from seqfool.reporting.wording import counts_text
from seqfool.runs.cost import expect, requests_of_a_search, samples_asked
from seqfool.runs.job import SPOT_CHECKED, ModelJob, Workers, withdrawn
from seqfool.runs.outputs import SUMMARY_FILE
from seqfool.runs.rows import (
    Work,
    prove_again,
    resume,
    rows_to_check,
    run_rows,
)
from seqfool.runs.run import RESULTS_FILE, Run
from seqfool.runs.store import RESULTS, Store
from seqfool.search.attack import (
    INFERRED_OUTPUT_TYPE,
    RowWork,
    attack_row,
    check_example,
    error_result,
    is_a_proof,
)
from seqfool.search.lessons import FIRST_BATCH
from seqfool.search.pool import Calls

log = logging.getLogger("seqfool")

ROWS_BEFORE_A_LABEL_WARNING = 30


@dataclass(frozen=True)
class SearchJob(ModelJob):
    attack: Callable[..., Calls[Result]] = attack_row
    """This is `attack_row`, with some of its keywords given."""

    def with_attack(self, attack: Callable[..., Calls[Result]]) -> "SearchJob":
        return replace(self, attack=attack)

    def check_single_text(self) -> None:
        """Raise a single text's errors, which are the caller's, before a folder is made for it."""
        if self.examples.is_single_text:
            check_example(self.model, next(iter(self.examples)), self.plan)

    @contextmanager
    def opened(
        self,
        folder: Path | None,
        description: Description,
        same_model: bool = False,
        *,
        files: Sequence[str],
        is_guessed: bool = False,
    ) -> Iterator[Store[Result]]:
        """Hold the folder, and yield its results once they are shown to be of this job.

        `same_model` is the user's word that the model has not changed. `files` are those that the
        command may write there, beside any run's. `is_guessed` says that the output type is a
        guess, on which nothing is proved.
        """
        if self.plan.samples and not samples_asked(self.options):
            requests = requests_of_a_search({**self.options, "samples": self.plan.samples})
            expect(
                self.model, self.examples, self.options, requests, "up to about", is_revised=True
            )
        with (
            self.holding(folder, description, files) as out,
            self._withdrawing(folder, description),
        ):
            path, rows = out.file(RESULTS_FILE), self.examples.rows
            reproduces, checked = self.has_the_same_answers, rows_to_check(self.model, same_model)
            store = resume(path, rows, reproduces, codec=RESULTS, rows_checked=checked)
            reuse_replies(same_model)
            again = partial(self._searched_again, self._work_after(store))
            unbroken = self.check_unbroken(store, lambda result: result, again)
            # The output type may be stated now, or guessed, where it was not when a row was stored.
            outdated = is_a_proof if is_guessed else lambda each: INFERRED_OUTPUT_TYPE in each.notes
            store.to_retry.update(store.numbers_done(outdated))
            if not (same_model or self.is_fingerprinted):
                prove_again(store, is_a_proof)
            if any(map(store.is_done, unbroken)):
                log.warning(SPOT_CHECKED, self.model.name)
            yield store

    @contextmanager
    def _withdrawing(self, folder: Path | None, description: Description) -> Iterator[None]:
        """Withdraw every stored row, if the model turns out to sample."""
        try:
            yield
        except SamplingError:
            if folder:
                store = Store.for_writing(RESULTS, self.examples.rows, folder / RESULTS_FILE)
                for number in list(store.numbers()):
                    store.append(withdrawn(store.get(number)))
                store.tidy()
                self.sampled().store_as_sampled(folder, description)
            raise

    def _work_after(self, store: Store[Result]) -> RowWork[Example, Result]:
        """Return the search of a row, with the lessons of the first rows in `store`."""
        first_batch = (store.get(number) for number in range(FIRST_BATCH) if number in store)
        lessons = self.lessons(store.path and store.path.parent, first_batch)
        return RowWork(partial(self.attack, lessons=lessons), error_result)

    def _searched_again(self, work: RowWork[Example, Result], stored: Result) -> Result:
        (now,) = self.run_here(work, [example_of(stored)])
        return now

    def collect(
        self,
        rows: Iterable[Example],
        store: Store[Result],
        description: Description,
        *,
        title: str,
        progress: bool,
        on_result: Callable[[Result], object] | None = None,
        work: Work[Example, Result] | None = None,
    ) -> Run:
        """Search the rows that `store` lacks, or do other `work` on them, and return the run."""
        work = work or partial(self._search, store)
        tally, warned = Tally(self.model.task), False
        warn(description["language_doubt"])

        def watch(result: Result) -> None:
            nonlocal warned
            tally.add(result)
            if on_result:
                on_result(result)
            due = tally.rows % ROWS_BEFORE_A_LABEL_WARNING == 0 and tally.rows < self.examples.rows
            if due and not warned and (warning := tally.label_warning()):
                warn(warning)
                warned = True

        meter = Meter(title, self.examples.rows, progress, lambda: counts_text(tally.counts))
        run = Run(run_rows(rows, work, store, meter, watch), description, usage=job_usage())
        if store.path:
            write_json(store.path.with_name(SUMMARY_FILE), run.summary)
        return run

    def _search(
        self, store: Store[Result], rows: Iterable[Example]
    ) -> Generator[Result, None, None]:
        """Yield the results of `rows` as they finish. The caller adds each to `store` at once."""
        with Workers(self) as workers:
            for _, batch in groupby(rows, lambda row: self.learns and row.id < FIRST_BATCH):
                yield from workers.run(self._work_after(store), batch)
