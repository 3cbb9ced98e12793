"""A run from start to end: plan, place the workers, iterate, store and log."""

import math
import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any

from feint.experiments.display import Display, Progress
from feint.experiments.kinds import as_solution
from feint.experiments.signals import Signals
from feint.experiments.solution import Solution
from feint.solver.families import family
from feint.solver.files.places import Place
from feint.solver.game import Game, Plan
from feint.solver.hosts import Host, ThreadHost
from feint.solver.loop import Point, Stopping, iterate
from feint.solver.result import Result
from feint.solver.settings import Settings
from feint.tracking.folder import RunFolder, require_unused
from feint.tracking.tracker import Destination, Tracker


@dataclass(frozen=True)
class Output:
    """What a run leaves behind. With `store` and no `out`, it gets a new folder in feint-runs."""

    store: bool = False
    out: Path | None = None
    mlflow: Destination | None = None


def solve(
    game: Game,
    *,
    out: str | PathLike[str] | None = None,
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
    `time_limit`, `max_iterations`, `workers`, `threads`, `max_ram` and `seed`.

    Nothing is written unless `out` names a run folder, and nothing is logged to MLflow unless
    `track` is true or `tracking_uri`, `experiment` or `tags` is given. Ctrl-C returns the best
    solution so far.
    """
    track = bool(tracking_uri or experiment or tags) if track is None else track
    output = Output(
        store=track or out is not None,
        out=None if out is None else Path(out),
        mlflow=Destination(tracking_uri, experiment, name, tags or {}) if track else None,
    )
    signals, display = Signals(), Progress() if progress else Display()
    solution = execute(game, Settings.read(settings, Place("solve")), output, display, signals)
    if signals.received == signal.SIGTERM:  # now that the run is saved, the program may end
        signal.raise_signal(signal.SIGTERM)
    return solution


def size(game: Game, **settings: Any) -> dict[str, Any]:
    """A game's states, moves, decisions and bytes of RAM under these settings, without solving."""
    return family(game).measure(game, Settings.read(settings, Place("size"))).figures


def execute(
    game: Game, settings: Settings, output: Output, display: Display, signals: Signals
) -> Solution:
    """Everything that can be refused is refused before a folder or an MLflow run is made."""
    began = time.perf_counter()
    if output.out is not None:
        require_unused(output.out)
    plan = family(game).plan(game, settings)
    workers, threads = _placement(plan, settings)
    used = settings.describe() | {"method": plan.method, "workers": workers, "threads": threads}
    where = f"{workers} Ray workers" if workers else "this process"
    first, *rest = plan.size.lines
    display.tell(
        [f"{game.name}: {first}", *rest, f"method: {plan.method}, in {where}, threads: {threads}"]
    )
    with ExitStack() as stack:
        stack.enter_context(signals)
        folder = tracker = None
        if output.store:
            folder = stack.enter_context(
                RunFolder.create(output.out, game, used, plan.size.figures)
            )
        if output.mlflow is not None:
            params: dict[str, Any] = {
                "game": game.name,
                "kind": game.kind,
                "game_hash": game.fingerprint,
            }
            params |= used | plan.size.figures | plan.params
            title = " ".join([game.name, *plan.params.values(), plan.method])
            tracker = stack.enter_context(Tracker(output.mlflow, title, params, display.warn))

        def report(point: Point) -> None:
            display.update(point)
            if tracker is not None:
                tracker.log(point)

        stopping = Stopping(
            gap=settings.gap,
            floor=1e-3 * settings.gap * plan.unit,
            deadline=began + settings.time_limit,
            max_iterations=math.inf if settings.max_iterations is None else settings.max_iterations,
            interrupted=lambda: signals.received is not None,
        )
        with display.solving(), _host(workers, threads) as host:
            method = plan.start(host)
            built = time.perf_counter()
            status, history = iterate(method, stopping, report)
            result = Result(
                game=game,
                status=status,
                lower=history[-1].lower,
                upper=history[-1].upper,
                method=plan.method,
                iterations=method.iterations,
                build_seconds=built - began,
                solve_seconds=history[-1].seconds,
                settings=MappingProxyType(used),
                size=MappingProxyType(plan.size.figures),
                history=history,
                answer=method.answer(),
            )
        if folder is not None:
            folder.write(result)
            if tracker is not None:
                tracker.finish(result, folder)
        return as_solution(result, folder)


def _placement(plan: Plan, settings: Settings) -> tuple[int, int]:
    """Ray actors (0 for none), and threads in each process.

    On one machine threads beat actors, whose start and exchanges cost more, so actors are used only
    when asked for.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = settings.workers or 0
    threads = settings.threads or (1 if workers else min(plan.useful_threads, cores or 1))
    return (workers, threads) if plan.divisible else (min(workers, 1), 1)


@contextmanager
def _host(workers: int, threads: int) -> Iterator[Host]:
    if not workers:
        yield ThreadHost(threads)
        return
    from feint.cluster.actors import ray_host

    with ray_host(workers, threads) as host:
        yield host
