"""Trying a plan in this process for a moment, before a run commits to its method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from feint.solver.core.game import Plan, Solver
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.loop import Point, Stopping, iterate


class Audition(NamedTuple):
    """The plan to go on with, and how far the one that was tried got."""

    verdict: Plan
    solver: Solver
    history: Sequence[Point]


def audition(plan: Plan, threads: int, stopping: Stopping) -> Audition:
    """Iterate until the plan's `review` has a verdict. If the run stops first, the plan stands."""
    verdict: Plan | None = None

    def report(point: Point) -> None:
        nonlocal verdict
        if plan.review and not (stopping.closed(point) or stopping.cut_short(solver)):
            verdict = plan.review(point)

    solver = plan.start(ThreadHost(threads))
    until = replace(stopping, interrupted=lambda: verdict is not None or stopping.interrupted())
    history = iterate(solver, until, report)[1]
    return Audition(verdict or plan, solver, history)
