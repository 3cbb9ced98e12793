"""A swarm's graph, with the expected flow and concealment on each edge."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from feint.experiments.reports.figures.basics import GREY
from feint.experiments.reports.figures.layouts import Layout, lay_out
from feint.experiments.reports.figures.lettering import Name, write_names
from feint.solver.observer.swarm.captions import Ends, junction_titles, streets
from feint.solver.observer.swarm.game import SwarmGame

_SHADES = ListedColormap(colormaps["plasma"](np.linspace(0, 0.85, 256)))
_MOST_ARROWS, _WIDEST = 600, 6
_FAINTEST = 1e-3  # of the largest flow
_ENDS = {"start": ("s", "#009e73"), "goal": ("*", "#56b4e9")}  # a marker and its colour
_Row = dict[str, Any]  # of the edges' totals, with the edge's `tail` and `head`


def _ends(game: SwarmGame) -> dict[str, tuple[int, int]]:
    """The tail and the head of each edge, by its name. Exits have none."""
    network = game.network
    ends = {name: edge[:2] for edges in network.leaving() for edge, name in edges}
    return ends | {network.waiting(x)[1]: (x, x) for x in range(len(network.names))}


def captioned(game: SwarmGame, totals: pa.Table) -> pa.Table:
    """A table of edges, with their captions if any has one."""
    captions = {name: game.captions.get(pair) for name, pair in _ends(game).items()}
    column = [captions.get(name) for name in totals["edge"].to_pylist()]
    return totals.add_column(1, "caption", [column]) if any(column) else totals


def flow_map(game: SwarmGame, totals: pa.Table) -> Figure:
    """Width is flow and colour is the share hidden. A ring around a node is waiting there."""
    ends = _ends(game)
    rows = [row for row in totals.to_pylist() if row["edge"] in ends]
    rows = [row for row in rows if row["agents"] >= _FAINTEST * rows[0]["agents"]]
    for row in rows:
        row["tail"], row["head"] = ends[row["edge"]]
    focus = [x for row in rows[:_MOST_ARROWS] for x in ends[row["edge"]]]
    figure, axes, layout, small = blank_map(game, focus)
    at = layout.at
    ends = {name: pair for name, pair in ends.items() if pair[0] in at and pair[1] in at}
    rows = [row for row in rows if row["edge"] in ends][:_MOST_ARROWS]
    used = {frozenset(ends[row["edge"]]) for row in rows}
    idle = [(at[x], at[y]) for x, y in ends.values() if x != y and {x, y} not in used]
    axes.add_collection(LineCollection(idle, colors="#dde1e5", linewidths=0.8, zorder=0))
    keys = _arrows(axes, layout, [row for row in rows if row["tail"] != row["head"]], small)
    keys |= _rings(axes, layout, [row for row in rows if row["tail"] == row["head"]], small)
    if game.network.sensors is not None:
        keys["no sensor"] = Line2D([], [], color=GREY, lw=3)
    if sensors := [x.mean(axis=0) for x in layout.shown(sorted(game.network.sensors or ()))]:
        style: dict[str, Any] = {"ms": 6 * max(small, 0.6), "color": "black", "mec": "white"}
        (keys["sensor"],) = axes.plot(*np.transpose(sensors), "D", zorder=4, **style)
    keys |= mark_nodes(axes, game, layout, [ends[row["edge"]] for row in rows], small, sensors)
    shades = ScalarMappable(Normalize(0, 1), _SHADES)
    figure.colorbar(shades, ax=axes, shrink=0.6, label="share hidden")
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=6, frameon=False)
    return figure


def blank_map(game: SwarmGame, focus: Iterable[int]) -> tuple[Figure, Axes, Layout, float]:
    """A figure in the graph's proportions, and the scale of marks that suits its nodes."""
    layout = lay_out(game, focus)
    wide, tall = np.ptp(layout.points if layout.part is None else layout.part, axis=0) + 1e-12
    height = 8.5 * (tall / wide + 0.2) + 0.5 if layout.mapped else 3.5 + 0.6 * tall
    figure = Figure(figsize=(10, np.clip(height, 4, 8)), layout="constrained")
    return figure, figure.subplots(), layout, min(1.0, 6 / math.sqrt(layout.nodes_shown))


def mark_nodes(
    axes: Axes,
    game: SwarmGame,
    layout: Layout,
    busy: Sequence[Ends],
    small: float,
    marks: Sequence[Any],
) -> dict[str, Line2D]:
    """Draw the nodes, the frame and names, those of `busy` edges first. Returns the legend.

    Names keep off those edges and the points `marks` where they can.
    """
    dot: dict[str, Any] = {"ls": "", "mec": "black", "mew": 0.8, "zorder": 3}
    axes.plot(*layout.points.T, "o", ms=6.7 * small, color="white", **dot)
    marked, keys = _start_and_goal(game, layout), {}
    for role, nodes in marked.items():
        (marker, colour), size = _ENDS[role], max(small, 0.6) * (18 if role == "goal" else 10)
        x, y = np.array([layout.at[node] for node in nodes]).T
        (keys[role],) = axes.plot(x, y, marker, ms=size, color=colour, **dot)
    _frame(axes, layout)
    page = 72 * (np.divide(axes.figure.bbox.size, axes.figure.dpi) - (1.3, 1.2))  # less legends
    scale = page / np.ptp(layout.frame, axis=0)
    scale = np.full(2, scale.min()) if layout.mapped else scale
    along = (np.linspace(tail, head, 25) for tail, head in layout.shown(busy))
    dots = np.vstack([layout.points, *marks, *along])
    write_names(axes, scale, _names(game, layout, busy, marked), dots)
    return keys


