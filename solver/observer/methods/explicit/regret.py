"""Regret matching at every node of both players, alternating, averaging occupancy measures.

The swarm's nodes learn from Q-values, backward, and the observer's from the mass that reaches them.
Nothing here has to be exact, so regrets and current policies are float32: the bounds come from
best responses to the averages, which are float64.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.hosts import Exchange, Host
from feint.solver.observer.methods.explicit.solver import ExplicitSolver, Problem
from feint.solver.observer.sequence_form import kernels
from feint.solver.observer.sequence_form.kernels import Learner, Rule
from feint.solver.observer.sequence_form.shard import NOWHERE, Blueprint, Shard
from feint.solver.observer.sequence_form.slices import Block


class Schedule(NamedTuple):
    """Iteration t keeps t^memory / (t^memory + 1) of positive regret, and has weight t^recency."""

    memory: float
    keep_negative: float
    optimism: float
    recency: float
    revisit: int  # iterations between updates of the memories that play does not reach


# From a random search over seeded terrains, meshes and maps.
_TREES = Schedule(memory=2.8, keep_negative=0.0, optimism=0.6, recency=5, revisit=3)
_WINDOWS = Schedule(memory=2.0, keep_negative=0.4, optimism=0.25, recency=5, revisit=3)
_STEP = 0.4  # seconds between looks at the clock and at Ctrl-C


class RegretShard(Shard):
    def __init__(self, rank: int, shards: int, blueprint: Blueprint) -> None:
        super().__init__(rank, shards, blueprint)
        self.regret, regret = self.new_pair(0, np.float32)
        self.policy, policy = self.new_pair(1, np.float32)
        infosets = len(self.slice.observer.doubt)
        tallies = np.zeros(infosets), np.zeros(infosets, bool)
        self.learner = Learner(regret, policy, self.average.observer, *tallies)
        self.weight = self.least = 0.0
        self.exposed = False  # whether `value` is that of the current policies

    def iterate(self, rules: Sequence[Rule], least: float) -> Exchange[None]:
        for rule in rules:
            yield from self._iterate(rule, least)

    def _iterate(self, rule: Rule, least: float) -> Exchange[None]:
        piece, mass, value, scratch = self.slice, self.mass, self.value, self.scratch
        if not self.exposed:
            kernels.expose(piece.observer, self.learner.policy, value, 0.0)
            rule, self.exposed = rule._replace(everywhere=True), True
        self.weight, self.least = rule.weight_before + rule.weight, least

        def learn(block: Block) -> None:
            kernels.learn_moves(
                piece.swarm, block.memories, mass, value, scratch, self.regret, self.policy, rule
            )

        yield from self.push(self.policy, grain=1.0, weight=rule.weight)
        kernels.learn_guesses(piece.observer, mass, value, scratch, self.learner, rule)
        yield from self.pull(learn)

    def certify(self) -> Exchange[tuple[float, float]]:
        piece, self.exposed = self.slice, False
        kernels.settle(
            piece.swarm, self.average.swarm, piece.observer, self.learner, self.weight, self.least
        )
        return super().certify()

    def state(self) -> dict[str, tuple[str, Floats]]:
        return super().state() | {
            "swarm.regret": ("decision", self.regret),
            "swarm.policy": ("decision", self.policy),
            "observer.regret": ("choice", self.learner.regret),
            "observer.policy": ("choice", self.learner.policy),
            "observer.counted": ("watcher", self.learner.counted),
            "observer.stirred": ("watcher", self.learner.stirred),
        }

    def retire(self) -> None:
        super().retire()
        self.regret = self.policy = NOWHERE
        del self.learner


class RegretMatching(ExplicitSolver):
    shard = RegretShard

    def __init__(self, problem: Problem, host: Host) -> None:
        super().__init__(problem, host)
        model = problem.model
        # A window that forgets only in its last stages is still nearly a tree.
        self.schedule = _TREES if problem.graph.span + 2 >= len(model.stages) else _WINDOWS
        self.weight, self._at_once = 0.0, 1
        # Options too rare to move a bound are dropped, which keeps the stored policies short.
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
        self.host.run(RegretShard.iterate, [self._next_rule() for _ in range(count)], self.least)
        self._at_once = max(1, int(count * _STEP / (time.perf_counter() - began)))
        return self.until_due(10) <= 0

    def _next_rule(self) -> Rule:
        schedule, t = self.schedule, self.iterations
        kept, weight = float(t) ** schedule.memory, (t + 1.0) ** schedule.recency
        self.iterations, before = t + 1, self.weight
        self.weight += weight
        return Rule(
            keep_positive=kept / (kept + 1),
            keep_negative=schedule.keep_negative,
            optimism=schedule.optimism,
            scale=1 / self.problem.model.unit,
            most_gain=20 + t / 20,
            weight=weight,
            weight_before=before,
            everywhere=t < 5 or t % schedule.revisit == 0,
        )
