"""GML, with Gephi's mixed directions and yEd's groups. NetworkX reads 5e-05 in it as 5."""

import html
import re
import sys
from pathlib import Path
from typing import Any

from feint.solver.core.errors import InputError
from feint.solver.core.fields import show
from feint.solver.core.places import Place
from feint.solver.files.drawings import Drawing

_Block = list[tuple[str, Any]]  # each value is text, or another block
_ENTRY = re.compile(
    r"""(?:\s|\#[^\n]*+)*+
    (?: ([^\W\d][^\s\[\]"]*+) (?:\s|\#[^\n]*+)*+ (\[ | "[^"]*+" | [^\s\[\]"\#]++)  # key and value
      | (\]) | (\S++) | \Z )""",
    re.VERBOSE,
)
_ENTITY = re.compile(r"&#?\w{1,32};")


def read_gml(path: Path, drawing: Drawing) -> None:
    place = drawing.place
    top = _parse(path.read_text("utf-8-sig"), place)
    if len(graphs := [x for key, x in top if key == "graph" and isinstance(x, list)]) != 1:
        raise place.error(f"holds {len(graphs)} graphs; keep one in a file")
    for key, block in top:
        if key != "graph":
            _refuse_strays(key, block, place)
    graph, by_yed = graphs[0], ("creator", "yFiles") in top
    directed = drawing.flag(_one(graph, "directed", place), "directed", False)
    drawing.labels_first = True
    for kind, block in graph:
        if kind not in ("node", "edge") or isinstance(block, str):
            _refuse_strays(kind, block, place)
            drawing.about[kind] = block if isinstance(block, str) else dict(block)
            continue
        attributes, drawn = [], {}
        for key, value in block:
            if isinstance(value, list):
                _refuse_strays(key, value, place)
                if key == "graphics":
                    drawn = dict(value)
                    continue
            if key not in ("id", "source", "target", "directed"):
                attributes.append((key, value))
        if kind == "node":
            attributes += [(k, drawn.get(k)) for k in "xy" if drawn and k not in dict(block)]
            group = drawing.flag(_one(block, "isgroup", place), "isGroup", False)
            drawing.node(_one(block, "id", place), attributes, group)
            continue
        tail, head = _one(block, "source", place), _one(block, "target", place)
        if by_yed and directed and drawn:
            arrow = drawn.get("arrow")
            back = drawn.get("sourcearrow", "none") != "none" or arrow in ("first", "both")
            forth = drawn.get("targetarrow", "none") != "none" or arrow in ("last", "both")
            drawing.arrows(tail, head, back, forth, attributes)
        else:
            own = drawing.flag(_one(block, "directed", place), "directed", directed)
            drawing.edge(tail, head, own, attributes)


def _parse(text: str, place: Place) -> _Block:
    def error(at: int, problem: str) -> InputError:
        line = text.count("\n", 0, at) + 1
        return InputError(f"{place}, line {line}: not valid GML: {problem}")

    blocks: list[_Block] = [[]]  # those that are open
    for entry in _ENTRY.finditer(text):
        key, value, close, other = entry.groups()
        if value == "[":
            blocks[-1].append((sys.intern(key.lower()), inner := _Block()))
            blocks.append(inner)
            if len(blocks) > 32:
                raise error(entry.end(), "its brackets are nested too deeply; close each one")
        elif value:
            if "&" in (value := value.strip('"')):
                value = _ENTITY.sub(lambda entity: html.unescape(entity[0]), value)
            blocks[-1].append((sys.intern(key.lower()), value))
        elif close and len(blocks) > 1:
            blocks.pop()
        elif close or other:
            raise error(entry.end(), f"{show(close or other)} is out of place; quote text")
    if len(blocks) > 1:
        raise error(len(text), "it ends before its brackets close; export it again")
    return blocks[0]


def _one(block: _Block, key: str, place: Place) -> Any:
    values = [value for name, value in block if name == key]
    if len(values) > 1 and any(value != values[0] for value in values):
        raise place.error(f"{key!r} is given twice, as {show(values)}; keep one")
    return values[0] if values else None


def _refuse_strays(key: str, block: _Block | str, place: Place) -> None:
    """Refuse a node or an edge that is misplaced or misspelt, since it would be lost."""
    if isinstance(block, list):
        if key in ("graph", "node", "edge") or {"source", "target"} <= dict(block).keys():
            raise place.error(
                f"`{key} [...]` is misplaced or misspelt; put each `node` and `edge` directly in "
                "the one `graph`"
            )
        for inner in block:
            _refuse_strays(*inner, place)
