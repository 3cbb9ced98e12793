"""Policies as sparse rows of indices, out of the shards' flat arrays and back into them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from feint.solver.arrays import Floats, Ints, offsets, owners, spans
from feint.solver.explicit.shard import Shard
from feint.solver.hosts import Exchange, Host


class Moves(NamedTuple):
    """The swarm's policy at one stage, on the nodes that it reaches."""

    memory: Ints
    move: Ints
    probability: Floats
    occupancy: Floats


class Guesses(NamedTuple):
    """The observer's policy at one stage, on all its nodes (see `Layer.observer_nodes`)."""

    memory: Ints
    observation: Ints
    guess: Ints
    probability: Floats


_Rows = TypeVar("_Rows", Moves, Guesses)


def collect(host: Host, stages: int) -> list[tuple[Moves, Guesses]]:
    """Gather the best policies from all shards, a stage at a time."""
    host.run(_finish)
    found = []
    for t in range(stages):
        moves, guesses = zip(*host.run(_export, t), strict=True)
        found.append((_merge(moves), _merge(guesses)))
    return found


def _merge(parts: Sequence[_Rows]) -> _Rows:
    if len(parts) == 1:
        return parts[0]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return type(parts[0])(*(column[order] for column in columns))


def _finish(shard: Shard) -> Exchange[float]:
    shard.retire()
    return shard.push(shard.best.swarm)


def _export(shard: Shard, t: int) -> tuple[Moves, Guesses]:
    return reached_moves(shard, t), _guesses(shard, t)


def swarm_nodes(shard: Shard, t: int) -> tuple[Ints, Ints, Ints]:
    """The memory, state and first decision of each swarm node that a shard has at a stage."""
    layer, share = shard.skeleton.layers[t], shard.slice.shares[t]
    supports = layer.branching.supports
    position, index = supports.positions(layer.support[share.memories])
    state = supports.items[position]
    first = share.first_decision + offsets(layer.branching.stage.moves.sizes[state])
    return share.memories[index], state, first[:-1]


def reached_moves(shard: Shard, t: int) -> Moves:
    """The best swarm policy at a stage. `shard.mass` must be that policy's."""
    stage = shard.skeleton.layers[t].branching.stage
    memory, state, first = swarm_nodes(shard, t)
    mass = shard.mass[shard.slice.shares[t].first_node :][: len(state)]
    reached = np.flatnonzero(mass)
    counts = stage.moves.sizes[state[reached]]
    move, node = stage.moves.positions(state[reached])
    probability = _shares(shard.best.swarm[spans(first[reached], counts)], counts)
    played = np.flatnonzero(probability)
    node, probability = reached[node[played]], probability[played]
    indices = memory[node].astype(np.int32), move[played].astype(np.int32)
    return Moves(*indices, probability, probability * mass[node])


def _guesses(shard: Shard, t: int) -> Guesses:
    layer, shares = shard.skeleton.layers[t], shard.slice.shares
    memory, observation, doubt = layer.observer_nodes(
        shares[t if layer.shared is None else t + 1].memories
    )
    position, node = layer.doubts.guesses.positions(doubt)
    weight = np.ones(len(node))
    weight[layer.doubts.open[doubt][node]] = shard.best.observer[
        shares[t].first_choice : shares[t + 1].first_choice
    ]
    probability = _shares(weight, layer.doubts.guesses.sizes[doubt])
    played = np.flatnonzero(probability)
    node = node[played]
    indices = memory[node], observation[node], layer.doubts.guesses.items[position[played]]
    return Guesses._make([*(index.astype(np.int32) for index in indices), probability[played]])


def _shares(weight: Floats, counts: Ints) -> Floats:
    """Weights as probabilities within each run, as the kernels read them."""
    run = owners(counts)
    total = np.bincount(run, weight, len(counts))
    return np.asarray((weight + (total == 0)[run]) / np.where(total > 0, total, counts)[run])
