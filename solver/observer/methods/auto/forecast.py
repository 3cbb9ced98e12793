"""Roughly how many seconds each method takes on one core, by which `auto` chooses.

Size gives the time of an iteration of regret, but not whether a game needs 20 of them or 20,000.
Its gap after a few dozen does. No clock is read, so a run can be repeated.
benchmarks/fits/auto.py fits the constants, and only their ratios matter to a choice.
"""

from typing import NamedTuple

from feint.solver.core.loop import Point
from feint.solver.observer.methods.belief.size import BeliefSize
from feint.solver.observer.model import Model
from feint.solver.observer.sequence_form.size import Size

USUAL = 250  # iterations of regret, before any have been seen
TELLING = 30  # iterations, after which the gap says how many more there will be


class Constants(NamedTuple):
    """Seconds, and the powers at which they grow."""

    per_iteration: float = 4e-5
    per_decision: float = 7.5e-9
    per_program: float = 3e-3
    per_column: float = 2.5e-5
    column_power: float = 0.7
    per_stage: float = 8e-3
    per_sweep: float = 2.5e-5
    decision_power: float = 0.75
    stage_power: float = 0.5
    crowd_power: float = 2.0  # of the states for each observation
    iteration_power: float = 1 / 3


IN_USE = Constants()


def iterations(point: Point, gap: float) -> float:
    """How many regret needs in all, if its gap falls as the square of their number."""
    excess = point.relative_gap / gap if 1e4 * gap > point.relative_gap else 1e4
    return float(point.iteration * excess**0.5)


class Forecast:
    def __init__(self, model: Model, constants: Constants = IN_USE) -> None:
        self._fit, stages = constants, model.stages
        successors = sum(len(s.chance) for s in stages) / sum(len(s.reward) for s in stages)
        self._spread = max(successors / 4, 1)  # the work of a move, where it has many successors
        self._crowd = max(sum(s.states for s in stages) / sum(s.observations for s in stages), 1)
        self._stages = len(stages)

    def iteration(self, size: Size) -> float:
        """Of regret."""
        work = self._spread * size.decisions + _guessing(size) / 5
        return self._fit.per_iteration + self._fit.per_decision * work

    def tree_within(self, seconds: float) -> float:
        """The decisions of the largest tree that regret usually solves in this time."""
        return seconds / USUAL / self._fit.per_decision / self._spread

    def lp(self, size: Size) -> float:
        fit, columns = self._fit, self._spread * size.decisions + _guessing(size)
        each = fit.per_column * (1 + columns / 20_000) ** fit.column_power
        return float(fit.per_program + each * columns)

    def belief(self, size: BeliefSize, iterations: float) -> float:
        """A game that takes regret many iterations needs many beliefs too, and so does one whose
        observations leave many states possible."""
        fit = self._fit
        sweep = self._spread * size.decisions**fit.decision_power * self._stages**fit.stage_power
        sweeps = self._crowd**fit.crowd_power * iterations**fit.iteration_power
        return float(fit.per_stage * self._stages + fit.per_sweep * sweep * sweeps)


def _guessing(size: Size) -> float:
    """The observer's choices, which count for more where they are weighed on many states."""
    return size.choices * max(size.slots / max(size.infosets, 1) / 4, 1)
