"""The tables of a run folder, as Parquet files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from feint.solver.core.errors import VerificationError
from feint.solver.core.texts import checksum

_TEXT = pa.dictionary(pa.int32(), pa.string())
_BYTES = 2**21  # smaller pieces are joined into a row group, up to this size
_LARGE = 2**24  # bytes of a piece that is stored before any other is made
_OVERHEAD = 5000  # bytes that any piece takes


def write_tables(sources: Mapping[BinaryIO, Iterable[pa.Table]]) -> list[int]:
    """Write each file's pieces, which share a schema, and return the checksums.

    Tables go side by side, since their pieces may share work. Arrow and the checksum free the GIL,
    so each row group is stored while the next is made.
    """
    with ExitStack() as stack:
        writers = [stack.enter_context(closing(_Writer(file))) for file in sources]
        going = list(zip(writers, map(iter, sources.values()), strict=True))
        while going:
            going = [(writer, pieces) for writer, pieces in going if writer.add_next(pieces)]
        return [writer.finish() for writer in writers]


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._helper = file, ThreadPoolExecutor(1)
        self._parquet: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._bytes, self._total = 0, self._helper.submit(int)

    def add_next(self, pieces: Iterator[pa.Table]) -> bool:
        """Whether there was another piece."""
        if (piece := next(pieces, None)) is None:
            return False
        self._waiting.append(piece)
        self._bytes += piece.get_total_buffer_size() + _OVERHEAD
        if self._bytes >= _LARGE:
            self.finish()
        elif self._bytes >= _BYTES:
            self._flush()
        return True

    def finish(self) -> int:
        if self._waiting:
            self._flush()
        return self._total.result()

    def close(self) -> None:
        self._helper.shutdown()
        if self._parquet is not None:
            self._parquet.close()

    def _flush(self) -> None:
        self._total = self._helper.submit(self._store, self._waiting, self._total.result())
        self._waiting, self._bytes = [], 0

    def _store(self, group: list[pa.Table], total: int) -> int:
        table = pa.concat_tables(group).unify_dictionaries().combine_chunks()
        if self._parquet is None:
            self._parquet = pq.ParquetWriter(
                self._file,
                table.schema,
                compression="zstd",
                store_schema=False,  # so that labels open as plain text
                use_dictionary=[f.name for f in table.schema if not pa.types.is_floating(f.type)],
                write_statistics=table.column_names[:1],
            )
        self._parquet.write_table(table, max(len(table), 1))  # each group repeats its labels
        return (total + checksum(table)) % 2**64


def write_table(file: BinaryIO, pieces: Iterable[pa.Table]) -> None:
    write_tables({file: pieces})


def is_whole(path: Path) -> bool:
    """Whether a file is there to its end, which holds its index."""
    try:
        pq.read_metadata(path)
    except (pa.ArrowException, OSError):
        return False
    return True


def read_pieces(path: Path, inspect: Callable[[pa.Table], object] = id) -> Iterator[pa.Table]:
    """A file's row groups, with their text dictionary-encoded as it was when they were made.

    Each is read, and given to `inspect`, while the caller works on the one before.
    """

    def read(group: int) -> pa.Table:
        piece = file.read_row_group(group) if file.num_row_groups else file.read()
        kinds = ((x.name, _TEXT if x.name in text else x.type) for x in piece.schema)
        inspect(piece := piece.cast(pa.schema(kinds)))  # pandas and Polars save other types of text
        return piece

    try:
        text = [x.path for x in pq.read_metadata(path).schema if x.logical_type.type == "STRING"]
        with pq.ParquetFile(path, read_dictionary=text) as file, ThreadPoolExecutor(1) as helper:
            piece = read(0)
            for group in range(1, file.num_row_groups):
                following = helper.submit(read, group)
                yield piece
                piece = following.result()
            yield piece
    except (pa.ArrowException, OSError) as error:
        raise VerificationError(f"{path} is missing or damaged: {error}") from None


def read_table(path: Path) -> pa.Table:
    return pa.concat_tables(read_pieces(path))
