"""One solve, from top to bottom: plan, open the folder, start, iterate, store and log."""

import math
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from feint.experiments.runs.display import Display
from feint.experiments.runs.kinds import as_solution
from feint.experiments.runs.placement import Workers, connected
from feint.experiments.runs.resuming import has_begun, inherited_settings, resumed_method
from feint.experiments.runs.signals import Signals
from feint.experiments.runs.solution import Solution
from feint.solver.core import budget
from feint.solver.core.budget import BRIEF, Budget
from feint.solver.core.errors import InputError, WorkerLostError
from feint.solver.core.game import Game
from feint.solver.core.loop import Point, Status, iterate
from feint.solver.core.method import Runtime
from feint.solver.core.result import Result
from feint.solver.core.settings import Settings
from feint.solver.families import make_method
from feint.tracking.folder.checkpoints import Checkpointer, Checkpoints
from feint.tracking.folder.claims import MANIFEST, holds, require_unused
from feint.tracking.folder.manifest import new_id
from feint.tracking.folder.run import RunFolder
from feint.tracking.mlflow.process import TrackingError
from feint.tracking.mlflow.tracker import Destination, Tracker

_MOST_LOSSES = 5  # of workers, with no checkpoint between them


@dataclass(frozen=True)
class Output:
    """What a run leaves behind. With `store` and no `out`, it gets a new folder in feint-runs."""

    store: bool = False
    out: Path | None = None
    resume: bool = False  # whether a run that has begun in `out` is to be continued
    mlflow: Destination | None = None


def execute(
    game: Game, settings: Settings, output: Output, display: Display, signals: Signals
) -> Solution:
    """Solve a game. All that can be refused is refused before a folder or an MLflow run is made."""
    if output.resume and output.out is None:
        raise InputError("--resume needs --out, the folder of the run to start or go on with")
    began = time.perf_counter()
    with ExitStack() as stack:
        folder = None
        if output.resume and output.out and holds(output.out):
            folder = stack.enter_context(RunFolder.claim(output.out))
            mlflow = output.mlflow and output.mlflow.after(folder.manifest.mlflow, folder.path)
            output = replace(output, mlflow=mlflow)
        elif output.out is not None:
            require_unused(output.out)
        return Run(game, settings, folder, display, signals, began, stack).solve(output)


def go_on(
    path: Path, changes: Settings, mlflow: Destination | None, display: Display, signals: Signals
) -> Solution:
    """Resume a run with its own settings, but for those given. It is logged if it was before."""
    began = time.perf_counter()
    with ExitStack() as stack:
        folder = stack.enter_context(RunFolder.claim(path))
        settings, logged = inherited_settings(folder, changes), folder.manifest.mlflow
        mlflow = mlflow.after(logged, path) if mlflow and (logged or mlflow.tracking_uri) else None
        if not folder.checkpoints.exist():
            display.tell(["No checkpoint was reached, so the run starts from the beginning."])
        run = Run(folder.game(), settings, folder, display, signals, began, stack)
        return run.solve(Output(store=True, mlflow=mlflow))


def prepare(game: Game, settings: Settings, path: Path) -> None:
    """Make a run's folder, from which `go_on` can start it, or check the one that is there."""
    if not (path / MANIFEST).exists():
        with ExitStack() as stack:
            Run(game, settings, None, Display(), Signals(), 0.0, stack).create_folder(path, None)
    elif settings.memory is not None:
        resumed_method(RunFolder.open(path), game, settings)


