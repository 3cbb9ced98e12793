"""A sweep's table, and the trade-off that it shows: what each memory claims, earns and costs."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from feint.solver.errors import InputError
from feint.solver.files.sheets import plain
from feint.solver.loop import Bounds
from feint.solver.units import format_bytes
from feint.tracking.parquet import read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RECORD, TABLE, FIGURE = FILES = "sweep.json", "sweep.parquet", "sweep.png"
_TRUE = "perfect recall"
_MEASURED = "lower", "upper", "against_recall", "against_recall_ci95", "true_lower", "true_upper"
_MOST_GAMES, _MOST_TRIALS = 6, 40  # that the figure has rows for, and in a row
_Row = Mapping[str, Any]


def is_sweep(path: object) -> bool:
    return isinstance(path, str | PathLike) and Path(path, RECORD).is_file()


def read_sweep(home: Path) -> tuple[str, str, pa.Table]:
    """A finished sweep's title, id and table."""
    try:
        record = json.loads((home / RECORD).read_bytes())
        title, key = f"{record['game']} sweep", str(record["id"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{home / RECORD} is damaged ({error}); restore it") from None
    if not (home / TABLE).is_file():
        raise InputError(f"{home} has no {TABLE}; let the sweep finish first")
    return title, key, plain(next(read_table(home / TABLE)))


def tabulate(rows: Sequence[_Row]) -> pa.Table:
    """The trials' rows, each with the tightest bounds that any proved on its true game."""
    true: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        if row.get("observer") == _TRUE and row.get("run"):
            best = true[_game(row)]
            best["true_lower"] = max(float(row["lower"]), best.get("true_lower", -math.inf))
            best["true_upper"] = min(float(row["upper"]), best.get("true_upper", math.inf))
    text = (
        "trial",
        "status",
        "observer",
        "method",
        *(key for key in rows[0] if key.startswith("set_")),
    )
    schema = pa.schema(
        [(name, pa.string()) for name in text]
        + [("seed", pa.int64())]
        + [(name, pa.float64()) for name in _MEASURED]
        + [("memories", pa.int64()), ("decisions", pa.int64()), ("seconds", pa.float64())]
        + [("ram_bytes", pa.int64()), ("run", pa.string()), ("error", pa.string())]
    )
    return pa.Table.from_pylist([{**row, **true[_game(row)]} for row in rows], schema)


def _game(row: _Row) -> str:
    return " ".join(f"{key[4:]}={value}" for key, value in row.items() if key.startswith("set_"))


def readable(table: pa.Table) -> pa.Table:
    """The table's main columns as text, less those that are empty."""

    def interval(lower: float | None, upper: float | None) -> str:
        if lower is None:
            return ""
        return "[{}, {}]".format(*Bounds(lower, math.inf if upper is None else upper).text(6))

    def cells(row: _Row) -> list[str]:
        earned = "{against_recall:.4g} ± {against_recall_ci95:.2g}"
        return [
            row["trial"],
            row["status"],
            interval(row["lower"], row["upper"]),
            "" if row["against_recall"] is None else earned.format(**row),
            interval(row["true_lower"], row["true_upper"]),
            "" if row["memories"] is None else f"{row['memories']:,}",
            "" if row["seconds"] is None else f"{row['seconds']:.1f} s",
            "" if row["ram_bytes"] is None else format_bytes(row["ram_bytes"]),
        ]

    header = ["trial", "status", "value", "against recall", "true game", "memories", "time", "RAM"]
    columns = zip(header, zip(*map(cells, table.to_pylist()), strict=True), strict=True)
    return pa.table({name: list(column) for name, column in columns if any(column)})


def trade_off(table: pa.Table) -> "Figure":
    """Values, memories, time and RAM by trial. Observer games get a row of panels each."""
    from matplotlib.figure import Figure

    from feint.tracking.figures import plain_powers

    observed = any(table["true_lower"].is_valid().to_pylist())
    games: dict[str, list[_Row]] = defaultdict(list)
    for row in table.to_pylist():
        games[_game(row) if observed else ""].append(row)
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


def _draw_values(axes: Any, rows: Sequence[_Row]) -> None:
    bounded = [
        (x, r["lower"], r["upper"])
        for x, r in enumerate(rows)
        if None not in (r["lower"], r["upper"])
    ]
    if bounded:
        points = [(x, (low + high) / 2, (high - low) / 2) for x, low, high in bounded]
        axes.errorbar(*zip(*points, strict=True), fmt="o", capsize=4, label="value of its own game")
    sampled = [
        (x + 0.15, r["against_recall"], r["against_recall_ci95"]) for x, r in enumerate(rows)
    ]
    if sampled := [point for point in sampled if point[1] is not None]:
        label = "its policy against perfect recall"
        axes.errorbar(*zip(*sampled, strict=True), fmt="s", capsize=4, color="C3", label=label)
    if (low := rows[0]["true_lower"]) is not None:
        axes.axhspan(low, rows[0]["true_upper"], color="C2", alpha=0.6, label="the true game")
    axes.set_ylabel("value")
    if bounded:
        axes.legend(fontsize="small")
