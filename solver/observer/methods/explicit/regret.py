"""Counterfactual regret minimisation, in its discounted and predictive form, with alternation.

Each swarm node matches regrets on its action values, and each information set of the observer on
its counterfactual values. The swarm's average is over occupancy measures. The bounds come from best
responses to the averages, which are float64, so regrets and current policies can be float32.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.hosts import Exchange, Host
from feint.solver.observer.methods.explicit.solver import ExplicitSolver, Problem
from feint.solver.observer.sequence_form.devices import Pass
from feint.solver.observer.sequence_form.kernels import (
    EVALUATE,
    OBSERVER,
    SETTLE_OBSERVER,
    SETTLE_SWARM,
    Coefficients,
    ObserverRegrets,
    SwarmRegrets,
)
from feint.solver.observer.sequence_form.shard import Axis, Script, Shard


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


class RegretShard(Shard):
    def prepare(self) -> None:
        regret, policy = self.new_profile(0, np.float32), self.new_profile(1, np.float32)
        self.swarm = SwarmRegrets(regret.swarm, policy.swarm, self.average.swarm)
        self.observer = ObserverRegrets(
            regret=regret.observer,
            policy=policy.observer,
            average=self.average.observer,
            averaged_to=self.device.full(self.infosets, 0, np.float64),
            was_reached=self.device.full(self.infosets, 0, bool),
        )
        self.latest = Coefficients._make([0.0] * len(Coefficients._fields))
        self.stale = True  # whether `value` is not that of the current policies

    def iterate(self, steps: Sequence[Coefficients]) -> Exchange[None]:
        """With no exchange to make, all the steps are one call of a kernel."""
        self.latest = steps[-1]
        if self.stale:
            yield from self._match([Pass(EVALUATE, 0, self.infosets)], steps[:1])
            steps, self.stale = [steps[0]._replace(everywhere=1.0), *steps[1:]], False
        script = [*self.forward, Pass(OBSERVER, 0, self.infosets), *self.backward]
        alone = not self.slice.blocks[0].ghosts
        for batch in [steps] if alone else ([step] for step in steps):
            yield from self._match(script, batch)

    def _match(self, script: Script, steps: Sequence[Coefficients]) -> Exchange[object]:
        rows = np.array(steps, np.float64)
        return self.follow(script, self.device.match_regrets, self.swarm, self.observer, rows)

    def certify(self, best: bool = False) -> Exchange[tuple[float, float]]:
        if not best:
            units = self.device.units
            script = [Pass(SETTLE_SWARM, 0, units), Pass(SETTLE_OBSERVER, 0, self.infosets)]
            yield from self._match(script, [self.latest])
        self.stale = True
        return (yield from super().certify(best))

    def state(self) -> dict[str, tuple[Axis, Floats]]:
        return super().state() | {
            "swarm.regret": ("decision", self.swarm.regret),
            "swarm.policy": ("decision", self.swarm.policy),
            "observer.regret": ("choice", self.observer.regret),
            "observer.policy": ("choice", self.observer.policy),
            "observer.counted": ("infoset", self.observer.averaged_to),
            "observer.stirred": ("infoset", self.observer.was_reached),
        }

    def release(self) -> None:
        del self.swarm, self.observer
        super().release()


class RegretMatching(ExplicitSolver):
    shard = RegretShard

    def __init__(self, problem: Problem, host: Host) -> None:
        super().__init__(problem, host)
        model = problem.model
        # A window that forgets only in its last stages is still nearly a tree.
        self.schedule = TREES if problem.graph.span + 2 >= len(model.stages) else WINDOWS
        self.weight = 0.0
        # Actions too rare to move a bound are dropped, which keeps the stored policies short.
        self.least = 0.01 * min(problem.settings.gap, 1e-3) / model.spread

    def save(self) -> Iterator[tuple[str, Floats]]:
        yield "weight", np.array(self.weight)
        yield from super().save()

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        super().restore(saved, iterations)
        self.weight = float(saved["weight"])

    def step(self) -> bool:
        return self.batch(10, self._iterate)

    def _iterate(self, count: int) -> None:
        self.host.run(RegretShard.iterate, [self._next_step() for _ in range(count)])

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
            everywhere=float(t < 5 or t % schedule.revisit == 0),
            least=self.least,
        )
