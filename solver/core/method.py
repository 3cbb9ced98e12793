"""What a method is: an object that sizes a game, plans its solve and starts a solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import pyarrow as pa

from feint.solver.core.arrays import Floats
from feint.solver.core.budget import Overhead
from feint.solver.core.game import Answer
from feint.solver.core.hosts import Host, ThreadHost
from feint.solver.core.loop import Iterative, Point, Stopping
from feint.solver.core.settings import Settings


class Solver(Iterative, Protocol):
    """A method at work. It can be checkpointed, and can hand over its policies."""

    history: Sequence[Point] = ()  # its bounds so far, if it iterated as it was started

    def save(self) -> Iterator[tuple[str, Floats]]:
        """All that is needed to go on, as named arrays that do not depend on the host's size."""

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        """Go on from what `save` gave. The bounds are proven again, not taken on trust."""

    def answer(self, gather: bool) -> Answer:
        """The policies behind the last certified bounds. This ends the solver.

        Unless `gather` is set, the answer may read from the workers and last only as they do.
        """

    def sources(self) -> Sequence[str]:
        """If it runs other methods: the names of those whose policies prove its bounds."""
        return ()


class Measure(NamedTuple):
    """A game and its size, as numbers and in a few lines."""

    figures: dict[str, Any]
    lines: list[str]


@dataclass(frozen=True)
class Plan:
    """What a solve will need, once the game is known to fit."""

    method: str
    params: dict[str, str]  # what else says which game the bounds will be about
    overhead: Overhead
    useful_threads: int = 1  # how many would pay, were there cores for them
    most_workers: int | None = None  # set where the work cannot be divided, even among threads
    local: type[ThreadHost] = ThreadHost  # the kind of host for the workers of one process
    gpu: bool = False  # whether each process needs one
    # Tables beside the game that are needed to plan the same run again.
    inputs: Mapping[str, Callable[[], Iterator[pa.Table]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Runtime:
    """What a run lends to the method that it starts. By default that is one thread."""

    host: Callable[[Plan], Host] = lambda plan: ThreadHost()  # it replaces any host given before
    local_host: Callable[[Plan], Host] | None = None  # set where `host` would start Ray workers
    stopping: Stopping = field(default_factory=lambda: Stopping(gap=0))
    tell: Callable[[Iterable[str]], None] = lambda lines: None
    spent: int = 0  # the run's iterations that went to earlier methods


class Method(ABC):
    """One way to solve a game under some settings. Nothing is built until it is asked for."""

    name: ClassVar[str]
    takes: ClassVar[tuple[str, ...]] = ()  # of the settings in `Settings.SPECIAL`
    most_workers: ClassVar[int | None] = None
    leaves_gap: ClassVar[bool] = False  # whether it usually ends with its gap open

    def __init__(self, game: Any, settings: Settings) -> None:
        self.game, self.settings = game, settings

    @property
    @abstractmethod
    def size(self) -> Measure:
        """The game's size for this method, whether it fits or not."""

    @property
    @abstractmethod
    def plan(self) -> Plan:
        """Raises TooLargeError, before anything large is allocated, if the game does not fit."""

    @abstractmethod
    def start(self, runtime: Runtime) -> Solver:
        """A new solver. A method that chooses among others may change its `plan` here."""

    def offer(self, refused: "Method") -> str | None:
        """How this method could solve a game that is too large for `refused`."""
        return None

    def resume_as(self, name: str) -> None:  # noqa: B027
        """Make no choice again: the run that is being resumed began with this method."""
