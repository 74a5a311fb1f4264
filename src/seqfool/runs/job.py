"""A job holds a model, its rows and a plan. It describes them, and has `Workers` run the rows.

The searches of `attack` and `certify`, and the audit, each build on this with their own records.
"""

import math
import os
import platform
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from seqfool.core.capabilities import Guarding, ModelVocabulary, Outputs, Runtime
from seqfool.core.errors import InputError, the_extra
from seqfool.core.files import write_json
from seqfool.core.inputs import Input
from seqfool.core.model import Model, full_fingerprint, input_of, trainable_of
from seqfool.core.parts import fingerprint_of, name_of
from seqfool.core.result import (
    FORMAT_VERSION,
    Description,
    Likely,
    Result,
    example_of,
    result_of,
    with_edits_of,
)
from seqfool.data.languages import settled
from seqfool.data.spool import Spool
from seqfool.defences.cache import Cached
from seqfool.defences.wrapper import stages_of
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.edits.languages import ENGLISH
from seqfool.models.loading import BUNDLED
from seqfool.options.config import stored_settings
from seqfool.options.declaring import declared_in, picked
from seqfool.options.loading import LoadOptions, UseOptions
from seqfool.options.requests import ServerOptions
from seqfool.options.shared import ComputeOptions, ModelOptions, SearchOptions
from seqfool.reporting.progress import warn
from seqfool.runs import migrate
from seqfool.runs.cost import expect, requests_of_a_search
from seqfool.runs.loading import is_distributed, load_for_rows, output_type_of, tuned
from seqfool.runs.outputs import REPORT_FILE, SUMMARY_FILE
from seqfool.runs.planning import Fingerprints, own_parts, prepare_plan
from seqfool.runs.rows import (
    answers_as_before,
    require_reproduced,
    spread,
)
from seqfool.runs.run import RUN_FILE, RunFolder, has_rows, read_description
from seqfool.runs.store import Record, Store
from seqfool.search.attack import (
    Item,
    RowWork,
)
from seqfool.search.lessons import FIRST_BATCH, Lessons, is_unscored, lessons_from
from seqfool.search.plan import Plan
from seqfool.search.pool import Done
from seqfool.search.sampling import usual_samples, varies_unasked
from seqfool.search.verifier import require_one_answer

if TYPE_CHECKING:
    from seqfool.runs.cluster import Cluster

MOST_ROWS_SEARCHED_AGAIN, TRIES = 3, 8
STARTING_AGAIN = " All rows are done again. To start this way, give --samples."
WAVERING = (
    " A server may vary even at temperature 0, by its batches or its prompt cache. For proofs and "
    "fewer requests, try --concurrency 1, and turn that cache off."
)
WITHDRAWN = "The row was searched before the model was seen to sample. Repeat the command."
SPOT_CHECKED = (
    "Stored verdicts are kept after a check of a few rows. If %s has been retrained, use a new "
    "--out."
)


class RunOptions(SearchOptions, ModelOptions, ComputeOptions, total=False):
    """A job takes all of these options."""


