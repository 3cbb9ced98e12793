"""Joining, selecting and growing records: nested named tuples of arrays with the same rows.

A field called `start` holds offsets, which shift as rows are laid end to end.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feint.solver.core.arrays import Ints, offsets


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


def nbytes(rows: Any) -> int:
    return sum(map(nbytes, rows)) if isinstance(rows, tuple) else int(rows.nbytes)
