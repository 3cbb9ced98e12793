"""CSV and Parquet files as Arrow tables, and back."""

import csv
import functools
import re
from collections.abc import Collection, Iterable
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core import budget
from feint.solver.core.errors import InputError
from feint.solver.core.places import Place

PARQUET = (".parquet", ".pq")
PER_CELL = 1.3e-7, 80  # seconds and bytes, as a Parquet file may be tiny for its rows
_TEXT = (pa.string(), pa.large_string())
_TOP = 50  # rows among which the header is
_MARKS = r"[,;\t]"
_PADDED_QUOTE = re.compile(r'("[^"]*")(?: +(?=[,;\t]|$))?')
_BATCH = 512  # rows; more would outlive a pass of the garbage collector, and so slow it down
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_JSON = (".json", ".jsonl", ".ndjson")
_FORMULA = r"'*[=+@\t\r-]"  # how text that a spreadsheet would run begins


def read_table(path: Path, known: Collection[str], most: int | None = None) -> pa.Table:
    """A CSV file's cells are all text, less the apostrophes that `write_csv` adds.

    Its header is the first line with two `known` names, and what is above that is a title.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: is a workbook; save its sheet as CSV in UTF-8, and name that")
    if path.suffix.lower() in _ARCHIVES:
        raise InputError(f"{path}: is compressed; unpack it, and name the table inside")
    if path.suffix.lower() in _JSON:
        raise InputError(f"{path}: is JSON; save its rows as CSV or Parquet, and name that")
    if is_parquet(path):
        import pyarrow.parquet as pq

        try:
            with path.open("rb") as binary:
                shape = pq.read_metadata(binary)
                check_length(shape.num_rows, most, Place(str(path)))
                cells = shape.num_rows * shape.num_columns
                work = f"{path}: reading {shape.num_rows:,} rows"
                budget.current().hold(work, *(each * cells for each in PER_CELL))
                text = [x.name for x in pq.read_schema(binary) if x.type in _TEXT]
                return pq.ParquetFile(binary, read_dictionary=text).read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: not a readable Parquet file ({error})") from None
    try:
        with path.open(encoding="utf-8-sig") as file:  # which also unifies line endings
            lines = (line for line in file if not line.isspace())
            top = list(islice(lines, _TOP))
            header, separator = _header(top, known, path)
            rest: Iterable[str] = lines
            if most is not None:
                rest = list(islice(lines, most + 1))
                check_length(len(top) - header - 1 + len(rest), most, Place(str(path)))
            body = _parse_csv(chain(top[header:], rest), separator, path)
    except UnicodeError:
        raise InputError(f"{path}: is not text in UTF-8; save it as CSV in UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    names = body.column_names
    repeats = (pc.equal(body[i], name) for i, name in enumerate(names) if _is_known(name, known))
    again = functools.reduce(pc.and_, islice(repeats, 2), pa.scalar(len(names) > 1))
    if not isinstance(again, pa.Scalar) and (row := pc.index(again, True).as_py()) >= 0:
        raise InputError(
            f"{path}: row {row + 1} below the header is another header; keep one table"
        )
    return _replace(body, f"^'({_FORMULA})", r"\1")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET


def check_length(rows: int, most: int | None, place: Place) -> None:
    if most is not None and rows > most:
        raise place.error(f"has more than the limit of {most:,} rows; keep only those in play")


def _is_known(cell: str, known: Collection[str]) -> bool:
    return cell.strip(' "\n').casefold() in known


def _header(top: list[str], known: Collection[str], path: Path) -> tuple[int, str]:
    """The header's line, and the mark between its names. No row above it may be lost."""
    if not top:
        raise InputError(f"{path}: is empty; it needs a header and some rows")
    found = [sum(_is_known(cell, known) for cell in re.split(_MARKS, line)) for line in top]
    header = max(range(len(top)), key=lambda line: min(found[line], 2))
    separator = max(",;\t", key=top[header].count)
    *above, width = (sum(map(bool, map(str.strip, x.split(separator)))) for x in top[: header + 1])
    if width > 1 and width in above:
        raise InputError(
            f"{path}: {top[above.index(width)].strip()[:80]!r} is above the header and as full as "
            "a row; move it below the header, or delete it if it is a title"
        )
    return header, separator


def _parse_csv(lines: Iterable[str], separator: str, path: Path) -> pa.Table:
    """The rows below the first, which names the columns. Short rows are padded.

    Arrow's reader is six times faster, but it cannot pad a row, and it takes the rest of the file
    as one cell after an open quote. Both it and that of pandas garble `"a \\"b\\""` silently.
    """
    lines = (_PADDED_QUOTE.sub(r"\1", line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    batches, rows, done = [], list[list[str]](), 0
    try:
        header = next(reader)
        schema, width = pa.schema((name, pa.string()) for name in header), len(header)
        for first in reader:
            rows.append(first)
            rows.extend(islice(reader, _BATCH))
            columns = [cells[1:] for cells in zip_longest(header, *rows, fillvalue="")]
            if "".join(chain(*columns[width:])).strip():
                row = next(i for i, cells in enumerate(rows) if "".join(cells[width:]).strip())
                raise InputError(
                    f"{path}: row {done + row + 1} below the header has {len(rows[row])} cells, "
                    f"and the header {width}; give every row the same number of cells, and put "
                    f"quotes around text that holds {separator!r}"
                )
            batches.append(pa.record_batch(columns[:width], schema=schema))
            rows, done = [], done + len(rows)
    except csv.Error as error:
        place = f"row {done + len(rows) + 1} below the header"
        raise InputError(
            f"{path}: {place if reader.line_num > 1 else 'the header'} is not valid CSV ({error}); "
            'close every quote, and write a quote within quotes as "", not as \\"'
        ) from None
    return pa.Table.from_batches(batches, schema).combine_chunks()


def write_csv(table: pa.Table, file: BinaryIO) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    import pyarrow.csv

    pyarrow.csv.write_csv(_replace(plain(table), f"^({_FORMULA})", r"'\1"), file)


def _replace(table: pa.Table, pattern: str, replacement: str) -> pa.Table:
    columns = [
        pc.replace_substring_regex(cells, pattern, replacement)
        if cells.type == pa.string()
        else cells
        for cells in table.columns
    ]
    return pa.table(columns, names=table.column_names)


def plain(table: pa.Table) -> pa.Table:
    """The same table, with its labels spelt out as text."""
    kinds = (
        (field.name, pa.string() if pa.types.is_dictionary(field.type) else field.type)
        for field in table.schema
    )
    return table.cast(pa.schema(kinds))
