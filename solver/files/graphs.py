"""Graph files and NetworkX graphs, as directed edges between named nodes."""

import math
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from feint.solver.core.errors import listing, suggest
from feint.solver.core.fields import show, to_number
from feint.solver.core.places import Place
from feint.solver.files.drawings import Clash, Drawing
from feint.solver.files.gml import read_gml
from feint.solver.files.graphml import read_graphml
from feint.solver.files.nodelink import read_node_link

MOST_BYTES = 256 * 2**20
_READERS = {
    ".graphml": read_graphml,
    ".xml": read_graphml,
    ".gml": read_gml,
    ".json": read_node_link,
    ".cyjs": read_node_link,
}
_COORDINATES = (("longitude", "latitude"), ("lon", "lat"), ("x", "y"), ("pos",))
_FOR_FIGURES = {"id", "key", "label", "name"}.union(*_COORDINATES)
_READ_OF_WHOLE = {"directed", "multigraph", "node_default", "edge_default", "crs", *_FOR_FIGURES}


@dataclass(frozen=True)
class Nodes:
    """The names of a graph's nodes, and what else the user may call them."""

    names: list[str]
    index: dict[str, int]  # by every word that stands for one node
    ambiguous: dict[str, str] = field(default_factory=dict)  # a word -> what to write instead
    positions: dict[int, tuple[float, float]] = field(default_factory=dict)  # for figures
    # Of edges, such as their streets. Ends may have several, and figures use the last.
    captions: list[tuple[tuple[int, int], str]] = field(default_factory=list)

    def find(self, name: str, place: Place) -> int:
        if name in self.ambiguous:
            raise place.error(f"{name!r} {self.ambiguous[name]}")
        if name not in self.index:
            raise place.error(f"there is no node {name!r}; {suggest(name, self.names)}")
        return self.index[name]


class Graph(NamedTuple):
    """Its attributes are kept by name, in lower case, and then by node or by edge."""

    nodes: Nodes
    edges: list[tuple[int, int, bool]]  # tail, head, and whether it is directed
    of_nodes: dict[str, dict[int, Any]]
    of_edges: dict[str, dict[int, Any]]
    of_whole: tuple[str, ...] = ()  # only their names
    labelled: bool = False  # its nodes have ids apart from their names


def read_graph(source: Any, place: Place) -> Graph:
    """The graph, with the attributes that have not gone into its names and its figures."""
    drawing = _from_file(source, place) if isinstance(source, str | Path) else _given(source, place)
    if not drawing.ids:  # a bare list of edges
        for end in dict.fromkeys(end for edge in drawing.edges for end in edge[:2]):
            drawing.node(end, ())
    try:
        edges = [(drawing.ids[a], drawing.ids[b], directed) for a, b, directed in drawing.edges]
    except KeyError as error:
        end = error.args[0]
        raise drawing.place.error(
            f"an edge ends at the group {end!r}; join it to a node inside the group"
            if end in drawing.groups
            else f"an edge ends at {end!r}, which is no node's id; {suggest(end, drawing.ids)}"
        ) from None
    drawing.apply_defaults()
    captions = []
    for key in ("label", "name"):
        for edge, text in drawing.of_edges.get(key, {}).items():
            tail, head, directed = edges[edge]
            text = text[0] if isinstance(text, Clash) else text
            captions.append(((tail, head), caption := drawing.name(str(text), f"an edge's {key}")))
            if not directed:
                captions.append(((head, tail), caption))
    of_nodes, of_edges = (
        {key: column for key, column in columns.items() if key not in _FOR_FIGURES}
        for columns in (drawing.of_nodes, drawing.of_edges)
    )
    nodes = Nodes(*_names(drawing), _positions(drawing), captions)
    of_whole = tuple(key for key in drawing.about if key not in _READ_OF_WHOLE)
    return Graph(nodes, edges, of_nodes, of_edges, of_whole, nodes.names != list(drawing.ids))


def _from_file(source: str | Path, place: Place) -> Drawing:
    path = place.file(source, MOST_BYTES)
    drawing = Drawing(Place(str(path)))
    if not (read := _READERS.get(path.suffix.lower())):
        raise drawing.place.error("unknown graph format; use .graphml, .gml or node-link .json")
    try:
        read(path, drawing)
    except UnicodeError:
        raise drawing.place.error("is not text in UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise drawing.place.error(f"cannot be read ({error.strerror})") from None
    return drawing


def _given(graph: Any, place: Place) -> Drawing:
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        raise place.error(f"{show(graph)} is not valid; give a GraphML, GML or JSON file")
    drawing, directed = Drawing(place), graph.is_directed()
    drawing.describe(graph.graph.items())
    for node, attributes in graph.nodes(data=True):
        drawing.node(node, attributes.items())
    for tail, head, attributes in graph.edges(data=True):
        drawing.edge(tail, head, directed, attributes.items())
    return drawing


def _names(drawing: Drawing) -> tuple[list[str], dict[str, int], dict[str, str]]:
    """Call a node by its label if that stands for no other node, and else by its id."""
    ids = list(drawing.ids)
    labels, titles = (
        {x: drawing.name(str(v), f"a node's {key}") for x, v in drawing.of_nodes[key].items()}
        for key in ("label", "name")
    )
    meanings: dict[str, set[int]] = defaultdict(set)
    for node, word in (*labels.items(), *titles.items()):
        meanings[word].add(node)
    labels = {x: word for x, word in titles.items() if re.fullmatch(r"n?\d+", ids[x])} | labels
    uses = Counter(labels.values())
    index = {word: min(nodes) for word, nodes in meanings.items()}
    if drawing.labels_first and len(uses) == len(ids):
        names = [labels[node] for node in range(len(ids))]
        return names, index | drawing.ids | {name: x for x, name in enumerate(names)}, {}
    names, ambiguous = ids.copy(), {}
    for node, word in labels.items():
        if uses[word] == 1 and word not in drawing.ids:
            names[node] = word
    for word, nodes in meanings.items():
        labelled = listing(ids[node] for node in sorted(nodes))
        if word in drawing.ids and nodes != {drawing.ids[word]}:
            ambiguous[word] = (
                f"is one node's id and labels the node with id {labelled}; write 'id {word}' or "
                f"'id {ids[min(nodes - {drawing.ids[word]})]}'"
            )
        elif len(nodes) > 1:
            ambiguous[word] = f"labels the nodes with ids {labelled}; name one by its id"
    spelt = {f"id {word}": node for word, node in drawing.ids.items() if ambiguous}
    return names, spelt | index | drawing.ids, ambiguous


def _positions(drawing: Drawing) -> dict[int, tuple[float, float]]:
    """The nodes' coordinates, where they have any. Degrees are scaled so that maps look right."""
    found, degrees = dict[int, tuple[float, float]](), "4326" in str(drawing.about.get("crs"))
    for keys in _COORDINATES:
        columns = [drawing.of_nodes[key] for key in keys]
        for node in sorted(columns[0].keys() - found.keys()):
            with suppress(KeyError, TypeError, ValueError):
                x, y = [column[node] for column in columns] if keys[1:] else columns[0][node]
                found[node] = to_number(x), to_number(y)
                degrees |= "lon" in keys[0]
    if degrees and found:
        scale = math.cos(math.radians(sum(y for _, y in found.values()) / len(found)))
        return {node: (x * scale, y) for node, (x, y) in found.items()}
    return found
