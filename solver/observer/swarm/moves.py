"""A layer's rules in counts of agents, for swarms whose moves are too many to list. No losses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Flags, Floats, Ints
from feint.solver.observer.swarm.layers import Layer
from feint.solver.observer.swarm.names import read_counts, spell_moves, spell_sights, spell_states


class CountedMoves(NamedTuple):
    """Some moves at one stage, as their labels give them."""

    layer: Layer
    flows: Ints  # [move, leg]
    hidden: Ints  # [move, leg]

    @classmethod
    def read(cls, layer: Layer, labels: pa.Array) -> "CountedMoves":
        return cls(layer, *read_counts(layer.legs, labels))

    def _legs(self, field: str) -> Floats:
        return np.array([getattr(leg, field) for leg in self.layer.shape.legs])

    @property
    def legal(self) -> Flags:
        """Whether each hides only agents that are there, and no more than its legs allow."""
        most = np.minimum(self.flows, self._legs("hide") * self._legs("watched"))
        return np.asarray((self.hidden <= most).all(axis=1))

    @property
    def rewards(self) -> Floats:
        return np.asarray(0 - self.flows @ self._legs("cost"))

    def states(self) -> pa.Array:
        """The state in which each is made."""
        return self._at(self._legs("tail"), self.layer.positions)

    def next_states(self, ahead: Layer) -> pa.Array:
        return self._at(self._legs("head"), ahead.positions)

    def names(self) -> pa.Array:
        return spell_moves(self.layer, self.flows, self._shown)

    @property
    def _shown(self) -> Ints:
        return (self.flows - self.hidden)[:, self._legs("watched")]

    def observations(self) -> pa.Array:
        return spell_sights(self.layer, self._shown)

    def _at(self, end: Ints, positions: Sequence[str]) -> pa.Array:
        """Every position is this end of some leg."""
        order = np.argsort(end, kind="stable")
        first = end[order].searchsorted(np.arange(len(positions)))
        return spell_states(positions, np.add.reduceat(self.flows[:, order], first, axis=1))
