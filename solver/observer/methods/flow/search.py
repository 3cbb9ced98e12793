"""The search for scenario trees: what to try next, and the workers that try it.

Each *attempt* is one annealing. Most begin from a tree that the mixture uses: they reheat it, in
whole or over some stages, or double its plays so that part of the draw can be revealed and tossed
again. The others begin afresh, from start states that lie near each other.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Ints
from feint.solver.observer.methods.flow.annealing import Annealing, Cooling
from feint.solver.observer.methods.flow.mixture import Mixture, Packer
from feint.solver.observer.methods.flow.rounding import alike_until, whole_flows
from feint.solver.observer.methods.flow.routes import Routes
from feint.solver.observer.methods.flow.scenarios import ScenarioTree, deviations
from feint.solver.observer.swarm.expanded import ExpandedGraph

MOST_PLAYS = 8
_PAIRS = 1, 1, 2, 2, 2, 2, 3, 4  # of twins in a fresh tree, one of which is drawn
STRIDE, DRIFT, NOISE = 1.4, 0.035, 0.35  # typical; benchmarks/fits/flow.py varies them
# Work is counted in steps × plays × legs, not by the clock, so that a search can be repeated.
SLICE = 40_000_000  # of work between looks at the clock and at Ctrl-C
OVERHEAD = 300_000  # the work that an attempt takes besides its steps


class Attempt(NamedTuple):
    starts: Ints  # [play, node of stage 0]
    reveal: Ints
    parent: Ints | None  # [play, leg] the flows whose signs it inherits
    heated: tuple[int, int]  # the first stage, and the end
    schedule: Cooling
    seed: int
    hurry: bool


class Proposer:
    def __init__(self, packer: Packer) -> None:
        self.packer, self.graph = packer, packer.routes.graph
        self._alike_until = cache(lambda change: alike_until(self.graph, np.array(change)))

    def attempt(
        self, mixture: Mixture, work: int, rounds: int, rng: np.random.Generator
    ) -> Attempt:
        """One that takes about so much work, after so many rounds."""
        stages = self.graph.stages
        placement = rng.choice(len(mixture.mass), p=mixture.mass / mixture.mass.sum())
        tree = mixture.trees[mixture.tree[placement]]
        starts = tree.starts(self.graph) + mixture.spare[placement]
        reveal, parent, heated, begin = tree.reveal, None, (0, stages), 0.0
        # The first trees come from annealings too short to be worth much.
        afresh = max(0.2 if len(self.packer.prior.states) == 1 else 0.6, 1 / max(rounds, 1))
        if len(starts) == 1 or rng.random() < afresh:
            starts, reveal = self._fresh(starts[rng.integers(len(starts))], len(starts) == 1, rng)
        else:
            parent, begin = tree.flows, rng.uniform(0.1, 0.6)
            middle, reach = int(rng.integers(stages + 1)), int(rng.integers(2, stages + 2))
            heated = max(middle - reach, 0), min(middle + reach, stages)
            if 2 * len(starts) <= MOST_PLAYS and rng.random() < 0.15:
                starts, parent = np.tile(starts, (2, 1)), np.tile(parent, (2, 1))
                reveal = np.concatenate([reveal, [middle], reveal])
        schedule = Cooling(
            steps=max(work // (len(starts) * len(self.graph.tail)), 20),
            stride=float(STRIDE * 2 ** rng.uniform(-1, 1)),
            drift=float(DRIFT * 2 ** rng.uniform(-1, 1)),
            noise=float(NOISE * 2 ** rng.uniform(-0.5, 0.5)),
            begin=float(begin),
        )
        return Attempt(
            starts, reveal, parent, heated, schedule, int(rng.integers(2**40)), rounds == 0
        )

    def _fresh(self, state: Ints, twins: bool, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Start states that include this one, and the stages at which their plays part."""
        stages = self.graph.stages
        alone = len(self.packer.prior.states) == 1
        pairs = 1 if twins or alone else _PAIRS[rng.integers(len(_PAIRS))]
        others = 0 if alone else rng.choice([0, 1, int(rng.integers(pairs + 1))], p=[0.2, 0.5, 0.3])
        states = np.array([state, *(self._near(state, rng) for _ in range(others))])
        plays = np.arange(2 * pairs) % len(states)
        # Twins either start alike, and are told from other twins later, or differ from the start.
        plays = np.sort(plays) if rng.random() < 0.6 else rng.permutation(plays)
        reveal = np.full(2 * pairs - 1, stages)
        reveal[1::2] = np.minimum(rng.integers(2 * stages, size=pairs - 1), stages)
        for first, last in sorted(combinations(range(len(plays)), 2), key=lambda p: p[1] - p[0]):
            latest = self._alike_until(tuple(states[plays[last]] - states[plays[first]]))
            if reveal[first:last].min() > latest:
                reveal[first | 1 if last > first | 1 else first] = latest
        return states[plays], reveal

    def _near(self, state: Ints, rng: np.random.Generator) -> Ints:
        """A start state that differs by what a few legs can hide, or else any."""
        graph, prior = self.graph, self.packer.prior
        reach = graph.cover[graph.first_leg[0] : graph.first_leg[1]].max() * rng.integers(1, 4)
        for _ in range(10):
            change = rng.integers(-reach, reach + 1, len(state)) * (rng.random(len(state)) < 0.7)
            if change.any() and self.packer.holds(state + change):
                return np.asarray(state + change)
        return np.asarray(prior.states[rng.choice(len(prior.states), p=prior.probability)])


class FlowWorker:
    """Works through a batch of attempts, a slice at a time."""

    def __init__(self, rank: int, workers: int, graph: ExpandedGraph) -> None:
        self.routes = Routes(graph)

    def begin(self, attempts: Sequence[Attempt]) -> None:
        self._found: list[ScenarioTree] = []
        self._slices = self._work(attempts)

    def advance(self) -> bool:
        """Do the next slice, and say whether the batch is done."""
        return next(self._slices, True) is True

    def found(self) -> list[ScenarioTree]:
        return self._found

    def _work(self, attempts: Sequence[Attempt]) -> Iterator[None]:
        graph, scaled, left = self.routes.graph, self.routes.scaled, SLICE
        for attempt in attempts:
            annealing = self._annealing(attempt)
            each = len(attempt.starts) * len(graph.tail)
            while annealing.done < attempt.schedule.steps:
                if left <= 0:
                    yield
                    left = SLICE
                left -= each * annealing.advance(left // each + 1)
            flows = yield from whole_flows(
                scaled, annealing.state, attempt.starts, attempt.reveal, attempt.hurry
            )
            if flows is not None:
                self._found.append(ScenarioTree.of(graph, flows, attempt.reveal))
            left -= OVERHEAD

    def _annealing(self, attempt: Attempt) -> Annealing:
        graph, flows = self.routes.scaled, self.routes.flows(attempt.starts)
        sign, stage = np.zeros((len(flows), graph.nodes)), graph.node_stage
        if (parent := attempt.parent) is not None:
            sign = np.sign(deviations(graph, parent, attempt.reveal))
            flows = parent + self.routes.flows(attempt.starts - parent[:, : graph.first_leg[0]])
        cold = np.where((attempt.heated[0] <= stage) & (stage < attempt.heated[1]), 0, 0.8)
        return Annealing(graph, flows, attempt.reveal, sign, cold, attempt.schedule, attempt.seed)
