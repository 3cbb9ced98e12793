"""Labels such as `A: 2, B: 1`, `A->C: 2 (1 hidden)` and `A->C: 1`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Ints, Ragged, offsets, renumber
from feint.solver.core.texts import join
from feint.solver.observer.labels import Words
from feint.solver.observer.swarm.layers import Layer
from feint.solver.observer.swarm.stages import Built


class SwarmNames:
    """One stage's labels."""

    def __init__(self, layer: Layer, built: Built) -> None:
        self.layer, self.built = layer, built
        self._watched = [i for i, leg in enumerate(layer.shape.legs) if leg.watched]

    @cached_property
    def state(self) -> Words:
        return self._placements(self.built.states)

    @cached_property
    def guess(self) -> Words:
        return self._placements(self.built.guesses)

    @cached_property
    def observation(self) -> Words:
        shown = self.built.shown
        return Words(len(shown), lambda index: self.spell_sights(shown[index]))

    @cached_property
    def move(self) -> Words:
        built = self.built

        def spell(index: Ints) -> pa.Array:
            flows, shows = built.flows[built.flow[index]], built.stage.shows[index]
            return self.spell_moves(flows, built.shown[shows])

        return Words(len(built.flow), spell)

    def sight(self, index: int) -> dict[str, int]:
        shown = self.built.shown[index].tolist()
        return {self.layer.legs[i]: n for i, n in zip(self._watched, shown, strict=True)}

    def spell_sights(self, shown: Ints) -> pa.Array:
        """The labels of observations, from shown[observation, watched leg]."""
        return _spell([self.layer.legs[i] for i in self._watched], shown, "nothing")

    def spell_moves(self, flows: Ints, shown: Ints) -> pa.Array:
        """The labels of moves, from flows[move, leg] and shown[move, watched leg]."""
        seen = shown
        if len(self._watched) < flows.shape[1]:
            seen = flows.copy()
            seen[:, self._watched] = shown
        return _spell(self.layer.legs, flows, "nobody moves", seen)

    def _placements(self, counts: Ints) -> Words:
        positions = self.layer.positions
        return Words(len(counts), lambda index: spell_states(positions, counts[index]))


def spell_states(positions: Sequence[str], counts: Ints) -> pa.Array:
    """The labels of states, from counts[state, position]."""
    return _spell(positions, counts, "empty")


def _spell(places: Sequence[str], counts: Ints, blank: str, seen: Ints | None = None) -> pa.Array:
    """Each row as a list of its occupied places, or `blank` if it has none."""
    row, place = np.divmod(np.flatnonzero(counts.ravel() != 0), max(len(places), 1))
    count = counts[row, place].astype(np.int64)
    hidden = 0 if seen is None else count - seen[row, place]
    base = int(count.max(initial=0)) + 1
    kinds, part = renumber((hidden * base + count) * len(places) + place)
    amounts, where = np.divmod(kinds, max(len(places), 1))
    parts = [
        f"{places[x]}: {n} ({h} hidden)" if h else f"{places[x]}: {n}"
        for x, h, n in zip(*(a.tolist() for a in (where, *np.divmod(amounts, base))), strict=True)
    ]
    sizes = np.bincount(row, minlength=len(counts))
    start = offsets(np.maximum(sizes, 1))
    picks = np.full(start[-1], len(parts))
    picks[np.repeat(sizes > 0, np.diff(start))] = part
    return join(pa.array([*parts, blank], pa.string()), Ragged(start, picks), ", ")
