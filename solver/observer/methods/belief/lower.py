"""The lower program at a belief: the swarm's best stage that leads only to its known nodes.

It has the cells that the upper program or the best controller plays. A cell's successors are
covered by next nodes, each in the proportions of its belief, and what is left goes to the best node
for that state alone. Those nodes are columns, added as their reduced gains turn positive. Each cell
of the solution becomes a node of its own: together they span more beliefs than their sum would.
"""

from typing import NamedTuple

import highspy
import numpy as np

from feint.solver.core import highs
from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, inlined, kernel
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import SwarmNodes
from feint.solver.observer.methods.belief.frames import Frames
from feint.solver.observer.methods.belief.upper import TRACE, Cuts, Reply

_ROUNDS = 50
_FIRST, _LATER = 12, 4  # nodes added for each cell, before the first run and after each


class Covers(NamedTuple):
    """The next stage's swarm nodes, as the programs take them."""

    beliefs: Distributions
    bonus: Floats  # [node] what it earns beyond `alone`
    fitting: Ragged  # next support -> the nodes within it that have a bonus
    alone: Ints  # [next state] the best node for it alone
    value: Floats  # [next state] that node's, less the constant that `Cuts.alpha` is less
    favoured: Flags  # [observation of this stage] whether the best controller shows it


class Layout(NamedTuple):
    """Where things are in one lower program. Its cells are counted from 0."""

    moves: Ragged  # cell -> moves, which are the first columns
    next_row: Ints  # [cell, next state] its row, or -1
    next_support: Ints  # [cell]
    posterior: Floats  # [cell, next state] the upper program's mass
    price: Floats  # [cell, next state] the upper program's α there, less Covers.value


class SuccessorBeliefs(NamedTuple):
    """Where the upper program's play leads, and how much of the gap each place accounts for."""

    support: Ints
    beliefs: Distributions
    chance: Floats
    gap: Floats


def solve_lower(
    solver: highspy.Highs,
    frames: Frames,
    support: int,
    belief: Floats,
    reply: Reply,
    cuts: Cuts,
    covers: Covers,
) -> tuple[SwarmNodes, SuccessorBeliefs]:
    """New nodes, and where to search next."""
    unit = cuts.unit
    program, layout = _open(frames, support, belief, reply, cuts, covers)
    highs.load(solver, program._replace(gain=program.gain.clip(cuts.least)))
    chosen = _cheapest(layout, covers, layout.price, -np.inf, _FIRST)
    columns = [np.zeros((0, 2), np.int64)]
    for _ in range(_ROUNDS):
        if len(chosen):
            gain, start, row, value = _columns(layout, covers, chosen, unit)
            floor = np.zeros(len(gain))
            added = solver.addCols(
                len(gain), gain, floor, floor + np.inf, len(row), start, row, value
            )
            highs.require(added, "columns")
            columns.append(chosen)
        found = highs.solve(solver)
        price = np.append(found[1] * unit, 0.0)[layout.next_row]
        chosen = _cheapest(layout, covers, price, (cuts.slack + 20 * TRACE) * unit, _LATER)
        if not len(chosen):
            break
    plays = _plays(frames, layout, covers, np.concatenate(columns), found[0])
    return plays, _leads(layout, price)


