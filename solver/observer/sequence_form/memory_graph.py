"""The memory graph: the memories of every stage, and which observation leads from one to which.

A *memory* is what the swarm conditions on at a stage, besides its state. Under window k it is the
last k-1 observations, and an information set of the observer is a memory with one more: a cell.
Under a user's memory the information sets are the next stage's memories, in which cells can merge.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Ints, Ragged, offsets
from feint.solver.observer.model import Model
from feint.solver.observer.sequence_form.branching import (
    Brancher,
    Branching,
    InfosetSupports,
    every_state,
)

_PIECE = 2**16
Tree = tuple[Ragged, ...]  # [level] a history -> the observations that extend it, ascending


class Infosets(NamedTuple):
    """Some information sets of a stage."""

    memory: Ints  # the next stage's, where cells merge
    observation: Ints  # -1 where cells merge
    support: Ints  # row of `infoset_supports`


@dataclass(frozen=True, eq=False, kw_only=True)
class MemoryLayer:
    """One stage's memories. Those with the same support and update row have the same structure."""

    branching: Branching
    infoset_supports: InfosetSupports
    support: Ints  # [memory] row of branching.supports
    update_row: Ints  # [memory] row of updates
    updates: Ragged  # update row -> observations
    child: Ints  # [item of updates] the next memory, counted from first_child
    first_child: Ints  # [memory] its children lie in one run of the next stage's memories
    children: Ints  # [memory] the length of that run
    child_support: Ints | None = None  # [next memory] row of infoset_supports, where cells merge

    @property
    def memories(self) -> int:
        return len(self.support)

    @property
    def merges(self) -> bool:
        """Whether information sets belong to the next stage's memories, and not to this one's."""
        return self.child_support is not None

    @property
    def nodes(self) -> Ints:
        """[memory] how many states it leaves possible."""
        return self.branching.supports.sizes[self.support]

    @property
    def decisions(self) -> Ints:
        """[memory]"""
        return self.branching.decisions[self.support]

    @property
    def guesses(self) -> Ints:
        """[memory that has information sets] their undominated guesses, forced ones included."""
        return self.sum_over_infosets(self.infoset_supports.guesses.sizes)

    def sum_over_infosets(self, count: Ints, memories: Ints | slice = slice(None)) -> Ints:
        """For each memory, the total over its information sets of a count for each support."""
        if self.child_support is not None:
            return count[self.child_support[memories]]
        return self.branching.sum_over_cells(count)[self.support[memories]]

    def follow(self, memory: Ints, observation: Ints) -> Ints:
        """The next memory."""
        item = self.updates.find(self.update_row[memory], observation)
        return self.first_child[memory] + self.child[item]

    def infosets(self, memories: Ints) -> Infosets:
        """The information sets that belong to these memories (see `merges`)."""
        if self.child_support is not None:
            unseen, support = np.full(len(memories), -1), self.child_support[memories]
            return Infosets(memory=memories, observation=unseen, support=support)
        cell, index = self.branching.cells.positions(self.support[memories])
        shown, support = self.branching.cells.items[cell], self.branching.cell_support[cell]
        return Infosets(memory=memories[index], observation=shown, support=support)


