"""Parquet and Arrow files, and the folders in which Hugging Face saves a data set."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import IO, Any

from seqfool.core.errors import InputError, the_extra
from seqfool.data.columns import Columns
from seqfool.data.files import LONGEST_DOCUMENT, first_bytes, open_bytes
from seqfool.data.options import Contents, choose_part

ROWS_AT_ONCE = 256
BYTES_AT_ONCE = 50_000_000
LONG_ROW = 1_000_000
MOST_PACKING = 1000
"""How many times its size a file may unpack to, if that is much or its rows are long."""
_PACKED_BUFFER = re.compile(rb"\0\0\0(?:\x28\xb5\x2f\xfd|\x04\x22\x4d\x18)")
"""In Arrow, the end of a buffer's unpacked length, and the start of its Zstandard or LZ4 frame."""
KINDS = {"parquet": "Parquet", "arrow": "Arrow"}


def read_columnar(raw: IO[bytes], name: str, format: str, columns: Columns) -> Contents:
    return Contents(KINDS[format], _rows(raw, name, format, columns), columns)


def is_saved_data_set(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("dataset_dict.json", "state.json"))


def read_saved_data_set(folder: Path, columns: Columns, part: str | None) -> Contents:
    """A folder that `save_to_disk` wrote, for one split or for several."""
    details = []
    if (folder / "dataset_dict.json").is_file():
        splits = _listed_in(folder / "dataset_dict.json", "splits")
        split = choose_part("split", splits, splits, part)
        folder, details = folder / split, [f"split {split!r}"]
    elif part is not None:
        raise InputError(f"{folder} holds only one split. Leave out --part.")
    shards = [folder / name for name in _listed_in(folder / "state.json", "_data_files")]

    def rows() -> Iterator[dict[str, Any]]:
        for shard in shards:
            with open_bytes(shard) as raw:
                yield from _rows(raw, str(shard), "arrow", columns)

    return Contents("a saved Hugging Face data set", rows(), columns, details)


def _listed_in(path: Path, key: str) -> list[str]:
    try:
        entries = json.loads(path.read_bytes())[key]
        return [each if isinstance(each, str) else each["filename"] for each in entries]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged. Save the data set again.") from error


def _rows(raw: IO[bytes], name: str, format: str, columns: Columns) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow  # type: ignore[import-untyped]
    except ImportError as error:
        raise InputError(f"Reading {KINDS[format]} needs {the_extra('arrow')}.") from error
    usual, unpacked = MOST_PACKING * raw.seek(0, os.SEEK_END), 0
    most = max(LONGEST_DOCUMENT, usual)
    raw.seek(0)
    try:
        for number, batch in enumerate(_batches(raw, format, most)):
            if number == 0:
                features = _features(batch.schema)
                columns.class_names |= class_names_in(features)
            for rows, size in _small_slices(batch):
                unpacked += size
                if unpacked > (usual if size > LONG_ROW * len(rows) else most):
                    raise MemoryError
                yield from (_with_features(row, features) for row in rows.to_pylist())
    except MemoryError as error:
        raise InputError(
            f"{name} unpacks to far more than its size, or than memory holds. If its rows are "
            "right, save them as JSON Lines."
        ) from error
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {name} as {KINDS[format]}: {str(error).strip()[:200]} If it is damaged "
            "or cut short, copy it again. Otherwise name its format with --format."
        ) from error


def _batches(raw: IO[bytes], format: str, most: int) -> Iterator[Any]:
    from pyarrow import ipc, parquet

    if format == "parquet":
        file = parquet.ParquetFile(raw, pre_buffer=False)
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            chunks = list(map(group.column, range(group.num_columns)))
            if sum(each.total_uncompressed_size + 8 * each.num_values for each in chunks) > most:
                raise MemoryError
            # Every row may repeat one long value, which the file holds only once.
            longest = sum(map(_longest_row, chunks, repeat(group.num_rows)))
            count = max(1, min(ROWS_AT_ONCE, BYTES_AT_ONCE // max(longest, 1)))
            yield from file.iter_batches(count, row_groups=[number], use_threads=False)
    elif sum(_packed_lengths(raw)) > most:
        raise MemoryError
    elif first_bytes(raw).startswith(b"ARROW1"):
        file = ipc.open_file(raw)
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from ipc.open_stream(raw)


def _packed_lengths(raw: IO[bytes]) -> Iterator[int]:
    """PyArrow unpacks a whole batch at once, and cannot tell its size beforehand."""
    block = b""
    while more := raw.read(1 << 20):
        block = block[-8:] + more
        for found in _PACKED_BUFFER.finditer(block, 5):
            if found.end() % 8 == 4:  # Buffers are aligned.
                yield int.from_bytes(block[found.start() - 5 : found.start()], "little")


def _longest_row(chunk: Any, rows: int) -> int:
    """At most how many bytes a row takes in a Parquet column, if its lists are of one length."""
    is_text = chunk.physical_type == "BYTE_ARRAY"
    return int((chunk.total_uncompressed_size if is_text else 8) * chunk.num_values // max(rows, 1))


def _small_slices(batch: Any) -> Iterator[tuple[Any, int]]:
    """Each with the bytes that it unpacks to. In a dictionary, a value is held only once."""
    from pyarrow import compute, types

    for start in range(0, len(batch), ROWS_AT_ONCE):
        rows = batch.slice(start, ROWS_AT_ONCE)
        size = 0
        for column in rows.columns:
            kind = column.type.value_type if types.is_dictionary(column.type) else None
            if kind and (types.is_string(kind) or types.is_large_string(kind)):
                lengths = compute.binary_length(column.dictionary).take(column.indices)
                size += compute.sum(lengths).as_py() or 0
            else:
                size += column.nbytes
        if size <= BYTES_AT_ONCE // 10:
            yield rows, size
        else:
            yield from ((rows.slice(at, 1), size // len(rows)) for at in range(len(rows)))


def class_names_in(features: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    """By column, the names of a `ClassLabel`, or of a list of them."""
    inner = {
        name: each.get("feature", each) for name, each in features.items() if isinstance(each, dict)
    }
    return {name: list(map(str, each["names"])) for name, each in inner.items() if "names" in each}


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
