"""Where a stored swarm policy sends its agents, and how many of them it hides."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints
from feint.solver.observer.model import Model
from feint.solver.observer.stored import StageRows, StageWords
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.names import SwarmNames
from feint.solver.observer.tables import OCCUPANCY

DUST = 1e-9  # a chance that summaries leave out: it is a solver's rounding


def played_moves(model: Model, tables: Mapping[str, pa.Table]) -> Iterator[tuple[Ints, Floats]]:
    """For each stage, the moves that are played and the chance of each."""
    for rows in StageRows.split(tables, OCCUPANCY, range(len(model.stages))):
        moves = rows.moves(StageWords(model, rows.stage))
        mass = np.bincount(moves, rows.numbers("occupancy"))
        yield np.flatnonzero(mass), mass[mass > 0]


def traffic(game: SwarmGame, tables: Mapping[str, pa.Table]) -> pa.Table:
    """The expected `agents` on each edge at each stage, and how many of them are `hidden`.

    An edge that spans several stages has a row in each, and `enters` only in the first.
    """
    rows = []
    for t, (moves, mass) in enumerate(played_moves(game.model, tables)):
        names = game.model.names[t]
        assert isinstance(names, SwarmNames)
        layer, built = names.layer, names.built
        watched = np.array([leg.watched for leg in layer.shape.legs])
        flows = built.flows[built.flow[moves]]
        hidden = np.zeros(len(watched))
        hidden[watched] = mass @ (flows[:, watched] - built.shown[built.stage.shows[moves]])
        for name, leg, agents, unseen in zip(
            layer.legs, layer.shape.legs, mass @ flows, hidden, strict=True
        ):
            if agents > 0:
                rows.append(
                    (t, name, agents, unseen, leg.watched, layer.positions[leg.tail] != name)
                )
    kinds = {"stage": "int32", "edge": "string", "agents": "double", "hidden": "double"}
    schema = pa.schema((kinds | {"watched": "bool", "enters": "bool"}).items())
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
