"""Reading a game of any kind, and finding its family and its methods in the registry."""

import json
from collections.abc import Mapping, Sized
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from feint.solver.core.errors import InputError, listing, suggest
from feint.solver.core.game import Family, Game
from feint.solver.core.method import Method
from feint.solver.core.places import FlagPlace
from feint.solver.core.settings import Settings
from feint.solver.files.documents import read_document
from feint.solver.registry import KINDS, Kind, resolve

_MOST_SHOWN = 1000  # items of a value that is logged


def family(game: Game) -> Family:
    return cast(Family, resolve(_kind(game).family))


def method_class(game: Game, name: str) -> type[Method]:
    methods = _kind(game).methods
    if name in methods:
        return cast(type[Method], resolve(methods[name]))
    if others := [kind for kind in KINDS if name in KINDS[kind].methods]:
        raise (FlagPlace("") / "method").error(f"{name} {_only_for(others, game)}")
    raise (FlagPlace("") / "method").error(f"{name!r} is not valid; {suggest(name, methods)}")


def make_method(game: Game, settings: Settings) -> Method:
    """The method that the settings name, or a refusal if it does not take one of them."""
    chosen = method_class(game, settings.method)
    for key in settings.special():
        if key in chosen.takes:
            continue
        if takers := _takers(_kind(game), key):
            remedy = f"applies only to --method {listing(takers)}; use that, or leave it out"
        else:
            remedy = _only_for([kind for kind in KINDS if _takers(KINDS[kind], key)], game)
        raise (FlagPlace("") / key).error(f"{settings.describe()[key]} {remedy}")
    return chosen(game, settings)


def _kind(game: Game) -> Kind:
    try:
        return KINDS[game.kind]
    except (AttributeError, KeyError):
        raise InputError(
            f"{game!r} is not a game; make one with feint.load or feint.example"
        ) from None


def _takers(kind: Kind, key: str) -> list[str]:
    return [name for name, entry in kind.methods.items() if key in resolve(entry).takes]


def _only_for(kinds: list[str], game: Game) -> str:
    return (
        f"applies only to {' and '.join(kinds)} games, and {game.name} is of the kind "
        f"{game.kind}; leave it out"
    )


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
        raise place.error(f"the key 'kind' is missing; add it, as one of {', '.join(KINDS)}")
    if (kind := str(data["kind"])) not in KINDS:
        raise (place / "kind").error(f"unknown kind {kind!r}; {suggest(kind, KINDS)}")
    return cast(Family, resolve(KINDS[kind].family)).read(data, place, name)
