"""Many lotteries in one table, drawn from for all episodes at once."""

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, owners, spans
from feint.solver.core.errors import VerificationError


class Lotteries:
    """The rows with one key are a lottery, in which row i has the weight odds[i]."""

    def __init__(self, key: Ints, odds: Floats) -> None:
        self._order = np.argsort(key, kind="stable")
        self._keys, self._edges = key[self._order], np.append(0, np.cumsum(odds[self._order]))

    def has(self, key: Ints) -> Flags:
        return np.asarray(np.less(*self._span(key)))

    def rows(self, key: Ints) -> tuple[Ints, Ints]:
        """All rows of these keys, and for each, which of the keys it belongs to."""
        first, end = self._span(key)
        return self._order[spans(first, end - first)], owners(end - first)

    def draw(self, key: Ints, rng: np.random.Generator) -> Ints:
        """A row for each key."""
        low, high = (self._edges[end] for end in self._span(key))
        if (low == high).any():
            raise VerificationError("a policy has no rows for a case in play; run `feint verify`")
        point = np.minimum(low + rng.random(len(key)) * (high - low), np.nextafter(high, 0))
        return np.asarray(self._order[np.searchsorted(self._edges, point, "right") - 1])

    def _span(self, key: Ints) -> tuple[Ints, Ints]:
        return np.searchsorted(self._keys, key), np.searchsorted(self._keys, key, "right")
