"""From a tree in real numbers to one in whole agents, a play at a time.

Each play is rounded to within the cover of the plays before it in its branches. The agents that
this leaves over at a node then walk to nodes that lack some, by the paths that lose the least.
"""

import heapq
from bisect import bisect_left
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, inlined, kernel
from feint.solver.observer.methods.flow.annealing import Relaxation
from feint.solver.observer.methods.flow.scenarios import branches
from feint.solver.observer.swarm.expanded import ExpandedGraph

_MOST_PHASES, _LEGS_AT_ONCE = 500, 5_000_000


class _Prices(NamedTuple):
    """What moving one play's flow on each leg loses."""

    target: Floats
    needed: Floats  # the agents that it must have in order to hide them
    own: Floats  # the gain from one more of those
    joint: Floats  # the gain from one more above those, in it and in the plays that follow it


def whole_flows(
    graph: ExpandedGraph, state: Relaxation, starts: Ints, reveal: Ints, hurry: bool
) -> Generator[None, None, Ints | None]:
    """[play, leg], or None if plays from these starts cannot look alike for so long.

    It yields now and then. In a `hurry`, a large graph's first play is rounded more crudely.
    """
    real, tree, fixed = state.flows(graph, reveal), branches(graph, reveal), starts.shape[1]
    flows, phases = np.zeros(real.shape, np.int32), _phases(graph)
    gains = np.array([state.gains(graph, k) for k in range(len(flows))], np.float64)
    for k in range(len(flows)):
        target, needed, joint = real[k].astype(np.float64), np.zeros(real.shape[1]), gains[k].copy()
        least, most = np.zeros(len(target), np.int32), np.full(len(target), graph.agents, np.int32)
        for plays, _, legs in (b for b in tree if b.plays.start <= k < b.plays.stop):
            if k == plays.start:  # the others follow it, as long as it has the agents to hide
                shown = real[plays, legs].min(axis=0)
                needed[legs] = np.ceil(target[legs] - shown - 0.1)
                target[legs] = np.maximum(needed[legs], target[legs])
                joint[legs] = gains[plays, legs].sum(axis=0)
            else:
                before = flows[plays.start : k, legs]
                target[legs] += flows[k - 1, legs] - real[k - 1, legs]
                least[legs] = np.maximum(before.max(axis=0) - graph.cover[legs], 0)
                most[legs] = before.min(axis=0) + graph.cover[legs]
        least[:fixed] = most[:fixed] = starts[k]
        flows[k] = np.clip(np.rint(np.nan_to_num(target)), least, most)
        prices = _Prices(target=target, needed=needed, own=gains[k], joint=joint)
        left = -1
        for _ in range(0, phases if hurry and k == 0 else _MOST_PHASES, phases):
            earlier, left = left, _conserve(graph, flows[k], least, most, prices, phases)
            if left in (0, earlier):
                break
            yield
        if left and k > 0:
            return None
        if left:
            _pass_on(graph, flows[0], target)
    return flows