@dataclass(frozen=True)
class ModelJob:
    given: Any
    """The user named the model by this."""
    model: Model
    examples: Spool
    plan: Plan
    options: RunOptions
    fingerprints: Fingerprints

    @classmethod
    def prepare(cls, given: Any, examples: Spool, options: Mapping[str, object]) -> Self:
        """Load what the options name, and refuse what does not fit. Missing ones are defaults."""
        own = picked(RunOptions, options)
        own["language"] = settled(own["language"])
        if own["workers"] and own["scheduler"]:
            raise InputError("--workers starts a cluster and --scheduler joins one. Choose one.")
        if is_distributed(own) and find_spec("distributed") is None:
            raise InputError(f"Workers need {the_extra('cluster')}.")
        # Where workers do the searching, this process's copies need not take room on a GPU.
        device = "cpu" if is_distributed(own) else own["device"]
        expect(given, examples, own, requests_of_a_search(own), "up to about")
        model = load_for_rows(given, own, examples, device)
        if Runtime.of(model).is_remote and is_distributed(own):
            raise InputError(
                "Workers could not keep to one cap on the requests. Use --concurrency."
            )
        if own["keep_digits"] is None:
            own["keep_digits"] = model.task.keeps_digits and not _edited_digits(options)
        plan, fingerprints = prepare_plan(own, model, device)
        if plan.samples and not own["samples"] and varies_unasked(model):
            warn_of_sampling(model, plan.samples, starts_again=False)
        return cls(given, model, examples, plan, own, fingerprints)

    def sampled(self, samples: int | None = None) -> Self:
        """Return the job for a model that samples."""
        return replace(self, plan=self.plan.sampled(samples or usual_samples(self.model)))

    def sampled_as(self, *folders: Path | None) -> Self:
        """Draw as many samples as the job in one of these folders did, unless the user chose."""
        for folder in () if self.options["samples"] else filter(None, folders):
            is_run = (folder / RUN_FILE).is_file() and has_rows(folder, ["*.jsonl"])
            if is_run and (samples := read_description(folder)["settings"].get("samples")):
                return self.sampled(samples)
        return self

    @property
    def fingerprint(self) -> str:
        return full_fingerprint(self.model, samples=bool(self.plan.samples))

    def store_as_sampled(self, folder: Path, description: Description) -> None:
        """Make a folder, whose rows have been withdrawn, that of this job with samples."""
        settings = description["settings"] | {"samples": self.plan.samples}
        model = description["model"] | {"fingerprint": self.fingerprint}
        write_json(folder / RUN_FILE, description | {"settings": settings, "model": model})
        for name in (SUMMARY_FILE, REPORT_FILE):
            (folder / name).unlink(missing_ok=True)

    @property
    def is_fingerprinted(self) -> bool:
        return is_fingerprinted(self.given, self.model, self.options)

    @property
    def learns(self) -> bool:
        """Tell whether the first batch of rows must be finished before any other is searched."""
        return is_unscored(self.model)

    def lessons(self, folder: Path | None, first_batch: Iterable[Result]) -> Lessons | None:
        """Return the lessons for the job's searches, given the results of its first batch."""
        if not self.learns:
            return ()
        if folder and migrate.predates_the_label_only_search(read_description(folder)):
            return None
        return lessons_from(first_batch)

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
                "fingerprint": self.fingerprint if fingerprinted else None,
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
        if Guarding.of(model).may_flag:
            description["model"]["may_flag"] = True
        if plan.goal.judge:
            description["judge"] = plan.goal.judge.describe()
        if self.learns:
            description["first_batch"] = FIRST_BATCH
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
    def holding(
        self, folder: Path | None, description: Description, files: Sequence[str]
    ) -> Iterator[RunFolder]:
        """Hold the folder, if it is of this job. `files` are the command's, beside any run's."""
        with (
            tuned(self.model, self.options["threads"], self.options["batch_size"]),
            RunFolder(folder, files, description) as out,
        ):
            if folder and not has_rows(folder, files):
                write_json(folder / RUN_FILE, description)
            yield out

    def has_the_same_answers(self, result: Result) -> bool:
        original = input_of(self.model, example_of(result), self.options["prefix"])
        edited = with_edits_of(result, original)
        if self.plan.samples:
            # Only a label that never varied is sure to come again.
            is_sure = self.model.task.has_labels and result.noise and not result.noise["rate"]
            again = (answers_as_before(self.model, original, result.output) for _ in range(TRIES))
            return not is_sure or any(again)
        if not self.answers_as_before(original, result.output, result.top):
            return False
        return result.status != "success" or self.answers_as_before(
            edited, result.adversarial_output, result.adversarial_top
        )

    def answers_as_before(
        self, strings: Input, output: str | None, top: list[Likely] | None
    ) -> bool:
        """Tell whether a stored answer holds. Raise a SamplingError if it differs by chance."""
        if not (is_the_same := answers_as_before(self.model, strings, output, top)):
            require_one_answer(self.model, strings, TRIES)
        return is_the_same

    def check_unbroken(
        self,
        store: Store[Record],
        result_in: Callable[[Record], Result],
        search_again: Callable[[Record], Result],
    ) -> list[int]:
        """Refuse a store if a few of its rows now break more easily. Return all those that could.

        Without weights, a fingerprint cannot show that a model was retrained.
        """

        def is_still_unbroken(stored: Record) -> bool:
            now, then = search_again(stored), result_in(stored)
            return (now.distance or math.inf) >= (then.distance or math.inf)

        if trainable_of(self.model):
            return []
        unbroken = store.numbers_done(lambda stored: _withstood_one_edit(result_in(stored)))
        most = min(MOST_ROWS_SEARCHED_AGAIN, math.ceil(len(unbroken) / 4))
        most = 0 if Runtime.of(self.model).is_remote else most  # It would be paid for twice.
        # On a model that samples, a second search may find more by luck.
        require_reproduced(
            store, is_still_unbroken, () if self.plan.samples else spread(unbroken, most)
        )
        return unbroken

    def run_here(
        self, work: RowWork[Item, Done], rows: Iterable[Item]
    ) -> Generator[Done, None, None]:
        pool = self.options["pool"] or work.usual_pool(self.model)
        return work.run(self.model, rows, self.plan, pool, strict=self.examples.is_single_text)


