"""The lower backup at a belief b: the swarm's best stage that goes on only to its known nodes.

Next node n has the belief b_n and the lower value L_n. A *corner* is the best node whose belief is
one state s' alone, and has the value C_s'. With x_m the probability of making move m, in its state
s_m, and λ_on that of showing o and going on to node n, the linear program is

    maximise    Σ_m x_m (reward_m + Σ_s' P(s' | m) C_s') + Σ_o u_o + Σ_on λ_on (L_n − C·b_n)
    subject to  Σ_{m in s} x_m = b_s                             for each state s,
                u_o ≤ Σ_{m shows o} x_m payoff[s_m, g]           for each observation o and guess g,
                Σ_n λ_on b_n(s') ≤ Σ_{m shows o} x_m P(s' | m)   for each o and next state s',

over x ≥ 0, λ ≥ 0 and u. Mass that no node takes goes to the corners. As in the upper program, u_o
is written as its bound by the first guess, less a shortfall z ≥ 0.

The program has only the observations that the upper solution or the best swarm controller shows.
The columns λ are generated as their reduced gains turn positive. Each observation of the solution
becomes a swarm node of its own, since together those span more beliefs than their sum would.
"""

from typing import NamedTuple

import highspy
import numpy as np

from feint.solver.core import highs
from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, inlined, kernel
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import StageArrays, SwarmNodes
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.stage_bounds import SuccessorBeliefs
from feint.solver.observer.methods.belief.upper import (
    TOLERANCE,
    VIOLATION,
    NextAlphas,
    UpperSolution,
)

_MOST_ROUNDS = 50  # only a guard against cycling, since any round's solution gives valid nodes
_FIRST_COLUMNS, _COLUMNS_AT_ONCE = 12, 4  # for each cell, before the first round and after each


class NextValues(NamedTuple):
    """The next stage's swarm nodes and their lower values."""

    beliefs: Distributions  # [node] b_n
    excess: Floats  # [node] L_n − C·b_n
    candidates: Ragged  # next support -> the nodes within it whose excess is positive
    corner: Ints  # [next state] its node
    corner_value: Floats  # [next state] C, less the same constant as `NextAlphas.alpha`


class LowerLayout(NamedTuple):
    """The rows and columns of one program. The first rows are the states."""

    cells: Ints  # [cell] its index in `ProgramShapes`
    columns: Ragged  # cell -> its columns x, as indices in `ProgramShapes`
    guess_row: Ints  # [cell] the row of its second guess, which the others follow
    next_row: Ints  # [cell, next state] its row, or -1 if the cell cannot lead there
    rows: int
    entries: int  # at most


def solve_lower(
    solver: highspy.Highs,
    shapes: ProgramShapes,
    support: int,
    belief: Floats,
    shown: Flags,
    upper: UpperSolution,
    alphas: NextAlphas,
    ahead: NextValues,
) -> tuple[SwarmNodes, SuccessorBeliefs]:
    """New nodes, and where to search next. `shown` marks the best controller's observations."""
    layout = _layout(shapes, support, belief, upper.mass, shown, len(ahead.corner))
    unit = alphas.unit
    program = _first_program(shapes, layout, belief, ahead.corner_value, unit)
    highs.load(solver, program._replace(gain=program.gain.clip(alphas.least_gain)))
    arriving, alpha = _upper_play(shapes, support, layout, upper, alphas.alpha, ahead.corner_value)
    next_support = shapes.next_support[shapes.cells.items[layout.cells]]
    # Before there are duals, the upper solution's α is the best estimate of them.
    new = _best_nodes(layout.next_row, next_support, ahead, alpha, -np.inf, _FIRST_COLUMNS)
    added, threshold = [new[:0]], (alphas.slack + VIOLATION) * unit
    for _ in range(_MOST_ROUNDS):
        if len(new):
            columns = _node_columns(layout.next_row, ahead.beliefs, new)
            gain, zero = ahead.excess[new[:, 1]] / unit, np.zeros(len(new))
            done = solver.addCols(len(new), gain, zero, zero + np.inf, len(columns.items), *columns)
            highs.require(done, "columns")
            added.append(new)
        solution, duals = highs.solve(solver)
        price = np.append(duals * unit, 0.0)[layout.next_row]
        new = _best_nodes(layout.next_row, next_support, ahead, price, threshold, _COLUMNS_AT_ONCE)
        if not len(new):
            break
    moves = Ragged(layout.columns.start, shapes.columns.items[layout.columns.items])
    nodes = _swarm_nodes(shapes.stage, moves, ahead, np.concatenate(added), solution)
    return nodes, _successor_beliefs(next_support, arriving, alpha - price)


