"""A sweep's figure: what each memory claims, earns and costs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from feint.experiments.reports.figures.basics import plain_powers
from feint.experiments.sweeps.record import Row, game_of

_MOST_GAMES, _MOST_TRIALS = 6, 40  # that the figure has rows for, and in a row


def trade_off(table: pa.Table) -> Figure:
    """Values, memories, time and RAM by trial. Observer games get a row of panels each."""
    observed = any(table["true_lower"].is_valid().to_pylist())
    games: dict[str, list[Row]] = defaultdict(list)
    for row in table.to_pylist():
        games[game_of(row) if observed else ""].append(row)
    games = {game: rows[:_MOST_TRIALS] for game, rows in islice(games.items(), _MOST_GAMES)}
    figure = Figure(figsize=(13, 0.4 + 3.2 * len(games)), layout="constrained")
    if (drawn := sum(map(len, games.values()))) < len(table):
        figure.suptitle(f"{drawn} of the {len(table):,} trials")
    panels = figure.subplots(len(games), 4, squeeze=False, width_ratios=[2, 1, 1, 1])
    for (game, rows), (value, *costs) in zip(games.items(), panels, strict=True):
        _draw_values(value, rows)
        value.set_title(game, parse_math=False, loc="left")
        measures = (
            ("memories", 1, "memory states"),
            ("seconds", 1, "seconds"),
            ("ram_bytes", 1e6, "peak RAM (MB)"),
        )
        for axes, (key, unit, title) in zip(costs, measures, strict=True):
            known = [(x, row[key] / unit) for x, row in enumerate(rows) if row[key]]
            axes.set_visible(bool(known))
            if known:
                axes.bar(*zip(*known, strict=True), color="0.6", log=key == "memories")
                axes.set_ylabel(title)
        if costs[0].get_yscale() == "log":
            plain_powers(costs[0].yaxis)
        labels = [
            row["trial"].removeprefix(game).strip() + ("" if row["run"] else f" ({row['status']})")
            for row in rows
        ]
        for axes in (value, *costs):
            axes.set_xticks(range(len(rows)), labels, rotation=35, ha="right", parse_math=False)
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
    if (low := rows[0]["true_lower"]) is not None:
        axes.axhspan(low, rows[0]["true_upper"], color="C2", alpha=0.6, label="the true game")
    axes.set_ylabel("value")
    if bounded:
        axes.legend(fontsize="small")