class Workers(ExitStack):
    """Run a job's rows, here or on a cluster. That starts when it is first needed."""

    def __init__(self, job: ModelJob) -> None:
        super().__init__()
        self._job = job

    def run(self, work: RowWork[Item, Done], rows: Iterable[Item]) -> Generator[Done, None, None]:
        """Yield the records of `rows` as they finish."""
        if not is_distributed(self._job.options):
            return self._job.run_here(work, rows)
        return self._cluster.run(work, rows, self._job.plan)

    @cached_property
    def _cluster(self) -> "Cluster":
        from seqfool.runs.cluster import Assignment, WorkerOptions, cluster_for

        job = self._job
        source: Model | str = job.model
        if isinstance(job.given, str | os.PathLike):
            source = os.fspath(job.given)
            if os.path.exists(source) and source not in BUNDLED:
                source = os.path.abspath(source)
        assignment = Assignment(
            source,
            job.fingerprint,
            job.examples.columns,
            job.plan.given,
            job.plan.name,
            picked(WorkerOptions, job.options),
            isinstance(stages_of(job.model)[1], Cached),
        )
        return self.enter_context(cluster_for(assignment))


def is_fingerprinted(given: object, model: Model, options: RunOptions) -> bool:
    """Tell whether the fingerprints would show any change in what decides a verdict."""
    # An object, or one named as module:name, may tokenise or run by code that none covers.
    is_loaded_here = isinstance(given, str | os.PathLike) and ":" not in str(given)
    _, bare = stages_of(model)
    has_weights = trainable_of(bare.use.base or bare) is not None
    return is_loaded_here and has_weights and not own_parts(options)


def _edited_digits(options: Mapping[str, Any]) -> bool:
    """Tell whether the run that a job resumes, or is compared with, let typos into numbers."""
    folders = (Path(each) for each in map(options.get, ("out", "baseline")) if each)
    begun = (
        each for each in folders if (each / RUN_FILE).is_file() and has_rows(each, ["*.jsonl"])
    )
    return any(not read_description(each)["settings"].get("keep_digits") for each in begun)


def warn_of_sampling(model: Model, samples: int, starts_again: bool = True) -> None:
    warn(
        f"{model.name} does not always give one answer to one text, so it is tested as a model "
        f"that samples, with {samples} replies for an input.{STARTING_AGAIN * starts_again}"
        f"{WAVERING * varies_unasked(model)}"
    )


def withdrawn(result: Result) -> Result:
    """Return a row in error, in place of one that took the model to give one answer to a text."""
    return replace(result_of(example_of(result), result.method, "error"), error=WITHDRAWN)


def _withstood_one_edit(result: Result) -> bool:
    return result.status in ("robust", "failed") or (result.distance or 0) > 1


@cache
def _library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("seqfool", "torch", "transformers", "tokenizers", "sacrebleu"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
