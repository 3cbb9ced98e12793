"""One stage's bounds on the value: both players' nodes, and the belief points they were made at.

Every shard knows what each node proves. A node's lotteries, which take most of the memory, stay on
the shard that made it. A node never changes once it is added, so its bound stays true. Nodes refer
to the next stage's by position, and only pruning moves them.
"""

from typing import Any, NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, among, kernel
from feint.solver.observer.controllers.distributions import NONE, Distributions
from feint.solver.observer.controllers.nodes import LowerValues
from feint.solver.observer.methods.belief.records import Reserve, join, nbytes, take


class BeliefPoints(NamedTuple):
    beliefs: Distributions
    support: Ints  # one that it lies within
    latest: Ints  # the observer node that its last backup gave, or -1
    gap: Floats  # as that backup found it


class AlphaVectors(NamedTuple):
    """Observer nodes. Each proves V(b) ≤ α·b at every belief b."""

    alpha: Floats  # [node, state]
    shown: Ragged  # node -> the cells that the swarm played against it
    fallback: Ints
    next_nodes: Ragged
    point: Ints  # the belief point that it was made at, or -1 for a fallback
    used: Ints  # the last sweep in which it was made or referred to
    size: Ints  # the bytes of its lotteries


class SwarmValues(NamedTuple):
    """Swarm nodes. Each proves V(b) ≥ its lower value at its own belief b."""

    beliefs: Distributions
    lower: LowerValues
    key: Ints  # the hash of its belief
    cell: Ints  # of its moves
    next_nodes: Ragged
    point: Ints
    used: Ints
    size: Ints


class Share(NamedTuple):
    """The lotteries of some of one player's nodes."""

    number: Ints  # [node] its position among all the stage's nodes, ascending
    nodes: Any  # `ObserverNodes` or `SwarmNodes`


class NodeSets(NamedTuple):
    """Some of each player's nodes at one stage."""

    observer: Ints
    swarm: Ints


class StageBounds:
    def __init__(
        self, observer: AlphaVectors, swarm: SwarmValues, own_observer: Share, own_swarm: Share
    ) -> None:
        self.observer, self.swarm, self._room = observer, swarm, Reserve()
        self._own = [own_observer], [own_swarm]  # joined only when they are asked for
        self.points = BeliefPoints(Distributions.pure(NONE), NONE, NONE, np.zeros(0))
        self._point_of: dict[int, int] = {}

    @property
    def own_observer(self) -> Share:
        return _joined(self._own[0])

    @property
    def own_swarm(self) -> Share:
        return _joined(self._own[1])

    @property
    def bytes(self) -> int:
        """Of one shard that holds all lotteries."""
        index = 100 * len(self._point_of)  # a dictionary's slot and two Python integers
        lotteries = int(self.observer.size.sum() + self.swarm.size.sum())
        return nbytes((self.observer, self.swarm, self.points)) + index + lotteries

    def add_points(self, beliefs: Distributions, support: Ints) -> Ints:
        """The belief points of these beliefs, which are added if they are new."""
        known, index = len(self._point_of), self._point_of
        point = np.array([index.setdefault(k, len(index)) for k in beliefs.keys().tolist()], int)
        if len(index) > known:
            example = np.empty(len(index), np.int64)
            example[point] = np.arange(len(point))
            new, latest = example[known:], np.full(len(index) - known, -1)
            more = BeliefPoints(beliefs.take(new), support[new], latest, np.full(len(new), np.inf))
            self.points = self._room.extended(self.points, more, "points")
        return point

    def add_observer(self, more: AlphaVectors, own: Share) -> None:
        self.observer = self._room.extended(self.observer, more, "observer")
        self._own[0].append(own)

    def add_swarm(self, more: SwarmValues, own: Share) -> None:
        self.swarm = self._room.extended(self.swarm, more, "swarm")
        self._own[1].append(own)

    @property
    def revealed(self) -> Ints:
        """[state] the swarm node that the search began with. These are never pruned."""
        return np.arange(self.observer.alpha.shape[1])

    def corners(self) -> Ints:
        """[state] the best swarm node that is sure of it."""
        return _corners(self.swarm.beliefs, self.swarm.lower.value, self.observer.alpha.shape[1])

    def recent(self, since: float) -> NodeSets:
        """The nodes used in sweep `since` or later, the newest fallback, and the corners."""
        return NodeSets(
            np.append(np.flatnonzero(self.observer.used >= since), self.observer.fallback[-1]),
            np.concatenate(
                [np.flatnonzero(self.swarm.used >= since), self.corners(), self.revealed]
            ),
        )

    def united(self, some: NodeSets, more: NodeSets) -> NodeSets:
        """Both sets of nodes in order, with their fallbacks."""
        observer, swarm = (np.zeros(len(side.point), bool) for side in (self.observer, self.swarm))
        observer[some.observer] = observer[more.observer] = True
        observer[self.observer.fallback[observer]] = swarm[some.swarm] = swarm[more.swarm] = True
        return NodeSets(observer.nonzero()[0], swarm.nonzero()[0])

    def next_nodes(self, nodes: NodeSets, ahead: "StageBounds") -> NodeSets:
        """The next stage's nodes that these refer to."""
        observer = _referred(self.observer.next_nodes, nodes.observer, len(ahead.observer.point))
        swarm = _referred(self.swarm.next_nodes, nodes.swarm, len(ahead.swarm.point))
        return NodeSets(observer.nonzero()[0], swarm.nonzero()[0])

    def pruned(self, kept: NodeSets, kept_next: NodeSets) -> "StageBounds":
        """A copy with only some nodes and their belief points, all numbered afresh."""
        observer, swarm = take(self.observer, kept.observer), take(self.swarm, kept.swarm)
        points = np.unique(np.append(observer.point, swarm.point))
        points, shares = points[points >= 0], []
        for side, own, nodes, next_nodes in zip(
            (observer, swarm), (self.own_observer, self.own_swarm), kept, kept_next, strict=True
        ):
            number = among(nodes, own.number)
            shares.append(Share(number[number >= 0], own.nodes.take(np.flatnonzero(number >= 0))))
            side.point[:] = among(points, side.point)
            position = np.zeros(next_nodes.max(initial=0) + 1, np.int64)
            position[next_nodes] = np.arange(len(next_nodes))
            for targets in (side.next_nodes.items, shares[-1].nodes.transitions.items):
                targets[:] = position[targets]
        for fallback in (observer.fallback, shares[0].nodes.fallback):
            fallback[:] = np.searchsorted(kept.observer, fallback)
        stage = StageBounds(observer, swarm, *shares)
        stage.add_points(self.points.beliefs.take(points), self.points.support[points])
        stage.points.latest[:] = among(kept.observer, self.points.latest[points])
        stage.points.gap[:] = self.points.gap[points]
        return stage


