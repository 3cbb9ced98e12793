"""A graph as its source gives it, before its nodes are named and its attributes are read."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from feint.solver.core.fields import show, to_name, to_text
from feint.solver.core.places import Place

Pairs = Iterable[tuple[Any, Any]]
_FLAGS = {"1": True, "true": True, "0": False, "false": False}


class Clash(tuple[Any, ...]):
    """The values of an attribute that one node or edge has more than once."""


class Drawing:
    """Nodes by their ids, and edges between ids. Attributes are kept by name, in lower case."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.ids: dict[str, int] = {}
        self.groups: set[str] = set()  # the ids of boxes around nodes
        self.edges: list[tuple[str, str, bool]] = []  # tail, head, and whether it is directed
        self.of_nodes: dict[str, dict[int, Any]] = defaultdict(dict)
        self.of_edges: dict[str, dict[int, Any]] = defaultdict(dict)
        self.about: dict[str, Any] = {}  # the attributes of the whole graph, and of its groups
        self.labels_first = False  # its ids only serve to join edges to nodes

    def describe(self, attributes: Pairs) -> None:
        self.about |= {_key(k): v for k, v in attributes if _is_given(v)}

    def node(self, key: Any, attributes: Pairs, group: bool = False) -> None:
        if (name := self.name(key, "a node's id")) in self.ids or name in self.groups:
            raise self.place.error(f"two nodes have the id {name!r}; rename one")
        if group:
            self.groups.add(name)
            self.describe(attributes)
        else:
            _note(self.of_nodes, self.ids.setdefault(name, len(self.ids)), attributes)

    def edge(self, tail: Any, head: Any, directed: bool, attributes: Pairs) -> None:
        _note(self.of_edges, len(self.edges), attributes)
        ends = self.name(tail, "an edge's source"), self.name(head, "an edge's target")
        self.edges.append((*ends, directed))

    def arrows(self, tail: Any, head: Any, back: bool, forth: bool, attributes: Pairs) -> None:
        """An edge that runs as it is drawn: both ways if it has two arrowheads, or none."""
        ends = (head, tail) if back and not forth else (tail, head)
        self.edge(*ends, back != forth, attributes)

    def apply_defaults(self) -> None:
        """NetworkX keeps a GraphML file's defaults with the graph, and writes them so again."""
        for key, columns, count in (
            ("node_default", self.of_nodes, len(self.ids)),
            ("edge_default", self.of_edges, len(self.edges)),
        ):
            usual = self.about.get(key)
            for name, value in usual.items() if isinstance(usual, dict) else ():
                for item in set(range(count)).difference(columns[_key(name)]):
                    _note(columns, item, [(name, value)])

    def name(self, value: Any, what: str) -> str:
        try:
            return to_name(value)
        except ValueError as error:
            raise self.place.error(f"{what} is {show(value)}; {error}") from None

    def flag(self, value: Any, key: str, default: bool) -> bool:
        if value is None:
            return default
        if (flag := _FLAGS.get(to_text(value).strip().lower())) is None:
            raise self.place.error(f"{key!r} is {show(value)}; give true or false, or 1 or 0")
        return flag


def _key(name: Any) -> str:
    return str(name).strip().casefold()


def _is_given(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None


def _note(columns: dict[str, dict[int, Any]], item: int, attributes: Pairs) -> None:
    for key, value in attributes:
        if _is_given(value):
            column = columns[_key(key)]
            if item in column and to_text(column[item]) != to_text(value):
                value = Clash((column[item], value))
            column[item] = value
