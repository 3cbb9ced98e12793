"""A graph as layers X_0..X_H, where every leg joins a layer to the next."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from feint.solver.core import budget
from feint.solver.core.errors import listing
from feint.solver.core.places import Place
from feint.solver.observer.labels import quote
from feint.solver.observer.model import MOST_STAGES

MOST_LEGS = 2_000_000  # in the graph, and in all distinct layers together
SECONDS_PER_LEG, BYTES_PER_LEG = 1.5e-5, 750  # to lay them out; see benchmarks/fits/building.py


class Edge(NamedTuple):
    """An edge of the user's graph, between node indices."""

    tail: int
    head: int
    hide: int
    cost: float = 0.0
    loss: float = 0.0
    duration: int = 1  # stages


class Leg(NamedTuple):
    """One step, from a position of a layer to a position of the next, or to -1: the exit."""

    tail: int
    head: int
    hide: int
    cost: float
    loss: float
    watched: bool


class Shape(NamedTuple):
    """All that a layer's tables depend on. Legs are ordered by their tails."""

    weights: tuple[float, ...]
    legs: tuple[Leg, ...]
    ahead: int  # positions in the next layer


class Layer(NamedTuple):
    """A shape with the names of its positions and legs, and the edge that each leg lies along."""

    shape: Shape
    positions: tuple[str, ...]
    legs: tuple[str, ...]
    edges: tuple[Edge, ...]  # an exit counts as waiting


@dataclass(frozen=True)
class Network:
    """The user's graph. `sensors` holds the observed (tail, head) pairs, or is None for all."""

    names: Sequence[str]
    weights: Sequence[float]
    edges: Sequence[Edge]
    hide: int
    sensors: Collection[tuple[int, int]] | None

    def leaving(self) -> list[list[tuple[Edge, str]]]:
        """Each node's edges, with their names. Parallel edges are numbered, as is a slow loop."""
        total, so_far = Counter(edge[:2] for edge in self.edges), Counter[tuple[int, int]]()
        found: list[list[tuple[Edge, str]]] = [[] for _ in self.names]
        for edge in self.edges:
            number = ""
            if total[ends := edge[:2]] > 1 or (edge.tail == edge.head and edge.duration > 1):
                so_far[ends] += 1
                number = f"#{so_far[ends]}"
            found[edge.tail].append((edge, self.name(edge) + number))
        return found

    @cached_property
    def quoted(self) -> list[str]:
        return [quote(name) for name in self.names]

    def name(self, edge: Edge) -> str:
        return f"{self.quoted[edge.tail]}->{self.quoted[edge.head]}"

    def waiting(self, node: int) -> tuple[Edge, str]:
        edge = Edge(node, node, self.hide)
        return edge, self.name(edge)

    def leg(self, edge: Edge, tail: int, head: int) -> Leg:
        watched = self.sensors is None or edge[:2] in self.sensors
        return Leg(tail, head, edge.hide, edge.cost, edge.loss, watched)


# A position is a node, or an edge that agents are travelling along.
_Position = int | tuple[Edge, str]
_Step = tuple[Edge, str, _Position]


def _layer(
    network: Network,
    here: Sequence[_Position],
    ahead: Sequence[_Position],
    steps: Callable[[_Position], list[_Step]],
) -> Layer:
    """The layer of the positions `here`. With nothing `ahead`, it is the last: all legs exit."""
    index = {position: i for i, position in enumerate(ahead)}
    names = [network.quoted[x] if isinstance(x, int) else x[1] for x in here]
    legs, leg_names, edges = [], [], []
    for i, position in enumerate(here):
        if not ahead and isinstance(position, int):
            edges.append(network.waiting(position)[0])
            legs.append(network.leg(edges[-1], i, -1))
            leg_names.append(f"{names[i]}->exit")
        for edge, name, to in steps(position):
            if to in index:
                edges.append(edge)
                legs.append(network.leg(edge, i, index[to]))
                leg_names.append(name)
    weights = tuple(network.weights[x] if isinstance(x, int) else 1.0 for x in here)
    shape = Shape(weights, tuple(legs), len(ahead))
    return Layer(shape, tuple(names), tuple(leg_names), tuple(edges))


