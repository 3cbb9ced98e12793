"""A worker that holds one slice of the game, and the certificate that every method ends in.

For any swarm policy, the observer's exact best response gives a lower bound on the value. For any
observer policy, the swarm's exact best response gives an upper bound. Both are computed in float64.
Each shard returns its own terms of a sum, and the driver adds them up.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.hosts import Exchange
from feint.solver.observer.model import MARGIN
from feint.solver.observer.sequence_form import kernels
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.partition import Partition
from feint.solver.observer.sequence_form.slices import Block, build_slice

EMPTY = np.zeros(0)  # also stands for a kernel's output that is not wanted
Axis = Literal["decision", "choice", "infoset"]  # what an array has one entry for


class Profile(NamedTuple):
    """An array for each player: over decisions, and over choices."""

    swarm: Floats
    observer: Floats


class Shard:
    """Methods put their candidate in `average`; `best` holds the policies of the best bounds."""

    def __init__(
        self, rank: int, shards: int, graph: MemoryGraph, partition: Partition, prior: Floats
    ) -> None:
        self.graph, self.slice = graph, build_slice(graph, partition, rank)
        self.prior = prior if rank == 0 else EMPTY  # of the first entries, which shard 0 owns
        self.reach, self.value = np.zeros((2, self.slice.entries))
        self.q = np.zeros(self.slice.most_actions)  # the kernels' room for action values
        self.average, self.best = self.new_profile(), self.new_profile()
        self.prepare()

    def prepare(self) -> None:
        """Allocate what a method needs besides."""

    def new_profile(self, fill: float = 0, kind: type = np.float64) -> Profile:
        end = self.slice.stages[-1]
        return Profile(
            swarm=np.full(end.first_decision, fill, kind),
            observer=np.full(end.first_choice, fill, kind),
        )

    def forward_pass(
        self, policy: Floats, rounded: bool = False, weight: float = 0.0
    ) -> Exchange[float]:
        """Fill `reach` under a swarm policy, and return its expected rewards.

        `weight` times its occupancy measure is added to the swarm's average.
        """
        reach, rounder, earned = self.reach, float(rounded), 0.0
        reach.fill(0)
        reach[: len(self.prior)] = (self.prior + rounder) - rounder
        for block in self.slice.blocks:
            earned += kernels.forward_pass(
                self.slice.swarm, block.memories, policy, reach, rounder, self.average.swarm, weight
            )
            if block.ghosts:
                inbox = yield [reach.take(ghosts) for ghosts in block.ghosts]
                for owned, arriving in zip(block.owned, inbox, strict=True):
                    kernels.scatter(reach, owned, arriving, 1.0)
        return earned

    def backward_pass(self, evaluate: Callable[[Block], None]) -> Exchange[float]:
        """Fill `value` from the last block to the first, and return its mean under the prior."""
        for block in reversed(self.slice.blocks):
            if block.ghosts:
                inbox = yield [self.value.take(owned) for owned in block.owned]
                for ghosts, arriving in zip(block.ghosts, inbox, strict=True):
                    kernels.scatter(self.value, ghosts, arriving, 0.0)
            evaluate(block)
        return float(self.prior @ self.value[: len(self.prior)])

    def lower(
        self, policy: Floats, response: Floats = EMPTY, rounded: bool = False
    ) -> Exchange[float]:
        """What a swarm policy earns against the observer's best response."""
        earned = yield from self.forward_pass(policy, rounded)
        paid = kernels.observer_best_response(self.slice.observer, self.reach, self.q, response)
        return earned + paid

    def upper(self, policy: Floats, response: Floats = EMPTY) -> Exchange[float]:
        """What the swarm's best response earns against an observer policy."""
        kernels.evaluate_observer(self.slice.observer, policy, self.value, MARGIN)
        return self.backward_pass(lambda block: self.best_response(block, response))

    def best_response(self, block: Block, response: Floats) -> None:
        """The swarm's, in one block, by backward induction."""
        kernels.swarm_best_response(self.slice.swarm, block.memories, self.value, self.q, response)

    def certify(self, best: bool = False) -> Exchange[tuple[float, float]]:
        """The bounds that the average policies prove, or else the best ones."""
        policies = self.best if best else self.average
        lower = yield from self.lower(policies.swarm)
        return lower, (yield from self.upper(policies.observer))

    def keep(self, swarm: bool, observer: bool) -> None:
        """Make these players' averages their best policies."""
        for wanted, best, average in zip((swarm, observer), self.best, self.average, strict=True):
            if wanted:
                np.copyto(best, average)

    def state(self) -> dict[str, tuple[Axis, Floats]]:
        """The arrays that a checkpoint holds. Stored runs use these keys, so they never change."""
        return {
            "swarm.average": ("decision", self.average.swarm),
            "swarm.best": ("decision", self.best.swarm),
            "observer.average": ("choice", self.average.observer),
            "observer.best": ("choice", self.best.observer),
        }

    def release(self) -> None:
        """Free what only further iterations would need."""
        self.average = Profile(swarm=EMPTY, observer=EMPTY)
