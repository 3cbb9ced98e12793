"""The backward pass: both backups at some belief points of every stage, from the last to the first.

A stage's upper backups need only the next stage's alpha vectors, and its lower ones only the next
swarm nodes. So the two take turns. While the results of one are exchanged and added, the threads
work on the other, and a shard stands idle only if another is that far behind.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, kernel, offsets, owners
from feint.solver.observer.controllers.distributions import NONE, ONLY, Distributions
from feint.solver.observer.controllers.nodes import ObserverNodes, SwarmNodes
from feint.solver.observer.methods.belief.blocks import ValueToGo
from feint.solver.observer.methods.belief.crew import Crew, Steps
from feint.solver.observer.methods.belief.lower import lower_backups
from feint.solver.observer.methods.belief.records import copied, join, take
from feint.solver.observer.methods.belief.replies import Tasks
from feint.solver.observer.methods.belief.stage_bounds import AlphaVectors, SwarmValues
from feint.solver.observer.methods.belief.upper import StagePlay, upper_backups
from feint.solver.observer.methods.belief.value_bounds import (
    ValueBounds,
    fallback_node,
    value_observer,
    value_swarm,
)
from feint.solver.observer.methods.belief.value_to_go import lower_to_go, upper_to_go

_BATCH = 16  # belief points at most, each of which starts from the replies of the one before
_BATCHES = 64  # that a stage should have, for the workers to share
_OVERHEAD = 20  # columns that cost as much as setting a program up; no result depends on it


class LowerOnly(NamedTuple):
    """Lower backups that have no upper one before them to choose their cells."""

    beliefs: Distributions
    cells: Ragged
    point: Ints  # to which their nodes are credited


class Wanted(NamedTuple):
    """The backups of one stage."""

    points: Ints
    lower: LowerOnly = LowerOnly(Distributions.pure(NONE), Ragged(ONLY, NONE), NONE)


class Accuracy(NamedTuple):
    """How the programs of one sweep are set up."""

    unit: float  # the payoff that counts as 1
    slack: float  # in units: an improvement too small to be worth another round
    since: int  # the sweep since which a node must have been used, to be an option


class _Upper(NamedTuple):
    found: AlphaVectors
    nodes: ObserverNodes
    tasks: Tasks
    play: StagePlay


class _Lower(NamedTuple):
    """What the other shards are told of some lower backups."""

    found: SwarmValues
    task: Ints  # [node] the backup that made it
    rank: Ints  # [node] of the shard that holds it
    gap: Floats  # [belief point]


def backward_pass(
    crew: Crew, bounds: ValueBounds, wanted: Sequence[Wanted], accuracy: Accuracy
) -> Steps[list[tuple[ValueToGo, ValueToGo]]]:
    """Returns the value to go that each stage was backed up against."""
    to_go: list[tuple[ValueToGo, ValueToGo]] = []
    later = None
    for t in reversed(range(len(wanted))):
        stage = _StageBackups(crew, bounds, t, wanted[t], accuracy)
        if later:
            yield from later.add_lower()
        to_go.append((stage.upper_to_go, stage.start_lower()))
        yield from stage.add_upper()
        later = stage
    yield from stage.add_lower()
    return to_go[::-1]


class _StageBackups:
    """This shard's part of one stage's backups. The upper ones start at once."""

    def __init__(
        self, crew: Crew, bounds: ValueBounds, t: int, wanted: Wanted, accuracy: Accuracy
    ) -> None:
        self.crew, self.bounds, self.t, self.accuracy = crew, bounds, t, accuracy
        self.shapes, self.stage, self.ahead = bounds.shapes[t], *bounds.stages[t : t + 2]
        self.lower_only = wanted.lower
        support = self.stage.points.support[wanted.points]
        batches, self.fresh, cost = _in_batches(
            support.argsort(kind="stable"), support, self.shapes.extents[1]
        )
        self.point = wanted.points[batches.items]
        jobs = crew.jobs(
            crew.backward.expect((cost[-1] + _OVERHEAD * len(wanted.lower.point)) / crew.shards)
        )
        self.cuts = batches.start[crew.cuts(cost, jobs)].tolist()
        self._submit = partial(crew.submit, crew.backward.timed, brief=not jobs)
        to_go = upper_to_go(self.shapes, self.ahead, accuracy.since, accuracy.unit)
        self.upper_to_go = to_go._replace(slack=accuracy.slack)
        self.fallback = fallback_node(
            self.shapes, to_go.nodes.items[to_go.nodes.start[:-1] + to_go.usual]
        )
        self.uppers = [
            self._submit(self._back_up_upper, *cut, crew.rank == job == 0)
            for job, cut in enumerate(pairwise(self.cuts))
        ]

    def start_lower(self) -> ValueToGo:
        """The next stage must have its new swarm nodes."""
        (unit, slack, since), lower = self.accuracy, self.ahead.swarm.lower
        to_go = lower_to_go(self.shapes, self.ahead, since, unit)._replace(slack=slack)
        spread = float((lower.most - lower.least).max(initial=unit))
        dust = min(max(1e-3 * slack * unit / spread, 2.0**-50), 1e-11)
        order = _shuffled(len(self.lower_only.point))
        cuts = self.crew.cuts(offsets(self.lower_only.cells.sizes[order] + 1), len(self.uppers))
        self.lowers = [
            self._submit(self._back_up_lower, to_go, dust, upper, first, order[slice(*cut)])
            for upper, first, cut in zip(self.uppers, self.cuts, pairwise(cuts), strict=False)
        ]
        return to_go

    def add_upper(self) -> Steps[None]:
        found = yield from self.crew.gather(self.uppers, lambda done: join([x.found for x in done]))
        own = join([job.result().nodes for job in self.uppers])
        self.bounds.add_observer(self.t, found, self.cuts[0] + (self.crew.rank > 0), own)

    def add_lower(self) -> Steps[None]:
        told = yield from self.crew.gather(self.lowers, lambda done: join([x[0] for x in done]))
        own = join([job.result()[1] for job in self.lowers])
        self.stage.points.gap[self.point] = told.gap
        order, first = told.task.argsort(kind="stable"), told.rank.searchsorted(self.crew.rank)
        self.bounds.add_swarm(self.t, told.found, order, int(first), own)

    def _back_up_upper(self, first: int, end: int, leads: bool) -> _Upper:
        """The job that `leads` all others puts the fallback before its nodes."""
        point, points = self.point[first:end], self.stage.points
        likely = self.stage.observer.shown.take(np.maximum(points.latest[point], 0))
        tasks = Tasks(
            points.beliefs.take(point), points.support[point], likely, self.fresh[first:end]
        )
        nodes, play = upper_backups(self.shapes, self.upper_to_go, tasks, *self.crew.programs())
        nodes, shown = join([self.fallback, nodes]) if leads else copied(nodes), play.cells
        if leads:
            point, shown = np.append(-1, point), Ragged(np.append(0, shown.start), shown.items)
        found = value_observer(self.shapes, nodes, self.fallback, self.ahead, point, shown)
        return _Upper(found, nodes, tasks, play)

    def _back_up_lower(
        self, to_go: ValueToGo, dust: float, job: Future[_Upper], first: int, part: Ints
    ) -> tuple[_Lower, SwarmNodes]:
        """At the belief points of one upper job, and a part of the others."""
        upper, (beliefs, cells, point) = job.result(), take(self.lower_only, part)
        unknown = Distributions(np.zeros(len(cells.items) + 1, np.int64), NONE, np.zeros(0))
        play = join([upper.play, StagePlay(cells, unknown, unknown.weight)])
        points = upper.play.cells.rows
        beliefs, master = join([upper.tasks.beliefs, beliefs]), self.crew.programs()[0]
        made, entry, gap = lower_backups(self.shapes, to_go, dust, beliefs, play, master)
        task = owners(play.cells.sizes)
        point = np.append(self.point[first : first + points], point)[task[entry]]
        number = np.append(first + np.arange(points), len(self.point) + part)
        found = value_swarm(self.shapes, made, self.ahead, play.cells.items[entry], point)
        gap = np.bincount(task[play.arriving.owner], gap, points).astype(float)
        gap[upper.play.cells.sizes == 0] = np.inf
        return _Lower(found, number[task[entry]], np.full(len(entry), self.crew.rank), gap), made


@kernel
def _in_batches(order: Ints, support: Ints, columns: Ints) -> tuple[Ragged, Flags, Ints]:
    """Batches of points with one support each, from all points in the `order` of their supports.

    Also gives which entries begin a batch, and the cost of the batches before each and of all.
    """
    size, count = min(max(len(order) // _BATCHES, 2), _BATCH), 0
    first = np.zeros(len(order) + 1, np.int64)
    for k in range(1, len(order) + 1):
        if k in (len(order), first[count] + size) or support[order[k]] != support[order[k - 1]]:
            first[count + 1], count = k, count + 1
    start, cost = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    items, fresh = np.empty(len(order), np.int64), np.zeros(len(order), np.bool_)
    for i, batch in enumerate(_shuffled(count)):
        size, each = first[batch + 1] - first[batch], columns[support[order[first[batch]]]]
        start[i + 1], fresh[start[i]] = start[i] + size, True
        cost[i + 1] = cost[i] + (2 * size + 1) * (_OVERHEAD + each) // 2  # a fresh one is dearer
        for k in range(size):
            items[start[i] + k] = order[first[batch] + k]
    return Ragged(start, items), fresh, cost


@kernel
def _shuffled(count: int) -> Ints:
    """An order in which every run samples all evenly, so that equal runs take about equal times."""
    order, step = np.zeros(count, np.int64), int(0.618 * count) + 1
    while math.gcd(step, count) > 1:
        step += 1
    for i in range(count):
        order[i] = i * step % count
    return order
