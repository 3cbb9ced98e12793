"""Solving leave · x = rhs + moves x by sweeps and iterations, where LU factors would be costly.

A Krylov iteration alone is quick where the chain mixes fast. Where it does not, it is
preconditioned by aggregation multigrid: each state is merged with a likely successor, again and
again, and the coarser chains correct the errors that sweeps are slow to remove.

PyAMG does not replace the cycle. Take a row of fast-mixing clusters that are weakly linked: this
cycle solves it in 0.1 s, while each of PyAMG's Ruge-Stüben, pairwise, smoothed aggregation and AIR
cycles fails on it or on its transpose, or takes seconds. On easier chains they gain little.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import linalg
from threadpoolctl import threadpool_limits

from feint.solver.concealment.game.matrices import reachable, structure
from feint.solver.concealment.linear.elimination import SMALL, WORST_ERROR, Solve, dense_factors
from feint.solver.core.arrays import Flags, Floats, Ints, kernel

_MOST_ROUNDS = 100  # of refinement; each reaches entries about a million times smaller
_MOST_STALLS = 5
_RESTARTS = 15  # of the Krylov iteration in a round, with about 20 steps each


class Multigrid:
    """A chain that ends, from each state, with the chance in `exits`. It takes over `moves`."""

    def __init__(self, moves: sparse.csr_array, exits: Floats) -> None:
        self._leave = split_loops(moves, exits)
        moves.eliminate_zeros()
        moves.data /= np.repeat(self._leave, np.diff(moves.indptr))
        self._exits = exits / self._leave
        self._jumps = moves, moves.T.tocsr()  # [transposed], the chances of the next other state
        self._slow = False  # whether the iteration needs the coarser chains

    def solve(self, rhs: Floats, transposed: bool, rough: bool) -> tuple[Floats, bool]:
        """An estimate, and whether it is good.

        Unless `rough`, that means that every equation holds to the rounding of its own terms, and
        that this leaves six digits.
        """
        before, after = self._scales(transposed)
        if not np.isfinite(rhs := rhs / before).all():
            return rhs * np.nan, False
        with threadpool_limits(1):  # on a busy machine, BLAS's threads slow it a thousandfold
            x, good = (
                self._iterate(rhs, transposed, 1e-4) if rough else self._refine(rhs, transposed)
            )
        return x / after, good

    def _scales(self, transposed: bool) -> tuple[Floats | float, Floats | float]:
        """What divides the right-hand side, and then the solution, of x = rhs + jumps x."""
        return (1.0, self._leave) if transposed else (self._leave, 1.0)

    def _refine(self, rhs: Floats, transposed: bool) -> tuple[Floats, bool]:
        jumps, x = self._jumps[transposed], np.zeros(len(rhs))
        rounding, converged, stalls = 2.0**-52 * (np.diff(jumps.indptr) + 4), True, 0
        touched = reachable(self._jumps[not transposed], np.flatnonzero(rhs))  # else x is 0
        for _ in range(_MOST_ROUNDS):
            residual = rhs + jumps @ x - x
            error = rounding * (abs(rhs) + jumps @ abs(x) + abs(x)) + 1e-305
            if not (worst := abs(residual[abs(residual) > error]).max(initial=0)):
                # After a stall, x may be so large that any residual passes for rounding.
                return x, converged and self._ends_soon(touched)
            residual[abs(residual) > worst] = 0  # these are rounding, and would hide the rest
            change, converged = self._iterate(residual, transposed, 1e-6)
            x, stalls = x + change * touched, stalls + (not converged)
            if stalls > _MOST_STALLS or not np.isfinite(x).all():
                break
        return x, False

    def _ends_soon(self, states: Flags) -> bool:
        """Whether play is sure to leave these states before its rounding errors add up."""
        jumps, converged = self._iterate(states * 1.0, False, 1e-4)
        return converged and bool(2**-52 * abs(jumps[states]).max(initial=0) <= WORST_ERROR)

    def _iterate(self, rhs: Floats, transposed: bool, rtol: float) -> tuple[Floats, bool]:
        """An estimate, and whether it cut the residual to this share."""
        jumps, size = self._jumps[transposed], abs(rhs).max() or 1.0

        def guess(x: Floats) -> Floats:
            return self._cycle(x, transposed) if self._slow else x

        def apply(x: Floats) -> Floats:
            x = guess(x)
            return np.asarray(x - jumps @ x)

        system = linalg.LinearOperator(jumps.shape, apply, dtype=np.float64)
        x, failed = linalg.gcrotmk(
            system, rhs / size, rtol=rtol, maxiter=_RESTARTS if self._slow else 3, m=20, k=10
        )
        if failed and not self._slow:
            self._slow = True
            return self._iterate(rhs, transposed, rtol)
        return guess(x) * size, not failed

    def _cycle(self, rhs: Floats, transposed: bool) -> Floats:
        """An estimate that is linear in `rhs`: sweeps, a coarse correction, and sweeps again."""
        (group, weight, coarse), x = self._coarse, np.zeros(len(rhs))
        into, back = (1.0, weight) if transposed else (weight, 1.0)
        self._smooth(rhs, x, transposed)
        residual = rhs + self._jumps[transposed] @ x - x
        x += back * coarse(np.bincount(group, into * residual), transposed)[group]
        self._smooth(rhs, x, transposed)
        return x

    def _smooth(self, rhs: Floats, x: Floats, transposed: bool) -> None:
        jumps = self._jumps[transposed]
        start, to = (part.view(np.uint32) for part in structure(jumps))
        for backwards in (False, True):
            sweep(start, to, jumps.data, rhs, x, backwards)

    @cached_property
    def _coarse(self) -> tuple[Ints, Floats, Solve]:
        """Each state's group, its weight there by rough visits, and the chain of the groups."""
        jumps, weight = self._jumps[False], np.zeros(len(self._leave))
        for _ in range(3):
            self._smooth(self._leave, weight, True)
        group = _pair(*structure(jumps), jumps.data)
        member = sparse.csr_array((np.ones(len(group)), group, np.arange(len(group) + 1)))
        merge = sparse.csr_array(member.T * weight)
        moves, exits = merge @ jumps @ member, merge @ self._exits
        if len(exits) <= SMALL:
            return group, weight, dense_factors(moves.toarray(), exits)
        return group, weight, Multigrid(moves, exits)._estimate

    def _estimate(self, rhs: Floats, transposed: bool) -> Floats:
        before, after = self._scales(transposed)
        return self._cycle(rhs / before, transposed) / after


@kernel
def _pair(start: Ints, to: Ints, p: Floats) -> Ints:
    """Each state's group: a new one with a likely successor, or else that of its likeliest."""
    group, count = np.full(len(start) - 1, -1, np.int32), 0
    for i in range(len(group)):
        if group[i] >= 0:
            continue
        best = free = -1
        for j in range(start[i], start[i + 1]):
            if best < 0 or p[j] > p[best]:
                best = j
            if group[to[j]] < 0 and (free < 0 or p[j] > p[free]):
                free = j
        if free >= 0 and p[free] >= p[best] / 4:
            group[i] = group[to[free]] = count
            count += 1
        elif best >= 0:
            group[i] = group[to[best]]
        else:  # it needs no correction, so any group will do
            group[i], count = 0, max(count, 1)
    return group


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
