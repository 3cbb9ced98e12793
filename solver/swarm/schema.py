"""The keys of a `kind: swarm` file, and the network that they describe."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from feint.solver.files.fields import (
    ByName,
    Count,
    Name,
    Names,
    Number,
    Probability,
    Schema,
    to_count,
)
from feint.solver.files.graphs import Nodes, read_graph
from feint.solver.files.places import Place
from feint.solver.files.rows import Rows, encode, read_rows
from feint.solver.observer.model import MOST_STAGES
from feint.solver.swarm.layers import Edge, Network

MOST_AGENTS = 1000
ATTRIBUTES = ("hide", "cost", "loss")


def _to_headcount(value: Any) -> int | None:
    """None stands for all agents."""
    try:
        return None if str(value).lower() == "all" else to_count(value)
    except ValueError:
        raise ValueError("give a whole number of agents, or all") from None


Headcounts = Annotated[dict[Name, Annotated[int | None, BeforeValidator(_to_headcount)]], ByName]


class PriorRow(Schema):
    at: Headcounts
    p: Probability = 1.0


class SwarmFile(Schema):
    kind: Literal["swarm"]
    agents: Annotated[Count, Field(ge=1, le=MOST_AGENTS)]
    edges: Any = None
    graph: Any = None
    sensors: Any = None
    hide: Count = 1
    weights: Annotated[dict[Name, Annotated[Number, Field(ge=0)]], ByName] = {}
    prior: Any = None
    horizon: Annotated[Count, Field(le=MOST_STAGES)] | None = None
    start: Names | None = None
    goal: Names | None = None
    wait: bool | None = None
    positions: Any = None
    captions: Any = None


def read_network(spec: SwarmFile, place: Place) -> tuple[Network, Nodes]:
    """The graph with its weights and sensors, and how to look up its nodes."""
    if (spec.edges is None) == (spec.graph is None):
        raise place.error("give either 'edges' or 'graph', and only one of them")
    if spec.graph is None:
        nodes, edges = _listed_edges(spec.edges, spec.hide, place / "edges")
    else:
        nodes, edges = _graph_edges(spec.graph, spec.hide, place / "graph")
    if not nodes.names:
        raise place.error("the graph is empty; add an edge")
    weights: dict[int, float] = {}
    for name, weight in spec.weights.items():
        here = place / "weights" / name
        if weights.setdefault(nodes.find(name, here), weight) != weight:
            raise here.error("this node already has a weight, under its other name; keep one")
    sensors = None
    if spec.sensors is not None:
        sensors = _sensors(spec.sensors, nodes, edges, place / "sensors")
    per_node = [weights.get(node, 1.0) for node in range(len(nodes.names))]
    edges.sort(key=lambda edge: edge[:2])  # labels list legs in this order, whatever the source
    return Network(nodes.names, per_node, edges, spec.hide, sensors), nodes


def read_prior(source: Any, place: Place) -> list[tuple[PriorRow, Place]]:
    """The prior's cases. In a table, the rows of one `case` place its agents and share its `p`."""
    if isinstance(source, list | tuple):
        return [(PriorRow.read(row, place / i), place / i) for i, row in enumerate(source)]
    if not isinstance(source, str | Path) and not hasattr(source, "__arrow_c_stream__"):
        return [(PriorRow.read({"at": source}, place), place)]
    rows = read_rows(source, place, ("case", "node", "count"), ["p"])
    case, chances = rows.names("case", {}), rows.probabilities("p", -1)
    (node_codes, nodes), (count_codes, counts) = rows.parse("node"), rows.parse("count")
    cases: dict[int, tuple[dict[str, Any], Place]] = {}
    for row in range(rows.count):
        found, _ = cases.setdefault(case[row], ({"at": {}}, rows.place(row)))
        if (node := nodes[node_codes[row]]) in found["at"]:
            raise rows.place(row).error(f"its case has {node!r} twice; keep one")
        found["at"][node] = counts[count_codes[row]]
        if chances[row] >= 0 and found.setdefault("p", chances[row]) != chances[row]:
            raise rows.place(row).error("the rows of its case differ in 'p'; give them one value")
    return [(PriorRow.read(found, here), here) for found, here in cases.values()]


