"""The belief method: heuristic search value iteration (HSVI) on the observer's beliefs.

The value V_t(b) of an unnormalised belief b is concave and homogeneous. Each observer node proves
V_t(b) ≤ α·b, and each swarm node V_t(b_n) ≥ L_n at its own belief. As in SDDP, a *sweep* has two
passes. The forward pass follows the upper program's play from the prior, to the beliefs that
account for most of the gap. The backward pass backs up both bounds there. A node falls behind as
the stages after it improve, so that pass also returns to the belief points at which the best
controllers' nodes were made.

benchmarks/fits/belief_search.py measures the tuned constants of this package. They change how fast
the bounds close, and never whether they hold.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Ints, Ragged, distinct, sample
from feint.solver.core.loop import Bounds
from feint.solver.observer.controllers.distributions import NONE, Distributions
from feint.solver.observer.methods.belief.backward import Accuracy, LowerOnly, Wanted, backward_pass
from feint.solver.observer.methods.belief.blocks import ValueToGo
from feint.solver.observer.methods.belief.crew import Crew, Steps
from feint.solver.observer.methods.belief.forward import Visits, forward_pass
from feint.solver.observer.methods.belief.records import join, take
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.stage_bounds import BeliefPoints, NodeSets, best_of_each
from feint.solver.observer.methods.belief.value_bounds import ValueBounds
from feint.solver.observer.methods.belief.value_to_go import lower_to_go, upper_to_go

_FEWEST_PATHS = 12  # in a forward pass
_GROWTH = 0.15  # more paths for each belief point that a stage has in use
_SHARED = 3  # beliefs that a stage takes from like stages, for each that it finds
_SETTLED = 0.25  # of the gap allowed, below which a belief is left alone
_SLACK = 0.05  # of the present gap per stage: a smaller improvement is not worth another round
_AGE = 2  # sweeps for which an unused node stays an option
_SHORT = 16  # like stages that a shortened game keeps
_WORTH_SHORTENING = 4  # how many times fewer stages it must have
_SEEDS = (0.1, 1), (3e-4, 2)  # for the first sweeps: its relative gap, and the share taken
_MOST_TO_SEED = 6  # of its sweeps, for each of those
_MOST_SWARM_SEEDS = 80  # swarm nodes in an average stage of it
_LEAST_PRUNED = 2**26  # bytes


class Aims(NamedTuple):
    gap: float  # relative
    seed: int
    room: int  # bytes for the nodes


class Beliefs(NamedTuple):
    beliefs: Distributions
    support: Ints  # one that it lies within

    @classmethod
    def of(cls, rows: BeliefPoints | Visits) -> "Beliefs":
        return cls(beliefs=rows.beliefs, support=rows.support)


class Search:
    """The sweeps of one shard. All shards make the same choices, from the same bounds."""

    def __init__(
        self, crew: Crew, shapes: Sequence[ProgramShapes], unit: float, aims: Aims
    ) -> None:
        self.crew, self.shapes, self.unit, self.aims = crew, shapes, unit, aims
        self.bounds = ValueBounds(shapes, crew.rank)
        shorter = _shortened(shapes)
        self._shorter = Search(crew, shorter, unit, aims) if shorter else None
        self.explored = False  # whether the last sweep found new beliefs
        self.crowded = False  # whether the best controllers leave too little room for a sweep
        self.full = False  # whether even a sweep that adds few beliefs would go far past the room
        self._to_go: list[tuple[ValueToGo, ValueToGo]] = []
        self._pruned = 0  # the nodes' bytes after the last pruning
        self._swept: int | None = None  # and before the last sweep, unless that was restored

    def sweep(self) -> Steps[None]:
        bounds = self.bounds
        lower, upper = bounds.at_prior()
        slack = _SLACK * (upper - lower) / self.unit / len(self.shapes) if bounds.sweep else 0.0
        accuracy = Accuracy(self.unit, float(slack), bounds.sweep - _AGE)
        wanted = [Wanted(NONE)] * len(self.shapes)
        if bounds.sweep:
            self._make_room(accuracy.since)
            if self.full:
                return
            wanted = yield from self._explore(accuracy)
        wanted = yield from self._seeded(wanted)
        if self.crowded:  # new nodes then refer only to new ones, so that the old can go
            accuracy = accuracy._replace(since=bounds.sweep)
        self._to_go = []
        self._to_go = yield from backward_pass(self.crew, bounds, wanted, accuracy)
        bounds.sweep += 1

    def _seeded(self, wanted: list[Wanted]) -> Steps[list[Wanted]]:
        """Add the uniform belief on each support to the first sweep.

        Where stages repeat for long, the first sweeps take the beliefs that a shortened game needs
        instead. Those cost little to find, and most serve at any distance from the end.
        """
        sweep, seeds = self.bounds.sweep, {}
        if self._shorter and sweep < len(_SEEDS):
            seeds = yield from self._shorter.seeds(*_SEEDS[sweep])
        for t, (stage, shapes) in enumerate(zip(self.bounds.stages, self.shapes, strict=False)):
            if id(shapes) in seeds:
                beliefs, lower = seeds[id(shapes)]
                points = np.append(wanted[t].points, stage.add_points(*beliefs))
                wanted[t] = Wanted(distinct(points), join([wanted[t].lower, lower]))
            elif not sweep:
                wanted[t] = Wanted(distinct(stage.add_points(*_uniform(shapes))))
        return wanted

    def seeds(self, gap: float, share: float) -> Steps[dict[int, tuple[Beliefs, LowerOnly]]]:
        """For each kind of stage, once the gap is about this: a sample of the belief points in use,
        and up to twice as many of the beliefs of the swarm's nodes.

        There are none if the swarm needs many nodes, as where beliefs drift. Few of those recur.
        """
        for _ in range(_MOST_TO_SEED):
            if np.mean([len(nodes.swarm) for nodes in self.bounds.best()]) > _MOST_SWARM_SEEDS:
                return {}
            if self.bounds.sweep and Bounds(*self.bounds.at_prior()).relative_gap <= gap:
                break
            yield from self.sweep()
        in_use = [self._in_use(t, each, -np.inf) for t, each in enumerate(self.bounds.best()[:-1])]
        rng, seeds = np.random.default_rng(self.aims.seed), {}
        for kind, group in _alike(self.shapes).items():
            used = [take(Beliefs.of(self.bounds.stages[t].points), in_use[t].points) for t in group]
            lower = join([in_use[t].lower for t in group])
            points = _common(used, share, rng)
            lower = take(lower, _commonest(lower.beliefs, 2 * len(points.support), rng))
            lower.point[:] = -1
            seeds[kind] = points, lower
        return seeds

    def _explore(self, accuracy: Accuracy) -> Steps[list[Wanted]]:
        bounds, stages = self.bounds, len(self.shapes)
        allowed = (
            self.aims.gap * min(map(abs, bounds.at_prior())) * (1 - np.arange(stages) / stages)
        )
        settled = np.maximum(_SETTLED * allowed, 1e-10 * self.unit)
        to_go = self._to_go or [
            (
                upper_to_go(*each, accuracy.since, self.unit),
                lower_to_go(*each, accuracy.since, self.unit),
            )
            for each in zip(self.shapes, bounds.stages[1:], strict=True)
        ]
        in_use = [self._in_use(t, nodes, settled[t]) for t, nodes in enumerate(bounds.best()[:-1])]
        points = np.mean([len(each.points) for each in in_use])
        # A seeded game starts with many points, and its like stages share what each path finds.
        fewer = 10 if self.crowded else 1 + _SHARED if self._shorter else 1
        paths = round(_FEWEST_PATHS + _GROWTH * points / fewer)
        seed = self.aims.seed, bounds.sweep
        visits = yield from forward_pass(self.crew, self.shapes, to_go, settled, paths, seed)
        self.explored = len(visits[1].support) > 0
        # A forward pass finds a loose belief at only a few of the like stages that have it.
        rng, found = np.random.default_rng([*seed, 1]), list(map(Beliefs.of, visits))
        shared = {
            kind: _common([found[t] for t in group], _SHARED, rng)
            for kind, group in _alike(self.shapes).items()
            if len(group) > 1
        }
        return [
            self._with_visits(t, in_use[t], visits[t], shared.get(id(shapes)))
            for t, shapes in enumerate(self.shapes)
        ]

    def _with_visits(
        self, t: int, wanted: Wanted, visits: Visits, shared: Beliefs | None
    ) -> Wanted:
        """Where several plays are best, the backward pass may keep to one whose successors no path
        follows. So at a known point, the lower backup is also made in the cells that paths took."""
        stage = self.bounds.stages[t]
        point = stage.add_points(*join([Beliefs.of(visits), shared]))
        known = np.flatnonzero(stage.points.latest[point[: len(visits.key)]] >= 0)
        again = take(LowerOnly(visits.beliefs, visits.shown, point), known)
        return Wanted(distinct(np.append(wanted.points, point)), join([wanted.lower, again]))

    def _make_room(self, since: int) -> None:
        """Drop unused nodes once they have doubled, or if the next sweep would not fit."""
        bounds, held = self.bounds, self.bounds.bytes
        room = self.aims.room - (held - (self._swept or held))
        if held > min(max(2 * self._pruned, _LEAST_PRUNED), room):
            bounds.prune(bounds.to_keep(np.inf if self.crowded else since))
            self._pruned = held = bounds.bytes
        self.full = self.crowded and held > room + self.aims.room / 2
        self._swept, self.crowded = held, held > room

    def _in_use(self, t: int, nodes: NodeSets, settled: float) -> Wanted:
        """The backups that bring the best controllers' nodes up to date: at the points where they
        were made, and for each swarm node at its own belief too."""
        stage, sweep = self.bounds.stages[t], self.bounds.sweep
        observer, swarm = stage.observer, stage.swarm
        observer.used[nodes.observer] = swarm.used[nodes.swarm] = sweep - 1
        points = distinct(np.append(observer.point[nodes.observer], swarm.point[nodes.swarm]))
        points = points[points >= 0]
        best = nodes.swarm[best_of_each(swarm.key[nodes.swarm], swarm.lower.value[nodes.swarm])]
        own_cell = Ragged(np.arange(len(best) + 1), swarm.cell[best])
        lower = LowerOnly(swarm.beliefs.take(best), own_cell, swarm.point[best])
        return Wanted(points[stage.points.gap[points] > settled], lower)


def _uniform(shapes: ProgramShapes) -> Beliefs:
    return Beliefs(Distributions.even(shapes.supports), np.arange(shapes.supports.rows))


def _alike(shapes: Sequence[ProgramShapes]) -> dict[int, list[int]]:
    """The stages of each kind."""
    stages: dict[int, list[int]] = defaultdict(list)
    for t, each in enumerate(shapes):
        stages[id(each)].append(t)
    return stages


def _common(beliefs: Sequence[Beliefs], share: float, rng: np.random.Generator) -> Beliefs:
    """A sample of like stages' beliefs by how many have each, `share` times one stage's number."""
    pool = join(beliefs)
    wanted = share * max(len(pool.support) / len(beliefs), _FEWEST_PATHS)
    common: Beliefs = take(pool, _commonest(pool.beliefs, wanted, rng))
    return common


def _commonest(beliefs: Distributions, wanted: float, rng: np.random.Generator) -> Ints:
    """About so many distinct rows, each drawn by how often it occurs."""
    _, example, count = np.unique(beliefs.keys(), return_index=True, return_counts=True)
    rows: Ints = example[sample(count, max(wanted, 1), rng)[0]]
    return rows


def _shortened(shapes: Sequence[ProgramShapes]) -> list[ProgramShapes] | None:
    """The stages without the middle of a long repetition, if that leaves few."""
    longest = max(_alike(shapes).values(), key=len)
    if len(longest) <= _SHORT:
        return None
    shorter = [*shapes[: longest[_SHORT // 2]], *shapes[longest[-_SHORT // 2] :]]
    return shorter if _WORTH_SHORTENING * len(shorter) <= len(shapes) else None
