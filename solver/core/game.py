"""What every family of games provides, so that one pipeline can solve, store and verify them."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import pyarrow as pa

from feint.solver.core.arrays import Floats
from feint.solver.core.budget import Overhead
from feint.solver.core.hosts import Host
from feint.solver.core.loop import Method, Point, Stopping
from feint.solver.core.texts import digest


class JsonFile(NamedTuple):
    """A value of a game's document that is stored as a file of its own, as tables are."""

    content: Any


class Game(ABC):
    """An immutable, validated game."""

    kind: ClassVar[str]
    name: str
    overrides: Mapping[str, str] = {}  # what replaced keys of its file or example, for the record

    @abstractmethod
    def document(self) -> dict[str, Any]:
        """The keys of a game file, with an Arrow table or a JsonFile where it names a file."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes when the game does, and not with its file's name or layout."""
        parts = {
            key: digest(value) if isinstance(value, pa.Table) else value
            for key, value in self.document().items()
        }
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    @property
    def rounding(self) -> float:
        """By how much two computations of one bound may differ, however near to 0 it is."""
        return 1e-13

    @property
    def widest_margin(self) -> float:
        """The most that a stored run may have added to a bound for rounding."""
        return self.rounding

    def stopping(self, gap: float) -> Stopping:
        """The rule for convergence: `game.stopping(gap).closed(bounds)` depends on nothing else."""
        return Stopping(gap, floor=1e-3 * gap)

    def __repr__(self) -> str:
        return f"<{self.kind} game {self.name!r}>"


class Answer(Protocol):
    """The policies that a method found, with what the family has to say about them."""

    def tables(self) -> Mapping[str, Callable[[], Iterator[pa.Table]]]:
        """How to make each table of the run folder, in one or more pieces."""

    def facts(self) -> dict[str, Any]:
        """The family's own fields of the result, as JSON values."""


class Solver(Method, Protocol):
    """A method that can be checkpointed, and can hand over its policies."""

    def save(self) -> Iterator[tuple[str, Floats]]:
        """All that is needed to go on, as named arrays that do not depend on the host's size."""

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        """Go on from what `save` gave. The bounds are proven again, not taken on trust."""

    def answer(self, gather: bool) -> Answer:
        """The policies behind the last certified bounds. This ends the method.

        Unless `gather` is set, the answer may read from the workers and last only as they do.
        """


class Measure(NamedTuple):
    """A game and its size, as numbers and in a few lines."""

    figures: dict[str, Any]
    lines: list[str]


@dataclass(frozen=True)
class Plan:
    """How a game will be solved, once it is known to fit."""

    method: str
    params: dict[str, str]  # what else says which game the bounds will be about
    size: Measure
    useful_threads: int  # how many would pay, were there cores for them
    most_workers: int | None  # set where the method cannot be divided among more
    start: Callable[[Host], Solver]
    # Tables beside the game that are needed to plan the same run again.
    inputs: Mapping[str, Callable[[], Iterator[pa.Table]]] = field(default_factory=dict)
    overhead: Overhead = field(default_factory=Overhead)
    # Set while the method is open. From its bounds, the plan to go on with, once that is clear.
    review: Callable[[Point], "Plan | None"] | None = None
    # In place of `start` where the user left the method open: it goes on if this one stalls.
    start_with_fallback: Callable[[Host], Solver] | None = None
