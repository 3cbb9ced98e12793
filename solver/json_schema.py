"""The JSON Schema of game files, for editors. The readers check more than it can say."""

from typing import Any

from feint.solver.concealment.game.schema import ConcealmentFile
from feint.solver.core.fields import Schema
from feint.solver.observer.swarm.schema import SwarmFile
from feint.solver.observer.tabular import ObserverFile

_Json = dict[str, Any]
_NAME: _Json = {"type": ["string", "number", "boolean"]}
_NAMES: _Json = {"anyOf": [_NAME, {"type": "array", "items": _NAME}]}
_NUMBER: _Json = {"type": ["number", "string"]}  # text such as 1/3
_COUNT: _Json = {"type": ["integer", "string"], "minimum": 0}
_CHANCE: _Json = _NUMBER | {"minimum": 0, "maximum": 1}
_PATH: _Json = {"type": "string"}


def _mapping(values: _Json) -> _Json:
    return {"type": "object", "additionalProperties": values}


def _record(required: _Json, optional: _Json) -> _Json:
    absent = {key: {"anyOf": [kind, {"type": "null"}]} for key, kind in optional.items()}
    closed = {"required": list(required), "additionalProperties": False}
    return {"type": "object", "properties": required | absent} | closed


def _rows(required: _Json, **optional: _Json) -> _Json:
    short = {"type": "array", "minItems": len(required), "maxItems": len(required)}
    return {
        "anyOf": [
            _PATH,
            {"type": "array", "items": {"anyOf": [_record(required, optional), short]}},
        ]
    }


_EXACT = ({"type": "boolean"}, "Accept names that look like mistakes, such as road and Road.")
_LINK = {"from": _NAME, "to": _NAME}
_PLACED = {"type": "array", "items": _record({"at": _mapping(_COUNT)}, {"p": _CHANCE})}
_KEYS: dict[str, tuple[type[Schema], dict[str, tuple[_Json, str]]]] = {
    "swarm": (
        SwarmFile,
        {
            "agents": (_COUNT, "The most agents there can be."),
            "edges": (
                _rows(_LINK, hide=_COUNT, cost=_NUMBER, loss=_CHANCE),
                "Directed edges, or the path of a CSV or Parquet table of them.",
            ),
            "graph": (_PATH, "Instead of edges: a GraphML, GML or node-link JSON file."),
            "sensors": (_rows(_LINK), "Only these edges are observed. Default: all."),
            "hide": (_COUNT, "The most agents hidden on an edge that does not say. Default: 1."),
            "weights": (_mapping(_NUMBER), "Each node's weight in the error. Default: 1."),
            "graph_weights": ({"type": "boolean"}, "Whether the graph's nodes' `weight` applies."),
            "prior": (
                {"anyOf": [_PATH, _PLACED, _mapping(_COUNT)]},
                "Where agents begin: {node: count}, a list of {at, p}, or a table of case, node, "
                "count, p. Default: uniform.",
            ),
            "horizon": (_COUNT, "Unroll the graph over this many steps."),
            "start": (_NAMES, "With a horizon: where agents may begin."),
            "goal": (_NAMES, "With a horizon: where agents must end. Default: anywhere."),
            "wait": ({"type": "boolean"}, "With a horizon: agents may wait. Default: true."),
            "positions": (
                _rows({"node": _NAME, "x": _NUMBER, "y": _NUMBER}),
                "Where figures draw the nodes. Default: the graph file's coordinates.",
            ),
            "captions": (
                _rows(_LINK | {"caption": _NAME}),
                "What reports call the edges. Default: their names in the graph file.",
            ),
        },
    ),
    "observer": (
        ObserverFile,
        {
            "horizon": (_COUNT, "The last stage. The first is 0."),
            "prior": (_mapping(_CHANCE), "The chance of each first state."),
            "moves": (
                _rows(
                    {"from": _NAME, "move": _NAME},
                    shows=_NAME,
                    to=_NAME,
                    p=_CHANCE,
                    reward=_NUMBER,
                    stage=_COUNT,
                ),
                "The swarm's moves, or the path of a table of them.",
            ),
            "payoffs": (
                _rows({"state": _NAME, "guess": _NAME, "value": _NUMBER}, stage=_COUNT),
                "What the swarm earns from each guess in each state.",
            ),
        },
    ),
    "concealment": (
        ConcealmentFile,
        {
            "initial": (_NAME, "The first state."),
            "winning": (_NAMES, "The player's winning states."),
            "average": (
                {
                    "anyOf": [
                        _record({"log": {"type": ["string", "array"]}}, {"smoothing": _NUMBER}),
                        _mapping(_mapping(_CHANCE)),
                        _rows({"state": _NAME, "action": _NAME}, p=_CHANCE),
                    ]
                },
                "The average player: {state: {action: p}}, a table, or {log: FILE}.",
            ),
            "transitions": (
                _rows(
                    {"from": _NAME, "player": _NAME},
                    opponent=_NAME,
                    to=_NAME,
                    p=_CHANCE,
                    draw=_NAME,
                ),
                "The rules, or the path of a table of them.",
            ),
            "seen": (
                _rows({"state": _NAME, "action": _NAME, "count": _COUNT}),
                "How often average players were seen to take each action. A log fills it in.",
            ),
            "draws": (
                _rows({"draw": _NAME, "to": _NAME}, p=_CHANCE),
                "Distributions that transitions name in place of to.",
            ),
            "alpha": (_NUMBER, "The cost of losing, in nats. Default: the player must win."),
        },
    ),
}


def json_schema() -> dict[str, Any]:
    """The JSON Schema (draft 7) of all kinds of game file."""
    cases = []
    for kind, (model, keys) in _KEYS.items():
        groups: dict[bool, _Json] = {True: {"kind": {"const": kind}}, False: {}}
        keys = keys | {"exact_names": _EXACT}
        for key in (key for key in model.model_fields if key != "kind"):
            groups[model.model_fields[key].is_required()][key] = keys[key][0]
        record = _record(groups[True], groups[False])
        for key, (shape, purpose) in keys.items():
            described = record["properties"].get(key, shape) | {"description": purpose}
            record["properties"][key] = described
        chosen = {"properties": {"kind": {"const": kind}}, "required": ["kind"]}
        cases.append({"if": chosen, "then": record})
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A feint game",
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(_KEYS), "description": "The family of the game."}},
        "allOf": cases,
    }
