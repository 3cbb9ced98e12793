"""Measures the tuned constants of solver/observer/methods/belief/.

Run `python -m benchmarks.fits.belief_search [NAME ...]`, with `_OVERHEAD`, `memory` or names from
`TUNED`, or with none for all. A tuned constant is well set if neither half nor twice its value
closes the gap clearly sooner.
"""

import importlib
import math
import statistics
import sys
import tempfile
import time
from unittest.mock import patch

import numpy as np

from benchmarks.measures import FEINT, flags, python
from feint.experiments.api import size, solve
from feint.experiments.examples.catalogue import example
from feint.solver.observer.methods.belief.upper import UpperProgram

PACKAGE = "feint.solver.observer.methods.belief"
TUNED = {
    "search": ["_FEWEST_PATHS", "_MOST_PATHS", "_SHARED", "_REFRESH", "_PERTURBATION", "_SETTLED"],
    "dispatch": ["_BATCH", "_SLACK"],
    "upper": ["_ROWS_AT_ONCE"],
    "lower": ["_FIRST_COLUMNS", "_COLUMNS_AT_ONCE"],
}
GAMES = {"mesh": {"horizon": 8}, "terrain": {"horizon": 8}, "ridge": {"horizon": 5, "agents": 2}}
SEEDS = range(2)


def seconds_to_gap() -> float:
    """The geometric mean of the CPU time over games and seeds. Infinite if a run stalls."""
    times = []
    for name, parameters in GAMES.items():
        game = example(name, **parameters)
        for seed in SEEDS:
            began = time.process_time()
            status = solve(game, method="belief", threads=1, seed=seed).status
            times.append(time.process_time() - began if status == "converged" else math.inf)
    return statistics.geometric_mean(times)


def vary(module: str, name: str, usual: float) -> None:
    owner = importlib.import_module(f"{PACKAGE}.{module}")
    value = getattr(owner, name)
    for other in (type(value)(value / 2), 2 * value):
        with patch.object(owner, name, other):
            print(f"{name} = {other}, not {value}: {seconds_to_gap() / usual:.2f} times as long")


def overhead() -> None:
    """Fits the time of an upper program as a fixed part, and a part for each column."""
    samples, solve_upper = [], UpperProgram.solve

    def timed(*arguments):  # type: ignore[no-untyped-def]
        began = time.process_time()
        solution = solve_upper(*arguments)
        samples.append((len(solution.mass), time.process_time() - began))
        return solution

    with patch.object(UpperProgram, "solve", timed):
        seconds_to_gap()
    per_column, fixed = np.polyfit(*np.transpose(samples), 1)
    print(f"_OVERHEAD: a program costs {fixed / per_column:.0f} columns more than it has")


def peak(name: str, **parameters: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        return python(folder, *FEINT, "solve", *flags(name, **parameters), "--method=belief").peak


def memory() -> None:
    """The forecast leaves out Python and the libraries, so peaks count from a tiny game's."""
    tiny = peak("mesh", horizon=2)
    for name, parameters in GAMES.items():
        used = peak(name, **parameters) - tiny
        forecast = size(example(name, **parameters), method="belief")["bytes"]
        print(f"memory: {name} takes {used / 2**20:.0f} MiB, of {forecast / 2**20:.0f} forecast")


if __name__ == "__main__":
    names = sys.argv[1:]
    solve(example("mesh"), method="belief")  # loads the kernels
    varied = [(m, name) for m in TUNED for name in TUNED[m] if name in names or not names]
    usual = seconds_to_gap() if varied else math.nan
    for module, name in varied:
        vary(module, name, usual)
    for name, measure in {"_OVERHEAD": overhead, "memory": memory}.items():
        if name in names or not names:
            measure()
