"""Graph files and NetworkX graphs, as lists of directed edges between named nodes."""

import json
import math
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from feint.solver.errors import listing, suggest
from feint.solver.files.fields import show, to_name, to_number
from feint.solver.files.places import Place

MOST_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Nodes:
    """The names of a graph's nodes, and what else the user may call them."""

    names: list[str]
    aliases: dict[str, dict[int, str]]  # an id or a label -> the nodes that have it, with their ids
    positions: dict[int, tuple[float, float]] = field(default_factory=dict)  # for figures
    captions: dict[tuple[int, int], str] = field(default_factory=dict)  # of edges, such as streets

    @classmethod
    def named(cls, names: list[str]) -> "Nodes":
        return cls(names, {name: {node: name} for node, name in enumerate(names)})

    def find(self, name: str, place: Place) -> int:
        found = self.aliases.get(name)
        if not found:
            raise place.error(f"there is no node {name!r}; {suggest(name, self.names)}")
        if len(found) > 1:
            ids = listing(found.values())
            raise place.error(f"{name!r} labels the nodes with ids {ids}; name one by its id")
        return next(iter(found))


def read_graph(source: Any, place: Place) -> tuple[Nodes, list[tuple[int, int, dict[str, Any]]]]:
    """The nodes, and each edge with its attributes. An undirected edge is listed both ways."""
    import networkx as nx

    graph = _read_file(place.file(source, MOST_BYTES)) if isinstance(source, str | Path) else source
    if not isinstance(graph, nx.Graph):
        raise place.error(f"{show(source)} is not valid; give a GraphML, GML or JSON file")
    index = {node: i for i, node in enumerate(graph)}
    defaults = graph.graph.get("edge_default", {})
    edges = []
    for tail, head, attributes in graph.edges(data=True):
        edges.append((index[tail], index[head], defaults | attributes))
        if not graph.is_directed() and tail != head:
            edges.append((index[head], index[tail], defaults | attributes))
    captions = {
        (tail, head): to_name(text)
        for tail, head, attributes in edges
        if (text := str(attributes.get("name") or attributes.get("label") or "").strip())
    }
    return replace(_name_nodes(graph, place), captions=captions), edges


def _name_nodes(graph: Any, place: Place) -> Nodes:
    """Call a node by its label if no other node has that label or id, and else by its id."""
    try:
        ids = [to_name(node) for node in graph]
    except ValueError:
        raise place.error("a node has a blank id; give it one") from None
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise place.error(f"two nodes have the id {repeated[0]!r}; rename one")
    labels = [
        to_name(str(label)) if str(label).strip() else ""
        for _, label in graph.nodes(data="label", default="")
    ]
    aliases: dict[str, dict[int, str]] = defaultdict(dict)
    for node, label in enumerate(labels):
        aliases[label][node] = ids[node]
    aliases.update({name: {node: name} for node, name in enumerate(ids)})
    names = [
        label if label and list(aliases[label]) == [node] else ids[node]
        for node, label in enumerate(labels)
    ]
    return Nodes(names, dict(aliases), _positions(graph))


def _positions(graph: Any) -> dict[int, tuple[float, float]]:
    """The nodes' coordinates, where they have any. Degrees are scaled so that maps look right."""
    found, degrees = {}, "4326" in str(graph.graph.get("crs"))
    for node, (_, attributes) in enumerate(graph.nodes(data=True)):
        given = {str(key).casefold(): value for key, value in attributes.items()}
        for keys in (("longitude", "latitude"), ("lon", "lat"), ("x", "y"), ()):
            with suppress(KeyError, TypeError, ValueError):
                x, y = [given[key] for key in keys] or given["pos"]
                found[node] = to_number(x), to_number(y)
                degrees |= "lon" in "".join(keys)
                break
    if degrees and found:
        scale = math.cos(math.radians(sum(y for _, y in found.values()) / len(found)))
        return {node: (x * scale, y) for node, (x, y) in found.items()}
    return found


def _read_file(path: Path) -> Any:
    import networkx as nx

    suffix = path.suffix.lower()
    try:
        if suffix in (".graphml", ".xml"):
            return nx.read_graphml(path, force_multigraph=True)
        if suffix == ".gml":
            # GML files often hold parallel edges without declaring `multigraph 1`.
            text = path.read_text("utf-8-sig").replace("[", "[ multigraph 1 ", 1)
            return nx.parse_gml(text, label="id")
        if suffix == ".json":
            data = json.loads(path.read_bytes()) | {"multigraph": True}
            return nx.node_link_graph(data, edges="links" if "links" in data else "edges")
    except Exception as error:  # the parsers raise many kinds
        reason = f"{type(error).__name__}: {error}"
        raise Place(str(path)).error(f"not a readable graph ({reason}); export it again") from None
    raise Place(str(path)).error("unknown graph format; use .graphml, .gml or node-link .json")
