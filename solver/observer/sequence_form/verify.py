"""The bounds that stored policies prove, from the game and their tables alone.

The tables are read a piece at a time, into the arrays of one shard that holds the whole game.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, offsets, runs
from feint.solver.core.hosts import Exchange, Host, ThreadHost
from feint.solver.core.loop import Bounds
from feint.solver.core.result import Tables
from feint.solver.observer.model import Model
from feint.solver.observer.sequence_form.histories import MemoryLabels
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, MemoryLayer
from feint.solver.observer.sequence_form.partition import partition
from feint.solver.observer.sequence_form.policies import swarm_nodes
from feint.solver.observer.sequence_form.shard import Shard
from feint.solver.observer.stored import (
    ROUNDING,
    StageRows,
    StageWords,
    check_occupancy,
    failure,
)
from feint.solver.observer.tables import OBSERVER, OCCUPANCY, SWARM


def verify_explicit(
    model: Model, graph: MemoryGraph, tables: Tables, *, swarm: bool = True, observer: bool = True
) -> tuple[Bounds, Host]:
    """The bounds that the chosen sides' policies prove, and a host that holds those policies.

    The swarm's proves the lower bound and the observer's the upper. A side that is left out needs
    no tables, and its bound is infinite. One call for both sides is faster than a call for each.
    """
    host = ThreadHost()
    host.start(Shard, graph, partition(graph, 1), model.prior)
    names = (SWARM, OCCUPANCY) * swarm + (OBSERVER,) * observer
    bounds: Bounds = host.run(_verify, model, tables, names)[0]
    return bounds, host


def _verify(shard: Shard, model: Model, tables: Tables, names: Sequence[str]) -> Exchange[Bounds]:
    reader, (swarm, observer), error = _PolicyReader(shard, model), shard.best, shard.average.swarm
    for rows in reader.side_by_side(tables, names):
        if rows.name == OBSERVER:
            reader.add_guesses(rows)
        elif rows.name == SWARM:
            np.add.at(swarm, reader.decisions(rows), rows.numbers("probability"))
        else:
            np.add.at(error, reader.decisions(rows), rows.numbers("occupancy"))
    lower, upper, stages = -math.inf, math.inf, list(enumerate(pairwise(shard.slice.stages)))
    if SWARM in names:
        lower = yield from shard.lower(swarm)
        yield from shard.forward_pass(swarm, weight=-1.0)  # takes the true occupancy from `error`
        for t, _ in stages:
            reader.check_moves(t)
        for t, (held, after) in stages:
            check_occupancy(OCCUPANCY, t, error[held.first_decision : after.first_decision])
    if OBSERVER in names:
        for t, (held, after) in stages:
            observer[held.first_choice : after.first_choice] = reader.choices(t)
        upper = yield from shard.upper(observer)
    return model.widen(lower, upper)


def _first_guess(layer: MemoryLayer) -> tuple[Ints, Ints]:
    """Where each memory's guesses start, and the running count of guesses over the cells."""
    sizes = layer.infoset_supports.guesses.sizes
    per_cell = sizes[:0] if layer.merges else sizes[layer.branching.cell_support]
    return offsets(layer.guesses), offsets(per_cell)


class _PolicyReader:
    """Turns rows into positions in a shard's arrays."""

    def __init__(self, shard: Shard, model: Model) -> None:
        self.shard, self.model, self.layers = shard, model, shard.graph.layers
        self.words = lru_cache(2)(lambda t: StageWords(model, t))
        self.memories = MemoryLabels(shard.graph, model.names).lexicon
        self.first_guess = lru_cache(2)(_first_guess)
        self.guesses = [np.zeros(layer.guesses.sum()) for layer in self.layers]  # forced ones too

    def side_by_side(self, tables: Tables, names: Sequence[str]) -> Iterator[StageRows]:
        """The rows of these tables, so that each stage's labels are looked up together."""
        stages = range(len(self.layers))
        streams = (StageRows.stream(tables, name, stages) for name in names)
        return heapq.merge(*streams, key=lambda rows: rows.stage)

    def decisions(self, rows: StageRows) -> Ints:
        t, side = rows.stage, self.shard.slice.swarm
        stage, layer, move = self.model.stages[t], self.layers[t], rows.moves(self.words(t))
        memory, state = rows.indices("memory", self.memories(t)), stage.state[move]
        supports, support = layer.branching.supports, layer.support[memory]
        node = rows.within(supports, support, state, "the memory rules this state out")
        memory += self.shard.slice.stages[t].first_memory
        node += side.first_node[side.pattern[memory]].view(np.int64) - supports.start[support]
        first = (side.decision_shift[memory] + side.first_decision[node]).view(np.int64)
        return np.asarray(first + move - stage.moves.start[state])

    def add_guesses(self, rows: StageRows) -> None:
        t, layer, words = rows.stage, self.layers[rows.stage], self.words(rows.stage)
        memory = rows.indices("memory", self.memories(t + layer.merges))
        of_memory, of_cell = self.first_guess(layer)
        if layer.child_support is None:
            cells, row = layer.branching.cells, layer.support[memory]
            shown = rows.indices("observation", words.observation)
            cell = rows.within(cells, row, shown, "this observation cannot follow this memory")
            support = layer.branching.cell_support[cell]
            first = of_memory[memory] + of_cell[cell] - of_cell[cells.start[row]]
        else:
            support, first = layer.child_support[memory], of_memory[memory]
        kept, guess = layer.infoset_supports.guesses, rows.indices("guess", words.guess)
        problem = "the guess is a dominated one, which feint never stores"
        position = rows.within(kept, support, guess, problem) - kept.start[support]
        np.add.at(self.guesses[t], first + position, rows.numbers("probability"))

    def check_moves(self, t: int) -> None:
        """The swarm's policy must be a distribution wherever it is given or its play gets to."""
        shard, sizes = self.shard, self.model.stages[t].moves.sizes
        for piece in runs(self.layers[t].decisions, self.shard.graph.piece):
            memory, state, entry, first = swarm_nodes(shard, t, np.arange(*piece))
            weights = shard.best.swarm[first[0] : first[-1] + sizes[state[-1]]]
            total = np.add.reduceat(weights, first - first[0])
            self._check_sums(SWARM, t, t, memory, total, (total > 0) | (shard.reach[entry] > 0))

    def choices(self, t: int) -> Floats:
        """The observer's policy where it has a choice. It must be a distribution everywhere."""
        layer, kept = self.layers[t], []
        at, first = t + layer.merges, 0
        for piece in runs(layer.guesses, self.shard.graph.piece):
            memory, _, support = layer.infosets(np.arange(*piece))
            sizes = layer.infoset_supports.guesses.sizes[support]
            weights = self.guesses[t][first : first + sizes.sum()]
            first += len(weights)
            total = np.add.reduceat(weights, offsets(sizes)[:-1])
            self._check_sums(OBSERVER, t, at, memory, total, sizes > 0)
            kept.append(weights[np.repeat(sizes > 1, sizes)])
        return np.concatenate(kept)

    def _check_sums(
        self, name: str, t: int, at: int, memory: Ints, total: Floats, needed: Flags
    ) -> None:
        if (wrong := needed & ~(abs(total - 1) <= ROUNDING)).any():
            node = wrong.argmax()
            problem = "the probabilities do not sum to 1" if total[node] else "rows are missing"
            raise failure(
                name, t, f"{problem} for the memory {self.memories(at).words(memory[node])!r}"
            )
