"""The `transfer` function replays every run on every target model."""

import logging
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Unpack

from seqfool.commands.transfer import TransferOptions
from seqfool.commands.transfer.replay import RANDOM_DRAWS, ROWS_CHECKED, Replayer, label_map_of
from seqfool.commands.transfer.report import TransferCell, transfer_section
from seqfool.core.capabilities import Outputs, Runtime
from seqfool.core.cost import reuse_replies
from seqfool.core.errors import InputError
from seqfool.core.model import Model, full_fingerprint
from seqfool.core.parts import fingerprint_of
from seqfool.core.result import FORMAT_VERSION, example_of
from seqfool.data.languages import fingerprint_unless_english
from seqfool.defences.pipeline import defend
from seqfool.models.options import LoadRequest
from seqfool.models.uses.answer_pattern import takes_a_pattern
from seqfool.models.uses.answers import entailment_among
from seqfool.options.config import with_options
from seqfool.options.declaring import flag, picked
from seqfool.options.loading import LoadOptions, UseOptions
from seqfool.options.shared import PathLike
from seqfool.runs import migrate
from seqfool.runs.cost import expect, requests_if_sampled, samples_asked
from seqfool.runs.loading import language_of, load_bare, tuned
from seqfool.runs.outputs import REPORT_FILE, OutputFolder, pictures
from seqfool.runs.run import Run, digest_of, folder_names, run_from, successes_of
from seqfool.search.verifier import ASKS_OF_A_FIRST_BREAK
from seqfool.tasks.registry import GOALS

log = logging.getLogger("seqfool")

TRANSFER_FILE = "transfer.json"
REQUESTS_A_ROW = 2 + RANDOM_DRAWS
FILES = [TRANSFER_FILE, REPORT_FILE, "replays-*-*.jsonl", *pictures("transfer")]


@with_options
def transfer(
    runs: Run | PathLike | Sequence[Run | PathLike], to: Any, **options: Unpack[TransferOptions]
) -> list[TransferCell]:
    """Replay saved successes on other models, or on a new version of one, beside random edits.

    Args:
        runs: One or more runs, or their folders.
        to: A model, or a list of them.

    Returns:
        A `TransferCell` for each run and model: a dict with the `transfer_rate`, and any verdict.

    Example:
        >>> run = seqfool.attack(lambda text: "good" in text.split(), "a good film")
        >>> seqfool.transfer(run, lambda text: "film" in text)[0]["transfer_rate"]
        0.0
    """
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    models = to if isinstance(to, list) else [to]
    if not given or not models:
        raise InputError("Give at least one run folder, and at least one model with --to.")
    folders = [Path(f"run {n}" if isinstance(r, Run) else r) for n, r in enumerate(given, 1)]
    job = _Transfer(folder_names(folders), list(map(run_from, given)), models, options)
    job.expect()
    with OutputFolder(options["out"], "transfer", FILES, job.identity, job.recognises) as out:
        if options["fail_under"] is None:
            reuse_replies()
        columns = [job.replay_on(place, out) for place in range(len(models))]
        matrix = list(zip(*columns, strict=True))
        cells = [cell for row in matrix for cell in row]
        record = {"format_version": FORMAT_VERSION, "cells": cells}
        out.save(TRANSFER_FILE, record, transfer_section(matrix))
    return cells


