"""Where a shard keeps its arrays and does its passes: here the CPU, and in `gpu.py` a GPU.

A pass is done in *phases*, one after another, and the tasks of a phase can be done at once.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, offsets
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.teams import new_counters
from feint.solver.observer.sequence_form import kernels
from feint.solver.observer.sequence_form.kernels import (
    BACKWARD,
    FORWARD,
    ObserverRegrets,
    Response,
    SwarmRegrets,
    Task,
    Workspace,
)
from feint.solver.observer.sequence_form.slices import Slice
from feint.solver.observer.sequence_form.tasks import Phase, cut_evenly, cut_stages


class Pass(NamedTuple):
    """A kind of task over a range: of stages if it is FORWARD or BACKWARD, or else its own."""

    kind: int
    first: int
    end: int


Passes = tuple[Pass, ...]


class Device(ABC):
    """Its arrays are typed as NumPy's, but only the CPU's are."""

    work: Workspace
    units: int

    @abstractmethod
    def full(self, length: int, fill: float, kind: type) -> Floats:
        """A new array on the device."""

    @abstractmethod
    def read(self, array: Floats, first: int, end: int) -> Floats:
        """Part of an array, on the host."""

    @abstractmethod
    def write(self, array: Floats, first: int, part: Floats) -> None:
        """Fill part of an array from the host."""

    @abstractmethod
    def take(self, vector: Floats, entries: Ints) -> Floats:
        """Some entries of a vector, on the host. `entries` is an array of a `Block`."""

    @abstractmethod
    def scatter(self, vector: Floats, entries: Ints, arriving: Floats, keep: float) -> None:
        """Add numbers from the host to `keep` times these entries, which are distinct."""

    @abstractmethod
    def respond(self, passes: Passes, policy: Floats, output: Floats, how: Response) -> float:
        """Do the passes with `response_task`, and return the sum of its results."""

    @abstractmethod
    def match_regrets(
        self, passes: Passes, swarm: SwarmRegrets, observer: ObserverRegrets, steps: Floats
    ) -> None:
        """Do the passes with `regret_task`, once for each row of the host's array `steps`."""


class Cpu(Device):
    """A team of threads."""

    def __init__(self, piece: Slice, prior: Floats, threads: int = 1) -> None:
        self.units = len(piece.swarm.pattern)
        self._threads, self._stages = threads, cut_stages(piece, threads)
        self._tasks: dict[Passes, tuple[Ints, Ints]] = {}
        self.work = Workspace(
            swarm=piece.swarm,
            observer=piece.observer,
            memory=self._stages.order,
            node=self._stages.order[:0],
            prior=np.array(prior),
            reach=np.zeros(piece.entries + self._stages.spare),
            value=np.zeros(piece.entries),
        )
        self._q = [np.zeros(piece.most_actions + 16)[8:-8] for _ in range(threads)]  # kept apart
        self._team = ThreadHost(threads)
        self._team.start(lambda rank, size: self._q[rank])

    def full(self, length: int, fill: float, kind: type) -> Floats:
        return np.full(length, fill, kind)

    def read(self, array: Floats, first: int, end: int) -> Floats:
        return array[first:end]

    def write(self, array: Floats, first: int, part: Floats) -> None:
        array[first : first + len(part)] = part

    def take(self, vector: Floats, entries: Ints) -> Floats:
        return vector.take(entries)

    def scatter(self, vector: Floats, entries: Ints, arriving: Floats, keep: float) -> None:
        kernels.scatter(vector, entries, arriving, keep)

    def respond(self, passes: Passes, policy: Floats, output: Floats, how: Response) -> float:
        tasks, after = self.tasks(passes)
        terms, shared = np.zeros(len(tasks)), (new_counters(), tasks, after, self.work)
        self._share(kernels.respond, *shared, policy, output, how, terms)
        return math.fsum(terms)

    def match_regrets(
        self, passes: Passes, swarm: SwarmRegrets, observer: ObserverRegrets, steps: Floats
    ) -> None:
        shared = new_counters(), *self.tasks(passes), self.work
        self._share(kernels.match_regrets, *shared, swarm, observer, steps)

    def _share(self, kernel: Callable[..., None], *args: Any) -> None:
        """Call a kernel on each thread, with that thread's room for action values."""
        if self._threads == 1:  # on a tiny game, the team would take as long as the work
            kernel(self._q[0], *args)
        else:
            self._team.run(kernel, *args)

    def tasks(self, passes: Passes) -> tuple[Ints, Ints]:
        """A row for each task, and for each, how many tasks come before its phase."""
        if passes not in self._tasks:
            phases = [phase for each in passes for phase in self._phases(*each)]
            rows, sizes = [task for phase in phases for task in phase], [*map(len, phases)]
            self._tasks[passes] = np.array(rows, np.uint64), offsets(sizes)[:-1].repeat(sizes)
        return self._tasks[passes]

    def _phases(self, kind: int, first: int, end: int) -> list[Phase]:
        if kind == FORWARD:
            return [phase for stage in self._stages.forward[first:end] for phase in stage]
        if kind == BACKWARD:
            return self._stages.backward[first:end][::-1]
        return [cut_evenly(Task(kind, first, end), self._threads)]
