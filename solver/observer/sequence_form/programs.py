"""The sequence form as sparse matrices, and the linear programs on it.

The swarm's strategy is its occupancy measure (realisation plan) x, with an entry for each decision.
The observer's is y, with an entry for each choice. The swarm earns r·x + y·Ax, where

    Ex = e,  x ≥ 0    what leaves each swarm node is what enters it, or its prior probability
    Fy = 1,  y ≥ 0    the guesses at each information set have probability 1 in all
"""

from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from feint.solver.core import highs
from feint.solver.core.arrays import Floats, Ints, Ragged
from feint.solver.observer.model import Model
from feint.solver.observer.sequence_form.kernels import ObserverArrays, SwarmArrays
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.partition import partition
from feint.solver.observer.sequence_form.slices import Block, Slice, build_slice

_Arrays = TypeVar("_Arrays", SwarmArrays, ObserverArrays)


def game_program(model: Model, graph: MemoryGraph, unit: float = 1.0) -> highs.Program:
    """The linear program whose maximum is a game's value, divided by `unit`."""
    return SequenceForm.of_game(model, graph, unit).program()


class SequenceForm(NamedTuple):
    r: Floats  # [decision]
    A: sparse.csr_array  # [choice, decision]
    E: sparse.csr_array  # [node, decision]
    e: Floats  # [node]
    F: sparse.csr_array  # [information set, choice]

    @classmethod
    def of_game(cls, model: Model, graph: MemoryGraph, unit: float = 1.0) -> "SequenceForm":
        return cls.of_slice(build_slice(graph, partition(graph, 1), 0), model.prior, unit)

    @classmethod
    def of_slice(
        cls, whole: Slice, prior: Floats, unit: float, margin: float = 0
    ) -> "SequenceForm":
        """Each reward and payoff is divided by `unit`, and raised by `margin` of its size."""
        swarm, side = _decisions(whole, whole.blocks[0]), _signed(whole.observer)
        guess, infoset = Ragged(side.first_guess, side.guess).positions(side.support)
        state, choice = Ragged(side.first_state, side.row).positions(side.support[infoset])
        slot = (side.first_slot - side.first_state[side.support])[infoset[choice]] + state
        payoff = side.payoff[side.row[state] + side.guess[guess[choice]]]
        payoff, reward = (x + margin * abs(x) for x in (payoff / unit, swarm.reward / unit))
        pays = sparse.csr_array((payoff, (choice, slot)), (len(guess), whole.entries))
        return cls(
            r=reward,
            A=pays @ swarm.enters,
            E=swarm.balance,
            e=np.pad(prior, (0, len(swarm.nodes) - len(prior))),
            F=_incidence(infoset, len(side.support)),
        )

    def program(self) -> highs.Program:
        """The whole game, where u is what the observer must pay at each information set.

            maximise  r·x + Σ u   with   Ex = e,   Fᵀu − Ax ≤ 0,   x ≥ 0

        The columns are x and then u. The duals of the inequalities, which come last, are y.
        """
        infosets, choices = self.F.shape
        return _program(
            sparse.block_array([[self.E, None], [-self.A, self.F.T]]),
            gain=np.append(self.r, np.ones(infosets)),
            floor=np.append(np.zeros(len(self.r)), np.full(infosets, -np.inf)),
            low=np.append(self.e, np.full(choices, -np.inf)),
            high=np.append(self.e, np.zeros(choices)),
        )

    def swarm_response(self, y: Floats) -> highs.Program:
        """maximise  (r + Aᵀy)·x   with   Ex = e,   x ≥ 0"""
        return _standard_form(self.r + y @ self.A, self.E, self.e)

    def observer_response(self, x: Floats) -> highs.Program:
        """maximise  −y·Ax   with   Fy = 1,   y ≥ 0"""
        return _standard_form(-(self.A @ x), self.F, np.ones(self.F.shape[0]))


