"""Figures of results. They are drawn without pyplot, so they need no display."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from feint.solver.core.loop import Point

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#9aa0a6"  # apart for colour-blind readers too
_DPI = 150


def literal(name: str, most: int = 40) -> str:
    """A user's name for a figure: on one line, cut short, and never read as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in name)
    return (text if len(text) <= most else f"{text[: most - 1]}…").replace("$", r"\$")


def plain_powers(axis: Axis) -> None:
    """Write a log axis's ticks as 1e-04, since typesetting 10⁻⁴ costs more than the figure."""
    axis.set_major_formatter(LogFormatter())
    axis.set_minor_formatter(LogFormatter())


def not_zoomed(axes: Axes) -> None:
    """Span at least a tenth of the values' size, so that a solver's gap looks like no effect."""
    low, high = axes.get_ylim()
    if (more := 0.1 * max(abs(low), abs(high), 1e-3) - (high - low)) > 0:
        axes.set_ylim(low - more / 2, high + more / 2)


def save(figure: Figure, *files: Path | BinaryIO) -> None:
    """Write a figure as PNG, or as a path's suffix says. It is laid out once for all files."""
    # Journals refuse the Type 3 fonts that matplotlib embeds by default.
    with rc_context({"pdf.fonttype": 42, "savefig.format": "png"}), warnings.catch_warnings():
        warnings.filterwarnings("once", "Glyph .* missing")
        own, figure.dpi = figure.dpi, _DPI  # the widths of texts depend on it
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.dpi = own
        figure.set_layout_engine(None)
        for file in files:
            figure.savefig(file, dpi=_DPI)


def convergence(history: Sequence[Point], title: str) -> Figure:
    """Both bounds, and the relative gap between them, against time."""
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    bounds, gap = figure.subplots(1, 2, sharex=True)
    seconds = [point.seconds for point in history]
    for end, style in (("upper", "v-"), ("lower", "^-")):
        values = [getattr(point, end) for point in history]
        bounds.step(seconds, values, style, where="post", markersize=4, fillstyle="none", label=end)
    bounds.set(xlabel="seconds", ylabel="bound on the value")
    bounds.legend()
    gap.step(seconds, [point.relative_gap for point in history], "k.-", where="post")
    gap.set(xlabel="seconds", ylabel="relative gap")
    if any(0 < point.relative_gap < math.inf for point in history):
        gap.set_yscale("log")
        plain_powers(gap.yaxis)
    figure.suptitle(title, parse_math=False)
    return figure
