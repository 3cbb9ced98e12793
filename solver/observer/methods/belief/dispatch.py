"""Solving one stage's programs on the workers, and shelving what comes back."""

import time
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Ints, Ragged, distinct, largest_first, runs
from feint.solver.core.hosts import Host
from feint.solver.observer.methods.belief.growing import join
from feint.solver.observer.methods.belief.lower import SuccessorBeliefs
from feint.solver.observer.methods.belief.value_bounds import ValueBounds
from feint.solver.observer.methods.belief.worker import BeliefWorker, Job

_BATCH = 8  # beliefs that share one warm program
_STEP = 60_000  # columns solved by a worker between looks at the clock and at Ctrl-C
_SLACK = 0.01  # of the present gap per stage: smaller improvements are not worth a run


class Order(NamedTuple):
    """The sites of a stage at which each program is wanted. See `Job` for the rest."""

    stage: int
    upper: Ints
    lower: Ints
    favoured: Flags
    keep: bool = True
    nudge: float = 0.0


def dispatch(
    order: Order, library: ValueBounds, host: Host, deadline: float
) -> Generator[bool, None, tuple[Ints, SuccessorBeliefs] | None]:
    """Yields False after each short step, and returns the leads with the sites they come from.

    The batches, and so the results, are the same however many workers share them.
    """
    t, sites = order.stage, distinct(np.append(order.upper, order.lower))
    if not len(sites):
        return None
    shelf, frames, offer = library.shelves[t], library.frames[t], library.shelves[t + 1].offer()
    upper, lower = np.zeros((2, sites[-1] + 1), bool)
    upper[order.upper] = lower[order.lower] = True
    support = shelf.sites.support[sites]
    task = np.argsort(support, kind="stable")
    place = np.arange(len(task)) - np.searchsorted(support[task], support[task])
    batches = Ragged(np.append(np.flatnonzero(place % _BATCH == 0), len(task)), task)
    columns = np.diff(frames.columns.start[frames.cells.start])[support]
    work = (upper[sites] * (columns + 20) + 25 * lower[sites])[task]
    cost = np.add.reduceat(work, batches.start[:-1]) + work[batches.start[:-1]]  # the first is cold
    low, high = library.bounds()
    slack = _SLACK * (high - low) / library.unit / len(library.frames) if library.sweep else 0.0
    tasks = shelf.sites.beliefs.take(sites), support, upper[sites], lower[sites]
    hints, found = library.hints(t, sites), []
    for part in (np.arange(*run) for run in runs(cost, _STEP * host.size)):
        shares = batches.take(part), largest_first(cost[part], host.size)
        limits = order.nudge, float(slack), deadline - time.perf_counter(), order.keep
        job = Job._make([t, offer.outlook, *tasks, *hints, *shares, order.favoured, *limits])
        found += host.run(BeliefWorker.work, job)
        yield False
    watched, played, leads = (
        [part for part in parts if part] for parts in zip(*found, strict=True)
    )
    if watched:
        library.add_watched(t, sites, join(watched))
    if played:
        library.add_played(t, sites, join(played), offer)
    return join_leads([(sites[source], lead) for source, lead in leads])


def join_leads(parts: list[tuple[Ints, SuccessorBeliefs]]) -> tuple[Ints, SuccessorBeliefs] | None:
    return (join([p[0] for p in parts]), join([p[1] for p in parts])) if parts else None
