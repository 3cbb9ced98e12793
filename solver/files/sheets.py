"""CSV and Parquet files as Arrow tables, and back."""

import glob
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.errors import InputError

PARQUET = (".parquet", ".pq")
_TOP = 50  # rows among which the header is
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_FORMULA = r"'*[=+@\t\r-]"  # how text that a spreadsheet would run begins


def read_table(path: Path, known: Collection[str]) -> pa.Table:
    """A CSV file's cells are all text, less the apostrophes that `write_csv` adds.

    Its header is the first row with the most `known` names: spreadsheets pad a title to full width.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: is a workbook; save its sheet as CSV in UTF-8, and name that")
    if path.suffix.lower() in PARQUET:
        import pyarrow.parquet as pq

        try:
            return pq.ParquetFile(path).read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: not a readable Parquet file ({error})") from None
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as tidy:
        try:
            with path.open(encoding="utf-8-sig") as lines:  # which also unifies line endings
                tidy.writelines(line for line in lines if not line.isspace())
        except UnicodeError:
            raise InputError(f"{path}: is not text in UTF-8; save it as CSV in UTF-8") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror})") from None
        if not tidy.tell():
            raise InputError(f"{path}: is empty; it needs a header and some rows")
        tidy.flush()
        cells = _parse_csv(tidy.name, path)
    top = [[text or "" for text in row.values()] for row in cells.slice(0, _TOP).to_pylist()]
    header = max(top, key=lambda row: len({text.strip().casefold() for text in row} & {*known}))
    body = cells.slice(top.index(header) + 1).rename_columns(header)
    return _replace(body, f"^'({_FORMULA})", r"\1")


def _parse_csv(tidy: str, path: Path) -> pa.Table:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config={**offline}) as database:
        try:
            relation = database.read_csv(
                glob.escape(tidy),
                header=False,
                all_varchar=True,
                comment="",
                quotechar='"',
                sample_size=-1,
                hive_partitioning=False,
            )
            return relation.to_arrow_table()
        except duckdb.Error as error:
            reason = str(error).replace(tidy, str(path)).split("Possible")[0].split("The search")[0]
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
