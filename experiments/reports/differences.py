"""What differs between runs: the keys of their games, and their settings."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import pyarrow as pa

from feint.experiments.runs.solution import Solution
from feint.experiments.sweeps.options import short_names
from feint.solver.core.game import Game, JsonFile
from feint.solver.core.texts import digest

_ELSEWHERE = "window", "memory", "method"  # settings that the columns of the result already give
_UNSET = "-"


def differences(solutions: Sequence[Solution]) -> dict[str, list[str]]:
    """A column of short texts for each key (as `set_KEY`) and each setting that differs.

    The games themselves are compared, so an edit to a file shows as well as a `--set` does.
    """
    games = [solution.game for solution in solutions]
    stored, given = _differing(list(map(_parts, games))), _differing([g.overrides for g in games])
    columns = {}
    for key in dict.fromkeys([*given, *stored]):
        # What the user typed is the plainer, unless it is missing or hides a difference.
        typed, found = given.get(key, []), stored.get(key, [])
        tells = typed and _UNSET not in typed and len(set(typed)) >= len(set(found))
        columns[f"set_{key}"] = typed if tells else found or typed
    for key, column in _differing([solution.settings for solution in solutions]).items():
        if key not in _ELSEWHERE:
            columns[key] = column
    return {key: _shortened(column) for key, column in columns.items()}


def _parts(game: Game) -> dict[str, Any]:
    """A game's keys. A graph's are its nodes, its edges, and each of their attributes."""
    parts: dict[str, Any] = {}
    for key, value in game.document().items():
        if isinstance(value, JsonFile):
            attributes = defaultdict(list, nodes=[node["id"] for node in value.content["nodes"]])
            for edge in value.content["edges"]:
                ends = [edge["source"], edge["target"]]
                attributes["edges"].append(ends)
                for name in edge.keys() - {"source", "target"}:
                    attributes[f"edge_{name}"].append([*ends, edge[name]])
            parts |= {name: sorted(rows) for name, rows in sorted(attributes.items())}
        else:
            parts[key] = value
    return parts


def _differing(records: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    keys = dict.fromkeys(key for record in records for key in record)
    columns = {key: [_text(record.get(key)) for record in records] for key in keys}
    return {key: column for key, column in columns.items() if len(set(column)) > 1}


def _text(value: Any) -> str:
    """Equal for equal values only. What is long is known by its length and a hash."""
    if isinstance(value, pa.Table):
        return f"{len(value):,} rows ({digest(value)[:6]})"
    if value is None or isinstance(value, str):
        return _UNSET if value is None else value
    text = json.dumps(value, sort_keys=True)
    if isinstance(value, Sized) and len(text) > 60:
        return f"{len(value):,} entries ({hashlib.sha256(text.encode()).hexdigest()[:6]})"
    return text


def _shortened(column: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(column))
    names = dict(zip(distinct, short_names(distinct), strict=True))
    return [names[text] for text in column]
