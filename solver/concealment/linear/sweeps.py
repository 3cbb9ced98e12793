"""Gauss-Seidel sweeps over a chain whose self-loops have been taken out."""

import numpy as np
from scipy import sparse

from feint.solver.concealment.game.matrices import structure
from feint.solver.core.arrays import Floats, Ints, kernel


def split_loops(moves: sparse.csr_array, exits: Floats) -> Floats:
    """Zero a chain's self-loops, and return each state's chance of being left."""
    leave = exits.copy()
    _split_loops(*structure(moves), moves.data, leave)
    return np.maximum(leave, 1e-305)


@kernel
def _split_loops(start: Ints, to: Ints, p: Floats, leave: Floats) -> None:
    for i in range(len(leave)):
        for j in range(start[i], start[i + 1]):
            if to[j] == i:
                p[j] = 0.0
            leave[i] += p[j]


@kernel
def sweep(start: Ints, to: Ints, p: Floats, rhs: Floats, x: Floats, backwards: bool) -> None:
    """One Gauss-Seidel sweep on x = rhs + P x. Unsigned indices skip Numba's check for i < 0."""
    for row in range(len(x)):
        i = np.uint32(len(x) - 1 - row if backwards else row)
        total = rhs[i]
        for j in range(start[i], start[i + 1]):
            total += p[j] * x[to[j]]
        x[i] = total
