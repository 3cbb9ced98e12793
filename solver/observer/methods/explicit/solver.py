"""What the explicit methods have in common on the driver: shards, certificates and the answer."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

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
from feint.solver.observer.sequence_form.shard import Blueprint, Shard

_PATIENCE = 2_000  # iterations; a method stalls after ten times these, or those that were of use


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
        self._certified = -1
        self._progress = 0, math.inf  # the iteration at which the gap last fell, and that gap
        self._shares = partition(problem.graph, host.size)
        unnamed = replace(problem.graph, origins=[])  # only labels and the partition need those
        host.start(self.shard, Blueprint(unnamed, self._shares, problem.model.prior))

    def until_due(self, least: int) -> int:
        """Iterations to the next certificate, which costs about two.

        They grow rarer with time, and rarer still while even a steep fall would not close the gap.
        """
        lower, upper = self._bounds
        wanted = self.problem.settings.gap * max(abs(lower), abs(upper))
        far = (upper - lower) / wanted if 0 < wanted < math.inf else math.inf
        share = min(max(far**0.2 - 1, 1 / 11), 1 / 3)
        wait = min(max(least, int(share * self._certified)), 1000)
        return self._certified + wait - self.iterations

    def certify(self) -> Bounds:
        """Each bound is kept, with its policy, when it improves."""
        if self._certified != self.iterations:
            self._certified = self.iterations
            lower, upper = self._prove(self.shard.certify)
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
        elif self.iterations >= 10 * max(since, _PATIENCE):
            self.stalled = f"the gap has not fallen in {self.iterations - since:,} iterations"

    def _prove(self, program: Callable[..., Any]) -> Bounds:
        shares = zip(*self.host.run(program), strict=True)
        return self.problem.model.widen(*map(math.fsum, shares))

    def save(self) -> Iterator[tuple[str, Floats]]:
        return transfer.save(self.host, self.problem.graph, self._shares)

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        transfer.load(self.host, self.problem.graph, self._shares, saved)
        self.iterations = self._certified = iterations
        self._bounds = self._prove(Shard.certify_best)
        self._progress = iterations, self._bounds.gap

    def answer(self, gather: bool) -> Pair:
        problem, held = self.problem, OnShards(self.host, self.problem.graph)
        policies = Gathered(held) if gather else held
        return ExplicitAnswer(
            problem.model, problem.recall, problem.graph, policies, problem.settings.seed
        ).pair()
