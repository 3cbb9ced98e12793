"""Sharing one stage's backups among the workers, and adding their results to the bounds."""

import time
from collections.abc import Generator

import numpy as np

from feint.solver.core.arrays import Ragged, among, distinct, largest_first, runs
from feint.solver.core.hosts import Host
from feint.solver.observer.methods.belief.records import join
from feint.solver.observer.methods.belief.stage_bounds import SuccessorBeliefs
from feint.solver.observer.methods.belief.value_bounds import ValueBounds
from feint.solver.observer.methods.belief.worker import BackupJob, Backups, BeliefWorker

_BATCH = 8  # belief points that share one upper program
_SLACK = 0.01  # of the present gap per stage: a smaller improvement is not worth another round
_STEP = 60_000  # columns that a worker solves between looks at the clock and at Ctrl-C
_OVERHEAD = 50  # columns that cost as much as setting a program up; no result depends on it


def dispatch(
    wanted: Backups, bounds: ValueBounds, host: Host, deadline: float
) -> Generator[bool, None, SuccessorBeliefs | None]:
    """Yields False after each short step, and returns the successor beliefs.

    The batches, and so the results, are the same however many workers share them.
    """
    t, point = wanted.stage, distinct(np.append(wanted.upper, wanted.lower))
    if not len(point):
        return None
    points, shapes = bounds.stages[t].points, bounds.shapes[t]
    beliefs, support = points.beliefs.take(point), points.support[point]
    task = np.argsort(support, kind="stable")
    place = np.arange(len(task)) - np.searchsorted(support[task], support[task])
    batches = Ragged(np.append(np.flatnonzero(place % _BATCH == 0), len(task)), task)
    columns = np.diff(shapes.columns.start[shapes.cells.start])[support]
    work = (_OVERHEAD + columns * (among(np.sort(wanted.upper), point) >= 0))[task]
    cost = np.add.reduceat(work, batches.start[:-1]) + work[batches.start[:-1]]  # the first is cold
    lower, upper = bounds.at_prior()
    slack = _SLACK * (upper - lower) / bounds.unit / len(bounds.shapes) if bounds.sweep else 0.0
    (earlier, warm_start), results = bounds.warm_starts(t, point), []
    for first, end in runs(cost, _STEP * host.size):
        job = BackupJob(
            wanted=wanted,
            ahead=bounds.stages[t + 1].value_to_go(),
            point=point,
            beliefs=beliefs,
            support=support,
            earlier=earlier,
            warm_start=warm_start,
            batches=batches.take(np.arange(first, end)),
            worker=largest_first(cost[first:end], host.size),
            sweep=bounds.sweep,
            slack=float(slack),
            seconds=deadline - time.perf_counter(),
        )
        results += host.run(BeliefWorker.back_up, job)
        yield False
    found = join(results)
    if found.observer:
        bounds.add_alpha_vectors(t, found.observer)
    if found.swarm:
        bounds.add_swarm_values(t, found.swarm)
    successors: SuccessorBeliefs | None = found.successors
    return successors