@kernel
def _room(rows: int, entries: int) -> Distributions:
    """Sparse rows to be filled in order. Until `_filled`, start[-1] counts the entries so far."""
    start, items = np.zeros(rows + 2, np.int64), np.empty(entries, np.int64)
    return Distributions(start=start, items=items, weight=np.empty(entries))


@inlined
def _put(rows: Distributions, item: int, weight: float) -> None:
    rows.items[rows.start[-1]], rows.weight[rows.start[-1]] = item, weight
    rows.start[-1] += 1


@inlined
def _end_row(rows: Distributions, row: int) -> None:
    rows.start[row + 1] = rows.start[-1]


@kernel
def _filled(rows: Distributions, count: int) -> Distributions:
    start, end = rows.start[: count + 1], rows.start[count]
    return Distributions(start=start, items=rows.items[:end], weight=rows.weight[:end])


@kernel
def _layout(
    shapes: ProgramShapes,
    support: int,
    belief: Floats,
    mass: Floats,
    shown: Flags,
    next_states: int,
) -> LowerLayout:
    """Chooses the cells and the moves that the belief allows, and numbers the rows."""
    columns, guesses, successors = shapes.columns, shapes.guesses, shapes.stage.successors
    first, end = shapes.cells.start[support], shapes.cells.start[support + 1]
    cells, count = np.empty(end - first, np.int64), 0
    start, kept = np.zeros(end - first + 1, np.int64), np.empty(len(mass), np.int64)
    for cell in range(first, end):
        total, n = 0.0, start[count]
        for j in range(columns.start[cell], columns.start[cell + 1]):
            total, kept[n] = total + mass[j - columns.start[first]], j
            n += belief[shapes.row[j]] > 0
        if n > start[count] and (total > TOLERANCE or shown[shapes.cells.items[cell]]):
            cells[count], start[count + 1] = cell, n
            count += 1
    guess_row, next_row = np.empty(count, np.int64), np.full((count, next_states), -1)
    rows, entries = len(belief), 0
    for c in range(count):
        choices = guesses.start[cells[c] + 1] - guesses.start[cells[c]]
        guess_row[c], rows = rows, rows + choices - 1
        for i in range(start[c], start[c + 1]):
            move = columns.items[kept[i]]
            entries += 2 * choices + successors.start[move + 1] - successors.start[move]
            for k in range(successors.start[move], successors.start[move + 1]):
                if next_row[c, successors.items[k]] < 0:
                    next_row[c, successors.items[k]], rows = rows, rows + 1
    return LowerLayout(
        cells=cells[:count],
        columns=Ragged(start[: count + 1], kept[: start[count]]),
        guess_row=guess_row,
        next_row=next_row,
        rows=rows,
        entries=entries,
    )


