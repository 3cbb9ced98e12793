"""What a solve ends with, whichever family and method it was."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from feint.solver.core.game import Answer, Game
from feint.solver.core.loop import Bounds, Point, Status
from feint.solver.core.units import finite


class Tables(Mapping[str, pa.Table]):
    """Arrow tables by name, each made or read when it is first wanted."""

    def __init__(self, makers: Mapping[str, Callable[[], Iterator[pa.Table]]]) -> None:
        self._makers = makers
        self._made: dict[str, pa.Table] = {}

    def __getitem__(self, name: str) -> pa.Table:
        if name not in self._made:
            self._made[name] = pa.concat_tables(self._makers[name]())
        return self._made[name]

    def pieces(self, name: str) -> Iterator[pa.Table]:
        """A table's rows in order, without holding all of them."""
        return iter([self._made[name]]) if name in self._made else self._makers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """Proven bounds, how they were reached, and the policies that prove them."""

    game: Game
    status: Status
    lower: float
    upper: float
    method: str
    iterations: int
    build_seconds: float
    solve_seconds: float
    settings: Mapping[str, Any] = field(repr=False)
    size: Mapping[str, Any] = field(repr=False)
    history: tuple[Point, ...] = field(repr=False)
    answer: Answer = field(repr=False)
    stalled: str | None = field(default=None, repr=False)  # a stored answer holds it as a fact

    @property
    def reason(self) -> str | None:
        """Why the method stalled, or why the game is infeasible."""
        return self.stalled or self.answer.facts().get("reason")

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.lower, self.upper)

    @property
    def gap(self) -> float:
        """upper - lower."""
        return self.history[-1].gap

    @cached_property
    def tables(self) -> Tables:
        """The policies and the occupancy measure, as the run folder holds them."""
        return Tables(self.answer.tables())

    def summary(self) -> dict[str, Any]:
        """The result as strict JSON values. An infinite bound is None."""
        return {
            "game": self.game.name,
            "status": str(self.status),
            "lower": finite(self.lower),
            "upper": finite(self.upper),
            "method": self.method,
            "iterations": self.iterations,
            "build_seconds": self.build_seconds,
            "solve_seconds": self.solve_seconds,
            **self.answer.facts(),
            **({"reason": self.stalled} if self.stalled else {}),
        }
