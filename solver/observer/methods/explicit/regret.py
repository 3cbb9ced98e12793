"""Counterfactual regret minimisation, in its discounted and predictive form, with alternation.

Each swarm node matches regrets on its action values, and each information set of the observer on
its counterfactual values. The swarm's average is over occupancy measures. The bounds come from best
responses to the averages, which are float64, so regrets and current policies can be float32.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.hosts import Exchange, Host
from feint.solver.observer.methods.explicit.solver import ExplicitSolver, Problem
from feint.solver.observer.sequence_form import kernels
from feint.solver.observer.sequence_form.kernels import Coefficients, ObserverRegrets
from feint.solver.observer.sequence_form.shard import EMPTY, Axis, Shard
from feint.solver.observer.sequence_form.slices import Block


class RegretSchedule(NamedTuple):
    """The parameters of discounted CFR (Brown and Sandholm, 2019), and two more."""

    alpha: float  # iteration t keeps t^alpha / (t^alpha + 1) of positive regret
    keep_negative: float  # and this share of negative regret
    gamma: float  # it has the weight t^gamma in the average
    optimism: float  # the share of its regret that is predicted to recur
    revisit: int  # iterations between updates of the memories that play does not reach


# `python -m benchmarks.fits.regret_schedules` searches for better ones.
TREES = RegretSchedule(alpha=2.8, keep_negative=0.0, gamma=5, optimism=0.6, revisit=3)
WINDOWS = RegretSchedule(alpha=2.0, keep_negative=0.4, gamma=5, optimism=0.25, revisit=3)
_SECONDS = 0.4  # between looks at the clock and at Ctrl-C


class RegretShard(Shard):
    def prepare(self) -> None:
        self.regret, regret = self.new_profile(0, np.float32)
        self.policy, policy = self.new_profile(1, np.float32)
        infosets = len(self.slice.observer.support)
        self.observer = ObserverRegrets(
            regret=regret,
            policy=policy,
            average=self.average.observer,
            averaged_to=np.zeros(infosets),
            was_reached=np.zeros(infosets, bool),
        )
        self.weight = self.least = 0.0
        self.stale = True  # whether `value` is not that of the current policies

    def iterate(self, steps: Sequence[Coefficients], least: float) -> Exchange[None]:
        for step in steps:
            self.weight, self.least = step.weight_before + step.weight, least
            yield from self._iterate(step)

    def _iterate(self, step: Coefficients) -> Exchange[None]:
        piece, reach, value, q = self.slice, self.reach, self.value, self.q
        if self.stale:
            kernels.evaluate_observer(piece.observer, self.observer.policy, value, 0.0)
            step, self.stale = step._replace(everywhere=True), False

        def update_swarm(block: Block) -> None:
            kernels.update_swarm(
                piece.swarm, block.memories, reach, value, q, self.regret, self.policy, step
            )

        yield from self.forward_pass(self.policy, rounded=True, weight=step.weight)
        kernels.update_observer(piece.observer, reach, value, q, self.observer, step)
        yield from self.backward_pass(update_swarm)

    def certify(self, best: bool = False) -> Exchange[tuple[float, float]]:
        if not best:
            swarm, observer = self.slice.swarm, self.slice.observer
            kernels.finish_averages(
                swarm, self.average.swarm, observer, self.observer, self.weight, self.least
            )
        self.stale = True
        return super().certify(best)

    def state(self) -> dict[str, tuple[Axis, Floats]]:
        return super().state() | {
            "swarm.regret": ("decision", self.regret),
            "swarm.policy": ("decision", self.policy),
            "observer.regret": ("choice", self.observer.regret),
            "observer.policy": ("choice", self.observer.policy),
            "observer.counted": ("infoset", self.observer.averaged_to),
            "observer.stirred": ("infoset", self.observer.was_reached),
        }

    def release(self) -> None:
        super().release()
        self.regret = self.policy = EMPTY
        del self.observer


class RegretMatching(ExplicitSolver):
    shard = RegretShard

    def __init__(self, problem: Problem, host: Host) -> None:
        super().__init__(problem, host)
        model = problem.model
        # A window that forgets only in its last stages is still nearly a tree.
        self.schedule = TREES if problem.graph.span + 2 >= len(model.stages) else WINDOWS
        self.weight, self._at_once = 0.0, 1
        # Actions too rare to move a bound are dropped, which keeps the stored policies short.
        self.least = 0.01 * min(problem.settings.gap, 1e-3) / model.spread

    def save(self) -> Iterator[tuple[str, Floats]]:
        yield "weight", np.array(self.weight)
        yield from super().save()

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        super().restore(saved, iterations)
        self.weight = float(saved["weight"])

    def step(self) -> bool:
        """Several iterations at once, since calling the workers can cost more than one does."""
        began, most = time.perf_counter(), self.problem.settings.max_iterations
        count = min(
            self._at_once, self.until_due(10), most - self.iterations if most else self._at_once
        )
        self.host.run(RegretShard.iterate, [self._next_step() for _ in range(count)], self.least)
        self._at_once = max(1, int(count * _SECONDS / (time.perf_counter() - began)))
        return self.until_due(10) <= 0

    def _next_step(self) -> Coefficients:
        schedule, t = self.schedule, self.iterations
        kept, weight = float(t) ** schedule.alpha, (t + 1.0) ** schedule.gamma
        self.iterations, before = t + 1, self.weight
        self.weight += weight
        return Coefficients(
            keep_positive=kept / (kept + 1),
            keep_negative=schedule.keep_negative,
            optimism=schedule.optimism,
            scale=1 / self.problem.model.unit,
            most_gain=20 + t / 20,
            weight=weight,
            weight_before=before,
            everywhere=t < 5 or t % schedule.revisit == 0,
        )
