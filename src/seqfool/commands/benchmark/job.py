"""`benchmark` loads a model once, takes it through an audit and two attacks, and counts the rows.

None of the three chooses its work by the clock. Each keeps a run folder, and so resumes.
"""

import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, Unpack

import seqfool
from seqfool.commands.audit.built_in import NATURAL_TYPOS
from seqfool.commands.audit.record import AuditedRow
from seqfool.commands.audit.rows import rows_of
from seqfool.commands.benchmark import BenchmarkOptions, protocol
from seqfool.commands.benchmark.loading import examples_of, load_for_track
from seqfool.commands.benchmark.protocol import DRAWS, TRACKS, Track
from seqfool.commands.benchmark.record import (
    FORMAT_VERSION,
    Entry,
    Hardware,
    Protocol,
    Score,
    Scores,
    Tested,
    read_entry,
)
from seqfool.core.capabilities import Guarding, Runtime, Speedups
from seqfool.core.cost import current_ledger
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_atomically, write_json
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.core.result import Description, Result
from seqfool.data.spool import Spool
from seqfool.defences.wrapper import stages_of
from seqfool.options.config import with_options
from seqfool.options.declaring import flag, listed, picked
from seqfool.options.shared import ComputeOptions
from seqfool.runs.job import RunOptions, is_fingerprinted

_ONLY_ON_TRACK = {"label_map": "classification", "prefix": "retrieval"}
_RECORDED = ("takes", "returns", "answer_path", "label_map", "prefix")


@with_options
def benchmark(model: Any, **options: Unpack[BenchmarkOptions]) -> dict[str, Any]:
    """Measure a model on one track of the public table, whose protocol no option changes.

    The runs, with the rows and their breaks, go in a folder beside `out`, which git ignores.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.

    Returns:
        What `out` holds: the `format_version`, `protocol`, `track`, `model`, `defence`, `may_flag`,
        `hardware`, `versions` and `scores`. Those are `clean`, `natural_typos`, `every_swap` and
        `worst_typo`. Each has its `kind`, the `count` of its `trials` that were withstood, `rows`,
        `accuracy`, a 95% `interval`, `queries`, `flagged` and `undecided`.

    Example:
        >>> seqfool.benchmark("dslim/bert-base-NER", track="tagging", out="ner.json")
        ... # doctest: +SKIP
    """
    track, out = TRACKS[options["track"]], Path(options["out"])
    _check_options(track, options)
    _require_free(out, track)
    data = protocol.data_of(track, Path(options["data"]))
    rows = examples_of(track, data, options)
    bare, is_zero_shot = load_for_track(model, track, data, Spool(rows), options)
    defended = seqfool.defend(bare, options["defence"], language=protocol.EVERY_RUN["language"])
    named = model if isinstance(model, str | os.PathLike) else stages_of(defended)[1].name

    folder = out.with_suffix(".runs")
    if not folder.exists():
        write_atomically(folder / ".gitignore", "*\n")
    # The runs get the loaded model, and cannot tell that its fingerprint covers all of it.
    is_the_same = options["same_model"] or is_fingerprinted(
        model, defended, picked(RunOptions, options)
    )
    shared: dict[str, Any] = {
        **picked(ComputeOptions, options),
        **protocol.EVERY_RUN,
        "same_model": is_the_same,
        "progress": options["progress"],
        "prefix": options["prefix"],
    }
    scores, description = _measure(defended, rows, folder, shared)
    entry = Entry(
        format_version=FORMAT_VERSION,
        protocol=Protocol.current(),
        track=track.name,
        model=Tested(
            name=options["name"] or _public(os.fspath(named)),
            revision=_revision(model, bare, options["revision"]),
            fingerprint=description["model"]["fingerprint"] or "",
            options={key: str(value) for key in _RECORDED if (value := dict(options)[key])},
            zero_shot=is_zero_shot,
            samples=bool(_samples(description)),
        ),
        defence=_defences(options, bare),
        may_flag=Guarding.of(defended).may_flag,
        scores=scores,
        hardware=_hardware(defended),
        versions=description["versions"] | {"seqfool": seqfool.__version__},
    )
    write_json(out, record := entry.model_dump())
    return record


def _check_options(track: Track, options: BenchmarkOptions) -> None:
    for name, own in _ONLY_ON_TRACK.items():
        if dict(options)[name] and track.name != own:
            raise InputError(
                f"{flag(name)} would change the protocol of the {track.name} track. Leave it out."
            )
    if options["request_file"] is not None and not options["url"]:
        raise InputError("--request-file would change the protocol's prompt. It is only for --url.")


def _require_free(out: Path, track: Track) -> None:
    """Refuse to write over any file but this job's own result."""
    if out.suffix.lower() != ".json" or out.is_dir():
        raise InputError(f"--out must name a JSON file, such as {track.name}.json.")
    if not out.exists():
        return
    with suppress(InputError):
        # The run folders refuse another model, so long as they are there.
        if read_entry(out).track == track.name and out.with_suffix(".runs").is_dir():
            return
    raise InputError(f"{out} is there already, and is not this job's. Choose another --out.")


