"""Figures of results. They are drawn without pyplot, so they need no display."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from feint.solver.loop import Point


def convergence(history: Sequence[Point], title: str) -> Figure:
    """Both bounds, and the relative gap between them, against time."""
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    bounds, gap = figure.subplots(1, 2)
    seconds = [point.seconds for point in history]
    bounds.step(seconds, [point.upper for point in history], ".-", where="post", label="upper")
    bounds.step(seconds, [point.lower for point in history], ".-", where="post", label="lower")
    bounds.set(xlabel="seconds", ylabel="bound on the value")
    bounds.legend()
    gap.step(seconds, [point.relative_gap for point in history], "k.-", where="post")
    gap.set(xlabel="seconds", ylabel="relative gap", yscale="log")
    figure.suptitle(title, parse_math=False)
    return figure
