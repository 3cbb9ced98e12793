"""Cuts that the program's worst play violates, by a maximum flow from each node.

A cut of v allows the error Σ_{adding e} s_e + Σ_{subtracting e} c_e / 2. The least of these is the
most that can flow from v to the outside or past v's stage, where a leg carries s against its
direction and c / 2 along it, and v's own legs carry nothing.
"""

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, kernel
from feint.solver.observer.swarm.cuts import Cuts
from feint.solver.observer.swarm.expanded import ExpandedGraph

_TOLERANCE = 1e-5  # of an error, in agents
_EFFORT = 200_000_000  # visits to nodes, which the flows of all nodes share
_LEAST_EFFORT = 500  # visits that each flow may make, however many nodes there are


def violated_cuts(graph: ExpandedGraph, hidden: Floats, error: Floats) -> Cuts:
    """At most one for each node."""
    node, start, arcs, _ = _flows(graph, hidden, error, np.zeros(0))
    return Cuts(node, Ragged(start, arcs // 2), arcs % 2 == 1)


def reliance(graph: ExpandedGraph, hidden: Floats, error: Floats, cover: Floats) -> Floats:
    """[leg] the most weighted error that this play loses if the leg has only this cover."""
    return _flows(graph, hidden, error, cover)[3]


def _flows(
    graph: ExpandedGraph, hidden: Floats, error: Floats, cover: Floats
) -> tuple[Ints, Ints, Ints, Floats]:
    wanted = np.where(graph.weight > 0, error - _TOLERANCE * (1 + error), 0)
    effort = max(_EFFORT // graph.nodes, _LEAST_EFFORT)
    return _minimum_cuts(graph, graph.node_stage, hidden, wanted, effort, cover)


@kernel
def _minimum_cuts(
    graph: ExpandedGraph, stage: Ints, hidden: Floats, wanted: Floats, effort: int, cover: Floats
) -> tuple[Ints, Ints, Ints, Floats]:
    """The nodes from which less than `wanted` can flow, and the arcs of their cuts.

    Last comes what all the flows carry beyond half of `cover`, unless that is empty.
    """
    beyond = np.zeros(len(cover))
    outside, search = len(stage), 0
    carried, carrier = np.zeros(len(hidden)), np.full(len(hidden), -1)  # along a leg, from a node
    queue, via = np.empty(outside + 1, np.int64), np.empty(outside + 1, np.int64)
    reached = np.full(outside + 1, -1)
    room = np.empty(outside + 1)  # of the path to a node
    nodes, start, found = [0], [0], [0]
    for v in range(outside):
        missing, left = wanted[v], effort
        while missing > 0 and left > 0:
            search, done, end, out = search + 1, 0, 1, -1
            queue[0], reached[v], room[v] = v, search, missing
            while done < end and out < 0 and done < left:
                u, done = queue[done], done + 1
                for arc in graph.arcs.items[graph.arcs.start[u] : graph.arcs.start[u + 1]]:
                    leg, back = arc // 2, arc % 2
                    other = int(np.int64(graph.tail[leg] if back else graph.head[leg]))
                    if carrier[leg] != v:
                        carrier[leg], carried[leg] = v, 0.0
                    free = (
                        hidden[leg] + carried[leg] if back else graph.cover[leg] / 2 - carried[leg]
                    )
                    if reached[other] == search or free <= 1e-9 or (u == v and not back):
                        continue
                    reached[other], via[other], room[other] = search, arc, min(room[u], free)
                    queue[end], end = other, end + 1
                    if other == outside or stage[other] > stage[v]:
                        out = other
                        break
            left -= done
            if out >= 0:
                missing, u = missing - room[out], out
                while u != v:
                    leg, back = via[u] // 2, via[u] % 2
                    carried[leg] += -room[out] if back else room[out]
                    u = int(np.int64(graph.head[leg] if back else graph.tail[leg]))
            elif done == end:  # the nodes reached are the set
                for u in queue[:end]:
                    for arc in graph.arcs.items[graph.arcs.start[u] : graph.arcs.start[u + 1]]:
                        other = graph.tail[arc // 2] if arc % 2 else graph.head[arc // 2]
                        if reached[other] != search and (u != v or arc % 2):
                            found.append(arc)
                nodes.append(v)
                start.append(len(found) - 1)
                break
        for e in range(len(cover)):
            if carrier[e] == v:
                beyond[e] += graph.weight[v] * max(abs(carried[e]) - cover[e] / 2, 0)
    return np.array(nodes)[1:], np.array(start), np.array(found)[1:], beyond
