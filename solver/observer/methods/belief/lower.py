"""The lower backup at a belief b: the swarm's best stage that goes on only to its known nodes.

Next node n has the belief b_n and the lower value L_n. A *corner* is the best node whose belief is
one state s' alone, and has the value C_s'. With x_m the probability of making move m, in its state
s_m, and λ_on that of showing o and going on to node n, the linear program is

    maximise    Σ_m x_m (reward_m + Σ_s' P(s' | m) C_s') + Σ_o u_o + Σ_on λ_on (L_n − C·b_n)
    subject to  Σ_{m in s} x_m = b_s                             for each state s,
                u_o ≤ Σ_{m shows o} x_m payoff[s_m, g]           for each observation o and guess g,
                Σ_n λ_on b_n(s') ≤ Σ_{m shows o} x_m P(s' | m)   for each o and next state s',

over x ≥ 0, λ ≥ 0 and u. Mass that no node takes goes to the corners.

The program has only the cells that it is given, such as those that the upper solution shows. The
columns λ are generated as their reduced gains turn positive. Each observation of the solution
becomes a swarm node of its own, since together those span more beliefs than their sum would.
"""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, pasted
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import SwarmNodes
from feint.solver.observer.methods.belief.blocks import (
    GUESS,
    VIOLATION,
    ZERO,
    Blocks,
    ValueToGo,
    add_guesses,
    add_option,
    arrive,
    earns,
    next_support_of,
    scan,
)
from feint.solver.observer.methods.belief.compiling import entry_point, opaque, reference, routine
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.sparse import COLUMNS
from feint.solver.observer.methods.belief.tableau import (
    TOLERANCE,
    add_column,
    add_row,
    clear,
    has_room,
    put,
    solve,
)
from feint.solver.observer.methods.belief.upper import StagePlay

_MOST_ROUNDS = 50  # only a guard against cycling, since any round's solution gives valid nodes
_FIRST_COLUMNS, _COLUMNS_AT_ONCE = (
    opaque(8),
    opaque(4),
)  # for each cell, before and after each round
_FEW_GUESSES = 3  # up to which a cell has all their rows from the start
_MOST_TRANSITIONS = 2**24  # in one call; nodes beyond them are dropped
_BARRED = 1e200  # the price of a next state that a cell cannot lead to


class LowerSolutions(NamedTuple):
    nodes: SwarmNodes
    entry: Ints  # [node] its entry of the play's cells
    gap: Floats  # [entry of the play's arriving mass] its share of the gap at its belief


class _Layout(NamedTuple):
    """The rows and columns of one program that are not in its blocks."""

    belief: Floats  # [state of the stage] its mass
    state_row: Ints  # [state of the stage]
    next_row: Ints  # [block, state of its next support] its row, or -1 if it is out of reach
    weights: Floats
    taken: Floats
    dust: float  # a share of a next state that is too small to be sent to its corner


def lower_backups(
    shapes: ProgramShapes,
    ahead: ValueToGo,
    dust: float,
    beliefs: Distributions,
    play: StagePlay,
    blocks: Blocks,
) -> LowerSolutions:
    """The nodes that make up each belief, in the cells of its play.

    Where the play has arriving mass, the gap at the belief is by duality at most the sum of that
    mass times the difference between the upper solution's α and this program's prices.
    """
    cells, states, widest = play.cells.items, len(shapes.stage.payoff), shapes.widest
    count, moves = len(cells), (shapes.columns.start[cells + 1] - shapes.columns.start[cells]).sum()
    each = widest * (widest + 1)  # a vertex has at most one λ for each of a cell's rows
    entries = min(count * each, _MOST_TRANSITIONS + each)
    layout = _Layout(
        belief=np.zeros(states),
        state_row=np.empty(states, np.int64),
        next_row=np.empty((play.cells.sizes.max(initial=0), widest), np.int64),
        weights=np.empty(widest + 1),
        taken=np.empty(widest),
        dust=dust,
    )
    nodes = SwarmNodes(
        beliefs=Distributions.with_room(count, moves),
        moves=Distributions.with_room(count, moves),
        transitions=Distributions.with_room(count, entries),
        next_state=np.empty(entries, np.int64),
    )
    found = LowerSolutions(
        nodes=nodes, entry=np.empty(count, np.int64), gap=np.zeros(len(play.alpha))
    )
    count = _back_up_all(shapes, ahead, beliefs, play, blocks, layout, found)
    transitions = nodes.transitions.first(count)
    nodes = SwarmNodes(
        beliefs=nodes.beliefs.first(count),
        moves=nodes.moves.first(count),
        transitions=transitions,
        next_state=nodes.next_state[: len(transitions.items)],
    )
    return LowerSolutions(nodes=nodes, entry=found.entry[:count], gap=found.gap)


