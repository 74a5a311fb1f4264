"""Where and how a job runs. None of this changes its results."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from importlib.util import find_spec
from typing import Any

import torch

from seqfool.attacks.example import Attack
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Result
from seqfool.core.settings import Settings, require_count
from seqfool.defences.pipeline import defend
from seqfool.models.loading import BUNDLED


@contextmanager
def limited_threads(count: int | None) -> Iterator[None]:
    """Small models gain little from threads, and on a busy machine wait long for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True, kw_only=True)
class Compute:
    device: str = "auto"
    batch_size: int | None = None
    pool: int | None = None
    threads: int | None = None
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name in ("batch_size", "pool", "threads", "workers"):
            require_count(name, getattr(self, name))
        if self.workers and self.scheduler:
            raise InputError("--workers starts a cluster and --scheduler joins one. Choose one.")
        if self.is_distributed and find_spec("distributed") is None:
            raise InputError(
                "Workers need the cluster extra: pip install '.[cluster]' in the seqfool checkout."
            )

    @property
    def is_distributed(self) -> bool:
        return bool(self.scheduler) or (self.workers or 1) > 1

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> "Compute":
        return cls(
            **{each.name: options[each.name] for each in fields(cls) if each.name in options}
        )

    @property
    def own_device(self) -> str:
        """Where workers attack, this process's copies need not take room on a GPU."""
        return "cpu" if self.is_distributed else self.device

    def load(self, model: Any, settings: Settings) -> Model:
        return defend(model, settings.defence, device=self.own_device)

    @contextmanager
    def applied_to(self, model: Model) -> Iterator[None]:
        """For one run only: the caller's model and thread count are put back afterwards."""
        batch_size = model.batch_size
        model.batch_size = self.batch_size or batch_size
        try:
            with limited_threads(self.threads or (1 if model.is_small else None)):
                yield
        finally:
            model.batch_size = batch_size

    def on_cluster(
        self,
        given: Any,
        loaded: Model,
        examples: Iterable[Example],
        settings: Settings,
        attack: Attack | None,
    ) -> Generator[Result, None, None]:
        from seqfool.runs.cluster import Assignment, attack_on_cluster

        source: Model | str = loaded
        if isinstance(given, str | os.PathLike):
            source = (
                os.path.abspath(given)
                if os.path.exists(given) and os.fspath(given) not in BUNDLED
                else os.fspath(given)
            )
        assignment = Assignment(
            source,
            loaded.fingerprint(),
            settings,
            self.device,
            self.batch_size,
            self.pool,
            self.threads,
            attack,
        )
        return attack_on_cluster(assignment, examples, self.workers, self.scheduler)
