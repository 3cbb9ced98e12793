"""Markov chains: the one that two policies give, and sums along its paths."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.sparse import csgraph, linalg
from threadpoolctl import threadpool_limits

from feint.solver.arrays import Floats, Ints, kernel
from feint.solver.concealment.model import Model, structure

SMALL = 200  # states, up to which elimination is dense and free of cancellation
_WIDEST = 2000  # the bandwidth up to which sparse LU is affordable
_MOST_HUBS = 20

Solve = Callable[[Floats, bool], Floats]  # of a right-hand side, and whether to transpose


def draw_chances(model: Model, player: Floats, opponent: Floats, carry: Floats) -> sparse.csr_array:
    """The matrix [state, draw] under two policies, each row scaled by `carry`."""
    start, most = np.zeros(len(carry) + 1, np.int32), len(model.cell_draw)
    draws, weights = np.empty(most, np.int32), np.empty(most)
    _mix(carry, *model.layout, player, opponent, start, draws, weights)
    shape = len(carry), model.draws.shape[0]
    return sparse.csr_array((weights[: start[-1]], draws[: start[-1]], start), shape=shape)


class Chain:
    """Solves x = rhs + P x for a chain that ends, from each state, with the chance in `exits`.

    A self-loop's chance is taken as what the rest of its row leaves, so no digits are lost where it
    is nearly 1. The chain takes over `moves`, and zeroes them there.
    """

    def __init__(self, moves: sparse.csr_array, exits: Floats, step: bool = False) -> None:
        """For a `step` of an iteration, a few digits will do, and a tiny leak keeps x finite."""
        leak, self._rtol = (1e-15, 1e-4) if step else (0.0, 1e-13)
        self._moves, self._leave = moves, exits.copy()
        _split_loops(*structure(moves), moves.data, self._leave)
        self._exits = exits + leak * self._leave
        self._leave = np.maximum((1 + leak) * self._leave, 1e-305)

    def roughly(self, rhs: Floats, order: Ints, sweeps: int) -> Floats:
        """Gauss-Seidel sweeps in this order. If rhs ≥ 0, they rise to x and never pass it."""
        rank, entries = np.empty_like(order), self._moves.nnz
        rank[order] = np.arange(len(order))
        matrix = np.zeros(len(rhs) + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries)
        _jumps(*structure(self._moves), self._moves.data, self._leave, order, rank, matrix)
        rhs, x = (rhs / self._leave)[order], np.zeros(len(rhs))
        before = np.empty(len(rhs))
        for _ in range(sweeps // 10):
            before[:] = x
            for _ in range(10):
                _sweep(*matrix, rhs, x)
            if abs(x - before).max() <= 0.003 * abs(x).max():
                break
        return np.asarray(x[rank])

    def exactly(self, rhs: Floats, transposed: bool = False) -> Floats:
        """The solution, or with `transposed` the expected visits from the distribution `rhs`.

        It is not finite where the chain lasts too long for double precision.
        """
        with np.errstate(all="ignore"):
            return self._solve(rhs, transposed) if len(rhs) else rhs

    @cached_property
    def _solve(self) -> Solve:
        if len(self._leave) <= SMALL:
            return _eliminate(self._moves.toarray(), self._exits.copy())
        ends = np.diff(self._moves.indptr) == 0  # these need no elimination
        inner = np.flatnonzero(~ends)
        moves = self._moves[inner]
        within = _factorise(moves[:, inner], self._leave[inner], self._rtol)

        def solve(rhs: Floats, transposed: bool) -> Floats:
            if transposed:
                found = within(rhs[inner], True)
                x = (rhs + moves.T @ found) / self._leave
            else:
                x = np.where(ends, rhs / self._leave, 0)
                found = within(rhs[inner] + moves @ x, False)
            x[inner] = found
            return np.asarray(x)

        return solve


def _factorise(moves: sparse.csr_array, leave: Floats, rtol: float) -> Solve:
    """Sparse LU where it is affordable, and else an iteration: well-connected chains mix fast."""
    matrix = sparse.diags_array(leave * (1 + 2**-52)) - moves
    if ordering := _ordering(moves):
        try:  # an M-matrix needs no pivoting, so its rows may be ordered as its columns are
            factors = linalg.splu(matrix.tocsc(), ordering, 0, options={"SymmetricMode": True})
        except RuntimeError:  # singular: its exits are lost in rounding
            return lambda rhs, transposed: rhs * np.nan
        return lambda rhs, transposed: factors.solve(rhs, "T" if transposed else "N")

    def iterate(rhs: Floats, transposed: bool) -> Floats:
        scale = sparse.diags_array(1 / leave)
        system = scale @ (matrix.T if transposed else matrix)
        with threadpool_limits(1):  # on a busy machine, BLAS's threads slow it a thousandfold
            return np.asarray(linalg.lgmres(system, scale @ rhs, rtol=rtol, maxiter=200)[0])

    return iterate


def _ordering(moves: sparse.csr_array) -> str | None:
    """SuperLU's name for an order that keeps the factors sparse, if the chain has a narrow band.

    A few hubs, such as a state that play can always fall back to, may lie outside the band. Only
    COLAMD is quick with them.
    """
    count = moves.shape[0]
    hubs = np.diff(moves.indptr) + np.bincount(moves.indices, minlength=count) > _WIDEST
    if count > _WIDEST:
        if hubs.sum() > _MOST_HUBS:
            return None
        band = moves[~hubs][:, ~hubs] if hubs.any() else moves
        rank = np.argsort(csgraph.reverse_cuthill_mckee(band))
        rows, columns = band.tocoo().coords
        if abs(rank[rows] - rank[columns]).max(initial=0) > _WIDEST:
            return None
    return "COLAMD" if hubs.any() else "MMD_AT_PLUS_A"


def _eliminate(moves: Floats, exits: Floats) -> Solve:
    """LU factors by the method of Grassmann, Taksar and Heyman, which never subtracts."""
    pivots = np.empty(len(exits))
    for i in range(len(exits)):
        rest = slice(i + 1, None)
        pivots[i] = max(exits[i] + moves[i, rest].sum(), 1e-305)
        moves[rest, i] /= pivots[i]
        moves[rest, rest] += np.outer(moves[rest, i], moves[i, rest])
        exits[rest] += moves[rest, i] * exits[i]
    factors = -moves
    np.fill_diagonal(factors, pivots)

    def solve(rhs: Floats, transposed: bool) -> Floats:
        for lower in (not transposed, transposed):
            rhs = solve_triangular(
                factors, rhs, int(transposed), lower, unit_diagonal=lower, check_finite=False
            )
        return rhs

    return solve


@kernel
def _mix(
    carry: Floats,  # [state], a factor on its row
    action_start: Ints,
    reply_start: Ints,
    reply_cells: Ints,
    cell_draw: Ints,
    player: Floats,
    opponent: Floats,
    start: Ints,
    draws: Ints,
    weights: Floats,
) -> None:
    """Fill in the sparse matrix [state, draw] of the chances that two policies give."""
    count = 0
    for s in range(len(carry)):
        if carry[s] > 0:
            for reply in range(reply_start[s], reply_start[s + 1]):
                if opponent[reply] > 0:
                    cells = reply_cells[reply] - action_start[s]
                    for action in range(action_start[s], action_start[s + 1]):
                        if player[action] > 0:
                            draws[count] = cell_draw[cells + action]
                            weights[count] = carry[s] * player[action] * opponent[reply]
                            count += 1
        start[s + 1] = count


@kernel
def _split_loops(start: Ints, to: Ints, p: Floats, leave: Floats) -> None:
    """Zero a chain's self-loops, and add the other chances in each row to `leave`."""
    for i in range(len(leave)):
        for j in range(start[i], start[i + 1]):
            if to[j] == i:
                p[j] = 0.0
            leave[i] += p[j]


@kernel
def _sweep(start: Ints, to: Ints, p: Floats, rhs: Floats, x: Floats) -> None:
    """One Gauss-Seidel sweep on x = rhs + P x. Unsigned indices spare it the wraparound."""
    for i in range(len(x)):
        total = rhs[i]
        for j in range(start[i], start[i + 1]):
            total += p[j] * x[to[j]]
        x[i] = total


@kernel
def _jumps(
    start: Ints,
    to: Ints,
    p: Floats,
    leave: Floats,
    order: Ints,
    rank: Ints,
    out: tuple[Ints, Ints, Floats],
) -> None:
    """Fill in the chain of moves to another state, with its states renumbered in this order."""
    count = 0
    for row in range(len(order)):
        scale = 1 / leave[order[row]]
        for j in range(start[order[row]], start[order[row] + 1]):
            if p[j] > 0:
                out[1][count], out[2][count] = rank[to[j]], scale * p[j]
                count += 1
        out[0][row + 1] = count
