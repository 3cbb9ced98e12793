"""The belief method on games where information leaks gradually, and on many workers."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.measures import GAP, Bench, Maker, maker, to_gap
from feint.experiments.api import solve
from feint.solver.families import load
from feint.solver.observer.methods.belief import crew
from feint.solver.observer.methods.belief.search import Aims
from feint.solver.observer.methods.belief.shard import Shard

GAMES = Path(__file__).parent.parent / "tests/games"
ZAMIR = partial(load, GAMES / "zamir-n30.yaml", horizon=100)
DRIFT = partial(load, GAMES / "drift-s8.yaml")
CROWD = maker("mesh", agents=10, horizon=10)
LOSSES = maker("terrain", agents=4, horizon=20, seed=5, loss=0.05)
EXCHANGE = 4e-4  # seconds of each worker, as in the cost model of docs/performance.md


def belief(bench: Bench) -> Iterator[str]:
    """the true game"""
    cases: list[tuple[str, Maker, list[float]]] = [
        ("mesh 1000", maker("mesh", horizon=1000), [0.45, 1e-3]),
        ("Zamir 100", ZAMIR, [0.64, 1e-2]),
        ("crowd", CROWD, [0.3]),
        ("losses", LOSSES, [0.018]),
        ("drift", DRIFT, [5e-3]),
        ("terrain", bench.terrain, [GAP]),
        ("mesh 100", maker("mesh", horizon=100), [1e-3]),
        ("line 1000", maker("line", horizon=1000), [1e-6]),
    ]
    for name, make, gaps in cases:
        for gap in gaps:
            yield f"{name} to {gap:g}: {to_gap(make, method='belief', gap=gap):.1f} s"


def _long_runs(bench: Bench) -> list[tuple[str, Maker, int]]:
    return [("terrain", bench.terrain, 30), ("crowd", CROWD, 11), ("drift", DRIFT, 6)]


def shards(bench: Bench) -> Iterator[str]:
    """the same sweeps of belief on one actor, over those on two"""
    for name, make, sweeps in _long_runs(bench):
        runs = (solve(make(), method="belief", workers=n, max_iterations=sweeps) for n in (1, 2))
        # The first two sweeps load the kernels.
        one, two = (run.history[-1].seconds - run.history[2].seconds for run in runs)
        yield f"{name}, {sweeps} sweeps: {one:.1f} s / {two:.1f} s = {one / two:.2f}×"


def modelled(bench: Bench) -> Iterator[str]:
    """a model of those sweeps on one shard, over those on 16"""
    for name, make, sweeps in _long_runs(bench):
        one, many = (critical_path(make(), count, sweeps) for count in (1, 16))
        yield f"{name}, {sweeps} sweeps: {one:.1f} s / {many:.1f} s = {one / many:.1f}×"


class _Core:
    """The clock of one shard that has a core to itself.

    Jobs really run when they are submitted. On this clock they queue, and run whenever the shard's
    own thread waits, for them or for another shard.
    """

    def __init__(self) -> None:
        self.clock, self._queue = 0.0, deque[tuple[Future[Any], float]]()

    def submit(self, job: Callable[..., Any], *args: Any, brief: bool = False) -> Future[Any]:
        began, future = time.thread_time(), Future[Any]()
        future.set_result(job(*args))
        if brief:
            return future
        self._queue.append((future, time.thread_time() - began))
        self.clock -= self._queue[-1][1]  # the caller counts it as its own
        return future

    def wait(self, jobs: list[Future[Any]]) -> None:
        while any(future in jobs for future, _ in self._queue):
            self.clock += self._queue.popleft()[1]

    def idle_until(self, clock: float) -> None:
        idle, self.clock = clock - self.clock, clock
        while self._queue and idle > 0:
            future, seconds = self._queue.popleft()
            if (idle := idle - seconds) < 0:
                self._queue.appendleft((future, -idle))


def critical_path(game: Any, count: int, sweeps: int) -> float:
    """The seconds that some shards would take on a core each, from the CPU time of their work."""
    team = [Shard(rank, count, game.model, Aims(GAP, 0, 2**29), 1e9) for rank in range(count)]
    cores, wait = [_Core() for _ in team], crew.wait  # type: ignore[attr-defined]

    def resume(rank: int, program: Any, inbox: Any) -> Any:
        def waited(jobs: list[Future[Any]], seconds: float) -> Any:
            cores[rank].wait(jobs)
            return wait(jobs)

        with patch.object(crew, "wait", waited):
            began = time.thread_time()
            try:
                return program.send(inbox)
            except StopIteration:
                return None
            finally:
                spent = time.thread_time() - began
                cores[rank].clock += spent

    for shard, core in zip(team, cores, strict=True):
        shard.crew.submit = core.submit  # type: ignore[method-assign]
    gc.disable()  # a collection of all shards' objects would count as one shard's time
    with patch.object(crew, "_STEP", 1e9):
        for _ in range(sweeps):
            programs, inboxes = [shard.advance() for shard in team], [None] * count
            while all(outboxes := list(map(resume, range(count), programs, inboxes))):
                posted = max(core.clock for core in cores)
                for core in cores:
                    core.idle_until(posted)
                    core.clock += EXCHANGE
                inboxes = list(zip(*outboxes, strict=True))  # type: ignore[arg-type]
    gc.enable()
    return max(core.clock for core in cores)
