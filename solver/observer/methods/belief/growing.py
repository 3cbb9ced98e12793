"""Joining and growing nested tuples of arrays, such as `Distributions` and the controllers' nodes.

A field called `start` holds offsets, which shift as rows are laid end to end.
"""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar, cast

import numpy as np

from feint.solver.core.arrays import offsets

_Rows = TypeVar("_Rows")


def join(parts: Sequence[_Rows], field: str = "") -> _Rows:
    """The rows of all parts, in order."""
    pieces = cast(Sequence[Any], parts)
    if len(parts) == 1:
        return parts[0]
    if isinstance(pieces[0], tuple):
        kind: Any = type(pieces[0])
        return cast(_Rows, kind._make(map(join, zip(*pieces, strict=True), kind._fields)))
    if field != "start":
        return cast(_Rows, np.concatenate(pieces))
    ends = offsets([start[-1] for start in pieces])
    shifts = np.repeat(ends[:-1], [len(start) - 1 for start in pieces])
    return cast(_Rows, np.append(np.concatenate([s[:-1] for s in pieces]) + shifts, ends[-1]))


class Growing(Generic[_Rows]):
    """Rows to which more are added in time proportional to the addition. `rows` is a view."""

    def __init__(self, rows: _Rows) -> None:
        self.rows = rows
        self._room: dict[tuple[str, ...], Any] = {}

    def extend(self, more: _Rows) -> None:
        self.rows = self._extend(self.rows, more, ())

    def _extend(self, old: Any, new: Any, path: tuple[str, ...]) -> Any:
        if isinstance(old, tuple):
            kind: Any = type(old)
            fields = zip(old, new, kind._fields, strict=True)
            return kind._make([self._extend(a, b, (*path, name)) for a, b, name in fields])
        if path[-1:] == ("start",):
            new = new[1:] + old[-1]
        room, end = self._room.get(path), len(old) + len(new)
        if room is None or len(room) < end:
            room = self._room[path] = np.empty((end + end // 2, *old.shape[1:]), old.dtype)
            room[: len(old)] = old
        room[len(old) : end] = new
        return room[:end]


def nbytes(rows: Any) -> int:
    return sum(map(nbytes, rows)) if isinstance(rows, tuple) else int(rows.nbytes)
