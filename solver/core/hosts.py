"""Where workers run. A worker is a plain object that holds one share of a method's state.

The driver runs a *program* on all workers at once: a module-level function whose first argument
is the worker. A program that has to talk to the other workers is a generator. It yields an outbox
with one vector of floats for each worker, and is sent an inbox with one from each.
"""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, TypeVar

from feint.solver.core.arrays import Floats

_Result = TypeVar("_Result")

Mail = Sequence[Floats]
Exchange = Generator[Mail, Mail, _Result]


class Host(Protocol):
    """A fixed number of workers, on threads or on a cluster."""

    size: int

    def start(self, factory: Callable[..., Any], *args: Any) -> None:
        """Make each worker where it will live, as `factory(rank, size, *args)`."""

    def run(self, program: Callable[..., Any], *args: Any) -> list[Any]:
        """Run `program(worker, *args)` on all workers, and return their results by rank."""

    def deal(self, task: Callable[[Any, Any], Any], items: Sequence[Any]) -> list[Any]:
        """Run `task(worker, items[rank])`, which exchanges nothing, on each worker."""


class Pause(NamedTuple):
    """What a program did until it next stopped: it returned a result, or yielded an outbox."""

    finished: bool
    value: Any


class ThreadHost:
    """Workers on threads of this process. The first runs on the calling thread."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(max(1, size - 1), thread_name_prefix="feint")
        self._workers: list[Any] = []
        self._running: list[Any] = []

    def start(self, factory: Callable[..., Any], *args: Any) -> None:
        self.start_share(0, self.size, factory, *args)

    def run(self, program: Callable[..., Any], *args: Any) -> list[Any]:
        pauses = self.begin(program, *args)
        while not pauses[0].finished:
            pauses = self.resume(list(zip(*(pause.value for pause in pauses), strict=True)))
        return [pause.value for pause in pauses]

    def deal(self, task: Callable[[Any, Any], Any], items: Sequence[Any]) -> list[Any]:
        return self._each(lambda i: task(self._workers[i], items[i]))

    def start_share(self, first: int, total: int, factory: Callable[..., Any], *args: Any) -> None:
        """Make the workers ranked from `first` on, in a team that other processes complete."""
        self._workers = []  # let go of the previous team's memory first
        self._workers = self._each(lambda i: factory(first + i, total, *args))

    def begin(self, program: Callable[..., Any], *args: Any) -> list[Pause]:
        """Run a program until its first exchange."""
        self._running = [None] * self.size

        def begin_one(i: int) -> Pause:
            self._running[i] = result = program(self._workers[i], *args)
            return _advance(result, None) if isinstance(result, Generator) else Pause(True, result)

        return self._each(begin_one)

    def resume(self, inboxes: Sequence[Mail]) -> list[Pause]:
        """Deliver the mail, and run the program until its next exchange."""
        return self._each(lambda i: _advance(self._running[i], inboxes[i]))

    def _each(self, task: Callable[[int], _Result]) -> list[_Result]:
        others = [self._pool.submit(task, i) for i in range(1, self.size)]
        return [task(0), *(future.result() for future in others)]


def _advance(program: Generator[Mail, Any, Any], inbox: Mail | None) -> Pause:
    try:
        return Pause(False, program.send(inbox))
    except StopIteration as stop:
        return Pause(True, stop.value)