@dataclass(frozen=True, eq=False)
class MemoryGraph:
    """All layers. A memory is `span` observations, unless a user's memory gave it a name."""

    layers: Sequence[MemoryLayer]
    span: int = 0
    trees: Sequence[Tree] = field(default_factory=list)  # [stage] its memories are the leaves
    parents: Sequence[Ints] = field(default_factory=list)  # [stage][next memory] a parent
    memory_names: Sequence[Sequence[str]] = field(default_factory=list)  # for stages 0..H+1

    @cached_property
    def piece(self) -> int:
        """The decisions or guesses to read out at once: fewer where memories have long labels."""
        decisions = sum(int(layer.decisions.sum()) for layer in self.layers)
        return max(_PIECE, decisions // 128) * 4 // max(self.span, 4)

    def memories(self, stage: int) -> int:
        """How many there are at a stage, which may be the one after the last."""
        if stage < len(self.layers):
            return self.layers[stage].memories
        return len(self.memory_names[stage]) if self.memory_names else 0

    def recall(self, stage: int, memory: Ints) -> Iterator[Ints]:
        """The observations in these memories, newest first."""
        for t in range(stage, max(stage - self.span, 0), -1):
            yield self.trees[t][-1].items[memory]
            memory = self.parents[t - 1][memory]


class _Histories(NamedTuple):
    """All sequences of observations since some stage."""

    branching: Branching
    support: Ints  # [history]
    suffix: Ints  # [history] itself less its oldest observation, among those that began later
    tree: Tree = ()


def window_graph(model: Model, window: int, brancher: Brancher) -> MemoryGraph:
    """The memories under a window. One longer than the horizon is the full history."""
    horizon = len(model.stages) - 1
    span, root = min(window - 1, horizon), np.zeros(1, np.int64)
    begun: list[_Histories] = []  # by the stage where they began; the oldest are the memories
    layers, trees, parents = [], [], []
    # Like stages share their patterns only if their `updates` are one object.
    every_observation = cache(lambda count: Ragged.single(np.arange(count)))
    for t, stage in enumerate(model.stages):
        if t <= horizon - span:
            branching = brancher(stage, every_state(stage))
            begun.append(_Histories(branching=branching, support=root, suffix=root))
        branching, support, suffix, tree = begun[0]
        trees.append(tree)
        layer = partial(
            MemoryLayer,
            branching=branching,
            infoset_supports=branching.infoset_supports,
            support=support,
        )
        if t == horizon or span == 0:  # nothing is carried forward
            updates, zero = every_observation(stage.observations), np.zeros_like(support)
            layers.append(
                layer(
                    update_row=zero,
                    updates=updates,
                    child=np.zeros_like(updates.items),
                    first_child=zero,
                    children=zero + (t < horizon),
                )
            )
            begun = []
            continue
        # The next memory is a stem and a new observation. A full window's stem drops its oldest.
        stem = np.arange(len(support))
        if t >= span:
            stem, begun = suffix, begun[1:]
        updates, stem_row = begun[0].branching.cells, begun[0].support
        row = stem_row[stem].astype(np.int32)
        layers.append(
            layer(
                update_row=row,
                updates=updates,
                child=np.arange(len(updates.items)) - np.repeat(updates.start[:-1], updates.sizes),
                first_child=offsets(updates.sizes[stem_row])[stem],
                children=updates.sizes.astype(np.int32)[row],
            )
        )
        example = np.empty(len(stem_row), np.int64)  # [stem] a memory that has it
        example[stem] = np.arange(len(stem))
        parents.append(example.repeat(updates.sizes[stem_row]))
        begun = [
            _extend(older, newer, brancher(model.stages[t + 1], older.branching.next_supports))
            for older, newer in zip_longest(begun, begun[1:])
        ]
    return MemoryGraph(layers, span=span, trees=trees, parents=parents)


def _extend(histories: _Histories, newer: _Histories | None, branching: Branching) -> _Histories:
    """The histories after one more observation. Their suffixes are extensions of `newer`."""
    cells = histories.branching.cells
    cell, parent = cells.positions(histories.support)
    suffix = np.zeros(len(cell), np.int64)
    if newer is not None:
        others, stem = newer.branching.cells, histories.suffix[parent]
        row = newer.support[stem]
        suffix = offsets(others.sizes[newer.support])[stem]
        suffix += others.find(row, cells.items[cell]) - others.start[row]
    support = histories.branching.next_support.astype(np.int32)[cell]
    level = Ragged(offsets(cells.sizes[histories.support]), cells.items.astype(np.int32)[cell])
    return _Histories(branching, support, suffix, (*histories.tree, level))
