"""The most that a swarm's policy can lose to a new sensor on each edge.

The swarm keeps its routes, and hides on the new edges so that their counts tell the observer
nothing new. Play is *exposed* from the first stage at which `hide` is too small for that. Until
then the observer's error is as before, and from then on it is at least 0. Costs do not change. So a
policy that earns L still earns L − Σ loss_e once the edges e are watched too.
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats
from feint.solver.observer.methods.flow.answer import FlowSide
from feint.solver.observer.methods.flow.mixture import Mixture
from feint.solver.observer.methods.flow.scenarios import branches, deviations
from feint.solver.observer.methods.flow.separation import reliance
from feint.solver.observer.policies.pair import Side
from feint.solver.observer.stored import StageRows
from feint.solver.observer.swarm.captions import Ends
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.layers import Layer
from feint.solver.observer.swarm.names import read_counts
from feint.solver.observer.tables import OCCUPANCY

Losses = dict[Ends, float]
_MARGIN = 1 + 1e-9  # for rounding
_NOISE = 1e-6  # of a linear program


def losses(game: SwarmGame, swarm: Side) -> Losses:
    """An edge that is left out costs the policy nothing."""
    if isinstance(swarm, FlowSide):
        found = _of_trees(game, swarm.mixture)
    else:
        found = _of_moves(game, pa.concat_tables(swarm.tables[OCCUPANCY]()))
    return {ends: _MARGIN * float(loss) for ends, loss in found.items()}


def likely_losses(game: SwarmGame, hidden: Floats, error: Floats) -> Losses:
    """The same for the worst play of flow's upper bound, which is no policy and proves nothing."""
    lost = reliance(game.expanded, hidden, error, _rooms(game))
    found = defaultdict[Ends, float](float)
    for leg in np.flatnonzero(lost > _NOISE).tolist():
        found[_place(game, leg)[1]] += lost[leg]
    return dict(found)


def _place(game: SwarmGame, leg: int) -> tuple[int, Ends]:
    """The stage and the edge of a leg of the time-expanded graph."""
    first = game.expanded.first_leg
    t = int(first.searchsorted(leg, "right")) - 1
    return t, game.layers[t].edges[leg - first[t]][:2]


def _rooms(game: SwarmGame) -> Floats:
    """`_room` on the time-expanded graph."""
    return np.concatenate([np.full(game.expanded.first_leg[0], np.inf), *map(_room, game.layers)])


def _room(layer: Layer) -> list[float]:
    """[leg] how many agents could be hidden from a new sensor."""
    return [np.inf if leg.watched else leg.hide for leg in layer.shape.legs]


def _of_trees(game: SwarmGame, mixture: Mixture) -> Losses:
    """Plays that look alike all show the least of their counts, as on the other watched edges."""
    graph, found = game.expanded, defaultdict[Ends, float](float)
    room, stage = _rooms(game), graph.node_stage
    for tree, mass in zip(mixture.trees, np.bincount(mixture.tree, mixture.mass), strict=True):
        spread = np.zeros(len(room))
        for branch in branches(graph, tree.reveal):
            apart = np.ptp(tree.flows[branch.plays, branch.legs], axis=0)
            spread[branch.legs] = np.maximum(spread[branch.legs], apart)
        errors = abs(deviations(graph, tree.flows, tree.reveal)).mean(axis=0) * graph.weight
        onward = np.bincount(stage, errors)[::-1].cumsum()[::-1]
        first: dict[Ends, int] = {}
        for leg in np.flatnonzero(spread > room).tolist():
            t, ends = _place(game, leg)
            first.setdefault(ends, t)
        for ends, t in first.items():
            found[ends] += mass * onward[t]
    return found


def _of_moves(game: SwarmGame, occupancy: pa.Table) -> Losses:
    """Everyone on a new edge is hidden. No guess errs by more than twice the agents there are."""
    exposed, found = defaultdict[Ends, float](float), defaultdict[Ends, float](float)
    for rows in StageRows.split({OCCUPANCY: occupancy}, OCCUPANCY, range(len(game.layers))):
        layer, moves = game.layers[rows.stage], rows.labels("move").cells
        mass = np.bincount(
            moves.indices.to_numpy(), rows.numbers("occupancy"), len(moves.dictionary)
        )
        chances = mass @ (read_counts(layer.legs, moves.dictionary)[0] > _room(layer))
        for leg in np.flatnonzero(chances):
            exposed[layer.edges[leg][:2]] += chances[leg]
        for ends, chance in exposed.items():
            found[ends] += min(chance, 1) * 2 * game.agents * max(layer.shape.weights)
    return found
