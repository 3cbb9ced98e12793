"""GraphML, with yEd's groups and arrows. NetworkX loses nested graphs, arrows and some defaults."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, parse

from feint.solver.files.drawings import Drawing


def read_graphml(path: Path, drawing: Drawing) -> None:
    try:
        root = parse(path).getroot()
    except (ParseError, LookupError, ValueError) as error:  # the last two are for encodings
        raise drawing.place.error(f"is not valid XML ({error}); export it again") from None
    if _tag(root) != "graphml":
        raise drawing.place.error(f"holds <{_tag(root)}>, not <graphml>; export it as GraphML")
    if len(graphs := _children(root, "graph")) != 1:
        raise drawing.place.error(f"holds {len(graphs)} graphs; keep one in a file")
    reader = _Reader(root, drawing)
    drawing.about = dict(reader.attributes(graphs[0], "graph"))
    try:
        reader.graph(graphs[0], "undirected")
    except RecursionError:
        raise drawing.place.error("its groups are nested too deeply; ungroup them") from None


class _Reader:
    def __init__(self, root: Element, drawing: Drawing) -> None:
        self.drawing = drawing
        self.names: dict[tuple[str, str], str] = {}  # by the kind of element and the key's id
        self.defaults: dict[str, dict[str, str]] = {"graph": {}, "node": {}, "edge": {}}
        self.graphics: set[str] = set()  # the ids of yEd's own keys
        for key in _children(root, "key"):
            code = key.get("id", "")
            if "yfiles.type" in key.attrib:
                self.graphics.add(code)
                continue
            name = key.get("attr.name", code)
            for kind in (x for x in self.defaults if key.get("for", "all") in (x, "all")):
                if self.names.setdefault((kind, code), name) != name:
                    raise drawing.place.error(f"two keys have the id {code!r}; rename one")
                for default in _children(key, "default"):
                    self.defaults[kind][name] = "".join(default.itertext())

    def graph(self, graph: Element, inherited: str) -> None:
        place, usual = self.drawing.place, graph.get("edgedefault", inherited).lower()
        if usual not in ("directed", "undirected"):
            raise place.error(f"'edgedefault' is {usual!r}; give directed or undirected")
        for element in graph:
            if (tag := _tag(element)) == "node":
                self.node(element, usual)
            elif tag == "edge":
                self.edge(element, usual)
            elif tag not in ("data", "desc"):
                raise place.error(f"its graph has a <{tag}>; use only <node> and <edge> there")

    def node(self, node: Element, usual: str) -> None:
        if _children(node, "locator"):
            raise self.drawing.place.error("a <locator> names another file; put its graph here")
        inner, attributes = _children(node, "graph"), self.attributes(node, "node")
        drawn = dict(_drawn(node))
        drawn = {key: drawn[key] for key in drawn.keys() - dict(attributes) if key != "arrows"}
        group = bool(inner) or "yfiles.foldertype" in node.attrib
        self.drawing.node(node.get("id"), [*attributes, *drawn.items()], group)
        for graph in inner:
            self.graph(graph, usual)

    def edge(self, edge: Element, usual: str) -> None:
        if _children(edge, "graph"):
            raise self.drawing.place.error("an edge holds a graph; move that out of the edge")
        tail, head, drawn = edge.get("source"), edge.get("target"), dict(_drawn(edge))
        attributes = [*self.attributes(edge, "edge"), ("label", drawn.get("label"))]
        attributes += [(k, v) for k, v in edge.items() if k not in _EDGE_SYNTAX]
        directed = self.drawing.flag(edge.get("directed"), "directed", usual == "directed")
        if directed and (arrows := drawn.get("arrows")):
            self.drawing.arrows(tail, head, arrows[0], arrows[1], attributes)
        else:
            self.drawing.edge(tail, head, directed, attributes)

    def attributes(self, element: Element, kind: str) -> list[tuple[str, str]]:
        given = [
            (self.names.get((kind, code := data.get("key", "")), code), text)
            for data in _children(element, "data")
            if data.get("key") not in self.graphics and (text := "".join(data.itertext()).strip())
        ]
        named = {name.casefold() for name, _ in given}
        return given + [x for x in self.defaults[kind].items() if x[0].casefold() not in named]


_EDGE_SYNTAX = ("id", "source", "target", "directed", "sourceport", "targetport")


def _drawn(element: Element) -> Iterator[tuple[str, Any]]:
    """What yEd shows of a node or an edge. The first label comes last, so that it counts."""
    for data in _children(element, "data"):
        for part in reversed(list(data.iter())) if len(data) else ():
            if (tag := _tag(part)) in ("NodeLabel", "EdgeLabel", "Label", "Label.Text"):
                if text := part.get("Text", part.text or "").strip():
                    yield "label", text
            elif tag == "Geometry":
                yield from (("x", part.get("x")), ("y", part.get("y")))
            elif tag == "Arrows":
                yield "arrows", [part.get(end, "none") != "none" for end in ("source", "target")]


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _children(element: Element, tag: str) -> list[Element]:
    return [child for child in element if child.tag.endswith(tag) and _tag(child) == tag]
