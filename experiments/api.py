"""The Python functions that solve, size, resume and log."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from feint.experiments.runs.display import Display, Progress
from feint.experiments.runs.resuming import FIXED
from feint.experiments.runs.signals import Signals
from feint.experiments.runs.solution import Solution
from feint.experiments.runs.solve import Output, execute, go_on
from feint.solver.core.errors import InputError
from feint.solver.core.game import Game
from feint.solver.core.places import Place
from feint.solver.core.settings import Settings
from feint.solver.families import make_method
from feint.tracking.folder.run import RunFolder
from feint.tracking.mlflow.process import TrackingError
from feint.tracking.mlflow.tracker import Destination, Tracker


def solve(
    game: Game,
    *,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    track: bool | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    name: str | None = None,
    tags: Mapping[str, str] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Solution:
    """Solve a game, and return proven bounds with the policies that achieve them.

    The settings are those of `feint solve`: `window`, `memory`, `method`, `best_response`, `gap`,
    `time_limit`, `max_iterations`, `workers`, `address`, `threads`, `device`, `max_ram`, `seed`
    and `checkpoint_every`.

    Nothing is written unless `out` names a run folder, and nothing is logged to MLflow unless
    `track` is true or `tracking_uri`, `experiment` or `tags` is given. Ctrl-C returns the best
    solution so far.
    """
    mlflow = Destination(tracking_uri, experiment, name, tags or {}).if_wanted(track)
    path = None if out is None else Path(out)
    output = Output(store=bool(mlflow or path), out=path, resume=resume, mlflow=mlflow)
    signals, display = Signals(), Progress() if progress else Display()
    solution = execute(game, Settings.read(settings, Place("solve")), output, display, signals)
    signals.pass_on()
    return solution


def resume(
    run: str | PathLike[str],
    *,
    track: bool = True,
    tracking_uri: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Solution:
    """Go on from a run's last checkpoint, with any new stopping and placement settings.

    A run that was logged to MLflow goes on there too, unless `track` is false.
    """
    if fixed := [key for key in FIXED if key in settings]:
        raise InputError(f"resume: {fixed[0]} cannot change within a run; solve again instead")
    changes, mlflow = Settings.read(settings, Place("resume")), Destination(tracking_uri)
    signals, display = Signals(), Progress() if progress else Display()
    solution = go_on(Path(run), changes, mlflow if track else None, display, signals)
    signals.pass_on()
    return solution


def log(
    run: str | PathLike[str],
    *,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    name: str | None = None,
    tags: Mapping[str, str] | None = None,
) -> str:
    """Send a finished run to MLflow, or bring it up to date there. Returns its MLflow id."""
    return send(Path(run), Destination(tracking_uri, experiment, name, tags or {}), Display())


def send(run: Path, to: Destination, display: Display) -> str:
    with RunFolder.claim(run) as folder:
        folder.history()  # refuses a run with no result
        with Tracker(to.after(folder.manifest.mlflow, run), display.warn) as tracker:
            try:
                tracker.send(folder)
            except TrackingError as error:
                raise TrackingError(
                    f"{error}; log {run} again once MLflow works, or give another --tracking-uri"
                ) from None
        return str(folder.manifest.mlflow_run_id)


def size(game: Game, **settings: Any) -> dict[str, Any]:
    """A game's states, moves, decisions and bytes of RAM under these settings, without solving."""
    return make_method(game, Settings.read(settings, Place("size"))).size.figures
