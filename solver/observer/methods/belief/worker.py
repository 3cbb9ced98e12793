"""A worker of the belief method. It solves stage programs, and keeps nothing between calls."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import highspy
import numpy as np

from feint.solver.core import highs
from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, kernel
from feint.solver.core.errors import SolverError
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import (
    SURE,
    ObserverNodes,
    SwarmNodes,
    SwarmValues,
    alpha_vectors,
    lower_values,
)
from feint.solver.observer.methods.belief.frames import Frames, build_frames
from feint.solver.observer.methods.belief.growing import join
from feint.solver.observer.methods.belief.lower import Covers, SuccessorBeliefs, solve_lower
from feint.solver.observer.methods.belief.upper import TRACE, Cuts, Reply, UpperProgram, as_hinted
from feint.solver.observer.model import Stage

# The programs are small, well scaled and solved by the thousand, so set-up is most of their cost.
_QUICK: dict[str, str | float] = {
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "simplex_unscaled_solution_strategy": 0,
    "simplex_dual_edge_weight_strategy": 0,
    "rebuild_refactor_solution_error_tolerance": 0.0,
    "primal_feasibility_tolerance": TRACE,
    "dual_feasibility_tolerance": TRACE,
    "simplex_iteration_limit": 100_000,
}
OPTIONS = [_QUICK, {}]  # a second try has HiGHS's own safeguards


class Outlook(NamedTuple):
    """The next stage's nodes on offer. Next nodes in jobs and results are indices into these."""

    alpha: Floats  # [observer node, next state]
    points: SwarmValues
    alone: Ints  # [next state] the best swarm node for it alone


class Job(NamedTuple):
    """Beliefs to solve at one stage. Those of a *batch* share a support, and so a warm program."""

    stage: int
    outlook: Outlook
    beliefs: Distributions  # [task]
    support: Ints  # [task]
    upper: Flags  # [task] whether the upper program is wanted; if not, the hint stands in for it
    lower: Flags  # [task] whether the lower program is
    hints: ObserverNodes
    hint: Ints  # [task]
    batches: Ragged  # batch -> tasks
    worker: Ints  # [batch]
    favoured: Flags  # [observation]
    nudge: float  # mass added to every state, where only the upper program is wanted
    slack: float
    seconds: float  # after which the remaining tasks are dropped
    keep: bool  # whether new nodes are wanted, or only leads


class Watched(NamedTuple):
    """New observer nodes, whose fallback is that of `fallback_node`."""

    task: Ints
    nodes: ObserverNodes
    alpha: Floats


class Played(NamedTuple):
    """New swarm nodes."""

    task: Ints
    nodes: SwarmNodes
    worth: Floats


class Found(NamedTuple):
    """What a worker made of its tasks. Each part is None if it is empty."""

    watched: Watched | None
    played: Played | None
    leads: tuple[Ints, SuccessorBeliefs] | None  # with each lead's task


def good_nodes(frames: Frames, alpha: Floats) -> Ints:
    """[next support] the observer node with the least α on average there."""
    supports = frames.next_supports
    if not alpha.shape[1]:
        return np.zeros(supports.rows, np.int64)
    return _least_sums(supports, np.ascontiguousarray(alpha.T))


@kernel
def _least_sums(supports: Ragged, alpha: Floats) -> Ints:
    best, total = np.empty(len(supports.start) - 1, np.int64), np.empty(alpha.shape[1])
    for i in range(len(best)):
        total[:] = 0
        for k in range(supports.start[i], supports.start[i + 1]):
            for node in range(len(total)):
                total[node] += alpha[supports.items[k], node]
        best[i] = total.argmin()
    return best


def fallback_node(frames: Frames, good: Ints) -> ObserverNodes:
    """A node with a plain reply to every observation."""
    listed = Ragged.single(np.arange(frames.rules.observations))
    nexts = Distributions.pure(good[frames.next_support])
    return ObserverNodes(
        listed, Distributions.pure(frames.usual_guess), nexts, np.zeros(1, np.int64)
    )


@kernel
def _fitting(
    supports: Ragged, beliefs: Distributions, wanted: Flags, states: int
) -> tuple[Ints, Ints]:
    """For each support, the wanted beliefs that lie within it."""
    start, inside = np.zeros(len(supports.start), np.int64), np.full(states, -1)
    found, n = np.empty(len(wanted), np.int64), 0
    for i in range(len(start) - 1):
        for k in range(supports.start[i], supports.start[i + 1]):
            inside[supports.items[k]] = i
        if n + len(wanted) > len(found):
            found = np.concatenate((found, found))
        for node in range(len(wanted)):
            k, end = beliefs.start[node], beliefs.start[node + 1]
            while k < end and inside[beliefs.items[k]] == i:
                k += 1
            found[n] = node
            n += k == end and wanted[node]
        start[i + 1] = n
    return start, found[:n]


