"""Flat arrays with offsets, and the decorator that compiles kernels over them."""

import heapq
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# The names tell the reader the element type, which NumPy's stubs often get wrong.
Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}  # unused wrappers are slow to compile


def kernel(function: _Function, exact: bool = True) -> _Function:
    """Compile a function that runs without the GIL. Unless `exact`, it may reorder arithmetic.

    The disk cache does not notice a change in another file, so kernels that call each other
    belong in one file.
    """
    return cached(numba.njit, function, nogil=True, fastmath=not exact, **_OPTIONS)


def team_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing, so that threads need not count references to its arrays."""
    return cached(numba.njit, function, nogil=True, _nrt=False, **_OPTIONS)


def cached(jit: Callable[..., Any], function: _Function, **options: Any) -> _Function:
    """Compile a function, and keep the result on disk."""
    try:
        return cast(_Function, jit(cache=True, **options)(function))
    except RuntimeError:  # no folder can hold the cache, so each process compiles for itself
        return cast(_Function, jit(**options)(function))


def inlined(function: _Function) -> _Function:
    """Compile a part of kernels into each of them."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(_Function, numba.njit(**options, **_OPTIONS)(function))


def pasted(function: _Function) -> _Function:
    """As `inlined`, but never compiled by itself, which saves time on a large part used once."""
    return cast(_Function, numba.njit(inline="always", **_OPTIONS)(function))


def offsets(sizes: Ints | Sequence[int]) -> Ints:
    """Where each run starts when runs of these sizes are laid end to end, then the total."""
    start = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=start[1:])
    return start


def spans(first: Ints, sizes: Ints) -> Ints:
    """The ranges first[i] .. first[i] + sizes[i], laid end to end."""
    return Ragged.of_ranges(first, sizes).items


def owners(sizes: Ints) -> Ints:
    """For runs of these sizes laid end to end, the run that each position is in."""
    return np.arange(len(sizes)).repeat(sizes)


