"""One shard's share of the unrolled game, laid out in the flat arrays that the kernels read.

Where an exchange follows a stage, the shard's decisions lead to *ghosts*: local copies of entries
that some shard, perhaps itself, owns. Mass goes from ghosts to owners, and values come back.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feint.solver.core.arrays import Ints, distinct, offsets, spans
from feint.solver.observer.model import Stage
from feint.solver.observer.sequence_form.branching import InfosetSupports
from feint.solver.observer.sequence_form.kernels import ObserverSide, SwarmSide
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, MemoryLayer
from feint.solver.observer.sequence_form.partition import Partition
from feint.solver.observer.sequence_form.patterns import Patterns, build_patterns


@dataclass
class Block:
    """Consecutive stages with no exchange between them, and the exchange after them, if any."""

    memories: tuple[int, int]
    entries: tuple[int, int]  # where the nodes of its first stage are in the vectors
    ghosts: list[Ints] = field(default_factory=list)  # [other shard] my copies of its entries
    owned: list[Ints] = field(default_factory=list)  # [other shard] the entries that it copies


class Share(NamedTuple):
    """What a shard holds of one stage."""

    memories: Ints
    first_memory: int
    first_decision: int
    first_choice: int


@dataclass(frozen=True)
class Slice:
    swarm: SwarmSide
    observer: ObserverSide
    blocks: list[Block]
    shares: list[Share]  # by stage, and one more that marks the ends
    entries: int  # the length of the vectors
    scratch: int  # the most decisions of a memory, or guesses of a watcher


def build_slice(graph: MemoryGraph, partition: Partition, rank: int, shards: int) -> Slice:
    """Lay out the memories that shard `rank` owns."""
    return _Builder(graph, partition, rank, shards).build()


class _Builder:
    def __init__(self, graph: MemoryGraph, partition: Partition, rank: int, shards: int) -> None:
        self.layers, self.partition, self.shards = graph.layers, partition, shards
        self.own = [np.flatnonzero(owner == rank) for owner in partition.owner]
        self.entries = self.decisions = self.choices = self.memories = 0
        self.patterns: dict[Hashable, tuple[Patterns, int]] = {}  # with the index of the first
        self.infoset_supports: dict[InfosetSupports, tuple[Stage, int]] = {}
        self.pattern_count = self.doubt_count = 0
        self.per_memory: list[list[Ints]] = []
        self.per_watcher: list[list[Ints]] = []

    def build(self) -> Slice:
        blocks, shares, begun = [], [], 0
        nodes = self.allocate(self.layers[0].width[self.own[0]])
        entries = int(nodes[0]), int(nodes[-1])
        for t, layer in enumerate(self.layers):
            own, later = self.own[t], self.own[t + 1]
            following = self.layers[t + 1] if t + 1 < len(self.layers) else None
            shares.append(Share(own, self.memories, self.decisions, self.choices))
            self.memories += len(own)
            block = Block((begun, self.memories), entries)
            if self.partition.cut[t]:
                nothing: list[Ints] = [np.zeros(0, np.int64)] * self.shards
                block.ghosts, block.owned = nothing.copy(), nothing.copy()
            slots = self.add_observer_nodes(t, block)
            targets, next_nodes = slots, nodes  # at the last stage, chance 0 of the idle slot
            if following is not None:
                next_nodes = self.allocate(following.width[later])
                targets = self.reach(t, following.width, next_nodes, block)
            decisions = self.decisions + offsets(layer.decisions[own])
            self.decisions = int(decisions[-1])
            pattern = self.add_patterns(layer, following, own)
            self.per_memory.append([pattern, nodes[:-1], decisions[:-1], slots, targets])
            nodes = next_nodes
            if self.partition.cut[t] or following is None:
                blocks.append(block)
                begun, entries = self.memories, (int(nodes[0]), int(nodes[-1]))
        shares.append(Share(self.own[-1], self.memories, self.decisions, self.choices))
        swarm, observer = self.swarm_side(), self.observer_side()
        longest = np.diff(swarm.first_decision[swarm.first_node]), np.diff(observer.first_guess)
        scratch = max(int(sizes.max(initial=1)) for sizes in longest)
        return Slice(swarm, observer, blocks, shares, self.entries, scratch)

    def allocate(self, widths: Ints) -> Ints:
        """Room in the vectors for runs of these widths: where each starts, then the end."""
        start = self.entries + offsets(widths)
        self.entries = int(start[-1])
        return start

    def touched(self, t: int, memories: Ints) -> Ints:
        """The memories of stage t+1 in the runs that these lead to."""
        layer = self.layers[t]
        length = np.zeros(len(self.partition.owner[t + 1]), np.int64)
        length[layer.first_child[memories]] = layer.children[memories]
        first = np.flatnonzero(length)
        return spans(first, length[first])

    def reach(self, t: int, width: Ints, owned: Ints, block: Block, idle: int = 0) -> Ints:
        """For each own memory, where its run of children starts, less `idle` entries before it.

        The children take width[child] entries each, and those that I own start at `owned`.
        """
        own, later, start = self.own[t], self.own[t + 1], owned
        children = later
        if self.partition.cut[t]:
            self.entries += idle
            children = self.touched(t, own)
            start, owner = self.allocate(width[children]), self.partition.owner[t + 1]
            for other in range(self.shards):
                theirs = np.flatnonzero(owner[children] == other)
                ghosts = spans(start[theirs], width[children[theirs]])
                block.ghosts[other] = np.append(block.ghosts[other], ghosts)
                wanted = self.touched(t, np.flatnonzero(self.partition.owner[t] == other))
                mine = np.flatnonzero(np.isin(later, wanted))
                entries = spans(owned[mine], width[later[mine]])
                block.owned[other] = np.append(block.owned[other], entries)
        return start[np.searchsorted(children, self.layers[t].first_child[own])] - idle

    def add_observer_nodes(self, t: int, block: Block) -> Ints:
        """Lay out the stage's infosets. Returns each own memory's idle slot, which its follow."""
        layer, infoset_supports = self.layers[t], self.layers[t].infoset_supports
        if layer.shared is None:
            doubt = layer.observer_nodes(self.own[t])[2]
            first_cell = offsets(layer.branching.cells.sizes[layer.support[self.own[t]]])[:-1]
            width = infoset_supports.slots[doubt]
            width[first_cell] += 1
            start = self.allocate(width)
            slots, first_slot = start[first_cell], start[1:] - infoset_supports.slots[doubt]
        else:
            doubt = layer.shared[self.own[t + 1]]
            self.entries += 1
            start = self.allocate(infoset_supports.slots[doubt])
            slots = self.reach(t, infoset_supports.slots[layer.shared], start, block, idle=1)
            first_slot = start[:-1]
        if infoset_supports not in self.infoset_supports:
            self.infoset_supports[infoset_supports] = layer.branching.stage, self.doubt_count
            self.doubt_count += infoset_supports.states.rows
        first_slot, doubt = (
            first_slot[infoset_supports.open[doubt]],
            doubt[infoset_supports.open[doubt]],
        )
        choices = self.choices + offsets(infoset_supports.choices[doubt])
        self.choices = int(choices[-1])
        index = (self.infoset_supports[infoset_supports][1] + doubt).astype(np.uint32)
        self.per_watcher.append([index, first_slot, choices[:-1]])
        return slots

    def add_patterns(self, layer: MemoryLayer, following: MemoryLayer | None, own: Ints) -> Ints:
        """Each own memory's pattern."""
        kind = layer.support[own].astype(np.int64) * layer.routes.rows + layer.route[own]
        kinds = distinct(kind)
        pattern, example = np.searchsorted(kinds, kind), np.empty(len(kinds), np.int64)
        example[pattern] = own
        ahead = following and following.branching
        key = layer.infoset_supports, id(layer.routes), ahead, kinds.tobytes()
        if key not in self.patterns:
            self.patterns[key] = build_patterns(layer, following, example), self.pattern_count
            self.pattern_count += len(kinds)
        return np.asarray(self.patterns[key][1] + pattern)

    def swarm_side(self) -> SwarmSide:
        pattern, nodes, decisions, slots, targets = _join(self.per_memory)
        tables = Patterns(*_join([list(tables) for tables, _ in self.patterns.values()]))
        self.patterns.clear()
        first_node, first_decision = offsets(tables.nodes), offsets(tables.decisions)
        shifts = nodes - first_node[pattern], decisions - first_decision[first_node[pattern]]
        indices = pattern, *shifts, slots, targets, first_node, first_decision
        unsigned = [index.view(np.uint64) for index in indices]
        first_other = offsets(tables.others).view(np.uint64)
        return SwarmSide._make([*unsigned, *tables[2:6], first_other, *tables[7:]])

    def observer_side(self) -> ObserverSide:
        doubt, first_slot, first_choice = _join(self.per_watcher)
        starts: dict[Hashable, int] = {}
        payoffs, parts, end = [], [], 0
        for infoset_supports, (stage, _) in self.infoset_supports.items():
            row, guess, payoff = infoset_supports.payoffs(stage)
            if (key := stage if payoff is stage.payoff else infoset_supports) not in starts:
                starts[key], end = end, end + payoff.size
                payoffs.append(payoff.ravel())
            sizes = infoset_supports.states.sizes, infoset_supports.guesses.sizes
            parts.append([sizes[0], starts[key] + row, sizes[1], guess.astype(np.uint32)])
        states, row, guesses, guess = _join(parts)
        indices = first_slot, first_choice, offsets(states), row, offsets(guesses)
        unsigned = (index.view(np.uint64) for index in indices)
        return ObserverSide._make([doubt, *unsigned, guess, np.concatenate(payoffs)])


def _join(parts: list[list[NDArray[Any]]]) -> list[NDArray[Any]]:
    """Concatenate column by column, letting go of each part as it is copied."""
    return [np.concatenate([part.pop(0) for part in parts]) for _ in range(len(parts[0]))]
