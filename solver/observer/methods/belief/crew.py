"""Where a shard's jobs run, and how their results reach the other shards.

Jobs run on a pool of threads, while the shard's own thread plans the next ones and exchanges
results. All shards plan alike, so they make the same exchanges in the same order.
"""

import math
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar, cast

import numpy as np

from feint.solver.core.arrays import Ints
from feint.solver.core.hosts import Mail
from feint.solver.observer.methods.belief.blocks import Blocks
from feint.solver.observer.methods.belief.records import join_packed, packed
from feint.solver.observer.methods.belief.shapes import ProgramShapes

_Result = TypeVar("_Result")
# Part of a search. It yields an outbox, or None where the driver may stop it or save it.
Steps = Generator[Mail | None, Any, _Result]

TABLEAU = 1000  # rows and columns, beyond which HiGHS is quicker
_STEP = 0.25  # seconds between the driver's looks at the clock and at Ctrl-C
_NOTHING = np.zeros(0)
_JOBS_A_THREAD = 4
_PYTHON = 8e-4  # seconds of a job for which no other thread can run Python
_MOST_JOB = 0.3  # seconds


class Pace:
    """How long one kind of work has lately taken. It decides only how work is cut into jobs."""

    def __init__(self) -> None:
        self._rate, self._cost, self._spent = 1e-3, 0.0, list[float]()

    def expect(self, cost: float) -> float:
        """The seconds that the next work should take, which is then the work that is timed."""
        if self._spent and self._cost:
            self._rate = sum(self._spent) / self._cost
        self._cost, self._spent = cost, []
        return self._rate * cost

    def timed(self, job: Callable[..., _Result], *args: Any) -> _Result:
        began, spent = time.thread_time(), self._spent
        result = job(*args)
        spent.append(time.thread_time() - began)
        return result


class Crew:
    """One shard's threads. `rank` counts the shards."""

    def __init__(
        self, rank: int, shards: int, threads: int, shapes: Sequence[ProgramShapes], seconds: float
    ) -> None:
        self.rank, self.shards, self.threads, self.tableau = rank, shards, threads, TABLEAU
        self._entries = max(len(s.stage.state) + len(s.next_row) for s in shapes)
        self._deadline = np.array([time.perf_counter() + seconds])
        self._pool, self._local = ThreadPoolExecutor(threads, "feint"), threading.local()
        self._pause, self.forward, self.backward = 0.0, Pace(), Pace()

    def submit(
        self, job: Callable[..., _Result], *args: Any, brief: bool = False
    ) -> Future[_Result]:
        """A brief job is done at once, on this thread."""
        if not brief:
            return self._pool.submit(job, *args)
        done = Future[_Result]()
        done.set_result(job(*args))
        return done

    def stop(self) -> None:
        self._deadline[0] = 0
        self._pool.shutdown(cancel_futures=True)

    def programs(self) -> tuple[Blocks, Blocks]:
        """The calling thread's room for a master program, and for a cell's game."""
        known = vars(self._local).setdefault("programs", {})
        if self.tableau not in known:
            room = 2**14 + 8 * self._entries, 2**23 + 16 * self._entries, self.tableau
            known[self.tableau] = tuple(Blocks.with_room(*room, self._deadline) for _ in range(2))
        programs: tuple[Blocks, Blocks] = known[self.tableau]
        return programs

    def jobs(self, seconds: float) -> int:
        """How many jobs this shard's work is best cut into, or 0 if it is brief.

        With n jobs, the threads take turns for n × `_PYTHON`, and wait up to `seconds` / n for the
        last. The sum is least where the two are equal.
        """
        best = int(math.sqrt(seconds / _PYTHON))
        if best < 2:
            return 0
        if best > self.threads:
            each = min(round(best / self.threads), _JOBS_A_THREAD) if self.threads > 1 else 1
            best = each * self.threads
        return max(best, int(seconds / _MOST_JOB))

    def cuts(self, total: Ints, jobs: int) -> list[int]:
        """Where this shard's jobs begin among some items, and where the last ends.

        `total` has the cost of the items before each, and then that of all.
        """
        middles, jobs, whole = total[:-1] + total[1:], max(jobs, 1), 2 * int(total[-1])
        shares = [whole * (self.rank + job / jobs) / self.shards for job in range(jobs + 1)]
        return list(middles.searchsorted(shares).tolist())

    def begin_step(self) -> None:
        self._pause = time.perf_counter() + _STEP

    def gather(
        self, jobs: Sequence[Future[Any]], record: Callable[[list[Any]], _Result]
    ) -> Steps[_Result]:
        """All shards' records of their jobs' results, joined by rank.

        A shard whose jobs outlast the step says so, and all pause together. Jobs go on meanwhile.
        """
        own, letters = None, [_NOTHING] * self.shards
        while True:
            letter, left = _NOTHING, max(self._pause - time.perf_counter(), 0)
            if own is None and not wait(jobs, left).not_done:
                own = record([job.result() for job in jobs])
                letter = packed(own) if self.shards > 1 else np.zeros(1)
            letter = np.append(letter, time.perf_counter() >= self._pause)
            inbox = (yield [letter] * self.shards) if self.shards > 1 else [letter]
            letters = [
                old if len(old) else new[:-1] for old, new in zip(letters, inbox, strict=True)
            ]
            if any(new[-1] for new in inbox):
                yield None
            if all(map(len, letters)):
                return cast(_Result, join_packed(letters, own) if self.shards > 1 else own)
