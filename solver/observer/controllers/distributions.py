"""Sparse rows of weights: beliefs over states, and lotteries over moves, guesses or nodes."""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, inlined, kernel, offsets, owners
from feint.solver.core.texts import mix

NONE, ONLY = np.zeros(0, np.int64), np.zeros(1, np.int64)  # no index, and the index 0 alone
_ODD = 0x2545F4914F6CDD1D  # the multiplier of the xorshift* generator
_mix = inlined(mix)


class Distributions(NamedTuple):
    """Row i puts weight[k] on items[k], for k from start[i] to start[i + 1]."""

    start: Ints
    items: Ints
    weight: Floats

    @classmethod
    def over(cls, support: Ragged, weight: Floats) -> "Distributions":
        return cls(start=support.start, items=support.items, weight=weight)

    @classmethod
    def pure(cls, items: Ints) -> "Distributions":
        """A row for each item, with all the weight on it."""
        support = Ragged(np.arange(len(items) + 1), items.astype(np.int64))
        return cls.over(support, np.ones(len(items)))

    @classmethod
    def even(cls, support: Ragged) -> "Distributions":
        """Uniform on each row's items."""
        return cls.over(support, 1 / np.repeat(support.sizes, support.sizes))

    @classmethod
    def of_rows(cls, row: Ints, items: Ints, weight: Floats, rows: int) -> "Distributions":
        """From entries in any order."""
        order, start = np.lexsort((items, row)), offsets(np.bincount(row, minlength=rows))
        return cls(start=start, items=items[order], weight=weight[order])

    @classmethod
    def with_room(cls, rows: int, entries: int) -> "Distributions":
        """Empty rows, for a kernel to fill in order."""
        start, items = np.zeros(rows + 1, np.int64), np.empty(entries, np.int64)
        return cls(start=start, items=items, weight=np.empty(entries))

    @property
    def support(self) -> Ragged:
        """The rows without their weights, which have all the logic of offsets."""
        return Ragged(self.start, self.items)

    @property
    def rows(self) -> int:
        return self.support.rows

    @property
    def owner(self) -> Ints:
        """[entry] its row."""
        return owners(self.support.sizes)

    def take(self, rows: Ints) -> "Distributions":
        start, entries = self.support.entries(rows)
        return Distributions(start=start, items=self.items[entries], weight=self.weight[entries])

    def first(self, rows: int) -> "Distributions":
        """A view of the first rows."""
        end = self.start[rows]
        return Distributions(self.start[: rows + 1], self.items[:end], self.weight[:end])

    def keys(self, grain: float = 1e-10) -> Ints:
        """A hash of each row that rounding rarely changes. No bound depends on it."""
        return _keys(self, grain)


@kernel
def _keys(rows: Distributions, grain: float) -> Ints:
    keys = np.zeros(len(rows.start) - 1, np.int64)
    for i in range(len(keys)):
        for k in range(rows.start[i], rows.start[i + 1]):
            grains = np.int64(np.rint(np.fmod(rows.weight[k] / grain, 2.0**62)))
            keys[i] += _mix(grains << 24 ^ rows.items[k], _ODD) * _ODD
    return keys
