"""Rows from a list in a document, or from a CSV or Parquet table, read column by column."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import chain, compress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from feint.solver.core import budget, fields
from feint.solver.core.arrays import Flags, Floats, Ints
from feint.solver.core.errors import listing, suggest
from feint.solver.core.fields import show, to_text
from feint.solver.core.places import Place
from feint.solver.files.sheets import check_length, is_parquet, read_table

MOST_BYTES = 4 * 2**30
_PER_NAME = 650  # bytes, to look it up, compare it with the others and give it a place in the game
_ASIDES = ("note", "comment", "remark", "description")  # columns that are for people
_INDEX = re.compile(r"|index|level_\d+|unnamed: [\d.]+")  # what pandas and R call a saved index
_MISSPELT = 0.85  # the likeness of one wrong letter in eight; `component` is less like `opponent`
_SEVERAL = (list, dict, set)


class Column(NamedTuple):
    """Each row's index into the column's values, or -1 where it has none."""

    codes: Ints
    values: list[Any] | Floats  # a table's floats stay as they are, and all else is text

    def texts(self) -> list[Any]:
        if isinstance(self.values, list):
            return self.values
        return list(map(fields.to_text, self.values.tolist()))


class Headers(NamedTuple):
    """The user's own names for some columns, and how to give one, as in `--columns {}=NAME`."""

    names: Mapping[str, str]
    how: str

    def pick(
        self, found: Sequence[Any], place: Place, required: Sequence[str], optional: Sequence[str]
    ) -> dict[str, int]:
        """Each column's position among the headers that were found."""
        folded, picked = [_folded(header) for header in found], {}
        for key in (*required, *optional):
            name = self.names.get(key, key)
            at = [i for i, header in enumerate(folded) if header == _folded(name)]
            at = [i for i in at if found[i] == name] or at
            if len(at) > 1:
                raise place.error(f"the column {name!r} appears twice; keep one")
            if at:
                picked[key] = at[0]
            elif key in self.names:
                remedy = suggest(name, map(str, found))
                raise place.error(f"it has no column {name!r} to take as {key!r}; {remedy}")
            elif key in required:
                raise place.error(
                    f"the column {key!r} is missing; say which of {listing(map(repr, found), 40)} "
                    f"it is, with {self.how.format(key)}"
                )
            else:
                mapped = set(map(_folded, self.names.values()))
                for header, word in zip(found, folded, strict=True):
                    if word not in mapped and get_close_matches(key, [word], cutoff=_MISSPELT):
                        raise place.error(
                            f"the column {header!r} would be ignored, and looks like {key!r}; if "
                            f"it is, say so with {self.how.format(key)}, and otherwise rename it"
                        )
        return picked


def _folded(header: Any) -> str:
    return unicodedata.normalize("NFC", str(header)).strip().casefold()