def _joined(shares: list[Share]) -> Share:
    shares[:] = [join(shares)]
    return shares[0]


@kernel
def _corners(beliefs: Distributions, value: Floats, states: int) -> Ints:
    best = np.full(states, -1)
    for node in range(len(value)):
        if beliefs.start[node + 1] - beliefs.start[node] == 1:
            state = beliefs.items[beliefs.start[node]]
            if best[state] < 0 or value[node] > value[best[state]]:
                best[state] = node
    return best


@kernel
def _referred(next_nodes: Ragged, nodes: Ints, count: int) -> Flags:
    referred = np.zeros(count, np.bool_)
    for node in nodes:
        for k in range(next_nodes.start[node], next_nodes.start[node + 1]):
            referred[next_nodes.items[k]] = True
    return referred


@kernel
def without_repeats(rows: Ragged, items: int) -> Ragged:
    """Each row with every item once. Items are less than `items`."""
    last_row, kept, count = np.full(items, -1), np.empty(len(rows.items), np.int64), 0
    start = np.zeros(len(rows.start), np.int64)
    for row in range(len(start) - 1):
        for k in range(rows.start[row], rows.start[row + 1]):
            kept[count] = rows.items[k]
            count += last_row[rows.items[k]] != row
            last_row[rows.items[k]] = row
        start[row + 1] = count
    return Ragged(start, kept[:count])


def best_of_each(key: Ints, value: Floats) -> Ints:
    """For each distinct key in order, the first position of its greatest value."""
    return _best_of_runs(key.argsort(), key, value)


@kernel
def _best_of_runs(order: Ints, key: Ints, value: Floats) -> Ints:
    best, runs = np.empty(len(order), np.int64), 0
    for i in order:
        if not runs or key[i] != key[best[runs - 1]]:
            best[runs], runs = i, runs + 1
        elif (value[i], -i) > (value[best[runs - 1]], -best[runs - 1]):
            best[runs - 1] = i
    return best[:runs]
