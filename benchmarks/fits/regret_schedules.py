"""`python -m benchmarks.fits.regret_schedules [TRIES]` searches for regret's two schedules.

A schedule's score is the geometric mean of the iterations that it needs on seeded games, so no
clock is read. Each try changes the best schedule so far at random, starting from the one in use.
The winner should replace that one only if it also wins on the games that the search did not see.
"""

from statistics import geometric_mean

import numpy as np
import typer

from feint.experiments.examples.catalogue import example
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.settings import Settings
from feint.solver.observer.methods.explicit.regret import (
    TREES,
    WINDOWS,
    RegretMatching,
    RegretSchedule,
)
from feint.solver.observer.methods.explicit.solver import Problem
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.recall import Recall
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.memory_graph import window_graph

_GAP, _MOST_ITERATIONS = 1e-4, 3000
_CFR_PLUS = RegretSchedule(alpha=20, keep_negative=0, gamma=1, optimism=0, revisit=1)


def problem(seed: int, tree: bool) -> Problem:
    """A terrain or, for one seed in four, a mesh."""
    rng = np.random.default_rng(seed)
    horizon, agents = int(rng.integers(3, 5) if tree else rng.integers(6, 11)), rng.integers(2, 4)
    loss = 0.1 if agents == 2 and not tree and rng.random() < 0.5 else 0.0  # losses add many states
    shape = {"agents": int(agents), "horizon": horizon, "loss": loss}
    game = example("terrain", seed=seed, **shape) if seed % 4 else example("mesh", **shape)
    assert isinstance(game, ObserverGame)
    window = None if tree else int(rng.integers(1, 3))
    return Problem(
        model=game.model,
        recall=Recall(window, None),
        graph=window_graph(game.model, window or horizon + 1, Brancher()),
        settings=Settings(gap=_GAP, max_iterations=_MOST_ITERATIONS),
    )


def iterations(schedule: RegretSchedule, problem: Problem) -> int:
    solver = RegretMatching(problem, ThreadHost())
    solver.schedule, bounds = schedule, solver.certify()
    while bounds.relative_gap > _GAP and solver.iterations < _MOST_ITERATIONS:
        if solver.step():
            bounds = solver.certify()
    return max(solver.iterations, 1)


def score(schedule: RegretSchedule, problems: list[Problem]) -> float:
    return geometric_mean(iterations(schedule, problem) for problem in problems)


def neighbour(schedule: RegretSchedule, rng: np.random.Generator) -> RegretSchedule:
    """`revisit` stays: it trades iterations against their cost, which the score leaves out."""

    def moved(value: float, spread: float, low: float, high: float) -> float:
        return round(float(np.clip(rng.normal(value, spread), low, high)), 2)

    return schedule._replace(
        alpha=moved(schedule.alpha, 0.5, 0.5, 8),
        keep_negative=moved(schedule.keep_negative, 0.15, 0, 0.9),
        gamma=moved(schedule.gamma, 1, 1, 8),
        optimism=moved(schedule.optimism, 0.15, 0, 1),
    )


def main(tries: int = typer.Argument(100), games: int = 40) -> None:
    rng = np.random.default_rng(0)
    for name, in_use, tree in (("TREES", TREES, True), ("WINDOWS", WINDOWS, False)):
        drawn = [problem(seed, tree) for seed in range(2 * games)]
        seen, unseen = drawn[:games], drawn[games:]
        best = score(in_use, seen), in_use
        for _ in range(tries):
            tried = neighbour(best[1], rng)
            best = min(best, (score(tried, seen), tried))
        for role, schedule in (("in use", in_use), ("found", best[1]), ("CFR+", _CFR_PLUS)):
            scores = f"{score(schedule, seen):.0f} seen, {score(schedule, unseen):.0f} unseen"
            print(f"{name}, {role}: {scores}: {schedule}", flush=True)


if __name__ == "__main__":
    typer.run(main)
