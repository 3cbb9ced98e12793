"""feint against general solvers."""

import importlib.util
import statistics
from collections.abc import Iterator

from benchmarks import peers
from benchmarks.measures import GAP, Bench, Maker, maker, to_gap
from benchmarks.value_iteration import value_iteration
from feint.experiments.api import solve


def liteefg(bench: Bench) -> Iterator[str]:
    """LiteEFG's time over feint's"""
    if importlib.util.find_spec("LiteEFG") is None:
        yield "not measured: install the `peers` extra"
        return
    make = maker("mesh", horizon=3)
    theirs, ours = peers.liteefg_seconds(make(), GAP), to_gap(make, 15, window="full")
    yield f"mesh 3, full: {theirs:.1f} s / {ours:.4f} s = {theirs / ours:.0f}×"


def highs(bench: Bench) -> Iterator[str]:
    """HiGHS's time over feint's"""
    cases: list[tuple[str, Maker, int | str]] = [
        ("mesh 4", maker("mesh", horizon=4), "full"),
        ("line 14", maker("line", horizon=14), "full"),
        ("mesh 20", maker("mesh", horizon=20), 2),
        ("terrain", bench.terrain, 2),
    ]
    ratios = []
    for name, make, window in cases:
        theirs, ours = peers.highs_seconds(make(), window, GAP), to_gap(make, 5, window=window)
        ratios.append(theirs / ours)
        yield f"{name}, {window}: {theirs:.2f} s / {ours:.3f} s = {ratios[-1]:.1f}×"
    yield f"geometric mean: {statistics.geometric_mean(ratios):.1f}×"


def concealment(bench: Bench) -> Iterator[str]:
    """value iteration's time over feint's certified solve, to 1e-6"""
    make = maker("pursuit", distance=100)
    value = sum(solve(make(), gap=1e-8).bounds) / 2
    theirs = value_iteration(make(), value, 1e-6)
    ours = statistics.median(solve(make(), gap=1e-6).solve_seconds for _ in range(3))
    whole = to_gap(make, 3, gap=1e-6)
    yield f"pursuit 100: {theirs:.1f} s / {ours:.2f} s = {theirs / ours:.1f}×"
    yield f"with building the game: {whole:.2f} s"