@kernel
def _open(
    frames: Frames, support: int, belief: Floats, reply: Reply, cuts: Cuts, covers: Covers
) -> tuple[highs.Program, Layout]:
    """The columns are moves and then each cell's shortfall from its first guess, as in the upper
    program. The rows are states and then, for each cell, its other guesses and its next states."""
    rules, columns, guesses, successors = (
        frames.rules,
        frames.columns,
        frames.guesses,
        frames.rules.successors,
    )
    first, end = frames.cells.start[support], frames.cells.start[support + 1]
    shift, ahead = columns.start[first], len(covers.value)
    played, cells, width, size = np.empty(end - first, np.int64), 0, 0, 0
    for cell in range(first, end):
        mass, possible = 0.0, False
        for j in range(columns.start[cell], columns.start[cell + 1]):
            mass += reply.mass[j - shift]
            possible |= belief[frames.row[j]] > 0
        if possible and (mass > TRACE or covers.favoured[frames.cells.items[cell]]):
            played[cells] = cell
            cells += 1
            for j in range(columns.start[cell], columns.start[cell + 1]):
                move = columns.items[j]
                width += 1
                size += 2 * (guesses.start[cell + 1] - guesses.start[cell])
                size += successors.start[move + 1] - successors.start[move]
    layout = Layout(
        Ragged(np.zeros(cells + 1, np.int64), np.empty(width, np.int64)),
        np.full((cells, ahead), -1),
        np.empty(cells, np.int64),
        np.zeros((cells, ahead)),
        np.zeros((cells, ahead)),
    )
    gain, start = np.full(width + cells, -1.0), np.zeros(width + cells + 1, np.int32)
    row, value, guess_row = np.empty(size, np.int32), np.empty(size), np.empty(cells, np.int64)
    rows, column, n = len(belief), 0, 0
    for c in range(cells):
        cell = played[c]
        base, others = guesses.start[cell], guesses.start[cell + 1] - guesses.start[cell] - 1
        guess_row[c], layout.next_support[c] = rows, frames.next_support[frames.cells.items[cell]]
        rows += others
        for j in range(columns.start[cell], columns.start[cell + 1]):
            if belief[frames.row[j]] == 0:
                continue
            move = layout.moves.items[column] = columns.items[j]
            paid = rules.payoff[rules.state[move]]
            worth = rules.reward[move] + paid[guesses.items[base]]
            row[n], value[n] = frames.row[j], 1
            n += 1
            for g in range(others):
                saving = paid[guesses.items[base]] - paid[guesses.items[base + 1 + g]]
                row[n], value[n] = guess_row[c] + g, saving / cuts.unit
                n += saving != 0
            for k in range(successors.start[move], successors.start[move + 1]):
                s, chance = successors.items[k], successors.weight[k]
                if layout.next_row[c, s] < 0:
                    layout.next_row[c, s] = rows
                    rows += 1
                row[n], value[n] = layout.next_row[c, s], -chance
                n += 1
                worth += chance * covers.value[s]
                if reply.mass[j - shift] > TRACE:
                    layout.posterior[c, s] += reply.mass[j - shift] * chance
            gain[column], start[column + 1] = worth / cuts.unit, n
            column += 1
        layout.moves.start[c + 1] = column
        for s in range(ahead):
            if layout.next_row[c, s] >= 0:
                layout.price[c, s] = -covers.value[s]
                for k in range(
                    reply.nexts.start[cell - first], reply.nexts.start[cell - first + 1]
                ):
                    layout.price[c, s] += (
                        reply.nexts.weight[k] * cuts.alpha[s, reply.nexts.items[k]]
                    )
    for c in range(cells):
        for g in range(guesses.start[played[c] + 1] - guesses.start[played[c]] - 1):
            row[n], value[n] = guess_row[c] + g, -1
            n += 1
        start[column + c + 1] = n
    low, high = np.full(rows, -np.inf), np.zeros(rows)
    for s in range(len(belief)):
        low[s] = high[s] = belief[s]
    count = column + cells
    program = highs.Program(
        gain[:count], np.zeros(count), low, high, start[: count + 1], row[:n], value[:n]
    )
    return program, layout


@kernel
def _cheapest(layout: Layout, covers: Covers, price: Floats, least: float, most: int) -> Ints:
    """For each cell, up to `most` nodes whose bonus passes their price by more than `least`."""
    chosen, n = np.empty((most * len(price), 2), np.int64), 0
    beliefs, fitting, profit = covers.beliefs, covers.fitting, np.empty(most)
    cost = np.empty(price.shape[1])
    for c in range(len(price)):
        for s in range(len(cost)):
            cost[s] = price[c, s] if layout.next_row[c, s] >= 0 else np.inf
        found, bar, support = 0, least, layout.next_support[c]
        for i in range(fitting.start[support], fitting.start[support + 1]):
            node = fitting.items[i]
            margin = covers.bonus[node]
            for k in range(beliefs.start[node], beliefs.start[node + 1]):
                margin -= beliefs.weight[k] * cost[beliefs.items[k]]
            if margin > bar:
                at = min(found, most - 1)
                while at > 0 and profit[at - 1] < margin:
                    profit[at], chosen[n + at, 1] = profit[at - 1], chosen[n + at - 1, 1]
                    at -= 1
                profit[at], chosen[n + at, 1] = margin, node
                found = min(found + 1, most)
                bar = profit[most - 1] if found == most else least
        chosen[n : n + found, 0] = c
        n += found
    return chosen[:n]


@kernel
def _columns(
    layout: Layout, covers: Covers, chosen: Ints, unit: float
) -> tuple[Floats, Ints, Ints, Floats]:
    beliefs, size = covers.beliefs, 0
    gain, start = np.empty(len(chosen)), np.empty(len(chosen), np.int32)
    for i in range(len(chosen)):
        gain[i], start[i] = covers.bonus[chosen[i, 1]] / unit, size
        size += beliefs.start[chosen[i, 1] + 1] - beliefs.start[chosen[i, 1]]
    row, value, n = np.empty(size, np.int32), np.empty(size), 0
    for i in range(len(chosen)):
        for k in range(beliefs.start[chosen[i, 1]], beliefs.start[chosen[i, 1] + 1]):
            row[n], value[n] = layout.next_row[chosen[i, 0], beliefs.items[k]], beliefs.weight[k]
            n += 1
    return gain, start, row, value


