"""What the explicit methods have in common on the driver: shards, certificates and the answer."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from feint.solver.core.arrays import Floats
from feint.solver.core.hosts import Host
from feint.solver.core.loop import Bounds
from feint.solver.core.method import Solver
from feint.solver.core.settings import Settings
from feint.solver.observer.methods.explicit import transfer
from feint.solver.observer.methods.explicit.answer import ExplicitAnswer
from feint.solver.observer.model import AT_FINEST_GAP, FINEST_GAP, Model
from feint.solver.observer.policies.pair import Pair
from feint.solver.observer.recall import Recall
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.partition import partition
from feint.solver.observer.sequence_form.policies import Gathered, OnShards
from feint.solver.observer.sequence_form.shard import Shard

_LEAST_BEFORE_STALL = 20_000  # iterations
_SECONDS = 0.4  # between looks at the clock and at Ctrl-C


@dataclass(frozen=True)
class Problem:
    """An observer game with its memory unrolled."""

    model: Model
    recall: Recall
    graph: MemoryGraph
    settings: Settings


class ExplicitSolver(Solver):
    """A subclass says which kind of shard it uses, and how to step."""

    shard: ClassVar[type[Shard]]

    def __init__(self, problem: Problem, host: Host) -> None:
        self.problem, self.host = problem, host
        self.iterations = 0
        self.stalled: str | None = None
        self._bounds = Bounds(-math.inf, math.inf)
        self._certified, self._at_once = -1, 1
        self._progress = 0, math.inf  # the iteration at which the gap last fell, and that gap
        self._partition = partition(problem.graph, host.size)
        unnamed = replace(problem.graph, trees=[], parents=[])  # for labels and the partition
        host.start(self.shard, unnamed, self._partition, problem.model.prior, self.on_gpu)

    @property
    def on_gpu(self) -> bool:
        return self.problem.settings.device == "cuda"

    def until_due(self, least: int) -> int:
        """Iterations until the next certificate, which is at least `least` after the last.

        If the gap fell as the fifth power of the iterations, they would have to grow by
        far^(1/5) - 1 to close it. That share of them is waited for, within an eleventh and a third.
        """
        lower, upper = self._bounds
        wanted = self.problem.settings.gap * max(abs(lower), abs(upper))
        far = (upper - lower) / wanted if 0 < wanted < math.inf else math.inf
        share = min(max(far**0.2 - 1, 1 / 11), 1 / 3)
        wait = min(max(least, int(share * self._certified)), 1000)
        return self._certified + wait - self.iterations

    def batch(self, least: int, run: Callable[[int], object]) -> bool:
        """Run several iterations at once, since calling the workers can cost more than one does.

        `run` does so many. Says whether a certificate is due, at least `least` after the last.
        """
        began, most = time.perf_counter(), self.problem.settings.max_iterations
        left = most - self.iterations if most else self._at_once
        run(count := min(self._at_once, max(self.until_due(least), 1), left))
        self._at_once = max(1, int(count * _SECONDS / (time.perf_counter() - began)))
        return self.until_due(least) <= 0

    def certify(self) -> Bounds:
        """Each bound is kept, with its policy, when it improves."""
        if self._certified != self.iterations:
            self._certified = self.iterations
            lower, upper = self.prove()
            best = self._bounds
            self.host.run(Shard.keep, lower > best.lower, upper < best.upper)
            self._bounds = Bounds(max(best.lower, lower), min(best.upper, upper))
            self._check_progress()
        return self._bounds

    def _check_progress(self) -> None:
        since, gap = self._progress
        if self._bounds.relative_gap <= FINEST_GAP:
            self.stalled = AT_FINEST_GAP
        elif self._bounds.gap < 0.999 * gap:
            self._progress = self.iterations, self._bounds.gap
        elif self.iterations >= max(10 * since, _LEAST_BEFORE_STALL):
            self.stalled = f"the gap has not fallen in {self.iterations - since:,} iterations"

    def prove(self, best: bool = False) -> Bounds:
        """The bounds of the current average policies, or else of the best ones so far."""
        terms = zip(*self.host.run(self.shard.certify, best), strict=True)
        return self.problem.model.widen(*map(math.fsum, terms))

    def save(self) -> Iterator[tuple[str, Floats]]:
        return transfer.save(self.host, self.problem.graph, self._partition)

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        transfer.load(self.host, self.problem.graph, self._partition, saved)
        self.iterations = self._certified = iterations
        self._bounds = self.prove(best=True)
        self._progress = iterations, self._bounds.gap

    def answer(self, gather: bool) -> Pair:
        problem, held = self.problem, OnShards(self.host, self.problem.graph)
        policies, seed = Gathered(held) if gather else held, problem.settings.seed
        return ExplicitAnswer(problem.model, problem.recall, problem.graph, policies, seed).pair()
