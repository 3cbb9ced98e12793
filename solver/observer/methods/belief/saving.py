"""The shelves as flat arrays for a checkpoint, and back. Bounds are not stored but proven again."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.observer.controllers.nodes import SwarmValues, alpha_vectors, lower_values
from feint.solver.observer.methods.belief.stage_bounds import StageBounds
from feint.solver.observer.methods.belief.value_bounds import ValueBounds

_DERIVED = "observer.alpha", "swarm.worth"


def save(library: ValueBounds) -> Iterator[tuple[str, Floats]]:
    """Each array of all stages, laid end to end, and its length at each."""
    stages = [dict(_leaves(shelf)) for shelf in library.shelves[:-1]]
    for name in (name for name in stages[0] if name not in _DERIVED):
        yield name, np.concatenate([stage[name] for stage in stages])
        yield f"{name}.lengths", np.array([len(stage[name]) for stage in stages])


def load(library: ValueBounds, saved: Mapping[str, Floats]) -> None:
    """Replace the shelves."""
    shelves = library.shelves
    arrays = {
        name: np.split(saved[name], np.cumsum(saved[f"{name}.lengths"])[:-1])
        for name, _ in _leaves(shelves[0])
        if name not in _DERIVED
    }
    for t in reversed(range(len(library.frames))):
        stage = {name: parts[t].copy() for name, parts in arrays.items()}
        observer, swarm, sites = (
            _rebuild(getattr(shelves[t], part), part, stage)
            for part in ("observer", "swarm", "sites")
        )
        rules, ahead = library.frames[t].rules, shelves[t + 1]
        alpha = alpha_vectors(rules, observer.nodes, observer.nodes, ahead.observer.alpha)
        points = SwarmValues(ahead.swarm.nodes.beliefs, ahead.swarm.worth)
        worth = lower_values(rules, swarm.nodes, points, ahead.observer.alpha.shape[1])
        shelves[t] = StageBounds(observer._replace(alpha=alpha), swarm._replace(worth=worth))
        shelves[t].visit(sites.beliefs, sites.support)
        shelves[t].sites.latest[:] = sites.latest


def _leaves(rows: Any, path: str = "") -> Iterator[tuple[str, Floats]]:
    if isinstance(rows, np.ndarray):
        yield path, rows
        return
    for field in getattr(rows, "_fields", ("observer", "swarm", "sites")):
        yield from _leaves(getattr(rows, field), f"{path}.{field}".lstrip("."))


def _rebuild(like: Any, path: str, arrays: Mapping[str, Floats]) -> Any:
    if isinstance(like, np.ndarray):
        return arrays.get(path, like)
    return like._make(_rebuild(getattr(like, f), f"{path}.{f}", arrays) for f in like._fields)
