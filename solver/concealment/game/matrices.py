"""Sparse matrices as graphs."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from feint.solver.core.arrays import Flags, Ints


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
