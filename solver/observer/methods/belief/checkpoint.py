"""The value bounds as named arrays, and back. Bounds are not stored but proven again.

The names are part of the stored format, so they are spelt out and do not follow the fields'.
"""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.observer.controllers.nodes import alpha_vectors, lower_values
from feint.solver.observer.methods.belief.stage_bounds import StageBounds
from feint.solver.observer.methods.belief.value_bounds import ValueBounds

_SPARSE = {
    "observer.nodes.guesses": "observer.nodes.guesses",
    "observer.nodes.nexts": "observer.nodes.transitions",
    "swarm.nodes.beliefs": "swarm.nodes.beliefs",
    "swarm.nodes.moves": "swarm.nodes.moves",
    "swarm.nodes.links": "swarm.nodes.transitions",
    "sites.beliefs": "points.beliefs",
}
_FIELDS = {  # the stored name -> its place in `StageBounds`
    **{
        f"{k}.{part}": f"{v}.{part}"
        for k, v in _SPARSE.items()
        for part in ("start", "items", "weight")
    },
    "observer.nodes.replies.start": "observer.nodes.replies.start",
    "observer.nodes.replies.items": "observer.nodes.replies.items",
    "observer.nodes.fallback": "observer.nodes.fallback",
    "observer.site": "observer.point",
    "observer.used": "observer.used",
    "swarm.nodes.link_state": "swarm.nodes.next_state",
    "swarm.key": "swarm.key",
    "swarm.site": "swarm.point",
    "swarm.used": "swarm.used",
    "sites.support": "points.support",
    "sites.latest": "points.latest",
}


def save(bounds: ValueBounds) -> Iterator[tuple[str, Floats]]:
    """Each array of all stages, laid end to end, and its length at each."""
    for name, field in _FIELDS.items():
        arrays = [attrgetter(field)(stage) for stage in bounds.stages[:-1]]
        yield name, np.concatenate(arrays)
        yield f"{name}.lengths", np.array([len(array) for array in arrays])


def load(bounds: ValueBounds, saved: Mapping[str, Floats]) -> None:
    split = {
        field: np.split(saved[name], np.cumsum(saved[f"{name}.lengths"])[:-1])
        for name, field in _FIELDS.items()
    }
    for t in reversed(range(len(bounds.shapes))):
        arrays = {field: parts[t].copy() for field, parts in split.items()}
        observer, swarm, points = (
            _replaced(getattr(bounds.stages[t], part), arrays, part)
            for part in ("observer", "swarm", "points")
        )
        stage, ahead = bounds.shapes[t].stage, bounds.stages[t + 1]
        alpha = alpha_vectors(stage, observer.nodes, observer.nodes, ahead.observer.alpha)
        beliefs, next_states = ahead.swarm.nodes.beliefs, ahead.observer.alpha.shape[1]
        lower = lower_values(stage, swarm.nodes, beliefs, ahead.swarm.lower, next_states)
        bounds.stages[t] = StageBounds(observer._replace(alpha=alpha), swarm._replace(lower=lower))
        bounds.stages[t].add_points(points.beliefs, points.support)
        bounds.stages[t].points.latest[:] = points.latest


def _replaced(rows: Any, arrays: Mapping[str, Floats], path: str) -> Any:
    """A record with the arrays that are named by their paths in place of its own."""
    if isinstance(rows, np.ndarray):
        return arrays.get(path, rows)
    return rows._make(_replaced(getattr(rows, f), arrays, f"{path}.{f}") for f in rows._fields)
