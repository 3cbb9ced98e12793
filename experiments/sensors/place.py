"""Choosing sensors, from top to bottom: read, search, solve the plan, store and log."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from pydantic import Field

from feint.experiments.reports.runs import PLAN, PLAN_RUN
from feint.experiments.runs.display import Display, Progress
from feint.experiments.runs.placement import require_one_place
from feint.experiments.runs.signals import Signals
from feint.experiments.runs.solve import Output, execute
from feint.experiments.sensors.plan import SensorPlan, ranking_table, steps_table, verdict
from feint.experiments.sensors.workers import TrialRunner
from feint.solver.core.budget import Budget
from feint.solver.core.errors import InputError, listing
from feint.solver.core.fields import Count, Schema
from feint.solver.core.game import Game
from feint.solver.core.loop import Status
from feint.solver.core.places import Place
from feint.solver.core.settings import Settings
from feint.solver.families import make_method
from feint.solver.files.sheets import write_csv
from feint.solver.observer.placing.candidates import Each, all_candidates, read_candidates, sift
from feint.solver.observer.placing.ledger import Chosen
from feint.solver.observer.placing.search import SensorSearch
from feint.solver.observer.placing.trial import settings_for
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.sensors import Sensor
from feint.tracking.folder.atomic import replacing, require_new, write_json
from feint.tracking.folder.claims import LOCK, locked, new_path
from feint.tracking.folder.manifest import new_id
from feint.tracking.folder.run import RunFolder
from feint.tracking.mlflow.process import TrackingError
from feint.tracking.mlflow.tracker import Destination, Tracker

_SEARCH = 0.85  # of the time limit; the plan's own run has the rest


class Request(Schema):
    """What `place` is asked, besides the solver's settings."""

    budget: Annotated[Count, Field(ge=1)]
    candidates: Any = None
    each: Each | None = None
    tries: Count | None = None


class _Warnings(Display):
    """Shows only the warnings of another display."""

    def __init__(self, display: Display) -> None:
        self._display = display

    def warn(self, message: str) -> None:
        self._display.warn(message)


def place(
    game: Game,
    budget: int,
    *,
    candidates: Any = None,
    each: Each | None = None,
    tries: int | None = None,
    out: str | PathLike[str] | None = None,
    track: bool | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    name: str | None = None,
    tags: Mapping[str, str] | None = None,
    progress: bool = False,
    **settings: Any,
) -> SensorPlan:
    """Choose `budget` more sensors for a swarm game, with a proven interval after each.

    `candidates` is what the key `sensors` takes. Without it, `each` "link", "edge" or "street" is
    one. The other settings are `solve`'s. As there, nothing is written or logged, and no Ray is
    started, unless that is asked for. Ctrl-C returns the plan so far.
    """
    here = Place("place")
    asked = {"budget": budget, "candidates": candidates, "each": each, "tries": tries}
    common = Settings.read({"workers": None if settings.get("address") else 0} | settings, here)
    mlflow = Destination(tracking_uri, experiment, name, tags or {}).if_wanted(track)
    output = Output(store=bool(mlflow or out), out=Path(out) if out else None, mlflow=mlflow)
    signals, display = Signals(), Progress() if progress else Display()
    plan = choose(game, Request.read(asked, here), common, here, output, display, signals)
    signals.pass_on()
    return plan


def choose(
    game: Game,
    request: Request,
    settings: Settings,
    here: Place,
    output: Output,
    display: Display,
    signals: Signals,
) -> SensorPlan:
    """All that can be refused is refused before a folder or an MLflow run is made."""
    began, game = time.perf_counter(), _suitable(game, settings, here)
    candidates = _candidates(game, request, here, display)
    method = make_method(game, settings_for(game, settings, thorough=False))
    first, *rest = game.describe()
    choice = f"choosing {request.budget} of {len(candidates):,} candidates, by {method.plan.method}"
    display.tell([f"{game.name}: {first}", *rest, choice])
    path = (output.out or new_path(f"{game.name}-sensors")) if output.store else None
    with ExitStack() as stack:
        stack.enter_context(signals)
        if path is not None:
            require_new(path)
            stack.enter_context(locked(path))
            stack.callback((path / LOCK).unlink, missing_ok=True)  # left empty, it can be reused
        tracker = output.mlflow and stack.enter_context(
            Tracker(output.mlflow, display.warn, signals.came)
        )
        with ExitStack() as ray:
            run = TrialRunner(game, settings, method.size.figures["bytes"], display, signals, ray)
            search = SensorSearch(candidates, settings.gap, run, signals.came)
            seconds = _SEARCH * settings.seconds - (time.perf_counter() - began)
            for line in search.run(request.budget, request.tries, seconds):
                display.tell([f"{time.perf_counter() - began:7.1f} s  {line}"])
        for error in list(search.failures.values())[:1]:
            display.warn(f"{len(search.failures)} sets have only the bounds of others: {error}")
        left = max(began + settings.seconds - time.perf_counter(), 0)
        settings = settings.model_copy(update={"time_limit": left})
        plan = _conclude(game, search, settings, path, display, signals)
        if path is not None:
            _store(plan, game, path)
            if tracker:
                params = {"budget": request.budget, "candidates": len(candidates)}
                plan = _log(plan, params, path, tracker, display)
    return plan


