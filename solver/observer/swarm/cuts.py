"""An observer that counts agents across cuts, and the bound that it proves.

Write f_e for the agents on leg e, h_e ≤ c_e for those that the observer does not know of, x_v for
the agents on node v, w_v for its weight, and N for the most agents there are.

A *cut* of v is a set of legs, up to v's stage, whose flows add up to x_v. It is either the legs
that leave v, or the boundary of a set of nodes around v: legs into the set add, and legs out of it,
other than v's own, subtract. The observer has seen f_e − h_e on all of them. It *ignores* some
adding legs, which means that it counts nobody hidden there, and *halves* the rest. A node mixes
several cuts by their shares, and the share that is left over knows only that 0 ≤ x_v ≤ N. So

    x_v = low_v + y_v + (the hidden agents on ignored legs),   0 ≤ y_v ≤ C_v,

where the observer knows low_v, and C_v is the total c_e of the halved legs. It guesses

    low_v + C_v / 2 × max(0, 1 − λ / w_v),

with the least λ ≥ 0 that keeps the total within N. Since Σ y_v ≤ N − Σ low_v, its weighted error is
at most Σ w_v C_v / 2 + Σ a_e h_e, where a_e is the total weight that ignores e.

Take any *potentials* π, with π = 0 outside, and let r_e = cost_e + π_tail − π_head. The costs of a
play are Σ r_e f_e − Σ π_u x_u over the start nodes u. So where r ≥ 0, the swarm earns at most

    Σ w_v C_v / 2 + Σ π_u x_u + Σ c_e max(0, a_e − r_e).
"""

from typing import Any, NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, kernel, owners
from feint.solver.observer.swarm.expanded import ExpandedGraph, Prior

_ROUNDING = 2.0**-50  # of one addition, with room to spare
_SUMMING = 2.0**-44  # of a long sum


class Cuts(NamedTuple):
    node: Ints  # [cut]
    legs: Ragged  # cut -> legs
    adds: Flags  # [item of legs] or else it subtracts

    def take(self, cuts: Ints) -> "Cuts":
        return Cuts(self.node[cuts], self.legs.take(cuts), self.adds[self.legs.entries(cuts).items])

    def joined(self, other: "Cuts") -> "Cuts":
        start = np.append(self.legs.start, self.legs.start[-1] + other.legs.start[1:])
        legs = Ragged(start, np.append(self.legs.items, other.legs.items))
        return Cuts(np.append(self.node, other.node), legs, np.append(self.adds, other.adds))

    def sound(self, graph: ExpandedGraph) -> Flags:
        """[cut] whether its flows add up to its node's count in every play."""
        return _sound(graph, graph.node_stage, self.node, self.legs, self.adds)


class Estimator(NamedTuple):
    """low = seen @ (the counts seen on each leg) − offset, and `width` is C."""

    seen: Any  # [node, leg] a SciPy sparse array
    offset: Floats  # [node]
    width: Floats  # [node]
    ignoring: Floats  # [leg] a


class CutObserver(NamedTuple):
    cuts: Cuts
    share: Floats  # [cut] those of a node sum to at most 1
    ignored: Floats  # [item of cuts.legs] the part of it that is ignored; 0 where it subtracts
    potentials: Floats  # [set, node] each start state takes the set that bounds it best

    def estimator(self, graph: ExpandedGraph) -> Estimator:
        from scipy import sparse  # which is slow to import, and of no use to other forms

        cuts, nodes = self.cuts, graph.nodes
        cut, leg = owners(cuts.legs.sizes), cuts.legs.items
        total = np.bincount(cuts.node, self.share, nodes)
        node = cuts.node[cut]
        share = self.share[cut] / np.maximum(total, 1)[node]
        halved = np.bincount(node, share * (1 - self.ignored) * graph.cover[leg], nodes)
        signed = np.where(cuts.adds, share, -share)
        return Estimator(
            seen=sparse.csr_array((signed, (node, leg)), (nodes, len(graph.tail))),
            offset=np.bincount(node, share * ~cuts.adds * graph.cover[leg], nodes),
            width=halved + np.maximum(1 - total, 0) * graph.agents,
            ignoring=np.bincount(leg, graph.weight[node] * share * self.ignored, len(graph.tail)),
        )

    def bound(self, graph: ExpandedGraph, prior: Prior) -> float:
        """The most that any swarm earns against it."""
        estimator, starts = self.estimator(graph), graph.first_leg[0]
        ignoring = estimator.ignoring * (1 + _SUMMING)
        # A start count is known to be its least under the prior, and the rest is as if hidden.
        unknown = (prior.states - prior.states.min(axis=0)) @ ignoring[:starts]
        best = np.full(len(prior.states), np.inf)
        for potential in self.potentials:
            start = potential[:starts] + _SUMMING * abs(potential[:starts])
            best = np.minimum(best, prior.states @ start + _surplus(graph, ignoring, potential))
        errors = graph.weight @ estimator.width / 2 + prior.probability @ unknown
        return float(errors * (1 + _SUMMING) + prior.probability @ (best + _SUMMING * abs(best)))


