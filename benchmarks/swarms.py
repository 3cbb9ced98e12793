"""Large swarms, with the method flow."""

from collections.abc import Iterator

import feint
from benchmarks.measures import Bench

GRIDS = [
    {"agents": 10},
    {"agents": 100},
    {"agents": 1000},
    {"agents": 100, "cost": 0.1, "seed": 1},
    {"agents": 100, "side": 15, "slack": 8, "seed": 2},
    {"agents": 500, "side": 30, "slack": 12},
]


def flow(bench: Bench) -> Iterator[str]:
    """Lower over upper bound on example:grid, after 10 s and after 60 s."""
    feint.solve(feint.example("grid"), max_iterations=1)  # compile the kernels
    for parameters in GRIDS:
        solution = feint.solve(feint.example("grid", **parameters), time_limit=60)
        early = [
            point for point in solution.history if point.seconds + solution.build_seconds <= 10
        ]
        ratios = [point.lower / point.upper for point in (*early[-1:], solution.history[-1])]
        bounds = "[{}, {}]".format(*solution.bounds.text(4))
        shown = ", ".join(f"{ratio:.3f}" for ratio in ratios)
        edges = solution.size["edges"]
        yield f"{parameters}: {edges:,} edges, {shown}, {bounds}, {solution.status}"
