"""What the solves so far prove about every set of candidates, solved or not.

A sensor never raises the value, since the observer may disregard it, and hiding from it is free. So
an upper bound for a set holds for every set that contains it. A swarm policy that earns L under one
set earns, under any other set T, at least L less its losses to the candidates in T.
"""

import math
from collections.abc import Container, Sequence

import numpy as np

from feint.solver.core.arrays import Flags, Floats
from feint.solver.core.loop import Bounds
from feint.solver.observer.placing.exposure import Losses
from feint.solver.observer.swarm.sensors import Sensor

Chosen = frozenset[int]  # of the candidates
_MOST_WORK, _PER_NODE = 30_000_000, 3000  # entries of `loss` that a search reads, and its overhead


class Ledger:
    def __init__(self, candidates: Sequence[Sensor]) -> None:
        self.candidates = candidates
        self.uppers: dict[Chosen, float] = {}
        self._lower: Floats = np.array([-math.inf])  # [policy]
        self._loss: Floats = np.zeros((1, len(candidates)))  # [policy, candidate]

    def record(self, chosen: Chosen, bounds: Bounds, losses: Losses | None) -> None:
        """With no losses, the lower bound counts only for this set and those within it."""
        self.uppers[chosen] = min(bounds.upper, self.uppers.get(chosen, math.inf))
        if losses is None:
            loss = [0 if c in chosen else math.inf for c in range(len(self.candidates))]
        else:
            loss = [sum(losses.get(ends, 0) for ends in x.edges) for x in self.candidates]
        kept = (self._lower > bounds.lower) | (self._loss < loss).any(axis=1)
        self._lower = np.append(self._lower[kept], bounds.lower)
        self._loss = np.vstack([self._loss[kept], loss])

    def lower(self, chosen: Chosen) -> float:
        return float((self._lower - self._loss[:, sorted(chosen)].sum(axis=1)).max())

    def bounds(self, chosen: Chosen) -> Bounds:
        within = (upper for fewer, upper in self.uppers.items() if fewer <= chosen)
        return Bounds(self.lower(chosen), min(within, default=math.inf))

    def least(
        self, size: int, cutoff: float, skip: Container[Chosen] = (), count: int = 1
    ) -> tuple[list[Chosen], float]:
        """Sets of this size with the least lower bounds under the cutoff, by branch and bound.

        The second result is a lower bound for every set that is not in `skip`. It holds even when
        the search has too many branches to finish.
        """
        found: list[tuple[float, Chosen]] = []
        stack = [(Chosen(), self._lower, np.ones(len(self.candidates), bool))]
        for _ in range(_MOST_WORK // (self._loss.size + _PER_NODE) + 4 * size):
            if not stack:
                break
            chosen, earns, free = stack.pop()
            if (bound := self._least_earned(earns, free, size - len(chosen))) >= cutoff:
                continue
            if len(chosen) < size:
                c = self._worst_candidate(earns, free, cutoff)
                rest = free & (np.arange(len(free)) != c)
                stack += [(chosen, earns, rest), (chosen | {c}, earns - self._loss[:, c], rest)]
            elif chosen not in skip:
                found = sorted([*found, (bound, chosen)], key=lambda pair: pair[0])[:count]
                cutoff = found[-1][0] if len(found) == count else cutoff
        open_ended = (self._least_earned(x, free, size - len(some)) for some, x, free in stack)
        floor = min([cutoff, *(bound for bound, _ in found), *open_ended])
        return [chosen for _, chosen in found], floor

    def _least_earned(self, earns: Floats, free: Flags, more: int) -> float:
        """What some policy earns whichever `more` of the free candidates are added."""
        if (others := int(free.sum()) - more) < 0:
            return math.inf
        return float((earns - np.sort(self._loss[:, free])[:, others:].sum(axis=1)).max())

    def _worst_candidate(self, earns: Floats, free: Flags, cutoff: float) -> int:
        """Of those that hurt the best policy, the one that takes the most from all good ones."""
        above = np.maximum(earns - min(cutoff, earns.max() - abs(earns.max()) / 2), 0)
        taken = np.minimum(self._loss, above[:, None])
        best = taken[earns.argmax()]
        return int(np.lexsort((-taken.sum(axis=0), -best, ~free))[0])
