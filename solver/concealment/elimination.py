"""Solving leave · x = rhs + moves x for a chain with no self-loops, by LU factors."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.sparse import csgraph, linalg

from feint.solver.arrays import Floats

SMALL = 200  # states, up to which elimination is dense and free of cancellation
_WIDEST = 2000  # the bandwidth up to which sparse LU is affordable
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


def sparse_factors(moves: sparse.csr_array, leave: Floats) -> Solve | None:
    """Sparse LU factors, if they are affordable."""
    if (ordering := _ordering(moves)) is None:
        return None
    matrix = (sparse.diags_array(leave * (1 + 2**-52)) - moves).tocsc()
    try:  # an M-matrix needs no pivoting, so its rows may be ordered as its columns are
        factors = linalg.splu(matrix, ordering, 0, options={"SymmetricMode": True})
    except RuntimeError:  # singular: its exits are lost in rounding
        return lambda rhs, transposed: rhs * np.nan
    return lambda rhs, transposed: factors.solve(rhs, "T" if transposed else "N")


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
