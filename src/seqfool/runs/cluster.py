"""Dask workers search the rows. They only compute, and the command's own process writes."""

import logging
import os
import sys
import threading
import time
import uuid
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import dask.config
from distributed import (
    Client,
    KilledWorker,
    LocalCluster,
    WorkerPlugin,
    as_completed,
    get_client,
    get_worker,
)
from distributed.client import FutureCancelledError

from seqfool.core.cost import accounting
from seqfool.core.errors import InputError, SamplingError, SeqfoolError
from seqfool.core.model import Model, full_fingerprint, trainable_of
from seqfool.defences.cache import with_cache
from seqfool.options.shared import ComputeOptions, ModelOptions, SearchOptions
from seqfool.runs.loading import load_defended
from seqfool.runs.planning import prepare_plan
from seqfool.search.attack import Item, RowWork
from seqfool.search.plan import Plan
from seqfool.search.pool import Done

log = logging.getLogger("seqfool")

TASKS_A_WORKER = 3
SECONDS_TO_CONNECT = 10
SECONDS_BETWEEN_HEAD_COUNTS = 5
LOCAL_SETTINGS = {
    # Dask has freed memory handed back at once, so each tensor would need fresh pages.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # These interrupt the search 150 times a second, for a dashboard that is not shown.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}
# One search at a time in a process: a model's hooks and modes are not safe across threads.
_ONE_AT_A_TIME = threading.Lock()


class WorkerOptions(ModelOptions, ComputeOptions, total=False):
    """A worker loads and runs the model with these options."""


FINGERPRINTS_COMPARED = 32


@dataclass
class Assignment(WorkerPlugin):  # type: ignore[misc]
    """A worker gets its job as this plugin, which also reaches one that joins or restarts later."""

    source: Model | str
    fingerprint: str
    columns: Collection[str]
    search: SearchOptions
    name: str
    """The results give this as their `method`."""
    options: WorkerOptions
    is_cached: bool
    uses_torch: bool = field(default_factory=lambda: "torch" in sys.modules)
    ready: tuple[Model, Plan] | None = None

    def model_and_plan(self) -> tuple[Model, Plan]:
        """Load the model and make the plan, at the first call on a worker."""
        if self.ready is None:
            device = self._take_a_share() if self.uses_torch else self.options["device"]
            # An object arrives with its defences already in place.
            model = self.source
            if isinstance(model, str):
                model = load_defended(model, self.options, self.columns, device)
            samples = bool(self.search["samples"])
            if model is not self.source and full_fingerprint(model, samples) != self.fingerprint:
                # A function's fingerprint covers some of its answers.
                tries = 0 if trainable_of(model) else FINGERPRINTS_COMPARED
                if len({full_fingerprint(model, samples) for _ in range(tries)}) > 1:
                    raise SamplingError
                raise InputError(
                    f"A worker has another {model.name} than the driver. Make them the same."
                )
            model.batch_size = self.options["batch_size"] or model.batch_size
            plan = prepare_plan(self.search, model, device).plan
            self.ready = (
                with_cache(model, plan.goal) if self.is_cached else model,
                replace(plan, name=self.name),
            )
        return self.ready

    def _take_a_share(self) -> str:
        """Take this worker's share of its machine's cores, and return its device."""
        import torch

        workers = get_client().scheduler_info(n_workers=-1)["workers"]
        own = workers[get_worker().address]
        peers = sorted(
            str(each["name"]) for each in workers.values() if each["host"] == own["host"]
        )
        torch.set_num_threads(self.options["threads"] or max(1, _usable_cores() // len(peers)))
        if self.options["device"] in ("auto", "cuda") and torch.cuda.is_available():
            return f"cuda:{peers.index(str(own['name'])) % torch.cuda.device_count()}"
        return self.options["device"]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _do_rows(plugin: str, work: RowWork[Item, Done], rows: list[Item]) -> tuple[list[Done], int]:
    """Return the records, and how many rows this worker would like at a time."""
    assignment = get_worker().plugins[plugin]
    with _ONE_AT_A_TIME, accounting():
        model, plan = assignment.model_and_plan()
        pool = assignment.options["pool"] or work.usual_pool(model)
        return list(work.run(model, rows, plan, pool)), pool


@contextmanager
def _connect(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    with ExitStack() as stack:
        if not scheduler:
            stack.enter_context(dask.config.set(LOCAL_SETTINGS))
        address = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler}. Check the address, such as "
                "tcp://127.0.0.1:8786, and that the scheduler runs."
            ) from error
        yield stack.enter_context(client)


@contextmanager
def cluster_for(assignment: Assignment) -> Iterator["Cluster"]:
    """Connect, and have the workers keep the model until the block ends."""
    plugin = f"seqfool-{uuid.uuid4().hex}"
    scheduler = assignment.options["scheduler"]
    with _connect(assignment.options["workers"], scheduler) as client:
        if not client.nthreads():
            log.warning("The scheduler has no workers yet. Waiting for one.")
        client.register_plugin(assignment, name=plugin)
        try:
            yield Cluster(client, plugin)
        finally:
            if scheduler and client.status == "running":
                with suppress(OSError):
                    client.unregister_worker_plugin(plugin)


@dataclass(frozen=True)
class Cluster:
    client: Any
    plugin: str

    def run(
        self, work: RowWork[Item, Done], rows: Iterable[Item], plan: Plan
    ) -> Generator[Done, None, None]:
        """Yield the records of `rows` as the workers finish them."""
        try:
            yield from self._stream(work, iter(rows), plan)
        except FutureCancelledError as error:
            raise SeqfoolError(
                "The scheduler went away. Repeat the command; with --out it resumes."
            ) from error

    def _stream(
        self, work: RowWork[Item, Done], waiting: Iterator[Item], plan: Plan
    ) -> Iterator[Done]:
        client = self.client
        finished: Any = as_completed(loop=client.loop)
        in_flight: dict[Any, list[Item]] = {}
        rows_a_task, capacity, counted_at = 1, 0, -float("inf")
        while True:
            if time.monotonic() - counted_at > SECONDS_BETWEEN_HEAD_COUNTS:
                capacity = TASKS_A_WORKER * max(1, len(client.nthreads()))
                counted_at = time.monotonic()
            while len(in_flight) < capacity and (rows := list(islice(waiting, rows_a_task))):
                future = client.submit(_do_rows, self.plugin, work, rows, pure=False)
                in_flight[future] = rows
                finished.add(future)
            if not in_flight:
                return
            future = next(finished)
            rows = in_flight.pop(future)
            try:
                records, rows_a_task = future.result()
            except KilledWorker:
                # Dask has already run these rows again on other workers, which died as well.
                message = "Every worker that took this row died. Give them more memory."
                records = [work.in_error(row, plan, message) for row in rows]
            yield from records
