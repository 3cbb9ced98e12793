"""Figures of a concealment game: its states' policies and values."""

import math
from itertools import groupby, islice

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from feint.experiments.reports.figures.basics import BLUE, GREY, ORANGE, literal
from feint.experiments.reports.figures.stages import part_shown

_MOST_PANELS, _MOST_ACTIONS, _MOST_BARS = 12, 10, 30


def policy_beside_average(player: pa.Table, name: str) -> Figure:
    """A panel for each of the table's first states, with its likeliest actions."""
    rows = (row for batch in player.to_batches(1000) for row in batch.to_pylist())
    groups = groupby(rows, lambda row: row["state"])
    states = [list(actions) for _, actions in islice(groups, _MOST_PANELS)]
    across = min(len(states), 4)
    down, tallest = math.ceil(len(states) / across), min(max(map(len, states)), _MOST_ACTIONS)
    size = max(2.7 * across, 6), 0.5 + down * (0.9 + 0.26 * tallest)
    figure = Figure(figsize=size, layout="constrained")
    for number, actions in enumerate(states, 1):
        if len(actions) > _MOST_ACTIONS:
            actions.sort(key=lambda row: -row["probability"] - row["average"])
        shown, axes = actions[:_MOST_ACTIONS], figure.add_subplot(down, across, number)
        at = np.arange(len(shown))
        for key, shift, colour in (("probability", -0.2, ORANGE), ("average", 0.2, GREY)):
            axes.barh(at + shift, [row[key] for row in shown], 0.4, color=colour)
        axes.set_yticks(at, [literal(row["action"], 16) for row in shown], size=9)
        axes.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xticks=[0, 0.5, 1])
        cut = part_shown("likeliest", len(shown), len(actions), "actions")
        axes.set_title("\n".join([literal(shown[0]["state"], 26), *cut]), size=10)
    labels = [name, "average player"]
    keys = [bars[0] for bars in axes.containers]
    figure.legend(keys, labels, loc="outside upper center", ncols=2, frameon=False)
    cut = part_shown("most visited", len(states), len(player["state"].unique()), "states")
    figure.supxlabel("\n".join(["probability", *cut]), size=10)
    return figure


def state_values(values: pa.Table) -> Figure:
    """The lower bound at the table's first states."""
    rows = values.slice(0, _MOST_BARS).to_pylist()
    figure = Figure(figsize=(8, 1 + 0.24 * len(rows)), layout="constrained")
    axes, lower = figure.subplots(), [row["lower"] for row in rows]
    bars = axes.barh(range(len(rows)), np.nan_to_num(lower, posinf=0), color=BLUE)
    texts = ["cannot be won" if value == math.inf else f"{value:.4g}" for value in lower]
    axes.bar_label(bars, texts, padding=3, size=8)
    axes.set_yticks(range(len(rows)), [literal(row["state"]) for row in rows], size=9)
    axes.set(xlabel="value from this state, in nats (lower bound)", ylim=(len(rows) - 0.4, -0.6))
    axes.margins(x=0.15)
    axes.set_title("".join(part_shown("most visited", len(rows), len(values), "states")), size=10)
    return figure