class BlockProgram:
    """The swarm's best response in one block, given the values v of its slots and of later nodes.

        maximise  (r + v·enters)·x   with   Ex = 1 at the block's first stage and 0 after,   x ≥ 0

    Every node of the first stage is reached, so the dual of its row is its value.
    """

    def __init__(self, piece: Slice, block: Block, unit: float) -> None:
        self.decisions, self.unit = _decisions(piece, block), unit
        self.roots = np.arange(*block.entries)
        source = 1.0 * (np.arange(len(self.decisions.nodes)) < len(self.roots))
        self.solver = highs.new_solver(solver="simplex", simplex_strategy=4)  # primal: costs change
        no_gain = np.zeros(len(self.decisions.reward))
        highs.load(self.solver, _standard_form(no_gain, self.decisions.balance, source))

    def respond(self, value: Floats, policy: Floats) -> None:
        """Store the best response in `policy`, and the first stage's values in `value`."""
        value[self.decisions.nodes] = 0
        gain = (self.decisions.reward + value @ self.decisions.enters) / self.unit
        columns = np.arange(len(gain), dtype=np.int32)
        highs.require(self.solver.changeColsCost(len(gain), columns, gain), "the new costs")
        x, duals = highs.solve(self.solver)
        policy[self.decisions.first :][: len(x)] = np.maximum(x, 0)
        value[self.roots] = duals[: len(self.roots)] * self.unit


class _BlockDecisions(NamedTuple):
    first: int  # in the slice's policy
    reward: Floats
    nodes: Ints  # the entries that are the block's swarm nodes
    enters: sparse.csr_array  # [entry, decision] the probability of going to a slot or a node
    balance: sparse.csr_array  # [node, decision] E: what leaves a node, less what enters it


def _decisions(piece: Slice, block: Block) -> _BlockDecisions:
    """The patterns of a block's memories, written out for each memory."""
    side, memories = _signed(piece.swarm), np.arange(*block.memories)
    node, index = Ragged(side.first_node, side.first_node).positions(side.pattern[memories])
    nodes = side.node_shift[memories[index]] + node
    d, own_node = Ragged(side.first_decision, side.slot).positions(node)
    memory, column = memories[index[own_node]], np.arange(len(d))
    other, other_column = Ragged(side.first_other, side.other_target).positions(d)
    rows = [
        side.slot_shift[memory] + side.slot[d],
        side.target_shift[memory] + side.target[d],
        side.target_shift[memory[other_column]] + side.other_target[other],
    ]
    chances = np.concatenate([side.slot[d] > 0, side.chance[d], side.other_chance[other]])
    places = np.concatenate(rows), np.concatenate([column, column, other_column])
    enters = sparse.csr_array((chances, places), (piece.entries, len(d)))
    enters.eliminate_zeros()
    return _BlockDecisions(
        first=int(side.decision_shift[memory[0]] + d[0]),
        reward=side.reward[d],
        nodes=nodes,
        enters=enters,
        balance=_incidence(own_node, len(nodes)) - enters[nodes],
    )


def _signed(side: _Arrays) -> _Arrays:
    """NumPy turns a sum of signed and unsigned 64-bit integers into a float."""
    unsigned = {name: a for name, a in side._asdict().items() if a.dtype == np.uint64}
    return side._replace(**{name: a.view(np.int64) for name, a in unsigned.items()})


def _incidence(row: Ints, rows: int) -> sparse.csr_array:
    """Column j has a 1 in row[j]."""
    return sparse.csr_array((np.ones(len(row)), (row, np.arange(len(row)))), (rows, len(row)))


def _standard_form(gain: Floats, matrix: sparse.sparray, total: Floats) -> highs.Program:
    return _program(matrix, gain=gain, floor=np.zeros(len(gain)), low=total, high=total)


def _program(matrix: sparse.sparray, **vectors: Floats) -> highs.Program:
    columns = matrix.tocsc()
    return highs.Program(start=columns.indptr, row=columns.indices, value=columns.data, **vectors)
