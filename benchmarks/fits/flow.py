"""Measures the constants of the method flow. Run `python -m benchmarks.fits.flow`.

The first part halves and doubles each setting of an annealing, around the middle of the range from
which the search draws it. The second sets the forecasts of time and memory beside real runs.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import feint
from benchmarks.fits.overhead import measure
from benchmarks.measures import flags, python
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.settings import Settings
from feint.solver.core.units import IDLE_BYTES
from feint.solver.observer.methods.flow import search
from feint.solver.observer.methods.flow.annealing import Cooling
from feint.solver.observer.methods.flow.method import SECONDS_PER_WORK, FlowMethod

MIDDLE = Cooling(10_000, search.STRIDE, search.DRIFT, search.NOISE, begin=0.0)
GRIDS = [{"agents": agents, "seed": seed} for agents in (10, 100) for seed in range(3)]


def earned(cooling: Cooling) -> tuple[float, float]:
    """The geometric mean of what fresh twins earn, and the seconds for a unit of work."""
    errors, work, began = [], 0, time.process_time()
    for game in (feint.example("grid", **parameters) for parameters in GRIDS):
        (host := ThreadHost()).start(search.FlowWorker, graph := game.expanded)
        twins = np.full((2, 1), game.agents), np.array([graph.stages]), None, (0, graph.stages)
        attempts = [search.Attempt(*twins, cooling, seed << 20, hurry=False) for seed in range(3)]
        host.run(search.FlowWorker.begin, attempts)
        while not host.run(search.FlowWorker.advance)[0]:
            pass
        errors += [tree.error for tree in host.run(search.FlowWorker.found)[0]]
        work += len(attempts) * cooling.steps * 2 * len(graph.tail)
    return float(np.exp(np.log(errors).mean())), (time.process_time() - began) / work


def main() -> None:
    feint.solve(feint.example("grid"), max_iterations=1)  # compile the kernels
    usual, seconds = earned(MIDDLE)
    print(f"seconds for a unit of work: {seconds:.1e}, taken as {SECONDS_PER_WORK:.1e}")
    for key in ("stride", "drift", "noise"):
        changed = (MIDDLE._replace(**{key: by * getattr(MIDDLE, key)}) for by in (0.5, 2))
        print(key, "halved and doubled:", *(f"{earned(c)[0] / usual:.3f}" for c in changed))
    for name, parameters in (
        ("grid", {"agents": 500, "side": 30, "slack": 12}),
        ("mesh", {"agents": 300, "lanes": 6, "horizon": 30}),
        ("mesh", {"agents": 30, "horizon": 1000}),
        ("mesh", {"agents": 50_000, "horizon": 6}),
    ):
        method = FlowMethod(feint.example(name, **parameters), Settings())
        with tempfile.TemporaryDirectory() as folder:
            real = zip(measure(method, Path(folder)), method.plan.overhead, strict=True)
            times = ", ".join(f"{taken:.2f} of {forecast:.2f} s" for taken, forecast in real)
            solve = *flags(name, **parameters), "--method=flow", "--time-limit=20", "--no-track"
            peak = python(folder, "-m", "feint.experiments.cli", "solve", *solve).peak - IDLE_BYTES
        print(f"{name} {parameters}: {times}; {peak / 1e6:.0f} of {method.bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
