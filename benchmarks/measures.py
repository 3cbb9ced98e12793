"""How the benchmark takes times and peaks of memory."""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from feint.experiments.api import solve
from feint.experiments.examples.catalogue import example

GAP = 1e-4
FEINT = "-m", "feint.experiments.cli"
Maker = Callable[[], Any]  # of a fresh game, whose tables are then part of the time

# A child's peak counts from its parent's, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Bench(NamedTuple):
    """The large swarm game."""

    file: Path
    terrain: Maker


class Process(NamedTuple):
    seconds: float
    peak: int  # bytes


def maker(name: str, **parameters: Any) -> Maker:
    return partial(example, name, **parameters)


def flags(name: str, **parameters: Any) -> list[str]:
    """An example on the command line."""
    return [f"example:{name}", *(f"--set={key}={value}" for key, value in parameters.items())]


def to_gap(make: Maker, repeats: int = 1, **settings: Any) -> float:
    """The median seconds to make the game, build it and reach the gap; infinite if it does not."""
    times = []
    for _ in range(repeats):
        began, game = time.perf_counter(), make()
        made, solution = time.perf_counter() - began, solve(game, **settings)
        if solution.status != "converged":
            return math.inf
        times.append(made + solution.build_seconds + solution.solve_seconds)
    return statistics.median(times)


def per_iteration(make: Maker, iterations: int = 60, **settings: Any) -> float:
    """Seconds, certificates included, from the first certificate after the start to the last."""
    history = solve(make(), method="regret", gap=0, max_iterations=iterations, **settings).history
    first, last = history[1], history[-1]
    return (last.seconds - first.seconds) / (last.iteration - first.iteration)


def timed(action: Callable[[], object], repeats: int = 1) -> float:
    """The median seconds."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def python(folder: str, *arguments: object, repeats: int = 1) -> Process:
    """The medians of a whole Python process that runs in a folder."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    runs = [subprocess.run(command, cwd=folder, capture_output=True) for _ in range(repeats)]
    if failed := [run for run in runs if run.returncode]:
        raise RuntimeError(failed[0].stderr.decode())
    seconds, peaks = zip(*(map(float, run.stdout.split()) for run in runs), strict=True)
    unit = 1 if sys.platform == "darwin" else 1024
    return Process(statistics.median(seconds), int(statistics.median(peaks) * unit))
