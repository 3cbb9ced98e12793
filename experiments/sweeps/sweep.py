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
from feint.experiments.sweeps.grid import Builder, Grid, Trial, identity
from feint.experiments.sweeps.options import read_options
from feint.experiments.sweeps.record import (
    FIGURE,
    RECORD,
    TABLE,
    concealment_columns,
    read_record,
    readable,
    remarks,
    tabulate,
)
from feint.experiments.sweeps.room import Room
from feint.experiments.sweeps.trials import run_trials
from feint.solver.core.budget import grace
from feint.solver.core.errors import FeintError, TooLargeError
from feint.solver.core.game import Game
from feint.solver.core.memory import Memory
from feint.solver.core.places import Place
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes, plural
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
        where = f"Sweep folder: {self.path} (the figure is {FIGURE})"
        return [*table_lines(readable(self.table), None), *remarks(self.table), where, *logged]

    def figures(self, x: str | None = None) -> dict[str, "Figure"]:
        """Every figure by name, the main one first. `x` is the varied key to draw along."""
        from feint.experiments.reports.figures.sweeps import sweep_sections

        return {part.name: part.figure for part in sweep_sections(self.table, x) if part.figure}

    def plot(self, x: str | None = None) -> "Figure":
        """The main figure."""
        return next(iter(self.figures(x).values()))

    def __str__(self) -> str:
        return "\n".join(self.explain())


def sweep(
    game: Game | Builder | str | PathLike[str],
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

    `vary` gives values for the keys of a file, the parameters of `"example:NAME"`, or the keywords
    of a function that returns a game. Each is a list, or a dict from short names to values.

    Trials run one by one in this process unless `workers` or `address` is given. The other
    settings are `solve`'s.
    """
    axes: list[list[Any]] = [
        list(axis) if isinstance(axis, Iterable) and not isinstance(axis, str) else [axis]
        for axis in (window, memory, method, seed)
    ]
    place = Place("sweep") / "vary"
    options = {key: read_options(given, place / key) for key, given in (vary or {}).items()}
    grid = Grid(game if isinstance(game, Game) or callable(game) else fspath(game), options, *axes)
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
    deadline = time.perf_counter() + common.seconds
    with ExitStack() as stack:
        trials = grid.trials(common, room := Room(common, display, stack))
        name = next(trial.game.name for trial in trials if trial.game)
        path = out or new_path(name, f"sweep-{identity(trials)}")
        read_record(path, name)  # refuses a folder that is not a sweep's, before it is touched
        if room.node_ram:
            display.tell([f"The largest node has {format_bytes(room.node_ram)} for a trial."])
        stack.enter_context(locked(path))
        stack.enter_context(signals)
        record = read_record(path, name)
        write_json(path / RECORD, record)
        if record["format"] == 1:  # its trials keep the names that they were stored under
            for trial in trials:
                trial.name = trial.full_name
        log = None
        if mlflow is not None:
            params = {"game": name, "trials": len(trials)}
            parent = record["id"], mlflow.name or f"{name} sweep", params
            log = _Log(mlflow, parent, path, display, signals, stack)
        display.tell([f"{name}: {plural(len(trials), 'trial')}, in {path}"])
        ending = run_trials(trials, path / "trials", common, room, signals)
        for done, trial in enumerate(ending, start=1):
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
        _draw(Sweep(path, table, None), record)
        if log is not None:
            log.tracker.keep_to(max(deadline, time.perf_counter()) + grace(common.seconds))
            log.end("interrupted" if signals.received else "finished", record)
    return Sweep(path, table, record["mlflow_run_id"])


def _draw(done: Sweep, record: dict[str, Any]) -> None:
    """Write each figure under its name, and the main one as sweep.png too."""
    from feint.experiments.reports.figures.basics import save

    figures = {f"sweep-{name}.png": figure for name, figure in done.figures().items()}
    for file in done.path.glob("sweep-*.png"):
        if file.name in record.get("figures", ()) and file.name not in figures:
            file.unlink()  # it shows another grid
    record["figures"] = list(figures)
    write_json(done.path / RECORD, record)
    for name, figure in figures.items():
        with replacing(done.path / name) as drawn:
            save(figure, drawn)
    with replacing(done.path / FIGURE) as main:
        main.write((done.path / record["figures"][0]).read_bytes())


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
        "setup": trial.setup or None,
        "seed": settings.seed,
        "ram_bytes": record["peaks"].get(trial.slug),
    }
    for key, option in trial.options.items():
        row |= {f"set_{key}": option.text, f"name_{key}": option.name}
    if trial.error is not None:
        status = "too_large" if isinstance(trial.error, TooLargeError | MemoryError) else "failed"
        error = str(trial.error) or type(trial.error).__name__
        if headline := getattr(trial.error, "headline", None):  # the rest may quote a private log
            error = f"{headline} `feint solve` gives the details."
        return row | {"status": status, "error": error}
    manifest = RunFolder.open(path).manifest if (path / MANIFEST).exists() else None
    if manifest is None or manifest.result is None:
        return row
    result = manifest.result.model_dump(mode="json")
    sampled = result.get("against_recall") or {}
    row |= {key: result.get(key) for key in ("status", "observer", "method", "lower", "upper")}
    row |= concealment_columns(result) if "kl" in result else {}
    # A large swarm has more decisions than the table's integers hold.
    row |= {
        key: n for key in ("memories", "decisions") if 0 < (n := manifest.size.get(key, 0)) < 2**63
    }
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
            Tracker(to, display.warn, lambda: self._closing or signals.came())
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
            files = RECORD, TABLE, FIGURE, *record["figures"]
            self.tracker.end(status, (self.path / file for file in files), self.path, note=note)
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