@dataclass(frozen=True)
class Rows:
    """A table whose cells are still as the user wrote them."""

    count: int
    columns: Mapping[str, Column]
    place: Callable[[int], Place]  # of a row

    def take(self, rows: Ints) -> "Rows":
        """These rows, in this order. Each keeps its place."""
        columns = {
            key: Column(codes[rows], values) for key, (codes, values) in self.columns.items()
        }
        return Rows(len(rows), columns, lambda row: self.place(rows[row]))

    def blanking(self, marks: Collection[str]) -> "Rows":
        """The same rows, in which a cell that holds one of these marks is blank."""
        columns = dict(self.columns)
        for key, (codes, values) in self.columns.items():
            if isinstance(values, list):
                kept = [value.strip() not in marks for value in values]
                codes = renumbered(np.array([*kept, False]))[codes]
                columns[key] = Column(codes, list(compress(values, kept)))
        return replace(self, columns=columns)

    def quoting(self, *keys: str) -> "Rows":
        """The same rows, whose places also quote these cells."""

        def place(row: int) -> Place:
            cells = ((key, self._column(key)) for key in keys)
            quoted = [f"{k} {c.texts()[c.codes[row]]!r}" for k, c in cells if c.codes[row] >= 0]
            return Place(f"{self.place(row)} ({', '.join(quoted)})") if quoted else self.place(row)

        return replace(self, place=place)

    def refuse(self, wrong: Flags, problem: Callable[[int], str] | str) -> None:
        """Raise an InputError about the first row that is wrong."""
        if wrong.any():
            row = int(np.argmax(wrong))
            raise self.place(row).error(problem if isinstance(problem, str) else problem(row))

    def parse(
        self, key: str, convert: Callable[[Any], Any] = fields.to_name, required: bool = True
    ) -> tuple[Ints, list[Any]]:
        """A column's codes, and its values converted once each."""
        column, converted = self._column(key, required), list[Any]()
        texts = column.texts()
        try:
            converted.extend(map(convert, texts))
        except ValueError as error:
            place = self.place(int(np.argmax(column.codes == len(converted))))
            raise place.error(f"{key!r} is {show(texts[len(converted)])}; {error}") from None
        return column.codes, converted

    def name(self, key: str, row: int) -> str:
        """One row's name, for a message."""
        codes, values = self._column(key)
        return fields.to_name(values[codes[row]])

    def codes(self, key: str) -> Ints:
        return self._column(key).codes

    def blank(self, key: str) -> Flags:
        return self.codes(key) < 0

    def names(self, key: str, index: dict[str, int], required: bool = True) -> Ints:
        """Each row's name as its position in `index`, which grows; -1 where there is none."""
        codes, names = self.parse(key, required=required)
        return np.array([index.setdefault(name, len(index)) for name in names] + [-1])[codes]

    def numbers(self, key: str, default: float | None = None) -> Floats:
        """Each row's number. Without a default, the column is required."""
        return self.checked(key, default, fields.is_number, fields.to_number)

    def counts(self, key: str, default: int) -> Ints:
        return self.checked(key, default, fields.is_count, fields.to_count).astype(np.int64)

    def probabilities(self, key: str, default: float) -> Floats:
        return self.checked(key, default, fields.is_probability, fields.to_probability)

    def checked(
        self,
        key: str,
        default: float | None,
        valid: Callable[[Floats], Flags],
        convert: Callable[[Any], float],
    ) -> Floats:
        """Each row's number: all at once where they are plain and valid, and else one by one."""
        column, numbers = self._column(key, required=default is None), np.array([np.nan])
        with suppress(ValueError):
            numbers = np.asarray(column.values, np.float64)
        if not (np.isfinite(numbers).all() and valid(numbers).all()):
            numbers = np.array(self.parse(key, convert, required=False)[1], np.float64)
            if (code := fields.thousands_among_commas(texts := column.texts())) is not None:
                self.refuse(
                    column.codes == code,
                    f"{key!r} is {texts[code]!r} among decimal commas, so the point could mark "
                    "thousands; use one decimal mark, and none for thousands",
                )
        return np.append(numbers, np.nan if default is None else default)[column.codes]

    def _column(self, key: str, required: bool = False) -> Column:
        column = self.columns.get(key) or Column(np.full(self.count, -1), [])
        if required:
            self.refuse(column.codes < 0, f"{key!r} is missing; add it")
        return column


class Row(fields.Schema):
    """Declares the columns of a table in a game file, for its reader and for the JSON Schema."""

    @classmethod
    def columns(cls, required: bool) -> list[str]:
        declared = cls.model_fields.items()
        return [field.alias or key for key, field in declared if field.is_required() == required]

    @classmethod
    def table(cls, also: Any = None) -> Any:
        """The type of a key that holds these rows: a path, or a list of mappings or of lists.

        `also` is the type of other items that the list may hold.
        """
        length = len(cls.columns(required=True))
        short = Annotated[list[fields.Name], Field(min_length=length, max_length=length)]
        item = cls | short if also is None else cls | short | also
        return str | list[item]  # type: ignore[valid-type]

    @classmethod
    def read_all(cls, source: Any, place: Place, most: int | None = None) -> Rows:
        return read_rows(source, place, cls.columns(True), cls.columns(False), most)


