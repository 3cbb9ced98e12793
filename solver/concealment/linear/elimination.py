"""Solving leave · x = rhs + moves x for a chain with no self-loops, by LU factors."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.sparse import csgraph, linalg

from feint.solver.core.arrays import Floats

SMALL = 200  # states, up to which elimination is dense and free of cancellation
WORST_ERROR = 1e-6  # relative, that rounding may leave in a reported figure
_NARROW, _WIDEST = 500, 2000  # the bandwidths up to which sparse LU is quick, and affordable
_MOST_HUBS = 20

Solve = Callable[[Floats, bool], Floats]  # of a right-hand side, and whether to transpose


def dense_factors(moves: Floats, exits: Floats) -> Solve:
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


class SparseFactors:
    """Sparse LU factors, made when they are first used.

    Their cost goes by the chain's bandwidth. A few hubs, such as a state that play can always fall
    back to, may lie outside the band.
    """

    def __init__(self, moves: sparse.csr_array, leave: Floats, rough: bool) -> None:
        self._moves, self._leave, self._rough, count = moves, leave, rough, len(leave)
        self._hubs = np.diff(moves.indptr) + np.bincount(moves.indices, minlength=count) > _WIDEST
        width = self._bandwidth() if count > _WIDEST else 0
        self.affordable = width <= _WIDEST
        # In a plane, the square of the bandwidth grows no faster than the number of moves.
        self.quick = self.affordable and (width <= _NARROW or width**2 <= 2 * moves.nnz)

    def solve(self, rhs: Floats, transposed: bool) -> Floats:
        """Unless `rough`, it is NaN if rounding may have spoilt any entry's sixth digit."""
        if self._factors is None:
            return rhs * np.nan
        x: Floats = self._factors.solve(rhs, how := "T" if transposed else "N")
        if self._rough:
            return x
        error = abs(self._factors.solve(2**-52 * self._leave * abs(x), how))
        return x if (error <= WORST_ERROR * abs(x) + 1e-305).all() else x * np.nan

    @cached_property
    def _factors(self) -> linalg.SuperLU | None:
        matrix = (sparse.diags_array(self._leave * (1 + 2**-52)) - self._moves).tocsc()
        ordering = "COLAMD" if self._hubs.any() else "MMD_AT_PLUS_A"  # which is slow with hubs
        try:  # an M-matrix needs no pivoting, so its rows may be ordered as its columns are
            return linalg.splu(matrix, ordering, 0, options={"SymmetricMode": True})
        except RuntimeError:  # singular: its exits are lost in rounding
            return None

    def _bandwidth(self) -> int:
        hubs = self._hubs
        if hubs.sum() > _MOST_HUBS:
            return len(hubs)
        band = self._moves[~hubs][:, ~hubs] if hubs.any() else self._moves
        rank = np.argsort(csgraph.reverse_cuthill_mckee(band))
        rows, columns = band.tocoo().coords
        return int(abs(rank[rows] - rank[columns]).max(initial=0))
