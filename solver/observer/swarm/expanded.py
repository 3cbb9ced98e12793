"""The time-expanded graph of a swarm game, whose size does not depend on the number of agents.

A *node* is a position at one stage, and a *leg* joins it to a node of the next. One more node
stands for the outside. The last stage's legs lead to it, and a *start leg* leads from it to each
node of stage 0. So a whole play, start state included, is a circulation: a count for each leg.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, kernel, offsets, owners
from feint.solver.observer.swarm.layers import Layer


class Prior(NamedTuple):
    """The start states, listed."""

    states: Ints  # [state, node of stage 0]
    probability: Floats  # [state]


class ExpandedGraph(NamedTuple):
    """Nodes are numbered by stage. The start legs come first, and the others in order of tail."""

    first_node: Ints  # [stage], then the outside's number
    first_leg: Ints  # [stage], then the number of legs
    weight: Floats  # [node]
    tail: Ints  # [leg]
    head: Ints  # [leg]
    cost: Floats  # [leg]
    # [leg] the most agents on it that the observer may not know of: `hide`, or all of them where
    # there is no sensor. On a start leg, the range of its count under the prior.
    cover: Ints
    arcs: Ragged  # node -> 2 × leg for each leg that leaves it, and 2 × leg + 1 if it enters
    agents: int  # the most in any start state

    @property
    def stages(self) -> int:
        return len(self.first_node) - 1

    @property
    def nodes(self) -> int:
        """How many there are, which is also the number of the outside."""
        return len(self.weight)

    @property
    def node_stage(self) -> Ints:
        return owners(np.diff(self.first_node))

    def leaving(self) -> Ragged:
        """node -> its legs."""
        sizes = np.bincount(self.tail, minlength=self.nodes)[: self.nodes]
        return Ragged(offsets(sizes), np.arange(self.first_leg[0], len(self.tail)))

    def entering(self) -> Ragged:
        """node -> the legs that lead to it."""
        inner = np.flatnonzero(self.head < self.nodes)
        return Ragged.of_pairs(self.head[inner].astype(np.int64), inner, self.nodes)

    def counts(self, flows: Ints) -> Ints:
        """[play, node] the agents there, from flows[play, leg]."""
        return np.add.reduceat(flows, self.first_leg[0] + self.leaving().start[:-1], axis=1)


def expand(layers: Sequence[Layer], prior: Prior) -> ExpandedGraph:
    """Lay the layers end to end."""
    agents, starts = int(prior.states.sum(axis=1).max()), len(layers[0].positions)
    distinct = {id(layer): layer for layer in layers}
    legs = {key: np.array(layer.shape.legs, np.float64) for key, layer in distinct.items()}
    tail, head, hide, cost, _, watched = np.concatenate([legs[id(layer)] for layer in layers]).T
    cover = np.where(watched, np.minimum(hide, agents), agents)
    first_node = offsets([len(layer.positions) for layer in layers])
    first_leg = starts + offsets([len(layer.legs) for layer in layers])
    stage, outside = owners(np.diff(first_leg)), first_node[-1]
    tail = np.append(np.full(starts, outside), first_node[stage] + tail).astype(np.uint32)
    head = np.append(np.arange(starts), first_node[stage + 1] + np.maximum(head, 0))
    head = head.astype(np.uint32)
    ends = np.column_stack([tail, head]).ravel()
    return ExpandedGraph(
        first_node=first_node,
        first_leg=first_leg,
        weight=np.concatenate([layer.shape.weights for layer in layers], dtype=np.float64),
        tail=tail,
        head=head,
        cost=np.append(np.zeros(starts), cost),
        cover=np.append(np.ptp(prior.states, axis=0), cover).astype(np.int64),
        arcs=Ragged(offsets(np.bincount(ends)), np.argsort(ends, kind="stable")),
        agents=agents,
    )


@kernel
def best_routes(graph: ExpandedGraph, gain: Floats, least: Floats) -> tuple[Floats, Ints]:
    """The most that one agent gains from each node on, and the leg on which it does.

    Each node counts as worth at least `least`, and the outside as exactly that.
    """
    worth, leg = least.copy(), np.full(len(least), -1)
    for e in range(len(gain) - 1, graph.first_leg[0] - 1, -1):
        if gain[e] + worth[graph.head[e]] > worth[graph.tail[e]]:
            worth[graph.tail[e]], leg[graph.tail[e]] = gain[e] + worth[graph.head[e]], e
    return worth, leg
