"""The sensors to choose from: the user's, or one for each unwatched link, edge or street."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

from feint.solver.core.places import Place
from feint.solver.files import documents
from feint.solver.observer.swarm.captions import Ends
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.sensors import Sensor

Each = Literal["link", "edge", "street"]
_LISTS = ".yaml", ".yml", ".json"


def read_candidates(game: SwarmGame, source: Any, place: Place) -> list[Sensor]:
    """Whatever the key `sensors` takes, or a YAML or JSON file that holds such a list."""
    if isinstance(source, str | Path):
        path = place.file(source, documents.MOST_BYTES)
        if path.suffix.lower() in _LISTS:
            source, place = documents.parse_yaml(path.read_bytes(), Place(str(path)))
            if not isinstance(source, list):
                raise place.error("is not a list; write a line such as `- Chase Street` for each")
    return game.sites.read(source, place)


def all_candidates(game: SwarmGame, each: Each) -> list[Sensor]:
    """A *link* is all the edges between two nodes, in both directions."""
    if each == "street":
        return game.sites.by_street()
    groups: dict[Ends, set[Ends]] = defaultdict(set)
    for tail, head, *_ in game.network.edges:
        key = (tail, head) if each == "edge" else (min(tail, head), max(tail, head))
        groups[key].add((tail, head))
    return [Sensor(None, frozenset(groups[key])) for key in sorted(groups)]


def sift(game: SwarmGame, sensors: list[Sensor]) -> tuple[list[Sensor], list[str]]:
    """Those that watch something new which agents can use, each once; and the others' names."""
    unwatched = game.edges_in_play - set(game.network.sensors or ())
    kept: dict[frozenset[Ends], Sensor] = {}
    idle = []
    for sensor, name in zip(sensors, game.titles(sensors), strict=True):
        if sensor.edges.isdisjoint(unwatched):
            idle.append(name)
        else:
            kept.setdefault(sensor.edges, sensor._replace(name=name))
    return list(kept.values()), idle