class BeliefWorker:
    def __init__(
        self, rank: int, workers: int, stages: Sequence[Stage], unit: float, prohibitive: float
    ) -> None:
        self.rank, self.unit, self.prohibitive = rank, unit, prohibitive
        self.frames = build_frames(stages)
        # An upper and a lower solver for each try.
        self.solvers = [
            [highs.new_solver(solver="simplex", **options) for _ in range(2)] for options in OPTIONS
        ]

    def work(self, job: Job) -> Found:
        frames, deadline = self.frames[job.stage], time.perf_counter() + job.seconds
        mine = np.flatnonzero(job.worker == self.rank).tolist()
        if not mine:
            return Found(None, None, None)
        cuts, covers = self._offer(frames, job)
        replies: dict[int, Reply] = {}
        lowers: dict[int, tuple[SwarmNodes, SuccessorBeliefs]] = {}
        for batch in mine:
            program = None
            for task in job.batches.row(batch).tolist():
                support, hint = int(job.support[task]), int(job.hint[task])
                belief = _on_support(frames, job, task)
                for attempt, (upper, lower) in enumerate(self.solvers):
                    if not _allow(deadline, upper, lower):
                        break
                    with suppress(SolverError):  # a failed program costs progress, never a bound
                        if job.upper[task] or hint < 0:
                            if program is None or attempt:
                                program = UpperProgram(
                                    upper, frames, support, cuts, job.hints, hint
                                )
                            reply = replies[task] = program.solve(
                                belief + job.nudge * (not job.lower[task]), hint
                            )
                        else:
                            reply = as_hinted(frames, support, job.hints, hint)
                        if job.lower[task]:
                            lowers[task] = solve_lower(
                                lower, frames, support, belief, reply, cuts, covers
                            )
                        break
                    program = None
        leads = {task: lowers[task][1] for task in lowers if task in replies}
        return Found(
            self._watched(frames, job, cuts, replies) if job.keep and replies else None,
            self._played(frames, job, lowers) if job.keep and lowers else None,
            _with_tasks(leads) if leads else None,
        )

    def _offer(self, frames: Frames, job: Job) -> tuple[Cuts, Covers]:
        alpha, (beliefs, worth), alone = job.outlook
        least = -self.prohibitive
        value = worth[:, SURE].clip(least)
        usual = value[alone][value[alone] > least]
        level = float(usual.mean()) if len(usual) else 0.0
        bonus = value - np.bincount(
            beliefs.owner, beliefs.weight * value[alone][beliefs.items], len(value)
        )
        fitting = _fitting(frames.next_supports, beliefs, bonus > 1e-12 * self.unit, len(alone))
        cuts = Cuts(
            np.ascontiguousarray(alpha.T.clip(least) - level),
            good_nodes(frames, alpha),
            self.unit,
            job.slack,
            least / self.unit,
        )
        return cuts, Covers(
            beliefs, bonus, Ragged(*fitting), alone, value[alone] - level, job.favoured
        )

    def _watched(self, frames: Frames, job: Job, cuts: Cuts, replies: dict[int, Reply]) -> Watched:
        task = np.array(list(replies))
        guesses = join([reply.guesses for reply in replies.values()])
        nexts = join([reply.nexts for reply in replies.values()])
        nodes = ObserverNodes(
            frames.cells.take(job.support[task]), guesses, nexts, np.zeros_like(task)
        )
        fallback = fallback_node(frames, cuts.base)
        return Watched(task, nodes, alpha_vectors(frames.rules, nodes, fallback, job.outlook.alpha))

    def _played(
        self, frames: Frames, job: Job, lowers: dict[int, tuple[SwarmNodes, SuccessorBeliefs]]
    ) -> Played:
        parts = [plays for plays, _ in lowers.values()]
        task, nodes = np.repeat(list(lowers), [plays.beliefs.rows for plays in parts]), join(parts)
        ahead = job.outlook.points, len(job.outlook.alone)
        return Played(task, nodes, lower_values(frames.rules, nodes, *ahead))


def _on_support(frames: Frames, job: Job, task: int) -> Floats:
    states, entries = (
        frames.supports.row(job.support[task]),
        slice(*job.beliefs.start[task : task + 2]),
    )
    belief = np.zeros(len(states))
    belief[states.searchsorted(job.beliefs.items[entries])] = job.beliefs.weight[entries]
    return belief


def _with_tasks(leads: dict[int, SuccessorBeliefs]) -> tuple[Ints, SuccessorBeliefs]:
    return np.repeat(list(leads), [len(lead.gap) for lead in leads.values()]), join(
        list(leads.values())
    )


def _allow(deadline: float, *solvers: highspy.Highs) -> bool:
    """Give the solvers the time that is left, if any is. HiGHS counts all of a solver's runs."""
    left = deadline - time.perf_counter()
    for solver in solvers if left > 0 else ():
        solver.setOptionValue("time_limit", solver.getRunTime() + left)
    return left > 0
