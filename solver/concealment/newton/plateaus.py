"""Plateaus: large sets of states of one value, where the opponent can hold play almost for ever.

Over 1e20 steps, the rounding error of any computed policy adds up to a large cost. Only the average
policy costs exactly 0. So the upper bound plays that policy on a plateau, and is constant across it
and no lower than at any state next to it.
"""

import numpy as np
from scipy.sparse import csgraph

from feint.solver.concealment.linear.chains import step_graph
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.core.arrays import Floats

_LARGE = 100  # states; exact linear solves cope with smaller sets


def plateau_limits(
    subgame: UndecidedSubgame, lower: Floats, margin: float
) -> tuple[Floats, Floats] | None:
    """A floor and a ceiling that hold an upper bound level, `margin` above each plateau.

    A plateau is strongly connected, and no step from it gains a tenth of the margin.
    """
    game, model, count = subgame.game, subgame.game.model, len(lower)
    if subgame.undecided.sum() < _LARGE:
        return None
    first = model.reply_cells[model.opponent.start[:-1][~model.over]]
    ahead = np.zeros(count)  # the highest value one step away
    ahead[~model.over] = np.maximum.reduceat(model.highest(lower)[model.cell_draw], first)
    free = subgame.undecided & (model.player.total(game.permissible & ~subgame.allowed) == 0)
    flat = free & (ahead - lower < margin / 10)
    graph = step_graph(model, game.average, np.ones(len(model.opponent.state)), flat)
    part = csgraph.connected_components(graph, connection="strong")[1][:count]
    level = np.bincount(part)[part] >= _LARGE
    if not level.any():
        return None
    tops = np.zeros(part.max() + 1)
    np.maximum.at(tops, part[level], lower[level] + margin)
    floor, tops = np.where(level, tops[part], 0), np.append(np.sort(tops[tops > 0]), np.inf)
    ceiling = tops[np.searchsorted(tops, np.maximum(ahead, lower) + margin / 2)]
    return floor, np.where(level, floor, np.where(free, ceiling, np.inf))
