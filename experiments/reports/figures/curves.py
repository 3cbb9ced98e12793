"""A sweep's curves: the value against a parameter, and the KL against the chance to win."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from feint.experiments.reports.figures.basics import BLUE, GREY, ORANGE, literal, not_zoomed
from feint.experiments.reports.figures.factors import Factor, Line, Panel
from feint.experiments.sweeps.record import Row, bounds_of
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import listing

_COLOURS = BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_MARKERS = "osDPph*"
# What has no place on the value's axis is marked at its edge: a marker, and a height from 0 to 1.
_AT_EDGE = {
    "infinite: no policy wins": ("^", 0.97),
    "no finite bound yet": ("2", 0.97),
    "no result": ("x", 0.03),
}


def value_figure(panels: Sequence[Panel], x: Factor) -> Figure:
    """The bounds as a band along the parameter."""
    figure, grid = _grid(panels)
    marked: set[str] = set()
    for axes, panel in zip(grid, panels, strict=True):
        places = _lay_axis(axes, x)
        for n, line in enumerate(panel.lines):
            dodge = 0 if x.numbers else 0.6 * ((n + 0.5) / len(panel.lines) - 0.5)
            _draw_band(axes, line, x, {level: at + dodge for level, at in places.items()})
            marked |= _mark_edges(axes, line, n, [places[x.level(r)] + dodge for r in line.rows])
        axes.set_xlabel(literal(x.title) + " (logarithmic)" * (axes.get_xscale() != "linear"))
        axes.set_ylabel("value (nats)" if "kl" in panel.lines[0].rows[0] else "value")
    grid[0].margins(y=0.12 if marked else 0.05)
    not_zoomed(grid[0])
    styles = {line.style for panel in panels for line in panel.lines}
    shade = _COLOURS[styles.pop()] if len(styles) == 1 else "0.2"
    notes = [Line2D([], [], color=shade, linewidth=6, alpha=0.25, label="proven bounds")]
    notes += _resampling_note(panels, linestyle="--", linewidth=1)
    notes += [
        Line2D([], [], color="0.3", marker=marker, linestyle="", label=label)
        for label, (marker, _) in _AT_EDGE.items()
        if label in marked
    ]
    _legends(figure, grid, notes)
    return figure


def kl_figure(panels: Sequence[Panel], x: Factor) -> Figure:
    """A point for each trial, joined in the order of the parameter."""
    figure, grid = _grid(panels)
    for axes, panel in zip(grid, panels, strict=True):
        absent = []
        for line in panel.lines:
            rows = sorted(line.rows, key=lambda row: x.numbers.get(x.level(row), math.inf))
            win, kl = _column(rows, "win_probability"), _column(rows, "kl")
            axes.plot(win, kl, linestyle="-" if x.numbers else "", **_style(line))
            faint: dict[str, Any] = {"color": _COLOURS[line.style], "alpha": 0.45, "linewidth": 1.2}
            axes.hlines(kl, *_resampled(rows, "win_probability"), **faint)
            _draw_intervals(axes, win, *_resampled(rows, "kl"), **faint)
            lost = np.flatnonzero(np.isnan(win + kl))
            absent += [f"{rows[i]['trial']} ({_why_absent(rows[i])})" for i in lost]
        note = textwrap.wrap(f"Not drawn: {listing(absent, 6)}", 70) if absent else []
        axes.set_xlabel("\n".join(["probability of winning", *note]), parse_math=False)
        axes.set_ylabel("KL from average play (nats)")
    grid[0].margins(0.12)
    not_zoomed(grid[0])
    left, right = grid[0].get_xlim()
    grid[0].set_xlim(min(left, right - 0.1), max(right, left + 0.1))
    ticks = grid[0].get_xticks()
    left, right = grid[0].get_xlim()
    grid[0].set_xticks([tick for tick in ticks if max(left, -1e-9) <= tick <= min(right, 1 + 1e-9)])
    for axes, panel in zip(grid, panels, strict=True):
        _name_points(axes, panel, x)
    _legends(figure, grid, _resampling_note(panels, marker="+", markersize=14, linestyle=""))
    return figure


def _grid(panels: Sequence[Panel]) -> tuple[Figure, list[Axes]]:
    """Axes on one scale, so that panels can be compared."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(2 + 4.4 * columns, 0.8 + 3.4 * rows), layout="constrained")
    grid: list[Axes] = []
    for number, panel in enumerate(panels, start=1):
        first = grid[0] if grid else None
        grid.append(axes := figure.add_subplot(rows, columns, number, sharex=first, sharey=first))
        axes.set_title(textwrap.fill(literal(panel.title, 150), 50), loc="left", fontsize="medium")
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
    return figure, grid