class _Transfer:
    """Replay runs on target models, with only one model from disk in memory at a time."""

    def __init__(
        self, names: list[str], runs: list[Run], models: list[Any], options: TransferOptions
    ) -> None:
        self._names, self._runs, self._given, self._options = names, runs, models, options
        self._languages = [language_of(run.description, options["language"]) for run in runs]
        self._kept: dict[int, list[Model]] = {}
        self._model_names: list[str] = []

    def expect(self, found: int = 0) -> None:
        """Forecast the job, and again once a model is `found` to need that many samples."""
        rows = [example_of(result) for run in self._runs for result in successes_of(run)]
        use = picked(UseOptions, self._runs[0].description["loading"])
        options = use | {name: value for name, value in self._options.items() if value is not None}
        asked = samples_asked(dict.fromkeys(self._options) | options)
        if found and asked:
            return
        a_row = REQUESTS_A_ROW + ASKS_OF_A_FIRST_BREAK * min(ROWS_CHECKED / max(len(rows), 1), 1)
        if found or asked:
            a_row = requests_if_sampled(REQUESTS_A_ROW, found or asked)
        a_row *= len(self._given)
        expect(None, rows, options, lambda _: a_row, "up to about", is_revised=bool(found))

    def _load(self, place: int) -> list[Model]:
        """Return a model as the options alone ask for it, and then in the use of each run."""
        if place in self._kept:
            return self._kept.pop(place)
        options, runs = self._options, self._runs
        bare = load_bare(self._given[place], options, options["device"], _columns_of(runs[0]))
        return [bare, *(_in_the_use_of(run, bare, options) for run in runs)]

    def identity(self) -> dict[str, Any]:
        options = self._options
        # The first model is loaded last, so that it can stay for its replays.
        described = [self._describe(place) for place in reversed(range(len(self._given)))]
        self._model_names, models, uses = map(list, zip(*reversed(described), strict=True))
        languages = list(map(fingerprint_unless_english, self._languages))
        return {
            "runs": list(map(digest_of, self._runs)),
            "models": models,
            "uses": uses,
            "prefix": options["prefix"],
            "label map": label_map_of(options),
            "goal": options["goal"] and fingerprint_of(GOALS.find(options["goal"])),
            "seed": options["seed"],
            **({"samples": options["samples"]} if options["samples"] else {}),
            **({"languages": languages} if any(languages) else {}),
        }

    def _describe(self, place: int) -> tuple[str, str, list[str | None]]:
        """Return a model's name and identity, and its identity in any use that a run gives it."""
        bare, *in_use = self._load(place)
        is_on_disk = isinstance(self._given[place], str | os.PathLike)
        if place == 0 or Runtime.of(bare).is_remote or not is_on_disk:
            self._kept[place] = [bare, *in_use]
        defended = defend(bare, self._options["defence"])
        samples = bool(self._options["samples"])
        uses = [None if each is bare else full_fingerprint(each, samples) for each in in_use]
        return defended.name, full_fingerprint(defended, samples), uses

    def recognises(self, folder: Path) -> bool:
        cells = [
            (name, model, run.summary["counts"]["success"])
            for name, run in zip(self._names, self._runs, strict=True)
            for model in self._model_names
        ]
        return migrate.holds_transfer(folder, cells)

    def replay_on(self, place: int, out: OutputFolder) -> list[TransferCell]:
        """Replay every run on one model."""
        (bare, *in_use), cells = self._load(place), []
        for number, (run, used) in enumerate(zip(self._runs, in_use, strict=True)):
            if inherited := [flag(n) for n in used.use.settings if n not in bare.use.settings]:
                source = run.description["model"]["name"]
                log.info(
                    "%s gets the %s of the run on %s.", used.name, ", ".join(inherited), source
                )
            model = defend(used, self._options["defence"], language=self._languages[number])
            replayer = Replayer(run, model, self._options)
            path = out.file(f"replays-{number + 1}-{place + 1}.jsonl")
            with tuned(model):
                store = replayer.replay_all(path, self.expect)
            cells.append(replayer.summarise(store, self._names[number]))
        return cells


def _columns_of(run: Run) -> set[str]:
    return {name for result in islice(successes_of(run), 1) for name in result.columns}


def _in_the_use_of(run: Run, model: Model, options: TransferOptions) -> Model:
    """Fill in what the options leave out from the run. A model that came with a use keeps it."""
    asked = LoadRequest.of(options).use()
    stored = picked(UseOptions, run.description["loading"])
    replaced = {*asked, *_ruled_out_by(asked)}
    use = {name: v for name, v in stored.items() if v is not None and name not in replaced}
    if options["base_url"] and isinstance(body := use.get("request_file"), dict):
        use["request_file"] = {name: v for name, v in body.items() if name != "model"}
    has_its_own = model.use.settings.keys() - asked.keys()
    if not use or has_its_own or _stands_in(model.use.base or model, stored):
        return model
    return load_bare(model, picked(LoadOptions, use), options["device"], _columns_of(run))


def _stands_in(model: Model, use: UseOptions) -> bool:
    """Tell whether a classifier can stand in, with no prompt, for a generator of labels."""
    if not model.task.has_labels:
        return False
    if use["choices"] is not None:
        return entailment_among(Outputs.of(model).labels) is None
    return use["answer_pattern"] is not None and not takes_a_pattern(model)


def _ruled_out_by(asked: dict[str, Any]) -> list[str]:
    names = ["answer_pattern", "max_new_tokens"] if "choices" in asked else []
    if "answer_pattern" in asked:
        names.append("choices")
    if asked.get("chat") is False:
        names.append("system")
    if "system" in asked:
        names.append("chat")
    in_a_request = ("template", "system", "max_new_tokens", "chat")
    if "request_file" in asked:
        names += in_a_request
    elif not asked.keys().isdisjoint(in_a_request[:2]):
        names.append("request_file")
    return names