@kernel
def _first_program(
    shapes: ProgramShapes, layout: LowerLayout, belief: Floats, corner_value: Floats, unit: float
) -> highs.Program:
    """The program with the columns x and z, and none of λ yet."""
    stage, guesses, successors = shapes.stage, shapes.guesses, shapes.stage.successors
    cells, moves = len(layout.cells), len(layout.columns.items)
    gain, matrix = np.full(moves + cells, -1.0), _room(moves + cells, layout.entries)
    for c, cell in enumerate(layout.cells):
        guess = guesses.items[guesses.start[cell] : guesses.start[cell + 1]]
        for column in range(layout.columns.start[c], layout.columns.start[c + 1]):
            move = shapes.columns.items[layout.columns.items[column]]
            payoff = stage.payoff[stage.state[move]]
            earned = stage.reward[move] + payoff[guess[0]]
            _put(matrix, shapes.row[layout.columns.items[column]], 1.0)  # Σ x_m = b_s
            for g in range(1, len(guess)):  # Σ x_m (the first guess's payoff − g's) − z ≤ 0
                saving = payoff[guess[0]] - payoff[guess[g]]
                if saving != 0:
                    _put(matrix, layout.guess_row[c] + g - 1, saving / unit)
            for k in range(successors.start[move], successors.start[move + 1]):
                s, chance = successors.items[k], successors.weight[k]
                _put(matrix, layout.next_row[c, s], -chance)  # Σ λ b_n(s') − Σ x_m P(s' | m) ≤ 0
                earned += chance * corner_value[s]
            gain[column] = earned / unit
            _end_row(matrix, column)
    for c, cell in enumerate(layout.cells):
        for g in range(guesses.start[cell + 1] - guesses.start[cell] - 1):
            _put(matrix, layout.guess_row[c] + g, -1.0)
        _end_row(matrix, moves + c)
    low, high = np.full(layout.rows, -np.inf), np.zeros(layout.rows)
    for s in range(len(belief)):
        low[s] = high[s] = belief[s]
    start, row, value = _filled(matrix, len(gain))
    floor = np.zeros(len(gain))
    return highs.Program(
        gain=gain, floor=floor, low=low, high=high, start=start, row=row, value=value
    )


@kernel
def _node_columns(next_row: Ints, beliefs: Distributions, pairs: Ints) -> Distributions:
    """The column λ_on of each (cell, node) pair: b_n, in the rows of the cell's next states."""
    entries = 0
    for node in pairs[:, 1]:
        entries += beliefs.start[node + 1] - beliefs.start[node]
    columns = _room(len(pairs), entries)
    for i in range(len(pairs)):
        for k in range(beliefs.start[pairs[i, 1]], beliefs.start[pairs[i, 1] + 1]):
            _put(columns, next_row[pairs[i, 0], beliefs.items[k]], beliefs.weight[k])
        _end_row(columns, i)
    return columns


@kernel
def _best_nodes(
    next_row: Ints,
    next_support: Ints,
    ahead: NextValues,
    price: Floats,
    threshold: float,
    most: int,
) -> Ints:
    """(cell, node) pairs: each cell's `most` best reduced gains, excess_n − price·b_n, that pass
    the threshold."""
    pairs, n = np.empty((most * len(price), 2), np.int64), 0
    beliefs, candidates = ahead.beliefs, ahead.candidates
    gains, cost = np.empty(most), np.empty(price.shape[1])
    for c in range(len(price)):
        for s in range(len(cost)):
            cost[s] = price[c, s] if next_row[c, s] >= 0 else np.inf
        found, to_beat, support = 0, threshold, next_support[c]
        for i in range(candidates.start[support], candidates.start[support + 1]):
            node = candidates.items[i]
            gain = ahead.excess[node]
            for k in range(beliefs.start[node], beliefs.start[node + 1]):
                gain -= beliefs.weight[k] * cost[beliefs.items[k]]
            if gain > to_beat:  # insert it in order
                at = min(found, most - 1)
                while at > 0 and gains[at - 1] < gain:
                    gains[at], pairs[n + at, 1] = gains[at - 1], pairs[n + at - 1, 1]
                    at -= 1
                gains[at], pairs[n + at, 1] = gain, node
                found = min(found + 1, most)
                to_beat = gains[most - 1] if found == most else threshold
        pairs[n : n + found, 0] = c
        n += found
    return pairs[:n]