class Run:
    """A game that is known to fit, and the state of its solve. `stack` closes what it opens."""

    def __init__(
        self,
        game: Game,
        settings: Settings,
        folder: RunFolder | None,
        display: Display,
        signals: Signals,
        began: float,
        stack: ExitStack,
    ) -> None:
        self.game, self.folder, self.display, self.signals = game, folder, display, signals
        self.began, self.stack = began, stack
        self.settings = stack.enter_context(connected(game, settings))
        stack.enter_context(Budget(settings.seconds, self.settings.ram).in_force())
        if folder is None:
            self.method = make_method(game, self.settings)
        else:
            self.method = resumed_method(folder, game, self.settings)
        self.asked = settings.describe() | {"method": self.method.settings.method}
        self.workers = Workers(self.method.plan, self.settings, display, signals)
        self.stopping = replace(
            game.stopping(settings.gap),
            max_iterations=math.inf if settings.max_iterations is None else settings.max_iterations,
            interrupted=signals.came,
        )
        self.tracker: Tracker | None = None
        self._slowness = 1.0  # of this machine, against the forecasts
        self._opened = False

    def solve(self, output: Output) -> Solution:
        """Solve, unless the folder already holds a good enough result; then log."""
        game, plan, stack = self.game, self.method.plan, self.stack
        start, finish, write = plan.overhead
        work = f"{game.name}: building it for {plan.method} and saving the result"
        budget.current().require(work, start + finish + write * output.store)
        stack.enter_context(self.signals)
        first, *rest = self.method.size.lines
        self.display.tell([f"{game.name}: {first}", *rest])
        if not output.store:
            return as_solution(self._survive_losses())

        folder = self.folder or self.create_folder(output.out, output.mlflow)
        if output.mlflow is not None:
            tracker = Tracker(output.mlflow, self.display.warn, self.signals.came)
            self.tracker = stack.enter_context(tracker)
            self.tracker.keep_to(budget.current().end)
        stored = folder.last_point()
        closed = stored and self.stopping.closed(stored) == folder.manifest.status
        if closed and not game.work_left(folder.facts()):
            self.display.tell(["This run has already reached that gap."])
            self._open_record()
            self._log(folder.history())
        else:
            folder.update(asked=self.asked)
            self._survive_losses()
        if self.tracker is not None:
            try:
                self.tracker.end_folder(folder)
            except TrackingError as error:
                self.display.warn(
                    f"{error}; the folder is complete, and `feint log` sends whatever is missing"
                )
        return as_solution(folder.read(game), folder)

    def create_folder(self, path: Path | None, mlflow: Destination | None) -> RunFolder:
        plan, size = self.method.plan, self.method.size.figures
        fields = {"params": plan.params, "asked": self.asked, "mlflow": mlflow and mlflow.record()}
        created = RunFolder.create(path, self.game, self._used(), size, plan.inputs, **fields)
        self.folder = self.stack.enter_context(created)
        return self.folder

    def _survive_losses(self) -> Result:
        """When a worker is lost, start again from the last checkpoint on what is left."""
        with ExitStack() as stack:
            stack.enter_context(self.display.solving())
            stack.callback(self.workers.close)
            store = self.folder.checkpoints if self.folder else None
            if store is None and self.workers.count:
                store = Checkpoints(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            checkpointer = Checkpointer(store, self.settings.checkpoint_every, self.display.warn)
            losses: list[int] = []  # how many checkpoints had been saved at each
            while True:
                try:
                    return self._attempt(checkpointer)
                except WorkerLostError as error:
                    losses.append(checkpointer.saved)
                    if self.signals.received or losses.count(losses[-1]) == _MOST_LOSSES:
                        raise self._give_up(error) from None
                    self.display.warn(f"{error}; going on from the last checkpoint")
                    self.workers.lost_some = True

    def _attempt(self, checkpointer: Checkpointer) -> Result:
        """Start the solver, iterate until it must stop, and store what it has proven."""
        workers, display = self.workers, self.display
        stopping = replace(self.stopping, deadline=self._deadline)
        local_host = workers.local_host if workers.count else None
        with self.signals.at_once() if self.method.plan.overhead.start > BRIEF else nullcontext():
            solver = self.method.start(Runtime(workers.host, local_host, stopping, display.tell))
            self._open_record()
            restored = checkpointer.restore(solver)
        if restored:
            display.tell([f"Going on from the checkpoint at iteration {solver.iterations:,}."])
        self._log(earlier := restored or solver.history)
        built = time.perf_counter() - (solver.history[-1].seconds if solver.history else 0)
        forecast = max(workers.plan.overhead.start, BRIEF / 2)
        self._slowness = min(max((built - workers.ready) / forecast, 1), 3)

        def report(point: Point) -> None:
            display.update(point)
            self._log([point])

        def pause(so_far: Sequence[Point]) -> None:
            """A checkpoint that would pass the deadline is left to the one that ends the run."""
            saving = self._slowness * workers.plan.overhead.finish
            if time.perf_counter() + saving < self._deadline():
                checkpointer.tick(solver, so_far)

        status, history = iterate(solver, stopping, report, earlier, pause)
        if status == Status.INTERRUPTED and (ending := self._ending()) > BRIEF:
            display.tell([f"Stopped. Saving takes up to {ending:.0f} s; Ctrl-C abandons it."])
        if self.folder is not None:
            checkpointer.save(solver, history)
        result = Result(
            game=self.game,
            status=status,
            lower=history[-1].lower,
            upper=history[-1].upper,
            method="+".join(solver.sources()) or self.method.plan.method,
            stalled=solver.stalled if status == Status.STALLED else None,
            iterations=solver.iterations,
            build_seconds=built - self.began,
            solve_seconds=history[-1].seconds,
            settings=MappingProxyType(self._used()),
            size=MappingProxyType(self.method.size.figures),
            history=history,
            answer=solver.answer(gather=self.folder is None),
        )
        if self.folder is not None:
            self._store(self.folder, result)
        return result

    def _store(self, folder: RunFolder, result: Result) -> None:
        if self._is_behind(folder, result):  # it went on from an older checkpoint, or from none
            self.display.warn("the stored result is still the better one, and is kept")
        else:
            folder.write(result)

    def _is_behind(self, folder: RunFolder, result: Result) -> bool:
        """Whether it has a wider gap than the stored result, or the same and more work left."""
        stored, noise = folder.last_point(), min(10 * self.game.rounding, result.gap / 2)
        if stored is None or result.gap < stored.gap:
            return False
        if result.gap > stored.gap + noise and result.status != Status.CONVERGED:
            return True
        return self.game.work_left(result.answer.facts()) > self.game.work_left(folder.facts())

    def _used(self) -> dict[str, Any]:
        """The settings, with feint's choices filled in."""
        chosen = {"method": self.method.plan.method, "time_limit": self.settings.seconds}
        chosen |= self.workers.placement._asdict()
        return self.settings.model_copy(update=chosen).describe()

    def _open_record(self) -> None:
        """Note in the folder and in MLflow how the solver was started."""
        if (folder := self.folder) is None or self._opened:
            return
        self._opened, used = True, self._used()
        if not has_begun(folder) and used != folder.manifest.settings:
            # A new id keeps any earlier MLflow run, which names another method, apart.
            same = used["method"] == folder.manifest.settings["method"]
            identity = folder.manifest.id if same else new_id()
            folder.update(settings=used, size=self.method.size.figures, id=identity)
        if self.tracker is not None:
            self.tracker.begin_folder(folder)

    def _log(self, points: Iterable[Point]) -> None:
        if self.tracker is not None:
            self.tracker.log(points)

    def _ending(self) -> float:
        """The seconds to set aside for saving the state and the policies."""
        _, finish, write = self.workers.plan.overhead
        return self._slowness * (finish + write * (self.folder is not None))

    def _deadline(self) -> float:
        return min(self.began + self.settings.seconds, budget.current().end - self._ending())

    def _give_up(self, error: WorkerLostError) -> BaseException:
        left = "no checkpoint was reached"
        if self.folder is not None and self.folder.checkpoints.exist():
            left = f"`feint resume {self.folder.path}` goes on from the last checkpoint"
        if not self.signals.received:
            return WorkerLostError(f"{error}, {_MOST_LOSSES} times in a row; {left}")
        self.display.tell([f"The workers were stopped too; {left}."])
        return SystemExit(128 + self.signals.received)