@entry_point
def _back_up_all(
    shapes: ProgramShapes,
    ahead: ValueToGo,
    beliefs: Distributions,
    play: StagePlay,
    blocks: Blocks,
    layout: _Layout,
    found: LowerSolutions,
) -> int:
    """Returns the number of nodes."""
    to_shapes, to_ahead, to_beliefs = reference(shapes), reference(ahead), reference(beliefs)
    to_play, to_blocks, to_layout = reference(play), reference(blocks), reference(layout)
    to_nodes, count = reference(found).nodes, ZERO
    for task in range(len(play.cells.start) - 1):
        if not _back_up(to_blocks, to_layout, to_shapes, to_ahead, to_beliefs, to_play, task):
            continue
        _write_gaps(found.gap, to_blocks, to_layout, to_shapes, to_ahead, to_play, task)
        for block in range(blocks.entered[0]):
            if _write_node(to_nodes, count, to_blocks, block, to_layout, to_shapes, to_ahead):
                found.entry[count] = play.cells.start[task] + block
                count += 1
    return int(count)


@pasted
def _back_up(
    blocks: Blocks,
    layout: _Layout,
    shapes: ProgramShapes,
    ahead: ValueToGo,
    beliefs: Distributions,
    play: StagePlay,
    task: int,
) -> bool:
    """Whether the program holds a solution."""
    program, first, solved = blocks.program, play.cells.start[task], True
    clear(program)
    blocks.entered[0] = 0
    for k in range(beliefs.start[task], beliefs.start[task + 1]):
        layout.belief[beliefs.items[k]] = beliefs.weight[k]
        layout.state_row[beliefs.items[k]] = add_row(program, beliefs.weight[k])
    for entry in range(first, play.cells.start[task + 1]):
        solved = solved and _enter(blocks, layout, shapes, ahead, play.cells.items[entry])
    for k in range(beliefs.start[task], beliefs.start[task + 1]):
        layout.belief[beliefs.items[k]] = 0
    if not solved or not blocks.entered[0]:
        return False
    for block in range(blocks.entered[0]):  # before there are prices, the upper α is the best guess
        begin, end = play.arriving.start[first + block], play.arriving.start[first + block + 1]
        for k in range(begin, end):
            level = ahead.level[play.arriving.items[k]]
            layout.weights[k - begin] = (play.alpha[k] - level) / ahead.unit
        if end > begin:
            _add_nodes(blocks, block, layout, shapes, ahead, _BARRED**0.5, _FIRST_COLUMNS)
    for rounds_left in range(_MOST_ROUNDS, -1, -1):
        if not solve(program):
            return False
        added = 0
        for block in range(blocks.entered[0] if rounds_left else 0):
            states = next_support_of(shapes, blocks.cell[block])[1]
            mass = arrive(blocks, shapes, block, layout.taken[:states])
            if mass > 0:
                added += add_guesses(blocks, shapes, ahead, block, mass)
            for i in range(states):
                layout.weights[i] = program.sparse.dual[max(layout.next_row[block, i], 0)]
            bar = -(ahead.slack + VIOLATION)
            added += _add_nodes(blocks, block, layout, shapes, ahead, bar, _COLUMNS_AT_ONCE)
        if not added:
            break
    return True


@pasted
def _enter(
    blocks: Blocks, layout: _Layout, shapes: ProgramShapes, ahead: ValueToGo, cell: int
) -> bool:
    """Add a cell's block, with the moves that the belief allows. Says whether there was room."""
    program, stage, block, guesses = blocks.program, shapes.stage, blocks.entered[0], shapes.guesses
    successors, next_row = stage.successors, layout.next_row[block]
    blocks.entered[0], blocks.cell[block] = block + 1, cell
    blocks.start[block], guess = program.sparse.tally[COLUMNS], guesses.items[guesses.start[cell]]
    for i in range(next_support_of(shapes, cell)[1]):
        next_row[i] = -1
    for j in range(shapes.columns.start[cell], shapes.columns.start[cell + 1]):
        move = shapes.columns.items[j]
        first, end = successors.start[move], successors.start[move + 1]
        if layout.belief[stage.state[move]] == 0:
            continue
        if not has_room(program, end - first + 2, end - first + 1):
            return False
        for k in range(first, end):
            if next_row[shapes.next_row[k]] < 0:
                next_row[shapes.next_row[k]] = add_row(program, 0.0)
        put(program, layout.state_row[stage.state[move]], 1.0)
        for k in range(first, end):
            put(program, next_row[shapes.next_row[k]], -successors.weight[k])
        paid = earns(shapes, ahead, move, GUESS, guess)
        column = add_column(program, ahead.gain[move] + paid)
        blocks.move[column], blocks.at_base[column, GUESS], blocks.block[column] = move, paid, -1
    blocks.end[block] = add_column(program, -1.0)
    blocks.block[blocks.end[block]] = -1
    if guesses.start[cell + 1] - guesses.start[cell] <= _FEW_GUESSES:
        for k in range(guesses.start[cell] + 1, guesses.start[cell + 1]):
            add_option(blocks, shapes, ahead, block, GUESS, guesses.items[k])
    return True