def _start_and_goal(game: SwarmGame, layout: Layout) -> dict[str, list[int]]:
    """The nodes of each that are drawn."""
    goal = set(game.document().get("goal", ()))
    found = {
        "start": [x for x, t in layout.first.items() if t == 0],
        "goal": [x for x in layout.first if game.network.names[x] in goal],
    }
    return {role: nodes for role, nodes in found.items() if nodes}


def _arrows(axes: Axes, layout: Layout, moves: list[_Row], small: float) -> dict[str, Line2D]:
    """Draw the moves, and return their part of the legend."""
    most = max((row["agents"] for row in moves), default=1.0)
    pairs, earlier = {(row["tail"], row["head"]) for row in moves}, Counter[tuple[int, int]]()
    for row in moves:
        tail, head = row["tail"], row["head"]
        # An arrow is bent only if it could hide another, or pass through a node.
        straight = layout.mapped or layout.first[head] == layout.first[tail] + 1
        bend = 0.15 * (earlier[tail, head] + ((head, tail) in pairs or not straight))
        earlier[tail, head] += 1
        width = (0.3 + _WIDEST * row["agents"] / most) * small
        arrow = FancyArrowPatch(layout.at[tail], layout.at[head])
        arrow.set_connectionstyle("arc3", rad=bend)
        arrow.set_arrowstyle("-|>", head_length=0.5, head_width=0.22)
        arrow.shrinkA = arrow.shrinkB = 6 * small
        arrow.set(color=_shade(row), linewidth=width, mutation_scale=12 * small, joinstyle="miter")
        axes.add_artist(arrow).set_in_layout(False)
    return {
        f"flow {most * part:.3g}": Line2D([], [], color="black", lw=(0.3 + _WIDEST * part) * small)
        for part in (1, 1 / 4)
    }


def _rings(axes: Axes, layout: Layout, waits: list[_Row], small: float) -> dict[str, Line2D]:
    """Draw the waiting, and return its part of the legend."""
    if not waits:
        return {}
    longest = waits[0]["agents"]
    for row in waits:
        size = (9 + 14 * math.sqrt(row["agents"] / longest)) * small
        axes.plot(*layout.at[row["tail"]], "o", ms=size, color=_shade(row), alpha=0.75, zorder=2)
    key = Line2D([], [], color="black", marker="o", ms=12, ls="", alpha=0.6)
    return {f"waiting (largest: {longest:.3g} agent-stages)": key}


def _shade(row: _Row) -> str | tuple[float, ...]:
    return GREY if row["share_hidden"] is None else _SHADES(float(row["share_hidden"]))


def _frame(axes: Axes, layout: Layout) -> None:
    (x, y), mapped = layout.frame.T, layout.mapped
    axes.set(xlim=x, ylim=y, yticks=[])
    if mapped:
        axes.set(aspect="equal", xticks=[])
    else:
        axes.locator_params("x", integer=True)
        axes.set_xlabel("first stage at which a node can be reached")
    shown = f"{layout.nodes_shown:,} of {layout.in_play:,} nodes"
    if layout.part is not None:
        axes.set_title(f"a part of the map, with {shown}", size=10)
        axes.spines[:].set_color(GREY)
        return
    axes.spines[["top", "right", "left", *["bottom"] * mapped]].set_visible(False)
    if len(layout.first) < layout.in_play:
        axes.set_title(f"the first {shown}", size=10)


def _names(
    game: SwarmGame, layout: Layout, busy: Sequence[Ends], marked: dict[str, list[int]]
) -> Iterator[Name]:
    """The most wanted first. A node's bare number says less than an edge's caption."""
    names, blocks = game.network.names, defaultdict[str, list[Ends]](list)
    titles = junction_titles(names, game.captions)

    def of_nodes(nodes: Iterable[int]) -> Iterator[Name]:
        for x in dict.fromkeys(nodes):
            if places := layout.shown([(x, x)]):
                yield Name(titles[x], places, False)

    for ends in dict.fromkeys(chain(busy, game.captions)):
        if ends in game.captions and ends[0] != ends[1]:
            blocks[game.captions[ends]].append(ends)
    yield from of_nodes(x for nodes in marked.values() for x in nodes[:4])
    yield from of_nodes(x for x in chain(*busy) if not names[x].isdigit())
    for caption, edges in blocks.items():
        if places := layout.shown(edges):
            yield Name(" & ".join(streets(caption)), places, True)
    if not game.captions:
        yield from of_nodes(chain(*busy))
    yield from of_nodes(x for x in layout.first if not (names[x].isdigit() and game.captions))
