"""The keys of a `kind: swarm` file, and the network that they describe."""

from itertools import repeat
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from feint.solver.core.errors import suggest
from feint.solver.core.fields import (
    ByName,
    Count,
    GameFile,
    Name,
    Names,
    Number,
    Probability,
    Schema,
    to_count,
    written_as,
)
from feint.solver.core.places import Place
from feint.solver.files.graphs import Graph, Nodes, read_graph
from feint.solver.files.rows import Row, Rows, read_rows
from feint.solver.observer.model import MOST_STAGES
from feint.solver.observer.swarm.attributes import (
    ATTRIBUTES,
    EdgeRow,
    EndsRow,
    edge_rows,
    node_weights,
    refuse_near_misses,
    refuse_split_nodes,
    unread_attributes,
)
from feint.solver.observer.swarm.captions import Junctions
from feint.solver.observer.swarm.layers import MOST_LEGS, Edge, Network, check_legs
from feint.solver.observer.swarm.rules import FromAttribute, Rule
from feint.solver.observer.swarm.sensors import (
    CaptionRow,
    Sensor,
    SensorRow,
    Sites,
    find_nodes,
    read_captions,
)

MOST_AGENTS = 1_000_000


def _to_headcount(value: Any) -> int | None:
    """None stands for all agents."""
    try:
        return None if str(value).lower() == "all" else to_count(value)
    except ValueError:
        raise ValueError("give a whole number of agents, or all") from None


Headcount = Annotated[int | None, BeforeValidator(_to_headcount, json_schema_input_type=Count)]
Headcounts = Annotated[dict[Name, Headcount], ByName]


class PriorRow(Schema):
    at: Headcounts
    p: Probability = 1.0


class PositionRow(Row):
    node: Name
    x: Number
    y: Number


class SwarmFile(GameFile):
    kind: Literal["swarm"]
    agents: Annotated[Count, Field(ge=1, le=MOST_AGENTS)] = Field(
        description="The most agents there can be."
    )
    edges: Annotated[Any, written_as(EdgeRow.table())] = Field(
        None, description="Directed edges, or the path of a CSV or Parquet table of them."
    )
    graph: Annotated[Any, written_as(str)] = Field(
        None, description="Instead of edges: a GraphML, GML or node-link JSON file."
    )
    sensors: Annotated[Any, written_as(EndsRow.table(also=str | SensorRow))] = Field(
        None, description="Only these edges are observed, by ends or by caption. Default: all."
    )
    hide: Annotated[Any, written_as(Count | FromAttribute)] = Field(
        None, description="The most agents hidden on an edge that does not say. Default: 1."
    )
    cost: Annotated[Any, written_as(Number | FromAttribute)] = Field(
        None, description="What an agent pays on an edge that does not say. Default: 0."
    )
    loss: Annotated[Any, written_as(Probability | FromAttribute)] = Field(
        None, description="An agent's chance of loss on an edge that does not say. Default: 0."
    )
    duration: Annotated[Any, written_as(Number | FromAttribute)] = Field(
        None, description="The stages along an edge that does not say, rounded up. Default: 1."
    )
    weights: Annotated[dict[Name, Annotated[Number, Field(ge=0)]], ByName] | None = Field(
        None, description="Each node's weight in the error. Default: 1."
    )
    graph_weights: bool | None = Field(None, description="Use the graph's nodes' `weight`.")
    prior: Annotated[Any, written_as(str | list[PriorRow] | Headcounts)] = Field(
        None,
        description="Where agents begin: {node: count}, a list of {at, p}, or a table of case, "
        "node, count, p. Default: uniform.",
    )
    horizon: Annotated[Count, Field(le=MOST_STAGES)] | None = Field(
        None, description="Unroll the graph over this many steps."
    )
    start: Names | None = Field(None, description="With a horizon: where agents may begin.")
    goal: Names | None = Field(None, description="With a horizon: where agents must end.")
    wait: bool | None = Field(None, description="With a horizon: agents may wait. Default: true.")
    positions: Annotated[Any, written_as(PositionRow.table())] = Field(
        None, description="Where figures draw the nodes. Default: the graph file's coordinates."
    )
    captions: Annotated[Any, written_as(CaptionRow.table())] = Field(
        None, description="What reports call the edges. Default: their names in the graph file."
    )