def _suitable(game: Game, settings: Settings, here: Place) -> SwarmGame:
    for key in ("window", "memory"):
        if getattr(settings, key) is not None:
            raise (here / key).error("sensors are placed for perfect recall; leave it out")
    require_one_place(settings)
    make_method(game, settings)  # refuses what is not a game, and an unknown method
    if not isinstance(game, SwarmGame):
        raise InputError(
            f"{game.name} is of the kind {game.kind}, which has no sensors; give a swarm game"
        )
    if game.network.sensors is None:
        raise InputError(
            f"{game.name} has no 'sensors', so every edge is watched already; list those that "
            "are, or start from none with --set 'sensors=[]'"
        )
    return game


def _candidates(game: SwarmGame, request: Request, here: Place, display: Display) -> list[Sensor]:
    if request.candidates is None:
        if request.each == "street" and not game.captions:
            raise (here / "each").error("no edge has a caption; add 'captions', or use link")
        kept, _ = sift(game, all_candidates(game, request.each or "link"))
    elif request.each is not None:
        raise (here / "each").error("applies only where no candidates are given; keep one")
    else:
        kept, idle = sift(game, read_candidates(game, request.candidates, here / "candidates"))
        if idle:
            display.warn(f"these watch nothing new that agents can use: {listing(idle, 6)}")
    if request.budget > len(kept):
        remedy = f"give at most {len(kept)}" if kept else "there is nothing to choose"
        raise (here / "budget").error(
            f"{request.budget} is more than the {len(kept)} candidates that watch something new "
            f"which agents can use; {remedy}"
        )
    return kept


def _conclude(
    game: SwarmGame,
    search: SensorSearch,
    settings: Settings,
    path: Path | None,
    display: Display,
    signals: Signals,
) -> SensorPlan:
    """Solve the plan's game as `solve` does, and sum up."""
    sensors = [search.candidates[c] for c in search.plan]
    final = game.with_sensors(ends for sensor in sensors for ends in sensor.edges)
    settings = settings_for(final, settings, thorough=True)
    output = Output(store=path is not None, out=path and path / PLAN_RUN)
    with Budget(ram=settings.ram).in_force():  # a lack of time must not lose the search
        solution = execute(final, settings, output, _Warnings(display), signals)
    search.ledger.record(Chosen(search.plan), solution.bounds, None)
    steps, status = steps_table(search), "finished"
    lines = verdict(search, steps)
    if signals.received:
        status = str(Status.INTERRUPTED)
        lines.append("Interrupted. The intervals hold, but the search did not finish.")
    elif search.hurried or solution.status == Status.TIME_LIMIT:
        status = str(Status.TIME_LIMIT)
        lines.append("The time limit cut the search short. Raise it for a fuller one.")
    known = search.ledger.bounds(Chosen(search.plan))
    if not search.is_tight(solution.bounds) and solution.bounds.text(6) != known.text(6):
        lines.append(
            "The plan's own run proves [{}, {}], and solves of other sets narrow that.".format(
                *solution.bounds.text(6)
            )
        )
    return SensorPlan(
        status=status,
        sensors=sensors,
        steps=steps,
        ranking=ranking_table(search),
        verdict=lines,
        solves=len(search.findings) + 1,
        game=final,
        solution=solution,
        path=path,
    )


def _store(plan: SensorPlan, game: SwarmGame, path: Path) -> None:
    from feint.experiments.reports.figures.basics import save

    tables = {"steps": plan.steps, "ranking": plan.ranking}
    names, own = game.network.names, Sensor("(as it is)", frozenset(game.network.sensors or ()))
    schema = pa.schema((key, pa.string()) for key in ("from", "to", "sensor"))
    rows: list[dict[str, str | None]] = []
    for step, sensor in enumerate([own, *plan.sensors]):
        for tail, head in sorted(sensor.edges):
            rows.append({"from": names[tail], "to": names[head], "sensor": sensor.name})
        tables[f"sensors-{step}"] = pa.Table.from_pylist(rows, schema)
    for name, table in tables.items():
        with replacing(path / f"{name}.csv") as file:
            write_csv(table, file)
    write_json(path / PLAN, plan.summary())
    for name, figure in ("curve", plan.plot()), ("map", plan.map()):
        save(figure, path / f"{name}.png", path / f"{name}.pdf")


def _log(
    plan: SensorPlan, params: dict[str, Any], path: Path, tracker: Tracker, display: Display
) -> SensorPlan:
    """A run with a step for each sensor, and the plan's own run as its child."""

    def note(run_id: str) -> None:
        nonlocal plan
        plan = replace(plan, mlflow_run_id=run_id)
        write_json(path / PLAN, plan.summary())

    key, game = new_id(), plan.game
    params = params | {f"set_{name}": value for name, value in game.overrides.items()}
    params |= {f"sensor_{k}": sensor.name for k, sensor in enumerate(plan.sensors, start=1)}
    tracker.begin(key, tracker.to.name or f"{game.name} sensors", {"game": game.name} | params)
    for column in ("lower", "upper", "floor"):
        tracker.log_series(column, plan.steps[column].to_pylist())
    files = [file for file in path.iterdir() if file.is_file() and file.name != LOCK]
    try:
        tracker.end(plan.status, files, path, note=note)
        with RunFolder.claim(path / PLAN_RUN) as folder:
            tracker.send(folder, parent=key)
    except TrackingError as error:
        display.warn(f"{error}; {path} is complete")
    return plan
