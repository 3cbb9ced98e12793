"""Both bounds again, from a game and stored policy tables alone."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from feint.solver.arrays import Ints
from feint.solver.errors import VerificationError
from feint.solver.explicit.partition import partition
from feint.solver.explicit.policies import reached_moves, swarm_nodes
from feint.solver.explicit.shard import Blueprint, Shard
from feint.solver.explicit.skeleton import Skeleton
from feint.solver.hosts import Exchange, ThreadHost
from feint.solver.loop import Bounds
from feint.solver.observer.model import Model
from feint.solver.observer.tables import OBSERVER, OCCUPANCY, SWARM, StageRows


def verify_explicit(model: Model, skeleton: Skeleton, tables: Mapping[str, pa.Table]) -> Bounds:
    """What the policies prove. Fails unless they are complete, and the occupancy is the swarm's."""
    host = ThreadHost()
    host.start(Shard, Blueprint(skeleton, partition(skeleton, 1), model.prior))
    bounds: Bounds = host.run(_verify, model, tables)[0]
    return bounds


def _verify(shard: Shard, model: Model, tables: Mapping[str, pa.Table]) -> Exchange[Bounds]:
    stages = range(len(model.stages))
    undefined = [_load_moves(shard, model, rows) for rows in StageRows.split(tables, SWARM, stages)]
    for rows in StageRows.split(tables, OBSERVER, stages):
        _load_guesses(shard, model, rows)
    lower = yield from shard.lower(shard.best.swarm)
    for t, rows in enumerate(StageRows.split(tables, OCCUPANCY, stages)):
        if shard.mass[undefined[t]].any():
            raise VerificationError(f"{SWARM}, stage {t}: no move is given where play can get to")
        _check_occupancy(shard, model, rows)
    upper = yield from shard.upper(shard.best.observer)
    return model.widen(lower, upper)


def _memories(skeleton: Skeleton, model: Model, rows: StageRows, stage: int) -> Ints:
    labels = skeleton.labels(model.names, stage, np.arange(skeleton.memories(stage)))
    return rows.indices("memory", labels.dictionary)


def _load_moves(shard: Shard, model: Model, rows: StageRows) -> Ints:
    """Put the rows into the shard's best policy, and return the nodes that have none."""
    t, stage = rows.stage, model.stages[rows.stage]
    memory, state, entry, first = swarm_nodes(shard, t)
    move = rows.moves(stage, model.names[t])
    wanted = _memories(shard.skeleton, model, rows, t) * stage.states + stage.state[move]
    node = rows.find(memory * stage.states + state, wanted, "the memory rules this state out")
    probability, defined = rows.distributions(node, len(state))
    np.add.at(shard.best.swarm, first[node] + move - stage.moves.start[state[node]], probability)
    return entry[~defined]


def _load_guesses(shard: Shard, model: Model, rows: StageRows) -> None:
    t, stage, names = rows.stage, model.stages[rows.stage], model.names[rows.stage]
    layer, shares = shard.skeleton.layers[t], shard.slice.shares
    at = t if layer.shared is None else t + 1
    memory, observation, doubt = layer.observer_nodes(shares[at].memories)
    wanted = _memories(shard.skeleton, model, rows, at) * stage.observations
    if layer.shared is None:
        wanted += rows.observations(stage, names)
    keys = memory * stage.observations + np.maximum(observation, 0)
    node = rows.find(keys, wanted, "this observation cannot follow this memory")
    probability, defined = rows.distributions(node, len(keys))
    if not defined.all():
        raise rows.fail("no guess is given for something that the swarm could show")
    position, owner = layer.doubts.guesses.positions(doubt)
    guesses = stage.payoff.shape[1]
    choice = rows.find(
        owner * guesses + layer.doubts.guesses.items[position],
        node * guesses + rows.guesses(stage, names),
        "the guess is a dominated one, which feint never stores",
    )
    weight = np.bincount(choice, probability, len(owner))[layer.doubts.open[doubt][owner]]
    shard.best.observer[shares[t].first_choice : shares[t + 1].first_choice] = weight


def _check_occupancy(shard: Shard, model: Model, rows: StageRows) -> None:
    t, stage = rows.stage, model.stages[rows.stage]
    actual, width = reached_moves(shard, t), len(stage.reward)
    stored = _memories(shard.skeleton, model, rows, t) * width + rows.moves(stage, model.names[t])
    rows.check_occupancy(
        stored, actual.memory.astype(np.int64) * width + actual.move, actual.occupancy
    )