def watched_by(network: Network, layer: Layer) -> Layer:
    """The same layer, under this network's sensors."""
    along = zip(layer.edges, layer.shape.legs, strict=True)
    legs = tuple(network.leg(edge, leg.tail, leg.head) for edge, leg in along)
    return layer._replace(shape=layer.shape._replace(legs=legs))


def layer_dag(network: Network, place: Place) -> tuple[list[Layer], list[int]]:
    """The layers of a DAG, and the nodes of the first. A node's layer is its slowest path in."""
    leaving = network.leaving()
    depth = _depths(network, leaving, place)
    if (horizon := max(depth)) > MOST_STAGES and not place.stored:
        raise place.error(
            f"the graph's longest path takes {horizon:,} stages, and the limit is {MOST_STAGES:,}; "
            "use a shorter graph"
        )
    spanned = sum(depth[edge.head] - depth[edge.tail] for edge in network.edges)
    resting = sum(horizon - depth[x] for x, edges in enumerate(leaving) if not edges)
    check_legs(spanned + resting, place)
    first, layers = [x for x, d in enumerate(depth) if d == 0], []
    here: list[_Position] = [*first]
    for t in range(horizon + 1):

        def steps(position: _Position, t: int = t) -> list[_Step]:
            if not isinstance(position, int):  # cost and loss applied on the first leg
                edge, name = position
                to = edge.head if depth[edge.head] == t + 1 else position
                return [(edge._replace(cost=0.0, loss=0.0), name, to)]
            return [
                (edge, name, edge.head if depth[edge.head] <= t + 1 else (edge, name))
                for edge, name in leaving[position] or [network.waiting(position)]
            ]

        reached = dict.fromkeys(to for x in here for *_, to in steps(x) if t < horizon)
        ahead = sorted(reached, key=lambda x: x if isinstance(x, int) else len(depth))
        layers.append(_layer(network, here, ahead, steps))
        here = ahead
    return layers, first


def _depths(network: Network, leaving: list[list[tuple[Edge, str]]], place: Place) -> list[int]:
    waiting_for = Counter(edge.head for edge in network.edges)
    depth = [0] * len(network.names)
    ready = deque(x for x in range(len(depth)) if not waiting_for[x])
    while ready:
        for edge, _ in leaving[ready.popleft()]:
            depth[edge.head] = max(depth[edge.head], depth[edge.tail] + edge.duration)
            waiting_for[edge.head] -= 1
            if not waiting_for[edge.head]:
                ready.append(edge.head)
    if back := {edge.head: edge.tail for edge in network.edges if waiting_for[edge.tail]}:
        path, node = dict[int, int](), next(iter(back))
        while node not in path:
            path[node], node = len(path), back[node]
        cycle = [network.names[x] for x in (node, *reversed(list(path)[path[node] :]))]
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]]
        raise place.error(
            f"the graph has the cycle {' -> '.join(shown)} (an undirected edge is one); add "
            "'horizon' and 'start' to unroll it over time"
        )
    return depth