def reduced_costs(graph: ExpandedGraph, potential: Floats) -> Floats:
    """[leg] r, rounded down."""
    outside = np.append(potential, 0)
    behind, ahead = outside[graph.tail], outside[graph.head]
    sizes = abs(graph.cost) + abs(behind) + abs(ahead)
    return np.asarray(graph.cost + behind - ahead - _ROUNDING * sizes)


def _surplus(graph: ExpandedGraph, ignoring: Floats, potential: Floats) -> float:
    """The most that Σ a_e h_e − r_e f_e can be. Where r < 0, all agents may take the least."""
    reduced, inner = reduced_costs(graph, potential), slice(graph.first_leg[0], None)
    hiding = graph.cover[inner] @ np.maximum(ignoring - np.maximum(reduced, 0), 0)[inner]
    least = np.minimum.reduceat(reduced, graph.first_leg[:-1])
    return float(hiding + graph.agents * np.maximum(-least, 0).sum()) * (1 + _SUMMING)


def guesses(low: Floats, width: Floats, weight: Floats, agents: int, luck: Floats) -> Ints:
    """[episode, node] one stage's guesses, from low[episode, node] and a draw in [0, 1) for each.

    Systematic sampling rounds each count up or down, and keeps both its mean and the cap.
    """
    half = (np.maximum(low + width, 0) - (low := np.maximum(low, 0))) / 2 * (weight > 0)
    order, inverse = np.argsort(-weight), 1 / np.where(weight > 0, weight, 1)
    # The total is the largest of these lines in λ: one for each number of heaviest nodes.
    excess = half[:, order].cumsum(axis=1) - (agents - low.sum(axis=1, keepdims=True))
    slope = (half * inverse)[:, order].cumsum(axis=1)
    price = np.divide(excess, slope, out=np.zeros_like(slope), where=slope > 0).max(axis=1)
    mean = low + half * np.maximum(1 - np.maximum(price, 0)[:, None] * inverse, 0)
    passed = np.minimum(np.floor(mean.cumsum(axis=1) + luck[:, None]), agents)
    return np.asarray(np.diff(passed, axis=1, prepend=0), np.int64)


@kernel
def _sound(graph: ExpandedGraph, stage: Ints, node: Ints, legs: Ragged, adds: Flags) -> Flags:
    """Flood the set around each cut's node, and compare its boundary with the cut's legs."""
    sound, queue = np.zeros(len(node), np.bool_), np.empty(len(stage), np.int64)
    reached, listed = np.full(len(stage), -1), np.full(len(graph.tail), -1)
    for cut in range(len(node)):
        v, size = node[cut], legs.start[cut + 1] - legs.start[cut]
        for k in range(legs.start[cut], legs.start[cut + 1]):
            listed[legs.items[k]] = 2 * cut + adds[k]
        own = own_listed = 0
        for arc in graph.arcs.items[graph.arcs.start[v] : graph.arcs.start[v + 1]]:
            own += arc % 2 == 0
            own_listed += arc % 2 == 0 and listed[arc // 2] == 2 * cut + 1
        if own == own_listed == size:
            sound[cut] = True
            continue
        queue[0], reached[v] = v, cut
        done, end, crossed, leaks = 0, 1, 0, False
        while done < end and not leaks:
            u, done = queue[done], done + 1
            for arc in graph.arcs.items[graph.arcs.start[u] : graph.arcs.start[u + 1]]:
                leg, enters = arc // 2, arc % 2
                other = graph.tail[leg] if enters else graph.head[leg]
                if u == v and not enters:
                    continue
                if listed[leg] // 2 == cut:
                    crossed, leaks = crossed + 1, leaks or listed[leg] % 2 != enters
                elif other == len(stage) or stage[other] > stage[v]:
                    leaks = True
                elif reached[other] != cut:
                    queue[end], reached[other] = other, cut
                    end += 1
        sound[cut] = crossed == size and not leaks
    return sound