def read_rows(
    source: Any,
    place: Place,
    required: Sequence[str],
    optional: Sequence[str],
    most: int | None = None,
    headers: Headers | None = None,
) -> Rows:
    """Rows from a path, a data frame, or a list of mappings or of lists of the required values.

    A source with more than `most` rows is refused before it is read in full. With `headers`, the
    source may have any other columns, which are left unread.
    """
    known, given = (*required, *optional), place
    if isinstance(source, str | Path):
        path = place.file(source, MOST_BYTES, "parquet" if is_parquet(Path(source)) else "csv")
        sought = [_folded(headers.names.get(key, key)) for key in known] if headers else known
        source, place = read_table(path, sought, most), Place(str(path))
    elif isinstance(source, Sized):
        check_length(len(source), most, place)

    if hasattr(source, "iloc") and hasattr(source, "columns"):
        if headers is not None:
            levels = [x for x in source.index.names if x is not None and x not in source.columns]
            frame = source.reset_index(levels).reset_index(drop=True)
            picked = headers.pick(list(frame.columns), place, required, optional)
            source = frame.iloc[:, list(picked.values())].set_axis(list(picked), axis=1)
        rows = _from_columns(_pandas_columns(source, known, place), place, required, optional)
    elif hasattr(source, "__arrow_c_stream__"):
        try:
            source = pa.table(source)
        except pa.ArrowException as error:
            raise place.error(f"is not a table ({error}); give a data frame") from None
        if headers is not None:
            picked = headers.pick(source.column_names, place, required, optional)
            source = pa.table({key: source[at] for key, at in picked.items()})
        rows = _from_columns(_arrow_columns(source, known, place), place, required, optional)
        del source
        pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow keeps
    elif isinstance(source, list | tuple):
        if headers is not None and source and all(isinstance(row, Mapping) for row in source):
            found = list(dict.fromkeys(chain.from_iterable(source)))
            picked = headers.pick(found, place, required, optional)
            source = [{key: row.get(found[at]) for key, at in picked.items()} for row in source]
        rows = _from_list(source, place, required, optional)
    else:
        raise place.error(
            f"{show(source)} is not valid; give a list of rows, or a CSV or Parquet file"
        )

    cells = [rows.columns[key].values for key in required if key in rows.columns]
    names = max((len(values) for values in cells if isinstance(values, list)), default=0)
    budget.current().hold(f"{given}: reading {names:,} names", 0, _PER_NAME * names)
    return rows


def _from_list(
    source: Sequence[Any], place: Place, required: Sequence[str], optional: Sequence[str]
) -> Rows:
    known, rows = (*required, *optional), list(source)
    for i, row in enumerate(source):
        if isinstance(row, (list, tuple)) and len(row) == len(required):
            rows[i] = dict(zip(required, row, strict=True))
        elif not isinstance(row, (dict, Mapping)):
            raise (place / i).error(f"{show(row)} is not a row; write {{{', '.join(required)}}}")
    columns = {}
    for key in dict.fromkeys(chain.from_iterable(rows)):
        if key not in known:
            i = next(i for i, row in enumerate(rows) if key in row)
            raise (place / i).error(f"unknown key {key!r}; {suggest(str(key), known)}")
        cells = [row.get(key) for row in rows]
        if any(issubclass(kind, _SEVERAL) for kind in set(map(type, cells))):
            i = next(i for i, cell in enumerate(cells) if isinstance(cell, _SEVERAL))
            raise (place / i).error(f"{key!r} is {show(cells[i])}; give a single value")
        columns[key] = encode(cells)
    return Rows(len(rows), columns, place.__truediv__)


def encode(cells: Sequence[Any]) -> Column:
    """A column of Python values, each as its text."""
    index: dict[str, int] = {}
    codes = [-1 if cell is None else index.setdefault(to_text(cell), len(index)) for cell in cells]
    return Column(np.array(codes, np.int64), list(index))


_Columns = list[tuple[str, Column]]  # with their headers


