"""A worker of the belief method. It does backups, and keeps nothing between calls."""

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
    ObserverNodes,
    SwarmNodes,
    alpha_vectors,
    lower_values,
)
from feint.solver.observer.methods.belief.lower import NextValues, solve_lower
from feint.solver.observer.methods.belief.records import join
from feint.solver.observer.methods.belief.shapes import ProgramShapes, program_shapes
from feint.solver.observer.methods.belief.stage_bounds import (
    AlphaVectors,
    SuccessorBeliefs,
    SwarmValues,
    ValueToGo,
)
from feint.solver.observer.methods.belief.upper import (
    TOLERANCE,
    NextAlphas,
    UpperProgram,
    UpperSolution,
    earlier_solution,
)
from feint.solver.observer.model import Stage

# The programs are small, well scaled and solved by the thousand, so set-up is most of their cost.
_QUICK: dict[str, str | float] = {
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "simplex_unscaled_solution_strategy": 0,
    "simplex_dual_edge_weight_strategy": 0,
    "rebuild_refactor_solution_error_tolerance": 0.0,
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
    "simplex_iteration_limit": 100_000,
}
OPTIONS = [_QUICK, {}]  # a second try has HiGHS's own safeguards


class Backups(NamedTuple):
    """The backups that are wanted at one stage."""

    stage: int
    upper: Ints  # belief points
    lower: Ints  # belief points; where there is no upper backup, the warm start stands in for it
    shown: Flags  # [observation] whether the best swarm controller shows it
    keep_nodes: bool = True  # or only the successor beliefs
    perturbation: float = 0.0  # mass added to every state, where there is only an upper backup


class BackupJob(NamedTuple):
    """Backups with all that a worker needs for them. A *task* is one of their belief points."""

    wanted: Backups
    ahead: ValueToGo
    point: Ints  # [task]
    beliefs: Distributions  # [task]
    support: Ints  # [task]
    earlier: ObserverNodes
    warm_start: Ints  # [task] one of `earlier`, or -1
    batches: Ragged  # batch -> tasks with one support, which share an upper program
    worker: Ints  # [batch]
    sweep: int
    slack: float  # as in `NextAlphas`
    seconds: float  # after which the remaining tasks are dropped


class BackupResults(NamedTuple):
    observer: AlphaVectors | None = None
    swarm: SwarmValues | None = None
    successors: SuccessorBeliefs | None = None


class BeliefWorker:
    def __init__(
        self, rank: int, workers: int, stages: Sequence[Stage], unit: float, prohibitive: float
    ) -> None:
        self.rank, self.unit, self.prohibitive = rank, unit, prohibitive
        self.shapes = program_shapes(stages)
        self.solvers = [  # for each try, an upper and a lower one
            [highs.new_solver(solver="simplex", **options) for _ in range(2)] for options in OPTIONS
        ]

    def back_up(self, job: BackupJob) -> BackupResults:
        shapes, deadline = self.shapes[job.wanted.stage], time.perf_counter() + job.seconds
        batches = np.flatnonzero(job.worker == self.rank).tolist()
        if not batches:
            return BackupResults()
        backups = _StageBackups(shapes, job, *self._scaled(shapes, job))
        for batch in batches:
            backups.program = None
            for task in job.batches.row(batch).tolist():
                for solvers in self.solvers:
                    with suppress(SolverError):  # a failed program costs progress, never a bound
                        if _allow_until(deadline, *solvers):
                            backups.solve(task, *solvers)
                        break
                    backups.program = None
        keep = job.wanted.keep_nodes
        return BackupResults(
            observer=backups.alpha_vectors() if keep and backups.uppers else None,
            swarm=backups.swarm_values() if keep and backups.lowers else None,
            successors=join(backups.successors),
        )

    def _scaled(self, shapes: ProgramShapes, job: BackupJob) -> tuple[NextAlphas, NextValues]:
        """The value to go with prohibitive costs capped, and counted from the corners' mean."""
        ahead, beliefs, least = job.ahead, job.ahead.beliefs, -self.prohibitive
        value = ahead.lower.value.clip(least)
        corners = value[ahead.corner]
        level = float(corners[corners > least].mean()) if (corners > least).any() else 0.0
        excess = value - np.bincount(
            beliefs.owner, beliefs.weight * corners[beliefs.items], len(value)
        )
        useful = excess > 1e-12 * self.unit  # more than rounding
        return NextAlphas(
            alpha=np.ascontiguousarray(ahead.alpha.T.clip(least) - level),
            base=base_nodes(shapes, ahead.alpha),
            unit=self.unit,
            slack=job.slack,
            least_gain=least / self.unit,
        ), NextValues(
            beliefs=beliefs,
            excess=excess,
            candidates=_within(shapes.next_supports, beliefs, useful, len(corners)),
            corner=ahead.corner,
            corner_value=corners - level,
        )


