"""Rows from a list in a document, or from a CSV or Parquet table, read column by column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from feint.solver.arrays import Floats, Ints
from feint.solver.errors import listing, suggest
from feint.solver.files.fields import show, to_name, to_number
from feint.solver.files.places import Place
from feint.solver.files.sheets import read_table

MOST_BYTES = 4 * 2**30
_ASIDES = ("note", "comment", "remark", "description")  # columns that are for people


class Column(NamedTuple):
    """Each row's index into the column's distinct values, or -1 where it has none."""

    codes: Ints
    values: list[Any]


@dataclass(frozen=True)
class Rows:
    """A table whose cells are still as the user wrote them."""

    count: int
    columns: Mapping[str, Column]
    place: Callable[[int], Place]  # of a row

    def parse(self, key: str, convert: Callable[[Any], Any], required: bool = False) -> Column:
        """A column with each distinct value converted once."""
        codes, values = self.columns.get(key) or Column(np.full(self.count, -1), [])
        if required and (codes < 0).any():
            raise self.place(int(np.argmax(codes < 0))).error(f"{key!r} is missing; add it")
        converted = []
        for code, value in enumerate(values):
            try:
                converted.append(convert(value))
            except ValueError as error:
                place = self.place(int(np.argmax(codes == code)))
                raise place.error(f"{key!r} is {show(value)}; {error}") from None
        return Column(codes, converted)

    def names(self, key: str, index: dict[str, int], required: bool = True) -> Ints:
        """Each row's name as its position in `index`, which grows; -1 where there is none."""
        codes, names = self.parse(key, to_name, required)
        return np.array([*(index.setdefault(name, len(index)) for name in names), -1])[codes]

    def numbers(
        self, key: str, default: float | None = None, convert: Callable[[Any], float] = to_number
    ) -> Floats:
        """Each row's number. Without a default, the column is required."""
        codes, values = self.parse(key, convert, required=default is None)
        return np.array([*values, default], np.float64)[codes]


def read_rows(source: Any, place: Place, required: Sequence[str], optional: Sequence[str]) -> Rows:
    """Rows from a path, a data frame, or a list of mappings or of lists of the required values."""
    if isinstance(source, str | Path):
        path = place.file(source, MOST_BYTES)
        table = read_table(path, (*required, *optional))
        return _from_table(table, Place(str(path)), required, optional)
    if hasattr(source, "__arrow_c_stream__"):
        return _from_table(pa.table(source), place, required, optional)
    if not isinstance(source, list | tuple):
        raise place.error(
            f"{show(source)} is not valid; give a list of rows, or a CSV or Parquet file"
        )
    cells: dict[str, list[Any]] = {key: [None] * len(source) for key in (*required, *optional)}
    for i, row in enumerate(source):
        if isinstance(row, list | tuple) and len(row) == len(required):
            row = dict(zip(required, row, strict=True))
        if not isinstance(row, Mapping):
            raise (place / i).error(f"{show(row)} is not a row; write {{{', '.join(required)}}}")
        for key, value in row.items():
            if key not in cells:
                raise (place / i).error(f"unknown key {key!r}; {suggest(str(key), cells)}")
            if isinstance(value, list | dict | set):
                raise (place / i).error(f"{key!r} is {show(value)}; give a single value")
            cells[key][i] = value
    return Rows(len(source), {key: _encode(cells[key]) for key in cells}, place.__truediv__)


def _encode(cells: list[Any]) -> Column:
    index: dict[str, int] = {}
    codes = [-1 if cell is None else index.setdefault(str(cell), len(index)) for cell in cells]
    return Column(np.array(codes, np.int64), list(index))


def _from_table(
    table: pa.Table, place: Place, required: Sequence[str], optional: Sequence[str]
) -> Rows:
    known = (*required, *optional)
    columns: dict[str, Column] = {}
    for header, cells in zip(table.column_names, table.columns, strict=True):
        key = header.strip().casefold()
        if key.removesuffix("s") in _ASIDES:
            continue
        if key in columns:
            raise place.error(f"the column {key!r} appears twice; keep one")
        column = _encode_arrow(cells, place, header)
        if key in known:
            columns[key] = column
        elif column.values:
            raise place.error(
                f"unknown column {header!r} among {listing(map(repr, table.column_names))}; "
                f"{suggest(key, known)} (every row needs as many cells as the header)"
            )
    for key in required:
        if key not in columns:
            raise place.error(f"the column {key!r} is missing; it needs {', '.join(required)}")
    filled = np.flatnonzero(np.any([column.codes >= 0 for column in columns.values()], axis=0))
    return Rows(
        len(filled),
        {key: Column(codes[filled], values) for key, (codes, values) in columns.items()},
        lambda row: Place(f"{place}, row {filled[row] + 1} below the header"),
    )


def _encode_arrow(cells: pa.ChunkedArray, place: Place, header: str) -> Column:
    """Blank cells count as absent."""
    try:
        encoded = cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
    except pa.ArrowException:
        raise place.error(
            f"the column {header!r} holds {cells.type}; use text or numbers"
        ) from None
    values = encoded.dictionary.to_pylist()
    filled = np.array([*(bool(value.strip()) for value in values), False])
    codes = np.where(filled, np.cumsum(filled) - 1, -1)[encoded.indices.fill_null(-1).to_numpy()]
    return Column(codes, [value for value in values if value.strip()])
