"""Joining, selecting and growing records: nested named tuples of arrays with the same rows.

A field called `start` holds offsets, which shift as rows are laid end to end.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, kernel, offsets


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


def copied(rows: Any) -> Any:
    """Without the spare room that its arrays may be views of."""
    return rows.copy() if isinstance(rows, np.ndarray) else rows._make(map(copied, rows))


class Reserve:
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
    arrays = [array.ravel().view(np.float64) for array in _arrays(rows)]
    return np.concatenate([np.array([len(array) for array in arrays]).view(np.float64), *arrays])


def join_packed(vectors: Sequence[Floats], like: Any) -> Any:
    """`join` of packed records, at a cost that hardly grows with their number.

    `like` is a record with the same fields and widths.
    """
    shifted = np.array([name == "start" for name in _names(like)])
    entries, edges = _interleave(np.concatenate(vectors).view(np.int64), len(vectors), shifted)
    arrays = (entries[first:end] for first, end in pairwise(edges.tolist()))

    def read(like: Any) -> Any:
        if not isinstance(like, np.ndarray):
            return like._make(map(read, like))
        array = next(arrays).view(like.dtype)
        return array.reshape(-1, like.shape[1]) if like.ndim > 1 else array

    return read(like)


@kernel
def _interleave(words: Ints, records: int, shifted: Flags) -> tuple[Ints, Ints]:
    """The entries of packed records, array by array, and where each array begins."""
    header, at = np.zeros(records + 1, np.int64), np.zeros(records, np.int64)
    for r in range(records):
        header[r + 1] = at[r] = header[r] + len(shifted)
        for a in range(len(shifted)):
            header[r + 1] += words[header[r] + a]
    entries, edges, k = np.empty(len(words), np.int64), np.zeros(len(shifted) + 1, np.int64), 0
    for a in range(len(shifted)):
        for r in range(records):
            shift, size = 0, words[header[r] + a]
            if shifted[a] and r:  # its first offset takes the place of the last one so far
                k -= 1
                shift = entries[k]
            source, target = words[at[r] :], entries[k:]
            for i in range(size):
                target[i] = source[i] + shift
            k, at[r] = k + size, at[r] + size
        edges[a + 1] = k
    return entries, edges


def _names(rows: Any) -> Iterator[str]:
    for name, field in zip(rows._fields, rows, strict=True):
        yield from (name,) if isinstance(field, np.ndarray) else _names(field)


def _arrays(rows: Any) -> Iterator[Any]:
    if isinstance(rows, np.ndarray):
        yield rows
    else:
        for field in rows:
            yield from _arrays(field)


def nbytes(rows: Any) -> int:
    return sum(array.nbytes for array in _arrays(rows))
