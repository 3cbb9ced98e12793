"""The value bounds as named arrays, and back. Bounds are not stored but proven again.

The names are part of the stored format, so they are spelt out and do not follow the fields'.
"""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.hosts import Host
from feint.solver.observer.methods.belief.crossing import leading_to
from feint.solver.observer.methods.belief.records import join, take
from feint.solver.observer.methods.belief.shard import Shard
from feint.solver.observer.methods.belief.stage_bounds import Share, StageBounds
from feint.solver.observer.methods.belief.value_bounds import value_observer, value_swarm
from feint.solver.observer.methods.belief.value_to_go import holding

_SPARSE = {
    "observer.nodes.guesses": "own_observer.nodes.guesses",
    "observer.nodes.nexts": "own_observer.nodes.transitions",
    "swarm.nodes.beliefs": "own_swarm.nodes.beliefs",
    "swarm.nodes.moves": "own_swarm.nodes.moves",
    "swarm.nodes.links": "own_swarm.nodes.transitions",
    "sites.beliefs": "points.beliefs",
}
_FIELDS = {  # the stored name -> its place in `StageBounds`
    **{
        f"{k}.{part}": f"{v}.{part}"
        for k, v in _SPARSE.items()
        for part in ("start", "items", "weight")
    },
    "observer.nodes.replies.start": "own_observer.nodes.replies.start",
    "observer.nodes.replies.items": "own_observer.nodes.replies.items",
    "observer.nodes.fallback": "own_observer.nodes.fallback",
    "observer.number": "own_observer.number",
    "observer.site": "observer.point",
    "observer.used": "observer.used",
    "swarm.nodes.link_state": "own_swarm.nodes.next_state",
    "swarm.number": "own_swarm.number",
    "swarm.site": "swarm.point",
    "swarm.used": "swarm.used",
    "sites.support": "points.support",
    "sites.latest": "points.latest",
}
_NUMBERS = "observer.number", "swarm.number"  # without these, as in format 1, nodes are in order


def save(host: Host) -> Iterator[tuple[str, Floats]]:
    """Each array of all stages, laid end to end, and its length at each.

    The driver holds one array at a time. A stage's nodes come shard by shard, with their numbers.
    """
    for name, field in _FIELDS.items():
        shards = filter(None, host.run(_arrays, field))
        arrays = [join(parts, name.split(".")[-1]).ravel() for parts in zip(*shards, strict=True)]
        yield f"{name}.lengths", np.array([len(array) for array in arrays])
        yield name, np.concatenate(arrays)


def _arrays(shard: Shard, field: str) -> list[Any] | None:
    if shard.crew.rank and not field.startswith("own"):
        return None
    return [attrgetter(field)(stage) for stage in shard.search.bounds.stages[:-1]]


def load(host: Host, saved: Mapping[str, Floats], sweeps: int) -> None:
    split = {
        field: np.split(saved[name], np.cumsum(saved[f"{name}.lengths"])[:-1])
        for name, field in _FIELDS.items()
        if name in saved or name not in _NUMBERS
    }
    for t in reversed(range(len(split["points.support"]))):
        host.run(_load_stage, t, {field: parts[t] for field, parts in split.items()}, sweeps)


def _load_stage(shard: Shard, t: int, arrays: Mapping[str, Floats], sweeps: int) -> None:
    """Every shard values all the nodes, and keeps the lotteries of some."""
    bounds, crew = shard.search.bounds, shard.crew
    shapes, ahead, bounds.sweep = bounds.shapes[t], bounds.stages[t + 1], sweeps
    observer, swarm, points = (
        _replaced(attrgetter(path)(bounds.stages[t]), arrays, path)
        for path in ("own_observer.nodes", "own_swarm.nodes", "points")
    )
    rows = observer.transitions.items.reshape(len(observer.transitions.weight), -1)
    observer = leading_to(observer, np.broadcast_to(rows, (len(rows), shapes.parts)))
    site, swarm_site = arrays["observer.point"], arrays["swarm.point"]
    observer = observer.take(np.argsort(arrays.get("own_observer.number", np.arange(len(site)))))
    swarm = swarm.take(np.argsort(arrays.get("own_swarm.number", np.arange(len(swarm_site)))))
    shown = shapes.stage.shows[swarm.moves.items[swarm.moves.start[:-1]]]
    cell = shapes.cells.find(holding(shapes, swarm.beliefs), shown)
    own = [np.arange(crew.rank, len(each), crew.shards) for each in (site, swarm_site)]
    bounds.stages[t] = stage = StageBounds(
        value_observer(shapes, observer, observer, ahead, site.copy()),
        value_swarm(shapes, swarm, ahead, cell, swarm_site.copy()),
        Share(own[0], take(observer, own[0])),
        Share(own[1], take(swarm, own[1])),
    )
    point = np.append(stage.add_points(points.beliefs, points.support), -1)
    stage.points.latest[point[:-1]] = points.latest
    for side, name in ((stage.observer, "observer"), (stage.swarm, "swarm")):
        side.point[:], side.used[:] = point[side.point], arrays[f"{name}.used"]


def _replaced(rows: Any, arrays: Mapping[str, Floats], path: str) -> Any:
    """A record with the arrays that are named by their paths in place of its own."""
    if isinstance(rows, np.ndarray):
        return arrays.get(path, rows)
    return rows._make(_replaced(getattr(rows, f), arrays, f"{path}.{f}") for f in rows._fields)