def _phases(graph: ExpandedGraph) -> int:
    """How many take about half a second, which cannot be stopped halfway."""
    return int(np.clip(_LEGS_AT_ONCE // len(graph.tail), 4, _MOST_PHASES))


def alike_until(graph: ExpandedGraph, difference: Ints) -> int:
    """The most stages for which covers can hide this difference between two start states."""
    nothing, starts = np.zeros(len(graph.tail)), len(difference)
    free = _Prices(target=nothing, needed=nothing - np.inf, own=nothing, joint=nothing)

    def shows(stages: int) -> bool:
        most = graph.cover.astype(np.int32)
        most[graph.first_leg[stages] :] = graph.agents
        least, flow = -most, np.zeros(len(most), np.int32)
        least[:starts] = most[:starts] = flow[:starts] = difference
        return _conserve(graph, flow, least, most, free, _phases(graph)) > 0

    return bisect_left(range(1, graph.stages + 1), True, key=shows)


@kernel
def _conserve(
    graph: ExpandedGraph, flow: Ints, least: Ints, most: Ints, prices: _Prices, phases: int
) -> int:
    """Bring a flow towards a circulation within its bounds, and say how far off it still is.

    Each phase grows Dijkstra's paths from all nodes with an excess at once, and moves agents along
    every path that gets to a node with too few. Every other phase goes the other way round, since
    one node may have to trade with many.
    """
    excess = np.zeros(len(graph.weight) + 1, np.int64)
    for leg in range(len(flow)):
        excess[graph.tail[leg]] -= flow[leg]
        excess[graph.head[leg]] += flow[leg]
    via, lost = np.empty(len(excess), np.int64), np.empty(len(excess))
    for phase in range(phases):
        way = 1 - 2 * (phase % 2)  # with -1, `excess` counts what is lacking
        heap, before = [(0.0, u) for u in np.flatnonzero(excess > 0)], np.abs(excess).sum()
        lacking = np.count_nonzero(excess < 0)
        via[:], lost[:] = -1, np.where(excess > 0, 0.0, np.inf)
        while heap and lacking:
            so_far, u = heapq.heappop(heap)
            if so_far > lost[u]:
                continue
            if excess[u] < 0:
                _augment(graph, flow, least, most, excess, via, int(u), way)
                lacking -= 1
            for arc in graph.arcs.items[graph.arcs.start[u] : graph.arcs.start[u + 1]]:
                leg, change = arc // 2, way * (1 - 2 * (arc % 2))
                v = np.int64(graph.tail[leg] if arc % 2 else graph.head[leg])
                if least[leg] <= flow[leg] + change <= most[leg]:
                    total = so_far + _loss(prices, leg, flow[leg], change)
                    if total < lost[v]:
                        lost[v], via[v] = total, arc
                        heapq.heappush(heap, (total, v))
        if np.abs(excess).sum() == before:
            break
        excess *= -1
    return int(np.abs(excess).sum())


@kernel
def _pass_on(graph: ExpandedGraph, flow: Ints, target: Floats) -> None:
    """Conserve a flow that no other play bounds: each node splits its agents as the target does."""
    for u in range(len(graph.weight)):
        arcs = graph.arcs.items[graph.arcs.start[u] : graph.arcs.start[u + 1]]
        agents, total = 0, 0.0
        for arc in arcs:
            agents += flow[arc // 2] * (arc % 2)
            total += (target[arc // 2] + 1e-6) * (1 - arc % 2)
        passed, sent = 0.0, 0
        for arc in arcs:
            if arc % 2 == 0:
                passed += target[arc // 2] + 1e-6
                flow[arc // 2] = int(agents * passed / total + 0.5) - sent
                sent += flow[arc // 2]


@inlined
def _loss(prices: _Prices, leg: int, flow: int, change: int) -> float:
    """From one agent more or fewer on a leg. Ties go to short paths that keep near the target."""
    off = flow - prices.target[leg]
    tie: float = 0.01 + 0.1 * max(abs(off + change) - abs(off), 0.0)
    if flow + change < prices.needed[leg]:
        return tie + 1 + float(max(prices.own[leg], 0.0))
    return tie + float(max(-change * prices.joint[leg], 0.0))


@inlined
def _augment(
    graph: ExpandedGraph,
    flow: Ints,
    least: Ints,
    most: Ints,
    excess: Ints,
    via: Ints,
    end: int,
    way: int,
) -> None:
    """Move as many agents as are wanted, are left and have room, along the path to a node."""
    moved, u = -excess[end], end
    while via[u] >= 0 and moved > 0:
        leg, back = via[u] // 2, via[u] % 2
        rises = way * (1 - 2 * back) > 0
        moved = min(moved, most[leg] - flow[leg] if rises else flow[leg] - least[leg])
        u = int(np.int64(graph.head[leg] if back else graph.tail[leg]))
    moved = min(moved, excess[u])
    if moved > 0:
        excess[u] -= moved
        excess[end] += moved
        while via[end] >= 0:
            leg, back = via[end] // 2, via[end] % 2
            flow[leg] += way * (1 - 2 * back) * moved
            end = int(np.int64(graph.head[leg] if back else graph.tail[leg]))
