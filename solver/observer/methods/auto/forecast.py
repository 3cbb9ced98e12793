"""Roughly how many seconds each method takes on one core, by which `auto` chooses.

Size gives the time of an iteration of regret, but not whether a game needs 20 of them or 20,000.
Its gap after a few dozen does. The constants are a fit to 540 seeded games: swarms, with and
without sensors, and tables. No clock is read, so a run can be repeated.
"""

from feint.solver.core.loop import Point
from feint.solver.observer.methods.belief.size import BeliefSize
from feint.solver.observer.model import Model
from feint.solver.observer.sequence_form.size import Size

USUAL = 250  # iterations of regret, before any have been seen
TELLING = 30  # iterations, after which the gap says how many more there will be
_PER_DECISION = 7.5e-9


def iterations(point: Point, gap: float) -> float:
    """How many regret needs in all, if its gap falls as the square of their number."""
    excess = point.relative_gap / gap if 1e4 * gap > point.relative_gap else 1e4
    return float(point.iteration * excess**0.5)


class Forecast:
    def __init__(self, model: Model) -> None:
        stages = model.stages
        successors = sum(len(s.chance) for s in stages) / sum(len(s.reward) for s in stages)
        self._spread = max(successors / 4, 1)  # the work of a move, where it has many successors
        self._crowd = max(sum(s.states for s in stages) / sum(s.observations for s in stages), 1)
        self._stages = len(stages)

    def iteration(self, size: Size) -> float:
        """Of regret."""
        return 4e-5 + _PER_DECISION * (self._spread * size.decisions + _guessing(size) / 5)

    def tree_within(self, seconds: float) -> float:
        """The decisions of the largest tree that regret usually solves in this time."""
        return seconds / USUAL / _PER_DECISION / self._spread

    def lp(self, size: Size) -> float:
        columns = self._spread * size.decisions + _guessing(size)
        return float(3e-3 + 2.5e-5 * columns * (1 + columns / 20_000) ** 0.7)

    def belief(self, size: BeliefSize, iterations: float) -> float:
        """A game that takes regret many iterations needs many beliefs too, and so does one whose
        observations leave many states possible."""
        sweep = self._spread * size.decisions**0.75 * self._stages**0.5
        return float(2e-4 * sweep * self._crowd**2 * iterations ** (1 / 3))


def _guessing(size: Size) -> float:
    """The observer's choices, which count for more where they are weighed on many states."""
    return size.choices * max(size.slots / max(size.infosets, 1) / 4, 1)
