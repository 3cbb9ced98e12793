"""The one loop that drives every method, so that stopping and progress attach once."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from enum import StrEnum
from typing import NamedTuple, Protocol


class Status(StrEnum):
    """Why a run stopped."""

    CONVERGED = "converged"
    TIME_LIMIT = "time_limit"
    ITERATION_LIMIT = "iteration_limit"
    STALLED = "stalled"
    INTERRUPTED = "interrupted"
    INFEASIBLE = "infeasible"


class Bounds(NamedTuple):
    """An interval that holds the value of the game."""

    lower: float
    upper: float

    @property
    def gap(self) -> float:
        return 0.0 if self.lower == self.upper else self.upper - self.lower

    @property
    def relative_gap(self) -> float:
        if self.gap in (0.0, math.inf):
            return self.gap
        return self.gap / max(abs(self.lower), abs(self.upper))

    def text(self, digits: int = 7) -> tuple[str, str]:
        """Both ends, rounded outwards so that what is printed is still proven."""
        lower = Context(digits, ROUND_FLOOR).create_decimal(self.lower)
        upper = Context(digits, ROUND_CEILING).create_decimal(self.upper)
        return f"{float(lower):.{digits}g}", f"{float(upper):.{digits}g}"


class Point(NamedTuple):
    """The best bounds after some iterations, and the seconds of solving that they took."""

    iteration: int
    seconds: float
    lower: float
    upper: float

    @property
    def gap(self) -> float:
        return Bounds(self.lower, self.upper).gap

    @property
    def relative_gap(self) -> float:
        return Bounds(self.lower, self.upper).relative_gap


class Iterative(Protocol):
    """An algorithm in progress. It keeps the policies that achieve its best bounds."""

    iterations: int
    stalled: str | None  # why further steps would not help, once that is so

    def step(self) -> bool:
        """Do a short piece of work, and say whether it is worth certifying now."""

    def certify(self) -> Bounds:
        """The best bounds proven so far. Called at any time, also before the first step."""


@dataclass(frozen=True)
class Stopping:
    """When to stop.

    Two absolute gaps count as closed too: `floor` whatever the value, and `around_zero()` for
    bounds that hold 0, whose relative gap is never under 1.
    """

    gap: float
    floor: float = 0.0
    deadline: Callable[[], float] = lambda: math.inf  # on the clock of time.perf_counter
    max_iterations: float = math.inf
    interrupted: Callable[[], bool] = lambda: False
    around_zero: Callable[[], float] = lambda: 0.0

    def closed(self, point: Point | Bounds) -> Status | None:
        """The status that these bounds earn by themselves."""
        if point.lower == math.inf:
            return Status.INFEASIBLE
        if point.gap <= self.floor or point.relative_gap <= self.gap:
            return Status.CONVERGED
        if point.lower <= 0 <= point.upper and point.gap <= self.around_zero():
            return Status.CONVERGED
        return None

    def cut_short(self, solver: Iterative) -> Status | None:
        """The reason to stop with the gap still open."""
        if self.interrupted():
            return Status.INTERRUPTED
        if solver.stalled:
            return Status.STALLED
        if solver.iterations >= self.max_iterations:
            return Status.ITERATION_LIMIT
        if time.perf_counter() >= self.deadline():
            return Status.TIME_LIMIT
        return None


def iterate(
    solver: Iterative,
    stopping: Stopping,
    report: Callable[[Point], None] = lambda point: None,
    earlier: Sequence[Point] = (),
    pause: Callable[[Sequence[Point]], None] = lambda history: None,
) -> tuple[Status, tuple[Point, ...]]:
    """Step a solver until it must stop. The last point of the history is its final bounds.

    `earlier` is the history of a solver that has begun. `pause` is called before each step,
    when the solver can be saved.
    """
    began = time.perf_counter() - (earlier[-1].seconds if earlier else 0)
    history, reason = list(earlier), None
    while True:
        bounds = solver.certify()
        point = Point(solver.iterations, time.perf_counter() - began, *bounds)
        if reason or not history or history[-1]._replace(seconds=point.seconds) != point:
            history.append(point)  # unless it only repeats where `earlier` ended
        report(history[-1])
        if status := stopping.closed(history[-1]) or reason or stopping.cut_short(solver):
            return status, tuple(history)
        pause(history)
        while not (solver.step() or (reason := stopping.cut_short(solver))):
            pause(history)
