"""Sparse rows of weights: beliefs over states, and lotteries over moves, guesses or nodes."""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, offsets, owners
from feint.solver.core.texts import mix


class Distributions(NamedTuple):
    """Row i puts weight[k] on items[k], for k from start[i] to start[i + 1]."""

    start: Ints
    items: Ints
    weight: Floats

    @classmethod
    def pure(cls, items: Ints) -> "Distributions":
        """A row for each item, with all the weight on it."""
        return cls(np.arange(len(items) + 1), items.astype(np.int64), np.ones(len(items)))

    @classmethod
    def even(cls, rows: Ragged) -> "Distributions":
        """Uniform on each row's items."""
        return cls(rows.start, rows.items, 1 / np.repeat(rows.sizes, rows.sizes))

    @classmethod
    def of_rows(cls, row: Ints, items: Ints, weight: Floats, rows: int) -> "Distributions":
        """From entries in any order."""
        order = np.lexsort((items, row))
        return cls(offsets(np.bincount(row, minlength=rows)), items[order], weight[order])

    @property
    def rows(self) -> int:
        return self.support.rows

    @property
    def sizes(self) -> Ints:
        return self.support.sizes

    @property
    def support(self) -> Ragged:
        return Ragged(self.start, self.items)

    @property
    def owner(self) -> Ints:
        """[entry] its row."""
        return owners(self.sizes)

    def take(self, rows: Ints) -> "Distributions":
        start, entries = self.support.entries(rows)
        return Distributions(start, self.items[entries], self.weight[entries])

    def renumber(self, number: Ints) -> "Distributions":
        """The same rows, with item i called number[i]."""
        return Distributions(self.start, number[self.items], self.weight)

    def keys(self, grain: float = 1e-10) -> Ints:
        """A hash of each row that rounding rarely changes. No bound depends on it."""
        grains = np.rint(np.fmod(self.weight / grain, 2.0**62)).astype(np.int64)
        total = np.append(0, np.cumsum(mix(grains << 24 ^ self.items, _ODD) * _ODD))
        keys: Ints = total[self.start[1:]] - total[self.start[:-1]]
        return keys


_ODD = 0x2545F4914F6CDD1D
