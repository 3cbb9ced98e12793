"""The tables of a run folder, as Parquet files."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from feint.solver.errors import VerificationError

_GROUP = 50_000  # smaller pieces are joined into one row group


def write_table(file: BinaryIO, pieces: Iterable[pa.Table]) -> None:
    """Write pieces with one schema. Labels are stored once each, and open as plain text."""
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
        waiting, rows = [], 0
        for piece in chain([first], rest):
            waiting.append(piece)
            if (rows := rows + len(piece)) >= _GROUP:
                writer.write_table(pa.concat_tables(waiting).unify_dictionaries())
                waiting, rows = [], 0
        if waiting:
            writer.write_table(pa.concat_tables(waiting).unify_dictionaries())


def read_table(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A file as one piece, with its text dictionary-encoded as it was when it was made."""
    try:
        text = [field.name for field in pq.read_schema(path) if field.type == pa.string()]
        table = pq.ParquetFile(path, read_dictionary=text).read()
        yield table.select(columns or table.column_names)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise VerificationError(f"{path} is missing or damaged: {error}") from None
