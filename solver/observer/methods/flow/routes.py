"""The cheapest routes, and the graph in the units in which both searches work."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feint.solver.core.arrays import Floats, Ints, kernel
from feint.solver.observer.swarm.expanded import ExpandedGraph, best_routes


@dataclass(frozen=True)
class Routes:
    """Each node's cheapest route to the end, and the graph as seen from those routes."""

    graph: ExpandedGraph

    @cached_property
    def _cheapest(self) -> tuple[Floats, Ints]:
        return best_routes(self.graph, -self.graph.cost, nowhere(self.graph))

    @property
    def cost(self) -> Floats:
        """[node] of its route, and 0 for the outside."""
        return -self._cheapest[0]

    @cached_property
    def unit(self) -> float:
        """A typical weight."""
        weights = self.graph.weight[self.graph.weight > 0]
        return float(np.median(weights)) if len(weights) else 1.0

    @cached_property
    def scaled(self) -> ExpandedGraph:
        """The same game in units of a typical weight, where a leg costs only its detour.

        No detour costs more than twice what an agent can earn, so closed edges stay well scaled.
        """
        graph = self.graph
        detour = graph.cost + self.cost[graph.head] - self.cost[graph.tail]
        detour[: graph.first_leg[0]] = 0
        most = 2 * np.maximum.reduceat(graph.weight, graph.first_node[:-1]).sum() + self.unit
        return graph._replace(
            weight=graph.weight / self.unit, cost=np.clip(detour, 0, most) / self.unit
        )

    def flows(self, starts: Ints) -> Ints:
        """[play, leg] the flows when all agents of these start states take the cheapest routes."""
        return _follow(self.graph, self._cheapest[1], starts.astype(np.int32))


def nowhere(graph: ExpandedGraph) -> Floats:
    """Values for `best_routes` that favour no node."""
    return np.append(np.full(graph.nodes, -np.inf), 0)


@kernel
def _follow(graph: ExpandedGraph, onward: Ints, starts: Ints) -> Ints:
    flows = np.zeros((len(starts), len(graph.tail)), np.int32)
    for play in range(len(starts)):
        for first in range(starts.shape[1]):
            leg = first if starts[play, first] else -1
            while leg >= 0:
                flows[play, leg] += starts[play, first]
                leg = onward[graph.head[leg]]
    return flows