@routine
def _add_nodes(
    blocks: Blocks,
    block: int,
    layout: _Layout,
    shapes: ProgramShapes,
    ahead: ValueToGo,
    bar: float,
    most: int,
) -> int:
    """Add the columns λ that gain most at the prices in `layout.weights`, and count them."""
    program, next_row, weights = blocks.program, layout.next_row[block], layout.weights
    support, states = next_support_of(shapes, blocks.cell[block])
    nodes = ahead.nodes.start[support + 1] - ahead.nodes.start[support]
    for i in range(states):
        weights[i] = weights[i] if next_row[i] >= 0 else _BARRED
    weights[states] = -1.0  # the last row of the table is L_n − C·b_n
    found = scan(blocks, ahead, support, weights[: states + 1], bar, most)
    for n in range(found):
        if not has_room(program, 1, states):
            return n
        first = ahead.start[support] + blocks.found[n]
        for i in range(states):
            if ahead.table[first + i * nodes] > 0:
                put(program, next_row[i], ahead.table[first + i * nodes])
        column = add_column(program, ahead.table[first + states * nodes])
        blocks.block[column], blocks.node[column] = block, blocks.found[n]
    return found


@routine
def _write_gaps(
    gap: Floats,
    blocks: Blocks,
    layout: _Layout,
    shapes: ProgramShapes,
    ahead: ValueToGo,
    play: StagePlay,
    task: int,
) -> None:
    arriving, dual = play.arriving, blocks.program.sparse.dual
    for block in range(blocks.entered[0]):
        entry = play.cells.start[task] + block
        for k in range(arriving.start[entry], arriving.start[entry + 1]):
            row = layout.next_row[block, k - arriving.start[entry]]
            if row >= 0:
                price = ahead.level[arriving.items[k]] + dual[row] * ahead.unit
                gap[k] = arriving.weight[k] * (play.alpha[k] - price)


@routine
def _write_node(
    nodes: SwarmNodes,
    n: int,
    blocks: Blocks,
    block: int,
    layout: _Layout,
    shapes: ProgramShapes,
    ahead: ValueToGo,
) -> bool:
    """Write a block as node n, if it has mass. Its transitions from each next state sum to 1,
    however inexact the solution is."""
    sparse, stage = blocks.program.sparse, shapes.stage
    support, states = next_support_of(shapes, blocks.cell[block])
    arriving, taken, x = layout.weights[:states], layout.taken, sparse.x
    total = arrive(blocks, shapes, block, arriving)
    room = len(nodes.next_state) - nodes.transitions.start[n]
    if total == 0 or room < states * (states + 1):
        return False
    beliefs, moves, transitions = nodes.beliefs, nodes.moves, nodes.transitions
    b, m = beliefs.start[n], moves.start[n]
    for j in range(blocks.start[block], blocks.end[block]):  # these are in the order of states
        if x[j] > TOLERANCE:
            state = stage.state[blocks.move[j]]
            if b == beliefs.start[n] or beliefs.items[b - 1] != state:
                beliefs.items[b], b = state, b + 1
            layout.belief[state] += x[j]
            moves.items[m], moves.weight[m], m = blocks.move[j], x[j], m + 1
    beliefs.start[n + 1], moves.start[n + 1] = b, m
    for k in range(moves.start[n], m):
        moves.weight[k] /= layout.belief[stage.state[moves.items[k]]]
    for k in range(beliefs.start[n], b):
        beliefs.weight[k], layout.belief[beliefs.items[k]] = (
            layout.belief[beliefs.items[k]] / total,
            0.0,
        )
    serving, k, room = ahead.nodes.start[support], transitions.start[n], states
    count = ahead.nodes.start[support + 1] - serving
    for i in range(states):
        taken[i] = 0
    for j in range(sparse.tally[COLUMNS]):  # node n takes λ_on b_n(s') of each next state
        if blocks.block[j] == block and x[j] > TOLERANCE and room:
            room -= 1
            for i in range(states):
                share = x[j] * ahead.table[ahead.start[support] + i * count + blocks.node[j]]
                if share > 0:
                    transitions.items[k] = ahead.nodes.items[serving + blocks.node[j]]
                    transitions.weight[k], nodes.next_state[k], k = share, i, k + 1
                    taken[i] += share
    fit = 1.0  # mass out of place can be dear, so nodes that take slightly too much all take less
    for i in range(states):
        if layout.dust * total < taken[i] - arriving[i] < TOLERANCE * taken[i]:
            fit = min(fit, arriving[i] / taken[i])
    for j in range(transitions.start[n], k):
        transitions.weight[j] *= fit
    next_states = shapes.next_supports.items[shapes.next_supports.start[support] :]
    for i in range(states):  # and the corners take what is left
        taken[i] *= fit
        if arriving[i] - taken[i] > layout.dust * arriving[i]:
            transitions.items[k], nodes.next_state[k] = ahead.usual[next_states[i]], i
            transitions.weight[k], taken[i], k = arriving[i] - taken[i], arriving[i], k + 1
    transitions.start[n + 1] = k
    for j in range(transitions.start[n], k):
        transitions.weight[j] /= taken[nodes.next_state[j]]
        nodes.next_state[j] = next_states[nodes.next_state[j]]
    return True
