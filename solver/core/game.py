"""What every family of games provides, so that all are solved, stored and verified alike."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import pyarrow as pa

from feint.solver.core.loop import Bounds, Stopping
from feint.solver.core.places import Place
from feint.solver.core.texts import digest


class JsonFile(NamedTuple):
    """A value of a game's document that is stored as a file of its own, as tables are."""

    content: Any


class Game(ABC):
    """An immutable, validated game."""

    kind: ClassVar[str]
    has_observer: ClassVar[bool] = False  # whose recall a window or a memory can limit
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
        return Stopping(gap)

    def work_left(self, facts: Mapping[str, Any]) -> int:
        """How many steps a result with these facts still lacks, even if its gap is closed."""
        return 0

    def __repr__(self) -> str:
        return f"<{self.kind} game {self.name!r}>"


class Answer(Protocol):
    """The policies that a method found, with what the family has to say about them."""

    def tables(self) -> Mapping[str, Callable[[], Iterator[pa.Table]]]:
        """How to make each table of the run folder, in one or more pieces."""

    def facts(self) -> dict[str, Any]:
        """The family's own fields of the result, as JSON values."""


class Family(NamedTuple):
    """How to read one kind of game, and to check and explain a stored result of it."""

    read: Callable[[dict[str, Any], Place, str], Game]  # from a document, its place and a name
    verify: Callable[[Any, Mapping[str, Any], Any], Bounds]  # from a game, a result and its tables
    meaning: Callable[[Any, Mapping[str, Any], Bounds], list[str]]
    example: str  # a built-in game that is solved in a moment
