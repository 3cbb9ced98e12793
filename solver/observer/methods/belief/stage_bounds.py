"""One stage's bounds on the value: both players' nodes, and the belief points they were made at.

A node never changes once it is added, so its bound stays true. Nodes refer to the next stage's by
position, and only pruning moves them.
"""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, among, distinct
from feint.solver.observer.controllers.distributions import NONE, Distributions
from feint.solver.observer.controllers.nodes import LowerValues, ObserverNodes, SwarmNodes
from feint.solver.observer.methods.belief.records import Room, nbytes, take


class BeliefPoints(NamedTuple):
    beliefs: Distributions
    support: Ints
    latest: Ints  # the observer node that its last backup gave, or -1


class SuccessorBeliefs(NamedTuple):
    """The beliefs that follow belief points under the upper program's play."""

    source: Ints  # the belief point
    beliefs: Distributions
    support: Ints
    chance: Floats  # given its source
    gap: Floats  # the part of its source's gap that it accounts for


class AlphaVectors(NamedTuple):
    """Observer nodes. Each proves V(b) ≤ α·b at every belief b."""

    nodes: ObserverNodes
    alpha: Floats  # [node, state]
    point: Ints  # the belief point that it was made at, or -1
    used: Ints  # the last sweep in which it was made, or referred to by a new node


class SwarmValues(NamedTuple):
    """Swarm nodes. Each proves V(b) ≥ its lower value at its own belief b.

    The first are one for each state alone, and are never pruned.
    """

    nodes: SwarmNodes
    lower: LowerValues
    key: Ints  # the hash of its belief
    point: Ints
    used: Ints


class ValueToGo(NamedTuple):
    """A stage's bounds as the backups of the stage before need them.

    It has all alpha vectors, but only the best swarm node for each belief.
    """

    alpha: Floats  # [observer node, state]
    node: Ints  # [belief] its position among the stage's swarm nodes
    beliefs: Distributions
    lower: LowerValues  # [belief]
    corner: Ints  # [state] the belief that is sure of it


class NodeSets(NamedTuple):
    """Some of each player's nodes at one stage."""

    observer: Ints
    swarm: Ints


class StageBounds:
    def __init__(self, observer: AlphaVectors, swarm: SwarmValues) -> None:
        self.observer, self.swarm, self._room = observer, swarm, Room()
        self.points = BeliefPoints(beliefs=Distributions.pure(NONE), support=NONE, latest=NONE)
        self._point_of: dict[int, int] = {}
        self._to_go: ValueToGo | None = None
        self.successors: SuccessorBeliefs | None = None  # as the last backward pass found them

    @property
    def bytes(self) -> int:
        index = 100 * len(self._point_of)  # a dictionary's slot and two Python integers
        return nbytes((self.observer, self.swarm, self.points)) + index

    def add_points(self, beliefs: Distributions, support: Ints) -> Ints:
        """The belief points of these beliefs, which are added if they are new."""
        known, index = len(self._point_of), self._point_of
        keys = (beliefs.keys() + support).tolist()
        point = np.array([index.setdefault(key, len(index)) for key in keys], np.int64)
        if len(index) > known:
            example = np.empty(len(index), np.int64)
            example[point] = np.arange(len(point))
            new, latest = example[known:], np.full(len(index) - known, -1)
            more = BeliefPoints(beliefs=beliefs.take(new), support=support[new], latest=latest)
            self.points = self._room.extended(self.points, more, "points")
        return point

    def add_observer(self, more: AlphaVectors) -> None:
        self.observer = self._room.extended(self.observer, more, "observer")
        self._to_go = None

    def add_swarm(self, more: SwarmValues) -> None:
        self.swarm = self._room.extended(self.swarm, more, "swarm")
        self._to_go = None

    def value_to_go(self) -> ValueToGo:
        if self._to_go is None:
            swarm, alpha = self.swarm, self.observer.alpha
            best = np.sort(best_of_each(swarm.key, swarm.lower.value))
            beliefs, lower = swarm.nodes.beliefs.take(best), take(swarm.lower, best)
            sure = np.flatnonzero(beliefs.support.sizes == 1)
            corner = np.empty(alpha.shape[1], np.int64)
            corner[beliefs.items[beliefs.start[sure]]] = sure
            self._to_go = ValueToGo(
                alpha=alpha, node=best, beliefs=beliefs, lower=lower, corner=corner
            )
        return self._to_go

    def to_keep(self, needed: NodeSets, since: float) -> NodeSets:
        """These nodes and those used since a sweep, with their fallbacks and one for each state."""
        observer = np.append(needed.observer, np.flatnonzero(self.observer.used >= since))
        swarm = np.append(needed.swarm, np.flatnonzero(self.swarm.used >= since))
        return NodeSets(
            observer=distinct(np.append(observer, self.observer.nodes.fallback[observer])),
            swarm=distinct(np.append(swarm, np.arange(self.observer.alpha.shape[1]))),
        )

    def next_nodes(self, nodes: NodeSets) -> NodeSets:
        """The next stage's nodes that these refer to."""
        return NodeSets(
            observer=distinct(self.observer.nodes.next_nodes.take(nodes.observer).items),
            swarm=distinct(self.swarm.nodes.transitions.support.take(nodes.swarm).items),
        )

    def pruned(self, kept: NodeSets, kept_next: NodeSets) -> "StageBounds":
        """A copy with only some nodes and their belief points, all numbered afresh."""
        observer, swarm = take(self.observer, kept.observer), take(self.swarm, kept.swarm)
        points = distinct(np.append(observer.point, swarm.point))
        points = points[points >= 0]
        observer.nodes.fallback[:] = np.searchsorted(kept.observer, observer.nodes.fallback)
        for side, next_nodes in ((observer, kept_next.observer), (swarm, kept_next.swarm)):
            side.point[:] = among(points, side.point)
            targets = side.nodes.transitions.items
            targets[:] = np.searchsorted(next_nodes, targets)
        stage = StageBounds(observer, swarm)
        stage.add_points(self.points.beliefs.take(points), self.points.support[points])
        stage.points.latest[:] = among(kept.observer, self.points.latest[points])
        return stage


def best_of_each(key: Ints, value: Floats) -> Ints:
    """For each distinct key, the position of its greatest value."""
    order = np.lexsort((-value, key))
    first = np.ones(len(order), bool)
    first[1:] = key[order[1:]] != key[order[:-1]]
    return order[first]
