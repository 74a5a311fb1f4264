"""A search job takes every row through a search, here or on workers, and stores a run.

`attack`, `audit` and exact `certify` all go the same way: `prepare`, `describe`, `opened` and
`collect`.
"""

import logging
import math
import os
import platform
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seqfool.core.capabilities import ModelVocabulary, Outputs, Runtime
from seqfool.core.errors import InputError, the_extra
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.model import Model, full_fingerprint, input_of, trainable_of
from seqfool.core.parts import fingerprint_of, name_of
from seqfool.core.result import FORMAT_VERSION, Description, Result, example_of, with_edits_of
from seqfool.data.languages import settled
from seqfool.data.spool import Spool
from seqfool.defences.wrapper import stages_of
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.edits.languages import ENGLISH
from seqfool.metrics.summary import Tally
from seqfool.models.loading import BUNDLED
from seqfool.options.config import stored_settings
from seqfool.options.declaring import declared_in, picked
from seqfool.options.shared import (
    ComputeOptions,
    LoadOptions,
    ModelOptions,
    SearchOptions,
    ServerOptions,
    UseOptions,
)
from seqfool.reporting.progress import Meter, warn
from seqfool.reporting.wording import counts_text
from seqfool.runs.loading import is_distributed, load_for_rows, output_type_of, tuned
from seqfool.runs.outputs import SUMMARY_FILE
from seqfool.runs.planning import Fingerprints, own_parts, prepare_plan
from seqfool.runs.rows import (
    Work,
    answers_as_before,
    prove_again,
    require_reproduced,
    resume,
    run_rows,
    spread,
)
from seqfool.runs.run import RESULTS_FILE, RUN_FILE, Run, RunFolder, has_rows
from seqfool.runs.store import RESULTS, Store
from seqfool.search.attack import (
    INFERRED_OUTPUT_TYPE,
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
    """A search job takes all of these options."""


@dataclass(frozen=True)
class SearchJob:
    given: Any
    """The user named the model by this."""
    model: Model
    examples: Spool
    plan: Plan
    options: RunOptions
    fingerprints: Fingerprints
    attack: RowAttack = attack_row

    @classmethod
    def prepare(cls, given: Any, examples: Spool, options: Mapping[str, object]) -> "SearchJob":
        """Load what the options name, and refuse what does not fit. Missing ones are defaults."""
        own = picked(RunOptions, options)
        own["language"] = settled(own["language"])
        if own["workers"] and own["scheduler"]:
            raise InputError("--workers starts a cluster and --scheduler joins one. Choose one.")
        if is_distributed(own) and find_spec("distributed") is None:
            raise InputError(f"Workers need {the_extra('cluster')}.")
        # Where workers do the searching, this process's copies need not take room on a GPU.
        device = "cpu" if is_distributed(own) else own["device"]
        model = load_for_rows(given, own, examples, device)
        if Runtime.of(model).is_remote and is_distributed(own):
            raise InputError(
                "Workers could not keep to one cap on a server's requests. Use --concurrency."
            )
        plan, fingerprints = prepare_plan(own, model, device)
        return cls(given, model, examples, plan, own, fingerprints)

    def with_attack(self, attack: RowAttack) -> "SearchJob":
        return replace(self, attack=attack)

    @property
    def is_fingerprinted(self) -> bool:
        return is_fingerprinted(self.given, self.model, self.options)

    def check_single_text(self) -> None:
        """Raise a single text's errors, which are the caller's, before a folder is made for it."""
        if self.examples.is_single_text:
            check_example(self.model, next(iter(self.examples)), self.plan)

    def describe(self, fingerprinted: bool) -> Description:
        """Return what `run.json` holds. Only a run that is saved needs the fingerprints."""
        model, plan, language = self.model, self.plan, self.plan.rules.language
        description = Description(
            format_version=FORMAT_VERSION,
            settings=stored_settings(plan.options, self.options["defence"]),
            model={
                "name": model.name,
                "task": model.task.name,
                "unit": ModelVocabulary.of(model).default_unit,
                "corrects_spelling": model.task.copies_its_input,
                "fingerprint": full_fingerprint(model) if fingerprinted else None,
                "reading": output_type_of(model),
                "doubt": Outputs.of(model).warning,
            },
            broken_when=plan.goal.describe(),
            allowed_edits=plan.rules.describe(),
            loading=self._loading_options(),
            parts=self._part_fingerprints() if fingerprinted else {},
            input={
                "rows": self.examples.rows,
                "fingerprint": self.examples.fingerprint_for(model),
                "read_as": self.examples.description,
            },
            versions=_library_versions(),
            language_doubt=foreign_text_warning(
                self.examples, self.examples.rows, language, plan.rules.field
            ),
        )
        if language is not ENGLISH:
            description["language"] = {
                "name": language.name,
                "letters": language.letters,
                "slips_by_sound": language.sound_alikes is not None,
            }
        return description

    def _loading_options(self) -> dict[str, Any]:
        # A server's address is left out, so that no file can direct a key to one.
        apart = declared_in(UseOptions) | declared_in(ServerOptions)
        given = picked(LoadOptions, self.options).items()
        stored = {name: name_of(value) for name, value in given if value and name not in apart}
        stored |= self.model.use.settings
        for name in ("corpus", "qrels"):
            if isinstance(file := stored.pop(name, None), str | os.PathLike):
                stored[name] = os.fspath(file)
        return stored

    def _part_fingerprints(self) -> dict[str, str]:
        own = own_parts(self.options).items()
        found = {name: find() for name, find in self.fingerprints.items()}
        return found | {kind: " ".join(map(fingerprint_of, parts)) for kind, parts in own}

    @contextmanager
    def opened(
        self,
        folder: Path | None,
        description: Description,
        same_model: bool = False,
        *,
        files: Sequence[str],
        is_proof: Callable[[Result], bool] = is_a_proof,
        is_guessed: bool = False,
    ) -> Iterator[Store[Result]]:
        """Hold the folder, and yield its results once they are shown to be of this job.

        `same_model` is the user's word that the model has not changed. `files` are those that the
        command may write there, beside any run's. `is_guessed` says that the output type is a
        guess, on which nothing is proved.
        """
        model, rows = self.model, self.examples.rows
        with (
            tuned(model, self.options["threads"], self.options["batch_size"]),
            RunFolder(folder, files, description) as out,
        ):
            if folder and not has_rows(folder, files):
                write_json(folder / RUN_FILE, description)
            store = resume(out.file(RESULTS_FILE), rows, self._has_the_same_answers, codec=RESULTS)
            # Without weights, a fingerprint cannot show that a model was retrained.
            unbroken = [] if trainable_of(model) else store.numbers_done(_withstood_one_edit)
            most = min(MOST_ROWS_SEARCHED_AGAIN, math.ceil(len(unbroken) / 4))
            require_reproduced(store, self._is_still_unbroken, spread(unbroken, most))
            # The output type may be stated now, or guessed, where it was not when a row was stored.
            outdated = is_proof if is_guessed else lambda each: INFERRED_OUTPUT_TYPE in each.notes
            store.to_retry.update(store.numbers_done(outdated))
            if not (same_model or self.is_fingerprinted):
                prove_again(store, is_proof)
            if any(map(store.is_done, unbroken)):
                log.warning(SPOT_CHECKED, model.name)
            yield store

    def _has_the_same_answers(self, result: Result) -> bool:
        original = input_of(self.model, example_of(result), self.options["prefix"])
        edited = with_edits_of(result, original)
        if not answers_as_before(self.model, original, result.output, result.top):
            return False
        return result.status != "success" or answers_as_before(
            self.model, edited, result.adversarial_output, result.adversarial_top
        )

    def _is_still_unbroken(self, stored: Result) -> bool:
        (now,) = self._search_here([example_of(stored)])
        return (now.distance or math.inf) >= (stored.distance or math.inf)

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
        """Do the rows that `store` lacks, usually with `search` as the work, and return the run."""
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
        run = Run(run_rows(rows, work, store, meter, watch), description)
        if store.path:
            write_json(store.path.with_name(SUMMARY_FILE), run.summary)
        return run

    def search(self, rows: Iterable[Example]) -> Generator[Result, None, None]:
        """Yield the results of `rows` as they finish."""
        if not is_distributed(self.options):
            return self._search_here(rows)
        from seqfool.runs.cluster import Assignment, WorkerOptions, attack_on_cluster

        source: Model | str = self.model
        if isinstance(self.given, str | os.PathLike):
            source = os.fspath(self.given)
            if os.path.exists(source) and source not in BUNDLED:
                source = os.path.abspath(source)
        assignment = Assignment(
            source,
            full_fingerprint(self.model),
            self.examples.columns,
            self.plan.given,
            self.plan.name,
            picked(WorkerOptions, self.options),
            self.attack,
        )
        return attack_on_cluster(assignment, rows, self.plan)

    def _search_here(self, rows: Iterable[Example]) -> Generator[Result, None, None]:
        pool = self.options["pool"] or default_pool(self.model)
        strict = self.examples.is_single_text
        return attack_examples(self.model, rows, self.plan, pool, attack=self.attack, strict=strict)


def is_fingerprinted(given: object, model: Model, options: RunOptions) -> bool:
    """Tell whether the fingerprints would show any change in what decides a verdict."""
    # An object, or one named as module:name, may tokenise or run by code that none covers.
    is_loaded_here = isinstance(given, str | os.PathLike) and ":" not in str(given)
    _, bare = stages_of(model)
    has_weights = trainable_of(bare.use.base or bare) is not None
    return is_loaded_here and has_weights and not own_parts(options)


def _withstood_one_edit(result: Result) -> bool:
    return result.status in ("robust", "failed") or (result.distance or 0) > 1


@cache
def _library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("seqfool", "torch", "transformers", "tokenizers", "sacrebleu"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