@kernel
def _swarm_nodes(
    stage: StageArrays, columns: Ragged, ahead: NextValues, pairs: Ints, x: Floats
) -> SwarmNodes:
    """A node for each cell that has mass, from the cells' moves and the (cell, node) pairs of λ.

    Its transitions from each next state sum to 1, however inexact the solution is.
    """
    successors, known, weight = stage.successors, ahead.beliefs, x[len(x) - len(pairs) :]
    cells, next_states, n = len(columns.start) - 1, len(ahead.corner), 0
    entries = cells * next_states
    for node in pairs[:, 1]:
        entries += known.start[node + 1] - known.start[node]
    beliefs, moves = _room(cells, len(columns.items)), _room(cells, len(columns.items))
    transitions, next_state = _room(cells, entries), np.empty(entries, np.int64)
    mass = np.empty(len(stage.payoff))
    arriving, taken = np.empty(next_states), np.empty(next_states)
    for c in range(cells):
        mass[:], arriving[:], taken[:] = 0, 0, 0
        for j in range(columns.start[c], columns.start[c + 1]):
            if x[j] > TOLERANCE:
                move = columns.items[j]
                mass[stage.state[move]] += x[j]
                for k in range(successors.start[move], successors.start[move + 1]):
                    arriving[successors.items[k]] += x[j] * successors.weight[k]
        total = mass.sum()
        if total == 0:
            continue
        for s in range(len(mass)):
            if mass[s] > 0:
                _put(beliefs, s, mass[s] / total)
        for j in range(columns.start[c], columns.start[c + 1]):
            if x[j] > TOLERANCE:
                _put(moves, columns.items[j], x[j] / mass[stage.state[columns.items[j]]])
        for i in range(len(pairs)):  # node n takes λ_on b_n(s') of each next state
            if pairs[i, 0] == c and weight[i] > TOLERANCE:
                for k in range(known.start[pairs[i, 1]], known.start[pairs[i, 1] + 1]):
                    next_state[transitions.start[-1]] = known.items[k]
                    _put(transitions, pairs[i, 1], weight[i] * known.weight[k])
                    taken[known.items[k]] += weight[i] * known.weight[k]
        for s in range(next_states):  # and the corners take what is left, rounding aside
            if arriving[s] - taken[s] > 2.0**-50 * arriving[s]:
                next_state[transitions.start[-1]] = s
                _put(transitions, ahead.corner[s], arriving[s] - taken[s])
                taken[s] = arriving[s]
        for k in range(transitions.start[n], transitions.start[-1]):
            transitions.weight[k] /= taken[next_state[k]]
        for rows in (beliefs, moves, transitions):
            _end_row(rows, n)
        n += 1
    return SwarmNodes(
        beliefs=_filled(beliefs, n),
        moves=_filled(moves, n),
        transitions=_filled(transitions, n),
        next_state=next_state[: transitions.start[n]],
    )


@kernel
def _upper_play(
    shapes: ProgramShapes,
    support: int,
    layout: LowerLayout,
    upper: UpperSolution,
    alpha: Floats,
    corner_value: Floats,
) -> tuple[Floats, Floats]:
    """[cell, next state] the upper solution's mass there, and its next nodes' mean α less C."""
    successors, nodes = shapes.stage.successors, upper.transitions
    first = shapes.cells.start[support]
    arriving, mean = np.zeros(layout.next_row.shape), np.zeros(layout.next_row.shape)
    for c, cell in enumerate(layout.cells):
        for j in layout.columns.items[layout.columns.start[c] : layout.columns.start[c + 1]]:
            move, mass = shapes.columns.items[j], upper.mass[j - shapes.columns.start[first]]
            if mass > TOLERANCE:
                for k in range(successors.start[move], successors.start[move + 1]):
                    arriving[c, successors.items[k]] += mass * successors.weight[k]
        for s in range(len(corner_value)):
            if layout.next_row[c, s] >= 0:
                mean[c, s] = -corner_value[s]
                for k in range(nodes.start[cell - first], nodes.start[cell - first + 1]):
                    mean[c, s] += nodes.weight[k] * alpha[s, nodes.items[k]]
    return arriving, mean


@kernel
def _successor_beliefs(support: Ints, arriving: Floats, difference: Floats) -> SuccessorBeliefs:
    """By duality, the gap at b is at most Σ arriving·difference, where the difference is the upper
    solution's α less the lower program's prices. Each cell's part of that sum is its gap."""
    cells, next_states = arriving.shape
    beliefs, chance, gap = _room(cells, arriving.size), np.zeros(cells), np.zeros(cells)
    for c in range(cells):
        chance[c] = arriving[c].sum()
        for s in range(next_states):
            if arriving[c, s] > 0:
                _put(beliefs, s, arriving[c, s] / chance[c])
                gap[c] += arriving[c, s] * difference[c, s]
        _end_row(beliefs, c)
    source, filled = np.empty(cells, np.int64), _filled(beliefs, cells)  # the caller sets `source`
    return SuccessorBeliefs(source=source, beliefs=filled, support=support, chance=chance, gap=gap)
