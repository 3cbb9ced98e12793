"""Joining, selecting and growing records: nested named tuples of arrays with the same rows.

A field called `start` holds offsets, which shift as rows are laid end to end.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feint.solver.core.arrays import Floats, Ints, offsets


def join(parts: Sequence[Any], field: str = "") -> Any:
    """The rows of all parts, in order. A part that is None has no rows."""
    parts = [part for part in parts if part is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    if field == "start":
        ends = offsets([start[-1] for start in parts])
        shifts = np.repeat(ends[:-1], [len(start) - 1 for start in parts])
        return np.append(np.concatenate([start[:-1] for start in parts]) + shifts, ends[-1])
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return parts[0]._make(map(join, zip(*parts, strict=True), parts[0]._fields))


def take(rows: Any, index: Ints) -> Any:
    if isinstance(rows, np.ndarray):
        return rows[index]
    return rows.take(index) if hasattr(rows, "take") else rows._make(take(f, index) for f in rows)


class Room:
    """Spare room behind records, so that adding rows takes time in proportion to the addition."""

    def __init__(self) -> None:
        self._room: dict[tuple[str, ...], Any] = {}

    def extended(self, old: Any, new: Any, *path: str) -> Any:
        """A view of the old rows and the new. `old` is the last such view under this name."""
        if not isinstance(old, np.ndarray):
            fields = zip(old, new, old._fields, strict=True)
            return old._make([self.extended(a, b, *path, name) for a, b, name in fields])
        if path[-1] == "start":
            new = new[1:] + old[-1]
        room, end = self._room.get(path), len(old) + len(new)
        if room is None or len(room) < end:
            room = self._room[path] = np.empty((end + end // 2, *old.shape[1:]), old.dtype)
            room[: len(old)] = old
        room[len(old) : end] = new
        return room[:end]


def packed(rows: Any) -> Floats:
    """A record of 64-bit arrays as one vector with their bits: the sizes, then the entries."""
    arrays = list(_arrays(rows))
    sizes = np.array([len(array) for array in arrays])
    return np.concatenate([array.ravel().view(np.float64) for array in (sizes, *arrays)])


def unpacked(vector: Floats, like: Any) -> Any:
    """What `packed` was given, from a record with the same fields and widths."""
    at = sum(1 for _ in _arrays(like))
    sizes = iter(vector[:at].view(np.int64).tolist())

    def read(like: Any) -> Any:
        nonlocal at
        if not isinstance(like, np.ndarray):
            return like._make(map(read, like))
        shape = next(sizes), *like.shape[1:]
        first, at = at, at + math.prod(shape)
        return vector[first:at].view(like.dtype).reshape(shape)

    return read(like)


def _arrays(rows: Any) -> Iterator[Any]:
    if isinstance(rows, np.ndarray):
        yield rows
    else:
        for field in rows:
            yield from _arrays(field)


def nbytes(rows: Any) -> int:
    return sum(array.nbytes for array in _arrays(rows))
