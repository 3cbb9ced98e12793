"""The best policies as sparse rows of indices, fetched from the shards a piece at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from feint.solver.core.arrays import Floats, Ints, among, owners, runs, spans
from feint.solver.core.hosts import Exchange, Host
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.shard import Shard


class Moves(NamedTuple):
    """The swarm's policy on nodes that it reaches, by memory."""

    memory: Ints
    move: Ints
    probability: Floats
    occupancy: Floats


class Guesses(NamedTuple):
    """The observer's policy on its nodes (see `MemoryLayer.observer_nodes`), by memory."""

    memory: Ints
    observation: Ints
    guess: Ints
    probability: Floats


_Rows = TypeVar("_Rows", Moves, Guesses)


class PolicyRows(Protocol):
    def moves(self, t: int, memories: Ints) -> Moves:
        """The rows of these memories, which are sorted."""

    def guesses(self, t: int) -> Iterator[Guesses]:
        """All rows, a piece at a time."""


class OnShards:
    """Policies that stay where they were computed, for as long as the host lasts."""

    def __init__(self, host: Host, graph: MemoryGraph) -> None:
        self.host, self.graph = host, graph
        host.run(_finish)

    def moves(self, t: int, memories: Ints) -> Moves:
        parts: list[Moves] = self.host.run(_moves, t, memories)
        return _merge(parts)

    def guesses(self, t: int) -> Iterator[Guesses]:
        layer = self.graph.layers[t]
        for first, end in runs(
            layer.per_owner(layer.infoset_supports.guesses.sizes), self.graph.piece
        ):
            yield _merge(self.host.run(_guesses, t, first, end))


class Gathered:
    """Policies in this process."""

    def __init__(self, source: OnShards) -> None:
        self._moves, self._guesses = [], []
        for t, layer in enumerate(source.graph.layers):
            pieces = runs(layer.decisions, source.graph.piece)
            self._moves.append(_merge([source.moves(t, np.arange(*piece)) for piece in pieces]))
            self._guesses.append(list(source.guesses(t)))

    def moves(self, t: int, memories: Ints) -> Moves:
        rows = self._moves[t]
        first, end = rows.memory.searchsorted(np.array([memories, memories + 1], np.int32))
        wanted = spans(first, end - first)
        return Moves._make(column[wanted] for column in rows)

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


def swarm_nodes(shard: Shard, t: int, wanted: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The memory, state, entry in the vectors and first decision of a shard's wanted nodes."""
    layer, share = shard.graph.layers[t], shard.slice.shares[t]
    own = among(share.memories, wanted)
    own = own[own >= 0]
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


def _moves(shard: Shard, t: int, wanted: Ints) -> Moves:
    """The best swarm policy at a stage. `shard.mass` must be that policy's."""
    stage = shard.graph.layers[t].branching.stage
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
    layer, shares = shard.graph.layers[t], shard.slice.shares
    own = shares[t if layer.shared is None else t + 1].memories
    first, end = np.searchsorted(own, [first, end])
    memory, observation, doubt = layer.observer_nodes(own[first:end])
    position, node = layer.infoset_supports.guesses.positions(doubt)
    weight, stored = np.ones(len(node)), layer.infoset_supports.open[doubt][node]
    begin = (
        shares[t].first_choice + layer.per_owner(layer.infoset_supports.choices, own[:first]).sum()
    )
    weight[stored] = shard.best.observer[begin : begin + stored.sum()]
    probability = _shares(weight, layer.infoset_supports.guesses.sizes[doubt])
    played = np.flatnonzero(probability)
    node = node[played]
    indices = (
        memory[node],
        observation[node],
        layer.infoset_supports.guesses.items[position[played]],
    )
    return Guesses._make([*(index.astype(np.int32) for index in indices), probability[played]])


def _shares(weight: Floats, counts: Ints) -> Floats:
    """Weights as probabilities within each run, as the kernels read them."""
    run = owners(counts)
    total = np.bincount(run, weight, len(counts))
    return np.asarray((weight + (total == 0)[run]) / np.where(total > 0, total, counts)[run])
