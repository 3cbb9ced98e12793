"""Roughly how many seconds each method takes on one core, by which `auto` chooses.

Size gives the time of an iteration of regret, but not whether a game needs 20 of them or 20,000.
Its gap after a few dozen does. The constants are a fit to 540 seeded games: swarms, with and
without sensors, and tables. No clock is read, so a run can be repeated.
"""

from feint.solver.belief.size import BeliefSize
from feint.solver.explicit.size import Size
from feint.solver.loop import Point
from feint.solver.observer.model import Model

USUAL = 250  # iterations of regret, before any have been seen
TELLING = 30  # iterations, after which the gap says how many more there will be
_PER_DECISION = 7.5e-9


def iteration_seconds(size: Size) -> float:
    return 4e-5 + _PER_DECISION * size.decisions


def decisions_within(seconds: float) -> float:
    """Of the largest tree that regret usually solves in this time."""
    return seconds / USUAL / _PER_DECISION


def iterations(point: Point, gap: float) -> float:
    """How many regret needs in all, if its gap falls as the square of their number."""
    excess = point.relative_gap / gap if 1e4 * gap > point.relative_gap else 1e4
    return float(point.iteration * excess**0.5)


def lp_seconds(size: Size) -> float:
    return 3e-3 + 2.5e-5 * (size.decisions + size.choices)


def belief_seconds(model: Model, size: BeliefSize, iterations: float) -> float:
    """A game that takes regret many iterations needs many beliefs too, and so does a game whose
    observations leave many states possible."""
    stages = model.stages
    crowd = max(sum(s.states for s in stages) / sum(s.observations for s in stages), 1)
    return float(
        2e-4 * size.decisions**0.75 * len(stages) ** 0.5 * crowd**2 * iterations ** (1 / 3)
    )
