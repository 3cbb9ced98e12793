"""Where the nodes of a swarm's graph are drawn."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.observer.swarm.game import SwarmGame

_MOST_COLUMNS = 24


class Layout(NamedTuple):
    at: dict[int, tuple[float, float]]  # of every node that has a place
    first: dict[int, int]  # the first stage of those that are in play
    mapped: bool  # whether the places are the graph's own
    in_play: int  # nodes, with a place or without

    @property
    def points(self) -> Floats:
        return np.array([self.at[x] for x in self.first])


def lay_out(game: SwarmGame) -> Layout:
    """The graph's own coordinates if it has them, and else a column for each first stage."""
    first = _first_stages(game)
    known = [game.positions[x] for x in first if x in game.positions]
    mapped = len(set(known)) >= max(2, len(first) / 2)
    at = _near_neighbours(game, first, np.array(known)) if mapped else _columns(first)
    return Layout(at, {x: t for x, t in first.items() if x in at}, mapped, len(first))


def _first_stages(game: SwarmGame) -> dict[int, int]:
    """The nodes that are in play, with the first stage of each."""
    index, first = {name: x for x, name in enumerate(game.network.quoted)}, dict[int, int]()
    for t, layer in enumerate(game.layers):
        for position in layer.positions:
            if position in index:
                first.setdefault(index[position], t)
    return first


def _near_neighbours(
    game: SwarmGame, first: dict[int, int], known: Floats
) -> dict[int, tuple[float, float]]:
    """The graph's coordinates, with a place for each node in play that has none."""
    at, step = dict(game.positions), 0.06 * np.ptp(known, axis=0).max()
    for turn, x in enumerate((x for x in first if x not in game.positions), start=1):
        near = [at[y] for edge in game.network.edges if x in edge[:2] for y in edge[:2] if y in at]
        across, up = np.mean(near or known, axis=0)
        at[x] = across + step * np.cos(2.4 * turn), up + step * np.sin(2.4 * turn)
    return at


def _columns(first: dict[int, int]) -> dict[int, tuple[float, float]]:
    columns = defaultdict(list)
    for x, t in first.items():
        if t <= _MOST_COLUMNS:
            columns[t].append(x)
    return {
        x: (t, (len(nodes) - 1) / 2 - i + 0.1 * (t % 2))
        for t, nodes in columns.items()
        for i, x in enumerate(nodes)
    }
