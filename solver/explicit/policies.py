"""The best policies as sparse rows of indices, fetched from the shards a piece at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from feint.solver.arrays import Floats, Ints, owners, runs, spans
from feint.solver.explicit.shard import Shard
from feint.solver.explicit.skeleton import Skeleton
from feint.solver.hosts import Exchange, Host

PIECE = 2**17  # decisions or guesses


class Moves(NamedTuple):
    """The swarm's policy on nodes that it reaches, by memory."""

    memory: Ints
    move: Ints
    probability: Floats
    occupancy: Floats


class Guesses(NamedTuple):
    """The observer's policy on its nodes (see `Layer.observer_nodes`), by memory."""

    memory: Ints
    observation: Ints
    guess: Ints
    probability: Floats


_Rows = TypeVar("_Rows", Moves, Guesses)


class Policies(Protocol):
    def moves(self, t: int) -> Iterator[Moves]: ...
    def guesses(self, t: int) -> Iterator[Guesses]: ...

    def moves_at(self, t: int, memories: Ints) -> Moves:
        """The rows of at least these memories, which are sorted."""


class OnShards:
    """Policies that stay where they were computed, for as long as the host lasts."""

    def __init__(self, host: Host, skeleton: Skeleton) -> None:
        self.host, self.layers = host, skeleton.layers
        host.run(_finish)

    def moves(self, t: int) -> Iterator[Moves]:
        for first, end in runs(self.layers[t].decisions, PIECE):
            yield self.moves_at(t, np.arange(first, end))

    def moves_at(self, t: int, memories: Ints) -> Moves:
        parts: list[Moves] = self.host.run(reached_moves, t, memories)
        return _merge(parts)

    def guesses(self, t: int) -> Iterator[Guesses]:
        layer = self.layers[t]
        for first, end in runs(layer.per_owner(layer.doubts.guesses.sizes), PIECE):
            yield _merge(self.host.run(_guesses, t, first, end))


class Gathered:
    """Policies in this process."""

    def __init__(self, source: OnShards) -> None:
        stages = range(len(source.layers))
        self._moves = [_merge(list(source.moves(t))) for t in stages]
        self._guesses = [list(source.guesses(t)) for t in stages]

    def moves(self, t: int) -> Iterator[Moves]:
        yield self._moves[t]

    def moves_at(self, t: int, memories: Ints) -> Moves:
        return self._moves[t]

    def guesses(self, t: int) -> Iterator[Guesses]:
        return iter(self._guesses[t])


def _merge(parts: Sequence[_Rows]) -> _Rows:
    if len(parts) == 1:
        return parts[0]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return type(parts[0])(*(column[order] for column in columns))


def _finish(shard: Shard) -> Exchange[float]:
    shard.retire()
    return shard.push(shard.best.swarm)


def swarm_nodes(shard: Shard, t: int, wanted: Ints | None = None) -> tuple[Ints, Ints, Ints, Ints]:
    """The memory, state, entry in the vectors and first decision of a shard's nodes at a stage."""
    layer, share = shard.skeleton.layers[t], shard.slice.shares[t]
    own: Ints = np.arange(len(share.memories))
    if wanted is not None:
        own = np.searchsorted(share.memories, wanted)
        own = own[np.append(share.memories, -1)[own] == wanted]
    side, supports, local = shard.slice.swarm, layer.branching.supports, share.first_memory + own
    position, index = supports.positions(layer.support[share.memories[own]])
    first = side.first_node[side.pattern[local]].astype(np.int64)
    node = spans(first, supports.sizes[layer.support[share.memories[own]]]).astype(np.uint64)
    entry = side.node_shift[local][index] + node
    decision = side.decision_shift[local][index] + side.first_decision[node]
    return (
        share.memories[own][index],
        supports.items[position],
        entry.view(np.int64),
        decision.view(np.int64),
    )


def reached_moves(shard: Shard, t: int, wanted: Ints | None = None) -> Moves:
    """The best swarm policy at a stage. `shard.mass` must be that policy's."""
    stage = shard.skeleton.layers[t].branching.stage
    memory, state, entry, first = swarm_nodes(shard, t, wanted)
    reached = np.flatnonzero(shard.mass[entry])
    counts = stage.moves.sizes[state[reached]]
    move, node = stage.moves.positions(state[reached])
    probability = _shares(shard.best.swarm[spans(first[reached], counts)], counts)
    played = np.flatnonzero(probability)
    node, probability = reached[node[played]], probability[played]
    indices = memory[node].astype(np.int32), move[played].astype(np.int32)
    return Moves(*indices, probability, probability * shard.mass[entry[node]])


def _guesses(shard: Shard, t: int, first: int, end: int) -> Guesses:
    layer, shares = shard.skeleton.layers[t], shard.slice.shares
    own = shares[t if layer.shared is None else t + 1].memories
    first, end = np.searchsorted(own, [first, end])
    memory, observation, doubt = layer.observer_nodes(own[first:end])
    position, node = layer.doubts.guesses.positions(doubt)
    weight, stored = np.ones(len(node)), layer.doubts.open[doubt][node]
    begin = shares[t].first_choice + layer.per_owner(layer.doubts.choices)[own[:first]].sum()
    weight[stored] = shard.best.observer[begin : begin + stored.sum()]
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
