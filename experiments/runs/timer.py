"""When a run is checkpointed."""

import time
from collections.abc import Sequence

from feint.experiments.runs.display import Display
from feint.solver.core.errors import SolverError, WorkerLostError
from feint.solver.core.game import Solver
from feint.solver.core.loop import Point
from feint.tracking.folder.checkpoints import Checkpoints

_LEAST_SECONDS = 10
_SHARE = 0.04  # of the run's time
_GUESSED_SPEED = 3e8  # bytes a second, until a checkpoint has been timed


class CheckpointTimer:
    """Saves every `every` seconds, or else as often as stays within a small share of the time."""

    def __init__(
        self, store: Checkpoints, every: float | None, size: int, display: Display
    ) -> None:
        self.store, self.every, self.display = store, every, display
        self.saved = 0
        self._cost, self._last = size / _GUESSED_SPEED, time.perf_counter()

    def restart(self) -> None:
        self._last = time.perf_counter()

    def tick(self, solver: Solver, history: Sequence[Point]) -> None:
        wait = max(_LEAST_SECONDS, self._cost / _SHARE) if self.every is None else self.every
        if time.perf_counter() - self._last >= wait:
            self.save(solver, history)

    def save(self, solver: Solver, history: Sequence[Point]) -> None:
        """A full disk does not end the run, whose state would be lost with it."""
        began = time.perf_counter()
        try:
            self.store.save(solver, history)
            self.saved += 1
        except WorkerLostError:
            raise
        except (SolverError, OSError) as error:
            self.display.warn(f"{error}; the last good checkpoint is kept; free some space")
        self.restart()
        self._cost = self._last - began
