"""The belief method: heuristic search value iteration (HSVI) on the observer's beliefs.

The value V_t(b) of an unnormalised belief b is concave and homogeneous. Each observer node proves
V_t(b) ≤ α·b, and each swarm node V_t(b_n) ≥ L_n at its own belief. As in SDDP, a *sweep* has two
passes. The forward pass follows the upper program's play from the prior, and draws a few successor
beliefs at each stage by their share of the gap. The backward pass backs up both bounds there. A
node falls behind as the stages after it improve, so the backward pass also returns to the belief
points at which the best controllers' nodes were made.

benchmarks/fits/belief_search.py measures the tuned constants of this package. They change how fast
the bounds close, and never whether they hold.
"""

import math
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping

import numpy as np

from feint.solver.core.arrays import Floats, Ints, sample
from feint.solver.core.hosts import Host
from feint.solver.core.loop import Bounds
from feint.solver.core.method import Solver
from feint.solver.core.settings import Settings
from feint.solver.observer.controllers.distributions import NONE, ONLY, Distributions
from feint.solver.observer.controllers.nodes import with_opening
from feint.solver.observer.methods.belief import checkpoint
from feint.solver.observer.methods.belief.answer import BeliefAnswer
from feint.solver.observer.methods.belief.dispatch import dispatch
from feint.solver.observer.methods.belief.records import join, take
from feint.solver.observer.methods.belief.shapes import program_shapes
from feint.solver.observer.methods.belief.size import NODE_BYTES
from feint.solver.observer.methods.belief.stage_bounds import SuccessorBeliefs
from feint.solver.observer.methods.belief.value_bounds import InUse, ValueBounds
from feint.solver.observer.methods.belief.worker import Backups, BeliefWorker
from feint.solver.observer.model import AT_FINEST_GAP, FINEST_GAP, Model
from feint.solver.observer.policies.pair import Pair

_FEWEST_PATHS, _MOST_PATHS = 5, 32  # beliefs a stage in a forward pass, for up to four workers
_SHARED = 16  # belief points a sweep that like stages pass to each other
_REFRESH = 4  # sweeps between backups at all belief points of the best observer controller
_PERTURBATION = 1e-3  # in those: of a belief's optimal α, it picks one that is good on all states
_SETTLED = 0.25  # of the gap allowed, below which a belief is not explored
_PATIENCE = 10  # how many times longer the search goes on without progress while it finds beliefs


