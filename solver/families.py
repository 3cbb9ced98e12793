"""The kinds of game, and for each, how to read, size, solve and verify one."""

import importlib
import json
from collections.abc import Callable, Mapping, Sized
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from feint.solver.core.errors import InputError, suggest
from feint.solver.core.game import Game, Measure, Plan
from feint.solver.core.loop import Bounds
from feint.solver.core.places import Place
from feint.solver.core.result import Tables
from feint.solver.core.settings import Settings
from feint.solver.files.documents import read_document
from feint.solver.observer import family as planning
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.tabular import TabularGame

_MOST_SHOWN = 1000  # items of a value that is logged


class Family(NamedTuple):
    read: Callable[[dict[str, Any], Place, str], Game]  # from a document, its place and a name
    measure: Callable[[Any, Settings], Measure]
    plan: Callable[[Any, Settings], Plan]
    verify: Callable[[Any, Mapping[str, Any], Tables], Bounds]
    meaning: Callable[[Any, Mapping[str, Any], Bounds], list[str]]


def _concealment(name: str) -> Callable[..., Any]:
    """Imported when it is called: observer games have no need of SciPy's sparse solvers."""
    module = "feint.solver.concealment.family"
    return lambda *arguments: getattr(importlib.import_module(module), name)(*arguments)


FAMILIES = {
    "swarm": Family(SwarmGame, planning.measure, planning.plan, planning.verify, planning.meaning),
    "observer": Family(
        TabularGame, planning.measure, planning.plan, planning.verify, planning.meaning
    ),
    "concealment": Family(
        *map(_concealment, ("read_game", "measure", "plan", "verify", "meaning"))
    ),
}


def family(game: Game) -> Family:
    if not isinstance(game, Game):
        raise InputError(f"{game!r} is not a game; make one with feint.load or feint.example")
    return FAMILIES[game.kind]


def load(path: str | PathLike[str], /, **overrides: Any) -> Game:
    """Read a YAML or JSON game file. Keywords replace its top-level keys."""
    return with_overrides(read_game(Path(path), overrides, Path(path).stem), overrides)


def with_overrides(game: Game, values: Mapping[str, Any]) -> Game:
    """Note on a new game which values replaced those of its file or example."""
    game.overrides = {key: _text(value) for key, value in values.items()}
    return game


def _text(value: Any) -> str:
    """A value as `--set` takes it. Of a table or a graph, only its type and length."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MOST_SHOWN:
        value = value.tolist()
    if isinstance(value, str) or not isinstance(value, Sized):
        return json.dumps(value) if value is None or isinstance(value, bool) else str(value)
    if not isinstance(value, list | tuple | dict) or len(value) > _MOST_SHOWN:
        return f"{type(value).__name__} of {len(value):,}"
    try:
        return json.dumps(value, default=_text)
    except TypeError:  # keys that JSON does not have
        return str(value)


def read_game(path: Path, overrides: Mapping[str, Any], name: str) -> Game:
    data, place = read_document(path)
    data |= overrides
    place = place.overridden(overrides)
    if data.get("kind") is None:
        raise place.error(f"the key 'kind' is missing; add it, as one of {', '.join(FAMILIES)}")
    if (kind := str(data["kind"])) not in FAMILIES:
        raise (place / "kind").error(f"unknown kind {kind!r}; {suggest(kind, FAMILIES)}")
    return FAMILIES[kind].read(data, place, name)
