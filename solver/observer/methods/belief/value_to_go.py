"""A stage's bounds, laid out for the backups of the stage before.

Each next support gets a dense matrix of the nodes that *serve* it. A swarm node serves the supports
that its belief lies within. An observer node serves those that hold much of the belief that it was
made at, and a fallback serves all.
"""

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, kernel, owners
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import StageArrays
from feint.solver.observer.methods.belief.blocks import ValueToGo
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.stage_bounds import StageBounds, best_of_each

_MUCH = 0.3


def upper_to_go(shapes: ProgramShapes, ahead: StageBounds, since: int, unit: float) -> ValueToGo:
    """The alpha vectors that were used in sweep `since` or later, newest first, above the least."""
    observer, supports = ahead.observer, shapes.next_supports
    used = observer.used >= since
    used[observer.fallback[-1]] = True
    live = np.flatnonzero(used)[::-1].copy()
    beliefs, point = ahead.points.beliefs, observer.point[live]
    nodes = _serving(shapes.within, supports.rows, beliefs, point, live, _MUCH)
    level = observer.alpha[live].min(axis=0)
    start, table, usual = _alpha_table(supports, nodes, observer.alpha, level, unit)
    gain = _gains(shapes.stage, level, unit)
    return ValueToGo(nodes, start, table, level=level, gain=gain, usual=usual, unit=unit, slack=0.0)


def lower_to_go(shapes: ProgramShapes, ahead: StageBounds, since: int, unit: float) -> ValueToGo:
    """The best such swarm node for each belief, with a last row for its excess over the corners."""
    swarm, supports, corner = ahead.swarm, shapes.next_supports, ahead.corners()
    level, live = swarm.lower.value[corner], np.flatnonzero(swarm.used >= since)[::-1]
    live = np.sort(live[best_of_each(swarm.key[live], swarm.lower.value[live])])[::-1].copy()
    excess = _excess(swarm.beliefs, swarm.lower.value, level, live, unit)
    live = live[excess[live] > 1e-12]  # more than rounding
    nodes = _serving(shapes.within, supports.rows, swarm.beliefs, live, live, np.inf)
    start, table = _belief_table(supports, nodes, swarm.beliefs, excess)
    gain = _gains(shapes.stage, level, unit)
    return ValueToGo(
        nodes, start, table, level=level, gain=gain, usual=corner, unit=unit, slack=0.0
    )


def holding(shapes: ProgramShapes, beliefs: Distributions) -> Ints:
    """[belief] a support of this stage that it lies within."""
    supports, rows = shapes.supports, np.arange(beliefs.rows)
    within = Ragged.of_pairs(supports.items, owners(supports.sizes), len(shapes.stage.payoff))
    held, support = _serving(within, supports.rows, beliefs, rows, rows, np.inf), rows.copy()
    support[held.items] = owners(held.sizes)
    return support


@kernel
def _serving(
    within: Ragged, supports: int, beliefs: Distributions, row: Ints, nodes: Ints, much: float
) -> Ragged:
    """support -> the nodes whose belief has all its states there, or `much` of its mass.

    `within` lists the supports of each state. A node whose row of `beliefs` is -1 serves all.
    """
    start, items = np.zeros(supports + 2, np.int64), np.zeros(0, np.int64)
    mass, states = np.zeros(supports), np.zeros(supports, np.int64)
    for filling in range(2):
        for n in range(len(nodes)):
            for support in range(supports if row[n] < 0 else 0):
                if filling:
                    items[start[support + 1]] = nodes[n]
                start[support + 2 - filling] += 1
            first, end = beliefs.start[max(row[n], 0)], beliefs.start[row[n] + 1]
            for k in range(first, end):
                for j in range(within.start[beliefs.items[k]], within.start[beliefs.items[k] + 1]):
                    mass[within.items[j]] += beliefs.weight[k]
                    states[within.items[j]] += 1
            for k in range(first, end):
                for j in range(within.start[beliefs.items[k]], within.start[beliefs.items[k] + 1]):
                    support = within.items[j]
                    if states[support] == end - first or mass[support] >= much:
                        if filling:
                            items[start[support + 1]] = nodes[n]
                        start[support + 2 - filling] += 1
                    mass[support], states[support] = 0, 0
        if not filling:
            for support in range(supports):
                start[support + 2] += start[support + 1]
            items = np.zeros(start[-1], np.int64)
    return Ragged(start[:-1], items)


