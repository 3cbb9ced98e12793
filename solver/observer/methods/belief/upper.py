"""The upper program at a belief: the swarm's best stage against the observer's known nodes.

Each cell has two *terms*: the least that a guess pays on the cell's mass, and the least that a next
node's α gives on its successors. A term is its *base* option, which is in the columns' gains, less
a shortfall variable; a row makes that at least what another option would save. Rows are added as
they are violated. Their duals, with the rest of 1 on the base, are the observer's lotteries.

The belief is only the right-hand side, so one program serves all beliefs on a support, warm.
"""

from typing import NamedTuple

import highspy
import numpy as np

from feint.solver.core import highs
from feint.solver.core.arrays import Floats, Ints, inlined, kernel
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import ObserverNodes
from feint.solver.observer.methods.belief.frames import Frames

TRACE = 1e-9  # mass or weight below this is rounding
_ROUNDS = 200
_AT_ONCE = 3  # rows added for a term after one run


class Cuts(NamedTuple):
    """The next stage's α, as the programs take them."""

    alpha: Floats  # [next state, node], less a constant that keeps it small
    base: Ints  # [next support] a node that is good on it
    unit: float  # the programs count payoffs in this
    slack: float  # in units: an improvement too small to be worth another run
    least: float  # in units: a column that gains less counts as gaining this


class Reply(NamedTuple):
    """A solved upper program."""

    guesses: Distributions  # [cell]
    nexts: Distributions  # [cell]
    mass: Floats  # [column]


class UpperProgram:
    """The program of one support. A *hint* is an earlier node for that support, or -1: the options
    that it used are likely to be wanted again, and adding them at once saves runs."""

    def __init__(
        self,
        solver: highspy.Highs,
        frames: Frames,
        support: int,
        cuts: Cuts,
        hints: ObserverNodes,
        hint: int,
    ) -> None:
        self.solver, self.frames, self.cuts, self.hints = solver, frames, cuts, hints
        self.cells = int(frames.cells.start[support]), int(frames.cells.start[support + 1])
        self.states = np.arange(len(frames.supports.row(support)), dtype=np.int32)
        gain, row, self.base, guesses = _open(frames, self.cells, cuts, hints, hint)
        start, zero = np.minimum(np.arange(len(gain) + 1), len(row)), np.zeros(len(self.states))
        floor, ones = np.zeros(len(gain)), np.ones(len(row))
        highs.load(
            solver, highs.Program(gain.clip(cuts.least), floor, zero, zero, start, row, ones)
        )
        self.options = np.zeros((0, 2), np.int64)  # [row] its term and its option
        if hint < 0:
            self._add(guesses)

    def solve(self, belief: Floats, hint: int) -> Reply:
        if hint >= 0:
            self._add(_expected(self.hints, hint, self.base, self.options))
        self.solver.changeRowsBounds(len(belief), self.states, belief, belief)  # type: ignore[attr-defined]
        for rounds in range(_ROUNDS, 0, -1):
            mass, duals = highs.solve(self.solver)
            wanted = _separate(self.frames, self.cells, self.cuts, self.base, mass)
            if not len(wanted) or rounds == 1:
                break
            self._add(wanted)
        start, items, weight = _lotteries(self.base, self.options, duals[len(belief) :])
        cells = len(self.base) // 2
        middle = start[cells]
        guesses = Distributions(start[: cells + 1], items[:middle], weight[:middle])
        return Reply(
            guesses, Distributions(start[cells:] - middle, items[middle:], weight[middle:]), mass
        )

    def _add(self, options: Ints) -> None:
        low, high, start, column, value = _rows(
            self.frames, self.cells, self.cuts, self.base, options
        )
        highs.require(
            self.solver.addRows(len(low), low, high, len(value), start, column, value), "rows"
        )
        self.options = np.concatenate([self.options, options])


