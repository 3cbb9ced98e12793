"""Python values as names and tables, for games that are built from functions or from arrays."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.core.errors import suggest
from feint.solver.core.fields import show, to_name
from feint.solver.core.places import Place


class Namer:
    """Names the values of one kind by their `str`, and keeps them in the order that they came."""

    def __init__(self, kind: str, place: Place) -> None:
        self.values: list[Any] = []
        self._kind, self._place = kind, place
        self._names: dict[Hashable, str] = {}
        self._owners: dict[str, Hashable] = {}

    def __call__(self, value: Any) -> str:
        try:
            name = self._names.get(value)
        except TypeError:
            raise self._place.error(
                f"the {self._kind} {value!r} is not hashable; use a string, a number or a tuple"
            ) from None
        if name is None:
            name = self._names[value] = _name(value, self._place / self._kind)
            if (other := self._owners.setdefault(name, value)) is not value:
                raise self._place.error(
                    f"{other!r} and {value!r} have one name; rename one {self._kind}"
                )
            self.values.append(value)
        return name


def _name(value: Any, place: Place) -> str:
    try:
        return to_name(str(value))
    except ValueError as error:
        raise place.error(f"{show(value)} is not valid; {error}") from None


def table_of(rows: Sequence[tuple[Any, ...]], *keys: str) -> pa.Table:
    """A column stays numbers if it holds nothing else. Any other becomes text, for the reader."""

    def column(position: int) -> pa.Array:
        cells = [row[position] for row in rows]
        kinds = set(map(type, cells))
        if kinds <= {int, float, np.int64, np.float64}:
            return pa.array(np.array(cells, np.float64))
        if not kinds <= {str, type(None)}:
            cells = [None if cell is None else str(cell) for cell in cells]
        return pa.array(cells, pa.string())

    return pa.table({key: column(position) for position, key in enumerate(keys)})


def read_labels(
    labels: Mapping[str, Sequence[Any]] | None,
    sizes: Mapping[str, int],
    place: Place,
    open_ended: Collection[str] = (),
) -> dict[str, pa.Array]:
    """Each axis's names, by default its indices. Only `open_ended` ones may have some to spare."""
    labels, found = labels or {}, {}
    for key in labels:
        if key not in sizes:
            raise place.error(f"unknown key {key!r}; {suggest(str(key), sizes)}")
    for key, size in sizes.items():
        words = [_name(word, place / key) for word in labels.get(key, range(size))]
        enough = len(words) >= size if key in open_ended else len(words) == size
        if not enough or len(set(words)) < len(words):
            raise (place / key).error(f"give {size} distinct names")
        found[key] = pa.array(words, pa.string())
    return found
