"""Ways to place at most n identical agents on some places, and a number for each way.

A vector with running sums P_0..P_(k-1) has the rank Σ_i C(P_i + i, i + 1). Ranks start at 0,
have no gaps, and add up one place at a time, so vectors need not be held to be compared.
"""

import math
from functools import lru_cache

import numpy as np

from feint.solver.core.arrays import Ints, kernel, offsets, owners


def ways(places: int, agents: int) -> int:
    """How many vectors there are."""
    return math.comb(places + agents, agents)


@lru_cache(64)
def rank_table(places: int, agents: int) -> Ints:
    """[place, running sum] what the place adds to the rank."""
    rows = [[math.comb(total + i, i + 1) for total in range(agents + 1)] for i in range(places)]
    return np.array(rows, np.int64).reshape(places, agents + 1)


def unrank(ranks: Ints, places: int, agents: int) -> Ints:
    """[rank, place] the vectors that have these ranks."""
    return _unrank(ranks.astype(np.int64), rank_table(places, agents))


@kernel
def _unrank(ranks: Ints, table: Ints) -> Ints:
    counts = np.zeros((len(ranks), len(table)), np.int16)
    for row in range(len(ranks)):
        rest, running = ranks[row], table.shape[1] - 1
        for i in range(len(table) - 1, -1, -1):
            while table[i, running] > rest:
                running -= 1
            rest -= table[i, running]
            counts[row, i] = running
            if i + 1 < len(table):
                counts[row, i + 1] -= running
    return counts


def branch(options: Ints) -> tuple[Ints, Ints]:
    """Give row i options[i] children: each child's parent, and its number among the siblings."""
    parent = owners(options)
    return parent, np.arange(len(parent)) - offsets(options)[parent]


def placements(places: int, agents: int) -> Ints:
    """[rank, place] all vectors. Unlike `unrank`, it stays quick when agents are many."""
    running = np.arange(agents + 1)[:, None]
    for _ in range(places - 1):
        parent, earlier = branch(running[:, 0] + 1)
        running = np.column_stack([earlier, running[parent]])
    return np.diff(running, axis=1, prepend=0)
