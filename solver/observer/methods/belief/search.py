"""The belief method: sweeps that tighten both bounds where the gap between them arises.

The value V_t(b) of an unnormalised belief b is concave and homogeneous. Each observer node proves
V_t(b) ≤ α·b, and each swarm node V_t(b_j) ≥ L_j. A sweep goes forward from the prior along the
upper program's play, keeping a few beliefs a stage, drawn by their share of the gap. It then goes
backward and makes new nodes there. A node ages as the stages after it improve, so the backward pass
also returns to the beliefs that the best controllers' nodes were made for.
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
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import with_opening
from feint.solver.observer.methods.belief import saving
from feint.solver.observer.methods.belief.answer import BeliefAnswer
from feint.solver.observer.methods.belief.dispatch import Order, dispatch, join_leads
from feint.solver.observer.methods.belief.frames import build_frames
from feint.solver.observer.methods.belief.growing import join
from feint.solver.observer.methods.belief.lower import SuccessorBeliefs
from feint.solver.observer.methods.belief.size import SHELVES
from feint.solver.observer.methods.belief.value_bounds import InUse, ValueBounds
from feint.solver.observer.methods.belief.worker import BeliefWorker
from feint.solver.observer.model import AT_FINEST_GAP, FINEST_GAP, Model
from feint.solver.observer.policies.pair import Pair

_PATHS = 5, 32  # the fewest and most beliefs a stage in a forward pass, for up to four workers
_SHARED = 16  # beliefs a sweep that like stages pass to each other
_RENEWAL = 4  # sweeps between returns to all of the observer's beliefs
_HOPEFUL = 0.1  # of an idle sweep; over _RENEWAL of those in a row mean that the method is stuck
_NUDGE = 1e-3  # at a renewal; it picks, of a belief's optimal α, one that is good on all states
_SETTLED = 0.25  # of the gap allowed, below which a belief is not explored
_NONE = np.zeros(0, np.int64)


class BeliefSearch(Solver):
    """One iteration is one sweep. All state is here on the driver; workers only solve programs."""

    def __init__(self, model: Model, settings: Settings, host: Host) -> None:
        self.model, self.host, self.gap = model, host, settings.gap
        self.deadline = time.perf_counter() + settings.seconds
        self.ram, self.room = settings.ram, min(settings.ram // 4, SHELVES)
        self.stages = stages = with_opening(model)
        self._units = {round(math.log10(model.unit))}  # the powers of ten that it has counted in
        host.start(BeliefWorker, stages, model.unit, model.prohibitive)
        self.frames = build_frames(stages)
        self.library = ValueBounds(stages, self.frames, model.unit)
        self.rng = np.random.default_rng(settings.seed)
        self.iterations = 0
        self.stalled: str | None = None
        self._steps = self._sweeps()

    def step(self) -> bool:
        return next(self._steps)

    def certify(self) -> Bounds:
        return self.model.widen(*self.library.bounds())

    def answer(self, gather: bool) -> Pair:
        self.library.prune(math.inf)
        return BeliefAnswer(self.model, self.library.shelves).pair()

    def save(self) -> Iterator[tuple[str, Floats]]:
        return saving.save(self.library)

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        saving.load(self.library, saved)
        self.iterations = self.library.sweep = iterations
        self.rng = np.random.default_rng([int(self.rng.integers(2**32)), iterations])

    def _sweeps(self) -> Iterator[bool]:
        library, idle, held = self.library, 0.0, 0
        if not library.sweep:
            yield from self._begin()
            self.iterations = library.sweep = 1
            yield True
        while True:
            before = self.certify().gap
            if library.bytes > max(2 * held, self.room):
                held = self._make_room()
            in_use, renew = library.in_use(), library.sweep % _RENEWAL == 0
            explored = yield from self._explore(in_use)
            shared = self._share(explored)
            for t, (observer, swarm, shown) in reversed(list(enumerate(in_use))):
                upper = np.concatenate([explored[t], shared[t], observer if renew else _NONE])
                lower = np.append(explored[t], swarm)
                yield from self._back_up(Order(t, upper, lower, shown, nudge=renew * _NUDGE))
            if self.certify().gap < (1 - 1e-6) * before:
                idle = 0
            else:  # a sweep that still finds beliefs to explore may pay off later
                idle += _HOPEFUL if len(explored[1]) else 1
            if self.certify().relative_gap <= FINEST_GAP:
                self.stalled = AT_FINEST_GAP
            elif 3 * held > self.ram:
                self.stalled = "its nodes fill the memory allowed; raise --max-ram"
            elif idle > _RENEWAL:
                idle = 0
                if not self._change_unit():
                    self.stalled = "its linear programs are too inexact to improve the bounds"
            self.iterations = library.sweep = library.sweep + 1
            yield True

    def _change_unit(self) -> bool:
        """HiGHS's tolerances are absolute, so another unit may let it see what decides the gap.

        A prohibitive cost may decide it too, where it is paid rarely, so now all count in full.
        """
        model, bounds = self.model, self.certify()
        sizes = *map(abs, bounds), bounds.gap, model.unit * model.spread, model.smallest
        for unit in filter(None, sizes):
            if (power := round(math.log10(unit))) not in self._units:
                self._units.add(power)
                self.library.unit = unit
                self.host.start(BeliefWorker, self.stages, unit, math.inf)
                return True
        return False

    def _begin(self) -> Iterator[bool]:
        """The first sweep solves the middle of each support, at the stages where it has not yet."""
        for t, used in reversed(list(enumerate(self.library.in_use()))):
            shelf, supports = self.library.shelves[t], self.frames[t].supports
            if not (shelf.sites.latest >= 0).any():
                sites = shelf.visit(Distributions.even(supports), np.arange(supports.rows))
                yield from self._back_up(Order(t, sites, sites, used.shown))

    def _back_up(self, order: Order) -> Iterator[bool]:
        leads = yield from dispatch(order, self.library, self.host, self.deadline)
        self.library.shelves[order.stage].leads = leads

    def _make_room(self) -> int:
        """Drop the nodes that have gone unused for longest. Returns the bytes that remain."""
        library = self.library
        for age in (2 * _RENEWAL, _RENEWAL, 1):
            library.prune(library.sweep - age)
            if library.bytes <= self.room / 2:
                break
        return library.bytes

    def _explore(self, in_use: list[InUse]) -> Generator[bool, None, list[Ints]]:
        """The forward pass: the sites that it visits at each stage."""
        sites: Ints = np.zeros(1, np.int64)
        weight: Floats = np.ones(1)
        visited = [sites] + [_NONE] * (len(self.frames) - 1)
        for t, shelf in enumerate(self.library.shelves[:-2]):
            new = np.setdiff1d(sites, shelf.leads[0] if shelf.leads else _NONE)
            order = Order(t, new, new, in_use[t].shown, keep=False)
            fresh = yield from dispatch(order, self.library, self.host, self.deadline)
            if not len(sites) or not (leads := join_leads([x for x in (shelf.leads, fresh) if x])):
                break
            reach = np.bincount(sites, weight, len(shelf.sites.support))
            sites, weight = self._follow(t, *leads, reach)
            visited[t + 1] = sites
        return visited

    def _follow(
        self, t: int, source: Ints, leads: SuccessorBeliefs, reach: Floats
    ) -> tuple[Ints, Floats]:
        """Draw the next stage's sites by their gaps, with weights that keep the play's odds."""
        order = np.argsort(source, kind="stable")
        order = order[reach[source[order]] > 0]
        keys = (leads.beliefs.keys() + leads.support)[order]
        _, example, same = np.unique(keys, return_index=True, return_inverse=True)
        chance = np.bincount(same, (reach[source] * leads.chance)[order])
        gap = np.bincount(same, (reach[source] * np.maximum(leads.gap, 0))[order])
        allowed = self.gap * min(map(abs, self.library.bounds())) * (1 - t / len(self.frames))
        gap[gap <= chance * max(_SETTLED * allowed, 1e-10 * self.library.unit)] = 0
        paths = np.clip(self.frames[t].next_supports.rows / 2, *_PATHS) * max(1, self.host.size / 4)
        drawn, odds = sample(gap, paths, self.rng)
        lead = order[example[drawn]]
        sites = self.library.shelves[t + 1].visit(leads.beliefs.take(lead), leads.support[lead])
        return sites, chance[drawn] / odds

    def _share(self, explored: list[Ints]) -> list[Ints]:
        """For each stage, some of the beliefs that were explored at stages like it.

        Where stages repeat, so do the upper bound's weak spots, and a path meets each at few.
        """
        alike: dict[int, list[int]] = defaultdict(list)
        for t, frames in enumerate(self.frames):
            alike[id(frames)].append(t)
        shelves, shared = self.library.shelves, [_NONE] * len(explored)
        for stages in (stages for stages in alike.values() if len(stages) > 1):
            beliefs = join([shelves[t].sites.beliefs.take(explored[t]) for t in stages])
            support = join([shelves[t].sites.support[explored[t]] for t in stages])
            keys = beliefs.keys() + support
            _, example, count = np.unique(keys, return_index=True, return_counts=True)
            common = example[sample(count, _SHARED, self.rng)[0]]
            for t in stages:
                shared[t] = shelves[t].visit(beliefs.take(common), support[common])
        return shared
