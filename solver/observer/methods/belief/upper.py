"""The upper backup at a belief b: the swarm's best stage against the known alpha vectors.

With x_m the probability of making move m, in its state s_m, the linear program is

    maximise    Σ_m reward_m x_m + Σ_o (u_o + v_o)    over x ≥ 0, u and v
    subject to  Σ_{m in s} x_m = b_s                             for each state s,
                u_o ≤ Σ_{m shows o} x_m payoff[s_m, g]           for each observation o and guess g,
                v_o ≤ Σ_{m shows o} x_m Σ_s' P(s' | m) α_n(s')   for each o and next node n.

Each u_o and v_o is a *term*, and the guesses or nodes that bound it are its *options*. A term is
written as its bound by one *base* option, less a shortfall z ≥ 0. The row of another option is then

    Σ_{m shows o} x_m (what m earns under the base − what it earns under the option) − z ≤ 0,

and is added only once it is violated. The duals of a term's rows, with the rest of 1 on the base,
are the new observer node's lottery over guesses or over next nodes.

The columns are the moves and then the shortfalls: those of all u, and then those of all v. The
belief is only the right-hand side, so one program serves all beliefs on a support.
"""

from typing import NamedTuple

import highspy
import numpy as np

from feint.solver.core import highs
from feint.solver.core.arrays import Floats, Ints, inlined, kernel
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import ObserverNodes, StageArrays
from feint.solver.observer.methods.belief.shapes import ProgramShapes

TOLERANCE = 1e-9  # HiGHS's; a smaller mass or weight counts as 0
VIOLATION = 20 * TOLERANCE  # well above it, so that no row or column is asked for twice
_MOST_ROUNDS = 200  # only a guard against cycling, since any round's duals give a valid node
_ROWS_AT_ONCE = 3  # for each term


class NextAlphas(NamedTuple):
    """The next stage's alpha vectors, and the scale on which programs count."""

    alpha: Floats  # [next state, node], less a constant that keeps it small
    base: Ints  # [next support] the node with the least mean α on it
    unit: float  # the payoff that counts as 1
    slack: float  # in units: an improvement too small to be worth another round
    least_gain: float  # in units: a prohibitive cost is raised to this


class UpperSolution(NamedTuple):
    guesses: Distributions  # [cell]
    transitions: Distributions  # [cell] next nodes
    mass: Floats  # [column] x, and then z


class UpperProgram:
    """The program of one support.

    A *warm start* is one of `earlier`, the nodes that earlier backups gave, or -1. The options
    that it used are likely to be needed again, and adding their rows at once saves rounds.
    """

    def __init__(
        self,
        solver: highspy.Highs,
        shapes: ProgramShapes,
        support: int,
        ahead: NextAlphas,
        earlier: ObserverNodes,
        warm_start: int,
    ) -> None:
        self.solver, self.shapes, self.ahead, self.earlier = solver, shapes, ahead, earlier
        self.first = int(shapes.cells.start[support])  # its first cell, from which kernels count
        self.states = np.arange(len(shapes.supports.row(support)), dtype=np.int32)
        self.base, other_guesses = _base_options(shapes, support, ahead.base, earlier, warm_start)
        self.options = np.zeros((0, 2), np.int64)  # [row after the states'] its term and option
        gain, row = _gains(shapes, self.first, ahead, self.base)
        start, zero = np.minimum(np.arange(len(gain) + 1), len(row)), np.zeros(len(self.states))
        program = highs.Program(
            gain=gain.clip(ahead.least_gain),
            floor=np.zeros(len(gain)),
            low=zero,
            high=zero,
            start=start,
            row=row,
            value=np.ones(len(row)),
        )
        highs.load(solver, program)
        if warm_start < 0:
            self._add_rows(other_guesses)

    def solve(self, belief: Floats, warm_start: int) -> UpperSolution:
        if warm_start >= 0:
            self._add_rows(_missing_options(self.earlier, warm_start, self.base, self.options))
        self.solver.changeRowsBounds(len(belief), self.states, belief, belief)  # type: ignore[attr-defined]
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            mass, duals = highs.solve(self.solver)
            violated = _violated_options(
                self.shapes, self.first, self.ahead, self.base, mass, _ROWS_AT_ONCE
            )
            if not len(violated) or not rounds_left:
                break
            self._add_rows(violated)
        lotteries = _lotteries(self.base, self.options, duals[len(belief) :])
        cells = len(self.base) // 2
        guesses, transitions = lotteries.between(0, cells), lotteries.between(cells, 2 * cells)
        return UpperSolution(guesses=guesses, transitions=transitions, mass=mass)

    def _add_rows(self, options: Ints) -> None:
        start, column, value = _option_rows(self.shapes, self.first, self.ahead, self.base, options)
        zero = np.zeros(len(start))
        added = self.solver.addRows(
            len(zero), zero - np.inf, zero, len(value), start, column, value
        )
        highs.require(added, "rows")
        self.options = np.concatenate([self.options, options])


