"""The memories of every stage and how they follow each other: a few numbers per memory.

A *memory* here is what the swarm conditions on at a stage. Under window k that is the last k-1
observations, and the observer nodes are its cells. Under a user's memory the observer nodes are the
next stage's memories, which several cells may share.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Ints, Ragged, offsets, renumber
from feint.solver.observer.labels import NO_HISTORY, SEPARATOR, Words, history_parts
from feint.solver.observer.model import Model, Names
from feint.solver.observer.sequence_form.branching import (
    Brancher,
    Branching,
    InfosetSupports,
    every_state,
)

_PIECE = 2**16
_SEPARATOR = pa.scalar(SEPARATOR, pa.string())


@dataclass(frozen=True, eq=False)
class MemoryLayer:
    """One stage's memories. Memories with the same support and route have the same structure."""

    branching: Branching
    infoset_supports: InfosetSupports
    support: Ints  # [memory] row of branching.supports
    route: Ints  # [memory] row of routes
    routes: Ragged  # route -> observations
    route_child: Ints  # [item of routes] the next memory, counted from first_child
    first_child: Ints  # [memory] its children lie in one run of the next stage's memories
    children: Ints  # [memory] the length of that run
    shared: Ints | None = (
        None  # [next memory] row of infoset_supports, where those are the observer nodes
    )

    @property
    def memories(self) -> int:
        return len(self.support)

    @property
    def width(self) -> Ints:
        """[memory] how many states it leaves possible: its swarm nodes."""
        return self.branching.supports.sizes[self.support]

    @property
    def decisions(self) -> Ints:
        """[memory]"""
        return self.branching.decisions[self.support]

    def per_owner(self, per_doubt: Ints, memories: Ints | slice = slice(None)) -> Ints:
        """Sums over the observer nodes that go with each memory (see `observer_nodes`)."""
        if self.shared is not None:
            return per_doubt[self.shared[memories]]
        return self.branching.per_support(per_doubt[self.branching.cell_support])[
            self.support[memories]
        ]

    def follow(self, memory: Ints, observation: Ints) -> Ints:
        """The next memory."""
        item = self.routes.find(self.route[memory], observation)
        return self.first_child[memory] + self.route_child[item]

    def observer_nodes(self, own: Ints) -> tuple[Ints, Ints, Ints]:
        """The memory, observation and support of each observer node of some memories.

        For shared nodes, `own` and the result's memories are the next stage's, with observation -1.
        """
        if self.shared is not None:
            return own, np.full(len(own), -1), self.shared[own]
        cell, index = self.branching.cells.positions(self.support[own])
        return own[index], self.branching.cells.items[cell], self.branching.cell_support[cell]


class Origin(NamedTuple):
    """For each memory of a stage: its newest observation, and a memory that ends as it begins."""

    observation: Ints
    parent: Ints


@dataclass(frozen=True, eq=False)
class MemoryGraph:
    """All layers. A memory is `span` observations, unless a user's memory gave it a name."""

    layers: Sequence[MemoryLayer]
    span: int = 0
    origins: Sequence[Origin] = field(default_factory=list)  # for stages 1..H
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
            observation, parent = self.origins[t - 1]
            yield observation[memory]
            memory = parent[memory]

    def words(self, names: Sequence[Names], stage: int) -> Words:
        """The memories' labels: their observations from oldest to newest, between bars."""
        if self.memory_names:
            return Words.listed(self.memory_names[stage])

        def spell(memory: Ints) -> pa.Array:
            """Memories that begin alike share the spelling of that beginning."""
            if not (stages := range(stage, max(stage - self.span, 0), -1)):
                return pa.repeat(NO_HISTORY, len(memory))
            levels = []
            for t in stages:
                observation, parent = self.origins[t - 1]
                used, code = renumber(observation[memory])
                memory, stem = renumber(parent[memory])
                levels.append((history_parts(names[t - 1].observation.take(used)).take(code), stem))
            text = levels.pop()[0]
            for newest, stem in reversed(levels):
                text = pc.binary_join_element_wise(text.take(stem), newest, _SEPARATOR)
            return text

        return Words(self.memories(stage), spell)


class _Level(NamedTuple):
    """All sequences of observations since some stage, each with its support."""

    branching: Branching
    support: Ints
    suffix: Ints  # the same sequence less its oldest observation, in the level that began later


def window_graph(model: Model, window: int, brancher: Brancher) -> MemoryGraph:
    """The memories under a window. One longer than the horizon is the full history."""
    horizon = len(model.stages) - 1
    span, one = min(window - 1, horizon), np.zeros(1, np.int64)
    levels: list[_Level] = []  # by the stage where they began, oldest first
    layers, origins = [], []
    # Like stages share their patterns only if their routes are one object.
    every_observation = cache(lambda count: Ragged.single(np.arange(count)))
    for t, stage in enumerate(model.stages):
        if t <= horizon - span:
            levels.append(_Level(brancher(stage, every_state(stage)), one, one))
        branching, support, suffix = levels[0]
        if t == horizon or span == 0:  # nothing is carried forward
            routes = every_observation(stage.observations)
            zero = np.zeros_like(support)
            links = zero, routes, np.zeros_like(routes.items), zero, zero + (t < horizon)
            layers.append(MemoryLayer(branching, branching.infoset_supports, support, *links))
            levels = []
            continue
        if t >= span:
            del levels[0]
        group = suffix if t >= span else np.arange(len(support))
        routes, route = levels[0].branching.cells, levels[0].support
        first = offsets(routes.sizes[route])
        position = np.arange(len(routes.items)) - np.repeat(routes.start[:-1], routes.sizes)
        own, children = route[group].astype(np.int32), routes.sizes.astype(np.int32)
        links = own, routes, position, first[group], children[own]
        layers.append(MemoryLayer(branching, branching.infoset_supports, support, *links))
        member = np.empty(len(route), np.int64)
        member[group] = np.arange(len(group))
        cell, parent = routes.positions(route)
        origins.append(Origin(routes.items.astype(np.int32)[cell], member[parent]))
        levels = [
            _extend(level, later, brancher(model.stages[t + 1], level.branching.next_supports))
            for level, later in zip(levels, [*levels[1:], None], strict=True)
        ]
    return MemoryGraph(layers, span, origins)


def _extend(level: _Level, later: _Level | None, branching: Branching) -> _Level:
    """A level after one more observation."""
    cells = level.branching.cells
    cell, parent = cells.positions(level.support)
    suffix = np.zeros(len(cell), np.int64)
    if later is not None:
        others, stem = later.branching.cells, level.suffix[parent]
        row = later.support[stem]
        suffix = offsets(others.sizes[later.support])[stem]
        suffix += others.find(row, cells.items[cell]) - others.start[row]
    return _Level(branching, level.branching.next_support.astype(np.int32)[cell], suffix)
