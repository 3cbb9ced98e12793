"""A run or a sweep as one HTML page, with its figures and tables as files."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from feint.experiments.reports.pages import PAGE, Section, write_page
from feint.experiments.reports.runs import Run, solution_of
from feint.experiments.reports.show import opening
from feint.experiments.reports.text import filled
from feint.experiments.runs.display import Display
from feint.experiments.runs.solution import Solution
from feint.experiments.sweeps.record import is_sweep, read_sweep, remarks
from feint.solver.core.places import Place
from feint.solver.core.units import plural
from feint.tracking.folder.atomic import drafted, require_new
from feint.tracking.folder.claims import new_path
from feint.tracking.folder.manifest import new_id
from feint.tracking.folder.run import RunFolder
from feint.tracking.mlflow.process import TrackingError
from feint.tracking.mlflow.tracker import Destination, Tracker

Log = Callable[[Tracker, Path], str]  # logs a page's folder, and returns the MLflow run's id


@dataclass(frozen=True)
class Page:
    """A page that has been written. Its `figures` are matplotlib's, to restyle for a paper."""

    path: Path
    sections: Sequence[Section] = field(repr=False)
    mlflow_run_id: str | None = None

    @property
    def figures(self) -> dict[str, Any]:
        return {part.name: part.figure for part in self.sections if part.figure is not None}

    @property
    def tables(self) -> dict[str, Any]:
        return {part.name: part.table for part in self.sections if part.table is not None}

    def summary(self) -> dict[str, Any]:
        files = sorted(file.name for file in self.path.parent.iterdir())
        return {
            "page": str(self.path.resolve()),
            "files": files,
            "mlflow_run_id": self.mlflow_run_id,
        }


def report(
    run: Run,
    *,
    out: str | PathLike[str] | None = None,
    player: Any = None,
    opponent: Any = None,
    track: bool | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
) -> Page:
    """Write a report of a run or of a sweep's folder, by default in a new folder inside it.

    In a concealment game, `player` and `opponent` are policies to show in place of the run's.
    Nothing is logged to MLflow unless `track` is true or `tracking_uri` or `experiment` is given.
    """
    to = Destination(tracking_uri, experiment).if_wanted(track)
    given = {"player": player, "opponent": opponent}
    return report_at(Place("report"), run, out, given, to, Display().warn)


def report_at(
    place: Place,
    run: Run,
    out: str | PathLike[str] | None,
    policies: Mapping[str, Any],
    to: Destination | None,
    warn: Callable[[str], None],
) -> Page:
    if out is not None:
        require_new(Path(out))
    given = {role: policy for role, policy in policies.items() if policy is not None}
    solution = None if is_sweep(run) else solution_of(run)
    presenter = solution.presenter() if solution else None
    if not set(given) <= set(presenter.sides if presenter else ()):
        raise (place / next(iter(given))).error(
            "it applies only to a concealment run; leave it out"
        )
    if solution and presenter:
        title, log = solution.game.name, _log_run(solution)
        home = solution.run or new_path(title)
        words = ["The best bounds so far, and the relative gap between them."]
        parts = [
            Section("Result", solution.explain()),
            Section("Game", opening(solution, presenter)),
            Section("Convergence", words, "convergence", solution.plot()),
            *(replace(x, titled=presenter.titled) for x in presenter.sections(place, given)),
        ]
        if to is not None and solution.run is not None:
            to = to.after(RunFolder.open(solution.run).manifest.mlflow, solution.run)
    else:
        title, parts, log = _sweep(home := Path(str(run)))
    names = (home / ("report" if n == 1 else f"report-{n}") for n in itertools.count(1))
    folder = next(path for path in names if not path.exists()) if out is None else Path(out)
    return publish(folder, title, parts, to, log, warn)


def publish(
    folder: Path,
    title: str,
    parts: Sequence[Section],
    to: Destination | None,
    log: Log,
    warn: Callable[[str], None],
) -> Page:
    """Write the page's folder, and log it. A failure to log is only a warning."""
    run_id = None
    with Tracker(to, warn) if to else nullcontext() as tracker:  # it starts while figures are drawn
        with drafted(folder) as draft:
            write_page(draft, title, parts)
        try:
            run_id = log(tracker, folder) if tracker else None
        except TrackingError as error:
            warn(f"{error}; {folder} is complete")
    return Page(folder / PAGE, parts, run_id)


def _log_run(solution: Solution) -> Log:
    """The report joins the run's own MLflow run, which is made if the store has none."""

    def log(tracker: Tracker, folder: Path) -> str:
        if solution.run is None:
            tracker.begin(new_id(), solution.game.name, solution.settings)
        else:
            tracker.begin_folder(RunFolder.open(solution.run))
        tracker.log(solution.history)
        return tracker.end(solution.status, root=solution.run or folder, extra=folder)

    return log


def _sweep(home: Path) -> tuple[str, list[Section], Log]:
    from feint.experiments.reports.figures.sweeps import sweep_sections

    title, key, trials = read_sweep(home)
    unfinished = {"missing", "interrupted"} & set(trials["status"].to_pylist())

    def log(tracker: Tracker, folder: Path) -> str:
        tracker.begin(key, title, {})
        return tracker.end("interrupted" if unfinished else "finished", root=home, extra=folder)

    counts = (f"{n['counts']} {n['values']}" for n in trials["status"].value_counts().to_pylist())
    words = [f"{plural(len(trials), 'trial')}: {', '.join(counts)}.", *remarks(trials)]
    if trials["against_recall"].null_count < len(trials):
        words.append(
            "With a window or a memory, a trial's value is only an upper bound on the true one. "
            "The column against_recall is what its swarm policy earns against perfect recall."
        )
    parts = [
        Section("Result", words),
        *sweep_sections(trials),
        Section("Trials", [], "trials", None, filled(trials.drop_columns("run")), 1000),
    ]
    return title, parts, log
