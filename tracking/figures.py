"""Figures of results. They are drawn without pyplot, so they need no display."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from feint.solver.loop import Point

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#9aa0a6"  # apart for colour-blind readers too


def literal(name: str, most: int = 40) -> str:
    """A user's name for a figure: on one line, cut short, and never read as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in name)
    return (text if len(text) <= most else f"{text[: most - 1]}…").replace("$", r"\$")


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
    visible = any(0 < point.relative_gap < math.inf for point in history)
    gap.set(xlabel="seconds", ylabel="relative gap", yscale="log" if visible else "linear")
    figure.suptitle(title, parse_math=False)
    return figure
