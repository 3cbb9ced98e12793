"""Measures the tuned constants of solver/observer/methods/belief/.

Run `python -m benchmarks.fits.belief_search [NAME ...]`, with `memory` or names from `TUNED`, or
with none for all. A tuned constant is well set if neither half nor twice its value closes the gap
clearly sooner. The search is random, so a ratio within 0.8 to 1.25 says little.
"""

import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.measures import FEINT, flags, python
from feint.experiments.api import size, solve
from feint.experiments.examples.catalogue import example

PACKAGE = "feint.solver.observer.methods.belief"
TUNED = {
    "search": ["_FEWEST_PATHS", "_GROWTH", "_SHARED", "_SETTLED", "_SLACK", "_AGE"],
    "backward": ["_BATCH", "_BATCHES"],
    "value_to_go": ["_MUCH"],
    "upper": ["_PERTURBATION", "_CELLS_AT_ONCE", "_MARGIN"],
    "lower": ["_FIRST_COLUMNS", "_COLUMNS_AT_ONCE", "_FEW_GUESSES"],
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


def with_value(module: str, name: str, factor: float) -> float:
    """In a new process with no cache, since kernels are compiled with their constants."""
    program = f"""
import {PACKAGE}.{module} as owner
owner.{name} = type(owner.{name})({factor} * owner.{name})
from benchmarks.fits.belief_search import seconds_to_gap
print(min(seconds_to_gap() for _ in range(2)))"""
    with tempfile.TemporaryDirectory() as folder:
        cache = {"NUMBA_CACHE_DIR": folder} if module in ("upper", "lower", "backward") else {}
        return float(
            subprocess.check_output([sys.executable, "-c", program], env=os.environ | cache)
        )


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
    for (module, name), factor in itertools.product(varied, (0.5, 2)):
        print(f"{name} × {factor}: {with_value(module, name, factor) / usual:.2f} times as long")
    if "memory" in names or not names:
        memory()
