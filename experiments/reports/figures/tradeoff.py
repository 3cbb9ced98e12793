"""A sweep's figure: what each memory claims, earns and costs."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from feint.experiments.reports.figures.basics import literal, not_zoomed, plain_powers
from feint.experiments.reports.figures.factors import Design, grouped, pieces
from feint.experiments.sweeps.record import Row, game_of

_MOST_TRIALS = 40  # in a row of panels
_COSTS = (
    ("memories", 1, "memory states"),
    ("seconds", 1, "seconds"),
    ("ram_bytes", 1e6, "peak RAM (MB)"),
)


class Band(NamedTuple):
    """The trials of one row of panels."""

    title: str
    rows: Sequence[Row]
    labels: Sequence[str]


def bands_of_trials(rows: Sequence[Row], design: Design) -> list[Band]:
    """A row of panels for each game, if setups are compared on it."""
    by_game = len(design.setup.names) > 1 and any(row["observer"] for row in rows)
    label = design.setup.name if by_game else itemgetter("trial")
    return [
        Band(title, piece, list(map(label, piece)))
        for title, own in grouped(rows, design.keys if by_game else []).items()
        for piece in pieces(own, _MOST_TRIALS)
    ]


def trade_off(bands: Sequence[Band]) -> Figure:
    """Values, memories, time and RAM by trial."""
    figure = Figure(figsize=(13, 0.4 + 3.2 * len(bands)), layout="constrained")
    costs = [cost for cost in _COSTS if any(row[cost[0]] for band in bands for row in band.rows)]
    widths = [2] + [1] * len(costs)
    panels = figure.subplots(len(bands), len(widths), squeeze=False, width_ratios=widths)
    for (game, rows, names), (value, *others) in zip(bands, panels, strict=True):
        _draw_values(value, rows)
        value.set_title(literal(game, 90), loc="left")
        for axes, (key, unit, title) in zip(others, costs, strict=True):
            known = [(x, row[key] / unit) for x, row in enumerate(rows) if row[key]]
            axes.set_visible(bool(known))
            if known:
                axes.bar(*zip(*known, strict=True), color="0.6", log=key == "memories")
                axes.set_ylabel(title)
            if axes.get_yscale() == "log":
                plain_powers(axes.yaxis)
        labels = [
            literal(name) + f" ({row['status']})" * (None in (row["lower"], row["upper"]))
            for name, row in zip(names, rows, strict=True)
        ]
        for axes in (value, *others):
            axes.set_xticks(range(len(rows)), labels, rotation=35, ha="right")
            axes.set_xlim(-0.6, len(rows) - 0.4)
    return figure


def _draw_values(axes: Axes, rows: Sequence[Row]) -> None:
    bounded = [
        (x, r["lower"], r["upper"])
        for x, r in enumerate(rows)
        if None not in (r["lower"], r["upper"])
    ]
    if bounded:
        x, low, high = np.array(bounded).T
        label = "value of its own game"
        axes.errorbar(x, (low + high) / 2, (high - low) / 2, fmt="o", capsize=4, label=label)
    sampled = [(x, r["against_recall"], r["against_recall_ci95"]) for x, r in enumerate(rows)]
    if sampled := [point for point in sampled if point[1] is not None]:
        (x, mean, ci95), label = np.array(sampled).T, "its policy against perfect recall"
        axes.errorbar(x + 0.15, mean, ci95, fmt="s", capsize=4, color="C3", label=label)
    true = rows[0]["true_lower"], rows[0]["true_upper"]
    if None not in true and len(rows) > 1 and len(set(map(game_of, rows))) == 1:
        axes.axhspan(*true, color="C2", alpha=0.6, label="the true game")
    not_zoomed(axes)
    axes.set_ylabel("value")
    if bounded:
        axes.legend(fontsize="small")
