"""A run's last two checkpoints: zip files of NumPy arrays, written and read one array at a time."""

import time
import zipfile
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from feint.solver.core.errors import SolverError, WorkerLostError
from feint.solver.core.loop import Point
from feint.solver.core.method import Solver
from feint.tracking.folder.atomic import replacing

CHECKPOINTS = "checkpoints"
_LEAST_SECONDS = 10  # between checkpoints
_SHARE = 0.04  # of the run's time


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self.latest, self.previous = (
            run / CHECKPOINTS / f"{x}.npz" for x in ("latest", "previous")
        )
        self._trusted = True  # whether `latest` is worth keeping as `previous`

    def exist(self) -> bool:
        return self.latest.exists() or self.previous.exists()

    def save(self, solver: Solver, history: Sequence[Point]) -> None:
        def keep_the_last() -> None:
            if self._trusted and self.latest.exists():
                self.latest.replace(self.previous)

        self.latest.parent.mkdir(exist_ok=True)
        progress = ("iterations", np.array(solver.iterations)), ("history", np.array(history))
        with replacing(self.latest, keep_the_last) as file, zipfile.ZipFile(file, "w") as archive:
            for name, array in chain(progress, solver.save()):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, array, allow_pickle=False)
        self._trusted = True

    def restore(self, solver: Solver, warn: Callable[[str], None]) -> list[Point]:
        """Load the newest good checkpoint, and return its history: empty if there is none."""
        files = [file for file in (self.latest, self.previous) if file.exists()]
        for file in files:
            try:
                with file.open("rb") as content, np.lib.npyio.NpzFile(content) as saved:
                    solver.restore(saved, int(saved["iterations"]))
                    return [Point(int(row[0]), *row[1:]) for row in saved["history"].tolist()]
            except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError) as error:
                problem, self._trusted = f"{file} is truncated or damaged ({error})", False
                if file == files[-1]:
                    raise SolverError(f"{problem}; delete it to start the run again") from None
                warn(f"{problem}; going on from the checkpoint before it")
        return []


class Checkpointer:
    """Saves every `every` seconds, or else as often as stays within a small share of the time.

    The first is never put off, since it shows what one costs. With no store it does nothing.
    """

    def __init__(
        self, store: Checkpoints | None, every: float | None, warn: Callable[[str], None]
    ) -> None:
        self.store, self.every, self.warn = store, every, warn
        self.saved = 0
        self._cost, self._last = 0.0, time.perf_counter()

    def restore(self, solver: Solver) -> list[Point]:
        history = self.store.restore(solver, self.warn) if self.store else []
        self._last = time.perf_counter()
        return history

    def tick(self, solver: Solver, history: Sequence[Point]) -> None:
        wait = max(_LEAST_SECONDS, self._cost / _SHARE) if self.every is None else self.every
        if time.perf_counter() - self._last >= wait:
            self.save(solver, history)

    def save(self, solver: Solver, history: Sequence[Point]) -> None:
        """A full disk does not end the run, whose state would be lost with it."""
        if self.store is None:
            return
        began = time.perf_counter()
        try:
            self.store.save(solver, history)
            self.saved += 1
        except WorkerLostError:
            raise
        except (SolverError, OSError) as error:
            self.warn(f"{error}; the last good checkpoint is kept; free some space")
        self._last = time.perf_counter()
        self._cost = self._last - began
