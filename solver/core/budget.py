"""The time and memory that a whole command may take, reading and writing included.

A command ends within its time limit plus 10 seconds or 10%, whichever is more. Work that cannot
stop halfway, such as reading a file or writing the policies, is forecast from its size, and refused
before it begins if it would not fit.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from feint.solver.core.errors import TooLargeError
from feint.solver.core.units import format_bytes

BRIEF = 2.0  # seconds of work that are never refused, and that a signal may wait for


def grace(time_limit: float) -> float:
    """The seconds that work may go on past a time limit. Starting and exiting take the rest."""
    return max(10, time_limit / 10) - BRIEF


class Overhead(NamedTuple):
    """The seconds that a method is forecast to take besides its iterations."""

    start: float = 0.0
    finish: float = 0.0  # to save its state and hand over its policies
    write: float = 0.0  # to store those as tables

    @classmethod
    def at_rates(
        cls, rates: Sequence[Sequence[float]], terms: Sequence[Sequence[float]]
    ) -> "Overhead":
        """Each field is the sum of its terms, each times its rate in seconds."""
        rows = zip(rates, terms, strict=True)
        return cls(*(sum(rate * term for rate, term in zip(*row, strict=True)) for row in rows))


@dataclass(frozen=True)
class Budget:
    time_limit: float = math.inf
    ram: float = math.inf
    began: float = field(default_factory=time.perf_counter)
    held: list[float] = field(default_factory=list)  # the bytes of each `hold` so far

    @property
    def end(self) -> float:
        """When the work must be done, on the clock of time.perf_counter."""
        return self.began + self.time_limit + grace(self.time_limit)

    def allows(self, seconds: float) -> bool:
        return seconds <= max(self.end - time.perf_counter(), BRIEF)

    def require(self, work: str, seconds: float, ram: float = 0) -> None:
        """Refuse work that is forecast to pass either limit."""
        if (ram := ram + sum(self.held)) > self.ram:
            raise TooLargeError(
                f"{work} needs about {format_bytes(int(ram))} of RAM, and "
                f"{format_bytes(int(self.ram))} is allowed; raise --max-ram, or use a smaller game"
            )
        if not self.allows(seconds):
            raise TooLargeError(
                f"{work} takes about {seconds:,.0f} s, and the time limit is "
                f"{self.time_limit:g} s; raise --time-limit, or use a smaller game"
            )

    def hold(self, work: str, seconds: float, ram: float) -> None:
        """Require work whose memory later work cannot count on, as Python seldom gives it back."""
        self.require(work, seconds, ram)
        self.held.append(ram)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Make this the budget that `current` gives, unless the caller's is already."""
        token = _CURRENT.set(_CURRENT.get() or self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_CURRENT: ContextVar[Budget | None] = ContextVar("budget", default=None)


def current() -> Budget:
    """The budget of the command that is running. Outside one there is no limit."""
    return _CURRENT.get() or Budget()
