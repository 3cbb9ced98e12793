"""One shard's *slice* of the sequence form, laid out in the flat arrays that the kernels read.

Where an exchange follows a stage, the shard's decisions lead to *ghosts*: local copies of entries
that some shard, perhaps itself, owns. Reach goes from ghosts to owners, and values come back.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, distinct, offsets, spans
from feint.solver.observer.sequence_form.branching import InfosetSupports
from feint.solver.observer.sequence_form.kernels import ObserverArrays, SwarmArrays
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, MemoryLayer
from feint.solver.observer.sequence_form.partition import Partition
from feint.solver.observer.sequence_form.patterns import build_patterns


@dataclass
class Block:
    """Consecutive stages with no exchange between them, and the exchange after them, if any."""

    stages: tuple[int, int]  # the first and the end
    memories: tuple[int, int]  # likewise
    entries: tuple[int, int]  # where the nodes of its first stage are in the vectors
    ghosts: list[Ints] = field(default_factory=list)  # [other shard] my copies of its entries
    owned: list[Ints] = field(default_factory=list)  # [other shard] the entries that it copies


class SliceStage(NamedTuple):
    """The memories that a shard owns at one stage, and where that stage begins in its arrays."""

    memories: Ints
    first_memory: int
    first_decision: int
    first_choice: int
    first_entry: int  # after the nodes of this stage, and all that earlier ones lead to


@dataclass(frozen=True)
class Slice:
    swarm: SwarmArrays
    observer: ObserverArrays
    blocks: list[Block]
    stages: list[SliceStage]  # with one more, which marks the ends
    entries: int  # the length of the vectors
    most_actions: int  # decisions of one memory, or guesses of one information set


def build_slice(graph: MemoryGraph, partition: Partition, rank: int) -> Slice:
    """Lay out the memories that shard `rank` owns."""
    return _SliceBuilder(graph, partition, rank).build()


class _SliceBuilder:
    def __init__(self, graph: MemoryGraph, partition: Partition, rank: int) -> None:
        self.layers, self.partition = graph.layers, partition
        self.own = [np.flatnonzero(owner == rank) for owner in partition.owner]
        self.entries = self.decisions = self.choices = self.memories = self.patterns = 0
        self.first_pattern: dict[Hashable, int] = {}
        self.first_support: dict[InfosetSupports, int] = {}
        self.supports = 0
        self.parts: dict[str, list[Ints | Floats]] = defaultdict(list)  # of each array, by name

    def build(self) -> Slice:
        blocks, stages, begun = [], [], 0
        nodes = self.allocate(self.layers[0].nodes[self.own[0]])
        entries = int(nodes[0]), int(nodes[-1])
        for t, (layer, following) in enumerate(zip_longest(self.layers, self.layers[1:])):
            own = self.own[t]
            stages.append(self.begin_stage(own))
            self.memories += len(own)
            block = Block((begun, t + 1), (stages[begun].first_memory, self.memories), entries)
            if self.partition.cut[t]:
                nothing: list[Ints] = [np.zeros(0, np.int64)] * self.partition.shards
                block.ghosts, block.owned = nothing.copy(), nothing.copy()
            slots = self.add_infosets(t, block)
            targets, next_nodes = slots, nodes  # last moves lead, with chance 0, to the zero slot
            if following is not None:
                next_nodes = self.allocate(following.nodes[self.own[t + 1]])
                targets = self.link(t, following.nodes, next_nodes, block)
            decisions = self.decisions + offsets(layer.decisions[own])
            self.decisions = int(decisions[-1])
            self.append(
                pattern=self.add_patterns(layer, following, own),
                node_start=nodes[:-1],
                decision_start=decisions[:-1],
                slot_shift=slots,
                target_shift=targets,
            )
            nodes = next_nodes
            if self.partition.cut[t] or following is None:
                blocks.append(block)
                begun, entries = t + 1, (int(nodes[0]), int(nodes[-1]))
        swarm, observer = self.swarm_arrays(), self.observer_arrays()
        actions = np.diff(swarm.first_decision[swarm.first_node]), np.diff(observer.first_guess)
        return Slice(
            swarm=swarm,
            observer=observer,
            blocks=blocks,
            stages=[*stages, self.begin_stage(self.own[-1])],
            entries=self.entries,
            most_actions=max(int(count.max(initial=1)) for count in actions),
        )

    def begin_stage(self, own: Ints) -> SliceStage:
        return SliceStage(
            memories=own,
            first_memory=self.memories,
            first_decision=self.decisions,
            first_choice=self.choices,
            first_entry=self.entries,
        )

    def append(self, **arrays: Ints | Floats) -> None:
        for name, part in arrays.items():
            self.parts[name].append(part)

    def join(self, name: str) -> Ints | Floats:
        """A whole array, whose parts are then freed."""
        return np.concatenate(self.parts.pop(name))

    def allocate(self, widths: Ints) -> Ints:
        """Room in the vectors for runs of these widths: where each starts, then the end."""
        start = self.entries + offsets(widths)
        self.entries = int(start[-1])
        return start

    def children(self, t: int, memories: Ints) -> Ints:
        """The memories of stage t+1 in the runs that these lead to."""
        layer = self.layers[t]
        length = np.zeros(len(self.partition.owner[t + 1]), np.int64)
        length[layer.first_child[memories]] = layer.children[memories]
        first = np.flatnonzero(length)
        return spans(first, length[first])

    def link(self, t: int, width: Ints, owned: Ints, block: Block, gap: int = 0) -> Ints:
        """For each own memory, the place `gap` entries before those of its first child.

        A child has width[child] entries, and those of my own start at `owned`. If an exchange
        follows, the places are ghosts, which are allocated here and entered in the block.
        """
        own, later, start = self.own[t], self.own[t + 1], owned
        children = later
        if self.partition.cut[t]:
            self.entries += gap
            children = self.children(t, own)
            start, owner = self.allocate(width[children]), self.partition.owner[t + 1]
            for other in range(self.partition.shards):
                theirs = np.flatnonzero(owner[children] == other)
                ghosts = spans(start[theirs], width[children[theirs]])
                block.ghosts[other] = np.append(block.ghosts[other], ghosts)
                wanted = self.children(t, np.flatnonzero(self.partition.owner[t] == other))
                mine = np.flatnonzero(np.isin(later, wanted))
                entries = spans(owned[mine], width[later[mine]])
                block.owned[other] = np.append(block.owned[other], entries)
        return start[np.searchsorted(children, self.layers[t].first_child[own])] - gap

    def add_infosets(self, t: int, block: Block) -> Ints:
        """Lay out a stage's information sets, and return each own memory's `slot_shift`.

        That is the place of a slot whose value stays 0, which the memory's other slots follow.
        """
        layer, supports = self.layers[t], self.layers[t].infoset_supports
        support = layer.infosets(self.own[t + layer.merges]).support
        width = supports.slots[support]
        if layer.child_support is None:
            first_cell = offsets(layer.branching.cells.sizes[layer.support[self.own[t]]])[:-1]
            width[first_cell] += 1
            start = self.allocate(width)
            shift, first_slot = start[first_cell], start[1:] - supports.slots[support]
        else:
            self.entries += 1
            start = self.allocate(width)
            shift = self.link(t, supports.slots[layer.child_support], start, block, gap=1)
            first_slot = start[:-1]
        if supports not in self.first_support:
            self.first_support[supports] = self.supports
            self.supports += supports.states.rows
        has_choice = supports.has_choice[support]
        choices = self.choices + offsets(supports.choices[support[has_choice]])
        self.choices = int(choices[-1])
        self.append(
            support=(self.first_support[supports] + support[has_choice]).astype(np.uint32),
            first_slot=first_slot[has_choice],
            first_choice=choices[:-1],
        )
        return shift

    def add_patterns(self, layer: MemoryLayer, following: MemoryLayer | None, own: Ints) -> Ints:
        """Each own memory's pattern. Patterns are built once for all stages that are alike."""
        kind = layer.support[own].astype(np.int64) * layer.updates.rows + layer.update_row[own]
        kinds = distinct(kind)
        pattern, example = np.searchsorted(kinds, kind), np.empty(len(kinds), np.int64)
        example[pattern] = own
        ahead = following and following.branching
        key = layer.infoset_supports, id(layer.updates), ahead, kinds.tobytes()
        if key not in self.first_pattern:
            self.append(**build_patterns(layer, following, example))
            self.first_pattern[key] = self.patterns
            self.patterns += len(kinds)
        return np.asarray(self.first_pattern[key] + pattern)

    def swarm_arrays(self) -> SwarmArrays:
        join, pattern = self.join, self.join("pattern")
        first_node, first_decision = offsets(join("nodes")), offsets(join("decisions"))
        node = first_node[pattern]
        return SwarmArrays(
            pattern=_unsigned(pattern),
            node_shift=_unsigned(join("node_start") - node),
            decision_shift=_unsigned(join("decision_start") - first_decision[node]),
            first_node=_unsigned(first_node),
            first_decision=_unsigned(first_decision),
            first_other=_unsigned(offsets(join("others"))),
            **{name: _unsigned(join(name)) for name in ("slot_shift", "target_shift")},
            **{name: join(name) for name in ("reward", "slot", "target", "chance")},
            **{name: join(name) for name in ("other_target", "other_chance")},
        )

    def observer_arrays(self) -> ObserverArrays:
        first_payoff: dict[Hashable, int] = {}  # a stage's own table is copied only once
        join, end = self.join, 0
        for supports in self.first_support:
            row, column, payoff = supports.payoffs()
            table = supports.stage if payoff is supports.stage.payoff else supports
            if table not in first_payoff:
                first_payoff[table], end = end, end + payoff.size
                self.append(payoff=payoff.ravel())
            self.append(states=supports.states.sizes, row=first_payoff[table] + row)
            self.append(guesses=supports.guesses.sizes, guess=column.astype(np.uint32))
        return ObserverArrays(
            first_state=_unsigned(offsets(join("states"))),
            first_guess=_unsigned(offsets(join("guesses"))),
            **{name: _unsigned(join(name)) for name in ("first_slot", "first_choice", "row")},
            **{name: join(name) for name in ("support", "guess", "payoff")},
        )


def _unsigned(index: Ints) -> Ints:
    return index.view(np.uint64)
