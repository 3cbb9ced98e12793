"""CSV and Parquet files as Arrow tables, and back."""

import functools
import glob
import re
import tempfile
from collections.abc import Collection, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.errors import InputError
from feint.solver.core.places import Place

PARQUET = (".parquet", ".pq")
_TEXT = (pa.string(), pa.large_string())
_TOP = 50  # rows among which the header is
_MARKS = r"[,;\t]"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_FORMULA = r"'*[=+@\t\r-]"  # how text that a spreadsheet would run begins


def read_table(path: Path, known: Collection[str], most: int | None = None) -> pa.Table:
    """A CSV file's cells are all text, less the apostrophes that `write_csv` adds.

    Its header is the first line with two `known` names, and what is above that is a title.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: is a workbook; save its sheet as CSV in UTF-8, and name that")
    if path.suffix.lower() in PARQUET:
        import pyarrow.parquet as pq

        try:
            with path.open("rb") as binary:
                check_length(pq.read_metadata(binary).num_rows, most, Place(str(path)))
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
            cells = _parse_csv(chain(top[header:], rest), separator, path)
    except UnicodeError:
        raise InputError(f"{path}: is not text in UTF-8; save it as CSV in UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    names, body = [column[0].as_py() or "" for column in cells.columns], cells.slice(1)
    repeats = (pc.equal(body[i], name) for i, name in enumerate(names) if _is_known(name, known))
    again = functools.reduce(pc.and_, islice(repeats, 2), pa.scalar(len(names) > 1))
    if not isinstance(again, pa.Scalar) and (row := pc.index(again, True).as_py()) >= 0:
        raise InputError(
            f"{path}: row {row + 1} below the header is another header; keep one table"
        )
    return _replace(body.rename_columns(names), f"^'({_FORMULA})", r"\1")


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
    """DuckDB alone pads short rows, refuses long rows and open quotes, and reads `\\"` in quotes.

    Arrow's reader cannot pad a row, and that of pandas garbles such quotes without an error.
    """
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as tidy,
        duckdb.connect(config={**offline}) as database,
    ):
        tidy.writelines(lines)
        tidy.flush()
        try:
            relation = database.read_csv(
                glob.escape(tidy.name),
                sep=separator,
                skiprows=0,
                null_padding=True,
                parallel=False,
                strict_mode=True,
                header=False,
                all_varchar=True,
                comment="",
                quotechar='"',
                sample_size=-1,
                hive_partitioning=False,
            )
            return relation.to_arrow_table()
        except duckdb.Error as error:
            reason = (
                str(error).replace(tidy.name, str(path)).split("Possible")[0].split("The search")[0]
            )
            raise InputError(
                f"{path}: not a readable CSV table ({' '.join(reason.split())[:300]}); give every "
                "row the same number of cells, and close every quote"
            ) from None


def write_csv(table: pa.Table, file: BinaryIO) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    from pyarrow import csv

    csv.write_csv(_replace(plain(table), f"^({_FORMULA})", r"'\1"), file)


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