def earlier_solution(
    shapes: ProgramShapes, support: int, earlier: ObserverNodes, node: int
) -> UpperSolution:
    """An earlier node's lotteries with x = 0, for a lower backup without an upper one."""
    replies = earlier.replies.start[node : node + 2]
    first, end = shapes.columns.start[shapes.cells.start[support : support + 2]]
    guesses, transitions = earlier.guesses.between(*replies), earlier.transitions.between(*replies)
    return UpperSolution(guesses=guesses, transitions=transitions, mass=np.zeros(end - first))


@inlined
def _earns(stage: StageArrays, alpha: Floats, move: int, is_node: bool, option: int) -> float:
    """A move's coefficient in an option's bound: payoff[s_m, g], or Σ_s' P(s' | m) α_n(s')."""
    if not is_node:
        return float(stage.payoff[stage.state[move], option])
    total, successors = 0.0, stage.successors
    for k in range(successors.start[move], successors.start[move + 1]):
        total += successors.weight[k] * alpha[successors.items[k], option]
    return total


@kernel
def _base_options(
    shapes: ProgramShapes, support: int, base_node: Ints, earlier: ObserverNodes, warm_start: int
) -> tuple[Ints, Ints]:
    """Each term's base option, and a (term, guess) pair for all guesses but each cell's first."""
    first, end = shapes.cells.start[support], shapes.cells.start[support + 1]
    guesses, cells, n = shapes.guesses, end - first, 0
    base = np.empty(2 * cells, np.int64)
    others = np.empty((guesses.start[end] - guesses.start[first] - cells, 2), np.int64)
    for c in range(cells):
        if warm_start < 0:
            base[c] = guesses.items[guesses.start[first + c]]
            base[cells + c] = base_node[shapes.next_support[shapes.cells.items[first + c]]]
        else:
            reply = earlier.replies.start[warm_start] + c
            base[c] = earlier.guesses.items[earlier.guesses.start[reply]]
            base[cells + c] = earlier.transitions.items[earlier.transitions.start[reply]]
        for k in range(guesses.start[first + c] + 1, guesses.start[first + c + 1]):
            others[n, 0], others[n, 1] = c, guesses.items[k]
            n += 1
    return base, others


@kernel
def _gains(shapes: ProgramShapes, first: int, ahead: NextAlphas, base: Ints) -> tuple[Floats, Ints]:
    """The objective, with each term at its base option, and the row of each move's state."""
    stage, columns, cells = shapes.stage, shapes.columns, len(base) // 2
    shift, end = columns.start[first], columns.start[first + cells]
    gain = np.full(end - shift + len(base), -1.0)
    for c in range(cells):
        for j in range(columns.start[first + c], columns.start[first + c + 1]):
            move = columns.items[j]
            now = stage.reward[move] + _earns(stage, ahead.alpha, move, False, base[c])
            later = _earns(stage, ahead.alpha, move, True, base[cells + c])
            gain[j - shift] = (now + later) / ahead.unit
    return gain, shapes.row[shift:end]


@kernel
def _missing_options(earlier: ObserverNodes, node: int, base: Ints, options: Ints) -> Ints:
    """The (term, option) pairs that an earlier node used, and that the program has no row for."""
    first, cells, size = earlier.replies.start[node], len(base) // 2, 0
    for lotteries in (earlier.guesses, earlier.transitions):
        size += lotteries.start[first + cells] - lotteries.start[first]
    rows, n = np.empty((len(options) + size, 2), np.int64), len(options)
    for r in range(n):
        rows[r, 0], rows[r, 1] = options[r, 0], options[r, 1]
    for term in range(2 * cells):
        lotteries = earlier.guesses if term < cells else earlier.transitions
        reply = first + term % cells
        for k in range(lotteries.start[reply], lotteries.start[reply + 1]):
            new = lotteries.items[k] != base[term]
            for r in range(n if new else 0):
                new &= rows[r, 0] != term or rows[r, 1] != lotteries.items[k]
            rows[n, 0], rows[n, 1] = term, lotteries.items[k]
            n += new
    return rows[len(options) : n]


