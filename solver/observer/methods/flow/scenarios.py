"""Scenario trees: a few equally likely plays that show the observer the same counts.

The swarm draws one of K plays in private. Plays whose flows differ on each leg by no more than its
cover can all show the least of them, and hide the rest. Even an observer who knows the tree then
does no better than each node's median, and the swarm earns the mean distance from that.

Two plays are *twins*, and earn ½ Σ w_v |x_v − x′_v|. With more, the draw may be revealed in steps:
neighbours k and k + 1 show the same counts until stage `reveal[k]`, and different ones from then
on.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints
from feint.solver.observer.swarm.expanded import ExpandedGraph


class Branch(NamedTuple):
    """Plays that look alike over some stages, with the nodes and legs of those stages."""

    plays: slice
    nodes: slice
    legs: slice


def branches(graph: ExpandedGraph, reveal: Ints) -> list[Branch]:
    """The branches of a tree. Each play is in exactly one at each stage."""
    found, pending = [], [(0, len(reveal) + 1, 0)]
    while pending:
        first, end, since = pending.pop()
        until = int(reveal[first : end - 1].min(initial=graph.stages))
        if until > since:
            nodes, legs = (slice(*x[[since, until]]) for x in (graph.first_node, graph.first_leg))
            found.append(Branch(slice(first, end), nodes, legs))
        if until < graph.stages:
            forks = [k + 1 for k in range(first, end - 1) if reveal[k] == until]
            pending += [(*plays, until) for plays in pairwise([first, *forks, end])]
    return found


class ScenarioTree(NamedTuple):
    flows: Ints  # [play, leg]
    reveal: Ints  # [play but the last]
    error: float  # the observer's, expected
    cost: float

    @classmethod
    def of(cls, graph: ExpandedGraph, flows: Ints, reveal: Ints) -> "ScenarioTree":
        error = (abs(deviations(graph, flows, reveal)) @ graph.weight).mean()
        return cls(flows, reveal, float(error), float((flows @ graph.cost).mean()))

    def starts(self, graph: ExpandedGraph) -> Ints:
        """[play, node of stage 0]"""
        return self.flows[:, : graph.first_leg[0]]


def deviations(graph: ExpandedGraph, flows: Ints, reveal: Ints) -> Floats:
    """[play, node] its count there, less the median of the plays that look like it."""
    counts = graph.counts(flows).astype(np.float64)
    for branch in branches(graph, reveal):
        alike = counts[branch.plays, branch.nodes]
        ordered = np.sort(alike, axis=0)
        alike -= (ordered[len(alike) // 2] + ordered[(len(alike) - 1) // 2]) / 2
    return counts
