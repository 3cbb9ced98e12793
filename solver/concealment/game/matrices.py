"""Sparse matrices as graphs, and as the chances of a chain's moves."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from feint.solver.core.arrays import Flags, Floats, Ints, kernel


def structure(matrix: sparse.csr_array | sparse.csc_array) -> tuple[Ints, Ints]:
    """A matrix's starts and indices in the one type that the kernels are compiled for."""
    return matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)


def reachable(graph: sparse.csr_array, sources: Ints) -> Flags:
    """The nodes that a path from one of the sources leads to."""
    count, start = graph.shape[0], np.append(graph.indptr, graph.nnz + len(sources))
    to = np.append(graph.indices, sources.astype(graph.indices.dtype))
    rooted = sparse.csr_array((np.ones(len(to)), to, start), shape=(count + 1, count + 1))
    found = np.zeros(count + 1, bool)
    found[csgraph.breadth_first_order(rooted, count, return_predecessors=False)] = True
    return found[:count]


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
    """One Gauss-Seidel sweep on x = rhs + P x. Unsigned indices spare it the wraparound."""
    for row in range(len(x)):
        i = np.uint32(len(x) - 1 - row if backwards else row)
        total = rhs[i]
        for j in range(start[i], start[i + 1]):
            total += p[j] * x[to[j]]
        x[i] = total
