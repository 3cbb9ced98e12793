"""A worker that holds one slice of the game, and the certificate that every method ends in.

For any swarm policy, the observer's exact best response gives a lower bound on the value. For any
observer policy, the swarm's exact best response gives an upper bound. Both are computed in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.hosts import Exchange
from feint.solver.observer.model import MARGIN
from feint.solver.observer.sequence_form import kernels
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.partition import Partition
from feint.solver.observer.sequence_form.slices import Block, build_slice

NOWHERE = np.zeros(0)  # for a kernel's output that is not wanted


@dataclass(frozen=True)
class Blueprint:
    """What a shard needs to build its slice."""

    graph: MemoryGraph
    partition: Partition
    prior: Floats


class Pair(NamedTuple):
    """An array for each player: over decisions, and over choices."""

    swarm: Floats
    observer: Floats


class Shard:
    """Methods put their candidate in `average`; `best` holds the policies of the best bounds."""

    def __init__(self, rank: int, shards: int, blueprint: Blueprint) -> None:
        self.graph = blueprint.graph
        self.slice = build_slice(blueprint.graph, blueprint.partition, rank, shards)
        self.prior = blueprint.prior if rank == 0 else NOWHERE  # the first entries of shard 0
        self.mass, self.value = np.zeros((2, self.slice.entries))
        self.scratch = np.zeros(self.slice.scratch)
        self.average, self.best = self.new_pair(), self.new_pair()

    def new_pair(self, fill: float = 0, kind: type = np.float64) -> Pair:
        end = self.slice.shares[-1]
        return Pair(np.full(end.first_decision, fill, kind), np.full(end.first_choice, fill, kind))

    def push(self, policy: Floats, grain: float = 0.0, weight: float = 0.0) -> Exchange[float]:
        """Fill `mass` under a swarm policy, and return my share of its rewards."""
        mass, earned = self.mass, 0.0
        mass.fill(0)
        mass[: len(self.prior)] = (self.prior + grain) - grain
        for block in self.slice.blocks:
            earned += kernels.push(
                self.slice.swarm, block.memories, policy, mass, grain, self.average.swarm, weight
            )
            if block.ghosts:
                inbox = yield [mass.take(ghosts) for ghosts in block.ghosts]
                for owned, arriving in zip(block.owned, inbox, strict=True):
                    kernels.deliver(mass, owned, arriving, 1.0)
        return earned

    def pull(self, evaluate: Callable[[Block], None]) -> Exchange[float]:
        """Fill `value` from the last block to the first, and return my share of the game's."""
        for block in reversed(self.slice.blocks):
            if block.ghosts:
                inbox = yield [self.value.take(owned) for owned in block.owned]
                for ghosts, arriving in zip(block.ghosts, inbox, strict=True):
                    kernels.deliver(self.value, ghosts, arriving, 0.0)
            evaluate(block)
        return float(self.prior @ self.value[: len(self.prior)])

    def lower(
        self, policy: Floats, response: Floats = NOWHERE, grain: float = 0
    ) -> Exchange[float]:
        """My share of what a swarm policy earns against the observer's best response."""
        earned = yield from self.push(policy, float(grain))
        return earned + kernels.best_guesses(self.slice.observer, self.mass, self.scratch, response)

    def upper(self, policy: Floats, response: Floats = NOWHERE) -> Exchange[float]:
        """My share of what the swarm's best response earns against an observer policy."""
        kernels.expose(self.slice.observer, policy, self.value, MARGIN)

        def induct(block: Block) -> None:
            kernels.best_moves(self.slice.swarm, block.memories, self.value, self.scratch, response)

        return (yield from self.pull(induct))

    def certify(self) -> Exchange[tuple[float, float]]:
        """My shares of the bounds that the average policies prove."""
        return self._prove(self.average)

    def certify_best(self) -> Exchange[tuple[float, float]]:
        return self._prove(self.best)

    def _prove(self, policies: Pair) -> Exchange[tuple[float, float]]:
        lower = yield from self.lower(policies.swarm)
        return lower, (yield from self.upper(policies.observer))

    def state(self) -> dict[str, tuple[str, Floats]]:
        """The arrays that a checkpoint holds, each with what indexes it."""
        return {
            "swarm.average": ("decision", self.average.swarm),
            "swarm.best": ("decision", self.best.swarm),
            "observer.average": ("choice", self.average.observer),
            "observer.best": ("choice", self.best.observer),
        }

    def retire(self) -> None:
        """Free what only further iterations would need."""
        self.average = Pair(NOWHERE, NOWHERE)

    def keep(self, swarm: bool, observer: bool) -> None:
        """Make these players' averages their best policies."""
        for wanted, best, average in zip((swarm, observer), self.best, self.average, strict=True):
            if wanted:
                np.copyto(best, average)