class _StageBackups:
    """One worker's backups in one job, by task."""

    def __init__(
        self, shapes: ProgramShapes, job: BackupJob, alphas: NextAlphas, values: NextValues
    ) -> None:
        self.shapes, self.job, self.alphas, self.values = shapes, job, alphas, values
        self.upper_at = set(job.wanted.upper.tolist())
        self.lower_at = set(job.wanted.lower.tolist())
        self.program: UpperProgram | None = None  # of the present batch
        self.uppers: dict[int, UpperSolution] = {}
        self.lowers: dict[int, SwarmNodes] = {}
        self.successors: list[SuccessorBeliefs] = []

    def solve(self, task: int, upper_solver: highspy.Highs, lower_solver: highspy.Highs) -> None:
        shapes, job, alphas = self.shapes, self.job, self.alphas
        point, support, warm = job.point[task], job.support[task], job.warm_start[task]
        belief = _dense(job.beliefs, task, shapes.supports.row(support))
        if point in self.upper_at or warm < 0:
            if self.program is None:
                self.program = UpperProgram(
                    upper_solver, shapes, support, alphas, job.earlier, warm
                )
            perturbation = 0.0 if point in self.lower_at else job.wanted.perturbation
            upper = self.uppers[task] = self.program.solve(belief + perturbation, warm)
        else:
            upper = earlier_solution(shapes, support, job.earlier, warm)
        if point in self.lower_at:
            self.lowers[task], successors = solve_lower(
                lower_solver, shapes, support, belief, job.wanted.shown, upper, alphas, self.values
            )
            successors.source[:] = point
            if task in self.uppers:
                self.successors.append(successors)

    def alpha_vectors(self) -> AlphaVectors:
        shapes, job, task = self.shapes, self.job, np.array(list(self.uppers))
        nodes = ObserverNodes(
            replies=shapes.cells.take(job.support[task]),
            guesses=join([upper.guesses for upper in self.uppers.values()]),
            transitions=join([upper.transitions for upper in self.uppers.values()]),
            fallback=np.zeros_like(task),
        )
        fallback, used = fallback_node(shapes, self.alphas.base), np.full(len(task), job.sweep)
        alpha = alpha_vectors(shapes.stage, nodes, fallback, job.ahead.alpha)
        return AlphaVectors(nodes=nodes, alpha=alpha, point=job.point[task], used=used)

    def swarm_values(self) -> SwarmValues:
        job, ahead, parts = self.job, self.job.ahead, list(self.lowers.values())
        point = job.point[list(self.lowers)].repeat([part.beliefs.rows for part in parts])
        nodes, used = join(parts), np.full(len(point), job.sweep)
        lower = lower_values(
            self.shapes.stage, nodes, ahead.beliefs, ahead.lower, len(ahead.corner)
        )
        nodes.transitions.items[:] = ahead.node[nodes.transitions.items]
        return SwarmValues(
            nodes=nodes, lower=lower, key=nodes.beliefs.keys(), point=point, used=used
        )


def fallback_node(shapes: ProgramShapes, base: Ints) -> ObserverNodes:
    """A node that replies to every observation with its usual guess and its base node."""
    return ObserverNodes(
        replies=Ragged.single(np.arange(shapes.stage.observations)),
        guesses=Distributions.pure(shapes.usual_guess),
        transitions=Distributions.pure(base[shapes.next_support]),
        fallback=np.zeros(1, np.int64),
    )


def base_nodes(shapes: ProgramShapes, next_alpha: Floats) -> Ints:
    """[next support] the observer node with the least mean α on it."""
    return _least_sums(shapes.next_supports, np.ascontiguousarray(next_alpha.T))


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


@kernel
def _within(supports: Ragged, beliefs: Distributions, wanted: Flags, states: int) -> Ragged:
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
    return Ragged(start, found[:n])


def _dense(beliefs: Distributions, row: int, states: Ints) -> Floats:
    """One belief as a vector over some states, which include all of its own."""
    entries, belief = slice(*beliefs.start[row : row + 2]), np.zeros(len(states))
    belief[states.searchsorted(beliefs.items[entries])] = beliefs.weight[entries]
    return belief


def _allow_until(deadline: float, *solvers: highspy.Highs) -> bool:
    """Give the solvers the time that is left, if any is. HiGHS counts all of a solver's runs."""
    left = deadline - time.perf_counter()
    for solver in solvers if left > 0 else ():
        solver.setOptionValue("time_limit", solver.getRunTime() + left)
    return left > 0
