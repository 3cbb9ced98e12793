"""The tables of a run folder, as Parquet files."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feint.solver.errors import VerificationError

_GROUP = 50_000  # smaller pieces are joined into one row group


def write_table(file: BinaryIO, pieces: Iterable[pa.Table]) -> int:
    """Write pieces with one schema, and return their checksum. Labels open as plain text."""
    rest = iter(pieces)
    first = next(rest)
    labels = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(
        file,
        first.schema,
        compression="zstd",
        store_schema=False,
        use_dictionary=labels,
        write_statistics=first.column_names[:1],
    ) as writer:
        waiting, rows, total = [], 0, 0
        for piece in chain([first], rest):
            total += checksum(piece)
            waiting.append(piece)
            if (rows := rows + len(piece)) >= _GROUP:
                writer.write_table(pa.concat_tables(waiting).unify_dictionaries())
                waiting, rows = [], 0
        if waiting:
            writer.write_table(pa.concat_tables(waiting).unify_dictionaries())
    return total % 2**64


def checksum(table: pa.Table) -> int:
    """A sum over the rows, which their order and their encoding do not change."""
    total = 0
    for batch in table.to_batches():
        row = np.zeros(len(batch), np.uint64)
        for cells in batch.select(sorted(batch.schema.names)).columns:
            if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
                row += cells.to_numpy(False).astype(np.float64).view(np.uint64)
            elif cells.null_count < len(cells):
                words = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
                codes = [zlib.crc32(str(word).encode()) for word in words.dictionary.to_pylist()]
                row += np.array([*codes, 0], np.uint64)[words.indices.fill_null(-1).to_numpy()]
            row = (row ^ row >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        total += int(row.sum())
    return total % 2**64


def is_whole(path: Path) -> bool:
    """Whether a file is there to its end, which holds its index."""
    try:
        pq.read_metadata(path)
    except (pa.ArrowException, OSError):
        return False
    return True


def read_table(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A file as one piece, with its text dictionary-encoded as it was when it was made."""
    try:
        text = [field.name for field in pq.read_schema(path) if field.type == pa.string()]
        table = pq.ParquetFile(path, read_dictionary=text).read()
        yield table.select(columns or table.column_names)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise VerificationError(f"{path} is missing or damaged: {error}") from None
