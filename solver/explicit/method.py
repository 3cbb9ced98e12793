"""What the explicit methods have in common on the driver: shards, certificates and the answer."""

import math
from dataclasses import dataclass
from typing import ClassVar

from feint.solver.explicit.answer import ExplicitAnswer
from feint.solver.explicit.partition import partition
from feint.solver.explicit.policies import collect
from feint.solver.explicit.shard import Blueprint, Shard
from feint.solver.explicit.skeleton import Skeleton
from feint.solver.hosts import Host
from feint.solver.loop import Bounds
from feint.solver.observer.model import Model
from feint.solver.observer.recall import Recall
from feint.solver.settings import Settings


@dataclass(frozen=True)
class Problem:
    """An observer game with its memory unrolled."""

    model: Model
    recall: Recall
    skeleton: Skeleton
    settings: Settings


class ExplicitMethod:
    """A subclass says which kind of shard it uses, and how to step."""

    shard: ClassVar[type[Shard]]

    def __init__(self, problem: Problem, host: Host) -> None:
        self.problem, self.host = problem, host
        self.iterations, self.exhausted = 0, False
        self._bounds = Bounds(-math.inf, math.inf)
        self._certified = -1
        shares = partition(problem.skeleton, host.size)
        host.start(self.shard, Blueprint(problem.skeleton, shares, problem.model.prior))

    def due(self, least: int) -> bool:
        """A certificate costs about an iteration, so they grow rarer as the run grows longer."""
        return self.iterations - self._certified >= min(max(least, self.iterations // 12), 1000)

    def certify(self) -> Bounds:
        """Each bound is kept, with its policy, when it improves."""
        if self._certified != self.iterations:
            self._certified = self.iterations
            shares = zip(*self.host.run(self.shard.certify), strict=True)
            lower, upper = self.problem.model.widen(*map(math.fsum, shares))
            best = self._bounds
            self.host.run(Shard.keep, lower > best.lower, upper < best.upper)
            self._bounds = Bounds(max(best.lower, lower), min(best.upper, upper))
        return self._bounds

    def answer(self) -> ExplicitAnswer:
        problem = self.problem
        policies = collect(self.host, len(problem.model.stages))
        return ExplicitAnswer(
            problem.model, problem.recall, problem.skeleton, policies, problem.settings.seed
        )