def read_network(spec: SwarmFile, place: Place) -> tuple[Network, Sites, list[Sensor], list[str]]:
    """The graph, how to look up its edges, its sensors, and its attributes that go unread."""
    if (spec.edges is None) == (spec.graph is None):
        raise place.error("give either 'edges' or 'graph', and only one of them")
    rules = [Rule.read(key, getattr(spec, key), place / key) for key in ATTRIBUTES]
    read = list(dict.fromkeys([*ATTRIBUTES, *(rule.attribute or rule.key for rule in rules)]))
    if spec.graph is None:
        graph, rows = _listed(spec.edges, read, source := place / "edges")
        present = list(rows.columns)
    else:
        graph = read_graph(spec.graph, source := place / "graph")
        rows, present = edge_rows(graph, read, source), list(graph.of_edges)
    for rule in rules:
        if rule.attribute and rule.attribute not in present:
            remedy = suggest(rule.attribute, present) if present else "give them one"
            raise (place / rule.key).error(
                f"no edge has the attribute {rule.attribute!r}; {remedy}"
            )
    nodes = graph.nodes
    if not nodes.names:
        raise place.error("the graph is empty; add an edge")
    if not spec.as_typed(place):
        ends = None if spec.horizon is None else [spec.start or [], spec.goal or []]
        refuse_split_nodes(graph, ends, source)
        refuse_near_misses(graph, read, spec.sensors is not None, source)
    captions = read_captions(spec.captions, nodes, place / "captions")
    nodes = Junctions(nodes.names, nodes.index, nodes.ambiguous, nodes.positions, captions)
    graph = graph._replace(nodes=nodes)
    edges, weights = _edges(graph, rows, rules, source), _weights(spec, graph, place)
    sites = Sites(nodes, graph.edges)
    sensors = [] if spec.sensors is None else sites.read(spec.sensors, place / "sensors")
    watched = None if spec.sensors is None else {ends for x in sensors for ends in x.edges}
    network = Network(nodes.names, weights, edges, int(rules[0].usual), watched)
    return network, sites, sensors, unread_attributes(graph, read)


def _weights(spec: SwarmFile, graph: Graph, place: Place) -> list[float]:
    weights: dict[int, float] = {}
    for name, weight in (spec.weights or {}).items():
        here = place / "weights" / name
        if weights.setdefault(graph.nodes.find(name, here), weight) != weight:
            raise here.error("this node already has a weight, under its other name; keep one")
    own = {} if spec.graph_weights is False else node_weights(graph, place / "graph")
    if spec.graph_weights is None:
        for node in (x for x, weight in own.items() if weight != 1 and x not in weights):
            raise (place / "graph").error(
                f"the node {graph.nodes.names[node]!r} has the 'weight' {own[node]:g}; set "
                "`graph_weights: true` to weigh its error by that, or false to leave it out"
            )
    weights = own | weights
    return [weights.get(node, 1.0) for node in range(len(graph.nodes.names))]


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
    rows = PositionRow.read_all([] if source is None else source, place)
    points = zip(rows.numbers("x").tolist(), rows.numbers("y").tolist(), strict=True)
    return nodes.positions | dict(zip(find_nodes(rows, "node", nodes), points, strict=True))


def _listed(source: Any, read: list[str], place: Place) -> tuple[Graph, Rows]:
    rows = read_rows(source, place, EdgeRow.columns(required=True), read, MOST_LEGS)
    check_legs(rows.count, place)
    index: dict[str, int] = {}
    ends = np.column_stack([rows.names("from", index), rows.names("to", index)])
    # Number the nodes as they first appear, so that like layers list theirs in a like order.
    order = np.argsort(np.unique(ends, return_index=True)[1])
    names = np.array(list(index), object)[order].tolist()
    tails, heads = np.argsort(order)[ends].T.tolist()
    nodes = Nodes(names, {name: node for node, name in enumerate(names)})
    return Graph(nodes, list(zip(tails, heads, repeat(True))), {}, {}), rows


def _edges(graph: Graph, rows: Rows, rules: list[Rule], place: Place) -> list[Edge]:
    """An undirected edge is listed both ways."""
    columns, edges = [rule.values(rows) for rule in rules], []
    for (a, b, directed), *rest in zip(graph.edges, *columns, strict=True):
        edges.append(Edge(a, b, *rest))
        if not directed and a != b:
            edges.append(Edge(b, a, *rest))
    check_legs(len(edges), place)
    return sorted(edges, key=itemgetter(0, 1))  # labels list legs in this order, from any source
