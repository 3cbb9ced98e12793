"""The names of the policy tables of observer games, and the columns that they share."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints
from feint.solver.observer.labels import label
from feint.solver.observer.model import Names, Stage

SWARM, OBSERVER, OCCUPANCY = "swarm_policy", "observer_policy", "occupancy"
SWARM_BELIEFS, SWARM_TRANSITIONS = "swarm_beliefs", "swarm_transitions"  # of controllers
OBSERVER_NODES, OBSERVER_TRANSITIONS = "observer_nodes", "observer_transitions"
OBSERVER_CUTS, OBSERVER_POTENTIALS = "observer_cuts", "observer_potentials"
MEMORY = "memory"  # of a user's memory

Columns = Mapping[str, pa.Array | Floats]


def by_stage(
    columns: Callable[[int], Columns | Iterator[Columns]], stages: range
) -> Callable[[], Iterator[pa.Table]]:
    """A table that is made a stage, or part of one, at a time, with the stage as first column."""

    def pieces() -> Iterator[pa.Table]:
        for t in stages:
            made = columns(t)
            for part in [made] if isinstance(made, Mapping) else made:
                stage = np.full(len(next(iter(part.values()))), t, np.int32)
                yield pa.Table.from_arrays([stage, *part.values()], ["stage", *part])

    return pieces


def move_columns(stage: Stage, names: Names, move: Ints) -> dict[str, pa.Array]:
    return {"state": label(stage.state[move], names.state), "move": label(move, names.move)}
