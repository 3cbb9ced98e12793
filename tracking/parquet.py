"""The tables of a run folder, as Parquet files."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feint.solver.errors import VerificationError
from feint.solver.texts import hashes

_GROUP = 50_000  # smaller pieces are joined into one row group


def write_table(file: BinaryIO, pieces: Iterable[pa.Table]) -> int:
    """Write pieces with one schema, and return their checksum. Labels open as plain text."""
    rest = iter(pieces)
    first = next(rest)
    labels = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    writer = pq.ParquetWriter(
        file,
        first.schema,
        compression="zstd",
        store_schema=False,
        use_dictionary=labels,
        write_statistics=first.column_names[:1],
    )
    with writer, ThreadPoolExecutor(1) as helper:
        # Arrow and the checksum free the GIL, so one group is stored while the next is made.
        def store(group: Sequence[pa.Table]) -> int:
            table = pa.concat_tables(group).unify_dictionaries().combine_chunks()
            writer.write_table(table)
            return checksum(table)

        total, stored = 0, helper.submit(int)
        for group in _groups(chain([first], rest)):
            total += stored.result()
            stored = helper.submit(store, group)
        return (total + stored.result()) % 2**64


def _groups(pieces: Iterable[pa.Table]) -> Iterator[list[pa.Table]]:
    waiting, rows = [], 0
    for piece in pieces:
        waiting.append(piece)
        if (rows := rows + len(piece)) >= _GROUP:
            yield waiting
            waiting, rows = [], 0
    if waiting:
        yield waiting


def checksum(table: pa.Table) -> int:
    """A sum over the rows, which their order and their encoding do not change."""
    total = 0
    for batch in table.to_batches():
        row = np.zeros(len(batch), np.uint64)
        for cells in batch.select(sorted(batch.schema.names)).columns:
            if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
                row += cells.to_numpy(False).astype(np.float64, copy=False).view(np.uint64)
            elif cells.null_count < len(cells):
                words = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
                codes = np.append(hashes(words.dictionary.cast(pa.string())), np.uint64(0))
                row += codes.take(words.indices.fill_null(-1).to_numpy())
            row ^= row >> np.uint64(31)
            row *= np.uint64(0x9E3779B97F4A7C15)
        total += int(row.sum())
    return total % 2**64


def is_whole(path: Path) -> bool:
    """Whether a file is there to its end, which holds its index."""
    try:
        pq.read_metadata(path)
    except (pa.ArrowException, OSError):
        return False
    return True


def read_pieces(path: Path) -> Iterator[pa.Table]:
    """A file's row groups, with their text dictionary-encoded as it was when they were made."""
    try:
        text = [field.name for field in pq.read_schema(path) if field.type == pa.string()]
        with pq.ParquetFile(path, read_dictionary=text) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group)
            if not file.num_row_groups:
                yield file.read()
    except (pa.ArrowException, OSError) as error:
        raise VerificationError(f"{path} is missing or damaged: {error}") from None


def read_table(path: Path) -> pa.Table:
    return pa.concat_tables(read_pieces(path))