def read_positions(source: Any, nodes: Nodes, place: Place) -> dict[int, tuple[float, float]]:
    """Where figures draw the nodes: the graph file's coordinates, then those of these rows."""
    rows = read_rows([] if source is None else source, place, ("node", "x", "y"), ())
    points = zip(rows.numbers("x").tolist(), rows.numbers("y").tolist(), strict=True)
    return nodes.positions | dict(zip(_find(rows, "node", nodes), points, strict=True))


def read_captions(source: Any, nodes: Nodes, place: Place) -> dict[tuple[int, int], str]:
    """What reports call the edges: their names in the graph file, then those of these rows."""
    rows = read_rows([] if source is None else source, place, ("from", "to", "caption"), ())
    codes, texts = rows.parse("caption")
    pairs = zip(_ends(rows, nodes), codes, strict=True)
    return nodes.captions | {ends: texts[code] for ends, code in pairs}


def _ends(rows: Rows, nodes: Nodes) -> list[tuple[int, int]]:
    return list(zip(_find(rows, "from", nodes), _find(rows, "to", nodes), strict=True))


def _find(rows: Rows, key: str, nodes: Nodes) -> list[int]:
    codes, names = rows.parse(key)
    firsts = np.unique(codes, return_index=True)[1].tolist()
    found = [nodes.find(name, rows.place(row)) for name, row in zip(names, firsts, strict=True)]
    return [found[code] for code in codes.tolist()]


def _listed_edges(source: Any, hide: int, place: Place) -> tuple[Nodes, list[Edge]]:
    rows = read_rows(source, place, ("from", "to"), ATTRIBUTES)
    index: dict[str, int] = {}
    tails, heads = rows.names("from", index).tolist(), rows.names("to", index).tolist()
    # Number the nodes as they first appear, so that like layers list theirs in a like order.
    ends = dict.fromkeys(node for pair in zip(tails, heads, strict=True) for node in pair)
    number, names = {node: i for i, node in enumerate(ends)}, list(index)
    edges = _edges([number[x] for x in tails], [number[x] for x in heads], rows, hide)
    return Nodes.named([names[node] for node in ends]), edges


def _graph_edges(source: Any, hide: int, place: Place) -> tuple[Nodes, list[Edge]]:
    nodes, found = read_graph(source, place)
    cells: dict[str, list[Any]] = {key: [None] * len(found) for key in ATTRIBUTES}
    for i, (_, _, attributes) in enumerate(found):
        for key, value in attributes.items():
            if (name := str(key).strip().casefold()) in cells and value != "":
                cells[name][i] = value
    tails, heads = [edge[0] for edge in found], [edge[1] for edge in found]
    rows = Rows(
        len(found),
        {key: encode(cells[key]) for key in cells},
        lambda i: place / f"{nodes.names[tails[i]]}->{nodes.names[heads[i]]}",
    )
    return nodes, _edges(tails, heads, rows, hide)


def _edges(tails: list[int], heads: list[int], rows: Rows, hide: int) -> list[Edge]:
    columns = rows.counts("hide", hide), rows.numbers("cost", 0.0), rows.probabilities("loss", 0.0)
    return list(map(Edge, tails, heads, *(column.tolist() for column in columns)))


def _sensors(source: Any, nodes: Nodes, edges: list[Edge], place: Place) -> set[tuple[int, int]]:
    rows = read_rows(source, place, ("from", "to"), ())
    sensors, pairs = _ends(rows, nodes), {edge[:2] for edge in edges}
    for row, (tail, head) in enumerate(sensors):
        if tail != head and (tail, head) not in pairs:
            remedy = "swap the two" if (head, tail) in pairs else "name an edge of the graph"
            raise rows.place(row).error(
                f"no edge runs from {nodes.names[tail]!r} to {nodes.names[head]!r}; {remedy}"
            )
    return set(sensors)
