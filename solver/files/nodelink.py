"""Graphs in JSON: the node-link form of NetworkX and d3, and those of Gephi and Cytoscape."""

from pathlib import Path
from typing import Any

from feint.solver.core.fields import show, to_text
from feint.solver.files.documents import parse_json
from feint.solver.files.drawings import Drawing

_Item = dict[str, Any]
_NESTED = ("attributes", "data", "metadata", "properties", "position")  # hold more attributes
_EDGE_SYNTAX = ("id", "key", "source", "target", "directed", "undirected")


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
    drawing.about = about if isinstance(about := data.get("graph"), dict) else {}
    directed = _directed(data, drawing)
    key = next((k for k in ("id", "key", "name", "label") if any(k in x for x in nodes)), None)
    ids = [_hashable(node.get(key)) if key else i for i, node in enumerate(nodes)]
    boxes = {to_text(x["parent"]) for x in nodes if "parent" in x and "elements" in data}
    for name, node in zip(ids, nodes, strict=True):
        attributes = (pair for pair in _attributes(node) if pair[0] != key)
        drawing.node(name, attributes, to_text(name) in boxes)
    ends = [_hashable(edge.get(end)) for edge in edges for end in ("source", "target")]
    if _by_position(ids, ends, drawing):
        ends = [ids[end] for end in ends]
    for tail, head, edge in zip(ends[::2], ends[1::2], edges, strict=True):
        usual = {"directed": True, "undirected": False}.get(str(edge.get("type")).lower(), directed)
        usual = not drawing.flag(edge.get("undirected"), "undirected", not usual)
        attributes = (pair for pair in _attributes(edge) if pair[0] not in _EDGE_SYNTAX)
        drawing.edge(tail, head, drawing.flag(edge.get("directed"), "directed", usual), attributes)


def _directed(data: _Item, drawing: Drawing) -> bool:
    """Whether an edge that does not say is directed."""
    options = data["options"] if isinstance(data.get("options"), dict) else {}
    said = data.get("directed", drawing.about.get("directed"))
    if said is None and "elements" in data:
        raise drawing.place.error(
            'does not say whether its edges are directed; add "directed": true or false at its top'
        )
    by_gephi = "options" in data or "attributes" in data
    return drawing.flag(said, "directed", by_gephi and options.get("type") != "undirected")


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
    if not all(type(end) is int and 0 <= end < len(ids) for end in ends) or set(ids) & set(ends):
        return False
    named = set(map(to_text, ends))
    if named <= drawing.ids.keys() and any(to_text(ids[end]) != str(end) for end in ends):
        raise drawing.place.error(
            "the ends of its edges are numbers and its ids are text, so they could be ids or "
            "positions in the list of nodes; write the ends as the ids are written"
        )
    return True