def as_hinted(frames: Frames, support: int, hints: ObserverNodes, hint: int) -> Reply:
    """A hint's lotteries and no play, for a lower program without an upper one."""
    replies = slice(hints.replies.start[hint], hints.replies.start[hint + 1] + 1)
    guesses, nexts = (mixes._replace(start=mixes.start[replies]) for mixes in hints[1:3])
    first, end = frames.columns.start[frames.cells.start[support : support + 2]]
    return Reply(guesses, nexts, np.zeros(end - first))


@inlined
def _worth(frames: Frames, cuts: Cuts, move: int, onward: bool, option: int) -> float:
    """What a unit of mass on a move gets from one option of a term."""
    rules, worth = frames.rules, 0.0
    if not onward:
        worth = rules.payoff[rules.state[move], option]
    else:
        for k in range(rules.successors.start[move], rules.successors.start[move + 1]):
            worth += rules.successors.weight[k] * cuts.alpha[rules.successors.items[k], option]
    return worth


@kernel
def _open(
    frames: Frames, cells: tuple[int, int], cuts: Cuts, hints: ObserverNodes, hint: int
) -> tuple[Floats, Ints, Ints, Ints]:
    """The columns' gains and rows, each term's base option, and the other guesses."""
    count, columns, guesses = cells[1] - cells[0], frames.columns, frames.guesses
    first, end = columns.start[cells[0]], columns.start[cells[1]]
    gain, base = np.full(end - first + 2 * count, -1.0), np.empty(2 * count, np.int64)
    others = np.empty((guesses.start[cells[1]] - guesses.start[cells[0]] - count, 2), np.int64)
    n = 0
    for i in range(count):
        cell = cells[0] + i
        base[i] = guesses.items[guesses.start[cell]]
        base[count + i] = cuts.base[frames.next_support[frames.cells.items[cell]]]
        if hint >= 0:
            reply = hints.replies.start[hint] + i
            base[i] = hints.guesses.items[hints.guesses.start[reply]]
            base[count + i] = hints.nexts.items[hints.nexts.start[reply]]
        for k in range(guesses.start[cell] + 1, guesses.start[cell + 1]):
            others[n, 0], others[n, 1] = i, guesses.items[k]
            n += 1
        for j in range(columns.start[cell], columns.start[cell + 1]):
            move = columns.items[j]
            worth = frames.rules.reward[move] + _worth(frames, cuts, move, False, base[i])
            gain[j - first] = (
                worth + _worth(frames, cuts, move, True, base[count + i])
            ) / cuts.unit
    return gain, frames.row[first:end], base, others


@kernel
def _expected(hints: ObserverNodes, hint: int, base: Ints, options: Ints) -> Ints:
    """The (term, option) pairs that a hint used, and the program has no row for."""
    first, count, size = hints.replies.start[hint], len(base) // 2, 0
    for mixes in (hints.guesses, hints.nexts):
        size += mixes.start[first + count] - mixes.start[first]
    rows, n = np.empty((len(options) + size, 2), np.int64), len(options)
    for r in range(n):
        rows[r, 0], rows[r, 1] = options[r, 0], options[r, 1]
    for term in range(2 * count):
        mixes, reply = hints.guesses if term < count else hints.nexts, first + term % count
        for k in range(mixes.start[reply], mixes.start[reply + 1]):
            new = mixes.items[k] != base[term]
            for r in range(n if new else 0):
                new &= rows[r, 0] != term or rows[r, 1] != mixes.items[k]
            rows[n, 0], rows[n, 1] = term, mixes.items[k]
            n += new
    return rows[len(options) : n]