def unroll(
    network: Network, horizon: int, start: set[int], goal: set[int], wait: bool, place: Place
) -> tuple[list[Layer], list[int]]:
    """The layers of any graph over time, and the nodes of the first.

    X_t holds the nodes that are exactly t steps from `start` and can be at a `goal` at step H.
    """
    leaving = network.leaving()
    for node, edges in enumerate(leaving):
        if wait and all(edge.head != node or edge.duration > 1 for edge, _ in edges):
            edges.append(network.waiting(node))
    positions, leads_to = _subdivide(leaving, place)

    def steps(position: _Position) -> list[_Step]:
        ways = leaving[position] if isinstance(position, int) else [position]
        return [(*way, leads_to.get(way, way[0].head)) for way in ways]

    heads = [{edge.head for edge, _ in edges} for edges in leaving]
    if leads_to:
        index = {position: x for x, position in enumerate(positions)}
        heads = [{index[to] for *_, to in steps(position)} for position in positions]

    @cache
    def shared(nodes: frozenset[int]) -> frozenset[int]:
        """One object for equal sets, so that they compare at once."""
        return nodes

    @cache
    def leading_to(nodes: frozenset[int], ahead: frozenset[int]) -> frozenset[int]:
        return shared(frozenset(x for x in nodes if not heads[x].isdisjoint(ahead)))

    distance, followed = _distances(heads, goal), 0
    farthest = max(distance.values())

    @cache
    def advance(nodes: frozenset[int], left: int) -> frozenset[int]:
        """The next nodes that are at most `left` steps from a goal."""
        nonlocal followed
        followed += sum(len(heads[x]) for x in nodes)
        check_legs(followed // 4, place)  # without waiting, some of them lead nowhere in time
        onward = frozenset[int]().union(*(heads[x] for x in nodes))
        return shared(frozenset(x for x in onward if distance.get(x, left + 1) <= left))

    alive = [frozenset(start)]
    for t in range(horizon):
        alive.append(advance(alive[-1], min(horizon - t - 1, farthest)))
    alive[-1] &= goal
    if not alive[-1]:
        raise (place / "horizon").error(_unreachable(network, horizon, start, goal, distance))
    for t in reversed(range(horizon)):
        alive[t] = leading_to(alive[t], alive[t + 1])
    pairs = list(pairwise([*alive, frozenset[int]()]))
    used = (x for here, _ in set(pairs) for x in here)
    check_legs(sum(len(leaving[x]) if x < len(leaving) else 1 for x in used), place)
    layers = {}
    for pair in set(pairs):
        here, ahead = ([positions[x] for x in sorted(nodes)] for nodes in pair)
        layers[pair] = _layer(network, here, ahead, steps)
    return [layers[pair] for pair in pairs], sorted(alive[0])


def _subdivide(
    leaving: list[list[tuple[Edge, str]]], place: Place
) -> tuple[list[_Position], dict[_Position, _Position]]:
    """The nodes, then a position before each later step of a slow edge; and where such steps lead.

    Such a position shares its name with that step. Cost and loss apply on the first.
    """
    slow = [step for edges in leaving for step in edges if step[0].duration > 1]
    check_legs(sum(edge.duration for edge, _ in slow), place)
    positions: list[_Position] = [*range(len(leaving))]
    leads_to: dict[_Position, _Position] = {}
    for edge, name in slow:
        free = edge._replace(cost=0.0, loss=0.0)
        later = [(free, f"{name}#step{step}") for step in range(2, edge.duration + 1)]
        leads_to.update(zip([(edge, name), *later], [*later, edge.head], strict=True))
        positions += later
    return positions, leads_to


def edge_of(leg: str) -> str:
    """The name of the edge that a leg lies along."""
    return re.sub(r"#step\d+$", "", leg)


def _distances(heads: list[set[int]], goal: set[int]) -> dict[int, int]:
    """The fewest steps to a goal, from each node that leads to one."""
    tails: list[list[int]] = [[] for _ in heads]
    for tail, ahead in enumerate(heads):
        for head in ahead:
            tails[head].append(tail)
    distance, queue = dict.fromkeys(goal, 0), list(goal)
    for head in queue:
        for tail in tails[head]:
            if tail not in distance:
                distance[tail] = distance[head] + 1
                queue.append(tail)
    return distance


def _unreachable(
    network: Network, horizon: int, start: set[int], goal: set[int], distance: dict[int, int]
) -> str:
    origin, target = (listing((network.names[x] for x in sorted(s)), 4) for s in (start, goal))
    if start.isdisjoint(distance):
        return f"no path leads from {origin} to the goal {target}; check the edges' directions"
    if (steps := min(distance[x] for x in start if x in distance)) > horizon:
        return f"the goal {target} is {steps} steps from {origin}; raise {horizon} to that"
    return (
        f"no path from {origin} takes exactly {horizon} steps to a goal; change the horizon, or "
        "set 'wait: true'"
    )


def check_legs(legs: int, place: Place) -> None:
    if legs > MOST_LEGS and not place.stored:
        raise place.error(
            f"the graph or its layers hold more than the limit of {MOST_LEGS:,} edges; use a "
            "smaller graph or horizon"
        )
    work = f"{place}: laying out {legs:,} edges"
    budget.current().require(work, SECONDS_PER_LEG * legs, BYTES_PER_LEG * legs)
