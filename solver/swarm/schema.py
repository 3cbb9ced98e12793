"""The keys of a `kind: swarm` file, and the network that they describe."""

from pathlib import Path
from typing import Annotated, Any, Literal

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
    to_name,
    to_probability,
)
from feint.solver.files.graphs import Nodes, read_graph
from feint.solver.files.places import Place
from feint.solver.files.rows import Rows, read_rows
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
    case, chances = rows.names("case", {}), rows.numbers("p", -1, to_probability)
    nodes, counts = rows.parse("node", to_name, True), rows.parse("count", str.strip, True)
    cases: dict[int, tuple[dict[str, Any], Place]] = {}
    for row in range(rows.count):
        found, _ = cases.setdefault(case[row], ({"at": {}}, rows.place(row)))
        if (node := nodes.values[nodes.codes[row]]) in found["at"]:
            raise rows.place(row).error(f"its case has {node!r} twice; keep one")
        found["at"][node] = counts.values[counts.codes[row]]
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
    codes, texts = rows.parse("caption", to_name, required=True)
    ends = zip(_find(rows, "from", nodes), _find(rows, "to", nodes), strict=True)
    return nodes.captions | {pair: texts[code] for pair, code in zip(ends, codes, strict=True)}


def _find(rows: Rows, key: str, nodes: Nodes) -> list[int]:
    codes, names = rows.parse(key, to_name, required=True)
    return [nodes.find(names[code], rows.place(row)) for row, code in enumerate(codes)]


def _listed_edges(source: Any, hide: int, place: Place) -> tuple[Nodes, list[Edge]]:
    rows = read_rows(source, place, ("from", "to"), ATTRIBUTES)
    index: dict[str, int] = {}
    tails, heads = rows.names("from", index).tolist(), rows.names("to", index).tolist()
    # Number the nodes as they first appear, so that like layers list theirs in a like order.
    ends = dict.fromkeys(node for pair in zip(tails, heads, strict=True) for node in pair)
    number, names = {node: i for i, node in enumerate(ends)}, list(index)
    columns = (
        [number[node] for node in tails],
        [number[node] for node in heads],
        rows.numbers("hide", hide, to_count).astype(int).tolist(),
        rows.numbers("cost", 0.0).tolist(),
        rows.numbers("loss", 0.0, to_probability).tolist(),
    )
    return Nodes.named([names[node] for node in ends]), list(map(Edge, *columns))


class _Attributes(Schema):
    hide: Count | None = None
    cost: Number = 0.0
    loss: Probability = 0.0


def _graph_edges(source: Any, hide: int, place: Place) -> tuple[Nodes, list[Edge]]:
    nodes, found = read_graph(source, place)
    edges = []
    for tail, head, attributes in found:
        given = {
            name: value
            for key, value in attributes.items()
            if (name := str(key).strip().casefold()) in ATTRIBUTES and value != ""
        }
        edge = _Attributes.read(given, place / f"{nodes.names[tail]}->{nodes.names[head]}")
        edges.append(
            Edge(tail, head, hide if edge.hide is None else edge.hide, edge.cost, edge.loss)
        )
    return nodes, edges


def _sensors(source: Any, nodes: Nodes, edges: list[Edge], place: Place) -> set[tuple[int, int]]:
    rows = read_rows(source, place, ("from", "to"), ())
    index: dict[str, int] = {}
    tails, heads = rows.names("from", index), rows.names("to", index)
    names, pairs, sensors = list(index), {edge[:2] for edge in edges}, set()
    for row in range(rows.count):
        ends = names[tails[row]], names[heads[row]]
        tail, head = (nodes.find(name, rows.place(row)) for name in ends)
        if tail != head and (tail, head) not in pairs:
            remedy = "swap the two" if (head, tail) in pairs else "name an edge of the graph"
            raise rows.place(row).error(f"no edge runs from {ends[0]!r} to {ends[1]!r}; {remedy}")
        sensors.add((tail, head))
    return sensors
