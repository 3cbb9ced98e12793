"""GraphML, with yEd's groups and arrows. NetworkX loses nested graphs, arrows and some defaults."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, parse

from feint.solver.files.drawings import Drawing

_SYNTAX = ("id", "source", "target", "directed", "sourceport", "targetport", "edgedefault")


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
    drawing.describe(reader.attributes(root, "graphml"))
    try:
        reader.graph(graphs[0], "undirected")
    except RecursionError:
        raise drawing.place.error("its groups are nested too deeply; ungroup them") from None


class _Reader:
    def __init__(self, root: Element, drawing: Drawing) -> None:
        self.drawing = drawing
        self.names: dict[tuple[str, str], str] = {}  # by the kind of element and the key's id
        self.defaults: dict[str, dict[str, str]] = defaultdict(dict)
        self.graphics: set[str] = set()  # the ids of yEd's own keys
        for key in _children(root, "key"):
            code = key.get("id", "")
            if "yfiles.type" in key.attrib:
                self.graphics.add(code)
                continue
            name, kind = key.get("attr.name", code), key.get("for", "all")
            if self.names.setdefault((kind, code), name) != name:
                raise drawing.place.error(f"two keys have the id {code!r}; rename one")
            self.names.setdefault(("any", code), name)  # some files use a node's key on an edge
            only_edges = name.strip().casefold() in ("hide", "cost", "loss")
            for owner in [kind] if kind != "all" else ["edge"] if only_edges else ["edge", "node"]:
                for default in _children(key, "default"):
                    self.defaults[owner][name] = "".join(default.itertext())
        self.shared = {  # the styles that yEd Live refers to by number
            number: part
            for data in _children(root, "data")
            for part in data.iter()
            for name, number in part.items()
            if name.endswith("}Key")
        }

    def graph(self, graph: Element, inherited: str) -> None:
        place, usual = self.drawing.place, graph.get("edgedefault", inherited).lower()
        if usual not in ("directed", "undirected"):
            raise place.error(f"'edgedefault' is {usual!r}; give directed or undirected")
        self.drawing.describe(self.attributes(graph, "graph"))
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
        for port in _children(node, "port"):
            self.drawing.describe(self.attributes(port, "port"))
        drawn = dict(self.drawn(node))
        drawn = {key: drawn[key] for key in drawn.keys() - dict(attributes) if key != "arrows"}
        group = bool(inner) or "yfiles.foldertype" in node.attrib
        self.drawing.node(node.get("id"), [*attributes, *drawn.items()], group)
        for graph in inner:
            self.graph(graph, usual)

    def edge(self, edge: Element, usual: str) -> None:
        if _children(edge, "graph"):
            raise self.drawing.place.error("an edge holds a graph; move that out of the edge")
        tail, head, drawn = edge.get("source"), edge.get("target"), dict(self.drawn(edge))
        attributes = [*self.attributes(edge, "edge"), ("label", drawn.get("label"))]
        directed = self.drawing.flag(edge.get("directed"), "directed", usual == "directed")
        if (arrows := drawn.get("arrows")) and (directed or "directed" not in edge.attrib):
            self.drawing.arrows(tail, head, arrows[0], arrows[1], attributes)
        else:
            self.drawing.edge(tail, head, directed, attributes)

    def attributes(self, element: Element, kind: str) -> list[tuple[str, str]]:
        given = [
            (self.name(data.get("key", ""), kind), text)
            for data in _children(element, "data")
            if data.get("key") not in self.graphics and (text := "".join(data.itertext()).strip())
        ]
        given += [(k, v) for k, v in element.items() if k.isidentifier() and k not in _SYNTAX]
        named = {name.casefold() for name, _ in given}
        return given + [x for x in self.defaults[kind].items() if x[0].casefold() not in named]

    def name(self, code: str, kind: str) -> str:
        keys = ((kind, code), ("all", code), ("any", code))
        return next((self.names[key] for key in keys if key in self.names), code)

    def drawn(self, element: Element) -> Iterator[tuple[str, Any]]:
        """What yEd shows of a node or an edge. The first label comes last, so that it counts."""
        for data in _children(element, "data"):
            for part in map(self.referred, reversed(list(data.iter()))) if len(data) else ():
                if (tag := _tag(part)) in ("NodeLabel", "EdgeLabel", "Label", "Label.Text"):
                    if text := part.get("Text", part.text or "").strip():
                        yield "label", text
                elif tag == "Geometry":
                    yield from (("x", part.get("x")), ("y", part.get("y")))
                elif tag == "Arrows" or tag.endswith("EdgeStyle"):
                    yield "arrows", [self.has_arrow(part, end) for end in ("source", "target")]

    def has_arrow(self, style: Element, end: str) -> bool:
        """An arrow's type is an attribute of the style, or that of an element within or shared."""
        kind = next((v for k, v in style.items() if k.lower() in (end, f"{end}arrow")), "none")
        arrows = [x for part in style if part.tag.lower().endswith(f".{end}arrow") for x in part]
        if "GraphMLReference" in kind:
            arrows.append(Element("", ResourceKey=kind.strip("{}").split()[-1]))
        for arrow in map(self.referred, arrows):
            kind = arrow.get("type") or arrow.get("Type") or arrow.get("Member", "default")
        return not kind.lower().rstrip("}").endswith("none")

    def referred(self, part: Element) -> Element:
        return self.shared.get(part.get("ResourceKey", ""), part)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _children(element: Element, tag: str) -> list[Element]:
    return [child for child in element if child.tag.endswith(tag) and _tag(child) == tag]