@kernel
def _alpha_table(
    supports: Ragged, nodes: Ragged, alpha: Floats, level: Floats, unit: float
) -> tuple[Ints, Floats, Ints]:
    """The matrices' starts and entries, and each support's node with the least mean α."""
    start, usual = _starts(supports, nodes, 0), np.zeros(len(supports.start) - 1, np.int64)
    table = np.empty(start[-1])
    for i in range(len(usual)):
        count, least = nodes.start[i + 1] - nodes.start[i], np.inf
        for n in range(count):
            node, at, total = nodes.items[nodes.start[i] + n], start[i] + n, 0.0
            for k in range(supports.start[i], supports.start[i + 1]):
                table[at] = (alpha[node, supports.items[k]] - level[supports.items[k]]) / unit
                at, total = at + count, total + table[at]
            if total < least:
                least, usual[i] = total, n
    return start, table, usual


@kernel
def _belief_table(
    supports: Ragged, nodes: Ragged, beliefs: Distributions, excess: Floats
) -> tuple[Ints, Floats]:
    start = _starts(supports, nodes, 1)
    table = np.empty(start[-1])
    for i in range(len(start) - 1):
        count = nodes.start[i + 1] - nodes.start[i]
        for n in range(count):
            node, at = nodes.items[nodes.start[i] + n], start[i] + n
            j = beliefs.start[node]
            for k in range(supports.start[i], supports.start[i + 1]):
                has = j < beliefs.start[node + 1] and beliefs.items[j] == supports.items[k]
                table[at] = beliefs.weight[j] if has else 0.0
                at, j = at + count, j + has
            table[at] = excess[node]
    return start, table


@kernel
def _starts(supports: Ragged, nodes: Ragged, more_rows: int) -> Ints:
    start = np.zeros(len(supports.start), np.int64)
    for i in range(len(start) - 1):
        rows = supports.start[i + 1] - supports.start[i] + more_rows
        start[i + 1] = start[i] + rows * (nodes.start[i + 1] - nodes.start[i])
    return start


@kernel
def _excess(
    beliefs: Distributions, value: Floats, level: Floats, nodes: Ints, unit: float
) -> Floats:
    """[node] L_n − C·b_n in units, for some nodes."""
    excess = np.empty(len(value))
    for node in nodes:
        total = value[node]
        for k in range(beliefs.start[node], beliefs.start[node + 1]):
            total -= beliefs.weight[k] * level[beliefs.items[k]]
        excess[node] = total / unit
    return excess


@kernel
def _gains(stage: StageArrays, level: Floats, unit: float) -> Floats:
    """[move] its reward and its next states' level, in units.

    A constant is added in each state, so that its best move is sure to earn 1. So the programs can
    bound each state's mass from above only, and still play all of it.
    """
    successors, gain, best = (
        stage.successors,
        np.empty(len(stage.reward)),
        np.empty(len(stage.payoff)),
    )
    least = np.empty(len(best))
    for s in range(len(best)):
        best[s], least[s] = -np.inf, np.inf
        for g in range(stage.payoff.shape[1]):
            least[s] = min(least[s], stage.payoff[s, g])
    for m in range(len(gain)):
        gain[m] = stage.reward[m]
        for k in range(successors.start[m], successors.start[m + 1]):
            gain[m] += successors.weight[k] * level[successors.items[k]]
        best[stage.state[m]] = max(best[stage.state[m]], gain[m])
    for m in range(len(gain)):
        gain[m] = (gain[m] - best[stage.state[m]] - least[stage.state[m]]) / unit + 1
    return gain
