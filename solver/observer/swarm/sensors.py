"""The edges that are observed, named by their ends or by their captions."""

from collections import defaultdict
from typing import Any

import numpy as np

from feint.solver.core.errors import suggest
from feint.solver.core.fields import Name, to_name
from feint.solver.core.places import Place
from feint.solver.files.graphs import Graph, Nodes
from feint.solver.files.rows import Rows
from feint.solver.observer.swarm.attributes import EndsRow
from feint.solver.observer.swarm.captions import Ends, streets

Captions = list[tuple[Ends, str]]


class CaptionRow(EndsRow):
    caption: Name


def read_captions(source: Any, nodes: Nodes, place: Place) -> Captions:
    """The edges' names in the graph file, then those of these rows."""
    rows = CaptionRow.read_all([] if source is None else source, place)
    codes, texts = rows.parse("caption")
    return [*nodes.captions, *zip(_ends(rows, nodes), (texts[x] for x in codes), strict=True)]


def read_sensors(source: Any, graph: Graph, captions: Captions, place: Place) -> list[set[Ends]]:
    """What each sensor watches. On an undirected edge, that is both ways."""
    if source is None:
        return []
    names = graph.nodes.names
    one_way = {(a, b) for a, b, directed in graph.edges if directed}
    two_way = {(min(a, b), max(a, b)) for a, b, directed in graph.edges if not directed}

    def watched(tail: int, head: int, here: Place) -> set[Ends]:
        if (min(tail, head), max(tail, head)) in two_way:
            return {(tail, head), (head, tail)}
        if tail == head or (tail, head) in one_way:
            return {(tail, head)}
        remedy = "swap the two" if (head, tail) in one_way else "name an edge of the graph"
        raise here.error(f"no edge runs from {names[tail]!r} to {names[head]!r}; {remedy}")

    listed = source if isinstance(source, list | tuple) else ()
    named = {i: item for i, item in enumerate(listed) if isinstance(item, str) and item.strip()}
    if named:
        source = [{} if i in named else item for i, item in enumerate(listed)]
    rows = EndsRow.read_all(source, place)
    rows = rows.take(np.delete(np.arange(rows.count), list(named)))
    sensors = [watched(*ends, rows.place(i)) for i, ends in enumerate(_ends(rows, graph.nodes))]
    along = _by_caption(captions) if named else {}
    for i, street in named.items():
        if not (edges := along.get(_plain(street))):
            known = dict.fromkeys(caption for _, caption in captions)
            remedy = suggest(street, known) if known else "the graph has no captions"
            raise (place / i).error(
                f"no edge has the caption {street!r}; {remedy} (or write [from, to] for one edge)"
            )
        sensors.append(set[Ends]().union(*(watched(*ends, place / i) for ends in edges)))
    return sensors


def _by_caption(captions: Captions) -> dict[str, list[Ends]]:
    along = defaultdict(list)
    for ends, caption in captions:
        for street in (caption, *streets(caption)):
            along[_plain(street)].append(ends)
    return along


def _plain(caption: str) -> str:
    return " ".join(to_name(caption).casefold().split())


def _ends(rows: Rows, nodes: Nodes) -> list[Ends]:
    return list(zip(find_nodes(rows, "from", nodes), find_nodes(rows, "to", nodes), strict=True))


def find_nodes(rows: Rows, key: str, nodes: Nodes) -> list[int]:
    codes, names = rows.parse(key)
    firsts = np.unique(codes, return_index=True)[1].tolist()
    found = [nodes.find(name, rows.place(row)) for name, row in zip(names, firsts, strict=True)]
    return [found[code] for code in codes.tolist()]
