"""A run's last two checkpoints: zip files of NumPy arrays, written and read one array at a time."""

import zipfile
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from feint.solver.core.errors import SolverError
from feint.solver.core.game import Solver
from feint.solver.core.loop import Point
from feint.tracking.folder.atomic import replacing

CHECKPOINTS = "checkpoints"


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
