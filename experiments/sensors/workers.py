"""Where trials run: in this process, and on Ray once that is asked for or would pay."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from feint.experiments.runs.display import Display
from feint.experiments.runs.signals import Signals
from feint.solver.core.errors import FeintError, SolverError
from feint.solver.core.resources import cores
from feint.solver.core.settings import Settings
from feint.solver.core.units import IDLE_BYTES
from feint.solver.observer.placing.trial import Finding, SensorTrial, run_trial
from feint.solver.observer.swarm.game import SwarmGame

# Both are rules of thumb.
_RAY_START = 8.0  # seconds, with its workers' imports
_LEAST_GAINING = 0.1  # seconds that a trial must take to gain by being sent to a worker
_Arguments = Callable[[], tuple[SwarmGame, SensorTrial, Settings]]
_Results = Iterator[tuple[int, Finding | FeintError]]


class TrialRunner:
    """`ram` is what one trial needs. `stack` closes Ray."""

    def __init__(
        self,
        game: SwarmGame,
        settings: Settings,
        ram: int,
        display: Display,
        signals: Signals,
        stack: ExitStack,
    ) -> None:
        self._game, self._settings, self._ram = game.with_sensors(()), settings, ram + IDLE_BYTES
        self._display, self._signals, self._stack = display, signals, stack
        self._local = settings.workers or min(cores(), max(settings.ram // self._ram, 1))
        self._seconds: list[float] = []  # of each trial in this process
        self.workers = 0
        if settings.workers or settings.address:
            self._start_ray()

    def __call__(self, trials: Sequence[SensorTrial], until: float) -> _Results:
        def stop() -> bool:
            return self._signals.came() or time.perf_counter() >= until

        def arguments(trial: SensorTrial) -> tuple[SwarmGame, SensorTrial, Settings]:
            """No trial may take all the time that is left."""
            left = max(until - time.perf_counter(), 0) / min(len(trials), 2)
            share = None if self._settings.address else self._settings.ram // max(self.workers, 1)
            limits = {"time_limit": left, "max_ram": self._settings.max_ram or share}
            return self._game, trial, self._settings.model_copy(update=limits)

        if not self.workers and self._ray_pays(len(trials)):
            self._start_ray()
        calls = [partial(arguments, trial) for trial in trials]
        if self.workers and len(trials) > 1:
            return self._on_ray(calls, stop)
        return self._here(calls, stop)

    def _ray_pays(self, trials: int) -> bool:
        """Whether workers would have saved their start by the end of this batch."""
        seconds = self._seconds[1:]  # the first loads the kernels
        if self._settings.workers == 0 or not seconds or trials < 2:
            return False
        each = math.fsum(seconds) / len(seconds)
        saved = each * (len(seconds) + trials) * (1 - 1 / self._local)
        return each > _LEAST_GAINING and saved > _RAY_START

    def _start_ray(self) -> None:
        from feint.cluster import embedded, joining, resources

        if address := self._settings.address:
            self._stack.enter_context(joining.joined_ray(address))
        else:
            self._stack.enter_context(embedded.local_ray(self._local, self._local * self._ram))
        self.workers = self._settings.workers or max(resources.room_for(1), 1)
        self._display.tell([f"solving on Ray, up to {self.workers} at once"])

    def _here(self, calls: Sequence[_Arguments], stop: Callable[[], bool]) -> _Results:
        for index, arguments in enumerate(calls):
            if self._seconds and stop():  # the first gives every set an upper bound
                return
            began = time.process_time()
            try:
                result: Finding | FeintError = run_trial(*arguments(), self._signals.came)
            except FeintError as error:
                result = error
            self._seconds.append(time.process_time() - began)
            yield index, result

    def _on_ray(self, calls: Sequence[_Arguments], stop: Callable[[], bool]) -> _Results:
        from feint.cluster import tasks

        placed = [tasks.Call(arguments, 1, self._ram, False) for arguments in calls]
        for index, result in tasks.run_calls(_task, placed, self._settings.workers, stop):
            if isinstance(result, Finding) or not stop():
                known = isinstance(result, Finding | FeintError)
                yield index, result if known else SolverError(repr(result))


def _task(game: SwarmGame, trial: SensorTrial, settings: Settings) -> Finding:
    with Signals() as signals:
        return run_trial(game, trial, settings, signals.came)
