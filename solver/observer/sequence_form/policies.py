"""The best policies as sparse rows of indices, fetched from the shards a piece at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from feint.solver.core.arrays import Floats, Ints, among, offsets, owners, runs, spans
from feint.solver.core.hosts import Exchange, Host
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.shard import Shard


class MoveRows(NamedTuple):
    """The swarm's policy on nodes that it reaches, by memory."""

    memory: Ints
    move: Ints
    probability: Floats
    occupancy: Floats


class GuessRows(NamedTuple):
    """The observer's policy on its information sets (see `Infosets`), by memory."""

    memory: Ints
    observation: Ints
    guess: Ints
    probability: Floats


_Rows = TypeVar("_Rows", MoveRows, GuessRows)


class OnShards:
    """Policies that stay where they were computed, for as long as the host lasts."""

    def __init__(self, host: Host, graph: MemoryGraph) -> None:
        self.host, self.graph = host, graph
        host.run(_finish)

    def moves(self, t: int, memories: Ints) -> MoveRows:
        """The rows of these memories, which are sorted."""
        parts: list[MoveRows] = self.host.run(_moves, t, memories)
        return _merge(parts)

    def guesses(self, t: int) -> Iterator[GuessRows]:
        """All rows, a piece at a time."""
        for first, end in runs(self.graph.layers[t].guesses, self.graph.piece):
            yield _merge(self.host.run(_guesses, t, first, end))


class Gathered:
    """Policies in this process."""

    def __init__(self, source: OnShards) -> None:
        self._moves, self._guesses = [], []
        for t, layer in enumerate(source.graph.layers):
            pieces = runs(layer.decisions, source.graph.piece)
            self._moves.append(_merge([source.moves(t, np.arange(*piece)) for piece in pieces]))
            self._guesses.append(list(source.guesses(t)))

    def moves(self, t: int, memories: Ints) -> MoveRows:
        rows = self._moves[t]
        first, end = rows.memory.searchsorted(np.array([memories, memories + 1], np.int32))
        return _take(rows, spans(first, end - first))

    def guesses(self, t: int) -> Iterator[GuessRows]:
        return iter(self._guesses[t])


PolicyRows = OnShards | Gathered


def _take(rows: _Rows, index: Ints) -> _Rows:
    return rows._replace(**{name: column[index] for name, column in rows._asdict().items()})


def _merge(parts: Sequence[_Rows]) -> _Rows:
    if len(parts) == 1:
        return parts[0]
    columns = {name: [getattr(part, name) for part in parts] for name in parts[0]._fields}
    rows = parts[0]._replace(**{name: np.concatenate(each) for name, each in columns.items()})
    return _take(rows, np.argsort(rows.memory, kind="stable"))


def _finish(shard: Shard) -> Exchange[float]:
    shard.release()
    return shard.forward_pass(shard.best.swarm)


def swarm_nodes(shard: Shard, t: int, wanted: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The memory, state, entry in the vectors and first decision of a shard's wanted nodes."""
    layer, held, side = shard.graph.layers[t], shard.slice.stages[t], shard.slice.swarm
    own = among(held.memories, wanted)
    own = own[own >= 0]
    memory, local, supports = held.memories[own], held.first_memory + own, layer.branching.supports
    position, index = supports.positions(layer.support[memory])
    first = side.first_node[side.pattern[local]].astype(np.int64)
    node = spans(first, supports.sizes[layer.support[memory]]).astype(np.uint64)
    entry = side.node_shift[local][index] + node
    decision = side.decision_shift[local][index] + side.first_decision[node]
    return memory[index], supports.items[position], entry.view(np.int64), decision.view(np.int64)


def _moves(shard: Shard, t: int, wanted: Ints) -> MoveRows:
    """The best swarm policy at a stage. `shard.reach` must be that policy's."""
    stage = shard.graph.layers[t].branching.stage
    memory, state, entry, first = swarm_nodes(shard, t, wanted)
    reached = np.flatnonzero(shard.reach[entry])
    counts = stage.moves.sizes[state[reached]]
    move, node = stage.moves.positions(state[reached])
    probability = _normalised(shard.best.swarm[spans(first[reached], counts)], counts)
    played = np.flatnonzero(probability)
    node, probability = reached[node[played]], probability[played]
    return MoveRows(
        memory=memory[node].astype(np.int32),
        move=move[played].astype(np.int32),
        probability=probability,
        occupancy=probability * shard.reach[entry[node]],
    )


def _guesses(shard: Shard, t: int, first: int, end: int) -> GuessRows:
    """The best observer policy at a stage, for the shard's memories from `first` to `end`."""
    layer, held = shard.graph.layers[t], shard.slice.stages
    own, supports = held[t + layer.merges].memories, layer.infoset_supports
    first, end = np.searchsorted(own, [first, end])
    memory, observation, support = layer.infosets(own[first:end])
    position, infoset = supports.guesses.positions(support)
    weight, stored = np.ones(len(infoset)), supports.has_choice[support][infoset]
    begin = held[t].first_choice + _first_choices(shard, t)[first]
    weight[stored] = shard.best.observer[begin : begin + stored.sum()]
    probability = _normalised(weight, supports.guesses.sizes[support])
    played = np.flatnonzero(probability)
    return GuessRows(
        memory=memory[infoset[played]].astype(np.int32),
        observation=observation[infoset[played]].astype(np.int32),
        guess=supports.guesses.items[position[played]].astype(np.int32),
        probability=probability[played],
    )


def _first_choices(shard: Shard, t: int) -> Ints:
    """Where each own memory's choices start among a stage's. The latest stage's are kept."""
    if shard.read_out[0] != t:
        layer = shard.graph.layers[t]
        own = shard.slice.stages[t + layer.merges].memories
        shard.read_out = t, offsets(layer.sum_over_infosets(layer.infoset_supports.choices, own))
    return shard.read_out[1]


def _normalised(weight: Floats, counts: Ints) -> Floats:
    """Weights as probabilities within each run, as the kernels read them."""
    run = owners(counts)
    total = np.bincount(run, weight, len(counts))
    return np.asarray((weight + (total == 0)[run]) / np.where(total > 0, total, counts)[run])
