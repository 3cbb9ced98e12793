"""A sweep: a grid of runs under one folder and one MLflow parent run, and their comparison."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from feint.experiments.reports.text import table_lines
from feint.experiments.runs.display import Display, Progress
from feint.experiments.runs.signals import Signals
from feint.experiments.sweeps.grid import Grid, Trial, identity
from feint.experiments.sweeps.record import (
    FIGURE,
    FILES,
    RECORD,
    TABLE,
    read_record,
    readable,
    tabulate,
)
from feint.experiments.sweeps.trials import run_trials
from feint.solver.core.budget import grace
from feint.solver.core.errors import FeintError, TooLargeError
from feint.solver.core.game import Game
from feint.solver.core.memory import Memory
from feint.solver.core.places import Place
from feint.solver.core.settings import Settings
from feint.solver.observer.recall import Recall
from feint.tracking.folder.atomic import replacing, write_json
from feint.tracking.folder.claims import MANIFEST, locked, new_path
from feint.tracking.folder.parquet import write_table
from feint.tracking.folder.run import RunFolder
from feint.tracking.mlflow.process import TrackingError
from feint.tracking.mlflow.tracker import Destination, Tracker

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Sweep:
    """`table` has a row for each trial."""

    path: Path
    table: pa.Table
    mlflow_run_id: str | None

    def summary(self) -> dict[str, Any]:
        where = {"sweep": str(self.path.resolve()), "mlflow_run_id": self.mlflow_run_id}
        return where | {"trials": self.table.to_pylist()}

    def explain(self) -> list[str]:
        logged = [f"MLflow parent run: {self.mlflow_run_id}"] if self.mlflow_run_id else []
        return [*table_lines(readable(self.table), None), f"Sweep folder: {self.path}", *logged]

    def plot(self) -> "Figure":
        from feint.experiments.reports.figures.tradeoff import trade_off

        return trade_off(self.table)

    def __str__(self) -> str:
        return "\n".join(self.explain())


def sweep(
    game: Game | str | PathLike[str],
    *,
    window: Iterable[int | str] | int | str = (),
    memory: Iterable[Memory] | Memory = (),
    method: Iterable[str] | str = (),
    seed: Iterable[int] | int = (),
    vary: Mapping[str, Iterable[Any]] | None = None,
    out: str | PathLike[str] | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    track: bool | None = None,
    progress: bool = False,
    **settings: Any,
) -> Sweep:
    """Solve every combination, and compare them. Calling it again finishes what is left.

    `vary` gives values for keys of a file or parameters of `"example:NAME"`. Trials run one by one
    in this process unless `workers` or `address` is given. The other settings are `solve`'s.
    """
    axes: list[list[Any]] = [
        list(axis) if isinstance(axis, Iterable) and not isinstance(axis, str) else [axis]
        for axis in (window, memory, method, seed)
    ]
    values = {key: list(options) for key, options in (vary or {}).items()}
    grid = Grid(game if isinstance(game, Game) else fspath(game), values, *axes)
    common = Settings.read(
        {"workers": None if settings.get("address") else 0} | settings, Place("sweep")
    )
    mlflow = Destination(tracking_uri, experiment).if_wanted(track)
    signals, display = Signals(), Progress() if progress else Display()
    done = run_sweep(grid, common, Path(out) if out else None, mlflow, display, signals)
    signals.pass_on()
    return done


def run_sweep(
    grid: Grid,
    common: Settings,
    out: Path | None,
    mlflow: Destination | None,
    display: Display,
    signals: Signals,
) -> Sweep:
    from feint.experiments.reports.figures.basics import save

    deadline = time.perf_counter() + common.seconds
    trials = grid.trials(common)
    name = next(trial.game.name for trial in trials if trial.game)
    path = out or new_path(name, f"sweep-{identity(trials)}")
    read_record(path, name)  # refuses a folder that is not a sweep's, before it is touched
    with ExitStack() as stack:
        stack.enter_context(locked(path))
        stack.enter_context(signals)
        record = read_record(path, name)
        write_json(path / RECORD, record)
        log = None
        if mlflow is not None:
            params = {"game": name, "trials": len(trials)}
            parent = record["id"], mlflow.name or f"{name} sweep", params
            log = _Log(mlflow, parent, path, display, signals, stack)
        display.tell([f"{name}: {len(trials)} trial{'s' * (len(trials) > 1)}, in {path}"])
        for done, trial in enumerate(run_trials(trials, path / "trials", common, signals), start=1):
            if trial.peak:
                record["peaks"][trial.slug] = max(trial.peak, record["peaks"].get(trial.slug, 0))
                write_json(path / RECORD, record)
            row = _row(trial, path, record)
            display.tell([f"[{done}/{len(trials)}] {trial.name}: {row['error'] or row['status']}"])
            if log is not None:
                log.child(trial, row)
        table = tabulate([_row(trial, path, record) for trial in trials])
        with replacing(path / TABLE) as file:
            write_table(file, [table])
        with replacing(path / FIGURE) as file:
            save(Sweep(path, table, None).plot(), file)
        if log is not None:
            log.tracker.keep_to(max(deadline, time.perf_counter()) + grace(common.seconds))
            log.end("interrupted" if signals.received else "finished", record)
    return Sweep(path, table, record["mlflow_run_id"])


def _row(trial: Trial, root: Path, record: Mapping[str, Any]) -> dict[str, Any]:
    """A trial as a row of the table, from its folder."""
    settings, path = trial.settings, root / "trials" / trial.slug
    window = None if settings.window == "full" else settings.window
    row: dict[str, Any] = {
        "trial": trial.name,
        "status": "missing",
        "error": None,
        "observer": settings.window and str(Recall(window)),
        "method": settings.method,
        "seed": settings.seed,
        "ram_bytes": record["peaks"].get(trial.slug),
    }
    row |= {f"set_{key}": value for key, value in trial.values.items()}
    if trial.error is not None:
        status = "too_large" if isinstance(trial.error, TooLargeError | MemoryError) else "failed"
        return row | {"status": status, "error": str(trial.error) or type(trial.error).__name__}
    manifest = RunFolder.open(path).manifest if (path / MANIFEST).exists() else None
    if manifest is None or manifest.result is None:
        return row
    result = manifest.result.model_dump(mode="json")
    sampled = result.get("against_recall") or {}
    row |= {key: result.get(key) for key in ("status", "observer", "method", "lower", "upper")}
    row |= {key: manifest.size.get(key) for key in ("memories", "decisions")}
    row |= {"against_recall": sampled.get("mean"), "against_recall_ci95": sampled.get("ci95")}
    return row | {"seconds": result["build_seconds"] + result["solve_seconds"], "run": str(path)}


class _Log:
    """The sweep's MLflow runs. A thread logs them, so that no trial waits for another's upload."""

    def __init__(
        self,
        to: Destination,
        parent: tuple[str, str, Mapping[str, Any]],
        path: Path,
        display: Display,
        signals: Signals,
        stack: ExitStack,
    ) -> None:
        self.parent, self.path, self.display = parent, path, display
        self._failure: TrackingError | None = None
        self._run_id, self._closing = "", False
        self.tracker = stack.enter_context(
            Tracker(to, display.warn, lambda: self._closing or bool(signals.received))
        )
        self._thread = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(setattr, self, "_closing", True)  # an error must not wait for the uploads
        self._jobs: list[Future[None]] = [self._thread.submit(self._begin)]

    def child(self, trial: Trial, row: Mapping[str, Any]) -> None:
        self._jobs.append(self._thread.submit(self._child, trial, row))

    def end(self, status: str, record: dict[str, Any]) -> None:
        def note(run_id: str) -> None:
            record["mlflow_run_id"] = run_id
            write_json(self.path / RECORD, record)

        self._jobs[0].result()
        if self._run_id:
            note(self._run_id)
        for job in self._jobs:
            job.result()
        try:
            self.tracker.begin(*self.parent)
            self.tracker.end(status, (self.path / file for file in FILES), self.path, note=note)
        except TrackingError as error:
            self._failure = error
        if self._failure:
            self.display.warn(f"{self._failure}; the same command again logs whatever is missing")

    def _begin(self) -> None:
        with suppress(TrackingError):  # `end` tries again
            self.tracker.begin(*self.parent)
            self._run_id = self.tracker.end("running", root=self.path)

    def _child(self, trial: Trial, row: Mapping[str, Any]) -> None:
        key = f"{self.parent[0]}{trial.slug}"
        tags = {"parent": self.parent[0], "mlflow.runName": trial.name}
        params = {name: value for name, value in row.items() if name.startswith("set_")}
        try:
            if row.get("run"):
                with RunFolder.claim(Path(row["run"])) as folder:
                    folder.update(id=key)  # a trial that failed before keeps its MLflow run
                    self.tracker.send(folder, params, **tags)
            elif row["error"]:
                self.tracker.begin(key, trial.name, params, **tags, **{"feint.error": row["error"]})
                self.tracker.end(row["status"])
        except TrackingError as error:
            self._failure = error
        except FeintError as error:  # one trial's folder is damaged, or in use
            self.display.warn(f"{error}; it is not logged")