def _legends(figure: Figure, grid: Sequence[Axes], notes: Sequence[Line2D]) -> None:
    """One below the panels, and one in each if their lines differ."""
    named = [[line for line in axes.lines if line.get_gid()] for axes in grid]
    labels = [[str(line.get_gid()) for line in lines] for lines in named]
    if all(own == labels[0] for own in labels):
        handles, texts = named[0], labels[0]
    else:
        handles, texts = [], []
        for axes, lines, own in zip(grid, named, labels, strict=True):
            axes.legend(lines, own, fontsize="small")
    if texts := texts + [str(note.get_label()) for note in notes]:
        columns = max(int(14 * figure.get_figwidth()) // (8 + max(map(len, texts))), 1)
        where: Final = "outside lower center"
        figure.legend([*handles, *notes], texts, loc=where, ncols=columns, frameon=False)


def _style(line: Line) -> dict[str, Any]:
    """Later lines have hollow markers, so that one shows through another that it equals."""
    shape: dict[str, Any] = {"marker": _MARKERS[line.style], "markersize": 4.5}
    shape |= {"markersize": 8, "fillstyle": "none"} if line.style else {}
    return shape | {"color": _COLOURS[line.style], "gid": literal(line.label, 60)}


def _column(rows: Sequence[Row], key: str) -> Floats:
    """With NaN for what is missing, which breaks a line."""
    return np.array([row.get(key) for row in rows], float)


def _resampled(rows: Sequence[Row], key: str) -> tuple[Floats, Floats]:
    return _column(rows, f"{key}_low"), _column(rows, f"{key}_high")


def _draw_intervals(axes: Axes, at: Floats, low: Floats, high: Floats, **style: Any) -> None:
    """Upright intervals. One with no upper end is an arrow to the top of the panel."""
    axes.vlines(at, low, high, **style)
    for i in np.flatnonzero(~np.isnan(at + low) & np.isnan(high)):
        top, arrow = ("data", "axes fraction"), {"arrowstyle": "->", **style}
        axes.update_datalim([(at[i], low[i])])
        axes.annotate("", (at[i], 1), (at[i], low[i]), top, "data", arrow)


def _resampling_note(panels: Sequence[Panel], **style: Any) -> list[Line2D]:
    rows = [row for panel in panels for line in panel.lines for row in line.rows]
    if np.isnan(_column(rows, "value_low")).all():
        return []
    return [Line2D([], [], color="0.4", label="95% bootstrap interval, from the log", **style)]


def _lay_axis(axes: Axes, x: Factor) -> dict[str, float]:
    """Each level's place. Those that are not numbers stand apart, to the right of any that are."""
    numbers = sorted(set(x.numbers.values()))
    words = [level for level in x.names if level not in x.numbers]
    positive = [number for number in numbers if number > 0]
    ticks = numbers
    if len(positive) > 2 and numbers[0] >= 0 and _is_geometric(positive):
        if numbers[0]:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
        axes.minorticks_off()
        ticks = numbers[:: math.ceil(len(numbers) / 9)]
    elif len(numbers) > 1:
        whole = all(number.is_integer() for number in numbers)
        even = MaxNLocator(8, integer=whole, steps=[1, 2, 5, 10])
        slack = 1e-9 * (numbers[-1] - numbers[0])
        ticks = [
            tick
            for tick in even.tick_values(numbers[0], numbers[-1])
            if numbers[0] - slack <= tick <= numbers[-1] + slack
        ]
    scale = axes.xaxis.get_transform()
    first, last = scale.transform(np.array([numbers[0], numbers[-1]])) if numbers else (0, -1)
    step = (last - first) / 5 if last > first else 1
    beyond = scale.inverted().transform(last + step * np.arange(0.5, len(words) + 1, 0.5))
    if numbers and words:
        axes.axvline(beyond[0], color=GREY, linestyle=":")
    places = dict(zip(words, beyond[1::2].tolist(), strict=True))
    labels = [f"{tick:.10g}" for tick in ticks] + [literal(x.names[word]) for word in words]
    slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 45 else {}
    axes.set_xticks([*ticks, *places.values()], labels, **slanted)
    start, end = first, last + step * len(words)
    margin = step / 4 if numbers else step / 2
    axes.set_xlim(*scale.inverted().transform(np.array([start - margin, end + margin])))
    return x.numbers | places


def _is_geometric(numbers: Sequence[float]) -> bool:
    """Whether they span two powers of ten, and half would crowd a tenth of a linear axis."""
    return numbers[-1] >= 100 * numbers[0] and numbers[(len(numbers) - 1) // 2] <= numbers[-1] / 10


def _draw_band(axes: Axes, line: Line, x: Factor, places: dict[str, float]) -> None:
    rows = sorted(line.rows, key=lambda row: places[x.level(row)])
    at, style = np.array([places[x.level(row)] for row in rows]), _style(line)
    lower, upper, colour = _column(rows, "lower"), _column(rows, "upper"), style["color"]
    joined = np.where([x.level(row) in x.numbers for row in rows], 1, np.nan)
    axes.fill_between(at, lower * joined, upper, color=colour, alpha=0.2, linewidth=0)
    for end in (lower, upper):
        axes.plot(at, end * joined, color=colour, linewidth=0.8)
        axes.plot(at, end, color=colour, marker="_", linestyle="")
    low, high = _resampled(rows, "value")
    dashed: dict[str, Any] = {"color": colour, "linestyle": "--", "linewidth": 0.8}
    _draw_intervals(axes, at, low, high, **dashed)
    for end in (low, high):
        axes.plot(at, end * joined, **dashed)
    axes.vlines(at, lower, upper, color=colour)
    axes.plot(at, (lower + upper) / 2, linestyle="", **style)


def _mark_edges(axes: Axes, line: Line, order: int, places: Sequence[float]) -> set[str]:
    """Mark the trials that have no finite interval, and say which kinds there were."""
    infinite, unbounded, failed = _AT_EDGE
    kinds = set()
    for row, at in zip(line.rows, places, strict=True):
        if (bounds := bounds_of(row)) and all(map(math.isfinite, bounds)):
            continue
        kind = failed if not bounds else infinite if bounds.lower == math.inf else unbounded
        kinds.add(kind)
        marker, height = _AT_EDGE[kind]
        height += math.copysign(0.03 * order, 0.5 - height)  # so that no line's mark hides another
        edge = axes.get_xaxis_transform()
        axes.plot(at, height, marker=marker, color=_COLOURS[line.style], transform=edge)
    return kinds


def _why_absent(row: Row) -> str:
    return "infinite KL" if row["win_probability"] is not None else str(row["status"])


def _name_points(axes: Axes, panel: Panel, x: Factor) -> None:
    """Write the parameter beside each point. Those that would collide share a label."""
    to_axes = axes.transData + axes.transAxes.inverted()
    labels: list[tuple[Floats, Row, Line, list[str]]] = []
    for line in panel.lines:
        for row in sorted(line.rows, key=lambda row: x.numbers.get(x.level(row), math.inf)):
            if None in (point := (row["win_probability"], row["kl"])):
                continue
            at = to_axes.transform(point)
            near = (
                names
                for other, _, own, names in labels
                if own is line and (abs(at - other) < (0.1, 0.04)).all()
            )
            if (names := next(near, None)) is None:
                labels.append((at, row, line, names := []))
            names.append(x.name(row))
    for at, row, line, names in labels:
        names, right = list(dict.fromkeys(names)), at[0] > 0.8
        text = ", ".join(names if len(names) <= 3 else [names[0], "…", names[-1]])
        axes.annotate(
            literal(f"{x.title}={text}", 50),
            (row["win_probability"], row["kl"]),
            (-6 if right else 6, 4 if right else -10),
            textcoords="offset points",
            ha="right" if right else "left",
            fontsize="small",
            color=_COLOURS[line.style],
        )
