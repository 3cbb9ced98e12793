"""A model of regret on more cores than the machine has: `python -m benchmarks.critical_path`.

The work is cut as for a team of that many threads. One thread does the tasks and times each, and
those times are then dealt out as the team would claim them. The model leaves out the memory's
bandwidth, the traffic between caches and the waking of threads, so real cores will do worse.
"""

import heapq
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from feint.experiments.examples.catalogue import example
from feint.solver.core.loop import Stopping, iterate
from feint.solver.core.method import Runtime
from feint.solver.core.settings import Settings
from feint.solver.core.teams import TeamHost, new_counters
from feint.solver.families import load, make_method
from feint.solver.observer.sequence_form import kernels

ITERATIONS = 10, 60  # the first and the last of those that are timed, with their certificates
TERRAIN = Path("tests/games/terrain-h20-n4.yaml")
CASES: list[tuple[str, Callable[[], Any], int | str]] = [
    ("terrain, 4", lambda: load(TERRAIN), 4),
    ("terrain, 3", lambda: load(TERRAIN), 3),
    ("mesh of 10 agents, 2", lambda: example("mesh", horizon=6, agents=10), 2),
    ("line 17, full", lambda: example("line", horizon=17), "full"),
]


class Stopwatch:
    """Stands in for a shard's team."""

    def __init__(self, threads: int, q: np.ndarray) -> None:
        self.threads, self.q = threads, q
        self.work = self.path = 0.0  # the seconds of all tasks, and those that the team would take

    def run(self, kernel: Any, _: Any, tasks: np.ndarray, after: np.ndarray, *args: Any) -> None:
        *shared, last = args
        compiled, free = kernel.overloads[kernel.signatures[0]].entry_point, np.zeros(1, np.int64)

        def seconds(task: np.ndarray, own: np.ndarray) -> float:
            counters, began = new_counters(), time.thread_time()
            compiled(self.q, counters, task, free, *shared, own)
            return time.thread_time() - began

        call = min(seconds(np.zeros_like(tasks[:1]), last[:1].copy()) for _ in range(20))
        repeats = kernel is kernels.match_regrets  # then `last` has the steps, or else the terms
        for step in range(len(last) if repeats else 1):
            for phase in np.split(np.arange(len(tasks)), np.unique(after)[1:]):
                busy = [0.0] * self.threads
                for i in phase:
                    own = last[step if repeats else i :][:1]
                    took = max(seconds(tasks[i : i + 1], own) - call, 0)
                    heapq.heapreplace(busy, busy[0] + took)
                self.work, self.path = self.work + sum(busy), self.path + max(busy)


def model(game: Any, window: int | str, threads: int) -> tuple[float, float]:
    """The seconds of an iteration: of all its tasks, and along the critical path."""
    host, (first, last) = TeamHost(threads), ITERATIONS
    settings = Settings(method="regret", window=window, gap=0, max_iterations=last)
    solver = make_method(game, settings).start(Runtime(lambda plan: host))
    iterate(solver, Stopping(gap=0, max_iterations=first))
    [shard], count = host.run(lambda shard: shard), last - solver.iterations
    watch = Stopwatch(threads, np.zeros(shard.slice.most_actions))
    shard.device._share = watch.run
    iterate(solver, Stopping(gap=0, max_iterations=last))
    return watch.work / count, watch.path / count


if __name__ == "__main__":
    for name, make, window in CASES:
        game = make()
        alone = model(game, window, 1)[0]
        for threads in (2, 16):
            work, path = model(game, window, threads)
            print(
                f"{name}, {threads} threads: {work * 1e3:.1f} ms of tasks, {path * 1e3:.1f} ms on "
                f"the critical path, against {alone * 1e3:.1f} ms uncut: {alone / path:.1f}×",
                flush=True,
            )
