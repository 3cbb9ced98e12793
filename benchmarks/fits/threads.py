"""Measures the sizes from which a second thread pays: `_PER_THREAD` and `_WORTH_A_THREAD`.

Run `python -m benchmarks.fits.threads` with two idle cores, since it takes wall time. The constants
are well set if two threads are quicker on the games that are planned with more than one, and no
quicker on the others.
"""

from typing import Any

from feint.experiments.api import solve
from feint.experiments.examples.catalogue import example
from feint.solver.core.settings import Settings
from feint.solver.families import make_method

REPEATS = 3
REGRET = {"method": "regret", "max_iterations": 100}
CASES: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("mesh", {"horizon": 3}, REGRET | {"window": "full"}),
    ("line", {"horizon": 13}, REGRET | {"window": "full"}),
    ("mesh", {"horizon": 4}, REGRET | {"window": "full"}),
    ("mesh", {"horizon": 20}, REGRET | {"window": 2}),
    ("mesh", {"horizon": 20, "agents": 4}, REGRET | {"window": 2}),
    ("mesh", {"horizon": 20}, REGRET | {"window": 3}),
    ("terrain", {"horizon": 20, "agents": 4}, REGRET | {"window": 3}),
]


def seconds(game: Any, settings: dict[str, Any], threads: int) -> float:
    """The least of a few, which leaves out the loading of kernels."""
    return min(
        solve(game, gap=0, threads=threads, **settings).solve_seconds for _ in range(REPEATS)
    )


if __name__ == "__main__":
    for name, parameters, settings in CASES:
        game = example(name, **parameters)
        method = make_method(game, Settings.model_validate(settings))
        speed = seconds(game, settings, 1) / seconds(game, settings, 2)
        print(
            f"{name} {parameters | settings}: planned with "
            f"{method.plan.useful_threads}, and two threads are {speed:.2f} times as quick",
            flush=True,
        )
