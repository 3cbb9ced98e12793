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
_SYNTAX = ("id", "source", "target", "directed", "isgroup")
_INTEGER = re.compile(r"([+-]?\d{1,99})(?:\.0*)?")
_ENTITY = re.compile(r"&#?\w{1,32};")


def read_gml(path: Path, drawing: Drawing) -> None:
    place = drawing.place
    top = _parse(path.read_text("utf-8-sig"), place)
    if len(graphs := [x for key, x in top if key == "graph" and isinstance(x, list)]) != 1:
        raise place.error(f"holds {len(graphs)} graphs; keep one in a file")
    graph, by_yed = graphs[0], ("creator", "yFiles") in top
    directed = drawing.flag(_one(graph, "directed", place), "directed", False)
    drawing.labels_first = True
    for key, block in (x for x in top if x[0] not in ("graph", "creator", "version")):
        drawing.describe([(key, _value(key, block, place))])
    for kind, block in graph:
        if kind not in ("node", "edge") or isinstance(block, str):
            drawing.describe([(kind, _value(kind, block, place))])
            continue
        attributes = [(k, _value(k, v, place)) for k, v in block if k not in _SYNTAX]
        drawn = next((v for k, v in attributes if k == "graphics" and isinstance(v, dict)), {})
        attributes = [pair for pair in attributes if pair[1] is not drawn]
        if kind == "node":
            attributes += [(k, drawn.get(k)) for k in "xy" if drawn and k not in dict(block)]
            group = drawing.flag(_one(block, "isgroup", place), "isGroup", False)
            drawing.node(_one(block, "id", place), attributes, group)
            continue
        tail, head = _one(block, "source", place), _one(block, "target", place)
        own = _one(block, "directed", place)
        if by_yed and drawn and own is None:
            arrow = drawn.get("arrow")
            back = drawn.get("sourcearrow", "none") != "none" or arrow in ("first", "both")
            forth = drawn.get("targetarrow", "none") != "none" or arrow in ("last", "both")
            drawing.arrows(tail, head, back, forth, attributes)
        else:
            drawing.edge(tail, head, drawing.flag(own, "directed", directed), attributes)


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
            if key.lower() in _SYNTAX and (integer := _INTEGER.fullmatch(value)):
                value = str(int(integer[1]))  # without quotes, 01 is the number 1
            elif "&" in (value := value.strip('"')):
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


def _value(key: str, block: _Block | str, place: Place) -> Any:
    """An attribute's value. A node or an edge that is misplaced or misspelt would be lost in it."""
    if isinstance(block, str):
        return block
    if key in ("graph", "node", "edge") or {"source", "target"} <= dict(block).keys():
        raise place.error(
            f"`{key} [...]` is misplaced or misspelt; put each `node` and `edge` directly in the "
            "one `graph`"
        )
    return {name: _value(name, inner, place) for name, inner in block}