class BeliefSearch(Solver):
    """One iteration is one sweep. All state is here on the driver; workers only do backups."""

    def __init__(self, model: Model, settings: Settings, host: Host) -> None:
        self.model, self.host, self.gap = model, host, settings.gap
        self.deadline = time.perf_counter() + settings.seconds
        self.ram, self.room = settings.ram, min(settings.ram // 4, NODE_BYTES)
        self.stages = stages = with_opening(model)
        self._units = {round(math.log10(model.unit))}  # the powers of ten that it has counted in
        host.start(BeliefWorker, stages, model.unit, model.prohibitive)
        self.shapes = program_shapes(stages)
        self.bounds = ValueBounds(self.shapes, model.unit)
        self.rng = np.random.default_rng(settings.seed)
        self.iterations = 0
        self.stalled: str | None = None
        self._steps = self._sweeps()

    def step(self) -> bool:
        return next(self._steps)

    def certify(self) -> Bounds:
        return self.model.widen(*self.bounds.at_prior())

    def answer(self, gather: bool) -> Pair:
        self.bounds.prune(math.inf)
        return BeliefAnswer(self.model, self.bounds.stages, self.bounds.roots()).pair()

    def save(self) -> Iterator[tuple[str, Floats]]:
        return checkpoint.save(self.bounds)

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        checkpoint.load(self.bounds, saved)
        self.iterations = self.bounds.sweep = iterations
        self.rng = np.random.default_rng([int(self.rng.integers(2**32)), iterations])

    def _sweeps(self) -> Iterator[bool]:
        bounds, idle, held = self.bounds, 0.0, 0
        if not bounds.sweep:
            yield from self._first_sweep()
            self.iterations = bounds.sweep = 1
            yield True
        while True:
            before = self.certify().gap
            if bounds.bytes > max(2 * held, self.room):
                held = self._make_room()
            in_use = bounds.in_use()
            explored = yield from self._forward_pass(in_use)
            yield from self._backward_pass(explored, in_use)
            if self.certify().gap < (1 - 1e-6) * before:
                idle = 0
            else:
                idle += 1 / _PATIENCE if len(explored[1]) else 1
            if self.certify().relative_gap <= FINEST_GAP:
                self.stalled = AT_FINEST_GAP
            elif 3 * held > self.ram:  # they double before the next pruning, which copies them
                self.stalled = "its nodes fill the memory allowed; raise --max-ram"
            elif idle > _REFRESH:  # not even a refresh has helped
                idle = 0
                if not self._change_unit():
                    self.stalled = "its linear programs are too inexact to improve the bounds"
            self.iterations = bounds.sweep = bounds.sweep + 1
            yield True

    def _change_unit(self) -> bool:
        """Count payoffs in a power of ten that has not been tried, if there is one.

        HiGHS's tolerances are absolute, so it may be blind to the payoffs that decide the gap. A
        prohibitive cost that is rarely paid may decide it too, so none is capped from now on.
        """
        model, bounds = self.model, self.certify()
        sizes = *map(abs, bounds), bounds.gap, model.unit * model.spread, model.smallest
        for unit in filter(None, sizes):
            if (power := round(math.log10(unit))) not in self._units:
                self._units.add(power)
                self.bounds.unit = unit
                self.host.start(BeliefWorker, self.stages, unit, math.inf)
                return True
        return False

    def _make_room(self) -> int:
        """Drop the nodes that have gone unused for longest. Returns the bytes that remain."""
        for age in (2 * _REFRESH, _REFRESH, 1):
            self.bounds.prune(self.bounds.sweep - age)
            if self.bounds.bytes <= self.room / 2:
                break
        return self.bounds.bytes

    def _first_sweep(self) -> Iterator[bool]:
        """Back up the uniform belief on each support, but for stages that a checkpoint has done."""
        for t, used in reversed(list(enumerate(self.bounds.in_use()))):
            stage, supports = self.bounds.stages[t], self.shapes[t].supports
            if not (stage.points.latest >= 0).any():
                points = stage.add_points(Distributions.even(supports), np.arange(supports.rows))
                wanted = Backups(stage=t, upper=points, lower=points, shown=used.shown)
                stage.successors = yield from dispatch(
                    wanted, self.bounds, self.host, self.deadline
                )

    def _forward_pass(self, in_use: list[InUse]) -> Generator[bool, None, list[Ints]]:
        """Returns the belief points that it visits at each stage."""
        explored = [ONLY] + [NONE] * (len(self.shapes) - 1)
        weight: Floats = np.ones(1)
        for t, stage in enumerate(self.bounds.stages[:-2]):
            new = np.setdiff1d(explored[t], stage.successors.source if stage.successors else NONE)
            wanted = Backups(stage=t, upper=new, lower=new, shown=in_use[t].shown, keep_nodes=False)
            fresh = yield from dispatch(wanted, self.bounds, self.host, self.deadline)
            if not len(explored[t]) or not (successors := join([stage.successors, fresh])):
                break
            reach = np.bincount(explored[t], weight, len(stage.points.support))
            explored[t + 1], weight = self._draw(t, successors, reach)
        return explored

    def _draw(self, t: int, after: SuccessorBeliefs, reach: Floats) -> tuple[Ints, Floats]:
        """The next stage's belief points, drawn by their gaps, and their importance weights."""
        source, order = after.source, np.argsort(after.source, kind="stable")
        order = order[reach[source[order]] > 0]
        keys = (after.beliefs.keys() + after.support)[order]
        _, example, same = np.unique(keys, return_index=True, return_inverse=True)
        chance = np.bincount(same, (reach[source] * after.chance)[order])
        gap = np.bincount(same, (reach[source] * np.maximum(after.gap, 0))[order])
        allowed = self.gap * min(map(abs, self.bounds.at_prior())) * (1 - t / len(self.shapes))
        gap[gap <= chance * max(_SETTLED * allowed, 1e-10 * self.bounds.unit)] = 0
        paths = np.clip(self.shapes[t].next_supports.rows / 2, _FEWEST_PATHS, _MOST_PATHS)
        drawn, odds = sample(gap, paths * max(1, self.host.size / 4), self.rng)
        new = take(after, order[example[drawn]])
        return self.bounds.stages[t + 1].add_points(new.beliefs, new.support), chance[drawn] / odds

    def _backward_pass(self, explored: list[Ints], in_use: list[InUse]) -> Iterator[bool]:
        shared, refresh = self._share(explored), self.bounds.sweep % _REFRESH == 0
        for t, used in reversed(list(enumerate(in_use))):
            wanted = Backups(
                stage=t,
                upper=np.concatenate([explored[t], shared[t], used.observer if refresh else NONE]),
                lower=np.append(explored[t], used.swarm),
                shown=used.shown,
                perturbation=refresh * _PERTURBATION,
            )
            successors = yield from dispatch(wanted, self.bounds, self.host, self.deadline)
            self.bounds.stages[t].successors = successors

    def _share(self, explored: list[Ints]) -> list[Ints]:
        """For each stage, some of the belief points that were explored at stages like it.

        Where stages repeat, the upper bound is loose at the same beliefs in all of them, but a
        forward pass finds each such belief at only a few.
        """
        alike: dict[int, list[int]] = defaultdict(list)
        for t, shapes in enumerate(self.shapes):
            alike[id(shapes)].append(t)
        stages, shared = self.bounds.stages, [NONE] * len(explored)
        for group in (group for group in alike.values() if len(group) > 1):
            points = join([take(stages[t].points, explored[t]) for t in group])
            keys = points.beliefs.keys() + points.support
            _, example, count = np.unique(keys, return_index=True, return_counts=True)
            common = take(points, example[sample(count, _SHARED, self.rng)[0]])
            for t in group:
                shared[t] = stages[t].add_points(common.beliefs, common.support)
        return shared
