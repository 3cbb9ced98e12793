"""The attributes of a graph that a swarm game reads, and those that it must not pass over."""

from collections.abc import Collection
from difflib import SequenceMatcher
from itertools import chain
from re import findall
from typing import Any

import numpy as np
from pydantic import Field

from feint.solver.core.fields import Count, Name, Number, Probability, show, to_number
from feint.solver.core.places import Place
from feint.solver.files.drawings import Clash
from feint.solver.files.graphs import Graph
from feint.solver.files.rows import Row, Rows, encode
from feint.solver.files.twins import AS_TYPED, OUTSIDE, refuse_twins, with_outside


class EndsRow(Row):
    tail: Name = Field(alias="from")
    to: Name


class EdgeRow(EndsRow):
    hide: Count | None = None
    cost: Number | None = None
    loss: Probability | None = None
    duration: Number | None = None


ATTRIBUTES = EdgeRow.columns(required=False)
_EASILY_MISSED = ("hide", "cost", "loss")
_SENSORS = ("sensor", "sensors", "watched", "observed")


def edge_rows(graph: Graph, keys: Collection[str], place: Place) -> Rows:
    """A row of these attributes for each edge."""
    columns = {}
    for key in keys:
        cells = graph.of_edges.get(key, {})
        for edge, value in cells.items():
            if isinstance(value, Clash):
                raise _edge(graph, edge, place).error(f"{key!r} is given twice, as {show(value)}")
        columns[key] = encode(list(map(cells.get, range(len(graph.edges)))))
    return Rows(len(graph.edges), columns, lambda edge: _edge(graph, edge, place))


def node_weights(graph: Graph, place: Place) -> dict[int, float]:
    weights = {}
    for node, value in graph.of_nodes.get("weight", {}).items():
        try:
            weights[node] = to_number(value)
            if weights[node] < 0:
                raise ValueError("give 0 or more")
        except ValueError as error:
            here = place / graph.nodes.names[node]
            raise here.error(f"'weight' is {show(value)}; {error}") from None
    return weights


def refuse_near_misses(
    graph: Graph, read: Collection[str], has_sensors: bool, place: Place
) -> None:
    """Refuse an attribute that seems meant for the game, but would not be read."""
    otherwise = f"or, if it is no part of the game, {AS_TYPED}"
    for key, cells in graph.of_edges.items():
        inner = {str(k).casefold() for x in cells.values() if isinstance(x, dict) for k in x}
        for meant in (x for x in _EASILY_MISSED if x in inner):
            raise place.error(f"its edges have {meant!r} inside {key!r}; move that out {otherwise}")
        for meant in (x for x in _EASILY_MISSED if key not in read and _resembles(key, x)):
            lacking = cells.keys() - graph.of_edges.get(meant, {}).keys()
            if edges := [edge for edge in lacking if not _is_off(cells[edge])]:
                raise _edge(graph, min(edges), place).error(
                    f"it has {key!r} but no {meant!r}; rename that {otherwise}"
                )
        if key in _SENSORS and not has_sensors:
            raise place.error(f"its edges have {key!r}; list those under 'sensors' {otherwise}")
    for owner, keys in (("its nodes have", graph.of_nodes), ("it or a group has", graph.of_whole)):
        for key in (key for key in _EASILY_MISSED if key in keys):
            raise place.error(f"{owner} {key!r}; move that to edges {otherwise}")
    if "weights" in graph.of_nodes:
        raise place.error(f"its nodes have 'weights'; rename that to 'weight' {otherwise}")


def unread_attributes(graph: Graph, read: Collection[str]) -> list[str]:
    """The attributes that are no part of the game."""
    keys = [key for key in graph.of_edges if key not in read]
    others = [*(key for key in graph.of_nodes if key != "weight"), *graph.of_whole]
    keys += [f"{key} (not on an edge)" if key in ATTRIBUTES else key for key in others]
    return list(dict.fromkeys(keys))


def refuse_split_nodes(graph: Graph, ends: list[list[str]] | None, place: Place) -> None:
    """Play starts and ends at the named `ends`, or else at a DAG's only source and only sink."""
    edges = np.fromiter(chain.from_iterable(graph.edges), int).reshape(-1, 3)
    tails, heads = np.vstack([edges[:, :2], edges[edges[:, 2] == 0, 1::-1]]).T
    if ends is None:
        sources, sinks = np.setdiff1d(tails, heads).tolist(), np.setdiff1d(heads, tails).tolist()
        starts, goals = sources if len(sources) == 1 else [], sinks if len(sinks) == 1 else []
    else:
        starts, goals = ([graph.nodes.index.get(x, OUTSIDE) for x in names] for names in ends)
    ways = with_outside(tails, heads, starts, goals)
    refuse_twins(graph.nodes.names, "node", place, ways, graph.labelled)


def _resembles(key: str, meant: str) -> bool:
    """Such as `costs`, `cots` or `edge_cost`, but not `host`."""
    near = key[:1] == meant[0] and SequenceMatcher(None, key, meant).ratio() >= 0.75
    return near or meant in findall("[a-z]+", key)


def _is_off(value: Any) -> bool:
    """Drawing tools write `hidden: false` on what they show."""
    return str(value).lower() == "false"


def _edge(graph: Graph, edge: int, place: Place) -> Place:
    return place / "->".join(graph.nodes.names[end] for end in graph.edges[edge][:2])
