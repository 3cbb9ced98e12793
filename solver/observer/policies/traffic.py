"""Where a swarm's policy sends its agents on average: by edge, by route, and at what cost."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints, kernel
from feint.solver.observer.policies.digests import DUST
from feint.solver.observer.stored import StageRows
from feint.solver.observer.swarm.expanded import ExpandedGraph
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.layers import edge_of
from feint.solver.observer.swarm.names import read_counts
from feint.solver.observer.tables import OCCUPANCY

_MOST_ROUTES = 100
_MOST_WORK = 20_000_000  # legs looked at in all


class Traffic:
    """The expected agents on each leg of the time-expanded graph, and those hidden there."""

    def __init__(self, game: SwarmGame, occupancy: pa.Table) -> None:
        self.game, self.graph = game, game.expanded
        self.agents, self.hidden = both = np.zeros((2, len(self.graph.tail)))
        for rows in StageRows.split({OCCUPANCY: occupancy}, OCCUPANCY, range(len(game.layers))):
            t, moves = rows.stage, rows.labels("move").cells
            mass = np.bincount(moves.indices.to_numpy(), rows.numbers("occupancy"))
            counts = read_counts(game.layers[t].legs, moves.dictionary)
            both[:, slice(*self.graph.first_leg[t : t + 2])] = [mass @ part for part in counts]

    @property
    def cost(self) -> float:
        return float(self.agents @ self.graph.cost)

    def by_edge(self) -> pa.Table:
        """Each edge's crossings in an episode, and the share of them that is hidden."""
        sums: dict[tuple[str, bool], Floats] = defaultdict(lambda: np.zeros(3))
        for layer, first in zip(self.game.layers, self.graph.first_leg, strict=False):
            for i in np.flatnonzero(self.agents[first : first + len(layer.legs)]):
                leg, agents = layer.shape.legs[i], self.agents[first + i]
                enters = layer.positions[leg.tail] != layer.legs[i]  # else it is a long edge's
                key = edge_of(layer.legs[i]), leg.watched
                sums[key] += agents * enters, agents, self.hidden[first + i]
        rows = [
            (edge, entered, hidden / on if watched else None)
            for (edge, watched), (entered, on, hidden) in sums.items()
            if entered > DUST
        ]
        table = _table(rows, edge="string", agents="double", share_hidden="double")
        return table.sort_by([("agents", "descending")])

    def routes(self, least: float = DUST) -> pa.Table:
        """Take the route that carries the most agents, remove those, and go on with the rest.

        Agents are alike, so where routes cross, these are one of several ways to tell the traffic.
        It stops at the share `least` of the first route. A last row has any more than that in all.
        """
        graph, left, rows = self.graph, self.agents.copy(), list[tuple[Any, ...]]()
        names = [name for layer in self.game.layers for name in layer.positions]
        titles = {name: name for name in self.game.network.quoted} | self.game.junctions
        for _ in range(int(np.clip(_MOST_WORK // len(left), 1, _MOST_ROUTES))):
            legs = _widest(graph, left)
            if (agents := left[legs].min()) <= max(DUST, least * rows[0][0] if rows else 0):
                break
            left[legs] -= agents
            stays = ((x, len(list(run))) for x, run in groupby(names[v] for v in graph.tail[legs]))
            route = " > ".join(
                titles[x] + f" (waits {n - 1})" * (n > 1) for x, n in stays if x in titles
            )
            share = self.hidden[legs].sum() / self.agents[legs].sum()
            rows.append((agents, share, graph.cost[legs].sum(), route))
        if rows and (rest := left[slice(*graph.first_leg[:2])].sum()) > least * rows[0][0]:
            rows.append((rest, None, None, "all other routes"))
        return _table(rows, agents="double", share_hidden="double", cost="double", route="string")


def _table(rows: Sequence[tuple[Any, ...]], **kinds: str) -> pa.Table:
    named = [dict(zip(kinds, row, strict=True)) for row in rows]
    return pa.Table.from_pylist(named, pa.schema(kinds.items()))


@kernel
def _widest(graph: ExpandedGraph, flow: Floats) -> Ints:
    """The legs of the route whose least flow is the most."""
    width, onward = np.full(len(graph.weight) + 1, -1.0), np.zeros(len(graph.weight), np.int64)
    width[-1] = np.inf
    for leg in range(len(flow) - 1, graph.first_leg[0] - 1, -1):
        wide = min(flow[leg], width[graph.head[leg]])
        if wide > width[graph.tail[leg]]:
            width[graph.tail[leg]], onward[graph.tail[leg]] = wide, leg
    legs = np.empty(len(graph.first_node) - 1, np.int64)
    legs[0] = onward[width[: graph.first_node[1]].argmax()]
    for t in range(1, len(legs)):
        legs[t] = onward[graph.head[legs[t - 1]]]
    return legs
