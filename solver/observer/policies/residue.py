"""A swarm's play without the traces that an iterative solver leaves on moves that it gave up.

This is for tables that people read. Bounds, episodes and stored policies keep every move.
"""

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats
from feint.solver.observer.labels import Labels, among_cases, distinct_cases
from feint.solver.observer.policies.digests import DUST
from feint.solver.observer.policies.rules import Rules
from feint.solver.observer.stored import StageRows
from feint.solver.observer.tables import OCCUPANCY

_MOST = 1e-3


def residue(relative_gap: float) -> float:
    """The share of a state's likeliest move, under which a move cannot be told from residue."""
    return max(DUST, min(_MOST, 100 * relative_gap))


def without_residue(rules: Rules, occupancy: pa.Table, stages: int, share: float) -> pa.Table:
    """The occupancy of a swarm that gives up such moves, and so the states that only they lead to.

    A state that the prior or a loss makes rare is kept.
    """
    arrivals: tuple[Labels, Floats] | None = None  # None until a move is given up
    occupancy, first, kept_rows, masses = occupancy.sort_by("stage"), 0, [], []
    for rows in StageRows.split({OCCUPANCY: occupancy}, OCCUPANCY, range(stages)):
        state, move, mass = rows.labels("state"), rows.labels("move"), rows.numbers("occupancy")
        example, case = distinct_cases(state)
        likeliest, chance = np.zeros(len(example)), np.bincount(case, mass)
        np.maximum.at(likeliest, case, mass)
        kept = mass > share * likeliest[case]
        if arrivals is not None:
            row, reached = among_cases([arrivals[0]], [state.take(example)])
            chance = np.bincount(reached, arrivals[1][row], len(example))
        row = np.flatnonzero(kept & (chance[case] > 0))
        if arrivals is not None or not kept.all():
            mass = chance[case[row]] * mass[row] / np.bincount(case, mass * kept)[case[row]]
            if rows.stage + 1 < stages:
                links = rules.next_states(rows.stage, state.take(row), move.take(row))
                arrivals = links.every(), mass[links.case] * links.probability
        kept_rows.append(first + row)
        masses.append(mass)
        first += len(rows.table)
    played = occupancy.take(np.concatenate(kept_rows)).drop_columns("occupancy")
    return played.append_column("occupancy", [np.concatenate(masses)])
