"""The Markov chain that two policies give, and sums along its paths."""

from functools import cached_property

import numpy as np
from scipy import sparse

from feint.solver.concealment.game.matrices import structure
from feint.solver.concealment.game.model import MarkovGame
from feint.solver.concealment.linear.elimination import SMALL, Solve, SparseFactors, dense_factors
from feint.solver.concealment.linear.multigrid import Multigrid, split_loops, sweep
from feint.solver.core.arrays import Flags, Floats, Ints, kernel


def draw_chances(
    model: MarkovGame, player: Floats, opponent: Floats, discount: Floats
) -> sparse.csr_array:
    """The matrix [state, draw] under two policies, each row scaled by `discount`."""
    start, most = np.zeros(len(discount) + 1, np.int32), len(model.cell_draw)
    draws, weights = np.empty(most, np.int32), np.empty(most)
    _mix(discount, *model.layout, player, opponent, start, draws, weights)
    shape = len(discount), model.draws.shape[0]
    return sparse.csr_array((weights[: start[-1]], draws[: start[-1]], start), shape=shape)


def step_graph(
    model: MarkovGame, player: Floats, opponent: Floats, going: Flags
) -> sparse.csr_array:
    """The possible steps from these states, as a graph on the states and then the draws."""
    # Products of chances may underflow, so it comes from the supports.
    chosen = draw_chances(model, (player > 0) * 1.0, (opponent > 0) * 1.0, going * 1.0)
    chosen.sum_duplicates()
    states, draws = chosen.shape
    start = np.append(chosen.indptr[:-1], chosen.nnz + model.draws.indptr)
    to = np.append(states + chosen.indices, model.draws.indices)
    return sparse.csr_array((np.ones(len(to)), to, start), shape=(states + draws,) * 2)


class Chain:
    """Solves x = rhs + discount · E[x(next)] under two policies, for play that is sure to end.

    That is x = rhs + C D x, for the matrices C[state, draw] and D[draw, next state]. The unknowns
    are the states (with the matrix C D), or the draws if those are far fewer (D C), or both if the
    product would fill in. Self-loops are taken out, so that row i reads

        leave[i] x[i] = rhs[i] + Σ_j moves[i, j] x[j],   where leave[i] = exits[i] + Σ_j moves[i, j]

    As `leave` is a sum, and not 1 less a self-loop, it keeps its digits where it is tiny.
    """

    def __init__(
        self,
        model: MarkovGame,
        player: Floats,
        opponent: Floats,
        discount: Floats,
        rough: bool = False,
    ) -> None:
        """If it is `rough`, a few digits will do, and a tiny chance of ending keeps x finite."""
        chances, draws = draw_chances(model, player, opponent, discount), model.draws
        self._by_draws = self._both = None
        if _fills_in(*((draws, chances) if model.shares_draws else (chances, draws))):
            self._both = draws
            self._moves = sparse.block_array([[None, chances], [draws, None]], format="csr")
            exits = np.append(1 - discount, np.zeros(draws.shape[0]))
        elif model.shares_draws:
            self._by_draws = draws, chances
            self._moves, exits = draws @ chances, draws @ (1 - discount)
        else:
            self._moves, exits = chances @ draws, 1 - discount
        leave, leak, self._rough = split_loops(self._moves, exits), 1e-15 * rough, rough
        self._exits, self._leave = exits + leak * leave, (1 + leak) * leave

    def gauss_seidel(self, rhs: Floats, height: Floats, sweeps: int) -> Floats:
        """Sweeps over the states in order of `height`. If rhs ≥ 0, they never pass x."""
        if self._both is not None:
            height = np.append(height, self._both @ height)
        order = np.argsort(self._by_draws[0] @ height if self._by_draws else height)
        rank, entries = np.empty_like(order), self._moves.nnz
        rank[order] = np.arange(len(order))
        jumps = np.zeros(len(order) + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries)
        _jumps(*structure(self._moves), self._moves.data, self._leave, order, rank, jumps)

        def solve(rhs: Floats, transposed: bool) -> Floats:
            rhs, x = (rhs / self._leave)[order], np.zeros(len(rhs))
            before = np.empty(len(rhs))
            for _ in range(sweeps // 10):
                before[:] = x
                for _ in range(10):
                    sweep(*jumps, rhs, x, False)
                if abs(x - before).max() <= 0.003 * abs(x).max():
                    break
            return np.asarray(x[rank])

        return self._by_states(solve, rhs, False)

    def solve(self, rhs: Floats, transposed: bool = False) -> Floats:
        """The solution, or with `transposed` the expected visits from the distribution `rhs`.

        It is not finite if the chain lasts too long, or mixes too slowly, for double precision.
        """
        return self._by_states(self._solve, rhs, transposed)

    def _by_states(self, solve: Solve, rhs: Floats, transposed: bool) -> Floats:
        with np.errstate(all="ignore"):
            if self._by_draws is None:
                return solve(np.pad(rhs, (0, len(self._leave) - len(rhs))), transposed)[: len(rhs)]
            draws, chances = self._by_draws
            into, back = (chances.T, draws.T) if transposed else (draws, chances)
            return np.asarray(rhs + back @ solve(into @ rhs, transposed))

    @cached_property
    def _solve(self) -> Solve:
        if len(self._leave) <= SMALL:
            with np.errstate(all="ignore"):
                return dense_factors(self._moves.toarray(), self._exits.copy())
        ends = np.diff(self._moves.indptr) == 0  # these need no elimination
        inner, leave = np.flatnonzero(~ends), self._leave
        moves = self._moves[inner]
        among, exits = moves[:, inner], self._exits[inner] + moves @ (ends * 1.0)
        within = _large_solver(among, exits, leave[inner], self._rough)

        def solve(rhs: Floats, transposed: bool) -> Floats:
            if transposed:
                found = within(rhs[inner], True)
                x = (rhs + moves.T @ found) / leave
            else:
                x = np.where(ends, rhs / leave, 0)
                found = within(rhs[inner] + moves @ x, False)
            x[inner] = found
            return np.asarray(x)

        return solve


def _fills_in(left: sparse.csr_array, right: sparse.csr_array) -> bool:
    """Whether their product, which is square, may hold far more entries than they do."""
    room, count = 1_000_000 + 2 * (left.nnz + right.nnz), left.shape[0]
    return bool(count**2 > room and np.diff(right.indptr)[left.indices].sum() > room)


def _large_solver(moves: sparse.csr_array, exits: Floats, leave: Floats, rough: bool) -> Solve:
    """LU factors if they are quick. Else an iteration, and failing that, affordable factors."""
    factors = SparseFactors(moves, leave, rough)
    if factors.quick:
        return factors.solve
    iteration = Multigrid(moves.copy(), exits)

    def solve(rhs: Floats, transposed: bool) -> Floats:
        x, good = iteration.solve(rhs, transposed, rough)
        if not good and factors.affordable:
            return factors.solve(rhs, transposed)
        return x if good or rough else x * np.nan

    return solve


@kernel
def _mix(
    discount: Floats,  # [state], a factor on its row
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
    for s in range(len(discount)):
        if discount[s] > 0:
            for reply in range(reply_start[s], reply_start[s + 1]):
                if opponent[reply] > 0:
                    cells = reply_cells[reply] - action_start[s]
                    for action in range(action_start[s], action_start[s + 1]):
                        if player[action] > 0:
                            draws[count] = cell_draw[cells + action]
                            weights[count] = discount[s] * player[action] * opponent[reply]
                            count += 1
        start[s + 1] = count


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