@inlined
def _put(mixes: Distributions, row: int, item: int, weight: float) -> None:
    """Add an entry to the row that is being filled."""
    mixes.items[mixes.start[row + 1]], mixes.weight[mixes.start[row + 1]] = item, weight
    mixes.start[row + 1] += 1


@kernel
def _room(rows: int, entries: int) -> Distributions:
    return Distributions(
        np.zeros(rows + 1, np.int64), np.empty(entries, np.int64), np.empty(entries)
    )


@kernel
def _filled(mixes: Distributions, rows: int) -> Distributions:
    end = mixes.start[rows]
    return Distributions(mixes.start[: rows + 1], mixes.items[:end], mixes.weight[:end])


@kernel
def _plays(frames: Frames, layout: Layout, covers: Covers, chosen: Ints, x: Floats) -> SwarmNodes:
    """A node for each cell that has mass. Its links always sum to 1, however exact x is."""
    rules, successors, known = frames.rules, frames.rules.successors, covers.beliefs
    cells, ahead = layout.next_row.shape
    amount = x[len(x) - len(chosen) :]
    entries: int = cells * ahead
    for i in range(len(chosen)):
        entries += known.start[chosen[i, 1] + 1] - known.start[chosen[i, 1]]
    width = int(layout.moves.start[cells])
    beliefs, moves, links = _room(cells, width), _room(cells, width), _room(cells, entries)
    link_state, n = np.empty(entries, np.int64), 0
    belief, arriving, covered = np.empty(len(rules.payoff)), np.empty(ahead), np.empty(ahead)
    for c in range(cells):
        belief[:], arriving[:], covered[:] = 0, 0, 0
        for j in range(layout.moves.start[c], layout.moves.start[c + 1]):
            if x[j] > TRACE:
                move = layout.moves.items[j]
                belief[rules.state[move]] += x[j]
                for k in range(successors.start[move], successors.start[move + 1]):
                    arriving[successors.items[k]] += x[j] * successors.weight[k]
        total = belief.sum()
        if total == 0:
            continue
        for mixes in (beliefs, moves, links):
            mixes.start[n + 1] = mixes.start[n]
        for s in range(len(belief)):
            if belief[s] > 0:
                _put(beliefs, n, s, belief[s] / total)
        for j in range(layout.moves.start[c], layout.moves.start[c + 1]):
            if x[j] > TRACE:
                move = layout.moves.items[j]
                _put(moves, n, move, x[j] / belief[rules.state[move]])
        for i in range(len(chosen)):
            if chosen[i, 0] == c and amount[i] > TRACE:
                for k in range(known.start[chosen[i, 1]], known.start[chosen[i, 1] + 1]):
                    link_state[links.start[n + 1]] = known.items[k]
                    _put(links, n, chosen[i, 1], amount[i] * known.weight[k])
                    covered[known.items[k]] += amount[i] * known.weight[k]
        for s in range(ahead):
            if arriving[s] - covered[s] > 2.0**-50 * arriving[s]:
                link_state[links.start[n + 1]] = s
                _put(links, n, covers.alone[s], arriving[s] - covered[s])
                covered[s] = arriving[s]
        for k in range(links.start[n], links.start[n + 1]):
            links.weight[k] /= covered[link_state[k]]
        n += 1
    return SwarmNodes(
        _filled(beliefs, n), _filled(moves, n), _filled(links, n), link_state[: links.start[n]]
    )


@kernel
def _leads(layout: Layout, price: Floats) -> SuccessorBeliefs:
    """By duality, the gap at the belief is at most the sum, over the upper program's posteriors, of
    its α there less the lower program's prices."""
    cells, ahead = layout.posterior.shape
    beliefs, chance, gap = _room(cells, cells * ahead), np.zeros(cells), np.zeros(cells)
    for c in range(cells):
        chance[c], beliefs.start[c + 1] = layout.posterior[c].sum(), beliefs.start[c]
        for s in range(ahead):
            if layout.posterior[c, s] > 0:
                _put(beliefs, c, s, layout.posterior[c, s] / chance[c])
                gap[c] += layout.posterior[c, s] * (layout.price[c, s] - price[c, s])
    return SuccessorBeliefs(layout.next_support, _filled(beliefs, cells), chance, gap)
