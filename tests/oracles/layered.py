"""Random swarm games in layers, written once for feint and once for the oracle."""

import random
from typing import NamedTuple

import feint
from oracles import observer as oracle

AGENTS = 2


class Edge(NamedTuple):
    tail: int  # a node of its layer
    head: int  # of the next
    hide: int
    cost: float
    loss: float
    seen: bool


class Layered(NamedTuple):
    weights: list  # [t][node]
    edges: list  # [t], a list of Edge for each layer but the last

    def plain(self):
        stays = [Edge(x, 0, 1, 0, 0, True) for x in range(len(self.weights[-1]))]
        return oracle.swarm(AGENTS, list(zip(self.weights, [*self.edges, stays], strict=True)))

    def game(self, scale=1, relabel=False):
        """With `relabel`, the nodes have other names, and the edges come in another order."""
        rng = random.Random(0)
        nodes = [(t, x) for t, layer in enumerate(self.weights) for x in range(len(layer))]
        numbers = rng.sample(range(100), len(nodes)) if relabel else range(len(nodes))
        name = {node: f"n{number}" for node, number in zip(nodes, numbers, strict=True)}
        sensors = [[name[t, x]] * 2 for t, x in nodes if t == len(self.edges)]
        rows = []
        for t, layer in enumerate(self.edges):
            for edge in layer:
                ends = {"from": name[t, edge.tail], "to": name[t + 1, edge.head]}
                rows.append(
                    ends | {"hide": edge.hide, "cost": edge.cost * scale, "loss": edge.loss}
                )
                sensors += [ends] * edge.seen
        if relabel:
            rng.shuffle(rows)
        weights = {name[t, x]: self.weights[t][x] * scale for t, x in nodes}
        return feint.swarm_game(agents=AGENTS, edges=rows, weights=weights, sensors=sensors)


def random_swarm(seed, lossy):
    """Three layers with costs, edges that hide nobody, and edges with no sensor."""
    rng, sizes = random.Random(seed), [1 + seed % 2, 2, 2]
    weights = [[rng.randint(1, 3) for _ in range(size)] for size in sizes]

    def edge(tail, head):
        loss = rng.choice([0.1, 0.25]) if lossy else 0
        return Edge(tail, head, rng.randint(0, 2), rng.choice([0, 0.3]), loss, rng.random() < 0.8)

    pairs = [sorted({(0, 0), (0, 1), (size - 1, 1)}) for size in sizes[:-1]]
    return Layered(weights, [[edge(*pair) for pair in layer] for layer in pairs])
