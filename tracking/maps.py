"""A swarm's graph, with the expected flow and concealment on each edge."""

import math
from collections import Counter, defaultdict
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

from feint.solver.arrays import Floats
from feint.solver.observer.labels import quote
from feint.solver.swarm.game import SwarmGame
from feint.solver.swarm.traffic import DUST
from feint.tracking.figures import GREY, literal

_SHADES = ListedColormap(colormaps["plasma"](np.linspace(0, 0.85, 256)))
_MOST_LABELS, _MOST_ARROWS, _WIDEST = 45, 600, 6
_MOST_COLUMNS = 24
_FAINTEST = 1e-3  # of the largest flow


def _ends(game: SwarmGame) -> dict[str, tuple[int, int]]:
    """The tail and the head of each edge, by its name. Exits have none."""
    network = game.network
    ends = {name: edge[:2] for edges in network.leaving() for edge, name in edges}
    return ends | {network.waiting(x)[1]: (x, x) for x in range(len(network.names))}


def edge_totals(game: SwarmGame, traffic: pa.Table) -> pa.Table:
    """Each edge's expected crossings in an episode, and the share of them that is hidden."""
    sums: dict[tuple[str, bool], Floats] = defaultdict(lambda: np.zeros(3))
    for row in traffic.to_pylist():
        sums[row["edge"], row["watched"]] += (
            row["agents"] * row["enters"],
            row["agents"],
            row["hidden"],
        )
    rows = [
        {"edge": edge, "agents": entered, "share_hidden": hidden / on if watched else None}
        for (edge, watched), (entered, on, hidden) in sums.items()
        if entered > DUST
    ]
    schema = pa.schema({"edge": "string", "agents": "double", "share_hidden": "double"}.items())
    totals = pa.Table.from_pylist(rows, schema).sort_by([("agents", "descending")])
    captions = {name: game.captions.get(pair) for name, pair in _ends(game).items()}
    column = [captions.get(name) for name in totals["edge"].to_pylist()]
    return totals.add_column(1, "caption", [column]) if any(column) else totals


def flow_map(game: SwarmGame, totals: pa.Table) -> Figure:
    """Width is flow and colour is the share hidden. A ring around a node is waiting there."""
    network = game.network
    ends = _ends(game)
    first = _first_stages(game)
    at, mapped = _layout(game, first)
    whole, first = len(first), {x: t for x, t in first.items() if x in at}
    drawn = {name for name, pair in ends.items() if pair[0] in at and pair[1] in at}
    rows = [row for row in totals.to_pylist() if row["edge"] in drawn][:_MOST_ARROWS]
    rows = [row for row in rows if row["agents"] >= _FAINTEST * rows[0]["agents"]]
    waits = [row for row in rows if len(set(ends[row["edge"]])) == 1]
    moves = [row for row in rows if len(set(ends[row["edge"]])) == 2]
    most = max((row["agents"] for row in moves), default=1.0)
    longest = max((row["agents"] for row in waits), default=1.0)
    points = np.array([at[x] for x in first])
    wide, tall = np.ptp(points, axis=0) + 1e-12
    height = np.clip(8.5 * (tall / wide + 0.2) + 0.5 if mapped else 3.5 + 0.6 * tall, 4, 8)
    figure = Figure(figsize=(10, height), layout="constrained")
    axes = figure.subplots()
    used = {frozenset(ends[row["edge"]]) for row in moves}
    idle = (edge[:2] for edge in network.edges if frozenset(edge[:2]) not in used)
    streets = [(at[tail], at[head]) for tail, head in idle if tail in at and head in at]
    axes.add_collection(LineCollection(streets, colors="#dde1e5", linewidths=0.8, zorder=0))
    small = min(1.0, 6 / math.sqrt(len(first)))
    pairs, earlier = {ends[row["edge"]] for row in moves}, Counter[tuple[int, int]]()
    for row in moves:
        tail, head = ends[row["edge"]]
        earlier[tail, head] += 1
        # An arrow is bent only if it could hide another, or pass through a node.
        aside = (head, tail) in pairs or not (mapped or first[head] == first[tail] + 1)
        bend = 0.15 * (earlier[tail, head] - 1 + aside)
        width = (0.3 + _WIDEST * row["agents"] / most) * small
        arrow = FancyArrowPatch(at[tail], at[head], connectionstyle=f"arc3,rad={bend}")
        arrow.set_arrowstyle("-|>", head_length=0.5, head_width=0.22)
        arrow.shrinkA = arrow.shrinkB = 6 * small
        arrow.set(color=_shade(row), linewidth=width, mutation_scale=12 * small, joinstyle="miter")
        axes.add_artist(arrow)
        arrow.set_in_layout(False)
    for row in waits:
        size = (9 + 14 * math.sqrt(row["agents"] / longest)) * small
        axes.plot(*at[ends[row["edge"]][0]], "o", ms=size, color=_shade(row), alpha=0.75, zorder=2)
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=45 * small**2,
        c="white",
        edgecolors="black",
        linewidths=0.8,
        zorder=3,
    )
    busiest = dict.fromkeys(x for row in rows for x in ends[row["edge"]])
    _frame(axes, points, mapped)
    if len(first) < whole:
        axes.set_title(f"the first {len(first):,} of {whole:,} nodes", size=10)
    labels = [(network.names[x], at[x], False) for x in busiest]
    for caption, row in {row.get("caption"): row for row in reversed(moves)}.items():
        if caption:  # once, beside its busiest edge
            labels.append((caption, np.mean([at[x] for x in ends[row["edge"]]], axis=0), True))
    _label(axes, labels + [(network.names[x], at[x], False) for x in first], points, mapped)
    shades = ScalarMappable(Normalize(0, 1), _SHADES)
    figure.colorbar(shades, ax=axes, shrink=0.6, label="share hidden")
    keys = {
        f"flow {most:.3g}": Line2D([], [], color="black", lw=(0.3 + _WIDEST) * small),
        f"flow {most / 4:.2g}": Line2D([], [], color="black", lw=(0.3 + _WIDEST / 4) * small),
    }
    if waits:
        keys[f"waiting (largest: {longest:.3g} agent-stages)"] = Line2D(
            [], [], color="black", marker="o", ms=12, ls="", alpha=0.6
        )
    if network.sensors is not None:
        keys["no sensor"] = Line2D([], [], color=GREY, lw=3)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _shade(row: dict[str, float]) -> str | tuple[float, ...]:
    return GREY if row["share_hidden"] is None else _SHADES(float(row["share_hidden"]))