@kernel
def _option_rows(
    shapes: ProgramShapes, first: int, ahead: NextAlphas, base: Ints, options: Ints
) -> tuple[Ints, Ints, Floats]:
    """For each (term, option), the row Σ_m x_m (under the base − under the option) − z."""
    stage, columns, cells = shapes.stage, shapes.columns, len(base) // 2
    shift, end, size, n = columns.start[first], columns.start[first + cells], 0, 0
    for r in range(len(options)):
        cell = first + options[r, 0] % cells
        size += columns.start[cell + 1] - columns.start[cell] + 1
    start, column = np.empty(len(options), np.int32), np.empty(size, np.int32)
    value = np.empty(size)
    for r in range(len(options)):
        term, start[r] = options[r, 0], n
        cell, is_node = first + term % cells, term >= cells
        for j in range(columns.start[cell], columns.start[cell + 1]):
            saving = _earns(stage, ahead.alpha, columns.items[j], is_node, base[term])
            saving -= _earns(stage, ahead.alpha, columns.items[j], is_node, options[r, 1])
            column[n], value[n] = j - shift, saving / ahead.unit
            n += abs(value[n]) > TOLERANCE
        column[n], value[n] = end - shift + term, -1
        n += 1
    return start, column[:n], value[:n]


@kernel
def _violated_options(
    shapes: ProgramShapes, first: int, ahead: NextAlphas, base: Ints, x: Floats, most: int
) -> Ints:
    """Per term, up to `most` options whose rows x violates by over the slack per unit of mass."""
    stage, columns, cells = shapes.stage, shapes.columns, len(base) // 2
    shift, end, successors = columns.start[first], columns.start[first + cells], stage.successors
    violated, n = np.empty((len(base) * most, 2), np.int64), 0
    by_guess, by_node = np.empty(stage.payoff.shape[1]), np.empty(ahead.alpha.shape[1])
    for c in range(cells):
        total = 0.0
        for j in range(columns.start[first + c], columns.start[first + c + 1]):
            mass, move = x[j - shift], columns.items[j]
            if mass <= TOLERANCE:
                continue
            if total == 0:  # most cells have no mass, and need no clearing
                by_guess[:], by_node[:] = 0, 0
            total += mass
            _add_multiple(by_guess, mass, stage.payoff[stage.state[move]])
            for k in range(successors.start[move], successors.start[move + 1]):
                _add_multiple(
                    by_node, mass * successors.weight[k], ahead.alpha[successors.items[k]]
                )
        if total == 0:
            continue
        for term, bound in ((c, by_guess), (cells + c, by_node)):
            shortfall = x[end - shift + term] + ahead.slack * total + VIOLATION
            threshold = bound[base[term]] - shortfall * ahead.unit
            for _ in range(most):
                option = _last_argmin(bound)
                if bound[option] >= threshold:
                    break
                violated[n, 0], violated[n, 1], bound[option] = term, option, np.inf
                n += 1
    return violated[:n]


@inlined
def _add_multiple(total: Floats, factor: float, values: Floats) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]


@inlined
def _last_argmin(values: Floats) -> int:
    """Ties go to the last, which is the newest node."""
    best, least = 0, values[0]
    for i in range(len(values)):
        if values[i] <= least:
            best, least = i, values[i]
    return best


@kernel
def _lotteries(base: Ints, options: Ints, duals: Floats) -> Distributions:
    """Each term's lottery over its options, which sums to 1 whatever the duals are."""
    total, start = np.zeros(len(base)), np.zeros(len(base) + 1, np.int64)
    for r in range(len(duals)):
        if duals[r] > TOLERANCE:
            total[options[r, 0]] += duals[r]
            start[options[r, 0] + 1] += 1
    for term in range(len(base)):
        start[term + 1] += start[term] + (total[term] < 1 - TOLERANCE)
    items, weight, free = np.empty(start[-1], np.int64), np.empty(start[-1]), start[:-1].copy()
    for term in range(len(base)):
        if total[term] < 1 - TOLERANCE:
            items[free[term]], weight[free[term]] = base[term], 1 - total[term]
            free[term] += 1
            total[term] = 1
    for r in range(len(duals)):
        if duals[r] > TOLERANCE:
            term = options[r, 0]
            items[free[term]], weight[free[term]] = options[r, 1], duals[r] / total[term]
            free[term] += 1
    return Distributions(start=start, items=items, weight=weight)