def _pandas_columns(frame: Any, known: Sequence[str], place: Place) -> _Columns:
    """Arrow refuses a column of mixed types, so columns of objects are read as lists are."""
    levels = [(name, frame.index.get_level_values(i)) for i, name in enumerate(frame.index.names)]
    indices = [(name, x) for name, x in levels if _is_data(name, frame.columns, known)]
    columns = []
    for header, cells in (*indices, *frame.items()):
        if cells.dtype == object or cells.dtype == "category":
            pairs = zip(cells.tolist(), cells.isna().tolist(), strict=True)
            column = encode([None if absent or not str(x).strip() else x for x, absent in pairs])
        else:
            try:
                column = _encode_arrow(pa.chunked_array(pa.array(cells)), place, str(header))
            except (pa.ArrowException, TypeError, UnicodeError):
                raise place.error(f"the column {header!r} must hold text or numbers") from None
        columns.append((str(header), column))
    return columns


def _arrow_columns(table: pa.Table, known: Sequence[str], place: Place) -> _Columns:
    indices = (table.schema.pandas_metadata or {}).get("index_columns", [])
    others = [header for header in table.column_names if header not in indices]
    return [
        (header, _encode_arrow(cells, place, header))
        for header, cells in zip(table.column_names, table.columns, strict=True)
        if (header not in indices or _is_data(header, others, known)) and not _is_aside(header)
    ]


def _is_data(index: Any, headers: Iterable[Any], known: Sequence[str]) -> bool:
    """Whether a data frame's index is a column of the table, and not just its rows' numbers."""
    if index is None or _folded(index) in map(_folded, headers):
        return False
    return bool(get_close_matches(_folded(index), known, cutoff=0.75))


def _is_aside(header: str) -> bool:
    return _folded(header).removesuffix("s") in _ASIDES


def _from_columns(
    given: _Columns, place: Place, required: Sequence[str], optional: Sequence[str]
) -> Rows:
    known = (*required, *optional)
    columns: dict[str, Column] = {}
    for header, column in given:
        key = _folded(header)
        if _is_aside(key) or (not columns and _INDEX.fullmatch(key)):
            continue
        if key in columns:
            raise place.error(f"the column {key!r} appears twice; keep one")
        if key in known:
            columns[key] = column
        elif len(column.values):
            raise place.error(
                f"unknown column {header!r} among {listing(repr(x) for x, _ in given)}; "
                f"{suggest(key, known)} (every row needs as many cells as the header)"
            )
    for key in required:
        if key not in columns:
            raise place.error(f"the column {key!r} is missing; it needs {', '.join(required)}")
    if not columns:
        raise place.error(f"has none of the columns {', '.join(known)}; add a header")
    filled = np.any([column.codes >= 0 for column in columns.values()], axis=0)
    rows = Rows(len(filled), columns, lambda i: Place(f"{place}, row {i + 1} below the header"))
    return rows if filled.all() else rows.take(np.flatnonzero(filled))


def _encode_arrow(cells: pa.ChunkedArray, place: Place, header: str) -> Column:
    """The values are in order of first appearance. Blank cells count as absent."""
    if cells.type == pa.float32():  # as its shortest digits: 0.1, not 0.10000000149
        return encode([None if x is None else np.float32(x) for x in cells.to_pylist()])
    if pa.types.is_dictionary(cells.type) and pa.types.is_floating(cells.type.value_type):
        return _encode_arrow(cells.cast(cells.type.value_type), place, header)
    if cells.type == pa.float64():
        return Column(renumbered(cells.is_valid().to_numpy()), cells.drop_null().to_numpy())
    try:
        if pa.types.is_dictionary(cells.type):  # its own dictionary may hold more, in any order
            labels = cells.combine_chunks()
            encoded = labels.indices.dictionary_encode()
            words = labels.dictionary.cast(pa.large_string()).take(encoded.dictionary)
        else:
            plain = cells if pa.types.is_integer(cells.type) else cells.cast(pa.large_string())
            encoded = plain.dictionary_encode().combine_chunks()
            words = encoded.dictionary.cast(pa.large_string())
    except pa.ArrowException:
        raise place.error(
            f"the column {header!r} holds {cells.type}; use text or numbers"
        ) from None
    filled = pc.not_equal(pc.utf8_trim_whitespace(words), "").fill_null(False)
    codes = renumbered(np.append(filled.to_numpy(False), False))
    return Column(codes[encoded.indices.fill_null(-1).to_numpy()], words.filter(filled).to_pylist())


def renumbered(kept: Flags) -> Ints:
    """Each item's position among those that are kept, or -1."""
    return np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, -1)