def runs(sizes: Ints, most: float) -> list[tuple[int, int]]:
    """Consecutive items in runs of about `most` in total size: each run's first and end."""
    breaks = np.flatnonzero(np.diff(offsets(sizes)[:-1] // most)) + 1
    return list(pairwise([0, *breaks.tolist(), len(sizes)]))


def distinct(keys: Ints) -> Ints:
    """The distinct keys, sorted. Several times faster than `numpy.unique` on integers."""
    ordered = np.sort(keys)
    fresh = np.ones(len(ordered), bool)
    fresh[1:] = ordered[1:] != ordered[:-1]
    return ordered[fresh]


def among(keys: Ints, wanted: Ints) -> Ints:
    """The position of each wanted key among sorted keys, or -1."""
    return Ragged.single(keys).find(np.zeros(len(wanted), np.int64), wanted)


def renumber(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys, sorted, and each key's position among them. Linear if they are dense."""
    found, position = _renumber(np.require(keys, np.int64, ("C", "W")))
    if len(found) or not len(keys):
        return found, position
    found, position = np.unique(keys, return_inverse=True)
    return found, position.astype(np.int32)


@kernel
def _renumber(keys: Ints) -> tuple[Ints, Ints]:
    """Finds nothing where the keys are too far apart for a table."""
    least = most = keys[0] if len(keys) else 0
    for key in keys:
        least, most = min(least, key), max(most, key)
    width = most - least + 1 if most - least < 8 * len(keys) + 4096 else 0
    number, position = np.zeros(width, np.int32), np.zeros(len(keys), np.int32)
    found, count = np.zeros(min(width, len(keys)), np.int64), 0
    if width:
        for key in keys:
            number[key - least] = 1
        for i in range(width):
            if number[i]:
                found[count], number[i] = least + i, count
                count += 1
        for i in range(len(keys)):
            position[i] = number[keys[i] - least]
    return found[:count], position


def largest_first(load: Floats, shards: int) -> Ints:
    """Give each item, heaviest first, to the shard with the least so far."""
    heap = [(0.0, shard) for shard in range(shards)]
    owner = np.empty(len(load), np.int64)
    for key in np.argsort(-load, kind="stable").tolist():
        total, owner[key] = heap[0]
        heapq.heapreplace(heap, (total + load[key], heap[0][1]))
    return owner


def sample(size: Floats, count: float, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """About `count` distinct items, drawn in proportion to their sizes, and their chances."""
    chance = 1.0 * (size > 0)
    if chance.sum() > count:
        ordered = np.sort(size)[::-1]
        sure = np.arange(math.ceil(count))  # how many items would be drawn for certain
        bar = np.cumsum(ordered[::-1])[::-1][sure] / (count - sure)
        chance = np.minimum(1, size / bar[np.argmax(ordered[sure] <= bar)])
    drawn = np.flatnonzero(np.diff(np.floor(np.cumsum(np.append(rng.random(), chance)))))
    return drawn, chance[drawn]


class Ragged(NamedTuple):
    """Rows of different lengths: row i is items[start[i]:start[i + 1]]."""

    start: Ints
    items: Ints

    @classmethod
    def single(cls, items: Ints) -> "Ragged":
        """One row."""
        return cls(offsets([len(items)]), items)

    @classmethod
    def of_ranges(cls, first: Ints, sizes: Ints) -> "Ragged":
        """Row i counts up from first[i]."""
        start = offsets(sizes)
        items = (first - start[:-1]).repeat(sizes)
        items += np.arange(len(items))
        return cls(start, items)

    @classmethod
    def of_pairs(cls, row: Ints, item: Ints, rows: int) -> "Ragged":
        """The sorted set of items paired with each row."""
        width = int(item.max(initial=0)) + 1
        row, item = np.divmod(distinct(row * width + item), width)
        return cls(offsets(np.bincount(row, minlength=rows)), item)

    @property
    def rows(self) -> int:
        return len(self.start) - 1

    @property
    def sizes(self) -> Ints:
        return self.start[1:] - self.start[:-1]

    def row(self, index: int) -> Ints:
        return self.items[self.start[index] : self.start[index + 1]]

    def entries(self, rows: Ints) -> "Ragged":
        """Where the items of each of these rows are."""
        first = self.start[rows]
        return Ragged.of_ranges(first, self.start[rows + 1] - first)

    def positions(self, rows: Ints) -> tuple[Ints, Ints]:
        """Where the items of these rows are, and for each, which of `rows` it belongs to."""
        entries = self.entries(rows)
        return entries.items, owners(entries.sizes)

    def take(self, rows: Ints) -> "Ragged":
        start, entries = self.entries(rows)
        return Ragged(start, self.items[entries])

    def find(self, row: Ints, item: Ints) -> Ints:
        """The position in `items` of each item within its row, or -1. Rows must be sorted."""
        return _find(self.start, *(np.asarray(a, np.int64) for a in (self.items, row, item)))

    def intern(self) -> tuple["Ragged", Ints]:
        """The distinct rows in order of first appearance, and each row's index among them."""
        edges = self.start.astype(np.int64) * self.items.itemsize
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(np.ascontiguousarray(self.items))]
        encoded = pa.Array.from_buffers(pa.large_binary(), self.rows, buffers).dictionary_encode()
        index = encoded.indices.to_numpy().astype(np.int64)
        example = np.empty(len(encoded.dictionary), np.int64)
        example[index] = np.arange(len(index))
        return self.take(example), index


@kernel
def _find(start: Ints, items: Ints, row: Ints, item: Ints) -> Ints:
    found = np.empty(len(row), np.int64)
    for i in range(len(row)):
        low, high = start[row[i]], start[row[i] + 1]
        while low < high:
            middle = (low + high) >> 1
            if items[middle] < item[i]:
                low = middle + 1
            else:
                high = middle
        found[i] = low if low < start[row[i] + 1] and items[low] == item[i] else -1
    return found
