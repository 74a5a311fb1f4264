"""Parquet and Arrow files, and the folders in which Hugging Face saves a data set."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from seqfool.core.errors import InputError
from seqfool.core.extras import the_extra
from seqfool.data.columns import Columns
from seqfool.data.contents import Contents, choose_part
from seqfool.data.files import first_bytes, open_bytes

ROWS_AT_ONCE = 256
KINDS = {"parquet": "Parquet", "arrow": "Arrow"}


def read_columnar(raw: IO[bytes], name: str, format: str, columns: Columns) -> Contents:
    return Contents(KINDS[format], _rows(raw, name, format), columns)


def read_saved_data_set(folder: Path, columns: Columns, part: str | None) -> Contents:
    """A folder that `save_to_disk` wrote, for one split or for several."""
    details = []
    if (folder / "dataset_dict.json").is_file():
        splits = _listed_in(folder / "dataset_dict.json", "splits")
        split = choose_part("split", splits, splits, part)
        folder, details = folder / split, [f"split {split!r}"]
    elif not (folder / "state.json").is_file():
        raise InputError(
            f"{folder} is a folder, and not one that Hugging Face's save_to_disk wrote. Give one "
            "of the files in it."
        )
    elif part is not None:
        raise InputError(f"{folder} holds only one split. Leave out --part.")
    shards = [folder / name for name in _listed_in(folder / "state.json", "_data_files")]

    def rows() -> Iterator[dict[str, Any]]:
        for shard in shards:
            with open_bytes(shard) as raw:
                yield from _rows(raw, str(shard), "arrow")

    return Contents("a saved Hugging Face data set", rows(), columns, details)


def _listed_in(path: Path, key: str) -> list[str]:
    try:
        entries = json.loads(path.read_bytes())[key]
        return [each if isinstance(each, str) else each["filename"] for each in entries]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged. Save the data set again.") from error


def _rows(raw: IO[bytes], name: str, format: str) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow  # type: ignore[import-untyped]
    except ImportError as error:
        raise InputError(f"Reading {KINDS[format]} needs {the_extra('arrow')}.") from error
    try:
        for batch in _batches(raw, format):
            features = _features(batch.schema)
            for start in range(0, len(batch), ROWS_AT_ONCE):
                for row in batch.slice(start, ROWS_AT_ONCE).to_pylist():
                    yield _with_features(row, features)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {name} as {KINDS[format]}: {str(error).strip()[:200]} If it is damaged "
            "or cut short, copy it again. Otherwise name its format with --format."
        ) from error


def _batches(raw: IO[bytes], format: str) -> Iterator[Any]:
    from pyarrow import ipc, parquet

    if format == "parquet":
        file = parquet.ParquetFile(raw, pre_buffer=False)
        yield from file.iter_batches(ROWS_AT_ONCE, use_threads=False)
    elif first_bytes(raw).startswith(b"ARROW1"):
        file = ipc.open_file(raw)
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from ipc.open_stream(raw)


def _features(schema: Any) -> dict[str, Any]:
    """What Hugging Face noted in the schema about each column."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features") or {}
    return {name: each for name, each in features.items() if isinstance(each, dict)}


def _with_features(row: dict[str, Any], features: dict[str, Any]) -> dict[str, Any]:
    """Apply Hugging Face's conventions: the class -1 is no label, and tags are stored by number."""
    for name, feature in features.items():
        if feature.get("_type") == "ClassLabel" and row.get(name) == -1:
            row[name] = None
        elif "tokens" in row and row.get(name) and "names" in feature.get("feature", ()):
            tags = dict(enumerate(feature["feature"]["names"]))
            row[name] = [tags.get(number, "O") for number in row[name]]
    return row
