"""Sensors, as people name them: by an edge's ends, or by a caption such as a street."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from feint.solver.core.errors import suggest
from feint.solver.core.fields import Name, show, to_text
from feint.solver.core.places import Place
from feint.solver.files.graphs import Nodes
from feint.solver.files.rows import Row, Rows
from feint.solver.observer.swarm.attributes import EndsRow
from feint.solver.observer.swarm.captions import Ends, plain, streets

Captions = list[tuple[Ends, str]]
_ONE_EDGE = "write [from, to] for one edge"


class CaptionRow(EndsRow):
    caption: Name


class SensorRow(Row):
    tail: Name | None = Field(None, alias="from")
    to: Name | None = None
    caption: Name | None = Field(None, description="With no ends: every edge with this caption.")
    sensor: Name | None = Field(None, description="Rows with one such name are one sensor.")


class Sensor(NamedTuple):
    name: str | None  # none if it was given by its ends alone
    edges: frozenset[Ends]  # that it watches


def read_captions(source: Any, nodes: Nodes, place: Place) -> Captions:
    """The edges' names in the graph file, then those of these rows."""
    rows = CaptionRow.read_all([] if source is None else source, place)
    codes, texts = rows.parse("caption")
    return [*nodes.captions, *zip(_ends(rows, nodes), (texts[x] for x in codes), strict=True)]


@dataclass(frozen=True)
class Sites:
    """Where a graph can take a sensor."""

    nodes: Nodes
    edges: list[tuple[int, int, bool]]  # each with whether it is directed

    def read(self, source: Any, place: Place) -> list[Sensor]:
        """The sensors in a list or a table, in its order."""
        if isinstance(source, str) and self._is_caption(source, place):
            raise place.error(
                f"{show(source)} is not a file; put captions in a list, as in [{source[:80]}]"
            )
        if isinstance(source, list | tuple):
            source = [_as_row(item, place / i) for i, item in enumerate(source)]
        rows = SensorRow.read_all(source, place)
        tail, head, caption, name = (_cells(rows, key) for key in SensorRow.columns(False))
        ended = [i for i in range(rows.count) if tail[i] or head[i] or not caption[i]]
        ends = dict(zip(ended, _ends(rows.take(np.array(ended, int)), self.nodes), strict=True))
        found: dict[str | int, set[Ends]] = defaultdict(set)
        for i in range(rows.count):
            if i in ends:
                found[name[i] or i] |= self._watched(*ends[i], rows.place(i))
            else:
                found[name[i] or caption[i]] |= self._street(caption[i], rows.place(i))
        return [Sensor(x if isinstance(x, str) else None, frozenset(found[x])) for x in found]

    def by_street(self) -> list[Sensor]:
        """A sensor for each caption."""
        names = {plain(x): x for _, caption in self.nodes.captions for x in streets(caption)}
        return self.read(sorted(names.values()), Place("captions"))

    @cached_property
    def _ways(self) -> tuple[set[Ends], set[Ends]]:
        """The directed edges, and the others."""
        one_way = {(a, b) for a, b, directed in self.edges if directed}
        return one_way, {(min(a, b), max(a, b)) for a, b, directed in self.edges if not directed}

    @cached_property
    def _along(self) -> dict[str, list[Ends]]:
        along = defaultdict(list)
        for ends, caption in self.nodes.captions:
            for street in (caption, *streets(caption)):
                along[plain(street)].append(ends)
        return dict(along)

    def _watched(self, tail: int, head: int, place: Place) -> set[Ends]:
        """On an undirected edge, that is both ways."""
        (one_way, two_way), names = self._ways, self.nodes.names
        if (min(tail, head), max(tail, head)) in two_way:
            return {(tail, head), (head, tail)}
        if tail == head or (tail, head) in one_way:
            return {(tail, head)}
        remedy = "swap the two" if (head, tail) in one_way else "name an edge of the graph"
        raise place.error(f"no edge runs from {names[tail]!r} to {names[head]!r}; {remedy}")

    def _street(self, street: str, place: Place) -> set[Ends]:
        if edges := self._along.get(plain(street)):
            return set[Ends]().union(*(self._watched(*ends, place) for ends in edges))
        if street in self.nodes.index:
            raise place.error(
                f"{street!r} is a node, and a sensor watches edges; {_ONE_EDGE}, within the list, "
                "as in [[a, b], [b, c]]"
            )
        known = dict.fromkeys(x for _, caption in self.nodes.captions for x in streets(caption))
        remedy = suggest(street, known) if known else "the graph has no captions"
        raise place.error(f"no edge has the caption {street!r}; {remedy} (or {_ONE_EDGE})")

    def _is_caption(self, text: str, place: Place) -> bool:
        """Whether text that stands for a table's path was rather meant to name streets."""
        pathlike = re.search(r"\.\w+$|/", text)
        return not pathlike and not os.access(place.folder / text.replace("\0", ""), os.F_OK)


def _as_row(item: Any, place: Place) -> Any:
    if isinstance(item, str | Real) and to_text(item).strip():
        return {"caption": item}
    if isinstance(item, list | tuple) and len(item) == 2:
        return {"from": item[0], "to": item[1]}
    if not isinstance(item, Mapping):
        raise place.error(f"{show(item)} is not a row; write a caption, or [from, to]")
    return item


def _cells(rows: Rows, key: str) -> list[Any]:
    """Each row's name in a column, or None."""
    codes, names = rows.parse(key, required=False)
    names.append(None)
    return [names[code] for code in codes.tolist()]


def _ends(rows: Rows, nodes: Nodes) -> list[Ends]:
    return list(zip(find_nodes(rows, "from", nodes), find_nodes(rows, "to", nodes), strict=True))


def find_nodes(rows: Rows, key: str, nodes: Nodes) -> list[int]:
    codes, names = rows.parse(key)
    used, firsts = (x.tolist() for x in np.unique(codes, return_index=True))
    found = {x: nodes.find(names[x], rows.place(row)) for x, row in zip(used, firsts, strict=True)}
    return [found[code] for code in codes.tolist()]
