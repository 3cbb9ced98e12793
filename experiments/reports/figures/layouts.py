"""Where the nodes of a swarm's graph are drawn."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.observer.swarm.game import SwarmGame

_MOST_COLUMNS = 24
_FEWEST_SHOWN = 20  # nodes, in a part of a map


class Layout(NamedTuple):
    at: dict[int, tuple[float, float]]  # of every node that has a place
    first: dict[int, int]  # the first stage of those that are in play
    mapped: bool  # whether the places are the graph's own
    in_play: int  # nodes, with a place or without
    part: Floats | None = None  # the two corners of what is shown, unless that is everything

    @property
    def points(self) -> Floats:
        return np.array([self.at[x] for x in self.first])

    @property
    def frame(self) -> Floats:
        """The lower left corner of the figure, and the upper right."""
        if self.part is not None:
            return self.part
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        margin = 0.1 * (high - low).max() if self.mapped else 0.5 + 0.03 * (high - low)
        return np.array([low - margin, high + margin])

    @property
    def nodes_shown(self) -> int:
        return len(self.shown((x, x) for x in self.first))

    def shown(self, edges: Iterable[tuple[int, int]]) -> list[Floats]:
        """The two ends of as much of each edge as is shown, if that is any."""
        pairs = [(self.at[x], self.at[y]) for x, y in edges if x in self.first and y in self.first]
        if self.part is None or not pairs:
            return list(np.array(pairs, float))
        tail, head = np.array(pairs, float).transpose(1, 0, 2)  # [edge, axis]
        crossings = (self.part[:, None] - tail) / np.where(head == tail, 1e-100, head - tail)
        enters = crossings.min(axis=0).max(axis=1, initial=0)  # as a share of the edge
        leaves = crossings.max(axis=0).min(axis=1, initial=1)
        ends = [tail + share[:, None] * (head - tail) for share in (enters, leaves)]
        return list(np.stack(ends, axis=1)[enters <= leaves])


def lay_out(game: SwarmGame, focus: Iterable[int]) -> Layout:
    """The graph's own coordinates if it has them, and else a column for each first stage.

    Of a map that would leave the nodes `focus` and the start tiny, only their part is shown.
    """
    first = _first_stages(game)
    known = [game.positions[x] for x in first if x in game.positions]
    mapped = len(set(known)) >= max(2, len(first) / 2)
    at = _near_neighbours(game, first, np.array(known)) if mapped else _columns(first)
    layout = Layout(at, {x: t for x, t in first.items() if x in at}, mapped, len(first))
    if not mapped or len(first) <= _FEWEST_SHOWN:
        return layout
    wanted = np.array([at[x] for x in (*focus, *(x for x in first if not first[x])) if x in at])
    low, high, points = wanted.min(axis=0), wanted.max(axis=0), layout.points
    beyond = np.sort(np.maximum(low - points, points - high).max(axis=1))
    margin = max(1.1 * beyond[_FEWEST_SHOWN - 1], 0.2 * (high - low).max())
    if 0 < (high - low).max() + 2 * margin < 0.6 * np.ptp(points, axis=0).max():
        return layout._replace(part=np.array([low - margin, high + margin]))
    return layout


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