def _measure(
    model: Model, rows: Sequence[Example], folder: Path, shared: dict[str, Any]
) -> tuple[Scores, Description]:
    """Return the scores, and the last run's description of the model."""
    seqfool.audit(
        model, rows, out=folder / "natural_typos", advice_share=0, **shared, **protocol.SAMPLED
    )
    audited = rows_of(seqfool.load_run(folder / "natural_typos"))
    descriptions = [audited.description]

    def attack(name: str, some: Sequence[Example], search: dict[str, Any]) -> list[Result]:
        if not some:
            return []
        current_ledger().may_reuse = False  # Each folder checks its stored replies first.
        own: dict[str, Any] = {"out": folder / name, "samples": _samples(descriptions[-1])}
        run = seqfool.attack(model, some, figures=False, **own, **shared, **search)
        descriptions.append(run.description)
        return list(run)

    right = [rows[row.id] for row in audited if row.is_right]
    swept = attack("every_swap", right, protocol.SWEPT)
    left = [each for each in swept if _has_withstood(each)]
    searched = attack("worst_typo", [right[each.id] for each in left], protocol.SEARCHED)

    # The search may be the first to see that the model samples, which voids the sweep's proofs.
    proved = [each for each in swept if each.status == "robust" and not _samples(descriptions[-1])]
    kept = [(left[each.id], each) for each in searched if _has_withstood(each)]
    clean, natural_typos = _sampled_scores(list(audited))
    every_swap = Score.of(
        "proved",
        len(proved),
        len(rows),
        _queries(swept),
        flagged=sum(each.flagged_under_attack for each in proved),
        undecided=sum(each.status != "success" for each in swept) - len(proved),
    )
    worst_typo = Score.of(
        "searched",
        len(kept),
        len(rows),
        _queries([*swept, *searched]),
        flagged=sum(any(each.flagged_under_attack for each in both) for both in kept),
        undecided=sum(each.status == "error" for each in (*swept, *searched)),
    )
    scores = Scores(
        clean=clean, natural_typos=natural_typos, every_swap=every_swap, worst_typo=worst_typo
    )
    return scores, descriptions[-1]


def _samples(description: Description) -> int | None:
    return description["settings"].get("samples")


def _has_withstood(result: Result) -> bool:
    return result.status in ("robust", "failed")


def _queries(results: Iterable[Result]) -> int:
    return sum(each.queries for each in results)


def _sampled_scores(audited: Sequence[AuditedRow]) -> tuple[Score, Score]:
    """Count the clean rows and the draws. Unlike an audit, this counts a row in error as wrong."""
    rows, answered = len(audited), [row for row in audited if not row.error]
    errors = rows - len(answered)
    right, flagged = zip(*map(NATURAL_TYPOS.right_and_flagged, answered), strict=True)
    clean = Score.of(
        "exact",
        sum(row.is_right for row in answered),
        rows,
        queries=rows,
        flagged=sum(row.result.flagged for row in answered),
        undecided=errors,
    )
    return clean, Score.of(
        "sampled",
        round(DRAWS * sum(right)),
        rows,
        sum(row.finding(NATURAL_TYPOS.name).queries for row in answered),
        DRAWS,
        flagged=round(DRAWS * sum(flagged)),
        undecided=errors,
    )


def _public(name: str) -> str:
    """Leave out the folders before a name. A name on the Hugging Face Hub keeps its owner."""
    is_a_path = os.path.exists(name) or re.match(r"[/~.]|.*/.*/|.*\\", name)
    return PureWindowsPath(os.path.abspath(name)).name if is_a_path else name


def _defences(options: BenchmarkOptions, model: Model) -> str | None:
    """Name the defences, with any that the model came with, and without their files' folders."""
    names = list(map(name_of, listed(options["defence"])))
    if model.use.undefended is not None:
        names.append(model.name.partition(" behind ")[2] or "its own")
    return re.sub(r"[^=,]*[\\/]", "", ",".join(names)) or None


def _revision(given: object, model: Model, asked: str | None) -> str | None:
    """Return the commit of a model that was named on the Hugging Face Hub."""
    if not isinstance(given, str) or os.path.exists(given) or Runtime.of(model).is_remote:
        return None
    if ":" in given or "huggingface_hub" not in sys.modules:
        return None
    from huggingface_hub import try_to_load_from_cache

    file = try_to_load_from_cache(given, "config.json", revision=asked)
    return Path(file).parent.name if isinstance(file, str) else asked


def _hardware(model: Model) -> Hardware:
    processor, runtime = platform.processor() or platform.machine(), Runtime.of(model)
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    return Hardware(
        processor=processor,
        device="server" if runtime.is_remote else str(runtime.device),
        bfloat16=Speedups.of(model).bfloat16_copy is not None,
    )