@kernel
def _rows(
    frames: Frames, cells: tuple[int, int], cuts: Cuts, base: Ints, options: Ints
) -> tuple[Floats, Floats, Ints, Ints, Floats]:
    """For each (term, option): what the option saves on the base, less the shortfall, is ≤ 0."""
    count, columns = cells[1] - cells[0], frames.columns
    first, end, size = columns.start[cells[0]], columns.start[cells[1]], 0
    for r in range(len(options)):
        cell = cells[0] + options[r, 0] % count
        size += columns.start[cell + 1] - columns.start[cell] + 1
    start, column, value = (
        np.empty(len(options), np.int32),
        np.empty(size, np.int32),
        np.empty(size),
    )
    n = 0
    for r in range(len(options)):
        term, start[r] = options[r, 0], n
        cell, onward = cells[0] + term % count, term >= count
        for j in range(columns.start[cell], columns.start[cell + 1]):
            saving = _worth(frames, cuts, columns.items[j], onward, base[term])
            saving -= _worth(frames, cuts, columns.items[j], onward, options[r, 1])
            column[n], value[n] = j - first, saving / cuts.unit
            n += abs(value[n]) > TRACE
        column[n], value[n] = end - first + term, -1
        n += 1
    return np.full(len(start), -np.inf), np.zeros(len(start)), start, column[:n], value[:n]


@kernel
def _separate(frames: Frames, cells: tuple[int, int], cuts: Cuts, base: Ints, x: Floats) -> Ints:
    """The best options of each term that would lower it by more than the slack per unit of mass."""
    count, columns, rules = cells[1] - cells[0], frames.columns, frames.rules
    first, end = columns.start[cells[0]], columns.start[cells[1]]
    wanted, n = np.empty((2 * count * _AT_ONCE, 2), np.int64), 0
    onward, now = np.empty(cuts.alpha.shape[1]), np.empty(rules.payoff.shape[1])
    for i in range(count):
        cell, total = cells[0] + i, 0.0
        for j in range(columns.start[cell], columns.start[cell + 1]):
            mass, move = x[j - first], columns.items[j]
            if mass <= TRACE:
                continue
            if total == 0:
                onward[:], now[:] = 0, 0
            total += mass
            _add_multiple(now, mass, rules.payoff[rules.state[move]])
            for k in range(rules.successors.start[move], rules.successors.start[move + 1]):
                share = mass * rules.successors.weight[k]
                _add_multiple(onward, share, cuts.alpha[rules.successors.items[k]])
        if total > 0:
            for term, worth in ((i, now), (count + i, onward)):
                shortfall = x[end - first + term] + cuts.slack * total + 20 * TRACE
                bar = worth[base[term]] - shortfall * cuts.unit
                for _ in range(_AT_ONCE):
                    best = _least(worth)
                    if worth[best] >= bar:
                        break
                    wanted[n, 0], wanted[n, 1] = term, best
                    n += 1
                    worth[best] = np.inf
    return wanted[:n]


@inlined
def _add_multiple(total: Floats, factor: float, values: Floats) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]


@inlined
def _least(values: Floats) -> int:
    """The position of the least. Ties go to the last, which is the newest node."""
    best, least = 0, values[0]
    for i in range(len(values)):
        if values[i] <= least:
            best, least = i, values[i]
    return best


@kernel
def _lotteries(base: Ints, options: Ints, duals: Floats) -> tuple[Ints, Ints, Floats]:
    """Each term's lottery over its options, which sums to 1 whatever the duals are."""
    total, start = np.zeros(len(base)), np.zeros(len(base) + 1, np.int64)
    for r in range(len(duals)):
        if duals[r] > TRACE:
            total[options[r, 0]] += duals[r]
            start[options[r, 0] + 1] += 1
    for term in range(len(base)):
        start[term + 1] += start[term] + (total[term] < 1 - TRACE)
    items, weight, free = np.empty(start[-1], np.int64), np.empty(start[-1]), start[:-1].copy()
    for term in range(len(base)):
        if total[term] < 1 - TRACE:
            items[free[term]], weight[free[term]] = base[term], 1 - total[term]
            free[term] += 1
            total[term] = 1
    for r in range(len(duals)):
        if duals[r] > TRACE:
            term = options[r, 0]
            items[free[term]], weight[free[term]] = options[r, 1], duals[r] / total[term]
            free[term] += 1
    return start, items, weight