def _first_stages(game: SwarmGame) -> dict[int, int]:
    """The nodes that are in play, with the first stage of each."""
    index, first = {quote(name): x for x, name in enumerate(game.network.names)}, dict[int, int]()
    for t, layer in enumerate(game.layers):
        for position in layer.positions:
            if position in index:
                first.setdefault(index[position], t)
    return first


def _layout(game: SwarmGame, first: dict[int, int]) -> tuple[dict[int, tuple[float, float]], bool]:
    """The graph's own coordinates if it has them, and else a column for each first stage."""
    at = dict(game.positions)
    if len({at[x] for x in first if x in at}) >= max(2, len(first) / 2):
        known = np.array([at[x] for x in first if x in at])
        for turn, x in enumerate(x for x in first if x not in game.positions):
            links = (e[:2] for e in game.network.edges if x in e[:2])
            near = [at[y] for link in links for y in link if y in at]
            aside = 0.06 * np.ptp(known, axis=0).max() * np.exp(2.4j * (turn + 1))
            across, up = np.mean(near or known, axis=0)
            at[x] = across + aside.real, up + aside.imag
        return at, True
    columns = defaultdict(list)
    for x, t in first.items():
        if t <= _MOST_COLUMNS:
            columns[t].append(x)
    return {
        x: (t, (len(nodes) - 1) / 2 - i + 0.1 * (t % 2))
        for t, nodes in columns.items()
        for i, x in enumerate(nodes)
    }, False


def _frame(axes: Axes, points: Floats, mapped: bool) -> None:
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.full(2, 0.1 * (high - low).max()) if mapped else 0.5 + 0.03 * (high - low)
    axes.set(xlim=(low[0] - margin[0], high[0] + margin[0]))
    axes.set(ylim=(low[1] - margin[1], high[1] + margin[1]), yticks=[])
    if mapped:
        axes.set(aspect="equal", xticks=[])
    else:
        axes.locator_params("x", integer=True)
        axes.set_xlabel("first stage at which a node can be reached")
    axes.spines[["top", "right", "left", *["bottom"] * mapped]].set_visible(False)


def _label(axes: Axes, labels: list[tuple[str, Any, bool]], points: Floats, mapped: bool) -> None:
    """Write texts above nodes and below edges, leaving out one that would cover an earlier one."""
    span = np.ptp(points, axis=0) + 1e-12
    room, taken = np.array([0.11, 0.035]) * (span.max() if mapped else span), list[Floats]()
    for text, point, of_edge in labels[: 20 * _MOST_LABELS]:
        spot = np.add(point, (0, room[1] * (-0.6 if of_edge else 0.6)))
        if len(taken) < _MOST_LABELS and not any((abs(p - spot) < room).all() for p in taken):
            taken.append(spot)
            axes.annotate(
                literal(text, 22),
                point,
                (0, -15 if of_edge else 12),
                textcoords="offset points",
                ha="center",
                size=8,
                style="italic" if of_edge else "normal",
                bbox={"fc": "white", "ec": "none", "alpha": 0.6, "pad": 0.6},
            )
