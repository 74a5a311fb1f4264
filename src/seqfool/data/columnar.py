"""Read Parquet and Arrow files, and the folders in which Hugging Face saves a data set."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from seqfool.core.errors import InputError, the_extra
from seqfool.data.columns import Columns
from seqfool.data.files import LONGEST_DOCUMENT, first_bytes, open_bytes
from seqfool.data.options import Contents, Request

_ROWS_AT_ONCE = 256
_BYTES_AT_ONCE = 50_000_000
_LONG_ROW = 1_000_000
_TEXT = "BYTE_ARRAY"
_MOST_PACKING = 1000
"""A file may unpack to this many times its size, if that is much or its rows are long."""
_PACKED_BUFFER = re.compile(rb"\0\0\0(?:\x28\xb5\x2f\xfd|\x04\x22\x4d\x18)")
"""In Arrow, a buffer's unpacked length ends so, and its Zstandard or LZ4 frame starts."""


def read_columnar(kind: str, raw: IO[bytes], request: Request) -> Contents:
    return Contents(kind, _rows(kind, raw, request.name, request.columns))


def read_saved_data_set(folder: Path, request: Request) -> Contents:
    """Read a folder that `save_to_disk` wrote, for one split or for several."""
    details = []
    if (folder / "dataset_dict.json").is_file():
        splits = _listed_in(folder / "dataset_dict.json", "splits")
        split = request.choose_part("split", splits, splits)
        folder, details = folder / split, [f"split {split!r}"]
    shards = [folder / name for name in _listed_in(folder / "state.json", "_data_files")]

    def rows() -> Iterator[dict[str, Any]]:
        for shard in shards:
            with open_bytes(shard) as raw:
                yield from _rows("Arrow", raw, str(shard), request.columns)

    return Contents("a saved Hugging Face data set", rows(), details)


def _listed_in(path: Path, key: str) -> list[str]:
    try:
        entries = json.loads(path.read_bytes())[key]
        return [each if isinstance(each, str) else each["filename"] for each in entries]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged. Save the data set again.") from error


def _rows(kind: str, raw: IO[bytes], name: str, columns: Columns) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow  # type: ignore[import-untyped]
    except ImportError as error:
        raise InputError(f"Reading {kind} needs {the_extra('arrow')}.") from error
    usual, unpacked = _MOST_PACKING * raw.seek(0, os.SEEK_END), 0
    most = max(LONGEST_DOCUMENT, usual)
    try:
        for batch in (_parquet_batches if kind == "Parquet" else _arrow_batches)(raw, most):
            about = json.loads((batch.schema.metadata or {}).get(b"huggingface", "{}"))
            classes = class_names_in(about.get("info", {}).get("features") or {})
            columns.class_names |= classes
            for rows, size in _small_slices(batch):
                unpacked += size
                if unpacked > (usual if size > _LONG_ROW * len(rows) else most):
                    raise MemoryError
                yield from (_with_classes(row, classes) for row in rows.to_pylist())
    except MemoryError as error:
        raise InputError(
            f"{name} unpacks to far more than its size, or than memory holds. If its rows are "
            "right, save them as JSON Lines."
        ) from error
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {name} as {kind}: {str(error).strip()[:200]} If it is damaged or cut "
            "short, copy it again. Otherwise name its format with --format."
        ) from error


def _unpacked_lengths(raw: IO[bytes]) -> Iterator[int]:
    """Scan for the buffers' lengths, since PyArrow unpacks a whole batch before it tells any."""
    raw.seek(0)
    block = b""
    while more := raw.read(1 << 20):
        block = block[-8:] + more
        for found in _PACKED_BUFFER.finditer(block, 5):
            if found.end() % 8 == 4:  # Buffers are aligned.
                yield int.from_bytes(block[found.start() - 5 : found.start()], "little")


def _arrow_batches(raw: IO[bytes], most: int) -> Iterator[Any]:
    from pyarrow import ipc

    if sum(_unpacked_lengths(raw)) > most:
        raise MemoryError
    if first_bytes(raw).startswith(b"ARROW1"):
        file = ipc.open_file(raw)
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from ipc.open_stream(raw)


def _parquet_batches(raw: IO[bytes], most: int) -> Iterator[Any]:
    from pyarrow import parquet

    file = parquet.ParquetFile(raw, pre_buffer=False)
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        chunks = list(map(group.column, range(group.num_columns)))
        if sum(each.total_uncompressed_size + 8 * each.num_values for each in chunks) > most:
            raise MemoryError
        # Every row may repeat one long value, which the file holds only once.
        largest = sum(
            each.num_values * (each.total_uncompressed_size if each.physical_type == _TEXT else 8)
            for each in chunks
        )
        count = min(_ROWS_AT_ONCE, _BYTES_AT_ONCE * group.num_rows // max(largest, 1))
        yield from file.iter_batches(max(count, 1), row_groups=[number], use_threads=False)


def _small_slices(batch: Any) -> Iterator[tuple[Any, int]]:
    """Yield slices with their unpacked sizes. A dictionary column holds each value only once."""
    from pyarrow import compute, types

    for start in range(0, len(batch), _ROWS_AT_ONCE):
        rows, size = batch.slice(start, _ROWS_AT_ONCE), 0
        for column in rows.columns:
            kind = column.type.value_type if types.is_dictionary(column.type) else None
            if kind and (types.is_string(kind) or types.is_large_string(kind)):
                lengths = compute.binary_length(column.dictionary).take(column.indices)
                size += compute.sum(lengths).as_py() or 0
            else:
                size += column.nbytes
        if size <= _BYTES_AT_ONCE // 10:
            yield rows, size
        else:
            yield from ((rows.slice(at, 1), size // len(rows)) for at in range(len(rows)))


def class_names_in(features: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    """Return, by column, the names of a Hugging Face `ClassLabel` or of a list of them."""
    inner = {
        name: each.get("feature", each) for name, each in features.items() if isinstance(each, dict)
    }
    return {name: list(map(str, each["names"])) for name, each in inner.items() if "names" in each}


def _with_classes(row: dict[str, Any], classes: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Apply Hugging Face's conventions: the class -1 is no label, and tags are stored by number."""
    for name in classes.keys() & row.keys():
        if row[name] == -1:
            row[name] = None
        elif "tokens" in row and isinstance(row[name], list):
            tags = dict(enumerate(classes[name]))
            row[name] = [tags.get(number, "O") for number in row[name]]
    return row
