"""Taking every row through an attack, here or on workers, and into a store."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqfool.attacks.example import Attack, attack_examples, default_pool
from seqfool.core.aids import NO_AIDS, Aids
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.core.settings import Settings
from seqfool.data.spool import Spool
from seqfool.reporting.progress import Meter
from seqfool.reporting.summary import Tally
from seqfool.runs.compute import Compute
from seqfool.runs.folder import SUMMARY_FILE, library_versions, open_for_writing, write_json
from seqfool.runs.run import Run
from seqfool.runs.store import ResultStore

log = logging.getLogger("seqfool")

ROWS_BEFORE_A_LABEL_WARNING = 30


@dataclass(frozen=True)
class Execution:
    given: Any
    """The model as the user named it."""
    model: Model
    examples: Spool
    settings: Settings
    compute: Compute
    attack: Attack | None = None
    aids: Aids = NO_AIDS

    def describe(self, fingerprinted: bool) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "settings": self.settings.to_dict(),
            "model": {
                "name": self.model.name,
                "task": self.model.task,
                "unit": self.model.default_unit,
                "corrects_spelling": self.model.corrects_spelling,
                "fingerprint": self.model.fingerprint() if fingerprinted else None,
            },
            "input": {"rows": self.examples.rows, "fingerprint": self.examples.fingerprint},
            "versions": library_versions(),
        }

    @contextmanager
    def opened(self, folder: Path | None, description: dict[str, Any]) -> Iterator[ResultStore]:
        rows = self.examples.rows
        place = open_for_writing(folder, description) if folder else nullcontext(ResultStore(rows))
        with self.compute.applied_to(self.model), place as store:
            if store.count:
                log.info("Resuming: %d of %d rows are done.", store.count, rows)
            yield store

    def results(self, rows: Iterable[Example], store: ResultStore) -> Generator[Result, None, None]:
        """Of the rows that `store` lacks, as they finish."""
        waiting = (example for example in rows if example.id not in store)
        if store.count < self.examples.rows and self.compute.is_distributed:
            return self.compute.on_cluster(
                self.given, self.model, waiting, self.settings, self.attack
            )
        return attack_examples(
            self.model,
            waiting,
            self.settings,
            self.compute.pool or default_pool(self.model),
            aids=self.aids,
            attack=self.attack,
            strict=self.examples.is_single_text,
        )

    def collect(
        self,
        results: Generator[Result, None, None],
        store: ResultStore,
        description: dict[str, Any],
        title: str,
        progress: bool,
        on_result: Callable[[Result], object] | None = None,
    ) -> Run:
        with closing(results), Meter(title, self.examples.rows, shown=progress) as meter:
            _collect(results, store, Tally(self.model.task), meter, on_result)
        store.tidy()
        run = Run(store, description)
        if store.path:
            write_json(store.path.with_name(SUMMARY_FILE), run.summary)
        return run


def _collect(
    results: Iterable[Result],
    store: ResultStore,
    tally: Tally,
    meter: Meter,
    on_result: Callable[[Result], object] | None,
) -> None:
    """Store each result as it comes, and pass them on in order, the resumed ones first."""
    warned = False

    def pass_on() -> None:
        nonlocal warned
        while tally.rows in store:
            result = store.get(tally.rows)
            tally.add(result)
            if on_result:
                on_result(result)
            due = tally.rows % ROWS_BEFORE_A_LABEL_WARNING == 0 or tally.rows == meter.total
            if due and not warned and (warning := tally.label_warning()):
                log.warning("%s", warning)
                warned = True
        meter.update(store.count, tally.live_counts())

    pass_on()
    for result in results:
        store.append(result)
        pass_on()
