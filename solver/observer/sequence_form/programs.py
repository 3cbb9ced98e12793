"""A slice as linear programs over the occupancy measure x, one column for each decision."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from feint.solver.core import highs
from feint.solver.core.arrays import Floats, Ints, Ragged, owners
from feint.solver.observer.model import Model
from feint.solver.observer.sequence_form.kernels import ObserverSide, SwarmSide
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.partition import partition
from feint.solver.observer.sequence_form.slices import Block, Slice, build_slice


class Flows(NamedTuple):
    """A block's decisions, as matrices from the vectors' entries to them."""

    decisions: slice  # in the policy
    reward: Floats
    nodes: Ints  # the entries that are the block's swarm nodes
    leaves: sparse.csr_array  # [entry, decision] 1 at the decision's own node
    enters: sparse.csr_array  # [entry, decision] the share that goes to a slot or a next node


def flows(piece: Slice, block: Block) -> Flows:
    """Spell out the patterns of a block's memories."""
    side = SwarmSide._make(a.view(np.int64) if a.dtype == np.uint64 else a for a in piece.swarm)
    memories = np.arange(*block.memories)
    node, index = Ragged(side.first_node, side.first_node).positions(side.pattern[memories])
    nodes = side.node_shift[memories[index]] + node
    d, at = Ragged(side.first_decision, side.slot).positions(node)
    z, column = memories[index[at]], np.arange(len(d))
    other, by = Ragged(side.first_other, side.other_target).positions(d)
    firsts = side.slot_shift[z] + side.slot[d], side.target_shift[z] + side.target[d]
    rows = np.concatenate([*firsts, side.target_shift[z[by]] + side.other_target[other]])
    shares = np.concatenate([side.slot[d] > 0, side.chance[d], side.other_chance[other]])
    shape, first = (piece.entries, len(d)), int(side.decision_shift[z[0]] + d[0])
    enters = sparse.csr_array((shares, (rows, np.concatenate([column, column, by]))), shape)
    enters.eliminate_zeros()
    leaves = sparse.csr_array((np.ones(len(d)), (nodes[at], column)), shape)
    return Flows(slice(first, first + len(d)), side.reward[d], nodes, leaves, enters)


def _program(
    gain: Floats, floor: Floats, low: Floats, high: Floats, matrix: sparse.sparray
) -> highs.Program:
    columns = matrix.tocsc()
    return highs.Program(gain, floor, low, high, columns.indptr, columns.indices, columns.data)


def game_program(model: Model, graph: MemoryGraph, unit: float = 1.0) -> highs.Program:
    """The sequence-form linear program of a game, with payoffs divided by `unit`."""
    return slice_program(build_slice(graph, partition(graph, 1), 0, 1), model.prior, unit)


def slice_program(piece: Slice, prior: Floats, unit: float, margin: float = 0) -> highs.Program:
    """The whole game, from a slice that holds all of it, with payoffs divided by `unit`.

    Maximise reward·x + Σ u[watcher] where x is an occupancy measure, and u[w] is at most what each
    guess pays on the mass that reaches w. Those are the last rows, in the order of the observer's
    policy, and their duals are that policy. Each term rises by `margin` of its size.
    """
    swarm = flows(piece, piece.blocks[0])
    side = ObserverSide._make(
        a.astype(np.int64) if a.dtype.kind == "u" else a for a in piece.observer
    )
    guess, watcher = Ragged(side.first_guess, side.guess).positions(side.doubt)
    state, choice = Ragged(side.first_state, side.row).positions(side.doubt[watcher])
    slot = (side.first_slot - side.first_state[side.doubt])[watcher[choice]] + state
    paid = side.payoff[side.row[state] + side.guess[guess[choice]]] / unit
    paid, reward = (x + margin * abs(x) for x in (paid, swarm.reward / unit))
    pays = sparse.csr_array((paid, (choice, slot)), (len(guess), piece.entries))
    counts = np.diff(side.first_guess)[side.doubt]
    bounded = sparse.csr_array(
        (np.ones(len(guess)), (np.arange(len(guess)), owners(counts))), (len(guess), len(counts))
    )
    matrix = sparse.block_array(
        [[(swarm.leaves - swarm.enters)[swarm.nodes], None], [-pays @ swarm.enters, bounded]]
    )
    source = np.zeros(len(swarm.nodes))
    source[: len(prior)] = prior
    return _program(
        np.append(reward, np.ones(len(counts))),
        np.append(np.zeros(len(swarm.reward)), np.full(len(counts), -np.inf)),
        np.append(source, np.full(len(guess), -np.inf)),
        np.append(source, np.zeros(len(guess))),
        matrix,
    )


class BlockProgram:
    """One block of the swarm's best-response LP, given the values of all that lies outside it.

    Every node of the block's first stage gets mass 1, so that its dual is its value.
    """

    def __init__(self, piece: Slice, block: Block, unit: float) -> None:
        self.flows, self.unit, self.entries = flows(piece, block), unit, slice(*block.entries)
        nodes = self.flows.nodes
        source = 1.0 * (np.arange(len(nodes)) < block.entries[1] - block.entries[0])
        zero = np.zeros(len(self.flows.reward))
        balance = (self.flows.leaves - self.flows.enters)[nodes]
        self.solver = highs.new_solver(solver="simplex", simplex_strategy=4)  # primal: costs change
        highs.load(self.solver, _program(zero, zero, source, source, balance))

    def respond(self, value: Floats, policy: Floats) -> None:
        """Store the best response in `policy`, and the first stage's values in `value`."""
        value[self.flows.nodes] = 0
        gain = (self.flows.reward + value @ self.flows.enters) / self.unit
        columns = np.arange(len(gain), dtype=np.int32)
        highs.require(self.solver.changeColsCost(len(gain), columns, gain), "the new costs")
        found = highs.solve(self.solver)
        policy[self.flows.decisions] = np.maximum(found[0], 0)
        value[self.entries] = found[1][: self.entries.stop - self.entries.start] * self.unit
