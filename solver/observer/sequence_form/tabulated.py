"""A user's memory, tabulated over everything that can be observed, and read back from its table."""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Ints, Ragged
from feint.solver.core.errors import TooLargeError
from feint.solver.core.memory import Memory
from feint.solver.core.units import format_bytes
from feint.solver.observer.labels import label
from feint.solver.observer.model import Model
from feint.solver.observer.recall import remember
from feint.solver.observer.sequence_form.branching import (
    Brancher,
    Branching,
    InfosetSupports,
    count_moves,
    every_state,
)
from feint.solver.observer.sequence_form.histories import MemoryLabels
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, MemoryLayer
from feint.solver.observer.sequence_form.size import Size
from feint.solver.observer.stored import StageRows
from feint.solver.observer.tables import MEMORY, Columns, by_stage

MOST_CALLS = 10_000_000  # of a user's update function


class Tabulated(Memory):
    """A memory that was read from its table. Its `update` takes observations by their labels."""

    @classmethod
    def read(cls, name: str, table: pa.Table, stages: int) -> "Tabulated":
        parts = [rows.table for rows in StageRows.split({MEMORY: table}, MEMORY, range(stages))]

        @lru_cache(1)
        def updates(t: int) -> dict[tuple[str, str], str]:
            keys = "memory", "observation", "next_memory"
            z, o, after = (parts[t][key].cast(pa.string()).to_numpy().tolist() for key in keys)
            return dict(zip(zip(z, o, strict=True), after, strict=True))

        initial = next((z for z, _ in updates(0)), None)
        return cls(name, initial, lambda t, z, o: updates(t)[z, o])


def tabulated_graph(model: Model, memory: Memory, ram: float) -> tuple[MemoryGraph, Size]:
    """Call `update` on every reachable memory and observation."""
    brancher, met, size, calls = Brancher(), set[Branching](), Size(), 0
    values: list[Hashable] = [memory.initial]
    supports, support = every_state(model.stages[0]), np.zeros(1, np.int64)
    layers, memory_names = [], [_names(values)]
    for t, (stage, names) in enumerate(zip(model.stages, model.names, strict=True)):
        decisions = int(count_moves(stage, supports)[support].sum())
        # `distinct` stands for patterns and branchings, half each. No pattern is shared here.
        size += Size(decisions=decisions, distinct=decisions // 2, busiest=decisions)
        _admit(memory, t, size, calls, ram)
        branching = brancher(stage, supports)
        calls += int(branching.cells.sizes[support].sum())
        _admit(memory, t, size, calls, ram)
        updates, (cell, owner) = branching.cells.take(support), branching.cells.positions(support)
        view = names.observation if isinstance(memory, Tabulated) else names.sight
        sights = [view(index) for index in range(stage.observations)]
        values, child = _update(memory, t, values, sights, owner, updates.items)
        merged, child_support = _unions(
            branching.cell_supports, branching.cell_support[cell], child
        )
        layer = MemoryLayer(
            branching=branching,
            infoset_supports=(infosets := InfosetSupports(stage, merged)),
            support=support,
            update_row=np.arange(len(support)),
            updates=updates,
            child=child,
            first_child=np.zeros(len(support), np.int64),
            children=np.full(len(support), len(values)),
            child_support=child_support,
        )
        layers.append(layer)
        memory_names.append(_names(values))
        size += Size(
            distinct=0 if branching in met else int(branching.decisions.sum()),
            memories=layer.memories,
            nodes=int(layer.nodes.sum()),
            infosets=int(infosets.has_choice[child_support].sum()),
            slots=int(infosets.slots[child_support].sum()),
            choices=int(infosets.choices[child_support].sum()),
        )
        met.add(branching)
        supports, support = _unions(branching.next_supports, branching.next_support[cell], child)
    _admit(memory, len(layers) - 1, size, calls, ram)
    return MemoryGraph(layers, memory_names=memory_names), size


def _admit(memory: Memory, stage: int, size: Size, calls: int, ram: float) -> None:
    if size.bytes > ram or calls > MOST_CALLS:
        raise TooLargeError(
            f"memory {memory.name!r}: by stage {stage} the game has {size.decisions:,} decisions, "
            f"needs {format_bytes(size.bytes)} and calls update {calls:,} times, which passes the "
            f"RAM allowed or the limit of {MOST_CALLS:,} calls; make the memory take fewer values, "
            "or use a window"
        )


def _update(
    memory: Memory, t: int, values: list[Hashable], sights: list[Any], owner: Ints, shown: Ints
) -> tuple[list[Hashable], Ints]:
    """The next stage's distinct values, and the one that each memory and observation gives."""
    index: dict[Hashable, int] = {}
    child = []
    for z, o in zip(owner.tolist(), shown.tolist(), strict=True):
        child.append(index.setdefault(remember(memory, t, values[z], sights[o]), len(index)))
    return list(index), np.array(child)


def _unions(sets: Ragged, member: Ints, group: Ints) -> tuple[Ragged, Ints]:
    """The distinct unions of each group's member sets, and each group's."""
    position, index = sets.positions(member)
    return Ragged.of_pairs(group[index], sets.items[position], group.max() + 1).intern()


def _names(values: list[Hashable]) -> list[str]:
    """Values as text, numbered where two different ones read the same."""
    names: dict[str, None] = {}
    for number, value in enumerate(values):
        name = str(value)
        while name in names:
            name += f" #{number}"
        names[name] = None
    return list(names)


def memory_tables(model: Model, graph: MemoryGraph) -> dict[str, Callable[[], Iterator[pa.Table]]]:
    """The tabulated update function, if the graph is a user's memory's."""
    memories = MemoryLabels(graph, model.names)

    def columns(t: int) -> Columns:
        layer = graph.layers[t]
        item, memory = layer.updates.positions(layer.update_row)
        return {
            "memory": label(memory, memories.words(t)),
            "observation": label(layer.updates.items[item], model.names[t].observation),
            "next_memory": label(layer.child[item], memories.words(t + 1)),
        }

    return {MEMORY: by_stage(columns, range(len(model.stages)))} if graph.memory_names else {}
