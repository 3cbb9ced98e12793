"""Graphs in JSON: the node-link form of NetworkX and d3, and those of Gephi and Cytoscape."""

from pathlib import Path
from typing import Any

from feint.solver.core.fields import show, to_text
from feint.solver.files.documents import parse_json
from feint.solver.files.drawings import Drawing, Pairs

_Item = dict[str, Any]
_NESTED = ("attributes", "data", "metadata", "properties", "position", "graph", "options")
_LISTS = ("nodes", "edges", "links", "elements")
_SYNTAX = ("id", "key", "source", "target", "directed", "undirected", "multi", "allowselfloops")
_TYPES = {"directed": True, "mixed": True, "undirected": False, "mutual": False}


def read_node_link(path: Path, drawing: Drawing) -> None:
    place = drawing.place
    data = parse_json(path.read_bytes(), place, numbers_as_text=False)
    parts = data.get("elements", data) if isinstance(data, dict) else None
    lists = [key for key in ("edges", "links") if isinstance(parts, dict) and key in parts]
    if not isinstance(parts, dict) or not lists:
        raise place.error("has no 'edges' or 'links'; export it as node-link JSON or as GraphML")
    if sum(bool(parts.get(key)) for key in ("edges", "links")) > 1:
        raise place.error("has both 'edges' and 'links'; join them under one key")
    for other in ("hyperedges", "graphs"):
        if parts.get(other):
            raise place.error(f"has {other!r}; keep one graph, whose edges each join two nodes")
    nodes = _items(parts.get("nodes", []), "nodes", drawing)
    edges = [edge for key in lists for edge in _items(parts[key], key, drawing)]
    ends = [_hashable(edge.get(end)) for edge in edges for end in ("source", "target")]
    counted = all(type(end) is int and 0 <= end < len(nodes) for end in ends)
    keys = ("id", "key") if counted else ("id", "key", "name", "label")
    key = next((k for k in keys if any(k in node for node in nodes)), "id")
    ids = [_hashable(node.get(key, i)) for i, node in enumerate(nodes)]
    boxes = {to_text(x["parent"]) for x in nodes if "parent" in x and "elements" in data}
    for name, node in zip(ids, nodes, strict=True):
        drawing.node(name, (x for x in _attributes(node) if x[0] != key), to_text(name) in boxes)
    if counted and (isinstance(data.get("graph"), list) or _by_position(ids, ends, drawing)):
        ends = [ids[end] for end in ends]  # only early NetworkX writes `graph` as a list

    typed = "multigraph" not in data  # NetworkX writes this, and `type` is then the user's own
    outer = sorted((x for x in data.items() if x[0] not in _LISTS), key=lambda x: x[0] in _NESTED)
    directed, attributes = _direction(dict(outer), typed, drawing)
    drawing.describe(attributes)
    if directed is None and "elements" in data:
        raise place.error(
            'does not say whether its edges are directed; add "directed": true or false at its top'
        )
    if directed is None:
        directed = key == "key" and "edges" in data  # as Gephi's library has it
    for tail, head, edge in zip(ends[::2], ends[1::2], edges, strict=True):
        own, attributes = _direction(edge, typed, drawing)
        drawing.edge(tail, head, directed if own is None else own, attributes)


def _direction(item: _Item, typed: bool, drawing: Drawing) -> tuple[bool | None, Pairs]:
    """Whether a graph or an edge says that it is directed, and its other attributes."""
    said, attributes = dict[str, bool](), []
    for key, value in _attributes(item):
        if (key := key.strip().casefold()) in ("directed", "undirected") and value is not None:
            said.setdefault(key, drawing.flag(value, key, False) == (key == "directed"))
        elif key == "type" and typed and str(value).strip().lower() in _TYPES:
            said.setdefault(key, _TYPES[value.strip().lower()])
        elif key not in _SYNTAX:
            attributes.append((key, value))
    return said.get("directed", said.get("undirected", said.get("type"))), attributes


def _items(items: Any, key: str, drawing: Drawing) -> list[_Item]:
    """Cytoscape keeps an item's id and ends under `data`."""
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise drawing.place.error(f"{key!r} is {show(items)}; give a list of objects")
    return [
        item | item["data"]
        if isinstance(item.get("data"), dict) and not item.keys() & {"id", "source"}
        else item
        for item in items
    ]


def _attributes(item: _Item) -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    for key, value in item.items():
        found += value.items() if key in _NESTED and isinstance(value, dict) else [(key, value)]
    return found


def _hashable(value: Any) -> Any:
    """JSON holds NetworkX's tuples as lists, and d3 puts whole nodes at the ends of its links."""
    if isinstance(value, dict):
        return value.get("id", value.get("index"))
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _by_position(ids: list[Any], ends: list[Any], drawing: Drawing) -> bool:
    """Whether the edges count along the list of nodes, as those of d3 and early NetworkX do."""
    if set(ids) & set(ends):
        return False
    named = set(map(to_text, ends))
    if named <= drawing.ids.keys() and any(to_text(ids[end]) != str(end) for end in ends):
        raise drawing.place.error(
            "the ends of its edges are numbers and its ids are text, so they could be ids or "
            "positions in the list of nodes; write the ends as the ids are written"
        )
    return True
