"""Speed, measured side by side: `python -m feint.experiments.benchmark TERRAIN [PART...]`.

TERRAIN is a game file; docs/performance.md uses tests/games/terrain-h20-n4.yaml.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from feint.experiments import peers
from feint.experiments.examples import example
from feint.experiments.run import solve
from feint.experiments.solution import Solution
from feint.solver.families import load

GAP = 1e-4
_Maker = Callable[[], Any]  # of a fresh game, whose tables are then part of the time


def _seconds(make: _Maker, repeats: int = 1, **settings: Any) -> float:
    """The median time to make the game, build it and reach the gap."""
    times = []
    for _ in range(repeats):
        began, game = time.perf_counter(), make()
        made, solution = time.perf_counter() - began, solve(game, **settings)
        if solution.status != "converged":
            return float("inf")
        times.append(made + solution.build_seconds + solution.solve_seconds)
    return statistics.median(times)


def _mesh(horizon: int) -> _Maker:
    return partial(example, "mesh", horizon=horizon)


def liteefg(terrain: _Maker) -> Iterator[str]:
    theirs, ours = peers.liteefg_seconds(_mesh(3)(), GAP), _seconds(_mesh(3), 9, window="full")
    yield f"mesh 3, full: LiteEFG {theirs:.1f} s, regret {ours:.3f} s, {theirs / ours:.0f}×"


def highs(terrain: _Maker) -> Iterator[str]:
    cases: list[tuple[str, _Maker, int | str]] = [
        ("mesh 4", _mesh(4), "full"),
        ("line 14", partial(example, "line", horizon=14), "full"),
        ("mesh 20", _mesh(20), 2),
        ("terrain", terrain, 2),
    ]
    ratios = []
    for name, make, window in cases:
        theirs, ours = peers.highs_seconds(make(), window, GAP), _seconds(make, 3, window=window)
        ratios.append(theirs / ours)
        yield f"{name}, {window}: HiGHS {theirs:.2f} s, regret {ours:.3f} s, {ratios[-1]:.1f}×"
    yield f"geometric mean: {statistics.geometric_mean(ratios):.1f}×"


def belief(terrain: _Maker) -> Iterator[str]:
    line = partial(example, "line", horizon=1000)
    cases: list[tuple[str, _Maker, float]]
    cases = [("mesh 20", _mesh(20), GAP), ("mesh 100", _mesh(100), 1e-3), ("terrain", terrain, GAP)]
    cases.append(("line 1000", line, 1e-6))
    for name, make, gap in cases:
        yield f"{name}, true game to {gap:g}: {_seconds(make, gap=gap):.1f} s"


def workers(terrain: _Maker) -> Iterator[str]:
    def per_iteration(solution: Solution) -> float:
        first, last = solution.history[1], solution.history[-1]
        return (last.seconds - first.seconds) / (last.iteration - first.iteration)

    one, two = (
        per_iteration(solve(terrain(), window=4, workers=n, max_iterations=60)) for n in (1, 2)
    )
    yield f"terrain, 4, an iteration: {one:.3f} s on 1 actor, {two:.3f} s on 2, {one / two:.2f}×"
    one, two = (solve(terrain(), workers=n).solve_seconds for n in (1, 2))
    yield f"terrain, true game: {one:.1f} s on 1 actor, {two:.1f} s on 2, {one / two:.2f}×"


PARTS = {part.__name__: part for part in (liteefg, highs, belief, workers)}


def main(terrain: Path, parts: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run some parts, or all: liteefg (needs the `peers` extra), highs, belief and workers."""
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"unknown part {min(unknown)!r}; use {', '.join(PARTS)}")
    for method in ("regret", "belief"):  # compile the kernels
        solve(_mesh(4)(), method=method)
    for part in parts or PARTS:
        for line in PARTS[part](partial(load, terrain)):
            print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
