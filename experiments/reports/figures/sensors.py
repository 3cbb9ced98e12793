"""A plan of sensors: the value after each, and where they are."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from feint.experiments.reports.figures.basics import BLUE, GREY, ORANGE, literal
from feint.experiments.reports.figures.maps import blank_map, mark_nodes
from feint.solver.observer.swarm.captions import Ends
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.sensors import Sensor

_MOST_NAMED = 12


def sensor_curve(steps: pa.Table) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    step, lower, upper, floor = (steps[x].to_numpy() for x in ("step", "lower", "upper", "floor"))
    axes.fill_between(step, lower, upper, color=BLUE, alpha=0.2, lw=0, label="proven interval")
    axes.plot(step, upper, "o-", color=BLUE, label="the plan concedes at most")
    axes.plot(step, floor, "_--", color=ORANGE, label="any set concedes at least")
    axes.set(xlabel="new sensors", ylabel="value to the swarm")
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def sensor_map(game: SwarmGame, sensors: Sequence[Sensor]) -> Figure:
    """`game` has the new sensors too. Each is numbered by its step."""
    new = {ends for sensor in sensors for ends in sensor.edges}
    figure, axes, layout, small = blank_map(game, (x for ends in new for x in ends))
    at = layout.at

    def lines(edges: Iterable[Ends]) -> list[Any]:
        return [(at[x], at[y]) for x, y in sorted(edges) if x in at and y in at]

    keys: dict[str, Any] = {}
    old = set(game.network.sensors or ()) - new
    bare = {edge[:2] for edge in game.network.edges} - old - new
    one_way = {(x, y) for x, y in old if (y, x) in bare}
    for name, edges, colour, width, dashes in (
        ("no sensor", bare, "#dde1e5", 1.2, "-"),
        ("watched before, one way", one_way, GREY, 2.5, ":"),
        ("watched before", old - one_way, GREY, 2.5, "-"),
        ("new sensor", new, ORANGE, 4, "-"),
    ):
        if drawn := lines(edges):
            look: dict[str, Any] = {"color": colour, "lw": width, "ls": dashes}
            axes.add_collection(LineCollection(drawn, zorder=1, **look))
            keys[name] = Line2D([], [], **look)
    badge = {"boxstyle": "circle,pad=0.2", "fc": ORANGE, "ec": "white"}
    style: dict[str, Any] = {"ha": "center", "va": "center", "color": "white", "weight": "bold"}
    badges, names = list[Any](), dict[str, Any]()
    for step, sensor in enumerate(sensors, start=1):
        if drawn := lines(sensor.edges):
            longest = max(drawn, key=lambda ends: float(np.hypot(*np.subtract(*ends))))
            badges.append(tuple(np.mean(longest, axis=0)))
            axes.annotate(str(step), badges[-1], bbox=badge, zorder=5, **style)
        if step == _MOST_NAMED < len(sensors):
            names[f"{step} to {len(sensors)}: see the plan's steps"] = Line2D([], [], ls="")
        elif step <= _MOST_NAMED:
            names[f"{step}: {literal(str(sensor.name), 64)}"] = Line2D([], [], ls="")
    keys |= mark_nodes(axes, game, layout, sorted(new) + sorted(old), small, badges)
    figure.legend(keys.values(), keys, loc="outside lower left", frameon=False)
    if names:
        plain: dict[str, Any] = {"frameon": False, "handlelength": 0}
        figure.legend(names.values(), names, loc="outside lower right", **plain)
    return figure
